"""Check the textbook claims about random forests on real data.

A forest beats bagging, which beats one tree; each tree leaves out 36.8% of the rows; and the
out-of-bag error agrees with 10-fold cross-validation at about the cost of one fit.
"""

import importlib
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.model_selection import KFold, cross_val_score

from benchmarks import harness
from benchmarks.data.datasets import DATASETS, load_arrays
from benchmarks.data.open_tables import MissingDataError
from benchmarks.data.problem import CLASSIFICATION, Problem
from benchmarks.report.markdown import results_table

DEFAULT_DATASETS = ("spam", "letters", "adult", "california", "diamonds")
FOLDS = 10
ERROR_NOTE = "Error is the share of rows misclassified, or 1 - R² for regression."
ENSEMBLE_UNITS = dict.fromkeys(["One tree", "Bagging", "Random forest"], "percent")
OUT_OF_BAG_UNITS = {
    **dict.fromkeys(["Rows out of bag", "Out-of-bag error", "10-fold error"], "percent"),
    **dict.fromkeys(["10-fold standard error", "Test error"], "percent"),
    **dict.fromkeys(["Fit with out-of-bag", "10 fits"], "seconds"),
    "Saving": "ratio",
}


def textbook_forest(library: Any, problem: Problem, trees: int, threads: int) -> Any:
    # The default for regression tries every column, which is bagging; the textbooks try a third.
    max_features = "sqrt" if problem.task == CLASSIFICATION else 1 / 3
    return getattr(library, f"RandomForest{problem.estimator_suffix}")(
        trees, max_features=max_features, n_jobs=threads, random_state=0
    )


def held_out_error(fitted: Any, problem: Problem) -> float:
    return 1 - problem.score(fitted.predict(problem.X_test))


def compare_ensembles(forest: Any, problem: Problem) -> dict[str, float]:
    every_column = {"max_features": None}
    variants = {
        "One tree": every_column | {"n_estimators": 1, "bootstrap": False},
        "Bagging": every_column,
        "Random forest": {},
    }
    return {
        title: held_out_error(
            clone(forest).set_params(**changes).fit(problem.X_train, problem.y_train), problem
        )
        for title, changes in variants.items()
    }


def out_of_bag_share(bags: Sequence[np.ndarray], rows: int) -> float:
    """The mean share of rows that a tree never drew; it tends to 1/e."""
    return 1 - float(np.mean([len(np.unique(bag)) for bag in bags])) / rows


def compare_validation(forest: Any, problem: Problem) -> dict[str, float]:
    X, y = problem.X_train, problem.y_train
    fitted, fit_seconds = harness.time_call(
        lambda: clone(forest).set_params(oob_score=True).fit(X, y)
    )
    folds = KFold(FOLDS, shuffle=True, random_state=0)
    scores, fold_seconds = harness.time_call(
        lambda: cross_val_score(forest, X, y, cv=folds, error_score="raise")
    )
    return {
        "Rows out of bag": out_of_bag_share(fitted.estimators_samples_, len(y)),
        "Out-of-bag error": 1 - fitted.oob_score_,
        "10-fold error": 1 - scores.mean(),
        "10-fold standard error": scores.std(ddof=1) / np.sqrt(FOLDS),
        "Test error": held_out_error(fitted, problem),
        "Fit with out-of-bag": fit_seconds,
        "10 fits": fold_seconds,
        "Saving": fold_seconds / fit_seconds,
    }


def main(arguments: Sequence[str] | None = None) -> None:
    parser = harness.script_parser(__doc__)
    add = parser.add_argument
    add("--datasets", nargs="+", choices=DATASETS, default=DEFAULT_DATASETS, metavar="NAME")
    add("--trees", type=harness.positive_integer, default=200, help="default: 200")
    options = parser.parse_args(arguments)
    library = importlib.import_module("fastforest")

    ensembles, validations = [], []
    for name in options.datasets:
        try:
            problem = load_arrays(name, options.data_dir)
        except MissingDataError as error:
            print(f"left out: {name} {error}", file=sys.stderr)
            continue
        print(f"measuring {name}", flush=True)
        forest = textbook_forest(library, problem, options.trees, options.threads)
        ensembles.append({"Data set": name, **compare_ensembles(forest, problem)})
        validations.append({"Data set": name, **compare_validation(forest, problem)})
    if not ensembles:
        raise harness.BenchmarkError("none of the data sets is installed")

    note = f"{ERROR_NOTE} {options.trees} trees on {options.threads} threads."
    for name, rows, units, lead in (
        ("method-ensembles", ensembles, ENSEMBLE_UNITS, "On the test rows."),
        ("method-out-of-bag", validations, OUT_OF_BAG_UNITS, "Theory leaves 36.8% out of bag."),
    ):
        results = harness.write_table(options.results_dir, name, rows, units, note=f"{lead} {note}")
        print(f"\n{results_table(results)}")
