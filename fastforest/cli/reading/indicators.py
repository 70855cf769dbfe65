"""Columns that say yes or no: whether there was an event, or a treatment."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fastforest.cli.messages import listed, quoted
from fastforest.cli.options import Labels
from fastforest.cli.reading import text
from fastforest.cli.reading.text import Cells

YES, NO = ("1", "true", "t", "yes", "y"), ("0", "false", "f", "no", "n")


class Role(NamedTuple):
    """What a column is for, and the flags that name its labels."""

    noun: str
    yes_flag: str
    no_flag: str
    opposites: str = "$^"
    """In a column with such a name, 1 is as likely to mean no."""


EVENT = Role("an event", "--event-value", "--censored-value", "cens|alive|surviv")
TREATMENT = Role("treated", "--treated-value", "--control-value", "control|placebo|untreated")
OUTCOME = Role("1", "--target-value", "--target-zero")


class Indicator:
    """Collects a column's cells, in any number of batches, and then says what each means."""

    def __init__(self, name: str, role: Role, labels: Labels, missing: Sequence[str]) -> None:
        self.name, self._role, self._missing = name, role, missing
        self.labels = labels
        """After `decode`, those that another file must keep to."""
        self._codes: dict[str, int] = {}
        self._written: list[str] = []

    def encode(self, cells: Cells) -> np.ndarray:
        """A code for each label, whatever its letter case; -1 for no value."""
        cells = cells.cast(pa.large_string())
        values = pc.unique(cells)
        codes = np.array([self._code(cell) for cell in values.to_pylist()], np.int32)
        return codes[np.asarray(pc.index_in(cells, values))]

    def _code(self, cell: str | None) -> int:
        label = cell and text.as_level(cell, self._missing)
        if not label or label.lower() in text.MARKERS:
            return -1
        if _key(label) not in self._codes:
            self._codes[_key(label)] = len(self._written)
            self._written.append(label)
        return self._codes[_key(label)]

    def decode(self, codes: np.ndarray) -> np.ndarray:
        """1, 0 or NaN for each row."""
        keys, subject, role = list(self._codes), f"Column {quoted(self.name)}", self._role
        present = np.flatnonzero(np.bincount(codes[codes >= 0], minlength=len(keys)))
        found = {keys[code]: self._written[code] for code in present}
        if not found:
            raise ValueError(f"{subject} has no values.")
        if len(found) == 1 and (codes < 0).any():
            raise ValueError(
                f"{subject} holds only {listed([*found.values()])} and cells without a value, "
                "which may mean the opposite or that it is unknown. Fill them in."
            )
        if any(self.labels):
            self.labels = self._completed(self.labels, found)
        elif not found.keys() <= {*YES, *NO} or re.search(role.opposites, self.name.lower()):
            raise ValueError(
                f"{subject} holds {listed([*found.values()])}. Say which means {role.noun}, with "
                f"{role.yes_flag}."
            )
        yes = {*map(_key, self.labels.yes)} if any(self.labels) else YES
        return np.array([*(key in yes for key in keys), np.nan])[codes]

    def _completed(self, labels: Labels, found: dict[str, str]) -> Labels:
        """If only one side is named, the column's one other label is the other side."""
        subject, role = f"Column {quoted(self.name)}", self._role
        yes, no = ({*map(_key, side)} for side in labels)
        if both := yes & no:
            raise ValueError(f"{quoted(min(both))} is both {role.yes_flag} and {role.no_flag}.")
        rest = [label for key, label in found.items() if key not in yes | no]
        if not all(labels) and len(rest) == len(found):
            raise ValueError(
                f"{subject} holds {listed(rest)}, and not {listed([*labels.yes, *labels.no])}. "
                f"Check {role.yes_flag if yes else role.no_flag}."
            )
        if len(rest) > (not all(labels)):
            raise ValueError(
                f"{subject} also holds {listed(rest)}. Name each with {role.yes_flag} or "
                f"{role.no_flag}, or with --missing to leave out its rows."
            )
        return Labels(labels.yes or rest, labels.no or rest)


def _key(label: str) -> str:
    """A whole number is the same label with any decimal mark."""
    return text.fold(re.sub(r"^(-?\d+)[.,]00?$", r"\1", label.strip()))
