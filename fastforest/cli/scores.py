"""A task's usual scores beside those of a baseline, for `evaluate` and out of bag."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from fastforest._kinds.survival.outcomes import concordance, times_and_events
from fastforest.cli.messages import quoted, say, say_figures

SHOWN_CLASSES, MATRIX_CLASSES = 20, 1_000
"""The most classes in a printed table, and in the confusion matrix of a JSON report."""
TITLES = {"r2": "R2", "rmse": "RMSE", "mae": "MAE", "roc_auc": "ROC AUC", "brier": "Brier score"}
Report = dict[str, Any]


class Classified(NamedTuple):
    """What the scores need of each row, which is far less than every class's probability."""

    truth: np.ndarray
    predicted: np.ndarray
    squared_error: np.ndarray
    last_share: np.ndarray

    @classmethod
    def of(cls, truth: np.ndarray, shares: np.ndarray) -> "Classified":
        """`truth` holds positions among the classes; later ones are those the model lacks."""
        n_classes = shares.shape[1]
        own = shares[np.arange(len(truth)), np.minimum(truth, n_classes - 1)] * (truth < n_classes)
        errors = np.einsum("ij,ij->i", shares, shares) - 2 * own + 1
        return cls(truth, shares.argmax(axis=1).astype(np.int32), errors, shares[:, -1].copy())


@np.errstate(all="ignore")
def score_numbers(truth: np.ndarray, predicted: np.ndarray, weights: np.ndarray | None) -> Report:
    unit = np.abs(truth).max() or 1.0  # squares must not overflow
    mean = np.average(truth / unit, weights=weights)
    errors = [(truth - predicted) / unit, truth / unit - mean]
    squares = [np.average(each * each, weights=weights) for each in errors]
    model, baseline = (
        {
            "r2": float(1 - square / squares[1]) if squares[1] else np.nan,
            "rmse": float(np.sqrt(square) * unit),
            "mae": float(np.average(np.abs(each), weights=weights) * unit),
        }
        for each, square in zip(errors, squares, strict=True)
    )
    return {"scores": model, "baseline": {"prediction": float(mean * unit), "scores": baseline}}


def score_risks(truth: np.ndarray, risks: np.ndarray, weights: np.ndarray | None) -> Report:
    """`truth` is each row's time, with the sign bit set if it is censored."""
    times, events = times_and_events(truth[:, None])
    return {
        "events": int(events.sum()),
        "scores": {"concordance": concordance(times, events, risks, weights)},
        "baseline": {"prediction": None, "scores": {"concordance": 0.5}},
    }


@np.errstate(all="ignore")
def score_classes(
    rows: Classified, labels: Sequence[Any], n_known: int, weights: np.ndarray | None
) -> Report:
    """The model knows the first `n_known` labels. With weights, each count is a sum of them."""
    size, is_right = len(labels), rows.truth == rows.predicted
    actual, predicted = (np.bincount(codes, weights, size) for codes in rows[:2])
    right = np.bincount(rows.truth, is_right if weights is None else is_right * weights, size)
    shares, recall, precision = actual / actual.sum(), right / actual, right / predicted
    scale = 0.5 if n_known == 2 else 1  # as scikit-learn: for two classes, the error of one of them
    model = {
        "accuracy": right.sum() / actual.sum(),
        "balanced_accuracy": np.nanmean(recall),
        "brier": scale * np.average(rows.squared_error, weights=weights),
    }
    baseline = {
        "accuracy": shares.max(),
        "balanced_accuracy": 1 / np.count_nonzero(actual),
        "brier": scale * (1 - shares @ shares),
    }
    if size == 2:
        model["roc_auc"], baseline["roc_auc"] = _area(rows.truth, rows.last_share, weights), 0.5
    by_class = zip(labels, actual.tolist(), recall.tolist(), precision.tolist(), strict=True)
    matrix = None
    if size <= MATRIX_CLASSES:
        cells = np.bincount(rows.truth * size + rows.predicted, weights, size**2)
        matrix = cells.reshape(size, size).tolist()
    return {
        "scores": model,
        "baseline": {"prediction": labels[shares.argmax()], "scores": baseline},
        "classes": [
            dict(zip(("label", "rows", "recall", "precision"), each, strict=True))
            for each in by_class
        ],
        "confusion_matrix": matrix,
    }


def _area(truth: np.ndarray, scores: np.ndarray, weights: np.ndarray | None) -> float:
    """Under the ROC curve: the chance that a positive outranks a negative, with ties as half."""
    coded = pa.array(scores).dictionary_encode()  # far less to sort, as trees repeat their shares
    sums = np.bincount(2 * np.asarray(coded.indices) + truth, weights, 2 * len(coded.dictionary))
    negative, positive = sums.reshape(-1, 2)[np.argsort(coded.dictionary)].T
    return (positive * (negative.cumsum() - negative / 2)).sum() / (positive.sum() * negative.sum())


def say_report(report: Report, title: str) -> None:
    guess, baseline = report["baseline"]["prediction"], report["baseline"]["scores"]
    always = "the same risk for all"
    if guess is not None:
        always = f"always {quoted(guess) if 'classes' in report else f'the mean, {guess:.6g}'}"
    rows = [
        (TITLES.get(name, name.replace("_", " ")), _figure(value), _figure(baseline[name]))
        for name, value in report["scores"].items()
    ]
    say_figures(f"{title} (the baseline is {always})", [("", "model", "baseline"), *rows])
    if "classes" not in report:
        return
    classes = report["classes"]
    if len(classes) > SHOWN_CLASSES:
        say(f"Of {len(classes):,} classes these are the commonest. --json has all.")
        classes = sorted(classes, key=lambda each: -each["rows"])[:SHOWN_CLASSES]
    by_class = [
        (each["label"], _count(each["rows"]), _figure(each["recall"]), _figure(each["precision"]))
        for each in classes
    ]
    say_figures("By class", [("", "rows", "recall", "precision"), *by_class])
    if len(classes) == len(report["classes"]):
        labels = [each["label"] for each in classes]
        lines = zip(labels, report["confusion_matrix"], strict=True)
        matrix = [(label, *map(_count, counts)) for label, counts in lines]
        say_figures(
            "Confusion matrix (true class down, predicted across)", [("", *labels), *matrix]
        )


def _figure(value: float) -> str:
    return (
        "-"
        if np.isnan(value)
        else f"{value:,.4f}"
        if value == 0 or 1e-3 <= abs(value) < 1e12
        else f"{value:.3e}"
    )


def _count(value: float) -> str:
    return f"{value:,.0f}" if value == round(value) else f"{value:,.2f}"
