"""Tiles, products and factors of kernel matrices."""

from svmopt.kernels.functions import Kernel, Linear, Precomputed, make_kernel
from svmopt.kernels.gram import FeatureGram, Gram, dense, factorise

__all__ = ["FeatureGram", "Gram", "Kernel", "Linear", "Precomputed", "dense", "factorise", "make_kernel"]
