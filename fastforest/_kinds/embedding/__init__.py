"""Totally random trees, whose leaves code each row as a sparse vector."""

from fastforest._kinds.embedding.estimator import RandomTreesEmbedding

__all__ = ["RandomTreesEmbedding"]
