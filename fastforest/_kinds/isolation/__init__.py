"""The isolation forest, which finds the rows that random cuts soon leave alone."""

from fastforest._kinds.isolation.estimator import IsolationForest

__all__ = ["IsolationForest"]
