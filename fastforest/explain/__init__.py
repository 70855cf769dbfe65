"""What a fitted forest has learnt: importances, SHAP values, learning curves and proximities."""

from fastforest.explain._imputation import impute
from fastforest.explain._out_of_bag import Importances, oob_curve, oob_importance
from fastforest.explain._proximity import outlier_scores, proximity
from fastforest.explain._shap import ShapValues, shap_values

__all__ = [
    "Importances",
    "ShapValues",
    "impute",
    "oob_curve",
    "oob_importance",
    "outlier_scores",
    "proximity",
    "shap_values",
]
