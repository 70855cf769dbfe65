"""Trees as a few arrays, each holding one field of all of them end to end."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from fastforest._core.trees.outputs import Outputs
from fastforest._core.trees.tree import Tree, narrowed
from fastforest._data import MAX_ROWS
from fastforest._kernels.analysis.checking import check_trees
from fastforest._kernels.base.formats import (
    ABSOLUTE,
    COMPACT_NODE,
    EXACT_THRESHOLD,
    FEATURE_MASK,
    NODE,
    ORDER,
)
from fastforest._storage.checks import (
    check_range,
    checked_array,
    checked_integers,
    require,
    stored_integers,
)
from fastforest._storage.container import Pieces

EXTENT_FIELDS = ("splits", "exact", "labels", "values", "impurities", "orders", "levels")
"""The arrays whose length in each tree is stored, between its root and its column bits."""
FLOAT64 = np.finfo(np.float64)


def encode_trees(trees: Sequence[Tree], width: int) -> dict[str, np.ndarray | Pieces]:
    fields = dict(zip(Tree._fields, zip(*trees, strict=True), strict=True))
    lengths = [[0 if part is None else len(part) for part in fields[f]] for f in EXTENT_FIELDS]
    parts = {name: [part for part in fields[name] if part is not None] for name in fields}
    words, longs = np.dtype(np.int32), np.dtype(np.int64)
    compact = [tree.splits for tree in trees if tree.column_bits]
    full = [tree.splits for tree in trees if not tree.column_bits]
    label_type = np.result_type(np.int8, *{part.dtype for part in parts["labels"]})
    extents = np.array([fields["root"], *lengths, fields["column_bits"]], np.int64).T
    arrays: dict[str, np.ndarray | Pieces] = {
        "extents": stored_integers(extents),
        "compact_nodes": Pieces([part.view((words, 2)) for part in compact], words, (2,)),
        "nodes": Pieces([part.view((words, 4)) for part in full], words, (4,)),
        "exact": Pieces([part.view((longs, 3)) for part in parts["exact"]], longs, (3,)),
        "orders": Pieces([part.view((words, 3)) for part in parts["orders"]], words, (3,)),
        "levels": Pieces(parts["levels"], words),
        "labels": Pieces(parts["labels"], label_type),
        "values": Pieces(parts["values"], np.dtype(np.float64), (width,)),
        "weights": _narrowed(parts["weights"]),
        "counts": _narrowed(parts["counts"]),
        "impurities": Pieces(parts["impurities"], np.dtype(np.float32)),
        "impurity_units": np.array(fields["impurity_unit"], np.float64),
    }
    return {name: array for name, array in arrays.items() if array.shape[0]}


def _narrowed(parts: list[np.ndarray]) -> Pieces:
    parts = list(map(narrowed, parts))
    return Pieces(parts, np.result_type(*{part.dtype for part in parts}))


def decode_trees(state: dict[str, Any], outputs: Outputs, n_codes: np.ndarray) -> tuple[Tree, ...]:
    """Views of the stored arrays, once every index and divisor in them is checked."""
    extents = checked_integers(state, "extents", "i8", (None, 2 + len(EXTENT_FIELDS)))
    _check_extents(extents, outputs)
    roots, n_splits, n_exact, n_labels, n_values, n_impurities, n_orders, n_levels, bits = extents.T

    def stored(name: str, dtypes: str, lengths: np.ndarray, *row_shape: int) -> np.ndarray:
        shape = (int(lengths.sum()), *row_shape)
        if shape[0] == 0 and name not in state:
            return np.empty(shape, dtypes.split()[0])
        return checked_array(state, name, dtypes, shape)

    n_leaves = n_splits + 1
    n_compact, n_full = n_splits * (bits > 0), n_splits * (bits == 0)
    compact = stored("compact_nodes", "i4", n_compact, 2).reshape(-1).view(COMPACT_NODE)
    nodes = stored("nodes", "i4", n_full, 4).reshape(-1).view(NODE)
    exact = stored("exact", "i8", n_exact, 3).reshape(-1).view(EXACT_THRESHOLD)
    orders = stored("orders", "i4", n_orders, 3).reshape(-1).view(ORDER)
    levels = stored("levels", "i4", n_levels)
    labels = stored("labels", "i1 i2 i4", n_labels)
    values = stored("values", "f8", n_values, outputs.width)
    weights = stored("weights", "u1 u2 u4 f8", n_leaves)
    counts = stored("counts", "u1 u2 u4", n_leaves)
    impurities = stored("impurities", "f4", n_impurities)
    units = checked_array(state, "impurity_units", "f8", (len(extents),))

    check_trees(extents, compact, nodes, exact, orders, levels, n_codes)
    _check_labels(labels, n_labels, n_values, outputs.width)
    least, most = (0, 1 + 1e-6) if outputs.of_classes else (FLOAT64.min, FLOAT64.max)
    check_range(values, "values", least, most)
    check_range(weights, "weights", FLOAT64.smallest_subnormal, np.inf)
    _check_counts(counts, n_leaves)
    check_range(impurities, "impurities", 0, 1)
    check_range(units, "impurity_units", 0, np.inf)
    splits = zip(bits.tolist(), _cut(compact, n_compact), _cut(nodes, n_full), strict=True)
    return tuple(
        map(
            Tree,
            roots.tolist(),
            [short if is_compact else full for is_compact, short, full in splits],
            _cut(exact, n_exact, optional=True),
            _cut(orders, n_orders, optional=True),
            _cut(levels, n_levels, optional=True),
            _cut(labels, n_labels, optional=True),
            _cut(values, n_values),
            _cut(weights, n_leaves),
            _cut(counts, n_leaves),
            _cut(impurities, n_impurities, optional=True),
            units.tolist(),
            bits.tolist(),
        )
    )


def _check_extents(extents: np.ndarray, outputs: Outputs) -> None:
    require(len(extents), "there are no trees")
    check_range(extents, "extents", 0, 2**31 - 1)
    _, n_splits, _, n_labels, n_values, n_impurities, _, _, bits = extents.T
    if outputs.of_classes and len(outputs.sizes) == 1:
        fits = (n_labels == n_splits + 1) & (n_values <= n_labels)
    else:
        n_medians = n_splits * (outputs.criterion == ABSOLUTE)
        fits = (n_labels == 0) & (n_values == n_splits + 1 + n_medians)
    fits &= (n_impurities == 0) | (n_impurities == n_values)
    require(
        (fits & (n_splits < MAX_ROWS) & (bits <= FEATURE_MASK.bit_length())).all(),
        "a tree's arrays do not fit each other",
    )


def _check_labels(
    labels: np.ndarray, lengths: np.ndarray, n_values: np.ndarray, width: int
) -> None:
    if len(labels):
        lowest = np.minimum.reduceat(labels, np.cumsum(lengths) - lengths)
        fits = (lowest >= -n_values).all() and int(labels.max()) < width
        require(fits, "a leaf has no such class or value")


def _check_counts(counts: np.ndarray, n_leaves: np.ndarray) -> None:
    """They are summed in int32."""
    require(counts.min() > 0, "a leaf has no rows")
    if int(counts.max()) * int(n_leaves.max()) >= 2**31:
        totals = (part.sum(dtype=np.int64) for part in _cut(counts, n_leaves))
        require(max(totals) < 2**31, "a tree has too many rows")


def _cut(array: np.ndarray, lengths: np.ndarray, optional: bool = False) -> list[Any]:
    """Each tree's part; if `optional`, None for an empty one."""
    bounds = pairwise([0, *np.cumsum(lengths).tolist()])
    return [None if optional and start == stop else array[start:stop] for start, stop in bounds]
