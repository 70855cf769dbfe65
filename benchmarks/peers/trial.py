"""Measure one library on one problem. Each trial runs in a process of its own."""

import contextlib
import itertools
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.data.problem import Problem, as_float32, take_rows
from benchmarks.data.suites import Forest
from benchmarks.harness import measure, time_call
from benchmarks.peers.libraries import LIBRARIES, ONNX_FILE, Adapter, Predictor, UnsupportedError

WARM_UP_ROWS = 200
# Repeating one batch would keep its paths in the cache and the branch predictor.
DISTINCT_BATCHES = 2_000


@dataclass(frozen=True)
class Trial:
    library: str
    forest: Forest
    batch_sizes: tuple[int, ...]
    threads: int
    seeds: int
    scratch: Path
    leaves_onnx_file: bool = False


def run_trial(trial: Trial, problem: Problem) -> dict[str, Any]:
    """Return the library's figures, or under "unsupported" the reason why there are none."""
    try:
        return _measure_library(trial, problem)
    except UnsupportedError as error:
        return {"unsupported": str(error)}


def _measure_library(trial: Trial, problem: Problem) -> dict[str, Any]:
    library = LIBRARIES[trial.library]
    adapter = library.adapter(trial.forest, trial.threads, trial.scratch)
    _warm_up(adapter, problem)
    fit = measure(lambda: adapter.fit(problem, seed=0))
    model = fit.value
    figures = _measure_prediction(trial, adapter, model, problem)
    adapter.check(model)
    figures["model_bytes"] = adapter.model_bytes(model)
    if not library.trains:
        return figures
    figures |= {
        "fit_seconds": fit.seconds,
        "fit_peak_bytes": fit.peak_bytes,
        "fit_busy_cores": fit.busy_cores,
    }
    if trial.leaves_onnx_file:
        _leave_onnx_file(model, problem, trial.scratch)
    del fit, model
    for seed in range(1, trial.seeds):
        predictions = adapter.predictor(adapter.fit(problem, seed), trial.threads)(problem.X_test)
        figures["scores"].append(problem.score(predictions))
    return figures


def _warm_up(adapter: Adapter, problem: Problem) -> None:
    """Keep imports and thread start-up out of the figures, and find a refusal early."""
    rows = slice(WARM_UP_ROWS)
    sample = replace(
        problem,
        X_train=take_rows(problem.X_train, rows),
        # Two classes or values whatever the first rows hold, and valid for every criterion.
        y_train=np.resize([0, 1], problem.y_train[rows].shape).astype(problem.y_train.dtype),
        sample_weight=None if problem.sample_weight is None else problem.sample_weight[rows],
    )
    small = replace(adapter, forest=replace(adapter.forest, trees=adapter.threads))
    small.check(small.fit(sample, seed=0))


def _measure_prediction(
    trial: Trial, adapter: Adapter, model: Any, problem: Problem
) -> dict[str, Any]:
    batches = {size: _cut_batches(problem.X_test, size) for size in trial.batch_sizes}
    predict = adapter.predictor(model, trial.threads)
    predict(take_rows(problem.X_test, slice(1)))  # YDF builds its engine on the first call.
    predictions, predict_seconds = time_call(lambda: predict(problem.X_test))
    latency = {size: _time_batches(predict, batches[size]) for size in batches}
    if LIBRARIES[trial.library].is_peer and trial.threads > 1:
        # Threads slow some peers down on a few rows, so each is credited with its better setting.
        del predict
        alone = adapter.predictor(model, 1)
        latency = {
            size: min(latency[size], _time_batches(alone, batches[size])) for size in batches
        }
    return {
        "predict_seconds": predict_seconds,
        **{f"batch_{size}_seconds": seconds for size, seconds in latency.items()},
        "scores": [problem.score(predictions.reshape(problem.y_test.shape))],
    }


def _cut_batches(X: Any, size: int) -> list[Any]:
    starts = range(0, X.shape[0] - size + 1, size)[:DISTINCT_BATCHES]
    return [take_rows(X, slice(start, start + size)) for start in starts]


def _time_batches(predict: Predictor, batches: list[Any]) -> float:
    predict(batches[-1])
    upcoming = itertools.cycle(batches)
    return time_call(lambda: predict(next(upcoming)))[1]


def _leave_onnx_file(model: Any, problem: Problem, scratch: Path) -> None:
    from google.protobuf.message import EncodeError

    from benchmarks.peers.onnx_forest import write_onnx

    has_gaps = not hasattr(problem.X_test, "nnz") and bool(
        np.isnan(as_float32(problem.X_test)).any()
    )
    # Protobuf stops at 2 GB. onnxruntime is then listed as not supported, and the race goes on.
    with contextlib.suppress(EncodeError):
        write_onnx(model, scratch / ONNX_FILE, has_gaps)
