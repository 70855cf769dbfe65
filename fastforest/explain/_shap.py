"""Exact path-dependent SHAP values. The method is in `_kernels/analysis/shapley.pyx`."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from fastforest._core.docstrings import documented
from fastforest._core.fitted import as_predictive
from fastforest._core.importance.loss_weights import root_values
from fastforest._core.importance.permutation import open_reader
from fastforest._core.threads import even_spans, map_on_threads
from fastforest._core.trees.tree import Tree
from fastforest._data import Values, n_rows, sparse
from fastforest._kernels import chosen_build
from fastforest._kernels.analysis.branches import most_features
from fastforest._kernels.analysis.structure import preorder
from fastforest._kernels.base.arrays import Cancel
from fastforest._kernels.trees.sides import fill_tiles
from fastforest.explain._distinct import MISSING_LABEL, Distinct, find_distinct
from fastforest.explain._inputs import as_text, column_values
from fastforest.explain._quadrature import gauss_legendre

if TYPE_CHECKING:
    from fastforest._kernels.analysis import shapley
else:
    shapley = chosen_build("analysis.shapley")

VECTOR_ROWS = 4
"""The doubles in the widest vector. A block of rows is a multiple of it."""
BLOCK_ROWS = 128
"""Share each split's bookkeeping. On california 32 take half as long again, and 64 a fifth."""
SPAN_ROWS = 2_048
"""Share the preparation of each tree, which costs as much as some ten rows."""
HELD_VALUES = 1 << 22
"""By each thread, as results and again as scratch. Wide tables and deep trees get fewer rows."""
SLOTS = 16
"""About how many nodes' values the kernel holds at once: the logarithm of a tree's size."""
POINTS_PER_ROOT = 4.5
"""With d features on a path, q points err by about exp(-2 q**2 / d). This many times sqrt(d) err
by less than rounding, and beyond 80 features are fewer than the d / 2 that are exact."""
TIME_UNITS = {"datetime": (1970, 365.2425 * 86_400e6), "duration": (0, 86_400e6)}
"""The origin and the microseconds of a unit that reads well on an axis."""


class TreeShape(NamedTuple):
    depth: int
    n_points: int
    """Of a quadrature that is exact on all its paths."""
    mean: np.ndarray


@documented()
@dataclass(frozen=True, eq=False, repr=False)
class ShapValues:
    """Shapley values: `base_values + values.sum(axis=1)` is `predict` or `predict_proba`.

    For a boosted or calibrated classifier, that sum is what its link turns into `predict_proba`.

    Attributes
    ----------
    values : ndarray of shape (n_rows, n_features) or (n_rows, n_features, n_output_names)
        How far each feature moved each prediction. A regressor of one output has no last axis.
    base_values : ndarray of shape (n_rows,) or (n_rows, n_output_names)
        The mean prediction over the trees' training rows, repeated for each row.
    feature_names : list of str
        The model's columns.
    output_names : list of str
        The classes or outputs.
    data : ndarray of shape (n_rows, n_features)
    """

    values: np.ndarray
    base_values: np.ndarray
    feature_names: list[str]
    output_names: list[str]
    _rows: Values
    _kinds: tuple[str, ...]
    _distinct: dict[int, Distinct]
    """Of each column that does not hold numbers."""

    def __repr__(self) -> str:
        return f"<ShapValues of shape {self.values.shape}>"

    @property
    def data(self) -> np.ndarray:
        """The rows as floats, with NaN for a gap.

        A time is in microseconds, and a level is its position among the levels of these rows.
        """
        if sparse.issparse(self._rows):
            return self._rows.toarray().astype(float)  # type: ignore[union-attr]
        columns = [column_values(self._rows, j) for j in range(len(self._kinds))]
        data = np.stack(columns, axis=1, dtype=float)
        for j, distinct in self._distinct.items():
            if self._kinds[j] not in TIME_UNITS:
                data[:, j] = np.where(distinct.positions < 0, np.nan, distinct.positions)
        return data

    def to_shap(self) -> Any:
        """Converts the values to what the functions in `shap.plots` take.

        Returns
        -------
        shap.Explanation
            Its `display_data` has levels and times as text. In its `data`, a gap among levels is
            one more level, dates are years and durations are days.
        """
        import shap

        data = self.data
        shown = data.astype(object) if self._distinct else None
        for j, (values, _, positions) in self._distinct.items():
            assert shown is not None
            shown[:, j] = np.array([*as_text(values), MISSING_LABEL], object)[positions]
            if self._kinds[j] in TIME_UNITS:
                origin, microseconds = TIME_UNITS[self._kinds[j]]
                data[:, j] = origin + data[:, j] / microseconds
            else:
                data[positions < 0, j] = len(values)
        return shap.Explanation(
            self.values,
            self.base_values,
            data,
            shown,
            feature_names=self.feature_names,
            output_names=self.output_names if self.values.ndim == 3 else None,
        )


@documented()
def shap_values(model: Any, X: Any) -> ShapValues:
    """Gives each feature's exact Shapley value in each row's prediction.

    A feature that is left out follows both sides of its splits, as the training weight did. This
    is `shap.TreeExplainer`'s "tree_path_dependent". Classifiers explain `predict_proba`, or what
    comes before their link: a boosted one's logits, or a calibrated one's shares of classes.

    Returns
    -------
    ShapValues
        The values, and the base that they add to.

    Raises
    ------
    ValueError
        With `aggregation="median"`, which is no sum over the trees.
    """
    fitted = as_predictive(model, "shap_values")
    rows, method = fitted.read(X), fitted.method
    if method == "median":
        raise ValueError(
            "SHAP values add up over trees, and aggregation='median' does not. Explain their mean "
            "after set_params(aggregation='mean'), which needs no new fit."
        )
    if len(fitted.target.names) < fitted.outputs.width:  # the leaves hold moments
        raise ValueError(
            f"SHAP values add up over trees, and a {fitted.recipe.name}'s predictions do not. Use "
            "partial_dependence, or explain a regressor that is fitted to its oob_prediction_."
        )
    forest, n_threads = fitted.forest, fitted.n_threads
    n_columns, width = len(forest.n_codes), forest.outputs.width
    # Two classes' probabilities add up to 1, and their logits to 0, so their values add up to 0.
    n_outputs = 1 if forest.outputs.sizes == (2,) else width
    values = np.empty((n_rows(rows), n_columns, width))
    reader, cancel = open_reader(rows, forest.n_codes, n_threads), Cancel()
    if f"shap {method}" not in forest.cache:
        forest.cache[f"shap {method}"] = map_on_threads(
            lambda index: _measure(forest.combined_tree(index, method), n_columns),
            range(len(forest.trees)),
            n_threads,
        )
    shapes: list[TreeShape] = forest.cache[f"shap {method}"]
    path_values = max(each.n_points * (each.depth + n_outputs * SLOTS) for each in shapes)
    most_rows = max(VECTOR_ROWS, min(BLOCK_ROWS, HELD_VALUES // path_values))

    def explain(span: tuple[int, int]) -> None:
        count = span[1] - span[0]
        n_blocks = -(-count // most_rows)
        block_rows = -(-count // (n_blocks * VECTOR_ROWS)) * VECTOR_ROWS
        tiles = np.zeros((n_blocks, n_columns, block_rows), np.float32)
        sums = np.zeros((n_blocks, n_columns, n_outputs, block_rows))
        fill_tiles(reader, *span, tiles)
        for index, shape in enumerate(shapes):
            tree, rule = forest.combined_tree(index, method), gauss_legendre(shape.n_points)
            shapley.add_values(reader, tree, rule, *span, tiles, sums, cancel)
        by_row = sums.transpose(0, 3, 1, 2).reshape(-1, n_columns, n_outputs)[:count]
        values[slice(*span), :, :n_outputs] = by_row / len(shapes)

    most = min(SPAN_ROWS, max(VECTOR_ROWS, HELD_VALUES // (n_columns * n_outputs)))
    n_threads = min(n_threads, -(-len(values) // VECTOR_ROWS))
    map_on_threads(explain, even_spans(len(values), most, n_threads), n_threads, cancel)
    if n_outputs < width:
        values[..., 1] = 0 - values[..., 0]
    bases = np.tile(np.mean([each.mean for each in shapes], axis=0), (len(values), 1))
    if width == 1 and fitted.classes is None:
        values, bases = values[..., 0], bases[:, 0]
    schema = fitted.schema
    labelled = [j for j, kind in enumerate(schema.kinds) if kind != "number"]
    distinct = dict(zip(labelled, find_distinct(schema, X, rows, labelled), strict=True))
    names = list(schema.labels), fitted.target.names
    return ShapValues(values, bases, *names, rows, schema.kinds, distinct)


def _measure(tree: Tree, n_columns: int) -> TreeShape:
    sources, rights, depth = preorder(tree.nodes, tree.root)
    most = most_features(tree, sources, rights, n_columns)
    n_points = max(1, math.ceil(min(most / 2, POINTS_PER_ROOT * math.sqrt(most))))
    return TreeShape(depth, n_points, root_values(tree))
