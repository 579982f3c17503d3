"""Split an image into two regions from a few labelled pixels: python examples/pixel_classification.py [IMAGE]

With no image, it draws a noisy disc and scores the result against the truth. With one, the labels come from
--scribbles, an image of the same size that is white on one region, black on the other and grey or transparent
elsewhere; or else from 2-means on the colours, in which case either region may come out white.

The paper on the improved nu-twin machines has such an application. Its protocol is unknown, and this one is ours.
"""

import argparse
from pathlib import Path

import numpy as np
from PIL import Image
from sklearn.cluster import KMeans
from sklearn.preprocessing import scale

import svmopt


def noisy_disc(size=48, noise=0.1, seed=0):
    """An image, and the mask of its disc."""
    rows, columns = np.indices((size, size)) - (size - 1) / 2
    disc = np.hypot(rows, columns) < size / 3
    colours = np.where(disc[..., None], [0.8, 0.3, 0.2], [0.3, 0.5, 0.7])
    return colours + noise * np.random.default_rng(seed).normal(size=colours.shape), disc


def segment(image, marks=None, pixels=80, name="improved_nu_twin_svm", seed=0):
    """A mask. `marks` is +1 or -1 where a pixel's region is known and 0 elsewhere; `pixels` of them are used."""
    colours, rng = scale(image.reshape(-1, image.shape[-1]).astype(float)), np.random.default_rng(seed)
    if marks is None:
        sample = colours[rng.integers(len(colours), size=10_000)]
        marks = 2 * KMeans(2, n_init=3, random_state=seed).fit(sample).predict(colours) - 1
    labels = marks.ravel()
    regions = [np.flatnonzero(labels == side) for side in (+1, -1)]
    if not all(map(len, regions)):
        raise svmopt.InputError("Only one region has labelled pixels. Scribble in both white and black.")
    train = np.concatenate([rng.permutation(region)[: pixels // 2] for region in regions])
    model = svmopt.make(name).fit(colours[train], labels[train])
    return model.predict(colours).reshape(image.shape[:2]) > 0


def read_scribbles(path, shape):
    grey, opacity = np.moveaxis(np.asarray(Image.open(path).convert("LA")), -1, 0)
    if grey.shape != shape:
        raise svmopt.InputError(
            f"{path} has {grey.shape} rows and columns, and the image has {shape}. Make them equal."
        )
    return (opacity > 127) * ((grey > 230).astype(int) - (grey < 25))


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("image", nargs="?", type=Path)
    parser.add_argument("--scribbles", type=Path)
    parser.add_argument("--model", default="improved_nu_twin_svm", help="any binary formulation")
    parser.add_argument("--out", type=Path, help="a new PNG file for the mask")
    options = parser.parse_args(arguments)
    try:
        image, truth = (np.asarray(Image.open(options.image).convert("RGB")), None) if options.image else noisy_disc()
        marks = None if truth is None else np.where(truth, 1, -1)
        if options.scribbles:
            marks = read_scribbles(options.scribbles, image.shape[:2])
        mask = segment(image, marks, name=options.model)
        if options.out:
            with options.out.open("xb") as file:
                Image.fromarray(mask).save(file, "PNG")
    except (OSError, svmopt.SvmoptError) as error:
        parser.error(str(error))
    print(f"{mask.mean():.1%} of {mask.size:,} pixels are in the white region.")
    if truth is not None:
        print(f"{np.mean(mask == truth):.1%} agree with the true disc.")


if __name__ == "__main__":
    main()
