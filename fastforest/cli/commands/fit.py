"""`fastforest fit`."""

import inspect
import io
import os
import time
from argparse import Namespace
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

import fastforest
from fastforest._core.fitted import as_recipe
from fastforest._core.training.recipe import Recipe
from fastforest._data import Schema
from fastforest._kinds import KINDS, estimator_class
from fastforest._kinds.survival.outcomes import times_and_events
from fastforest.cli import leaks, scores, writing
from fastforest.cli.arguments import PARAMETERS
from fastforest.cli.commands import show
from fastforest.cli.commands.tables import open_data
from fastforest.cli.messages import counted, quoted, say, say_json
from fastforest.cli.models import Model
from fastforest.cli.reading.files import WORKBOOKS
from fastforest.cli.reading.parquet import ParquetSource
from fastforest.cli.reading.source import Source
from fastforest.cli.reading.studies import CausalFile, SurvivalFile
from fastforest.cli.reading.text import Cells, as_floats
from fastforest.cli.reading.training import Request, Rows, TrainingFile
from fastforest.cli.record import Record

STREAM_CELLS = 1 << 24
"""A Parquet file of more cells, 128 MB as float64, is not loaded if trees draw only some rows."""
TOP_FEATURES = 10
STUDIES: dict[str, tuple[Any, list[str]]] = {
    "survival": (SurvivalFile, ["event", "event_value", "censored_value"]),
    "causal": (
        CausalFile,
        [
            "treatment",
            "treated_value",
            "control_value",
            "propensity",
            "target_value",
            "target_zero",
        ],
    ),
}
"""The kinds that read more than a target: their readers, and flags of which they need the first."""
OTHER_FORMATS = (
    *(".csv", ".tsv", ".json", ".onnx", ".pkl", ".pickle", ".joblib", ".zip"),
    *writing.PARQUET,
    *writing.PACKERS,
    *WORKBOOKS,
)
"""Endings that would promise something else than a model file."""


def run(options: Namespace) -> None:
    _check_flags(options)
    if not options.json:
        _fit(options)
        return
    with redirect_stdout(io.TextIOWrapper(io.BytesIO(), "utf-8")):
        report = _fit(options)
    say_json(report)


def _fit(options: Namespace) -> scores.Report:
    """Says what it does as it goes, and gives the same as a report."""
    tasks = list(KINDS[options.kind].estimators)
    request = Request(*(getattr(options, name) for name in Request._fields))
    request = request._replace(task=tasks[0] if len(tasks) == 1 else options.task)
    request = request._replace(target=options.target or "")
    with open_data(options, [options.target] if options.target else []) as source:
        if options.kind in STUDIES:
            file = STUDIES[options.kind][0](source, request, options)
        else:
            file = TrainingFile(source, request)
        fit = _fit_in_batches if _streams(source, options) else _fit_in_memory
        model, rows, seconds = fit(source, file, options)
    out_of_bag = None
    if rows is not None and file.target and not file.treatment:
        truth = _truth(model, rows.y)
        out_of_bag = _score(model, truth, rows.sample_weight)
        _warn_of_leaks(model, rows.X.select(_suspects(model)), truth)
    baseline = out_of_bag["baseline"]["scores"].get("accuracy") if out_of_bag else None
    model.remember(
        Record(
            file.target,
            options.missing,
            file.spellings,
            options.date_format,
            options.first_year,
            baseline,
            file.event,
            file.event_labels,
            file.treatment,
        )
    )
    effects = show.describe_effects(model)
    if options.output:
        model.estimator.save(options.output)
    say(f"Fitted {counted(len(model.leaves), 'tree')} in {seconds:.1f} s.")
    show.say_scores(model)
    show.say_effects(effects)
    if out_of_bag:
        scores.say_report(out_of_bag, "Out-of-bag scores")
    elif file.target and not (options.no_score or effects):
        say("No row was out of bag. For scores, run `fastforest evaluate` on other rows.")
    importances = None
    if file.target:
        show.say_importances(model, "Top features", TOP_FEATURES)
        values = model.estimator.feature_importances_.tolist()
        importances = dict(zip(model.schema.labels, values, strict=True))
    say(f"Saved {options.output}." if options.output else "Not saved: pass --output for that.")
    return {
        "kind": options.kind,
        "task": file.task,
        "target": file.target or None,
        "format": source.format,
        "rows": file.n_rows,
        "left_out": file.left_out(),
        "columns": show.describe_columns(model.schema, file.spellings),
        "trees": len(model.leaves),
        "seconds": seconds,
        "best_params": getattr(model.estimator, "best_params_", None),
        "oob_score": getattr(model.estimator, "oob_score_", None),
        **(out_of_bag or {"scores": None, "baseline": None}),
        **effects,
        "importances": importances,
        "output": options.output and str(options.output),
    }


def _check_flags(options: Namespace) -> None:
    """Before the work, so that a slip costs no fit."""
    if _recipe(options.kind).target.is_supervised:
        if not options.target:
            raise ValueError("Pass --target, with the column to predict.")
    elif options.target:
        raise ValueError(f"--kind {options.kind} has no target. To leave a column out, use --drop.")
    for kind, (_, flags) in STUDIES.items():
        if kind == options.kind and not getattr(options, flags[0]):
            raise ValueError(f"--kind {kind} needs --{flags[0]}, with the column that has it.")
        for flag in flags if kind != options.kind else ():
            if getattr(options, flag):
                raise ValueError(f"--{flag.replace('_', '-')} needs --kind {kind}.")
    if options.time_budget is not None and not (options.tune or _recipe(options.kind).has_stages):
        raise ValueError("--time-budget limits the search of --tune. Pass both.")
    if options.task not in (None, *KINDS[options.kind].estimators):
        raise ValueError(f"--kind {options.kind} does no {options.task}. Leave out --task.")
    if options.output is None:
        return
    writing.check_output(options.output, options.data)
    folder = Path(os.path.realpath(options.output)).parent
    if options.output.is_dir():
        raise ValueError(f"--output {options.output} is a folder. Name a file.")
    if (ending := options.output.suffix.lower()) in OTHER_FORMATS:
        raise ValueError(f"--output is a model file, not {ending}. End it with .forest.")
    if not (folder.is_dir() and os.access(folder, os.W_OK)):
        raise ValueError(f"--output {options.output}: its folder is missing or read-only.")


def _recipe(kind: str) -> Recipe:
    """Of one of the kind's estimators, with its defaults."""
    return as_recipe(estimator_class(next(iter(KINDS[kind].estimators.values())))())


def _streams(source: Source, options: Namespace) -> bool:
    recipe, is_measured = _recipe(options.kind), options.importance not in (None, "impurity")
    needs_all_rows = options.tune or options.calibrate or options.ignore_case or is_measured
    needs_all_rows = needs_all_rows or recipe.leaf_estimator.needs_all_rows
    if needs_all_rows or not recipe.is_ensemble or options.max_samples in (None, "balanced"):
        return False
    return isinstance(source, ParquetSource) and source.n_rows * len(source.names) > STREAM_CELLS


def _fit_in_memory(
    source: Source, file: TrainingFile, options: Namespace
) -> tuple[Model, Rows | None, float]:
    rows = file.read()
    pa.default_memory_pool().release_unused()  # the file's text, before the trees grow
    estimator = _announce(source, file, options)
    show.say_columns(Schema.infer(rows.X)[0], file.spellings)
    leaks.warn_of_row_numbers(rows.X)
    given = {name: value for name, value in rows._asdict().items() if value is not None}
    started = time.perf_counter()
    if options.tune:
        say("Tuning by out-of-bag score...")
        search = {"scoring": options.scoring, "time_budget": options.time_budget}
        estimator = fastforest.tune(estimator, **given, **search)
    else:
        estimator.fit(**given)
    return Model(estimator), rows, time.perf_counter() - started


def _fit_in_batches(
    source: Source, file: TrainingFile, options: Namespace
) -> tuple[Model, Rows | None, float]:
    """The rows that it gives have only the few columns that the report needs."""
    from fastforest._streaming import fit_batches

    file.scan()
    estimator = _announce(source, file, options)
    leaks.warn_of_row_numbers(next(file.batches()).X)
    started = time.perf_counter()
    model = Model(fit_batches(estimator, lambda: (rows[:4] for rows in file.batches())))
    seconds = time.perf_counter() - started
    show.say_columns(model.schema, file.spellings)
    if options.no_score:
        return model, None, seconds
    X, y, weights, *_ = zip(*file.batches(_suspects(model)), strict=True)
    table = pa.concat_tables(X, promote_options="permissive")
    return model, Rows(table, _join(y), _join(weights) if options.weight else None, None), seconds


def _join(parts: tuple[Cells, ...]) -> Cells:
    tables = (pa.table({"cells": cells}) for cells in parts)
    return pa.concat_tables(tables, promote_options="permissive")[0]


def _announce(source: Source, file: TrainingFile, options: Namespace) -> Any:
    """Says what will be fitted, and gives the estimator for it."""
    estimator = _build_estimator(file.task, options)
    subject = file.target and f" of {quoted(file.target)} ({file.reason})"
    say(f"Task: {file.task}{subject}")
    say(f"Read as: {source.format}")
    say(f"Rows: {file.n_rows:,}")
    if left_out := file.left_out():
        say(f"Left out: {' and '.join(left_out)}")
    return estimator


def _build_estimator(task: str, options: Namespace) -> Any:
    kind: Any = estimator_class(KINDS[options.kind].estimators[task])
    taken = {*inspect.signature(kind).parameters, *inspect.signature(kind.fit).parameters}
    if task == "regression" and (options.class_weight or options.calibrate):
        flag = "--calibrate" if options.calibrate else "--class-weight"
        raise ValueError(f"{flag} is for classes. Leave it out, or pass --task classification.")
    given = {name: value for name in PARAMETERS if (value := getattr(options, name)) is not None}
    given |= {"calibrate": True} if options.calibrate else {}
    needs = {
        "weight": "sample_weight",
        "group": "groups",
        "scoring": "oob_score",
        "tune": "oob_score",
    }
    for flag in [*given, *(flag for flag in needs if getattr(options, flag))]:
        if needs.get(flag, flag) not in taken:
            raise ValueError(
                f"--kind {options.kind} takes no --{flag.replace('_', '-')}. Leave it out."
            )
    usual = {
        "bootstrap": "oob_score" in taken,
        "oob_score": not options.no_score and (options.scoring or True),
        "time_budget": options.time_budget,
        "n_jobs": options.n_jobs,
        "verbose": int(not options.quiet),
    }
    return kind(**given, **{name: value for name, value in usual.items() if name in taken})


def _suspects(model: Model) -> list[str]:
    order = np.argsort(-model.estimator.feature_importances_, kind="stable")
    return [model.schema.labels[j] for j in order[: leaks.SUSPECTS]]


def _warn_of_leaks(model: Model, X: pa.Table, truth: np.ndarray) -> None:
    if model.task != "survival":
        leaks.warn_of_leaks(X, truth, model.task)
        return
    times, events = times_and_events(truth[:, None])
    leaks.warn_of_leaks(X, times, "regression", "the time")
    leaks.warn_of_leaks(X, events.astype(np.int32), "classification", "the events")


def _truth(model: Model, y: Cells) -> np.ndarray:
    """Numbers, positions among the classes, or times in the form that their target scores."""
    if model.task == "survival":
        return model.fitted.target.read(y, len(y))[1][:, 0]
    if not model.classes:
        return as_floats(y, "--target")
    values = pc.unique(y)
    positions = np.argsort(np.argsort(np.asarray(values))).astype(np.int32)  # classes are sorted
    return positions[np.asarray(pc.index_in(y, values))]


def _score(model: Model, truth: np.ndarray, weights: Cells | None) -> scores.Report | None:
    if (predicted := model.out_of_bag()) is None:
        return None
    scored = ~np.isnan(predicted.reshape(len(truth), -1)[:, 0])
    if weights is not None:
        weights = as_floats(weights, "--weight")
        scored &= weights > 0
        weights = weights[scored]
    if not scored.any():
        return None
    if not scored.all():
        truth, predicted = truth[scored], predicted[scored]
    if model.task == "survival":
        return scores.score_risks(truth, predicted, weights)
    if not model.classes:
        return scores.score_numbers(truth, predicted, weights)
    rows = scores.Classified.of(truth, predicted)
    labels = model.labels
    return scores.score_classes(rows, labels, len(labels), weights)
