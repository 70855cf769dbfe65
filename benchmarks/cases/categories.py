"""Score text columns, tidy and untidy, beside YDF and scikit-learn on one-hot columns."""

import importlib
import math
import sys
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import sklearn.ensemble
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import fastforest
from benchmarks import harness
from benchmarks.data.open_tables import MissingDataError, load_frames
from benchmarks.data.problem import CLASSIFICATION, REGRESSION, Problem, split_problem, take_rows
from benchmarks.report.markdown import results_table

OPEN = ("insteval", "adult", "flights", "diamonds", "movies")
PEER_ROWS = 30_000
"""The peers take minutes on more."""
COLUMNS = ("fastforest", "Without the text", "YDF", "scikit-learn, one-hot")


def noise(random: np.random.Generator, rows: int) -> pd.DataFrame:
    return pd.DataFrame(random.normal(size=(rows, 5))).add_prefix("x")


def california_with_identifiers(options: Any) -> Problem:
    whole = load_frames("california", options.data_dir)
    rows = np.r_[:20, : len(whole.y_train)]
    named = whole.with_features(lambda X: X.assign(id=X.index.astype(str)))
    return Problem(
        REGRESSION, take_rows(named.X_train, rows), named.y_train[rows], named.X_test, named.y_test
    )


def california_with_locations(options: Any) -> Problem:
    return load_frames("california", options.data_dir).with_features(
        lambda X: X.assign(location=X["Latitude"].astype(str) + " " + X["Longitude"].astype(str))
    )


def new_towns(_: Any) -> Problem:
    random = np.random.default_rng(1)
    town, places = np.sort(random.integers(400, size=12_000)), random.normal(size=(400, 2))
    X = noise(random, len(town)).assign(x1=places[town, 0], x2=places[town, 1])
    y = X.x0 + 2 * X.x1 + X.x2 + random.normal(size=len(town))
    n_training = int(town.searchsorted(300))
    return split_problem(X.assign(town=town.astype(str)), y.to_numpy(), REGRESSION, n_training)


def stores_by_weekend(_: Any) -> Problem:
    random = np.random.default_rng(1)
    store, weekend = random.integers(200, size=20_000), random.integers(7, size=20_000) > 4
    X = noise(random, len(store)).assign(weekend=1.0 * weekend, store=store.astype(str))
    y = X.x0 + 2 * random.normal(size=200)[store] * (weekend - weekend.mean())
    return split_problem(X, y.to_numpy() + random.normal(size=len(store)) / 2, REGRESSION)


def levels_xor_a_number(_: Any) -> Problem:
    random = np.random.default_rng(1)
    level = random.integers(100, size=6_000)
    X = noise(random, len(level)).assign(level=level.astype(str))
    return split_problem(X, (level < 50) ^ (X.x0 > 0).to_numpy(), CLASSIFICATION)


def many_classes(_: Any) -> Problem:
    random = np.random.default_rng(1)
    level = random.integers(500, size=6_000)
    y = np.where(random.random(6_000) < 0.8, level % 100, random.integers(100, size=6_000))
    names = random.permutation(500).astype(str)
    return split_problem(noise(random, len(level)).assign(level=names[level]), y, CLASSIFICATION)


def open_table(name: str, options: Any) -> Problem:
    whole = load_frames(name, options.data_dir)
    X, y = whole.X_train[:PEER_ROWS], whole.y_train[:PEER_ROWS]
    return Problem(whole.task, X, y, whole.X_test, whole.y_test)


TABLES: dict[str, Callable[[Any], Problem]] = {
    "california, an identifier, 20 rows twice": california_with_identifiers,
    "california, its location as text": california_with_locations,
    "new towns, with coordinates": new_towns,
    "200 stores x weekend": stores_by_weekend,
    "100 levels XOR a number": levels_xor_a_number,
    "500 levels decide 100 classes": many_classes,
} | {name: partial(open_table, name) for name in OPEN}


def score_forest(library: Any, problem: Problem, options: Any, seed: int, *before: Any) -> float:
    kind = getattr(library, f"RandomForest{problem.estimator_suffix}")
    model = make_pipeline(*before, kind(options.trees, n_jobs=options.threads, random_state=seed))
    return problem.score(model.fit(problem.X_train, problem.y_train).predict(problem.X_test))


def score_one_hot(problem: Problem, options: Any) -> float:
    """Sparse, unless there are gaps, which scikit-learn's sparse trees do not take."""
    has_gaps = problem.X_train.select_dtypes("number").isna().any(axis=None)
    encoder = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore"), make_column_selector(dtype_exclude="number")),
        remainder="passthrough",
        sparse_threshold=0 if has_gaps else 0.1,
    )
    return score_forest(sklearn.ensemble, problem, options, 0, encoder)


def score_ydf(problem: Problem, options: Any) -> float | None:
    try:
        ydf = importlib.import_module("ydf")
    except ModuleNotFoundError:
        return None

    def as_text(X: pd.DataFrame) -> pd.DataFrame:
        text = X.select_dtypes(exclude="number")
        return X.assign(**text.astype(object).fillna("").map(str).astype(object))

    classifies, n_columns = problem.task == CLASSIFICATION, problem.X_train.shape[1]
    ydf.verbose(0)
    model = ydf.RandomForestLearner(
        label="target",
        task=ydf.Task.CLASSIFICATION if classifies else ydf.Task.REGRESSION,
        num_trees=options.trees,
        max_depth=-1,
        min_examples=1,
        num_candidate_attributes=math.isqrt(n_columns) if classifies else n_columns,
        winner_take_all=False,
        compute_oob_performances=False,
        num_threads=options.threads,
    ).train(as_text(problem.X_train).assign(target=problem.y_train))
    model.force_engine("RandomForestGeneric")  # The others refuse trees of very many nodes.
    if not classifies:
        return problem.score(model.predict(as_text(problem.X_test)))
    return problem.score(model.predict_class(as_text(problem.X_test)).astype(int))


def compare(problem: Problem, options: Any) -> dict[str, float | None]:
    def ours(problem: Problem) -> float:
        seeds = range(options.seeds)
        return float(np.mean([score_forest(fastforest, problem, options, seed) for seed in seeds]))

    numbers = problem.with_features(lambda X: X.select_dtypes("number"))
    scores = (
        ours(problem),
        ours(numbers),
        score_ydf(problem, options),
        score_one_hot(problem, options),
    )
    return dict(zip(COLUMNS, scores, strict=True))


def main(arguments: Sequence[str] | None = None) -> None:
    parser = harness.script_parser(__doc__)
    parser.add_argument("--trees", type=harness.positive_integer, default=100, help="default: 100")
    parser.add_argument("--seeds", type=harness.positive_integer, default=5, help="default: 5")
    options = parser.parse_args(arguments)
    rows = []
    for name, make_problem in TABLES.items():
        try:
            problem = make_problem(options)
        except MissingDataError as error:
            print(f"left out: {name} {error}", file=sys.stderr)
            continue
        print(f"measuring {name}", flush=True)
        rows.append({"Table": name} | compare(problem, options))
    note = (
        f"Test accuracy, or R² for regression, with {options.trees} full trees on at most "
        f"{PEER_ROWS:,} training rows. Ours is the mean of {options.seeds} seeds; the peers ran "
        "once. YDF draws as many features as we do."
    )
    results = harness.write_table(
        options.results_dir,
        "categories",
        rows,
        dict.fromkeys(COLUMNS, "score"),
        note=note,
        packages=["ydf"],
    )
    print(f"\n{results_table(results)}")
