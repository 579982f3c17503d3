"""Tiles, products and factors of kernel matrices."""

from svmopt.kernels.functions import Kernel, Linear, Precomputed, make_kernel, stored_gram
from svmopt.kernels.gram import FeatureGram, Gram, dense, factorise, rows_of

__all__ = [
    "FeatureGram",
    "Gram",
    "Kernel",
    "Linear",
    "Precomputed",
    "dense",
    "factorise",
    "make_kernel",
    "rows_of",
    "stored_gram",
]
