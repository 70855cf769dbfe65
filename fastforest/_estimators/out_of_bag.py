"""The fitted attributes that are measured out of bag."""

import warnings
from typing import Any

import numpy as np

from fastforest._core.fitted import FittedForest
from fastforest._core.importance.error_rises import error_rises
from fastforest._core.importance.permutation import Permuter
from fastforest._core.sampling.in_bag import InBag
from fastforest._core.training.dataset import Dataset
from fastforest._core.training.parameters import Scoring
from fastforest._core.training.train import Executor
from fastforest._core.trees.outputs import split_outputs
from fastforest._scoring.scores import score_values


def out_of_bag_attributes(
    fitted: FittedForest, dataset: Dataset, executor: Executor
) -> dict[str, Any]:
    """The predictions, score and permutation importances that the recipe asks for."""
    own, encoded = fitted.forest.grown_on(dataset.fingerprint), dataset.encoded
    if not own.trees:
        raise ValueError("No tree was grown on this data, so none of it is out of bag.")
    if own is not fitted.forest:
        warnings.warn(
            f"Out-of-bag estimates use only the {len(own.trees)} trees grown on this data.",
            stacklevel=6,
        )
    in_bag = InBag(own.bags, fitted.n_threads)
    attributes: dict[str, Any] = {}
    if fitted.recipe.importance == "permutation":
        permuter = Permuter(own, encoded.values, in_bag, fitted.method, fitted.n_jobs)
        rises = error_rises(permuter, encoded.targets, dataset.sample_weight).per_tree
        attributes["_permutation_importances_"] = rises.mean(axis=0)
    if scoring := fitted.recipe.oob_score:
        values = executor.predict_out_of_bag(dataset, own, fitted.method, in_bag)
        values = fitted.predictor.last_step_where_known(values)
        attributes |= scored_attributes(values, dataset, scoring, stacklevel=7)
    return attributes


def scored_attributes(
    values: np.ndarray, dataset: Dataset, scoring: Scoring, stacklevel: int
) -> dict[str, Any]:
    """The score and the predictions, from rows x width of those out of bag."""
    scored, target = ~np.isnan(values[:, 0]), dataset.target
    if not scored.all():
        warnings.warn(
            f"Some inputs do not have OOB scores: {np.count_nonzero(~scored):,} rows were in "
            "every bag. They have NaN and are not scored; more trees would cover them.",
            stacklevel=stacklevel,
        )
    if (weights := dataset.sample_weight) is not None:
        scored &= weights > 0
    rows = slice(None) if scored.all() else scored
    score = np.nan
    if scored.any():
        weights = None if weights is None else weights[rows]
        score = score_values(scoring, target, dataset.encoded.targets[rows], values[rows], weights)
    if target.classes is None:
        return {"oob_score_": score, "oob_prediction_": target.answers(values)}
    if target.n_outputs > 1:  # scikit-learn's layout: rows x classes x outputs
        parts, most = split_outputs(values, target.sizes), max(2, *target.sizes)
        values = np.stack([np.pad(each, [(0, 0), (0, most - each.shape[1])]) for each in parts], -1)
    return {"oob_score_": score, "oob_decision_function_": values}
