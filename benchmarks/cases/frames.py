"""Check that real tables go straight in: accuracy, the cost of a frame, and steady memory."""

import gc
import sys
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import sklearn.ensemble
from sklearn.base import clone

import fastforest
from benchmarks import harness
from benchmarks.data.datasets import load_arrays
from benchmarks.data.open_tables import OPEN_TABLES, MissingDataError, load_frames
from benchmarks.data.problem import Problem
from benchmarks.report.markdown import results_table

DEFAULT_DATASETS = ("insteval", "adult", "flights", "diamonds")
PARTS = ("accuracy", "times", "memory")
UNITS = {
    "accuracy": dict.fromkeys(["Raw frame", "scikit-learn on codes", "Difference"], "score"),
    "times": {
        **dict.fromkeys(["Fit / array", "Predict / array"], "ratio"),
        **dict.fromkeys(["One row", "One row, scikit-learn"], "seconds"),
        "One row, speed-up": "ratio",
    },
    "memory": {"Rounds": "count", "Resident memory": "bytes"},
}
NOTES = {
    "accuracy": "Test accuracy, or R² for regression. {trees} trees, other parameters at default.",
    "times": (
        "{trees} trees on {threads} threads. The array holds the same numbers, with categories as "
        "codes declared in `categorical_features`; for text columns, one hashing pass is added to "
        "its time. For one row, scikit-learn gets a frame of codes and `n_jobs=1`."
    ),
    "memory": "A round fits a frame of numbers, gaps, text and dates, and predicts it.",
}


def forest_for(library: Any, problem: Problem, options: Any) -> Any:
    kind = getattr(library, f"RandomForest{problem.estimator_suffix}")
    return kind(options.trees, n_jobs=options.threads, random_state=0)


def compare_accuracy(problem: Problem, coded: Problem, peer: Any, options: Any) -> dict[str, float]:
    forest = forest_for(fastforest, problem, options).fit(problem.X_train, problem.y_train)
    ours = problem.score(forest.predict(problem.X_test))
    theirs = coded.score(peer.predict(as_frame(coded.X_test, problem)))
    return {"Raw frame": ours, "scikit-learn on codes": theirs, "Difference": ours - theirs}


def as_frame(codes: np.ndarray, problem: Problem) -> Any:
    return type(problem.X_train)(codes, columns=problem.X_train.columns)


def same_numbers(frame: Any) -> np.ndarray:
    categories = frame.select_dtypes("category")
    codes = {name: column.cat.codes.where(column.notna()) for name, column in categories.items()}
    return frame.assign(**codes).to_numpy(np.float64)


def containers(frame: Any) -> dict[str, tuple[Any, Callable[[], object] | None]]:
    """The frame in each library, with the pass that hashes its text if it has any."""
    import polars
    import pyarrow

    names = list(frame.select_dtypes("category"))
    text = frame.astype(dict.fromkeys(names, "string"))
    table = pyarrow.Table.from_pandas(text, preserve_index=False)
    series = polars.from_arrow(table)
    return {
        "pandas, categoricals": (frame, None),
        "pandas, text": (text, lambda: [text[name].factorize() for name in names]),
        "polars, text": (series, lambda: [series[name].cast(polars.Categorical) for name in names]),
        "pyarrow, text": (table, lambda: [table[name].dictionary_encode() for name in names]),
    }


def seconds(function: Callable[..., object], *arguments: Any) -> float:
    return harness.time_call(partial(function, *arguments))[1]


def compare_times(
    problem: Problem, coded: Problem, peer: Any, options: Any
) -> list[dict[str, Any]]:
    frame, y = problem.X_train, problem.y_train
    # Read as text, an ordered column would lose its order, and the trees would differ.
    frame = frame.assign(
        **{name: each.cat.as_unordered() for name, each in frame.select_dtypes("category").items()}
    )
    array, forest = same_numbers(frame), forest_for(fastforest, problem, options)
    on_array = clone(forest).set_params(categorical_features=list(frame.dtypes == "category"))
    held = containers(frame)
    cases = {"array": (on_array, array)} | {name: (clone(forest), held[name][0]) for name in held}
    fit = harness.time_in_turns({name: partial(f.fit, X, y) for name, (f, X) in cases.items()})
    predict = harness.time_in_turns({name: partial(f.predict, X) for name, (f, X) in cases.items()})
    peer_row = seconds(peer.set_params(n_jobs=1).predict, as_frame(coded.X_train[:1], problem))
    rows = []
    for title, (X, hash_text) in held.items():
        hashing = 0 if hash_text is None else seconds(hash_text)
        one_row = seconds(cases[title][0].predict, X[:1])
        rows.append(
            {
                "Frame": title,
                "Fit / array": fit[title] / (fit["array"] + hashing),
                "Predict / array": predict[title] / (predict["array"] + hashing),
                "One row": one_row,
                "One row, scikit-learn": peer_row,
                "One row, speed-up": peer_row / one_row,
            }
        )
    return rows


def watch_memory(rounds: int, threads: int) -> list[dict[str, Any]]:
    import pandas
    import psutil

    random, size, rows = np.random.default_rng(0), 2_000, []
    for done in range(1, rounds + 1):
        x = random.normal(size=size)
        frame = pandas.DataFrame(
            {
                "x": np.where(x < -1, np.nan, x),
                "text": random.integers(done, done + 50, size).astype(str),
                "date": random.integers(0, 10**9, size).astype("datetime64[s]"),
            }
        )
        kind = (fastforest.RandomForestClassifier, fastforest.RandomForestRegressor)[done % 2]
        kind(8, n_jobs=threads).fit(frame, x + random.normal(size=size) > 0).predict(frame)
        if done % max(1, rounds // 5) == 0 or done == rounds // 10:
            gc.collect()
            rows.append({"Rounds": done, "Resident memory": psutil.Process().memory_info().rss})
    return rows


def main(arguments: Sequence[str] | None = None) -> None:
    parser = harness.script_parser(__doc__)
    add = parser.add_argument
    add("--datasets", nargs="+", choices=OPEN_TABLES, default=DEFAULT_DATASETS, metavar="NAME")
    add("--parts", nargs="+", choices=PARTS, default=PARTS)
    add("--trees", type=harness.positive_integer, default=100, help="default: 100")
    add("--rounds", type=harness.positive_integer, default=1_000, help="default: 1000")
    options = parser.parse_args(arguments)

    tables: dict[str, list[dict[str, Any]]] = {part: [] for part in options.parts}
    for name in options.datasets if tables.keys() - {"memory"} else ():
        try:
            problem, coded = (load(name, options.data_dir) for load in (load_frames, load_arrays))
        except MissingDataError as error:
            print(f"left out: {name} {error}", file=sys.stderr)
            continue
        print(f"measuring {name}", flush=True)
        peer = forest_for(sklearn.ensemble, problem, options)
        peer.fit(as_frame(coded.X_train, problem), coded.y_train)
        label = {"Data set": name}
        if "accuracy" in tables:
            tables["accuracy"].append(label | compare_accuracy(problem, coded, peer, options))
        if "times" in tables:
            tables["times"] += [label | row for row in compare_times(problem, coded, peer, options)]
    if "memory" in tables:
        tables["memory"] = harness.in_fresh_process(watch_memory, options.rounds, options.threads)

    for part, rows in tables.items():
        if not rows:
            raise harness.BenchmarkError("none of the data sets is installed")
        note = NOTES[part].format(**vars(options))
        results = harness.write_table(
            options.results_dir,
            f"frames-{part}",
            rows,
            UNITS[part],
            note=note,
            packages=("pandas", "polars", "pyarrow"),
        )
        print(f"\n{results_table(results)}")
