"""An estimator's parameters as the user gave them, and what they come to on a dataset."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastforest._core.rules import is_int
from fastforest._core.training.dataset import Dataset
from fastforest._core.training.settings import Settings
from fastforest._core.trees.forest import Method
from fastforest._core.trees.outputs import Outputs
from fastforest._data import Schema
from fastforest._kernels.base.formats import ABSOLUTE, DEVIANCE, SQUARED

LARGEST = 2**31 - 1
CRITERIA = {
    "gini": SQUARED,
    "entropy": DEVIANCE,
    "log_loss": DEVIANCE,
    "squared_error": SQUARED,
    "friedman_mse": SQUARED,
    "poisson": DEVIANCE,
    "absolute_error": ABSOLUTE,
}

Scoring = bool | str | Callable[..., float]
"""True for accuracy or R2, a scorer or its name, or a metric of (targets, predictions)."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Parameters:
    """One that an estimator lacks has the value that turns it off."""

    n_estimators: int = 1
    criterion: str = "squared_error"
    splitter: str = "best"
    max_depth: int | None = None
    min_samples_split: float = 2
    min_samples_leaf: float = 1
    min_weight_fraction_leaf: float = 0.0
    max_features: float | str | None = None
    max_features_per_tree: float | str | None = None
    max_leaf_nodes: int | None = None
    min_impurity_decrease: float = 0.0
    ccp_alpha: float = 0.0
    monotonic_cst: Any = None
    bootstrap: bool = False
    replace: bool = True
    max_samples: Any = None
    class_weight: Any = None
    categorical_features: Any = "from_dtype"
    method: Method = "mean"
    """What `voting` or `aggregation` asks for."""
    oob_score: Scoring = False
    calibrate: bool = False
    importance: str = "impurity"
    random_state: Any = None
    n_jobs: int | None = None
    verbose: int = 0


def draw_seed(random_state: Any) -> int:
    if is_int(random_state):
        return int(random_state)
    if isinstance(random_state, np.random.Generator):
        return int(random_state.integers(2**32))
    return int((random_state or np.random).randint(2**32, dtype=np.int64))


def count_features(value: Any, available: int) -> int:
    if value is None:
        return available
    if isinstance(value, str):
        return max(1, int(math.sqrt(available) if value == "sqrt" else math.log2(available)))
    return min(available, max(1, int(value if is_int(value) else value * available)))


def _count_rows(value: Any, n_rows: int) -> int:
    return min(LARGEST // 2, int(value) if is_int(value) else math.ceil(value * n_rows))


def resolve_settings(parameters: Parameters, dataset: Dataset) -> Settings:
    schema, n_rows, target = dataset.schema, dataset.n_rows, dataset.target
    outputs = Outputs(CRITERIA[parameters.criterion], target.sizes, target.classes is not None)
    per_tree = count_features(parameters.max_features_per_tree, schema.n_columns)
    return Settings(
        outputs=outputs,
        max_features=count_features(parameters.max_features, per_tree),
        max_features_per_tree=per_tree,
        random_cuts=parameters.splitter == "random",
        hides_levels=target.is_supervised,
        max_depth=min(LARGEST, int(parameters.max_depth or LARGEST)),
        max_leaf_nodes=min(LARGEST, int(parameters.max_leaf_nodes or 0)),
        min_samples_split=max(2, _count_rows(parameters.min_samples_split, n_rows)),
        min_samples_leaf=_count_rows(parameters.min_samples_leaf, n_rows),
        min_weight_fraction_leaf=float(parameters.min_weight_fraction_leaf),
        min_impurity_decrease=float(parameters.min_impurity_decrease),
        ccp_alpha=float(parameters.ccp_alpha),
        monotonic=_directions(parameters.monotonic_cst, outputs, schema),
        balance_each_bag=parameters.class_weight == "balanced_subsample",
    )


def _directions(given: Any, outputs: Outputs, schema: Schema) -> np.ndarray | None:
    """One for each column, from a list or from a dict by column name."""
    if given is None:
        return None
    if len(outputs.sizes) > 1:
        raise ValueError(f"monotonic_cst needs one output, but y has {len(outputs.sizes)}.")
    if outputs.width > 2:
        raise ValueError(f"monotonic_cst needs two classes, but y has {outputs.width}.")
    if isinstance(given, Mapping):
        names = schema.names or ()
        if unknown := set(given) - set(names):
            raise ValueError(f"monotonic_cst names {sorted(map(str, unknown))}, not columns of X.")
        given = [given.get(name, 0) for name in names] or [0] * schema.n_columns
    directions = np.asarray(given)
    if directions.shape != (schema.n_columns,):
        shape = len(directions) if directions.ndim == 1 else directions.shape
        raise ValueError(f"monotonic_cst has shape {shape}, but X has {schema.n_columns} columns.")
    if directions.dtype.kind not in "biuf" or not np.isin(directions, (-1, 0, 1)).all():
        raise ValueError(f"monotonic_cst takes -1, 0 or 1 for each column, not {given!r}.")
    if len(clashes := np.flatnonzero(directions * schema.n_codes)):
        raise ValueError(
            f"monotonic_cst constrains column {schema.labels[clashes[0]]!r}, whose categories "
            "have no order. Make it an ordered categorical, or give it 0."
        )
    return directions.astype(np.int8) if directions.any() else None
