"""Chooses `max_features`, `min_samples_leaf` and `max_samples` by out-of-bag score."""

import inspect
import time
from collections.abc import Callable
from dataclasses import replace
from numbers import Real
from typing import Any, TypeVar

import numpy as np
from sklearn.base import clone

from fastforest._core.training.bags import draws_by_class
from fastforest._core.training.dataset import Dataset
from fastforest._core.training.growing import grow_trees
from fastforest._core.trees.tree import Tree
from fastforest._data import class_weights
from fastforest._estimators.ensemble import Ensemble
from fastforest._estimators.out_of_bag import Scoring
from fastforest._estimators.parameters import RULES, check_parameter, draw_seed
from fastforest._estimators.persistence import is_extra
from fastforest._tuning.scorer import BRIER, Scorer
from fastforest._tuning.search import Search

AnyForest = TypeVar("AnyForest", bound=Ensemble)


def tune(
    estimator: AnyForest,
    X: Any,
    y: Any,
    *,
    scoring: Scoring | None = None,
    groups: Any = None,
    time_budget: float | None = None,
    sample_weight: Any = None,
) -> AnyForest:
    """A clone of `estimator`, fitted with the best settings found by out-of-bag score.

    The search starts from the estimator's own settings, and keeps them unless others do better
    by more than noise. It costs under five fits of 100 trees.

    Parameters
    ----------
    estimator : forest
        Any of fastforest's. A `max_samples` by class is kept as it is.
    X, y : the training data
    scoring : str, scorer or callable, optional
        As `oob_score`: a scorer, its name, or a metric of (targets, predictions) for which higher
        is better. By default the one that the estimator's `oob_score` names. Otherwise R2, or the
        Brier score with the classes weighted as in training.
    groups, sample_weight : arrays of shape (n_rows,), optional
        As in `fit`. Weights also count in the score.
    time_budget : float, optional
        Seconds for the whole call. It cuts the search short, but never the final fit.

    Returns
    -------
    forest
        It also has `best_params_`, and `trials_`: a dict for each setting, the chosen one first.
    """
    started = time.perf_counter()
    if not isinstance(estimator, Ensemble):
        raise TypeError(
            "tune takes a fastforest forest, such as RandomForestClassifier(), because it needs "
            f"out-of-bag rows. Got {estimator!r}."
        )
    if time_budget is not None and not (isinstance(time_budget, Real) and time_budget > 0):
        raise ValueError(f"time_budget must be a positive number of seconds. Got {time_budget!r}.")
    model = clone(estimator)
    model._check_parameters()
    if scoring is None and (isinstance(model.oob_score, str) or callable(model.oob_score)):
        scoring = model.oob_score
    if scoring is not None:
        _check_scoring(scoring)
    dataset = model._read_examples(X, y, sample_weight, groups)
    if scoring is None and dataset.classes is not None:
        scorer = Scorer(BRIER, dataset, _trained_weights(model, dataset))
    else:
        scorer = Scorer(scoring or True, dataset, dataset.sample_weight)
    random_state, model.random_state = model.random_state, draw_seed(model.random_state)

    search = Search(model, dataset, scorer, None if time_budget is None else started + time_budget)
    best = search.run()
    trials = search.report(best)
    grown = best.trees[: model.n_estimators] if best.is_as_fitted else []
    model.set_params(**best.parameters)
    del search, best  # the losers' trees would add to the final fit's memory

    model._fit_examples(
        dataset if model.bootstrap else replace(dataset, groups=None), _resuming(grown)
    )
    model.random_state = random_state
    extras = {name: value for name, value in vars(model).items() if is_extra(name, type(model))}
    extras |= {"trials_": trials, "best_params_": dict(trials[0]["params"])}
    return model._adopt(model._forest, model._schema, model._classes, extras)


def _trained_weights(model: Ensemble, dataset: Dataset) -> np.ndarray | None:
    """With the classes weighted as in the bags, or the search would try to undo that."""
    if not draws_by_class(given := model.max_samples):
        return model._row_weights(dataset)
    model._plan(dataset, [])  # refuses counts that do not suit the classes
    assert dataset.classes is not None
    weights, codes = dataset.sample_weight, dataset.encoded.targets
    factors = [weights, class_weights("balanced", dataset.classes, codes, weights)]
    if given != "balanced":
        factors.append(class_weights(given, dataset.classes, codes, None))
    return np.prod([each for each in factors if each is not None], axis=0)


def _check_scoring(scoring: Any) -> None:
    check_parameter("tune", "scoring", scoring, RULES["oob_score"])
    if not inspect.isfunction(scoring):
        return
    try:
        inspect.signature(scoring).bind("targets", "predictions")
    except TypeError:
        raise ValueError(
            "Out-of-bag rows have predictions, but no estimator to call: scoring must be a "
            f"function of (targets, predictions), or come from make_scorer. Got {scoring!r}."
        ) from None


def _resuming(grown: list[Tree]) -> Callable[..., list[Tree]]:
    """A `grow_trees` that already has the trees of the first seeds."""

    def grow(*arguments: Any) -> list[Tree]:
        encoded, settings, sampler, weights, seeds, n_threads, on_tree = arguments
        for _ in grown if on_tree else ():
            on_tree()
        rest = seeds[len(grown) :]
        return grown + grow_trees(encoded, settings, sampler, weights, rest, n_threads, on_tree)

    return grow
