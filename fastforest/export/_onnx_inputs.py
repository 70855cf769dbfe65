"""A graph's inputs, read into the ordered columns as float64 matrices and each category's codes."""

from typing import Any, NamedTuple

import numpy as np

from fastforest._data import FIRST_LEVEL_CODE, MISSING_CODE, UNSEEN_CODE, Schema
from fastforest._data.inputs.column import Column
from fastforest._data.inputs.doubles import to_doubles
from fastforest._data.levels import Levels
from fastforest.export._columns import level_numbers
from fastforest.export._onnx_graph import Graph

GAP_TEXTS = ("", "None", "nan", "<NA>")
"""ONNX has no missing string, and onnxruntime calls `str` on the cells of an array of objects."""

Read = tuple[list[str], dict[int, str]]


class ColumnInput(NamedTuple):
    name: str
    dtype: np.dtype
    gaps: list[str] | None
    """For text, the strings that stand for a missing value."""

    def describe(self) -> dict[str, Any]:
        return {"input": self.name} | ({} if self.gaps is None else {"missing": self.gaps})


def add_matrix_input(graph: Graph, schema: Schema, dtype: np.dtype) -> Read:
    graph.add_input("X", dtype, schema.n_columns)
    table = graph.add("Cast", "X", to=graph.onnx.TensorProto.DOUBLE)
    codes = {
        j: _add_codes(graph, graph.add("Gather", table, j, axis=1), level_numbers(schema, j))
        for j in np.flatnonzero(schema.n_codes).tolist()
    }
    if not codes:
        return [table], codes
    ordered = np.flatnonzero(schema.n_codes == 0)
    return [graph.add("Gather", table, ordered, axis=1)] if len(ordered) else [], codes


def column_inputs(schema: Schema, dtype: np.dtype) -> list[ColumnInput]:
    inputs: dict[str, ColumnInput] = {}
    for j, (label, feature) in enumerate(zip(schema.labels, schema.features, strict=True)):
        name = label or f"x{j}"  # to ONNX, an empty name means no input
        while name in inputs:
            name += "_"
        # A category may have no level left, and then only the levels' dtype says what it held.
        kind = "" if feature.levels is None else feature.levels.values.dtype.kind
        if feature.levels is not None and kind == "O" and feature.content != "number":
            inputs[name] = ColumnInput(name, np.dtype(object), _gap_texts(feature.levels))
        else:
            is_time = feature.kind in ("datetime", "duration") or kind in ("m", "M")
            inputs[name] = ColumnInput(name, np.dtype(np.float64) if is_time else dtype, None)
    return list(inputs.values())


def _gap_texts(levels: Levels) -> list[str]:
    texts = [text for text in GAP_TEXTS if levels.code_of(text) == UNSEEN_CODE]
    spare = "<NA>"
    while not texts and levels.code_of(spare) != UNSEEN_CODE:
        spare = f"<{spare}>"
    return texts or [spare]


def add_column_inputs(graph: Graph, schema: Schema, inputs: list[ColumnInput]) -> Read:
    for each in inputs:
        graph.add_input(each.name, each.dtype)
    double, ordered, codes = graph.onnx.TensorProto.DOUBLE, [], {}
    for j, (each, feature) in enumerate(zip(inputs, schema.features, strict=True)):
        if feature.levels is None:
            values = graph.add("Cast", each.name, to=double)
        else:
            values = _add_level_codes(graph, each, feature.levels, schema.labels[j])
            if feature.kind == "category":
                codes[j] = values
                continue
            positions = np.arange(feature.levels.n_codes, dtype=np.float64) - FIRST_LEVEL_CODE
            values = graph.add("Gather", np.where(positions < 0, np.nan, positions), values)
        ordered.append(graph.add("Unsqueeze", values, [1]))
    return ordered, codes


def _add_level_codes(graph: Graph, source: ColumnInput, levels: Levels, label: str) -> str:
    if source.gaps is not None:
        return _add_codes(graph, source.name, levels.values, np.array(source.gaps, object))
    numbers, residuals = to_doubles(Column(levels.content, levels.values))
    if residuals is not None:
        raise ValueError(
            f"Column {label!r} has levels too long for float64, so the export cannot represent "
            "them. Convert the column to text and refit."
        )
    values, types = source.name, graph.onnx.TensorProto
    if levels.values.dtype == np.float32:  # 0.1 is then the level that it rounds to
        values = graph.add("Cast", values, to=types.FLOAT)
        return _add_codes(graph, values, numbers, np.array([np.nan], np.float32))
    return _add_codes(graph, graph.add("Cast", values, to=types.DOUBLE), numbers.astype(np.float64))


def _add_codes(graph: Graph, values: str, levels: np.ndarray, gaps: Any = (np.nan,)) -> str:
    codes = np.append(FIRST_LEVEL_CODE + np.arange(len(levels)), [MISSING_CODE] * len(gaps))
    return graph.add_lookup(values, np.append(levels, gaps), codes, UNSEEN_CODE)
