"""Chooses `max_features`, `min_samples_leaf` and `max_samples` by out-of-bag score."""

import inspect
import time
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.base import clone

from fastforest._core.docstrings import documented
from fastforest._core.fitted import as_fitted, as_recipe
from fastforest._core.rules import RULES, check_parameter
from fastforest._core.training.bags import draws_by_class
from fastforest._core.training.dataset import Dataset, TrainingSpec
from fastforest._core.training.parameters import Scoring, draw_seed
from fastforest._core.training.progress import OnTree
from fastforest._core.training.recipe import Recipe
from fastforest._core.training.train import LocalExecutor
from fastforest._core.trees.tree import Tree
from fastforest._data import class_weights
from fastforest._estimators.ensemble import Ensemble
from fastforest._estimators.interface import AnyForest, fit_dataset, fitted_extras, set_fitted
from fastforest._tuning.scorer import BRIER, Scorer
from fastforest._tuning.search import Search


@documented()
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
    """Chooses `max_features`, `min_samples_leaf` and `max_samples` by out-of-bag score.

    The search starts from the estimator's own settings, and keeps them unless others do better
    by more than noise. It usually costs two to five fits of 100 trees, and then the final fit.

    Parameters
    ----------
    estimator : forest
        A classification or regression forest, which is left as it is. A `max_samples` by class is
        kept.
    scoring : str, callable or None
        As for `oob_score`: a scorer, its name, or a metric of (targets, predictions) for which
        higher is better. None takes the one that the estimator's `oob_score` names, or else R², or
        the Brier score with the classes weighted as in training.
    time_budget : float or None
        Seconds for the whole call. It cuts the search short, but one trial and the final fit
        always run.
    sample_weight : array-like of shape (n_rows,) or None
        How much each row counts, in the fits and in the score.

    Returns
    -------
    forest
        A clone of `estimator`, fitted with the best settings. Those are in its `best_params_`, and
        its `trials_` has a dict for each setting that was tried, the chosen one first.
    """
    started = time.perf_counter()
    if not isinstance(estimator, Ensemble):
        raise TypeError(
            "tune takes a fastforest forest, such as RandomForestClassifier(), because it needs "
            f"out-of-bag rows. Got {estimator!r}."
        )
    check_parameter("tune", "time_budget", time_budget, RULES["time_budget"])
    model = clone(estimator)
    recipe = as_recipe(model)
    recipe.require_target("tune")
    if recipe.has_stages:
        raise ValueError(f"A {recipe.name} chooses its own settings. Call its fit instead of tune.")
    if scoring is None and (isinstance(recipe.oob_score, str) or callable(recipe.oob_score)):
        scoring = recipe.oob_score
    if scoring is not None:
        _check_scoring(scoring)
    dataset = recipe.read(X, y, sample_weight, groups)
    if scoring is None and dataset.classes is not None:
        scorer = Scorer(BRIER, dataset, _trained_weights(recipe, dataset))
    else:
        scorer = Scorer(scoring or True, dataset, dataset.sample_weight)
    recipe = replace(recipe, random_state=draw_seed(recipe.random_state))

    search = Search(recipe, dataset, scorer, None if time_budget is None else started + time_budget)
    best = search.run()
    trials, recipe = search.report(best), replace(recipe, **best.parameters)
    grown = best.trees[: recipe.n_estimators] if best.is_as_fitted else []
    model.set_params(**best.parameters)
    del search, best  # the losers' trees would add to the final fit's memory

    dataset = dataset if recipe.bootstrap else replace(dataset, groups=None)
    fit_dataset(model, dataset, recipe, _ResumingExecutor(recipe.n_jobs, grown))
    results = {"trials_": trials, "best_params_": dict(trials[0]["params"])}
    return set_fitted(model, as_fitted(model), fitted_extras(model) | results)


def _trained_weights(recipe: Recipe, dataset: Dataset) -> np.ndarray | None:
    """With the classes weighted as in the bags, or the search would try to undo that."""
    if not draws_by_class(given := recipe.max_samples):
        return recipe.row_weights(dataset)
    recipe.spec(dataset)  # refuses counts that do not suit the classes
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


@dataclass(frozen=True)
class _ResumingExecutor(LocalExecutor):
    grown: list[Tree]
    """The trees of the first seeds, which a trial has made already."""

    def grow(self, dataset: Dataset, spec: TrainingSpec, on_tree: OnTree) -> list[Tree]:
        if on_tree is not None:
            for _ in self.grown:
                on_tree()
        rest = spec._replace(seeds=spec.seeds[len(self.grown) :])
        return self.grown + super().grow(dataset, rest, on_tree)
