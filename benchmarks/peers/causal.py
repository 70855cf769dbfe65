"""Fits each library's causal forest, centring included, and asks it for effects and intervals."""

import importlib
import warnings
from typing import Any, NamedTuple

import numpy as np

from benchmarks import harness
from benchmarks.data.causal_designs import Study
from benchmarks.peers.r import run_r

NORMAL_QUANTILE = 1.959964
GRF = """
fit <- seconds(model <- causal_forest(
  X, y, treatment, num.trees = trees, num.threads = threads, seed = seed
))
asking <- seconds(found <- predict(model, new, estimate.variance = TRUE, num.threads = threads))
list(fit = fit, asking = asking, effects = found$predictions, variances = found$variance.estimates)
"""


class Answers(NamedTuple):
    effects: np.ndarray
    intervals: np.ndarray
    """Rows x 2, at 95%."""
    fit_seconds: float
    interval_seconds: float


def fit_ours(study: Study, trees: int, threads: int, seed: int, **given: Any) -> Any:
    model = importlib.import_module("fastforest").CausalForest(
        trees, n_jobs=threads, random_state=seed
    )
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Poor overlap")
        return model.fit(study.X, study.y, treatment=study.treatment, **given)


def fastforest(study: Study, new: np.ndarray, trees: int, threads: int, seed: int) -> Answers:
    fit_ours(Study(*(part[:50] for part in study)), 4, 1, seed)  # imports are not timed
    model, fit_seconds = harness.time_once(lambda: fit_ours(study, trees, threads, seed))
    intervals, seconds = harness.time_once(lambda: model.predict_interval(new))
    return Answers(model.predict(new), intervals, fit_seconds, seconds)


def grf(study: Study, new: np.ndarray, trees: int, threads: int, seed: int) -> Answers:
    settings = {"new": new, "trees": trees, "threads": threads, "seed": seed}
    found = run_r(GRF, study._asdict() | settings, ["grf"])
    margins = NORMAL_QUANTILE * np.sqrt(found["variances"])
    intervals = found["effects"][:, None] + margins[:, None] * [-1, 1]
    return Answers(found["effects"], intervals, float(found["fit"]), float(found["asking"]))


def econml(study: Study, new: np.ndarray, trees: int, threads: int, seed: int) -> Answers:
    """Centred by forests as small as grf's least, which saves it its default search of models."""
    from econml.dml import CausalForestDML
    from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

    shared = {"n_jobs": threads, "random_state": seed}
    model = CausalForestDML(
        model_y=RandomForestRegressor(50, min_samples_leaf=5, **shared),
        model_t=RandomForestClassifier(50, min_samples_leaf=5, **shared),
        discrete_treatment=True,
        n_estimators=trees,
        **shared,
    )
    fit_seconds = harness.time_once(lambda: model.fit(study.y, study.treatment, X=study.X))[1]
    intervals, seconds = harness.time_once(lambda: np.column_stack(model.effect_interval(new)))
    return Answers(model.effect(new), intervals, fit_seconds, seconds)


LIBRARIES = {"fastforest": fastforest, "grf": grf, "econml": econml}
