"""Label sequences with structured_svm: python examples/sequence_labelling.py

Each sequence is a run of handwritten digits that mostly counts upwards, seen through heavy noise. The images are
real (scikit-learn's copy of Alpaydin and Kaynak's digits); their order and the noise are made here. A classifier that
sees one image at a time cannot use the order. A structured one learns it along with the shapes.
"""

from dataclasses import dataclass

import numpy as np
from sklearn.datasets import load_digits

import svmopt
from svmopt import structures


@dataclass
class Tagging:
    """x is a table with a row for each position, and y a vector of tags from 0 to `tags` - 1."""

    tags: int

    def features(self, x, y):
        """The sum of the rows under each tag, and the count of each pair of neighbouring tags."""
        chosen = np.eye(self.tags)[y]
        return np.concatenate([(chosen.T @ x).ravel(), (chosen[:-1].T @ chosen[1:]).ravel()])

    def loss(self, y, other):
        return np.count_nonzero(y != other)

    def best(self, w, x, bonus=0):
        shapes, transitions = np.split(w, [-(self.tags**2)])
        scores = x @ shapes.reshape(self.tags, -1).T + bonus
        return structures.viterbi(scores, transitions.reshape(self.tags, -1))

    def most_violated(self, w, x, y):
        """The loss adds up over positions, so the same search finds it, with a point for each wrong tag."""
        return self.best(w, x, bonus=1 - np.eye(self.tags)[y])


def counting_runs(images, digits, count, rng):
    """Sequences of 4 to 10 noisy images. Nine steps in ten count up by one, and the rest jump."""
    X, y = [], []
    for length in rng.integers(4, 11, count):
        steps = np.where(rng.random(length) < 0.9, 1, rng.integers(10, size=length))
        y.append((rng.integers(10) + np.cumsum(steps)) % 10)
        shown = images[[rng.choice(np.flatnonzero(digits == tag)) for tag in y[-1]]]
        X.append(shown + 0.5 * rng.normal(size=shown.shape))
    return X, y


def compare(sequences=100):
    """The share of test positions tagged right: one at a time, and a sequence at a time."""
    images, digits = load_digits(return_X_y=True)
    images, rng = (images - images[:900].mean(axis=0)) / 16, np.random.default_rng(0)
    X, y = counting_runs(images[:900], digits[:900], sequences, rng)
    X_test, y_test = counting_runs(images[900:], digits[900:], 200, rng)

    alone = svmopt.make("crammer_singer_svm", kernel="linear", C=0.1).fit(np.vstack(X), np.concatenate(y))
    together = svmopt.make("structured_svm", structure=Tagging(10), C=0.1, stop_tol=0.1).fit(X, y)

    truth = np.concatenate(y_test)
    return alone.score(np.vstack(X_test), truth), np.mean(np.concatenate(together.predict(X_test)) == truth)


if __name__ == "__main__":
    print("Positions tagged right: {:.1%} one at a time, {:.1%} as sequences".format(*compare()))
