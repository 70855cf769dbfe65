"""Scores combined leaf values, by the target's own score or by one that the user names."""

from dataclasses import replace

import numpy as np

from fastforest._core.targets import Classes, Target
from fastforest._core.training.parameters import Scoring
from fastforest._data import in_safe_unit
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

REHEARSED_WIDTH = 1_000
"""A named scorer is tried on perfect predictions first, which take this number squared of cells."""


def score_values(
    scoring: Scoring,
    target: Target,
    targets: np.ndarray,
    values: np.ndarray,
    weights: np.ndarray | None = None,
) -> float:
    """Scores rows x width of combined values against rows x outputs of numbers or codes.

    `weights` has one for each row. A metric that takes none gets the rows repeated in proportion.
    """
    weights = in_safe_unit(weights)
    if not (isinstance(scoring, str) or callable(scoring)):
        return target.score(targets, values, weights)
    from sklearn.metrics import get_scorer, make_scorer

    from fastforest._scoring.predicted import Classified, Predicted

    scorer = get_scorer(scoring) if is_scorer(scoring) else None
    metric = scoring if scorer is None else scorer._score_func
    keywords = {}
    if weights is not None and not has_own_weights(metric):
        if takes_weights(metric):
            keywords["sample_weight"] = weights
        elif weights.min() < weights.max():
            rows = repeated_rows(weights)
            values, targets = values.take(rows, axis=0), targets.take(rows, axis=0)
    model: Predicted | Classified
    if not isinstance(target, Classes):
        model, truth = Predicted(target), target.for_metrics(targets)
    else:
        assert target.classes is not None
        labels = target.classes[0]
        if isinstance(scoring, str) and target.sizes == (2,) and 1 not in labels.tolist():
            target = replace(target, classes=[np.arange(2)])  # so that the second is positive
        model, truth = Classified(target), target.labels(targets)
        if scorer is None:
            metric = with_positive_class(metric, labels)
        if scorer is None and (method := response_method(metric)) != "predict":
            scorer = make_scorer(metric, response_method=method)
    if scorer is None:
        return metric(truth, model.predict(values), **keywords)  # type: ignore[operator]
    return float(scorer(model, values, truth, **keywords))


def check_scoring(scoring: Scoring, target: Target, name: str = "oob_score") -> None:
    """Refuses, before any tree is grown, what could not be scored afterwards.

    `name` is that of the parameter which gave it.
    """
    if isinstance(scoring, str) and not target.has_squared_error:
        raise ValueError(
            f"{name}={scoring!r} cannot score {target.task}. Leave it out to get "
            f"{target.score_name}, or pass a function of (y, predictions)."
        )
    classes, sizes = target.classes, target.sizes
    if classes is not None and len(classes) > 1 and max(map(len, classes)) > 2:
        raise ValueError(
            f"{name} needs two classes in each of several outputs, but one has "
            f"{max(map(len, classes))}. Leave {name} out."
        )
    is_function = classes is not None and callable(scoring) and not is_scorer(scoring)
    wants_probabilities = is_function and response_method(scoring) != "predict"
    if is_function and not wants_probabilities and (called := wrapped_probability_metric(scoring)):
        raise ValueError(
            f"{name}={scoring!r} would be given predicted classes, but calls {called}, which "
            "needs probabilities. Name its second parameter y_proba, or pass a scorer such as "
            "'roc_auc', 'average_precision', 'neg_log_loss' or 'neg_brier_score'."
        )
    is_rehearsed = isinstance(scoring, str) or (wants_probabilities and is_stock_metric(scoring))
    if not is_rehearsed or sum(sizes) > REHEARSED_WIDTH:
        return
    rows = np.arange(2 * max(2, *sizes))[:, None]
    targets = rows + np.full(len(sizes), 0.5) if classes is None else rows % sizes
    try:
        score_values(scoring, target, targets, target.perfect_values(targets))
    except (AttributeError, ValueError) as error:
        advice = "" if isinstance(scoring, str) else " Pass a scorer such as 'roc_auc_ovr'."
        raise ValueError(
            f"{name}={scoring!r} cannot score this target: {str(error).rstrip('.')}.{advice}"
        ) from error
