"""The NDC and exp-NDC generators."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import skew
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

import svmopt
from svmopt.data import read_dataset
from svmopt.data.clusters import Clusters, make_exp_ndc, make_ndc


def test_points_follow_their_cluster():
    rng = np.random.default_rng(0)
    clusters = Clusters.draw(rng, features=3, count=2, expansion=5)
    X, y = clusters.sample(rng, 40_000)
    assert_array_equal(X, X.round())
    for centre, share, root in zip(clusters.centres, clusters.shares, clusters.roots, strict=True):
        own = X[y == np.sign(centre @ clusters.normal - clusters.offset)]
        assert len(own) / len(X) == pytest.approx(share, abs=0.01)
        assert_allclose(own.mean(axis=0), centre, atol=0.5)
        assert_allclose(np.cov(own.T), root.T @ root, rtol=0.1)


def test_expansion_lowers_separability():
    def separability(expansion):
        rng = np.random.default_rng(0)
        clusters = Clusters.draw(rng, 32, 20, expansion)
        X, y = clusters.sample(rng, 5000)
        return np.mean(clusters.side(X) == y)

    assert separability(0.01) > 0.99 > separability(3) > separability(30) > 0.5


def test_two_centres_always_make_two_classes():
    assert all(len(set(make_ndc(2000, 2, centres=2, random_state=seed)[1])) == 2 for seed in range(20))


def test_one_seed_gives_the_same_clusters_at_every_size():
    model = LinearDiscriminantAnalysis().fit(*make_ndc(1000))
    assert model.score(*make_ndc(3000)) > 0.8 > model.score(*make_ndc(3000, random_state=1))


def test_exp_ndc_is_skewed():
    (plain, labels), (skewed, same_labels) = make_ndc(10_000), make_exp_ndc(10_000)
    assert_array_equal(labels, same_labels)
    assert abs(skew(plain).mean()) < 0.3
    assert 4 < skew(skewed).mean() < 8


def test_they_are_data_sets_by_name():
    assert len(read_dataset("builtin:exp_ndc").X.names) == 32
    study = {
        "datasets": [{"path": "builtin:ndc", "args": {"n_features": 4}, "vary": {"n_samples": [60, 1e2]}}],
        "models": [{"formulation": "proximal_svm"}],
        "evaluation": {"test_size": 0.5},
    }
    assert svmopt.experiments.run(study)["dataset"].nunique() == 2


@pytest.mark.parametrize("bad", [{"centres": 1}, {"n_samples": 10.5}, {"n_features": "many"}, {"expansion": -1}])
def test_bad_arguments_are_named(bad):
    with pytest.raises(svmopt.InputError, match=next(iter(bad))):
        make_ndc(**bad)


def test_a_size_beyond_memory_is_refused():
    with pytest.raises(svmopt.TooLargeError):
        make_ndc(10**10)
