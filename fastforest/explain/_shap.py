"""Exact path-dependent SHAP values. The method is in `_kernels/shapley.pyx`."""

import math
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse
from scipy.special import roots_sh_legendre

from fastforest._data import FIRST_LEVEL_CODE, Schema, Values, n_rows
from fastforest._forest.forest import Forest
from fastforest._forest.permutation import open_reader, voiced_tree
from fastforest._forest.statistics import NodeTable, describe
from fastforest._forest.threads import count_threads, even_spans, map_on_threads
from fastforest._forest.tree import Tree
from fastforest._kernels import chosen_build
from fastforest._kernels.arrays import Cancel
from fastforest.explain._inputs import column_values, output_names, read_rows

if TYPE_CHECKING:
    from fastforest._kernels import shapley
else:
    shapley = chosen_build("shapley")

VECTOR_ROWS = 4
"""The doubles in the widest vector. A block of rows is a multiple of it."""
BLOCK_ROWS = 64
"""Share a node's divisions. Measured: 32 is slower on few columns, and 128 on many."""
SPAN_ROWS = 2_048
"""Share the preparation of each tree, which costs as much as some ten rows."""
SPAN_VALUES = 1 << 22
"""Held by each thread, which bounds the rows of a span when columns or classes are many."""
POINTS_PER_ROOT = 4.5
"""With d features on a path, q points err by about exp(-2 q**2 / d). This many times sqrt(d) err
by less than rounding, and beyond 80 features are fewer than the d / 2 that are exact."""


@dataclass(frozen=True, eq=False, repr=False)
class ShapValues:
    """`base_values + values.sum(axis=1)` is the prediction, or each class's probability."""

    values: np.ndarray
    """Rows x features, and x classes or outputs if there are several."""
    base_values: np.ndarray
    """The mean prediction over the trees' training rows, repeated for each row."""
    feature_names: list[str]
    output_names: list[str]
    _rows: Values
    _schema: Schema

    def __repr__(self) -> str:
        return f"<ShapValues of shape {self.values.shape}>"

    @property
    def names(self) -> list[str]:
        return self.feature_names

    @property
    def data(self) -> np.ndarray:
        """Rows x features as floats. A level is its position, and a time is in microseconds."""
        if sparse.issparse(self._rows):
            return self._rows.toarray().astype(float)  # type: ignore[union-attr]
        columns = [column_values(self._rows, j) for j in range(self._schema.n_columns)]
        data = np.stack(columns, axis=1, dtype=float)
        for j in np.flatnonzero(self._schema.n_codes):
            data[:, j] = np.where(data[:, j] < FIRST_LEVEL_CODE, np.nan, data[:, j])
            data[:, j] -= FIRST_LEVEL_CODE
        return data

    def to_shap(self) -> Any:
        """A `shap.Explanation`, which is what the functions in `shap.plots` take."""
        import shap

        data = self.data
        shown = data.astype(object)
        for j, feature in enumerate(self._schema.features):
            present = ~np.isnan(data[:, j])
            if feature.levels is not None:
                shown[present, j] = feature.levels.values[data[present, j].astype(int)].astype(str)
            elif feature.kind != "number":
                unit = "M8[us]" if feature.kind == "datetime" else "m8[us]"
                shown[present, j] = list(map(str, data[present, j].astype(unit).tolist()))
        return shap.Explanation(
            self.values,
            self.base_values,
            data,
            None if self._schema.takes_plain_arrays else shown,
            feature_names=self.feature_names,
            output_names=self.output_names if self.values.ndim == 3 else None,
        )


def shap_values(model: Any, X: Any) -> ShapValues:
    """Each feature's Shapley value in each row's prediction, for a forest or a single tree.

    A feature that is left out follows both sides of its splits, as the training weight did. This
    is `shap.TreeExplainer`'s "tree_path_dependent". Classifiers explain `predict_proba`.
    """
    rows, method = read_rows(model, X), model._method()
    if method == "median":
        raise ValueError(
            "SHAP values add up over trees, and aggregation='median' does not. Explain their mean "
            "after set_params(aggregation='mean'), which needs no new fit."
        )
    forest, n_threads = model._forest, count_threads(model.n_jobs)
    n_columns, width = len(forest.n_codes), forest.outputs.width
    # Two classes' probabilities add up to 1, so that their values add up to 0.
    n_outputs = 1 if forest.outputs.sizes == (2,) else width
    values = np.empty((n_rows(rows), n_columns, width))
    reader, cancel = open_reader(rows, forest.n_codes, n_threads), Cancel()

    def explain(span: tuple[int, int]) -> np.ndarray:
        count = span[1] - span[0]
        n_blocks = -(-count // BLOCK_ROWS)
        block_rows = -(-count // (n_blocks * VECTOR_ROWS)) * VECTOR_ROWS
        tiles = np.zeros((n_blocks, n_columns, block_rows), np.float32)
        sums, base = np.zeros((n_blocks, n_columns, n_outputs, block_rows)), np.zeros(width)
        shapley.fill_tiles(reader, *span, tiles)
        for index in range(len(forest.trees)):
            tree = voiced_tree(forest, index, method)
            shape, rule = _prepare(forest, index)
            shapley.add_values(reader, tree, shape, rule, *span, tiles, sums, cancel)
            base += _mean_value(tree) if span[0] == 0 else 0
        by_row = sums.transpose(0, 3, 1, 2).reshape(-1, n_columns, n_outputs)[:count]
        values[slice(*span), :, :n_outputs] = by_row / len(forest.trees)
        return base / len(forest.trees)

    most = min(SPAN_ROWS, max(VECTOR_ROWS, SPAN_VALUES // (n_columns * n_outputs)))
    n_threads = min(n_threads, -(-len(values) // VECTOR_ROWS))
    base = map_on_threads(explain, even_spans(len(values), most, n_threads), n_threads, cancel)[0]
    if n_outputs < width:
        values[..., 1] = 0 - values[..., 0]
    bases = np.tile(base, (len(values), 1))
    if width == 1 and not forest.outputs.of_classes:
        values, bases = values[..., 0], bases[:, 0]
    schema = model._schema
    return ShapValues(values, bases, list(schema.labels), output_names(model), rows, schema)


def _prepare(forest: Forest, index: int) -> tuple[NodeTable, tuple[np.ndarray, np.ndarray]]:
    """A tree's shape and weights, and a quadrature that is exact on its paths."""
    tree = forest.trees[index]
    shape = describe(tree, forest.outputs, with_values=False)
    most = shapley.most_features(tree, shape.sources, shape.rights, len(forest.n_codes))
    return shape, _quadrature(math.ceil(min(most / 2, POINTS_PER_ROOT * math.sqrt(most))) or 1)


@cache
def _quadrature(n_points: int) -> tuple[np.ndarray, np.ndarray]:
    return roots_sh_legendre(n_points)


def _mean_value(tree: Tree) -> np.ndarray:
    shares = tree.weights.astype(float)
    shares /= shares.sum()
    if tree.labels is None:
        return (shares[:, None] * tree.leaf_values()).sum(axis=0)
    pure = tree.labels >= 0
    mixed = (shares[~pure, None] * tree.values[~tree.labels[~pure]]).sum(axis=0)
    return mixed + np.bincount(tree.labels[pure], shares[pure], len(mixed))
