"""Formulations as scikit-learn estimators."""

from svmopt.estimators.base import Estimator, ModelRecord, check_options
from svmopt.estimators.classes import estimator_class, from_record

__all__ = ["Estimator", "ModelRecord", "check_options", "estimator_class", "from_record"]
