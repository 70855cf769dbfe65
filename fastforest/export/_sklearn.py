"""scikit-learn's own estimator classes, filled with our trees."""

from typing import Any

import numpy as np
from sklearn import ensemble
from sklearn import tree as single
from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.tree._tree import NODE_DTYPE, Tree

from fastforest._core.docstrings import documented
from fastforest._core.fitted import FittedForest
from fastforest._core.precision import column_beyond_float32
from fastforest._core.prediction.links import Softmax
from fastforest._core.prediction.tree_view import UNDEFINED, TreeView, padded
from fastforest._core.training.bags import draws_by_class
from fastforest._core.training.parameters import count_features
from fastforest._core.training.recipe import Recipe
from fastforest.export._columns import TreeColumns
from fastforest.export._common import ExportedStep, exportable, leaf_values
from fastforest.export._sklearn_link import stack_link

HAS_CATEGORY_FIELDS = "split_kind" in NODE_DTYPE.names
"""From scikit-learn 1.10, which also wants the attributes below on every estimator."""
NO_CATEGORIES = dict.fromkeys(
    ("is_categorical_", "_categorical_encoder", "_preprocessor", "_categorical_counts")
)
OWN_PARAMETERS = {"categorical_features", "monotonic_cst", "oob_score", "verbose"}
"""Not passed on: they take other values there, or speak of a fit that it has not made."""


@documented()
def to_sklearn(model: Any, *, check_precision: bool = True) -> Any:
    """Converts a model to the scikit-learn estimator of the same name.

    Parameters
    ----------
    check_precision : bool
        Whether to refuse a column that is split more finely than float32, to which scikit-learn
        rounds its input.

    Returns
    -------
    estimator or sklearn.pipeline.Pipeline
        Fitted. With categories or dates it is the last step of a pipeline, whose first step reads
        the table. A boosted regressor becomes a `RandomForestRegressor`. A boosted or calibrated
        classifier becomes a `StackingClassifier` of such a forest and a logistic regression.
    """
    fitted = exportable(model, "scikit-learn")
    if check_precision and (name := column_beyond_float32(fitted)) is not None:
        raise ValueError(
            f"Column {name!r} is split more finely than float32, which scikit-learn cannot "
            "represent: it rounds its input. Subtract an offset from the column and refit, use "
            "to_onnx, or pass check_precision=False to accept the rounding."
        )
    columns = TreeColumns(fitted.schema, fitted.forest)
    task = "Regressor" if fitted.classes is None else "Classifier"
    if isinstance(fitted.predictor, ExportedStep):
        trees = [single.ExtraTreeRegressor() for _ in range(fitted.n_trees)]
        estimator = fitted.predictor.to_sklearn(fitted, _fill_trees(trees, fitted, columns))
    elif isinstance(fitted.predictor, Softmax):
        estimator = _linked_forest(fitted, columns, fitted.predictor)
    elif fitted.recipe.is_ensemble:
        estimator = _forest(fitted, columns, task)
    else:
        estimator = _with_parameters(getattr(single, f"DecisionTree{task}"), fitted.recipe)
        _fill_tree(estimator, fitted, columns, 0, fitted.classes)
    if not fitted.schema.takes_plain_arrays:
        reader = FunctionTransformer(columns, feature_names_out=columns.names)
        return Pipeline([("columns", reader), ("model", estimator)])
    if fitted.schema.feature_names is not None:
        estimator.feature_names_in_ = fitted.schema.feature_names
    return estimator


def _with_parameters(kind: type, recipe: Recipe) -> Any:
    estimator = kind()
    shared = (estimator.get_params().keys() & vars(recipe).keys()) - OWN_PARAMETERS
    if isinstance(recipe.random_state, np.random.Generator):
        shared.remove("random_state")
    if draws_by_class(recipe.max_samples):
        shared.remove("max_samples")
    return clone(estimator.set_params(**{name: vars(recipe)[name] for name in shared}))


def _forest(fitted: FittedForest, columns: TreeColumns, task: str) -> Any:
    family = "ExtraTrees" if fitted.recipe.splitter == "random" else "RandomForest"
    forest = _with_parameters(getattr(ensemble, family + task), fitted.recipe)
    forest.n_estimators, forest.estimator_ = fitted.n_trees, clone(forest.estimator)
    parameters = {name: getattr(forest, name) for name in forest.estimator_params}
    trees = [type(forest.estimator)(**parameters) for _ in range(fitted.n_trees)]
    forest.estimators_ = _fill_trees(trees, fitted, columns)
    _set_shape(forest, fitted, columns, fitted.classes)
    return forest


def _linked_forest(fitted: FittedForest, columns: TreeColumns, link: Softmax) -> Any:
    assert fitted.classes is not None
    if len(link.sizes) > 1 or link.sizes == (1,):
        raise ValueError(
            "scikit-learn can put a link after a forest only for one output of several classes, "
            f"and this {fitted.recipe.name}'s outputs have {list(link.sizes)}. Use to_onnx."
        )
    forest = _forest(fitted.as_regression(), columns, "Regressor")
    if fitted.schema.takes_plain_arrays and fitted.schema.feature_names is not None:
        forest.feature_names_in_ = fitted.schema.feature_names
    return stack_link(forest, link, fitted.classes[0])


def _fill_trees(trees: list[Any], fitted: FittedForest, columns: TreeColumns) -> list[Any]:
    positions = fitted.classes and [np.arange(size, dtype=float) for size in fitted.outputs.sizes]
    for index, member in enumerate(trees):
        member.random_state = fitted.forest.bags[index].seed
        _fill_tree(member, fitted, columns, index, positions)
    return trees


def _set_shape(
    estimator: Any, fitted: FittedForest, columns: TreeColumns, classes: list[np.ndarray] | None
) -> None:
    estimator.n_features_in_, estimator.n_outputs_ = columns.count, len(fitted.outputs.sizes)
    if classes is not None and len(classes) == 1:
        estimator.classes_, estimator.n_classes_ = classes[0].copy(), len(classes[0])
    elif classes is not None:
        estimator.classes_ = [labels.copy() for labels in classes]
        estimator.n_classes_ = np.array(fitted.outputs.sizes)
    if HAS_CATEGORY_FIELDS:
        vars(estimator).update(NO_CATEGORIES)


def _fill_tree(
    estimator: Any,
    fitted: FittedForest,
    columns: TreeColumns,
    index: int,
    classes: list[np.ndarray] | None,
) -> None:
    view = fitted.tree_view(index)
    values = view.value
    if fitted.method == "votes":
        values = values.copy()
        values[view.children_left < 0] = padded(leaf_values(fitted, index), fitted.outputs)
    n_categories = [np.full(columns.count, -1, np.intp)] if HAS_CATEGORY_FIELDS else []
    estimator.tree_ = Tree(columns.count, view.n_classes.copy(), view.n_outputs, *n_categories)
    shape = {"max_depth": view.max_depth, "node_count": view.node_count}
    nodes = _nodes(view, columns.positions(fitted.forest.trees[index], index))
    estimator.tree_.__setstate__(shape | {"nodes": nodes, "values": values})
    estimator.max_features_ = count_features(estimator.max_features, columns.count)
    _set_shape(estimator, fitted, columns, classes)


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
