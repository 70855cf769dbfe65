"""`fastforest predict`."""

import sys
from argparse import Namespace
from collections import Counter
from collections.abc import Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa

import fastforest
from fastforest._estimators.tasks import labels_of
from fastforest.cli.inputs import check_output, open_data
from fastforest.cli.messages import counted, printable, quoted
from fastforest.cli.new_rows import NewRows
from fastforest.cli.writing import write_tables

Item = TypeVar("Item")

RESULT_CELLS = 1 << 22
"""Rows x classes in one call: 32 MB, however many classes there are."""


def run(options: Namespace) -> None:
    check_output(options.output, options.data, options.model)
    model = fastforest.load(options.model, mmap=True)
    model.n_jobs = options.n_jobs
    if model._schema.names is not None:  # a header is text, and a pandas frame's names need not be
        model._schema = replace(model._schema, names=model._schema.labels)
    results = _result_names(model, options)
    with open_data(options, model._schema.labels) as source:
        asked = source.split(options.keep)
        kept = list(dict.fromkeys(source.find(name, "--keep") for name in asked))
        names = [*kept, *results]
        if (commonest := Counter(names).most_common(1)[0])[1] > 1:
            raise ValueError(
                f"The output would have two columns {quoted(commonest[0])}. "
                "Pass another --prediction-column, or leave it out of --keep."
            )
        rows = NewRows(model, source, kept, options.missing, (options.decimal, options.dates))
        step = max(1, RESULT_CELLS // model._forest.outputs.width)
        batches = (
            (table.select(kept), rows.read(table))
            for table in source.batches(list(dict.fromkeys([*rows.columns, *kept])))
        )
        with closing(_read_ahead(batches)) as ready:
            tables = (
                pa.table([*copied[part].columns, *_predict(model, X[part], options)], names=names)
                for copied, X in ready
                for part in (slice(start, start + step) for start in range(0, len(X), step))
            )
            n_rows = write_tables(tables, names, options.output, options.verbatim)
    rows.warn_of_oddities()
    if options.output not in (None, Path("-")):
        print(printable(f"Wrote {counted(n_rows, 'row')} to {options.output}."), file=sys.stderr)


def _result_names(model: Any, options: Namespace) -> list[str]:
    if options.proba and not model._classes:
        raise ValueError(f"--proba is for classes, and {options.model} is a regression model.")
    if options.quantiles and not hasattr(model, "predict_quantiles"):
        raise ValueError(f"--quantiles needs a QuantileForestRegressor, not {options.model}.")
    outputs = [""] if model.n_outputs_ == 1 else [f"_{j + 1}" for j in range(model.n_outputs_)]
    names = [options.prediction_column + output for output in outputs]
    if options.proba:
        for output, labels in zip(outputs, model._classes, strict=True):
            names += [f"probability{output}_{label}" for label in labels]
    return names + [f"quantile_{level}" for level in options.quantiles or ()]


def _predict(model: Any, X: pa.Table, options: Namespace) -> list[np.ndarray]:
    """The columns that `_result_names` names."""
    if model._classes:
        shares = model.predict_proba(X)
        shares = shares if isinstance(shares, list) else [shares]
        pairs = zip(model._classes, shares, strict=True)
        columns = [labels_of([labels], [part]) for labels, part in pairs]
        return columns + [column for part in shares if options.proba for column in part.T]
    columns = list(model.predict(X).reshape(len(X), -1).T)
    if options.quantiles:
        columns += list(model.predict_quantiles(X, options.quantiles).T)
    return columns


def _read_ahead(items: Iterator[Item]) -> Generator[Item, None, None]:
    """Parses the next batch while the forest works on this one."""
    with ThreadPoolExecutor(1) as thread:
        coming = thread.submit(next, items, None)
        while (item := coming.result()) is not None:
            coming = thread.submit(next, items, None)
            yield item
