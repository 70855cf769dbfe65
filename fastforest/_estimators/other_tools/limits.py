"""What each tool would misread, since it takes the trees for scikit-learn's."""

from fastforest._core.fitted import FittedForest
from fastforest._core.precision import column_beyond_float32, refuse_beyond_float64

OUR_FUNCTIONS = {
    "shap": "fastforest.explain.shap_values",
    "treelite": "fastforest.export.to_treelite",
    "skl2onnx": "fastforest.export.to_onnx",
}


def check_readable(fitted: FittedForest, tool: str) -> None:
    if (reason := _misreading(fitted, tool)) is not None:
        takes_it = tool != "treelite" or fitted.method != "median"
        function = OUR_FUNCTIONS[tool if takes_it else "skl2onnx"]
        raise ValueError(
            f"{tool} would misread this {fitted.recipe.name}: {reason}. Use {function} instead."
        )
    if tool == "treelite":
        refuse_beyond_float64(fitted, tool)


def _misreading(fitted: FittedForest, tool: str) -> str | None:
    schema, cache = fitted.schema, fitted.forest.cache
    for label, feature in zip(schema.labels, schema.features, strict=True):
        if feature.kind not in ("number", "empty"):
            return f"it knows only numbers, and column {label!r} holds {feature.describe()}"
    if fitted.method != "mean":
        setting = "voting='hard'" if fitted.method == "votes" else "aggregation='median'"
        return f"it averages the trees' values, and the model has {setting}"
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
