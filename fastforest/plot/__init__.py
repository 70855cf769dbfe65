"""Pictures of a fitted forest, with matplotlib. Each is drawn on `ax`, or a new one, returned."""

from fastforest.plot._charts import importances, oob_curve, partial_dependence, proximity_map
from fastforest.plot._survival import survival_curves
from fastforest.plot._tree import tree

__all__ = [
    "importances",
    "oob_curve",
    "partial_dependence",
    "proximity_map",
    "survival_curves",
    "tree",
]
