"""An ONNX graph: look up the levels, walk the trees in float64, and combine their answers."""

from typing import Any

import numpy as np

from fastforest._core.docstrings import documented
from fastforest._core.fitted import FittedForest
from fastforest._core.precision import column_beyond_float32, refuse_beyond_float64
from fastforest._core.prediction.links import Calibration, Softmax
from fastforest._core.prediction.predictor import Predictor
from fastforest.export._columns import LaterOrder, TreeColumns, level_numbers
from fastforest.export._common import (
    ExportedStep,
    description,
    exportable,
    plain,
)
from fastforest.export._onnx_graph import Graph
from fastforest.export._onnx_inputs import add_column_inputs, add_matrix_input, column_inputs
from fastforest.export._onnx_trees import is_binary, tree_attributes


@documented()
def to_onnx(model: Any, *, inputs: str = "matrix", dtype: Any = None) -> Any:
    """Converts a model to an ONNX graph. It needs the `export` extra.

    Parameters
    ----------
    inputs : {"matrix", "columns"}
        "matrix" has one input, "X", which is the matrix from `encode`. "columns" has one for each
        column, under its name and with one value a row: strings for text, microseconds for dates
        and durations, and numbers as they are. The graph looks up the levels itself.
    dtype : numpy.float32, numpy.float64 or None
        The type in which the graph takes numbers. None is float64, as `encode` gives.

    Returns
    -------
    onnx.ModelProto
        For onnxruntime 1.21 or later. Its outputs are "prediction", or "label" and
        "probabilities", which are numbered if a classifier has several outputs.
    """
    if inputs not in ("matrix", "columns"):
        raise ValueError(f"inputs must be 'matrix' or 'columns'. Got {inputs!r} instead.")
    fitted, graph = exportable(model, "ONNX", takes_medians=True), Graph()
    refuse_beyond_float64(fitted, "ONNX")
    dtype, ports = _input_type(fitted, dtype), None
    if inputs == "columns":
        ports = column_inputs(fitted.schema, dtype)
        ordered, codes = add_column_inputs(graph, fitted.schema, ports)
    else:
        ordered, codes = add_matrix_input(graph, fitted.schema, dtype)
    details = None if ports is None else [port.describe() for port in ports]
    graph.model.metadata_props.add(key="fastforest", value=description(fitted, details))
    columns = TreeColumns(fitted.schema, fitted.forest)
    features, trees = _add_columns(graph, columns, ordered, codes), tree_attributes(fitted, columns)
    width, n_trees = fitted.outputs.width, fitted.n_trees
    if fitted.method == "median":
        each = graph.add_trees(features, n_trees * width, trees)
        values = _add_median(graph, graph.add("Reshape", each, [0, n_trees, width]), n_trees)
    else:
        sums = graph.add_trees(features, width - is_binary(fitted), trees)
        if is_binary(fitted):
            total = float(n_trees * fitted.outputs.of_classes)  # two logits add up to 0
            sums = graph.add("Concat", graph.add("Sub", total, sums), sums, axis=1)
        values = graph.add("Div", sums, float(n_trees))
    if isinstance(fitted.predictor, ExportedStep):
        fitted.predictor.add_onnx_outputs(fitted, graph, values)
    elif fitted.classes is not None:
        _add_classes(graph, values, fitted.classes, fitted.predictor)
    elif width == 1:
        graph.add_output("prediction", graph.add("Squeeze", values, [1]), np.float64)
    else:
        graph.add_output("prediction", values, np.float64, width)
    return graph.model


def _input_type(fitted: FittedForest, dtype: Any) -> np.dtype:
    if dtype is not None and np.dtype(dtype) not in (np.float32, np.float64):
        raise ValueError(f"dtype must be float32, float64 or None. Got {dtype!r} instead.")
    if dtype is None or np.dtype(dtype) == np.float64:
        return np.dtype(np.float64)
    name = column_beyond_float32(fitted)
    for column in np.flatnonzero(fitted.schema.n_codes).tolist():
        numbers = level_numbers(fitted.schema, column)
        with np.errstate(over="ignore"):
            if (numbers != numbers.astype(np.float32)).any():
                name = fitted.schema.labels[column]
    if name is not None:
        raise ValueError(f"A float32 input cannot represent column {name!r}. Pass dtype='float64'.")
    return np.dtype(np.float32)


def _add_columns(
    graph: Graph, columns: TreeColumns, ordered: list[str], codes: dict[int, str]
) -> str:
    """The matrix that the trees read: the ordered columns, and then each category's places."""
    double, parts = graph.onnx.TensorProto.DOUBLE, list(ordered)
    for column, places in columns.places.items():
        parts.append(graph.add("Cast", graph.add("Gather", places, codes[column]), to=double))
        if later := columns.later[column]:
            looked_up = _add_later_places(graph, codes[column], len(places), later)
            parts.append(graph.add("Cast", looked_up, to=double))
    return parts[0] if len(parts) == 1 else graph.add("Concat", *parts, axis=1)


def _add_later_places(graph: Graph, codes: str, n_codes: int, later: list[LaterOrder]) -> str:
    """Rows x orders. Each order lists few of the levels, so the pairs are hashed."""
    offsets = n_codes * np.arange(len(later))
    keys = np.concatenate([at + each.codes for at, each in zip(offsets, later, strict=True)])
    places = graph.add_lookup(
        graph.add("Add", graph.add("Unsqueeze", codes, [1]), offsets),
        keys,
        np.concatenate([np.arange(len(each.codes)) for each in later]),
        -1,
    )
    stand_ins = [each.stand_in for each in later]
    return graph.add("Where", graph.add("Less", places, 0), stand_ins, places)


def _add_median(graph: Graph, values: str, n_trees: int) -> str:
    """Of rows x trees x width."""
    descending = graph.add("TopK", values, [n_trees // 2 + 1], axis=1)
    low, high = (graph.add("Gather", descending, n // 2, axis=1) for n in (n_trees, n_trees - 1))
    return graph.add("Div", graph.add("Add", low, high), 2.0)


def _add_logits(graph: Graph, shares: str, link: Calibration) -> str:
    logits = graph.add("Add", link.offsets, graph.add("Mul", link.slopes[0], shares))
    for floor, slopes in zip(link.floors, link.slopes[1:], strict=True):
        logs = graph.add("Log", graph.add("Add", shares, floor))
        logits = graph.add("Add", logits, graph.add("Mul", slopes, logs))
    return logits


def _add_classes(graph: Graph, values: str, classes: list[np.ndarray], link: Predictor) -> None:
    if isinstance(link, Calibration):
        values = _add_logits(graph, values, link)
    start = 0
    for output, labels in enumerate(classes):
        suffix = f"_{output}" if len(classes) > 1 else ""
        shares = graph.add("Slice", values, [start], [start + len(labels)], [1])
        if isinstance(link, Softmax):
            shares = graph.add("Softmax", shares, axis=1)
        start += len(labels)
        if labels.dtype.kind not in "biuf":
            items = plain(labels)
            labels = np.array(items, object if isinstance(items[0], str) else None)
        likeliest = graph.add("ArgMax", shares, axis=1, keepdims=0)
        graph.add_output(f"label{suffix}", graph.add("Gather", labels, likeliest), labels.dtype)
        graph.add_output(f"probabilities{suffix}", shares, np.float64, len(labels))
