"""What each tool would misread, since it takes the trees for scikit-learn's."""

import sys
from typing import Any

from fastforest._core.fitted import FittedForest, as_fitted
from fastforest._core.precision import column_beyond_float32, refuse_beyond_float64
from fastforest._core.prediction.links import Calibration

OLDEST_TREELITE = (4, 8)
OUR_FUNCTIONS = {
    "shap": "fastforest.explain.shap_values",
    "treelite": "fastforest.export.to_treelite",
    "skl2onnx": "fastforest.export.to_onnx",
}


def check_readable(model: Any, tool: str) -> None:
    fitted, is_isolation = as_fitted(model), model._scikit_learn_class == "ensemble.IsolationForest"
    reason = _misreading(fitted, tool, is_isolation)
    if reason is None and tool == "treelite":
        reason = _misread_by_treelite(model, fitted, is_isolation)
    if reason is not None:
        is_beyond_treelite = fitted.method == "median" or isinstance(fitted.predictor, Calibration)
        takes_it = tool != "treelite" or not is_beyond_treelite
        function = OUR_FUNCTIONS[tool if takes_it else "skl2onnx"]
        raise ValueError(
            f"{tool} would misread this {fitted.recipe.name}: {reason}. Use {function} instead."
        )
    if tool == "treelite" or is_isolation:
        refuse_beyond_float64(fitted, tool)


def _misreading(fitted: FittedForest, tool: str, is_isolation: bool) -> str | None:
    schema, cache = fitted.schema, fitted.forest.cache
    for label, feature in zip(schema.labels, schema.features, strict=True):
        if feature.kind not in ("number", "empty"):
            return f"it knows only numbers, and column {label!r} holds {feature.describe()}"
    if fitted.method != "mean":
        setting = "voting='hard'" if fitted.method == "votes" else "aggregation='median'"
        return f"it averages the trees' values, and the model has {setting}"
    if is_isolation:  # shap and treelite work out the path lengths, and keep float64
        return "it rebuilds the scores from private attributes" if tool == "skl2onnx" else None
    if fitted.predictor.has_last_step or not fitted.predictor.has_values:
        return "it averages the trees' values, and the model predicts something else"
    if tool == "shap" and fitted.classes is not None and len(fitted.classes) > 1:
        return "it divides the probabilities of several outputs by their number"
    if tool != "treelite":
        if "beyond float32" not in cache:
            cache["beyond float32"] = column_beyond_float32(fitted)
        if (label := cache["beyond float32"]) is not None:
            return f"it rounds to float32, and column {label!r} is split more finely"
    return None


def _misread_by_treelite(model: Any, fitted: FittedForest, is_isolation: bool) -> str | None:
    """treelite takes two counts from the estimator, not from its trees; old versions lose more."""
    if model.n_estimators != fitted.n_trees:
        return f"it reads n_estimators={model.n_estimators} trees, and there are {fitted.n_trees}"
    if is_isolation and model.max_samples_ == 1:
        return "it would scale the path lengths wrongly for bags of one row"
    if tuple(map(int, sys.modules["treelite"].__version__.split(".")[:2])) < OLDEST_TREELITE:
        return "before version 4.8 it sends missing values the wrong way"
    return None
