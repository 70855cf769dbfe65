"""Out-of-bag predictions and their score."""

import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin

from fastforest._core.importance.error_rises import error_rises
from fastforest._core.importance.permutation import Permuter
from fastforest._core.prediction.aggregation import Method, kernel_table, predict
from fastforest._core.sampling.in_bag import InBag
from fastforest._core.threads import count_threads, spans
from fastforest._core.training.dataset import Dataset
from fastforest._core.training.settings import Outputs
from fastforest._core.trees.forest import Forest
from fastforest._data import in_safe_unit
from fastforest._estimators.tasks import drop_lone_output, labels_of
from fastforest._scoring.metrics import (
    has_own_weights,
    is_scorer,
    is_stock_metric,
    repeated_rows,
    response_method,
    takes_weights,
    with_positive_class,
    wrapped_probability_metric,
)

Scoring = bool | str | Callable[..., float]
"""True for accuracy or R2, a scorer or its name, or a metric of (targets, predictions)."""
SCORED_ROWS = 1 << 16
"""Accuracy goes in blocks, as its temporaries would otherwise double the memory needed."""
REHEARSED_WIDTH = 1_000
"""A named scorer is tried on perfect predictions first, which take this number squared of cells."""


class _Predicted(RegressorMixin, BaseEstimator):
    """Lets a scorer ask for predictions that are already made: its X is the answer."""

    def predict(self, values: np.ndarray) -> np.ndarray:
        return drop_lone_output(values)


class _Classified(ClassifierMixin, BaseEstimator):
    def __init__(self, classes: list[np.ndarray], outputs: Outputs) -> None:
        self.classes, self.outputs = classes, outputs
        self.classes_ = classes[0] if len(classes) == 1 else classes

    def predict(self, values: np.ndarray) -> np.ndarray:
        return labels_of(self.classes, self.outputs.split(values))

    def predict_proba(self, values: np.ndarray) -> Any:
        return values if len(self.classes) == 1 else self.outputs.split(values)


def score_values(
    scoring: Scoring,
    values: np.ndarray,
    targets: np.ndarray,
    classes: list[np.ndarray] | None,
    outputs: Outputs,
    weights: np.ndarray | None = None,
) -> float:
    """Scores rows x width of aggregated values against rows x outputs of targets or codes.

    `weights` has one for each row. A metric that takes none gets the rows repeated in proportion.
    """
    weights = in_safe_unit(weights)
    if not (isinstance(scoring, str) or callable(scoring)):
        if classes is None:
            return _r2(targets, values, weights)
        return _accuracy(targets, values, outputs, weights)
    from sklearn.metrics import get_scorer, make_scorer  # a twentieth of the package's import time

    scorer = get_scorer(scoring) if is_scorer(scoring) else None
    metric = scoring if scorer is None else scorer._score_func
    keywords = {}
    if weights is not None and not has_own_weights(metric):
        if takes_weights(metric):
            keywords["sample_weight"] = weights
        elif weights.min() < weights.max():
            rows = repeated_rows(weights)
            values, targets = values.take(rows, axis=0), targets.take(rows, axis=0)
    model: _Predicted | _Classified
    if classes is None:
        model, truth = _Predicted(), drop_lone_output(targets)
    else:
        columns = [labels.take(codes) for labels, codes in zip(classes, targets.T, strict=True)]
        model, truth = _Classified(classes, outputs), drop_lone_output(np.stack(columns, axis=1))
        if scorer is None:
            metric = with_positive_class(metric, classes[0])
        if scorer is None and (method := response_method(metric)) != "predict":
            scorer = make_scorer(metric, response_method=method)
    if scorer is None:
        return metric(truth, model.predict(values), **keywords)  # type: ignore[operator]
    return float(scorer(model, values, truth, **keywords))


def _accuracy(
    codes: np.ndarray, values: np.ndarray, outputs: Outputs, weights: np.ndarray | None
) -> float:
    blocks = (slice(*span) for span in spans(len(values), SCORED_ROWS))
    right = [(_likeliest(values[rows], outputs) == codes[rows]).all(1) for rows in blocks]
    return float(np.average(np.concatenate(right), weights=weights))


def _r2(targets: np.ndarray, values: np.ndarray, weights: np.ndarray | None) -> float:
    """As scikit-learn's `r2_score`, whose checks cost more than a small tree, at any scale."""
    if len(targets) < 2:
        return np.nan
    unit = np.ldexp(1.0, np.frexp(np.abs(targets).max())[1])  # squares must not overflow
    mean = partial(np.average, axis=0, weights=weights)
    errors = mean(np.square((targets - values) / unit))
    targets = (targets - targets[0]) / unit  # so that a constant's spread is exactly zero
    spreads = mean(np.square(targets - mean(targets)))
    shares = np.divide(errors, spreads, out=np.sign(errors), where=spreads > 0)
    return float(1 - shares.mean())


def _likeliest(values: np.ndarray, outputs: Outputs) -> np.ndarray:
    return np.stack([shares.argmax(axis=1) for shares in outputs.split(values)], axis=1)


def check_scoring(scoring: Scoring, classes: list[np.ndarray] | None, outputs: Outputs) -> None:
    """Refuses, before any tree is grown, what could not be scored afterwards."""
    if classes is not None and len(classes) > 1 and max(map(len, classes)) > 2:
        raise ValueError(
            "oob_score needs two classes in each of several outputs, but one has "
            f"{max(map(len, classes))}. Set oob_score=False."
        )
    is_function = classes is not None and callable(scoring) and not is_scorer(scoring)
    wants_probabilities = is_function and response_method(scoring) != "predict"
    if is_function and not wants_probabilities and (name := wrapped_probability_metric(scoring)):
        raise ValueError(
            f"oob_score={scoring!r} would be given predicted classes, but calls {name}, which "
            "needs probabilities. Name its second parameter y_proba, or pass a scorer such as "
            "'roc_auc', 'average_precision', 'neg_log_loss' or 'neg_brier_score'."
        )
    is_rehearsed = isinstance(scoring, str) or (wants_probabilities and is_stock_metric(scoring))
    if not is_rehearsed or outputs.width > REHEARSED_WIDTH:
        return
    rows = np.arange(2 * max(2, *outputs.sizes))[:, None]
    if classes is None:
        values = targets = rows + np.full(outputs.width, 0.5)
    else:
        targets = rows % outputs.sizes
        values = np.hstack([np.eye(size)[targets[:, k]] for k, size in enumerate(outputs.sizes)])
    try:
        score_values(scoring, values, targets, classes, outputs)
    except (AttributeError, ValueError) as error:
        advice = "" if isinstance(scoring, str) else " Pass a scorer such as 'roc_auc_ovr'."
        raise ValueError(
            f"oob_score={scoring!r} cannot score this target: {str(error).rstrip('.')}.{advice}"
        ) from error


def own_trees(forest: Forest, fingerprint: int) -> Forest:
    """The trees that were grown on the data with this fingerprint."""
    own = [index for index, bag in enumerate(forest.bags) if bag.sampler.fingerprint == fingerprint]
    return forest if len(own) == len(forest.trees) else forest.subset(own)


def out_of_bag_attributes(
    forest: Forest,
    dataset: Dataset,
    method: Method,
    scoring: Scoring,
    n_jobs: int | None,
    predict_rows: Callable[[Forest, InBag], np.ndarray] | None = None,
    *,
    permute: bool = False,
) -> dict[str, Any]:
    """The predictions and score, if there is a `scoring`, and the permutation importances.

    `predict_rows` makes the predictions where the training values are not in memory.
    """
    own = own_trees(forest, dataset.fingerprint)
    if not own.trees:
        raise ValueError("No tree was grown on this data, so none of it is out of bag.")
    if own is not forest:
        warnings.warn(
            f"Out-of-bag estimates use only the {len(own.trees)} trees grown on this data.",
            stacklevel=5,
        )
    in_bag = InBag(own.bags, count_threads(n_jobs))
    encoded = dataset.encoded
    attributes: dict[str, Any] = {}
    if permute:
        permuter = Permuter(own, encoded.values, in_bag, method, n_jobs)
        rises = error_rises(permuter, encoded.targets, dataset.sample_weight).per_tree
        attributes["_permutation_importances_"] = rises.mean(axis=0)
    if scoring:
        if predict_rows is None:
            values = predict(own, kernel_table(encoded.values), method, n_jobs, in_bag)
        else:
            values = predict_rows(own, in_bag)
        attributes |= _scored(values, dataset, scoring, forest.outputs)
    return attributes


def _scored(
    values: np.ndarray, dataset: Dataset, scoring: Scoring, outputs: Outputs
) -> dict[str, Any]:
    scored = ~np.isnan(values[:, 0])
    if not scored.all():
        warnings.warn(
            f"Some inputs do not have OOB scores: {np.count_nonzero(~scored):,} rows were in "
            "every bag. They have NaN and are not scored; more trees would cover them.",
            stacklevel=6,
        )
    if (weights := dataset.sample_weight) is not None:
        scored &= weights > 0
    rows = slice(None) if scored.all() else scored
    targets, classes = dataset.encoded.targets, dataset.classes
    score = np.nan
    if scored.any():
        weights = None if weights is None else weights[rows]
        score = score_values(scoring, values[rows], targets[rows], classes, outputs, weights)
    if classes is None:
        return {"oob_score_": score, "oob_prediction_": drop_lone_output(values)}
    if len(classes) > 1:  # scikit-learn's layout: rows x classes x outputs
        parts = outputs.split(values)
        values = np.stack([np.pad(part, [(0, 0), (0, 2 - part.shape[1])]) for part in parts], -1)
    return {"oob_score_": score, "oob_decision_function_": values}
