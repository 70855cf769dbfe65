"""The target of a survival forest: each row's time, and whether it ended in an event."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from fastforest._core.targets import Target
from fastforest._data.inputs.from_numpy import read_numpy
from fastforest._data.inputs.table import Table, as_table
from fastforest._data.targets import read_numbers
from fastforest._kernels.survival.concordance import count_pairs

OUTCOME = np.dtype([("event", bool), ("time", float)])
EXPECTED = "y must be a structured array or a frame of two columns, the event and the time"


@dataclass(frozen=True, eq=False, kw_only=True)
class Outcomes(Target):
    """A row's one number is its time, with the sign bit set if it is censored."""

    task: ClassVar[str] = "survival"
    score_name: ClassVar[str] = "concordance"
    has_squared_error: ClassVar[bool] = False

    def read(self, y: Any, n_rows: int) -> tuple[Self, np.ndarray]:
        times, events = read_outcomes(y, n_rows)
        return replace(self, n_outputs=1), np.copysign(times, events - 0.5)[:, None]

    @property
    def names(self) -> list[str]:
        return ["risk"]

    def score(self, truth: np.ndarray, values: np.ndarray, weights: np.ndarray | None) -> float:
        return concordance(*times_and_events(truth), values[:, 0], weights)

    def perfect_values(self, truth: np.ndarray) -> np.ndarray:
        return -np.abs(truth)

    def for_metrics(self, truth: np.ndarray) -> np.ndarray:
        outcomes = np.empty(len(truth), OUTCOME)
        outcomes["time"], outcomes["event"] = times_and_events(truth)
        return outcomes


def times_and_events(targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return np.abs(targets[:, 0]), ~np.signbit(targets[:, 0])


def concordance(
    times: np.ndarray, events: np.ndarray, risks: np.ndarray, weights: np.ndarray | None
) -> float:
    """Harrell's index, in which a pair has the product of its weights; NaN if there is no pair."""
    keys = times.view(np.uint64) << 1 | ~events  # times sort as their bits do
    order = np.argsort(keys, stable=weights is not None)[::-1]  # sums of ones have no rounding
    ranks = np.unique(risks, return_inverse=True)[1].astype(np.int64, copy=False)
    weights = np.ones(len(times)) if weights is None else weights / weights.max()
    concordant, comparable = count_pairs(*(a.take(order) for a in (times, events, ranks, weights)))
    return min(concordant / comparable, 1.0) if comparable else np.nan


def read_outcomes(y: Any, n_rows: int) -> tuple[np.ndarray, np.ndarray]:
    """The times and the events. Their columns come in either order, unless both could be events."""
    table = _as_table(y)
    if table.shape[1:] != (2,):
        found = "None" if y is None else f"of shape {table.shape}"
        raise ValueError(f"{EXPECTED}, but it is {found}.")
    labels = [f"y[:, {j}]" if table.names is None else f"y[{table.names[j]!r}]" for j in (0, 1)]
    first, second = (_read_column(table, j, labels[j], n_rows) for j in (0, 1))
    others = [column[(column != 0) & (column != 1)] for column in (first, second)]
    if len(others[0]) and len(others[1]):
        raise ValueError(
            f"{EXPECTED}. An event is True or 1, and a censored row False or 0, but {labels[0]} "
            f"holds {others[0][0]:g} and {labels[1]} holds {others[1][0]:g}. Recode the event, as "
            "in `status == 2`."
        )
    is_bool = [table.read_column(j).values.dtype == bool for j in (0, 1)]
    is_time_first = len(others[0]) > 0 or (is_bool == [False, True])
    times, events = (first, second) if is_time_first else (second, first)
    if times.min() < 0:
        raise ValueError(
            f"{labels[not is_time_first]} has the negative time {times.min():g} in row "
            f"{times.argmin()}. A time counts from the row's own start: correct or drop such rows."
        )
    return np.abs(times), events == 1


def _as_table(y: Any) -> Table:
    if isinstance(y, np.ndarray) and y.ndim == 1 and (names := y.dtype.names):
        return Table((len(y), len(names)), lambda j: read_numpy(y[names[j]]), names)
    return as_table(y)


def _read_column(table: Table, position: int, label: str, n_rows: int) -> np.ndarray:
    if table.shape[0] != n_rows:
        raise ValueError(f"y has {table.shape[0]:,} rows, but X has {n_rows:,}. Pass one for each.")
    values = read_numbers(Table((n_rows,), lambda _: table.read_column(position)), label)[:, 0]
    if len(unknown := np.flatnonzero(~np.isfinite(values))):
        raise ValueError(
            f"{label} holds {values[unknown[0]]} in row {unknown[0]}. A row without an event needs "
            "the time at which it was last seen: fill that in, or drop the row."
        )
    return values
