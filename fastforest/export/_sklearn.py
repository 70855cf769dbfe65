"""scikit-learn's own estimator classes, filled with our trees."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from sklearn import ensemble
from sklearn import tree as single
from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.tree._tree import NODE_DTYPE, Tree

from fastforest._core.prediction.tree_view import UNDEFINED, TreeView
from fastforest._estimators.parameters import count_features
from fastforest.export._columns import TreeColumns
from fastforest.export._source import Source
from fastforest.export._thresholds import column_beyond_float32

HAS_CATEGORY_FIELDS = "split_kind" in NODE_DTYPE.names
"""From scikit-learn 1.10, which also wants the attributes below on every estimator."""
NO_CATEGORIES = dict.fromkeys(
    ("is_categorical_", "_categorical_encoder", "_preprocessor", "_categorical_counts")
)
OWN_PARAMETERS = {"categorical_features", "monotonic_cst", "oob_score", "verbose", "warm_start"}
"""Not passed on: they take other values there, or speak of a fit that it has not made."""


def to_sklearn(model: Any, *, check_precision: bool = True) -> Any:
    """The scikit-learn estimator of the same name, fitted.

    With categories or dates it is the last step of a Pipeline, whose first step reads the table.
    scikit-learn rounds its input to float32. A column that needs more is an error, unless
    `check_precision` is False.
    """
    source = Source(model)
    source.refuse_median("scikit-learn")
    if check_precision and (name := column_beyond_float32(source)) is not None:
        raise ValueError(
            f"Column {name!r} is split more finely than float32, which scikit-learn cannot "
            "represent: it rounds its input. Subtract an offset from the column and refit, use "
            "to_onnx, or pass check_precision=False to accept the rounding."
        )
    columns = TreeColumns(source.schema, source.forest)
    task = "Regressor" if source.classes is None else "Classifier"
    if model._is_ensemble:
        estimator = _forest(source, columns, task)
    else:
        estimator = _with_parameters(getattr(single, f"DecisionTree{task}"), model)
        _fill_tree(estimator, source, columns, 0, source.classes)
    if not source.schema.takes_plain_arrays:
        reader = FunctionTransformer(columns, feature_names_out=columns.names)
        return Pipeline([("columns", reader), ("model", estimator)])
    if source.schema.feature_names is not None:
        estimator.feature_names_in_ = source.schema.feature_names
    return estimator


def _with_parameters(kind: type, model: Any) -> Any:
    estimator = kind()
    shared = (estimator.get_params().keys() & vars(model).keys()) - OWN_PARAMETERS
    if isinstance(model.random_state, np.random.Generator):
        shared.remove("random_state")
    if isinstance(getattr(model, "max_samples", None), str | Mapping):  # draws by class
        shared.remove("max_samples")
    return clone(estimator.set_params(**{name: vars(model)[name] for name in shared}))


def _forest(source: Source, columns: TreeColumns, task: str) -> Any:
    family = "ExtraTrees" if source.model._cuts_at_random() else "RandomForest"
    forest = _with_parameters(getattr(ensemble, family + task), source.model)
    forest.n_estimators, forest.estimator_ = source.n_trees, clone(forest.estimator)
    parameters = {name: getattr(forest, name) for name in forest.estimator_params}
    positions = source.classes and [np.arange(size, dtype=float) for size in source.outputs.sizes]
    forest.estimators_ = [type(forest.estimator)(**parameters) for _ in range(source.n_trees)]
    for index, member in enumerate(forest.estimators_):
        member.random_state = source.forest.bags[index].seed
        _fill_tree(member, source, columns, index, positions)
    _set_shape(forest, source, columns, source.classes)
    return forest


def _set_shape(
    estimator: Any, source: Source, columns: TreeColumns, classes: list[np.ndarray] | None
) -> None:
    estimator.n_features_in_, estimator.n_outputs_ = columns.count, len(source.outputs.sizes)
    if classes is not None and len(classes) == 1:
        estimator.classes_, estimator.n_classes_ = classes[0].copy(), len(classes[0])
    elif classes is not None:
        estimator.classes_ = [labels.copy() for labels in classes]
        estimator.n_classes_ = np.array(source.outputs.sizes)
    if HAS_CATEGORY_FIELDS:
        vars(estimator).update(NO_CATEGORIES)


def _fill_tree(
    estimator: Any,
    source: Source,
    columns: TreeColumns,
    index: int,
    classes: list[np.ndarray] | None,
) -> None:
    view = source.view(index)
    values = view.value.copy()
    if source.method == "votes":
        votes = source.leaf_values(source.forest.trees[index])
        values[view.children_left < 0] = source.padded(votes)
    n_categories = [np.full(columns.count, -1, np.intp)] if HAS_CATEGORY_FIELDS else []
    estimator.tree_ = Tree(columns.count, view.n_classes.copy(), view.n_outputs, *n_categories)
    shape = {"max_depth": view.max_depth, "node_count": view.node_count}
    nodes = _nodes(view, columns.positions(source.forest.trees[index], index))
    estimator.tree_.__setstate__(shape | {"nodes": nodes, "values": values})
    estimator.max_features_ = count_features(estimator.max_features, columns.count)
    _set_shape(estimator, source, columns, classes)


def _nodes(view: TreeView, features: np.ndarray) -> np.ndarray:
    nodes, is_split = np.zeros(view.node_count, NODE_DTYPE), view.children_left >= 0
    nodes["left_child"], nodes["right_child"] = view.children_left, view.children_right
    nodes["feature"] = view.at_splits(features, UNDEFINED)
    for name in (
        "threshold",
        "impurity",
        "n_node_samples",
        "weighted_n_node_samples",
        "missing_go_to_left",
    ):
        nodes[name] = getattr(view, name)
    if HAS_CATEGORY_FIELDS:
        nodes["split_kind"] = np.where(is_split, 0, -1)  # numeric, or a leaf
    return nodes
