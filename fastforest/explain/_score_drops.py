"""How far the score of a forest's out-of-bag predictions drops when columns are permuted."""

import warnings
from collections.abc import Iterator

import numpy as np

from fastforest._core.fitted import FittedForest
from fastforest._core.importance.permutation import Permuter, draw_folds, standard_error
from fastforest._core.prediction.aggregation import median
from fastforest._core.sampling.in_bag import InBag
from fastforest._core.threads import spans
from fastforest._core.training.parameters import Scoring
from fastforest._core.trees.joining import by_sampler
from fastforest._data import Values
from fastforest._scoring.metrics import is_scorer
from fastforest._scoring.scores import check_scoring
from fastforest.explain._out_of_bag import score_rows, tree_answers

HELD_VALUES = 1 << 25
"""Of permuted predictions, 256 MB. More groups than fit take further passes over the trees."""
N_FOLDS = 12
"""Each costs a call of the metric for each group."""
FOLD_ROWS = 100
"""Folds with this many rows of each class are scored alone. Smaller ones are left out in turn."""


def score_drops(
    fitted: FittedForest,
    permuter: Permuter,
    values: Values,
    targets: np.ndarray,
    weights: np.ndarray | None,
    scoring: Scoring,
) -> tuple[np.ndarray, np.ndarray]:
    """For each group, the drop in the score, and its standard error."""
    if not (scoring is True and fitted.recipe.has_stages):  # it has no other measure to offer
        check_scoring(scoring, fitted.target, "scoring")
    scored = permuter.counts > 0 if weights is None else (permuter.counts > 0) & (weights > 0)
    folds = draw_folds(permuter.forest.bags[-1].sampler, N_FOLDS)
    fewest = np.count_nonzero(scored)
    if fitted.classes is not None:
        fewest = min(np.bincount(codes[scored]).min() for codes in targets.T)
    present = np.unique(folds[scored])
    is_jackknife = fewest < FOLD_ROWS * N_FOLDS
    subsets = [scored & ((folds == fold) != is_jackknife) for fold in present]

    def score(predicted: np.ndarray, marks: np.ndarray = scored) -> float:
        return score_rows(fitted, scoring, predicted, targets, weights, marks)

    def score_subsets(predicted: np.ndarray) -> np.ndarray:
        try:
            with warnings.catch_warnings(action="ignore"):
                return np.array([score(predicted, marks) for marks in subsets])
        except ValueError:  # a class that lies in one fold alone
            return np.full(len(subsets), np.nan)

    predict = _staged_predictions if fitted.recipe.has_stages else _predictions
    predictions = predict(permuter, values, fitted.n_jobs)
    plain = next(predictions)
    whole, by_subset = score(plain), score_subsets(plain)
    drops, parts = np.zeros(permuter.n_groups), np.zeros((permuter.n_groups, len(subsets)))
    for group, permuted in enumerate(predictions):
        if not np.array_equal(permuted, plain, equal_nan=True):
            drops[group], parts[group] = (
                whole - score(permuted),
                by_subset - score_subsets(permuted),
            )
    if callable(scoring) and not is_scorer(scoring):  # it may be a loss, which truth makes lower
        truth = fitted.target.perfect_values(targets)
        if score(truth) < score(np.random.default_rng(0).permutation(truth)):
            drops = 0 - drops
    parts *= (len(subsets) - 1 if is_jackknife else 1) / max(len(subsets), 1)
    return drops, standard_error(parts)


def _predictions(permuter: Permuter, values: Values, n_jobs: int | None) -> Iterator[np.ndarray]:
    """Rows x width out of bag: first as the table is, then with each group permuted in turn."""
    forest, counts = permuter.forest, np.maximum(permuter.counts, 1)
    if permuter.method == "median":
        yield from _medians(permuter, tree_answers(forest, values, "median", n_jobs))
        return
    plain = permuter.predictions()
    yield plain
    for first, last in spans(permuter.n_groups, max(1, HELD_VALUES // plain.size)):
        changed = np.zeros(((last - first) * len(plain), plain.shape[1]))
        for groups, rows, old, new in permuter.moves(first, last):
            cells = groups * np.intp(len(plain)) + rows
            changed[cells] = changed.take(cells, axis=0) + (new - old)
        changed = changed.reshape(-1, *plain.shape)
        changed /= counts[:, None]
        changed += plain
        # Rounding must not take a probability out of its range.
        yield from changed.clip(0, 1, out=changed) if forest.outputs.of_classes else changed


def _staged_predictions(
    permuter: Permuter, values: Values, n_jobs: int | None
) -> Iterator[np.ndarray]:
    """Stages and plain trees leave a row out at different rates, so each part has its own mean."""
    parts, each = by_sampler(permuter.forest), []
    for part in parts:
        in_bag = InBag(part.bags, permuter.n_threads)
        own = Permuter(part, values, in_bag, "mean", n_jobs, permuter.groups)
        each.append(_predictions(own, values, n_jobs))
    for means in zip(*each, strict=True):
        yield np.average(means, axis=0, weights=[len(part.trees) for part in parts])


def _medians(
    permuter: Permuter, answers: Iterator[tuple[np.ndarray, np.ndarray]]
) -> Iterator[np.ndarray]:
    """A median needs every answer, so each row has a slot for each tree that left it out."""
    kept = np.full((permuter.n_rows, permuter.forest.outputs.width, permuter.counts.max()), np.nan)
    slots = np.zeros(permuter.n_rows, np.intp)
    for rows, answer in answers:
        kept[rows, :, slots[rows]] = answer
        slots[rows] += 1
    yield median(kept.copy())
    for first, last in spans(permuter.n_groups, max(1, HELD_VALUES // kept.size)):
        changed, slots[:] = np.tile(kept, (last - first, 1, 1, 1)), 0
        for index, (groups, rows, _, new) in enumerate(permuter.moves(first, last)):
            changed[groups, rows, :, slots[rows]] = new
            slots += permuter.is_out(index)
        yield from median(changed)
