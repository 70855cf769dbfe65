"""The first pass: counts the rows, and agrees on columns, levels and classes."""

import warnings
import zlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from fastforest._core.training.coding import fingerprint
from fastforest._data import (
    MAX_CLASSES,
    Columns,
    Schema,
    Values,
    read_labels,
    read_targets,
    take_rows,
)
from fastforest._data.limits import check_shape
from fastforest._data.targets import one_for_each_row, read_numbers

SCHEMAS_AT_ONCE = 16
"""Joining after every batch would sort all the levels found so far once a batch."""
TARGET_BYTES = 8
HASHED_ROWS = 4096
"""Of each batch: enough for a warm start to tell other data. Hashing all would double a pass."""


class Batch(NamedTuple):
    X: Any
    y: Any
    sample_weight: Any = None
    groups: Any = None


def count_rows(data: Any) -> int:
    return data.shape[0] if hasattr(data, "shape") and data.shape else len(data)


class BatchSummary(NamedTuple):
    """What one batch holds. `targets` are its own class codes or numbers, kept only if needed."""

    n_rows: int
    n_bytes: int
    schema: Schema | None
    distinct: list[np.ndarray]
    """For each output: its classes, or its least and greatest value."""
    fingerprint: int
    checksum: int | None
    targets: np.ndarray | None
    weights: np.ndarray | None
    groups: np.ndarray | None


@dataclass(frozen=True)
class Summarizer:
    """Looks at one batch, in any process."""

    of_classes: bool
    categorical_features: Any
    keeps_targets: bool
    like: Schema | None

    def __call__(self, batch: Batch) -> BatchSummary | None:
        if count_rows(batch.X) == 0 and count_rows(batch.y) == 0:
            return None
        schema, values = Schema.infer(batch.X, self.categorical_features, self.like, keep_rare=True)
        n_rows = count_rows(batch.X)
        classes, targets = _read_outputs(batch.y, n_rows, self.of_classes)
        weights = groups = None
        if batch.sample_weight is not None:  # checked once joined: a batch may be all zero
            table = one_for_each_row(batch.sample_weight, n_rows, "sample_weight")
            weights = read_numbers(table, "sample_weight").flatten()
        if batch.groups is not None:
            one_for_each_row(batch.groups, n_rows, "groups")
            groups = np.array(batch.groups)
        by_row = self.keeps_targets or weights is not None or groups is not None
        return BatchSummary(
            n_rows,
            count_bytes(values) + TARGET_BYTES * targets.size,
            schema,
            classes or list(np.stack([targets.min(axis=0), targets.max(axis=0)], axis=1)),
            fingerprint(take_rows(values, slice(HASHED_ROWS)), targets[:HASHED_ROWS], 1),
            zlib.crc32(targets.data) if by_row else None,
            targets.copy() if self.keeps_targets else None,
            weights,
            groups,
        )


def _read_outputs(y: Any, n_rows: int, of_classes: bool) -> tuple[list[np.ndarray], np.ndarray]:
    if not of_classes:
        return [], read_targets(y, n_rows, warn_on_column=False)
    with warnings.catch_warnings():  # many classes in one short batch say nothing of the whole
        warnings.filterwarnings("ignore", "The number of unique classes")
        return read_labels(y, n_rows, warn_on_column=False)


def count_bytes(values: Values) -> int:
    if isinstance(values, Columns):
        return sum(array.nbytes for array in (*values.arrays, *values.residuals.values()))
    if isinstance(values, np.ndarray):
        return values.nbytes
    return values.data.nbytes + values.indices.nbytes


def _join_schemas(schemas: Sequence[Schema]) -> Schema:
    try:
        return Schema.union(schemas)[0]
    except ValueError as error:
        raise ValueError(f"The parts of X disagree, as models of each would. {error}") from None


def _join_classes(parts: Sequence[np.ndarray]) -> np.ndarray:
    kinds = {(isinstance(part[0], str), part.dtype.kind in "mM") for part in parts}
    if len(kinds) > 1:
        raise ValueError("y holds different types of label in different parts. Give it one type.")
    return np.unique(np.concatenate(parts))


@dataclass(frozen=True, eq=False)
class DatasetSummary:
    """What all the batches hold together, and so how to read any one of them."""

    schema: Schema
    classes: list[np.ndarray] | None
    n_outputs: int
    starts: np.ndarray
    """The first row of each batch, and then the number of rows."""
    row_bytes: float
    checksums: list[int | None]
    """Of each batch's targets, where something is kept row by row and so the order matters."""

    @property
    def n_rows(self) -> int:
        return int(self.starts[-1])

    def span(self, index: int) -> tuple[int, int]:
        if index >= len(self.checksums):
            raise changed_error()
        return int(self.starts[index]), int(self.starts[index + 1])

    def read(self, index: int, batch: Batch) -> tuple[Values, np.ndarray]:
        """The values and targets of a batch that is not empty, in the agreed codes."""
        start, stop = self.span(index)
        if count_rows(batch.X) != stop - start:
            raise changed_error()
        classes, targets = _read_outputs(batch.y, stop - start, self.classes is not None)
        if self.checksums[index] is not None and self.checksums[index] != zlib.crc32(targets.data):
            raise changed_error()
        values = self.schema.read(batch.X, "The forest", is_training=True)
        return values, self.recode(classes, targets)

    def recode(self, own_classes: list[np.ndarray], targets: np.ndarray) -> np.ndarray:
        """Turns one batch's class codes into those of all, in place."""
        for output, classes in enumerate(self.classes or ()):
            own = own_classes[output]
            if not np.array_equal(own, classes):
                codes = classes.searchsorted(own)
                if not np.array_equal(classes.take(codes, mode="clip"), own):
                    raise changed_error()
                targets[:, output] = codes.take(targets[:, output])
        return targets


def changed_error() -> ValueError:
    return ValueError(
        "The data changed between two passes over it. It must give the same rows in the same "
        "order each time: write it to files, or persist it, before the fit."
    )


def join_summaries(
    summarizer: Summarizer, each_batch: Iterable[BatchSummary | None]
) -> tuple[DatasetSummary, list[BatchSummary]]:
    """The summary, and the part of the batches that are not empty."""
    schemas: list[Schema] = []
    found, counts, checksums = [], [0], []
    for part in each_batch:
        counts.append(0 if part is None else part.n_rows)
        checksums.append(None if part is None else part.checksum)
        if part is not None and part.schema is not None:
            schemas.append(part.schema)
            found.append(part._replace(schema=None))
        if len(schemas) == SCHEMAS_AT_ONCE:
            schemas = [_join_schemas(schemas)]
    if not found:
        raise ValueError("X has 0 rows in all its parts, while a minimum of 1 is required.")
    schema = _join_schemas(schemas).without_rare_levels()[0]
    if summarizer.like is not None:
        schema = _join_schemas([summarizer.like, schema])
    check_shape((sum(counts), schema.n_columns))
    if len(widths := {len(part.distinct) for part in found}) > 1:
        raise ValueError(f"y has {min(widths)} columns in one part and {max(widths)} in another.")
    classes = None
    if summarizer.of_classes:
        by_output = zip(*(part.distinct for part in found), strict=True)
        classes = [_join_classes(parts) for parts in by_output]
        if (n_classes := sum(map(len, classes))) > MAX_CLASSES:
            raise ValueError(f"y has {n_classes:,} classes, and the limit is {MAX_CLASSES:,}.")
    row_bytes = sum(part.n_bytes for part in found) / sum(counts)
    return DatasetSummary(
        schema, classes, widths.pop(), np.cumsum(counts), row_bytes, checksums
    ), found
