"""Chooses `max_features`, `min_samples_leaf` and `max_samples` by out-of-bag score."""

import inspect
import time
from collections.abc import Callable
from dataclasses import replace
from numbers import Real
from typing import Any, TypeVar

from sklearn.base import clone

from fastforest._estimators.ensemble import Ensemble
from fastforest._estimators.out_of_bag import Scoring
from fastforest._estimators.parameters import RULES, check_parameter, draw_seed
from fastforest._estimators.persistence import is_extra
from fastforest._forest.growing import grow_trees
from fastforest._forest.tree import Tree
from fastforest._tuning.judge import Judge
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
    by more than noise. It costs under five fits of 100 trees. The result has `best_params_`, and
    `trials_`: a dict for each setting tried, the chosen one first.

    scoring
        As `oob_score`: a scorer, its name, or a metric of (targets, predictions) for which higher
        is better. By default the estimator's `oob_score`, or else accuracy or R2.
    groups, sample_weight
        As in `fit`. Weights also count in the score.
    time_budget
        Seconds for the whole call. It cuts the search short, but never the final fit.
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
    scoring = model.oob_score if scoring is None else scoring
    _check_scoring(scoring)
    examples = model._read_examples(X, y, sample_weight, groups)
    judge = Judge(scoring or True, examples)
    random_state, model.random_state = model.random_state, draw_seed(model.random_state)

    search = Search(model, examples, judge, None if time_budget is None else started + time_budget)
    best = search.run()
    trials = search.report(best)
    grown = best.trees[: model.n_estimators] if best.is_as_fitted else []
    model.set_params(**best.parameters)
    del search, best  # the losers' trees would add to the final fit's memory

    model._fit_examples(
        examples if model.bootstrap else replace(examples, groups=None), _resuming(grown)
    )
    model.random_state = random_state
    extras = {name: value for name, value in vars(model).items() if is_extra(name, type(model))}
    extras |= {"trials_": trials, "best_params_": dict(trials[0]["params"])}
    return model._adopt(model._forest, model._schema, model._classes, extras)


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
        training, settings, sampler, weights, seeds, n_threads, on_tree = arguments
        for _ in grown if on_tree else ():
            on_tree()
        rest = seeds[len(grown) :]
        return grown + grow_trees(training, settings, sampler, weights, rest, n_threads, on_tree)

    return grow
