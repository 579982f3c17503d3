"""The two examples that end the overview of support vector classification: python examples/iris_and_breast_cancer.py

A plane separates setosa from the other irises, so the hard margin exists there. None separates versicolor from
virginica, and a soft margin is needed. The overview's own splits are unknown, so these scores are not comparable with
its scores. The data are scikit-learn's copies of Fisher's irises and of Wolberg, Street and Mangasarian's tumours.
"""

import pandas as pd
from sklearn.datasets import load_breast_cancer, load_iris
from sklearn.model_selection import StratifiedKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import svmopt

MODELS = {
    "hard margin": svmopt.make("hard_margin_svm", kernel="linear"),
    "reduced hulls": svmopt.make("reduced_convex_hull_svm", kernel="linear"),
    "C-SVM": svmopt.make("c_svm", kernel="linear"),
    "nu-SVM": svmopt.make("nu_svm", kernel="linear", nu=0.2),
    "C-SVM, RBF": svmopt.make("c_svm"),
    "quadratic surface": svmopt.make("quadratic_surface_svm", C=100),
}


def tasks():
    flowers, species = load_iris(return_X_y=True)
    return {
        "setosa or not": (flowers, species == 0),
        "versicolor or virginica": (flowers[species > 0], species[species > 0]),
        "breast cancer": load_breast_cancer(return_X_y=True),
    }


def accuracy(model, X, y):
    """The mean over five folds, or None if the model does not exist for one of them."""
    folds = StratifiedKFold(5, shuffle=True, random_state=0)
    try:
        return cross_val_score(make_pipeline(StandardScaler(), model), X, y, cv=folds, error_score="raise").mean()
    except svmopt.InfeasibleError:
        return None


def compare():
    return pd.DataFrame(
        {task: {name: accuracy(model, *data) for name, model in MODELS.items()} for task, data in tasks().items()}
    )


if __name__ == "__main__":
    print(compare().to_string(float_format="%.3f", na_rep="not separable"))
