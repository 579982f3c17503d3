"""The examples of the companion papers."""

import runpy
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image
from support import ROOT, shared_file


def example(name):
    return SimpleNamespace(**runpy.run_path(str(ROOT / "examples" / f"{name}.py")))


def test_only_setosa_among_the_irises_has_a_hard_margin():
    scores = example("iris_and_breast_cancer").compare()
    assert scores.loc["hard margin", "setosa or not"] == 1
    assert np.isnan(scores.loc["hard margin", "versicolor or virginica"])
    assert (scores.drop("hard margin") > 0.9).all(axis=None)


def test_candidates_are_whole_phrases_counted_by_section():
    document = {"title": "Neural Networks", "abstract": "Neural-networks; neural. Networks of artists, neural networks"}
    found, features = example("keyword_extraction").candidates(document, {"neural networks", "art", "absent"})
    assert found == ["neural networks"]
    assert np.expm1(features) == pytest.approx(np.array([[1, 2, 0, 0]]))


def test_ls_svr_learns_that_keywords_are_in_the_title():
    rng, topics = np.random.default_rng(0), [f"topic {letter}" for letter in "abcdefgh"]
    drawn = [rng.permutation(topics)[:4].tolist() for _ in range(60)]
    documents = [{"title": f"On {own}", "abstract": ", ".join(rest), "keywords": [own]} for own, *rest in drawn]
    scores = example("keyword_extraction").compare(documents)
    assert scores.loc["ls_svr, known keywords"].tolist() == [1, 1, 1]
    assert scores.loc["TF-IDF, known keywords", "precision"] == pytest.approx(1 / 4)


def test_on_inspec_ls_svr_is_precise_and_misses_most_keywords():
    script = example("keyword_extraction")
    scores = script.compare(script.read(shared_file("inspec-500.jsonl")), folds=2)
    assert scores["precision"].idxmax() == "ls_svr, known keywords"
    assert (scores["recall"] < 0.5).all()  # only half of the keywords occur in the text


@pytest.mark.parametrize("name", ["improved_nu_twin_svm", "improved_nu_twin_svm_fast", "twin_svm"])
def test_eighty_pixels_recover_the_disc(name):
    script = example("pixel_classification")
    image, disc = script.noisy_disc()
    assert np.mean(script.segment(image, np.where(disc, 1, -1), name=name) == disc) > 0.99
    agreement = np.mean(script.segment(image, name=name) == disc)
    assert max(agreement, 1 - agreement) > 0.99


def test_scribbles_give_a_mask_and_no_file_is_overwritten(tmp_path):
    script = example("pixel_classification")
    image, disc = script.noisy_disc()
    scribbles = np.full(disc.shape, 128, np.uint8)
    scribbles[:2], scribbles[22:25, 15:33] = 0, 255
    photo, marks, out = (str(tmp_path / f"{name}.png") for name in ("photo", "marks", "mask"))
    Image.fromarray((255 * image.clip(0, 1)).astype(np.uint8)).save(photo)
    Image.fromarray(scribbles).save(marks)

    script.main([photo, "--scribbles", marks, "--out", out])

    assert np.mean(np.asarray(Image.open(out)) == disc) > 0.99
    with pytest.raises(SystemExit):
        script.main([photo, "--out", photo])
    assert Image.open(photo).mode == "RGB"
