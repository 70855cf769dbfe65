"""What the exports share."""

import json
from importlib import import_module
from types import ModuleType
from typing import Any, Protocol, runtime_checkable

import numpy as np

from fastforest._core.fitted import FittedForest, as_predictive
from fastforest._core.prediction.links import Calibration, Softmax


@runtime_checkable
class ExportedStep(Protocol):
    """A predictor with a last step, which says how each library writes it."""

    def add_onnx_outputs(self, fitted: FittedForest, graph: Any, combined: str) -> None:
        """Adds the graph's outputs, from the name of its rows x width of combined values."""

    def treelite_step(self) -> tuple[int, str, float]:
        """treelite's task type, its postprocessor, and that one's `ratio_c`."""

    def to_sklearn(self, fitted: FittedForest, trees: list[Any]) -> Any:
        """scikit-learn's estimator, around its own trees filled with ours."""


def exportable(model: Any, library: str, takes_medians: bool = False) -> FittedForest:
    fitted = as_predictive(model, f"An export to {library}")
    fitted.predictor.check_method(fitted.method)
    if fitted.predictor.has_last_step and not isinstance(fitted.predictor, ExportedStep | Softmax):
        raise ValueError(f"{library} cannot represent a {fitted.recipe.name}.")
    if isinstance(fitted.predictor, Calibration) and library == "treelite":
        raise ValueError(
            "treelite has no last step like the link that calibrates this "
            f"{fitted.recipe.name}. Use to_onnx or to_sklearn."
        )
    if fitted.method == "median" and not takes_medians:
        raise ValueError(
            f"{library} can only average trees, so it cannot represent aggregation='median'. "
            "Use to_onnx, or set_params(aggregation='mean')."
        )
    return fitted


def leaf_values(fitted: FittedForest, index: int) -> np.ndarray:
    """Leaves x width of one tree: what the forest combines, which may be its votes."""
    return fitted.forest.combined_tree(index, fitted.method).leaf_values()


def plain_classes(fitted: FittedForest) -> list[list[Any]] | None:
    return None if fitted.classes is None else list(map(plain, fitted.classes))


def description(fitted: FittedForest, details: list[dict[str, Any]] | None = None) -> str:
    """JSON for whoever feeds the exported model without this library. `details` is by column."""
    schema = fitted.schema
    columns = [
        {"name": name, "kind": kind} | ({} if levels is None else {"levels": plain(levels)})
        for name, kind, levels in zip(schema.labels, schema.kinds, schema.levels, strict=True)
    ]
    if details is not None:
        columns = [column | more for column, more in zip(columns, details, strict=True)]
    return json.dumps({"columns": columns, "classes": plain_classes(fitted)})


def plain(values: np.ndarray) -> list[Any]:
    """Labels or levels as Python's numbers and strings."""
    return list(map(str, values)) if values.dtype.kind in "mM" else values.tolist()


def import_target(name: str) -> ModuleType:
    try:
        return import_module(name)
    except ImportError as error:
        raise ImportError(
            f'This export needs {name}, from the "export" extra. '
            'Run `pip install ".[export]"` in the fastforest clone.'
        ) from error
