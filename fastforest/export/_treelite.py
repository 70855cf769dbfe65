"""A treelite model, written in its version 4 serialization: its builder takes one node a call."""

import struct
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from fastforest._core.docstrings import documented
from fastforest._core.fitted import FittedForest
from fastforest._core.precision import WHOLE_FLOAT32, refuse_beyond_float64
from fastforest._core.prediction.links import Softmax
from fastforest._core.prediction.tree_view import TreeView, padded
from fastforest._core.trees.orders import among_all_codes
from fastforest._core.trees.tree import Tree
from fastforest._data import FIRST_LEVEL_CODE
from fastforest.export._columns import level_numbers
from fastforest.export._common import (
    ExportedStep,
    description,
    exportable,
    import_target,
)
from fastforest.export._level_sets import LevelSets

VERSION = (4, 0, 0)
FLOAT64, REGRESSOR, MULTICLASS, AT_MOST = 3, 1, 2, 3
"""Members of treelite's TypeInfo, TaskType and Operator."""
MAX_LISTED_LEVELS = 2**28
"""A gigabyte."""


@documented()
def to_treelite(model: Any) -> Any:
    """Converts a model to treelite's form. It needs the `export` extra.

    Returns
    -------
    treelite.Model
        It takes the matrix from `encode`, and gives values or probabilities.
    """
    fitted = exportable(model, "treelite")
    treelite = import_target("treelite")
    refuse_beyond_float64(fitted, "treelite")
    numbers = _category_numbers(fitted)
    room = MAX_LISTED_LEVELS
    with TemporaryDirectory() as folder:  # from bytes, treelite would hold the model four times
        path = Path(folder, "model")
        with path.open("wb") as file:
            file.writelines(_header(fitted))
            for index, tree in enumerate(fitted.forest.trees):
                view = fitted.tree_view(index)
                lists = _CategoryLists(fitted, tree, view, numbers, room)
                room -= len(lists.levels)
                file.writelines(_tree(fitted, index, view, lists))
        return treelite.Model.deserialize(path)


def _array(values: Any, dtype: str) -> bytes:
    array = np.ascontiguousarray(values, f"<{dtype}")
    return struct.pack("<Q", array.size) + array.tobytes()


def _text(text: str) -> bytes:
    return _array(np.frombuffer(text.encode(), np.uint8), "u1")


def _header(fitted: FittedForest) -> Iterator[bytes]:
    sizes, n_trees = fitted.outputs.sizes, fitted.n_trees
    task, postprocessor, ratio_c = REGRESSOR, "identity", 1.0
    if isinstance(fitted.predictor, ExportedStep):
        task, postprocessor, ratio_c = fitted.predictor.treelite_step()
    elif isinstance(fitted.predictor, Softmax):
        task, postprocessor = MULTICLASS, "softmax"
    elif max(sizes) > 1:
        task, postprocessor = MULTICLASS, "identity_multiclass"
    yield struct.pack("<3iBBQ", *VERSION, FLOAT64, FLOAT64, n_trees)
    yield struct.pack("<iB?i", fitted.schema.n_columns, task, True, len(sizes))  # averaged
    yield _array(sizes, "i4") + _array([len(sizes), max(sizes)], "i4")
    for count in (len(sizes), max(sizes)):  # the target and class of each tree; -1 is all
        yield _array(np.full(n_trees, -1 if count > 1 else 0), "i4")
    yield _text(postprocessor) + struct.pack("<ff", 1, ratio_c)  # the first is a sigmoid's slope
    yield _array(np.zeros(len(sizes) * max(sizes)), "f8")  # base scores
    yield _text(description(fitted)) + struct.pack("<i", 0)  # no optional fields


def _category_numbers(fitted: FittedForest) -> np.ndarray:
    """For the codes of all columns, end to end: the number that stands for the level, or -1."""
    parts = [np.zeros(0)]
    for column in np.flatnonzero(fitted.schema.n_codes).tolist():
        numbers = level_numbers(fitted.schema, column)
        if not (numbers == np.floor(numbers.clip(0, WHOLE_FLOAT32))).all():
            raise ValueError(
                f"treelite's categories are whole numbers from 0 to {WHOLE_FLOAT32:,.0f}, so it "
                f"cannot represent the levels of column {fitted.schema.labels[column]!r}. "
                "Convert the column to text and refit, or use to_onnx."
            )
        parts += [np.full(FIRST_LEVEL_CODE, -1), numbers]
    return np.concatenate(parts).astype(np.int64)


class _CategoryLists(LevelSets):
    """The sets as treelite's numbers: `levels` has those of all the nodes, `lengths` of each."""

    def __init__(
        self, fitted: FittedForest, tree: Tree, view: TreeView, numbers: np.ndarray, room: int
    ) -> None:
        super().__init__(tree, view)
        self.lengths, self.levels = np.zeros(view.node_count, np.int64), numbers[:0]
        if tree.orders is None:
            return
        n_codes = fitted.forest.n_codes
        numbers = numbers[among_all_codes(tree, np.cumsum(n_codes) - n_codes)]
        n_before = np.cumsum(np.append(False, numbers >= 0))  # unknown and missing are not listed
        stops = n_before[self.stops]
        self.lengths = lengths = stops - n_before[self.starts]
        if lengths.sum() > room:
            raise ValueError(
                "treelite lists the levels at every split, which with column "
                f"{fitted.schema.labels[n_codes.argmax()]!r} takes more than "
                f"{MAX_LISTED_LEVELS:,} entries. Use to_onnx, or grow smaller trees."
            )
        runs = np.repeat(stops - np.cumsum(lengths), lengths) + np.arange(lengths.sum())
        listed = numbers[numbers >= 0][runs] | np.repeat(np.arange(len(lengths)) << 32, lengths)
        self.levels = np.sort(listed) & 0xFFFF_FFFF  # treelite keeps each list ascending


def _leaf_vectors(fitted: FittedForest, index: int) -> tuple[np.ndarray, np.ndarray]:
    """The leaves' vectors end to end, and where each leaf's starts.

    Leaves of one class all point into a single run of zeros with a 1 in its middle.
    """
    tree, width = fitted.forest.combined_tree(index, fitted.method), fitted.outputs.width
    if tree.labels is None or width == 1:
        vectors = padded(tree.leaf_values(), fitted.outputs)
        return vectors.ravel(), np.arange(len(vectors)) * vectors[0].size
    labels, pure = tree.labels.astype(np.int64), np.arange(1 - width, width) == 0
    starts = np.where(labels >= 0, width - 1 - labels, len(pure) + ~labels * width)
    return np.concatenate([pure, tree.values.ravel()]), starts


def _tree(
    fitted: FittedForest, index: int, view: TreeView, lists: _CategoryLists
) -> Iterator[bytes]:
    size, is_split = view.node_count, view.children_left >= 0
    is_number = is_split & ~lists.is_category
    thresholds, scalars = np.where(is_split, view.threshold, 0), np.zeros(size)
    vectors, starts = _leaf_vectors(fitted, index)
    vector_ranges = np.zeros((2, size), np.int64)
    if (length := len(fitted.outputs.sizes) * max(fitted.outputs.sizes)) == 1:
        scalars[~is_split], vectors = vectors, vectors[:0]
    else:
        vector_ranges[:, ~is_split] = starts, starts + length

    yield struct.pack("<i?", size, lists.is_category.any())
    yield _array(is_split.view(np.int8) + lists.is_category, "i1")  # leaf, number or category
    yield _array(view.children_left, "i4") + _array(view.children_right, "i4")
    yield _array(np.maximum(view.feature, -1), "i4") + _array(lists.missing_left, "u1")
    yield _array(scalars, "f8") + _array(thresholds, "f8")
    lists_right = lists.is_category & lists.unknown_left
    yield _array(is_number * AT_MOST, "i1") + _array(lists_right, "u1")
    ends = np.cumsum(lists.lengths)
    for items, dtype, ranges in (
        (vectors, "f8", vector_ranges),
        (lists.levels, "u4", (ends - lists.lengths, ends)),
    ):
        yield from (_array(items, dtype), _array(ranges[0], "u8"), _array(ranges[1], "u8"))
    everywhere = _array(np.ones(size, bool), "u1")
    yield _array(view.n_node_samples, "u8") + everywhere
    yield _array(view.weighted_n_node_samples, "f8") + everywhere
    yield _array([], "f8") + _array([], "u1") + struct.pack("<ii", 0, 0)  # no gains or options
