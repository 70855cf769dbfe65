"""Simulated studies whose effects are known: y = b + (w - 1/2) * effect + standard normal noise.

They are from Wager and Athey (2018), Athey, Tibshirani and Wager (2019), and Nie and Wager (2021).
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np


class Study(NamedTuple):
    X: np.ndarray
    y: np.ndarray
    treatment: np.ndarray
    effects: np.ndarray


def _steps(x: np.ndarray) -> np.ndarray:
    return np.prod(1 + 1 / (1 + np.exp(-20 * (x[:2] - 1 / 3))), axis=0)


def _wager_athey(x: np.ndarray) -> tuple[Any, ...]:
    return 0, 0.5, _steps(x)


def _confounded(x: np.ndarray) -> tuple[Any, ...]:
    return 2 * x[0] - 1, (1 + 20 * x[0] * (1 - x[0]) ** 3) / 4, _steps(x)


def _nie_wager_a(x: np.ndarray) -> tuple[Any, ...]:
    wave = np.sin(np.pi * x[0] * x[1])
    baseline = wave + 2 * (x[2] - 0.5) ** 2 + x[3] + x[4] / 2
    return baseline, wave.clip(0.1, 0.9), (x[0] + x[1]) / 2


def _nie_wager_b(x: np.ndarray) -> tuple[Any, ...]:
    baseline = np.maximum(x[0] + x[1], x[2]).clip(0) + (x[3] + x[4]).clip(0)
    return baseline, 0.5, x[0] + np.logaddexp(0, x[1])


DESIGNS: dict[str, tuple[str, Callable[[np.ndarray], tuple[Any, ...]]]] = {
    "Wager-Athey 2": ("uniform", _wager_athey),
    "Confounded": ("uniform", _confounded),
    "Nie-Wager A": ("uniform", _nie_wager_a),
    "Nie-Wager B": ("normal", _nie_wager_b),
}
"""The features' distribution, and what gives the baseline, the propensity and the effect."""


def simulate(
    design: str, n_rows: int, seed: int, n_columns: int = 10, effect: float | None = None
) -> Study:
    """`effect` replaces the design's by a constant."""
    random, (distribution, parts) = np.random.default_rng(seed), DESIGNS[design]
    X = getattr(random, distribution)(size=(n_rows, n_columns))
    baseline, propensity, effects = parts(X.T)
    effects = effects if effect is None else np.full(n_rows, effect)
    treatment = 1.0 * (random.random(n_rows) < propensity)
    y = baseline + (treatment - 0.5) * effects + random.normal(size=n_rows)
    return Study(X, y, treatment, effects)


def _constant(case: str, n_rows: int, seed: int) -> tuple[Study, dict[str, Any]]:
    """y = x1 + w + noise, on 5 normal features; and the further arguments of its fit."""
    random, given = np.random.default_rng(seed), {}
    X, noise, chances = random.normal(size=(n_rows, 5)), random.normal(size=n_rows), 0.5
    if case in ("Confounded", "3% treated"):
        chances = 1 / (1 + np.exp(-X[:, 0])) if case == "Confounded" else 0.03
    treatment, rows = 1.0 * (random.random(n_rows) < chances), np.arange(n_rows)
    if case == "Continuous, confounded":
        treatment = X[:, 0] + random.normal(size=n_rows)
    elif case == "Log-normal noise":
        noise = np.exp(noise)
    elif case == "Log-normal weights":
        given["sample_weight"] = random.lognormal(size=n_rows)
    elif case == "50 clusters":
        given["groups"] = groups = rows % 50
        treatment, X[:, 1] = treatment[groups], X[groups, 1]
        noise += random.normal(size=50)[groups]
    elif case == "Each row 3 times":
        rows //= 3
    y = X[:, 0] + treatment + noise
    return Study(X[rows], y[rows], treatment[rows], np.ones(n_rows)), given


UNTIDY = {
    case: partial(_constant, case)
    for case in (
        "Randomised",
        "Confounded",
        "Continuous, confounded",
        "3% treated",
        "Log-normal noise",
        "Log-normal weights",
        "50 clusters",
        "Each row 3 times",
    )
}
"""Studies whose effect is 1 for every row. In the clusters, all rows have the same treatment."""
