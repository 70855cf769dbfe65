"""Time every public call on a small problem, and again with one of its sizes ten times as large.

A call that grows by much more than ten, or at all along a size that its job does not depend on, is
a fault. Times are processor time on one thread, so other programs hardly disturb them.
"""

import copy
import gc
import pickle
import tempfile
import time
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

import fastforest
from benchmarks import harness
from benchmarks.harness.memory import watch_memory
from benchmarks.report.markdown import results_table
from fastforest import explain, export, plot

LEAST_SECONDS, LEAST_BYTES = 1e-3, 2e6
"""Smaller costs count as these, since their ratios would be noise."""
REPEAT_SECONDS, MOST_REPEATS = 0.2, 3
BOOSTED = "BoostedForest*"


@dataclass(frozen=True)
class Problem:
    rows: int = 3_000
    columns: int = 10
    classes: int = 0
    outputs: int = 1
    levels: int = 30
    trees: int = 10
    steepness: int = 0
    """The target grows by this power of e along a column, so each split peels off a few rows."""

    @cached_property
    def X(self) -> pd.DataFrame:
        random = np.random.default_rng(0)
        X = pd.DataFrame(random.random((self.rows, self.columns - 1))).add_prefix("x")
        return X.assign(level=pd.Categorical(random.integers(self.levels, size=self.rows)))

    @cached_property
    def y(self) -> np.ndarray:
        X, noise = self.X, np.random.default_rng(1).random((self.outputs, self.rows))
        y = (X.x0 + X.x1 * X.x2 + X.level.cat.codes % 2 / 2).to_numpy() + noise / 2
        if self.steepness:
            y = np.exp(self.steepness * (X.x0.to_numpy() - 0.5))[None]
        if self.classes:
            y = y.argsort().argsort() * self.classes // self.rows
        return y.T.squeeze()

    def new(self, name: str, **parameters: Any) -> Any:
        """A name that ends in "*" takes the ending of the problem's task."""
        kind = getattr(fastforest, name.replace("*", "Classifier" if self.classes else "Regressor"))
        parameters |= {} if name == BOOSTED else {"n_estimators": self.trees}
        return kind(n_jobs=1, random_state=0, **parameters)

    def fit(self, name: str, **parameters: Any) -> Any:
        model, halves = self.new(name, **parameters), np.arange(self.rows) % 2
        if name == "CausalForest":
            return model.fit(self.X, self.y, treatment=halves)
        if name == "RandomSurvivalForest":
            return model.fit(self.X, np.column_stack([halves, self.y]))
        return model.fit(self.X, self.y)


SMALL = Problem()
AXES = {
    "Rows": (SMALL, replace(SMALL, rows=30_000)),
    "Columns": (SMALL, replace(SMALL, columns=100)),
    "Classes": (replace(SMALL, classes=30), replace(SMALL, classes=300)),
    "Outputs": (replace(SMALL, outputs=2), replace(SMALL, outputs=20)),
    "Levels": (SMALL, replace(SMALL, levels=300)),
    "Trees": (SMALL, replace(SMALL, trees=100)),
    "Depth": (replace(SMALL, steepness=20), replace(SMALL, steepness=300)),
}


class Call(NamedTuple):
    run: Callable[[Any, Problem], object]
    """Takes a fitted model that has worked nothing out yet."""
    kind: str = "RandomForest*"
    skips: Sequence[str] = ()


def through_file(model: Any, _: Problem) -> object:
    with tempfile.TemporaryDirectory() as folder:
        model.save(path := Path(folder, "model.forest"))
        return fastforest.load(path)


def drawn(draw: Callable[..., Any], *arguments: Any) -> None:
    from matplotlib.figure import Figure

    draw(*arguments, ax=Figure().subplots())


def impute(_: Any, problem: Problem) -> object:
    X = problem.X.copy()
    X.iloc[::7, 0], X.iloc[::5, -1] = np.nan, np.nan
    return problem.new("ForestImputer", max_iter=1, skip_complete=True).fit_transform(X)


def grow_on(model: Any, problem: Problem) -> object:
    model.set_params(warm_start=True, n_estimators=len(model.estimators_) + 1)
    return model.fit(problem.X, problem.y).estimators_


def fit(kind: str = "RandomForest*", skips: Sequence[str] = (), **parameters: Any) -> Call:
    return Call(lambda _, problem: problem.fit(kind, **parameters), skips=skips)


def method(name: str, kind: str = "RandomForest*", skips: Sequence[str] = (), **given: Any) -> Call:
    return Call(lambda model, problem: getattr(model, name)(problem.X, **given), kind, skips)


def on_rows(function: Callable[..., object]) -> Call:
    return Call(lambda model, problem: function(model, problem.X))


def on_targets(function: Callable[..., object], skips: Sequence[str] = ()) -> Call:
    return Call(lambda model, problem: function(model, problem.X, problem.y), skips=skips)


ONE_NUMBER = ("Classes", "Outputs")
QUANTILE, SURVIVAL, CAUSAL = "QuantileForestRegressor", "RandomSurvivalForest", "CausalForest"
CALLS = {
    "fit": fit(),
    "fit, oob_score": fit(oob_score=True),
    "fit, ccp_alpha": fit(ccp_alpha=1e-6),
    "fit, corrected importance": fit(importance="corrected"),
    "fit, calibrate": fit(skips=[axis for axis in AXES if axis != "Classes"], calibrate=True),
    "warm start": Call(grow_on),
    "predict": method("predict"),
    "predict_trees": method("predict_trees"),
    "apply": method("apply"),
    "decision_path": method("decision_path"),
    "estimators_": Call(lambda model, _: [tree.get_depth() for tree in model.estimators_]),
    "feature_importances_": Call(lambda model, _: model.feature_importances_),
    "pruning path": Call(lambda model, p: model.estimator.cost_complexity_pruning_path(p.X, p.y)),
    "save and load": Call(through_file),
    "pickle": Call(lambda model, _: pickle.loads(pickle.dumps(model))),
    "merge": Call(lambda model, _: fastforest.merge([model, model])),
    "tune": Call(lambda model, p: fastforest.tune(model, p.X, p.y)),
    "oob_importance": on_targets(explain.oob_importance),
    "importance_test": on_targets(lambda *given: explain.importance_test(*given, n_permutations=5)),
    "oob_curve": on_targets(explain.oob_curve),
    "shap_values": Call(lambda model, p: explain.shap_values(model, p.X[:32])),
    "partial_dependence": on_rows(lambda model, X: explain.partial_dependence(model, X, "level")),
    "proximity": on_rows(explain.proximity),
    "oob_proximity": on_targets(explain.oob_proximity),
    "outlier_scores": on_rows(explain.outlier_scores),
    "proximity_coordinates": on_rows(explain.proximity_coordinates),
    "to_onnx": Call(lambda model, _: export.to_onnx(model)),
    "to_treelite": Call(lambda model, _: export.to_treelite(model)),
    "to_sklearn": Call(lambda model, _: export.to_sklearn(model, check_precision=False)),
    "to_text": Call(lambda model, _: export.to_text(model)),
    "to_text, depth 2": Call(lambda model, _: export.to_text(model, max_depth=2)),
    "plot.tree": Call(lambda model, _: drawn(plot.tree, model)),
    "plot.proximity_map": on_rows(lambda *given: drawn(plot.proximity_map, *given)),
    "imputer": Call(impute, skips=(*ONE_NUMBER, "Depth")),
    "boosted fit": fit(BOOSTED, ["Trees"]),
    "quantile fit": fit(QUANTILE, ONE_NUMBER),
    "predict_quantiles": method("predict_quantiles", QUANTILE, ONE_NUMBER),
    "oob_interval": Call(lambda model, _: model.oob_interval(), QUANTILE, ONE_NUMBER),
    "isolation fit": fit("IsolationForest", ONE_NUMBER, contamination=0.1),
    "embedding transform": method("transform", "RandomTreesEmbedding", ONE_NUMBER),
    "survival fit": fit(SURVIVAL, ONE_NUMBER, oob_score=True),
    "survival curves": method("predict_survival_function", SURVIVAL, ONE_NUMBER, times=[1, 2]),
    "predict_median_time": method("predict_median_time", SURVIVAL, ONE_NUMBER),
    "causal fit": fit(CAUSAL, ONE_NUMBER),
    "causal intervals": method("predict_interval", CAUSAL, ONE_NUMBER),
    "average_effect": Call(lambda model, _: model.average_effect(), CAUSAL, ONE_NUMBER),
}


class Costs:
    """Each call's least seconds and its peak bytes, measured once for each problem."""

    def __init__(self) -> None:
        self._models: dict[tuple[Problem, str], Any] = {}
        self._costs: dict[tuple[Problem, str], tuple[float, float]] = {}

    def of(self, name: str, problem: Problem) -> tuple[float, float]:
        call = CALLS[name]
        if (problem, call.kind) not in self._models:
            self._models[problem, call.kind] = problem.fit(call.kind)
        runs: list[tuple[float, float]] = []
        while (problem, name) not in self._costs:
            runs.append(self._run(call, copy.deepcopy(self._models[problem, call.kind]), problem))
            seconds, peaks = zip(*runs, strict=True)
            if len(runs) == MOST_REPEATS or sum(seconds) > REPEAT_SECONDS:
                self._costs[problem, name] = min(seconds), min(peaks)
        return self._costs[problem, name]

    @staticmethod
    def _run(call: Call, model: Any, problem: Problem) -> tuple[float, float]:
        with watch_memory(anonymous=False) as peak_bytes:
            start = time.process_time()
            call.run(model, problem)
            return max(time.process_time() - start, LEAST_SECONDS), max(peak_bytes(), LEAST_BYTES)


def measure(name: str, axes: Sequence[str], costs: Costs) -> dict[str, Any]:
    base = SMALL if "Rows" not in CALLS[name].skips else AXES["Classes"][0]
    tiny = replace(base, rows=100)
    CALLS[name].run(tiny.fit(CALLS[name].kind), tiny)  # for its imports
    gc.freeze()  # or each measurement would first collect among all that is imported
    row = {"Call": f"`{name}`", "Time": costs.of(name, base)[0]}
    for axis in axes:
        row[axis] = None
        if axis not in CALLS[name].skips:
            small, large = (costs.of(name, problem) for problem in AXES[axis])
            row[axis] = " / ".join(f"{b / a:.1f}" for a, b in zip(small, large, strict=True))
    return row


def main(arguments: Sequence[str] | None = None) -> None:
    parser = harness.script_parser(__doc__)
    add = parser.add_argument
    add("--calls", nargs="+", default=[""], metavar="TEXT", help="those with it in their name")
    add("--axes", nargs="+", choices=AXES, default=list(AXES))
    options = parser.parse_args(arguments)
    names = [name for name in CALLS if any(text in name for text in options.calls)]
    if not names:
        raise harness.BenchmarkError(f"no such call; they are {', '.join(CALLS)}")

    rows, costs = [], Costs()
    with warnings.catch_warnings(action="ignore"):  # of rows that were in all of a few bags
        for name in names:
            rows.append(measure(name, options.axes, costs))
            print(*rows[-1].values(), sep=" | ", flush=True)
    depths = [max(tree.get_depth() for tree in p.fit("RandomForest*")) for p in AXES["Depth"]]
    note = (
        f"The time is for {SMALL.rows:,} rows, {SMALL.columns} columns of which one has "
        f"{SMALL.levels} levels, and {SMALL.trees} full regression trees. Each other cell is the "
        "factor by which time / peak memory grow when that size is ten times as large: classes "
        f"from 30, outputs from 2, and depth from {depths[0]} to {depths[1]}. Costs under 1 ms or "
        "2 MB count as that."
    )
    results = harness.write_table(
        options.results_dir, "scaling", rows, {"Time": "seconds"}, note=note
    )
    print(f"\n{results_table(results)}")
