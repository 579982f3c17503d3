"""The language that formulations are written in."""

from svmopt.modeling import rules

__all__ = ["rules"]
