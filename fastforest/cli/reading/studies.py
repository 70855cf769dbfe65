"""Reads training data that has more than a target: an event, or a treatment."""

from argparse import Namespace
from collections.abc import Callable

import numpy as np
import pyarrow as pa

from fastforest.cli.messages import counted, listed, quoted
from fastforest.cli.options import Labels
from fastforest.cli.reading import text
from fastforest.cli.reading.indicators import EVENT, OUTCOME, TREATMENT, Indicator, Role
from fastforest.cli.reading.source import ROW, Source
from fastforest.cli.reading.training import Request, Rows, TrainingFile

MOST_ARMS = 5
"""So few whole numbers, with a 1 among them, may be codes for a trial's arms and not doses."""


class StudyFile(TrainingFile):
    """Each subclass reads its columns as numbers, with NaN in a row that is to be left out."""

    def read(self) -> Rows:
        self._table, values = self._read_values()
        self.task, columns = str(self._request.task), self._read_columns(values)
        is_kept = np.ones(len(values), bool)
        for name, numbers in columns.items():
            if count := np.count_nonzero(is_kept & np.isnan(numbers)):
                self._left_out.append(f"{counted(int(count), 'row')} without {quoted(name)}")
            is_kept &= ~np.isnan(numbers)
        self.n_rows = int(is_kept.sum())
        if not self.n_rows:
            raise ValueError(f"{self._source.label} has no row with {listed([*columns])}.")
        rows = self._rows(values if is_kept.all() else values.filter(is_kept), self.features)
        return self._completed(rows, {name: each[is_kept] for name, each in columns.items()})

    def _read_columns(self, values: pa.Table) -> dict[str, np.ndarray]:
        raise NotImplementedError

    def _completed(self, rows: Rows, columns: dict[str, np.ndarray]) -> Rows:
        raise NotImplementedError

    def _numbers(
        self, values: pa.Table, name: str, need: str, holds: Callable[[np.ndarray], np.ndarray]
    ) -> np.ndarray:
        numbers = text.as_floats(values[name], name)
        is_bad = ~(np.isnan(numbers) | holds(numbers))
        self._source.refuse_rows(name, is_bad, self._table[ROW], need)
        return numbers


class SurvivalFile(StudyFile):
    event: str

    def __init__(self, source: Source, request: Request, options: Namespace) -> None:
        self.event = source.find(options.event, "--event")
        self.event_labels = Labels(options.event_value, options.censored_value)
        super().__init__(source, request, {"--event": self.event})
        self._contents |= {self.target: "number", self.event: "text"}

    def _read_columns(self, values: pa.Table) -> dict[str, np.ndarray]:
        times = self._numbers(values, self.target, "finite and not negative", text.is_size)
        indicator = Indicator(self.event, EVENT, self.event_labels, self._source.flags.missing)
        events = indicator.decode(indicator.encode(values[self.event]))
        self.event_labels = indicator.labels
        return {self.target: times, self.event: events}

    def _completed(self, rows: Rows, columns: dict[str, np.ndarray]) -> Rows:
        events = columns[self.event] == 1
        if not events.any():
            raise ValueError(f"Column {quoted(self.event)} has no event. Check --event.")
        self.reason = f"{counted(int(events.sum()), 'event')} in {quoted(self.event)}"
        return rows._replace(y=pa.table({self.event: events, self.target: columns[self.target]}))


class CausalFile(StudyFile):
    treatment: str

    def __init__(self, source: Source, request: Request, options: Namespace) -> None:
        self.treatment = source.find(options.treatment, "--treatment")
        roles, self._propensity = {"--treatment": self.treatment}, _number(options.propensity)
        if options.propensity and (self._propensity is None or source.matches(options.propensity)):
            roles["--propensity"] = source.find(options.propensity, "--propensity")
        super().__init__(source, request, roles)
        self._known = roles.get("--propensity", "")
        if self._known:
            self._contents[self._known] = "number"
        self._labels = {
            self.target: Labels(options.target_value, options.target_zero),
            self.treatment: Labels(options.treated_value, options.control_value),
        }
        self._contents |= {name: "text" for name, labels in self._labels.items() if any(labels)}

    def _read_columns(self, values: pa.Table) -> dict[str, np.ndarray]:
        columns = {
            name: self._amounts(values, name, role)
            for name, role in ((self.target, OUTCOME), (self.treatment, TREATMENT))
        }
        if self._known and _is_binary(columns[self.treatment]):
            need = "above 0 and below 1"
            columns[self._known] = self._numbers(values, self._known, need, _is_chance)
        elif self._known:
            columns[self._known] = self._numbers(values, self._known, "finite", np.isfinite)
        return columns

    def _amounts(self, values: pa.Table, name: str, role: Role) -> np.ndarray:
        """Numbers as they are, and labels as 1 and 0."""
        indicator = Indicator(name, role, self._labels[name], self._source.flags.missing)
        if text.is_number(values[name]) and not any(self._labels[name]):
            numbers = self._numbers(values, name, "finite", np.isfinite)
            if role is TREATMENT:  # among doses, "none" or "-" is as likely to be 0 as unknown
                is_word = np.isnan(numbers)
                is_word[is_word] = indicator.encode(self._table[name].filter(is_word)) >= 0
                need = "a number, or be named in --missing"
                self._source.refuse_rows(name, is_word, self._table[ROW], need)
            if name in self._numeric:
                return numbers
            if not _is_binary(numbers):
                if role is TREATMENT:
                    _refuse_codes(name, numbers)
                return numbers
        return indicator.decode(indicator.encode(values[name]))

    def _completed(self, rows: Rows, columns: dict[str, np.ndarray]) -> Rows:
        treatment, name = columns[self.treatment], quoted(self.treatment)
        if np.ptp(treatment) == 0:
            raise ValueError(f"Column {name} is the same in every row, so it shows no effect.")
        self.reason = f"per unit of {name}"
        if _is_binary(treatment):
            self.reason = f"{counted(int(treatment.sum()), 'treated row')} in {name}"
        propensity = columns[self._known] if self._known else self._propensity
        return rows._replace(y=columns[self.target], treatment=treatment, propensity=propensity)


def _is_chance(numbers: np.ndarray) -> np.ndarray:
    return (numbers > 0) & (numbers < 1)


def _is_binary(numbers: np.ndarray) -> bool:
    return bool(((numbers == 0) | (numbers == 1) | np.isnan(numbers)).all())


def _number(given: str | None) -> float | None:
    try:
        return float(given or "")
    except ValueError:
        return None


def _refuse_codes(name: str, numbers: np.ndarray) -> None:
    values = np.unique(numbers[~np.isnan(numbers)])
    if len(values) <= MOST_ARMS and 1 in values and (values == values.round()).all():
        raise ValueError(
            f"Column {quoted(name)} holds {listed([f'{value:g}' for value in values])}. If they "
            f"are codes, say which is treated with --treated-value. If they are doses, pass "
            f"--numeric {quoted(name)}."
        )
