"""Groups of trees that are grown together, on a table of just the rows that they draw."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from fastforest._core.sampling.sampler import Sampler
from fastforest._core.threads import map_on_threads, spans
from fastforest._core.training.dataset import TrainingSpec
from fastforest._core.training.encoded import EncodedData
from fastforest._data import Columns, Values, n_rows, take_rows
from fastforest._streaming.summary import Batch, DatasetSummary

GROUP_BYTES = 1 << 29
"""The default for a group's rows. Joining and coding them takes about as much again, twice."""


class Piece(NamedTuple):
    """The rows that one batch gives to one group."""

    values: Values
    targets: np.ndarray


def group_trees(spec: TrainingSpec, most_rows: float, n_threads: int) -> list[list[int]]:
    """Groups the seeds so that a group expects to draw at most `most_rows` distinct rows."""
    sampler, size = spec.sampler, len(spec.seeds)
    if most_rows < sampler.n_rows:
        # k draws from n rows miss a share exp(-k / n) of them.
        draws = -math.log1p(-most_rows / sampler.n_rows) * sampler.n_rows
        size = int(draws / sampler.rows_per_bag)
        if size > n_threads and size < len(spec.seeds):
            size -= size % n_threads
    return [spec.seeds[start:stop] for start, stop in spans(len(spec.seeds), max(1, size))]


def drawn_rows(sampler: Sampler, seeds: Sequence[int], n_threads: int = 1) -> np.ndarray:
    """The rows in any of these bags, ascending, found in memory that follows the fewer."""
    if 4 * sampler.rows_per_bag * len(seeds) < sampler.n_rows:
        rows = np.concatenate(map_on_threads(lambda seed: sampler.draw(seed)[0], seeds, n_threads))
        rows.sort()
        return rows[np.append(True, rows[1:] != rows[:-1])]
    is_drawn = np.zeros(sampler.n_rows, bool)
    map_on_threads(lambda seed: is_drawn.put(sampler.draw(seed)[0], True), seeds, n_threads)
    return np.flatnonzero(is_drawn).astype(np.int32)


def cut_pieces(
    summary: DatasetSummary, index: int, batch: Batch, rows_by_group: Sequence[np.ndarray]
) -> list[Piece | None]:
    """Copies each group's rows out of one batch; None for a group that has none there."""
    ends = np.array(summary.span(index), np.int32)
    wanted = [rows[slice(*rows.searchsorted(ends))] - ends[0] for rows in rows_by_group]
    if not any(map(len, wanted)):
        return [None] * len(wanted)
    values, targets = summary.read(index, batch)
    return [
        Piece(take_rows(values, rows), targets.take(rows, 0)) if len(rows) else None
        for rows in wanted
    ]


@dataclass(frozen=True, eq=False)
class GroupSampler(Sampler):
    """Draws from the whole table, and gives the rows' places among those that the group holds."""

    whole: Sampler = field(kw_only=True)
    rows: np.ndarray = field(kw_only=True)

    @property
    def rows_per_bag(self) -> int:
        return self.whole.rows_per_bag

    def draw(self, seed: int) -> tuple[np.ndarray, np.ndarray]:
        rows, draws = self.whole.draw(seed)
        return self.rows.searchsorted(rows).astype(np.int32), draws


def join_pieces(
    summary: DatasetSummary, spec: TrainingSpec, rows: np.ndarray, pieces: Sequence[Piece | None]
) -> tuple[EncodedData, TrainingSpec]:
    """The group's table, and the spec as it applies to that table."""
    values, targets = zip(*(piece for piece in pieces if piece is not None), strict=True)
    encoded = EncodedData(_stack(values), summary.schema.n_codes, np.concatenate(targets))
    whole = spec.sampler
    sampler = GroupSampler(whole.n_rows, whole.n_draws, whole=whole, rows=rows)
    weights = None if spec.weights is None else spec.weights.take(rows)
    return encoded, spec._replace(sampler=sampler, weights=weights)


def _stack(parts: Sequence[Any]) -> Values:
    """Batches of one table may differ in form and type, as when only some have gaps."""
    if any(map(sparse.issparse, parts)):
        if not all(map(sparse.issparse, parts)):
            raise ValueError("X is sparse in some parts and dense in others. Use one form.")
        return sparse.vstack(parts, format="csc")
    if all(isinstance(part, np.ndarray) for part in parts):
        return np.concatenate(parts)
    tables = [part if isinstance(part, Columns) else Columns(list(part.T), {}) for part in parts]
    arrays = [np.concatenate(column) for column in zip(*(t.arrays for t in tables), strict=True)]
    residuals = {
        j: np.concatenate([table.residuals.get(j, np.zeros(n_rows(table))) for table in tables])
        for j in set().union(*(table.residuals for table in tables))
    }
    return Columns(arrays, residuals)
