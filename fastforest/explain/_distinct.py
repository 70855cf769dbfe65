"""A column's distinct values, as the user's own table has them. A model may not know them all."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from fastforest._data import Schema, Values
from fastforest._data.inputs.column import Column
from fastforest._data.inputs.containers import open_container
from fastforest._data.inputs.selection import match_columns
from fastforest._data.inputs.table import as_table
from fastforest._data.levels import find_levels
from fastforest.explain._inputs import column_values

MISSING_LABEL = "(missing)"


class Distinct(NamedTuple):
    values: np.ndarray
    """Ascending, or in an ordered category's order. Times with a zone are objects."""
    holders: np.ndarray
    """A row that has each."""
    positions: np.ndarray
    """Of each row's value; -1 for a gap."""


def find_distinct(
    schema: Schema, X: Any, values: Values, columns: Sequence[int]
) -> Iterator[Distinct]:
    """For each of the model's `columns`. `values` is X as the schema has read it."""
    table = None if schema.takes_plain_arrays else as_table(X)
    places = () if table is None else match_columns(table, schema.names, schema.n_columns, "it")
    for j in columns:
        kind, numbers = schema.kinds[j], column_values(values, j)
        if table is None or kind == "number":
            distinct, positions = find_levels(Column("number", numbers.astype(float)))
        else:
            distinct, positions = find_levels(table.read_column(places[j]))
        holders = np.empty(len(distinct) + 1, np.intp)
        holders[positions] = np.arange(len(positions))
        holders = holders[:-1]
        if kind == "ordered":
            order = np.argsort(numbers[holders], kind="stable")
            distinct, holders = distinct[order], holders[order]
            positions = np.append(np.argsort(order), -1)[positions]
        if distinct.dtype.kind == "M" and len(distinct):
            container = open_container(X)
            if getattr(container.cells(places[j], holders[:1])[0], "tzinfo", None):
                distinct = np.array(container.cells(places[j], holders), object)
        yield Distinct(distinct, holders, positions)
