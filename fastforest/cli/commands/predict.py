"""`fastforest predict`."""

import sys
from argparse import Namespace
from collections import Counter
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

import fastforest
from fastforest.cli.commands.tables import open_data
from fastforest.cli.messages import counted, printable, quoted, warn
from fastforest.cli.models import Model
from fastforest.cli.reading.new_rows import NewRows
from fastforest.cli.writing import check_output, output_format, write_tables

REASON_PARTS = ("", "_value", "_effect")


class Extra(NamedTuple):
    """A flag that adds columns from one of the estimator's methods."""

    method: str
    kinds: str
    names: Callable[[Any], list[str]]
    keyword: str | None = None


EXTRAS = {
    "quantiles": Extra(
        "predict_quantiles",
        "quantile",
        lambda levels: [f"quantile_{q}" for q in levels],
        "quantiles",
    ),
    "interval": Extra(
        "predict_interval", "causal` or `quantile", lambda _: ["lower", "upper"], "coverage"
    ),
    "median": Extra("predict_median_time", "survival", lambda _: ["median_time"]),
    "survival_at": Extra(
        "predict_survival_function",
        "survival",
        lambda times: [f"survival_{t:.15g}" for t in times],
        "times",
    ),
}


def run(options: Namespace) -> None:
    check_output(options.output, options.data, options.model)
    output_format(options.output)
    model = Model.load(options.model, options.n_jobs)
    results = _result_names(model, options)
    with open_data(options, model.schema.labels) as source:
        kept = source.find_all(options.keep, "--keep")
        names = [*kept, *results]
        if (commonest := Counter(names).most_common(1)[0])[1] > 1:
            raise ValueError(
                f"The output would have two columns {quoted(commonest[0])}. "
                "Pass another --prediction-column, or leave it out of --keep."
            )
        rows = NewRows(model.schema, model.record, source, dict.fromkeys(kept, "text"))
        step = model.batch_rows(bool(options.explain), len(results))

        def answer(table: pa.Table, X: pa.Table) -> pa.Table:
            columns = _predict(model, X, table.select(rows.columns), options)
            return pa.table([*table.select(kept).columns, *columns], names=names)

        with closing(rows.batches()) as batches:
            tables = (
                answer(table.slice(start, step), X.slice(start, step))
                for table, _, X in batches
                for start in range(0, len(X), step)
            )
            n_rows = write_tables(tables, names, options.output, options.verbatim)
    if row := rows.totals.find() or rows.totals.find(times=2) or source.named_total:
        warn(f"Predicted row {row} too, though it is a total. See --skip-rows.")
    if options.output not in (None, Path("-")):
        print(printable(f"Wrote {counted(n_rows, 'row')} to {options.output}."), file=sys.stderr)


def _extras(options: Namespace) -> list[tuple[str, Extra, Any]]:
    """The flags that were given, and their values."""
    values = ((flag, extra, getattr(options, flag)) for flag, extra in EXTRAS.items())
    return [each for each in values if each[2] is not None]


def _result_names(model: Model, options: Namespace) -> list[str]:
    if options.proba and not model.classes:
        raise ValueError(f"--proba is for classes, and {options.model} is for {model.task}.")
    for flag, extra, _ in _extras(options):
        if not hasattr(model.estimator, extra.method):
            raise ValueError(
                f"--{flag.replace('_', '-')} needs a model from `fit --kind {extra.kinds}`, not "
                f"{options.model}."
            )
    if not model.fitted.predictor.has_values:
        if options.explain:
            raise ValueError(f"--explain needs predictions, and {options.model} gives leaves.")
        return [f"leaf_{tree + 1}" for tree in range(model.fitted.n_trees)]
    n_outputs = model.estimator.n_outputs_
    outputs = [""] if n_outputs == 1 else [f"_{j + 1}" for j in range(n_outputs)]
    names = [options.prediction_column + output for output in outputs]
    if not model.fitted.target.is_supervised:
        names += model.fitted.target.names
    if options.proba:
        for output, labels in zip(outputs, model.classes, strict=True):
            names += [f"probability{output}_{label}" for label in labels]
    names += [name for _, extra, value in _extras(options) for name in extra.names(value)]
    ranks = range(1, min(options.explain or 0, model.schema.n_columns) + 1)
    return names + [
        f"reason{output}_{rank}{part}"
        for output in outputs
        for rank in ranks
        for part in REASON_PARTS
    ]


def _predict(model: Model, X: pa.Table, written: pa.Table, options: Namespace) -> list[Any]:
    """The columns that `_result_names` names. `written` is X as the file has it."""
    if not model.fitted.predictor.has_values:
        return list(model.estimator.apply(X).T)
    columns: list[Any] = model.predict(X)
    # Where each output's prediction is, among all outputs' classes or numbers.
    positions = [np.full(len(X), j) for j in range(len(columns))]
    if model.classes:
        shares, starts = columns, np.cumsum([0, *map(len, model.classes)])
        likeliest = [part.argmax(axis=1) for part in shares]
        positions = [start + codes for start, codes in zip(starts, likeliest, strict=False)]
        columns = [
            pa.array(labels).take(codes)
            for labels, codes in zip(model.classes, likeliest, strict=True)
        ]
        columns += [column for part in shares if options.proba for column in part.T]
    if not model.fitted.target.is_supervised:
        columns.insert(0, model.fitted.target.answers(np.column_stack(columns)))
    for _, extra, value in _extras(options):
        keywords = {extra.keyword: value} if extra.keyword else {}
        columns += list(np.atleast_2d(getattr(model.estimator, extra.method)(X, **keywords).T))
    if options.explain:
        values = np.atleast_3d(fastforest.explain.shap_values(model.estimator, X).values)
        for position in positions:
            columns += _reasons(values[np.arange(len(X)), :, position], written, options.explain)
    return columns


def _reasons(effects: np.ndarray, written: pa.Table, count: int) -> list[Any]:
    """For each of a row's largest SHAP values: the column, its cell, and that value."""
    rows, names = np.arange(len(effects)), pa.array(written.column_names)
    cells = pa.concat_arrays(
        [each.cast(pa.large_string()).combine_chunks() for each in written.columns]
    )
    ranked = np.argsort(-np.abs(effects), axis=1, kind="stable")[:, :count]
    return [
        column
        for j in ranked.T
        for column in (names.take(j), cells.take(j * len(rows) + rows), effects[rows, j])
    ]
