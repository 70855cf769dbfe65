"""What a fitted forest has learnt: importances, SHAP values, learning curves and proximities."""

from fastforest.explain._dependence import Dependence, partial_dependence
from fastforest.explain._importance import Importances, oob_importance
from fastforest.explain._out_of_bag import oob_curve
from fastforest.explain._proximity import (
    oob_proximity,
    outlier_scores,
    proximity,
    proximity_coordinates,
)
from fastforest.explain._shap import ShapValues, shap_values
from fastforest.explain._significance import ImportanceTest, importance_test

__all__ = [
    "Dependence",
    "ImportanceTest",
    "Importances",
    "ShapValues",
    "importance_test",
    "oob_curve",
    "oob_importance",
    "oob_proximity",
    "outlier_scores",
    "partial_dependence",
    "proximity",
    "proximity_coordinates",
    "shap_values",
]
