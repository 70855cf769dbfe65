"""An ONNX graph: look up the levels, walk the trees in float64, and combine their answers."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import numpy as np

from fastforest._core.docstrings import documented
from fastforest._core.fitted import FittedForest
from fastforest._core.precision import column_beyond_float32, refuse_beyond_float64
from fastforest._data import FIRST_LEVEL_CODE, MISSING_CODE, UNSEEN_CODE
from fastforest.export._columns import LaterOrder, TreeColumns, level_numbers
from fastforest.export._common import (
    ExportedStep,
    description,
    exportable,
    import_target,
    plain,
)
from fastforest.export._onnx_trees import Arrays, is_binary, tree_attributes

ML = "ai.onnx.ml"
OPERATOR_SETS = {"": 21, ML: 5}
IR_VERSION = 10
"""Those of ONNX 1.16, the first whose trees give float64."""
MAX_BYTES = 2**31 - 1
"""Of any protobuf message."""
SPLIT_BYTES = 40
"""A little more than a split and its leaf take in a model near that limit."""


class Graph:
    """Builds the model in place, because ONNX's helpers copy whatever they are handed."""

    def __init__(self) -> None:
        self.onnx = import_target("onnx")
        self.model = self.onnx.ModelProto(ir_version=IR_VERSION, producer_name="fastforest")
        for domain, version in OPERATOR_SETS.items():
            self.model.opset_import.add(domain=domain, version=version)
        self.graph = self.model.graph
        self.graph.name = "forest"
        self.tensor = self.onnx.numpy_helper.from_array
        self.size = 0

    def count_bytes(self, size: int) -> None:
        self.size += size
        if self.size > MAX_BYTES:
            raise ValueError(
                "ONNX cannot represent a model of over 2 GB. Grow fewer or smaller trees."
            )

    def add(self, operator: str, *inputs: Any, result: str = "", **attributes: Any) -> str:
        """Returns the node's first output. An input is an earlier output's name, or a constant."""
        names = [each if isinstance(each, str) else self._constant(each) for each in inputs]
        result = result or f"{operator}_{len(self.graph.node)}"
        outputs = [result, f"{result}_indices"] if operator == "TopK" else [result]
        self.graph.node.append(self.onnx.helper.make_node(operator, names, outputs, **attributes))
        return result

    def _constant(self, value: Any) -> str:
        name, array = f"constant_{len(self.graph.initializer)}", np.asarray(value)
        self.count_bytes(array.nbytes)
        self.graph.initializer.append(self.tensor(array, name))
        return name

    def add_trees(self, features: str, n_targets: int, trees: Iterable[Arrays]) -> str:
        result = self.add("TreeEnsemble", features, domain=ML, n_targets=n_targets)  # it sums
        parts: dict[str, list[np.ndarray]] = defaultdict(list)
        for tree in trees:
            self.count_bytes(SPLIT_BYTES * len(tree["nodes_splits"]))
            for name, values in tree.items():
                parts[name].append(values)
        kinds, attributes = self.onnx.AttributeProto, self.graph.node[-1].attribute
        for name in list(parts):
            values = np.concatenate(parts.pop(name))
            if values.dtype == np.int64:
                attributes.add(name=name, type=kinds.INTS).ints.extend(values)
            else:
                attributes.add(name=name, type=kinds.TENSOR, t=self.tensor(values))
        return result

    def port(self, name: str, dtype: Any, *row_shape: int) -> Any:
        kind = self.onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        return self.onnx.helper.make_tensor_value_info(name, kind, ["rows", *row_shape])

    def add_output(self, name: str, value: str, dtype: Any, *row_shape: int) -> None:
        self.graph.output.append(
            self.port(self.add("Identity", value, result=name), dtype, *row_shape)
        )


@documented()
def to_onnx(model: Any, *, dtype: Any = None) -> Any:
    """Converts a model to an ONNX graph. It needs the `export` extra.

    Parameters
    ----------
    dtype : numpy.float32, numpy.float64 or None
        The type of the graph's input. None is float32, or float64 if a column needs it.

    Returns
    -------
    onnx.ModelProto
        Its one input, "X", is the matrix from `encode`. Its outputs are "prediction", or "label"
        and "probabilities", which are numbered if a classifier has several outputs.
    """
    fitted, graph = exportable(model, "ONNX", takes_medians=True), Graph()
    refuse_beyond_float64(fitted, "ONNX")
    graph.graph.input.append(graph.port("X", _input_type(fitted, dtype), fitted.schema.n_columns))
    graph.model.metadata_props.add(key="fastforest", value=description(fitted))
    columns = TreeColumns(fitted.schema, fitted.forest)
    features, trees = _add_columns(graph, columns), tree_attributes(fitted, columns)
    width, n_trees = fitted.outputs.width, fitted.n_trees
    if fitted.method == "median":
        each = graph.add_trees(features, n_trees * width, trees)
        values = _add_median(graph, graph.add("Reshape", each, [0, n_trees, width]), n_trees)
    else:
        sums = graph.add_trees(features, width - is_binary(fitted), trees)
        if is_binary(fitted):
            sums = graph.add("Concat", graph.add("Sub", float(n_trees), sums), sums, axis=1)
        values = graph.add("Div", sums, float(n_trees))
    if isinstance(fitted.predictor, ExportedStep):
        fitted.predictor.add_onnx_outputs(fitted, graph, values)
    elif fitted.classes is not None:
        _add_classes(graph, values, fitted.classes)
    elif width == 1:
        graph.add_output("prediction", graph.add("Squeeze", values, [1]), np.float64)
    else:
        graph.add_output("prediction", values, np.float64, width)
    return graph.model


def _input_type(fitted: FittedForest, dtype: Any) -> np.dtype:
    if dtype is not None and np.dtype(dtype) not in (np.float32, np.float64):
        raise ValueError(f"dtype must be float32, float64 or None. Got {dtype!r} instead.")
    name = column_beyond_float32(fitted)
    for column in np.flatnonzero(fitted.schema.n_codes).tolist():
        numbers = level_numbers(fitted.schema, column)
        with np.errstate(over="ignore"):
            if (numbers != numbers.astype(np.float32)).any():
                name = fitted.schema.labels[column]
    if name is not None and dtype is not None and np.dtype(dtype) == np.float32:
        raise ValueError(f"A float32 input cannot represent column {name!r}. Pass dtype='float64'.")
    return np.dtype(dtype or (np.float32 if name is None else np.float64))


def _add_columns(graph: Graph, columns: TreeColumns) -> str:
    double = graph.onnx.TensorProto.DOUBLE
    table = graph.add("Cast", "X", to=double)
    if not columns.places:
        return table
    parts = [graph.add("Gather", table, columns.ordered, axis=1)] if len(columns.ordered) else []
    for column, places in columns.places.items():
        numbers = level_numbers(columns.schema, column)
        graph.count_bytes(2 * numbers.nbytes)
        codes = graph.add(
            "LabelEncoder",
            graph.add("Gather", table, column, axis=1),
            domain=ML,
            keys_tensor=graph.tensor(np.append(numbers, np.nan)),
            values_tensor=graph.tensor(
                np.append(FIRST_LEVEL_CODE + np.arange(len(numbers)), MISSING_CODE)
            ),
            default_tensor=graph.tensor(np.array([UNSEEN_CODE])),
        )
        parts.append(graph.add("Cast", graph.add("Gather", places, codes), to=double))
        if later := columns.later[column]:
            looked_up = _add_later_places(graph, codes, len(places), later)
            parts.append(graph.add("Cast", looked_up, to=double))
    return graph.add("Concat", *parts, axis=1)


def _add_later_places(graph: Graph, codes: str, n_codes: int, later: list[LaterOrder]) -> str:
    """Rows x orders. Each order lists few of the levels, so the pairs are hashed."""
    offsets = n_codes * np.arange(len(later))
    keys = np.concatenate([at + each.codes for at, each in zip(offsets, later, strict=True)])
    graph.count_bytes(2 * keys.nbytes)
    places = graph.add(
        "LabelEncoder",
        graph.add("Add", graph.add("Unsqueeze", codes, [1]), offsets),
        domain=ML,
        keys_tensor=graph.tensor(keys),
        values_tensor=graph.tensor(np.concatenate([np.arange(len(each.codes)) for each in later])),
        default_tensor=graph.tensor(np.array([-1])),
    )
    stand_ins = [each.stand_in for each in later]
    return graph.add("Where", graph.add("Less", places, 0), stand_ins, places)


def _add_median(graph: Graph, values: str, n_trees: int) -> str:
    """Of rows x trees x width."""
    descending = graph.add("TopK", values, [n_trees // 2 + 1], axis=1)
    low, high = (graph.add("Gather", descending, n // 2, axis=1) for n in (n_trees, n_trees - 1))
    return graph.add("Div", graph.add("Add", low, high), 2.0)


def _add_classes(graph: Graph, values: str, classes: list[np.ndarray]) -> None:
    start = 0
    for output, labels in enumerate(classes):
        suffix = f"_{output}" if len(classes) > 1 else ""
        shares = graph.add("Slice", values, [start], [start + len(labels)], [1])
        start += len(labels)
        if labels.dtype.kind not in "biuf":
            items = plain(labels)
            labels = np.array(items, object if isinstance(items[0], str) else None)
        likeliest = graph.add("ArgMax", shares, axis=1, keepdims=0)
        graph.add_output(f"label{suffix}", graph.add("Gather", labels, likeliest), labels.dtype)
        graph.add_output(f"probabilities{suffix}", shares, np.float64, len(labels))
