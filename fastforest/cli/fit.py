"""`fastforest fit`."""

import os
import time
from argparse import Namespace
from dataclasses import fields
from pathlib import Path
from typing import Any

import pyarrow as pa

import fastforest
from fastforest._data import Schema
from fastforest._forest.threads import count_threads
from fastforest.cli import show
from fastforest.cli.arguments import PARAMETERS
from fastforest.cli.inputs import check_output, open_data
from fastforest.cli.memory import Memory, remember
from fastforest.cli.messages import counted, quoted, say
from fastforest.cli.sources import ParquetSource, Source
from fastforest.cli.training import Request, Rows, TrainingFile

STREAM_CELLS = 1 << 24
"""A Parquet file of more cells, 128 MB as float64, is not loaded if trees draw only some rows."""
TOP_FEATURES = 10


def run(options: Namespace) -> None:
    _check_flags(options)
    request = Request(**{field.name: getattr(options, field.name) for field in fields(Request)})
    with open_data(options, [options.target]) as source:
        file = TrainingFile(source, request, count_threads(options.n_jobs))
        if _streams(source, options):
            from fastforest._streaming import fit_batches

            file.survey()
            model, started = _announce(file, options), time.perf_counter()
            model = fit_batches(model, file.batches)
            show.say_columns(model._schema, file.spellings)
        else:
            rows = file.read()
            pa.default_memory_pool().release_unused()  # the file's text, before the trees grow
            model = _announce(file, options)
            show.say_columns(Schema.infer(rows.X)[0], file.spellings)
            started = time.perf_counter()
            model = _tune(model, rows, options) if options.tune else model.fit(*rows)
    seconds = time.perf_counter() - started
    remember(model, Memory(file.target, options.missing, file.spellings))
    if options.output:
        model.save(options.output)
    say(f"Fitted {counted(len(model), 'tree')} in {seconds:.1f} s.")
    show.say_scores(model)
    show.say_importances(model, "Top features", TOP_FEATURES)
    say(f"Saved {options.output}." if options.output else "Not saved: pass --output for that.")


def _check_flags(options: Namespace) -> None:
    """Before the work, so that a slip costs no fit."""
    if options.time_budget is not None and not options.tune:
        raise ValueError("--time-budget limits the search of --tune. Pass both.")
    if options.output is None:
        return
    check_output(options.output, options.data)
    folder = Path(os.path.realpath(options.output)).parent
    if options.output.is_dir():
        raise ValueError(f"--output {options.output} is a folder. Name a file.")
    if not (folder.is_dir() and os.access(folder, os.W_OK)):
        raise ValueError(f"--output {options.output}: its folder is missing or read-only.")


def _streams(source: Source, options: Namespace) -> bool:
    needs_all_rows = options.tune or options.importance == "permutation" or options.ignore_case
    if not isinstance(source, ParquetSource) or options.max_samples is None or needs_all_rows:
        return False
    return source.n_rows * len(source.names) > STREAM_CELLS


def _announce(file: TrainingFile, options: Namespace) -> Any:
    """Says what will be fitted, and gives the estimator for it."""
    say(f"Task: {file.task} of {quoted(file.target)} ({file.reason})")
    say(f"Rows: {file.n_rows:,}")
    if left_out := file.left_out():
        say(f"Left out: {' and '.join(left_out)}")
    family = "ExtraTrees" if options.extra_trees else "RandomForest"
    kind = getattr(
        fastforest, family + ("Regressor" if file.task == "regression" else "Classifier")
    )
    given = {name: value for name in PARAMETERS if (value := getattr(options, name)) is not None}
    if file.task == "regression" and options.class_weight:
        raise ValueError(
            "--class-weight is for classes. Leave it out, or pass --task classification."
        )
    return kind(
        **given,
        bootstrap=True,
        oob_score=not options.no_score and (options.scoring or True),
        n_jobs=options.n_jobs,
        verbose=int(not options.quiet),
    )


def _tune(model: Any, rows: Rows, options: Namespace) -> Any:
    say("Tuning by out-of-bag score...")
    search = {"scoring": options.scoring, "time_budget": options.time_budget}
    return fastforest.tune(model, **rows._asdict(), **search)
