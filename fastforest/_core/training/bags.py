"""Turns an estimator's parameters and dataset into the sampler of its bags."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from fastforest._core.sampling.bagging import Bagging, plan_sampling
from fastforest._core.sampling.sampler import Sampler, count_draws
from fastforest._core.sampling.strata import count_labels, joint_labels
from fastforest._core.training.dataset import Dataset
from fastforest._core.training.parameters import LARGEST, Parameters
from fastforest._data import in_safe_unit, value_list

CLASSES_SHOWN = 10


def draws_by_class(max_samples: Any) -> bool:
    """Whether it is "balanced" or a dict of counts, and not a size for the whole bag."""
    return isinstance(max_samples, str | Mapping)


def plan_bags(
    parameters: Parameters, dataset: Dataset, weights: np.ndarray | None
) -> tuple[Sampler, np.ndarray | None]:
    """The sampler, and the weight that each draw of a row carries into the criterion."""
    has_weight = None if weights is None or weights.all() else weights > 0
    weights = in_safe_unit(weights)
    if not parameters.bootstrap:
        units = None if has_weight is None else np.flatnonzero(has_weight).astype(np.int32)
        is_unit = weights is None or bool((weights == 1).all())
        return Sampler(dataset.n_rows, 0, False, units), None if is_unit else weights

    rows = slice(None) if has_weight is None else has_weight
    n_rows, labels, class_draws = dataset.n_rows, None, None
    if weights is not None:
        weights = weights[rows]
        n_rows, weights = len(weights), None if weights.min() == weights.max() else weights
    if dataset.classes is not None and dataset.small_classes is None:
        labels = joint_labels(dataset.encoded.targets[rows])
    replace, max_samples = bool(parameters.replace), parameters.max_samples
    if draws_by_class(max_samples):
        assert dataset.classes is not None
        assert labels is not None
        class_draws, max_samples = _class_draws(parameters, dataset.classes, labels), None
    bagging = Bagging(
        n_rows, replace, max_samples, weights, labels, dataset.small_classes, class_draws
    )
    return plan_sampling(bagging, dataset.groups, has_weight)


def _class_draws(
    parameters: Parameters, classes: list[np.ndarray], labels: np.ndarray
) -> np.ndarray:
    """The draws from each class; none from one that has no weight."""
    given, replace = parameters.max_samples, parameters.replace
    if len(classes) > 1:
        raise ValueError(
            f"max_samples={given!r} counts the classes of one output, but y has {len(classes)}. "
            "Use class_weight instead."
        )
    class_weight = parameters.class_weight
    if class_weight is not None and not (isinstance(class_weight, str) and given == "balanced"):
        raise ValueError(
            f"max_samples={given!r} and class_weight={class_weight!r} both say how much each "
            "class counts. Set one of them to None."
        )
    names = value_list(classes[0])
    counts = count_labels(labels)
    counts = np.pad(counts, (0, len(names) - len(counts)))
    if isinstance(given, str):
        draws = np.full(len(names), count_draws(None, int(counts[counts > 0].min()), replace))
    else:
        draws = _look_up_counts(given, names)
    draws[counts == 0] = 0
    if draws.sum() > LARGEST:
        raise ValueError(f"max_samples={given!r} asks for over {LARGEST:,} rows a tree. Lower it.")
    if not replace and (draws > counts).any():
        k = (draws > counts).argmax()
        raise ValueError(
            f"max_samples={given!r} asks for {draws[k]:,} rows of class {names[k]!r}, but with "
            f"replace=False at most {counts[k]:,} can be drawn."
        )
    is_never_out = (counts == 1) if replace else (draws == counts) & (counts > 0)
    is_measured = parameters.oob_score or parameters.importance == "permutation"
    if (is_measured or parameters.calibrate) and is_never_out.any():
        k = is_never_out.argmax()
        raise ValueError(
            f"max_samples={given!r} puts all {counts[k]:,} rows of class {names[k]!r} in every "
            "bag, so out-of-bag results would ignore that class. Draw fewer of its rows, drop the "
            "class, or measure on a test set."
        )
    return draws


def _look_up_counts(given: Mapping[Any, Any], names: list[Any]) -> np.ndarray:
    if len(given) != len(names) or any(name not in given for name in names):
        raise ValueError(
            f"max_samples names the classes {list(given)[:CLASSES_SHOWN]}, but y has "
            f"{names[:CLASSES_SHOWN]}. Give a count for each class, by y's own labels."
        )
    for name, count in given.items():
        if (
            not isinstance(count, int | np.integer)
            or type(count) is bool
            or not 1 <= count <= LARGEST
        ):
            raise ValueError(
                f"max_samples gives class {name!r} the count {count!r}. Use an int of at least 1."
            )
    return np.array([given[name] for name in names], np.int64)
