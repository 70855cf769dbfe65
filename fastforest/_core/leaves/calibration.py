"""Fits the link from a forest's out-of-bag shares to the classes, by penalised log loss."""

from collections.abc import Sequence

import numpy as np

from fastforest._core.prediction.links import Calibration
from fastforest._core.trees.forest import Method
from fastforest._core.trees.outputs import split_outputs
from fastforest._kernels.boosting.links import log, softmax

FLOORS = (0.03, 0.0003)
"""The first log suits the few votes of full trees, the second a rare class in large leaves."""
PRIOR_SLOPES = (0.0, 0.8, 0.3)
"""Near to leaving the shares as they are, which is where a small table stays."""
SLOPE_PENALTIES = (0.5, 4.0, 30.0)
OFFSET_PENALTY = 8.0
"""Each is 1 / the variance of a normal prior."""
MOST_CELLS = 1 << 22
"""Rows x classes that a link is fitted to. Beyond it, the largest classes are thinned."""
GRID = 2.0**-14
"""The optimiser's last bits may vary with the processor, so its result is rounded to this."""


def fit_calibration(
    shares: np.ndarray,
    codes: np.ndarray,
    weights: np.ndarray,
    sizes: tuple[int, ...],
    method: Method,
) -> Calibration:
    """From rows x width of shares, NaN in a row that has none, and rows x outputs of classes."""
    slopes, offsets = [], []
    for part, labels in zip(split_outputs(shares, sizes), codes.T, strict=True):
        own, offset = fit_logits(part, labels, weights, FLOORS, PRIOR_SLOPES, SLOPE_PENALTIES)
        slopes.append(np.repeat(own[:, None], len(offset), axis=1))
        offsets.append(offset)
    return Calibration(
        sizes=sizes,
        floors=np.array(FLOORS),
        slopes=np.hstack(slopes),
        offsets=np.concatenate(offsets),
        method=method,
    )


def evidence(weights: np.ndarray | None, n_rows: int) -> np.ndarray:
    """The weights in the unit where they add up to the number of even rows that they are worth."""
    if weights is None:
        return np.ones(n_rows)
    weights = weights / weights.max()
    return weights * (weights.sum() / np.square(weights).sum())


def fit_logits(
    shares: np.ndarray,
    labels: np.ndarray,
    weights: np.ndarray,
    floors: Sequence[float],
    prior_slopes: Sequence[float],
    penalties: Sequence[float],
) -> tuple[np.ndarray, np.ndarray]:
    """One output's slopes and offsets, as `Calibration` has them. `weights` is `evidence`."""
    from scipy.optimize import minimize

    n_terms, n_classes = len(prior_slopes), shares.shape[1]
    rows, weights = _thinned(labels, np.where(np.isnan(shares[:, 0]), 0, weights), n_classes)
    shares, labels = shares.take(rows, axis=0), labels.take(rows)
    terms = np.stack([shares, *(log(shares + floor) for floor in floors)])
    own = np.arange(len(rows)) * n_classes + labels
    prior = np.concatenate([prior_slopes, np.zeros(n_classes)])
    stiffness = np.concatenate([penalties, np.full(n_classes, OFFSET_PENALTY)])
    # The optimiser needs a third of the steps in units where the curvatures are about equal.
    totals = np.bincount(labels, weights, n_classes)
    unit = 1 / np.sqrt(stiffness + np.append(np.full(n_terms, totals.sum() - totals.max()), totals))

    def loss(scaled: np.ndarray) -> tuple[float, np.ndarray]:
        shift = scaled * unit
        slopes, offsets = np.split(prior + shift, [n_terms])
        errors = softmax(np.einsum("tik,t->ik", terms, slopes) + offsets, (n_classes,))
        total = np.sum(stiffness * shift**2) / 2 - np.sum(weights * log(errors.take(own)))
        errors.reshape(-1)[own] -= 1
        errors *= weights[:, None]
        gradient = np.append(np.einsum("tik,ik->t", terms, errors), np.einsum("ik->k", errors))
        return total, (gradient + stiffness * shift) * unit

    bounds = [(least, None) for least in (-prior / unit)[:n_terms]] + [(None, None)] * n_classes
    found = minimize(
        loss, np.zeros(len(prior)), jac=True, bounds=bounds, options={"ftol": 1e-7, "gtol": 0.02}
    )
    slopes, offsets = np.split(np.rint((prior + found.x * unit) / GRID) * GRID, [n_terms])
    return np.maximum(slopes, GRID), offsets  # with slopes of 0, all rows would tie


def _thinned(
    labels: np.ndarray, weights: np.ndarray, n_classes: int
) -> tuple[np.ndarray, np.ndarray]:
    """Rows that have weight, and weights that make up for those that are passed over."""
    rows = np.flatnonzero(weights)
    if len(rows) * n_classes <= MOST_CELLS:
        return rows, weights.take(rows)
    counts = np.bincount(labels.take(rows)).take(labels.take(rows))
    chances = np.minimum(1, max(2, MOST_CELLS / n_classes**2) / counts)
    kept = np.random.default_rng(0).random(len(rows)) < chances
    return rows[kept], weights.take(rows[kept]) / chances[kept]
