"""Columns of text: tidying cells, and matching them with a model's levels."""

import unicodedata
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

Cells = Any
"""A pyarrow Array or ChunkedArray."""

MARKERS = (
    *("na", "n/a", "n.a.", "nan", "nat", "<na>", "null", "\\n", "?", "#n/a"),
    *("#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!"),
)
"""What programs write for no value, in lower case."""
GAPS = (*MARKERS, "none", "missing", "-", "--", "\u2013", "\u2014", ".")
"""These mean no value among numbers or dates, but may well be levels."""
MOST_WORDS = 10_000
"""A column of more levels holds identifiers, in which letter case may matter."""
PROBE_CELLS = 64
"""Tried first, since a kernel that fails on a column still goes through all of it."""


def fold(text: str) -> str:
    """What is left of a name or level without its letter case, padding and closing "." or ".0"."""
    return unicodedata.normalize("NFKC", text).casefold().strip().removesuffix(".0").rstrip(".")


def group_by_fold(texts: Iterable[str]) -> dict[str, list[str]]:
    groups: dict[str, list[str]] = {}
    for text in texts:
        groups.setdefault(fold(text), []).append(text)
    return groups


def is_text(cells: Cells) -> bool:
    return cells.type in (pa.string(), pa.large_string())


def fits(cells: Cells, pattern: str) -> Cells:
    """Whether the whole of each cell matches; null where it is."""
    return pc.match_substring_regex(cells, f"^(?:{pattern})$")


def all_fit(cells: Cells, pattern: str) -> bool:
    parts = cells[:PROBE_CELLS], cells
    return all(pc.all(fits(part, pattern), min_count=0).as_py() for part in parts)


def cast_all(cells: Cells, dtype: pa.DataType) -> Cells | None:
    """None unless every cell converts."""
    try:
        cells[:PROBE_CELLS].cast(dtype)
        return cells.cast(dtype)
    except pa.ArrowInvalid:
        return None


def blank(cells: Cells, where: Cells) -> Cells:
    return pc.if_else(where, None, cells) if pc.any(where).as_py() else cells


def among(cells: Cells, values: Collection[str]) -> Cells:
    return pc.is_in(cells, pa.array(values, cells.type))


def tidy(cells: Cells, missing: Sequence[str] = ()) -> Cells:
    """Without padding, and null for empty cells and those in `missing`."""
    cells = pc.utf8_trim_whitespace(cells)
    return blank(cells, among(cells, ["", *missing]))


def without_gaps(cells: Cells) -> Cells:
    cells = tidy(cells)
    return blank(cells, among(pc.ascii_lower(cells), GAPS))


def normalize(cells: Cells, form: Any) -> Cells:
    """One spelling of each accent. pyarrow's own kernel leaves accents decomposed."""
    unusual = pc.unique(cells.filter(pc.invert(pc.string_is_ascii(cells)))).to_pylist()
    return respell(cells, {text: unicodedata.normalize(form, text) for text in unusual})


def respell(cells: Cells, spellings: Mapping[str, str | None]) -> Cells:
    changes = {old: new for old, new in spellings.items() if old != new}
    if not changes:
        return cells
    positions = pc.index_in(cells, pa.array(changes.keys(), cells.type))
    replaced = pa.array(changes.values(), cells.type).take(positions)
    return pc.if_else(positions.is_valid(), replaced, cells)


def rarer_spellings(cells: Cells) -> dict[str, str]:
    """Each value that folds to the same as a commoner one, and that one."""
    values, counts = pc.value_counts(cells.drop_null()).flatten()
    ranked = values.take(pc.array_sort_indices(counts, order="descending")).to_pylist()
    return {rare: usual for usual, *rarer in group_by_fold(ranked).values() for rare in rarer}


class Vocabulary:
    """The levels of one of a model's columns, and a tally of the cells that are none of them."""

    def __init__(self, levels: Sequence[str]) -> None:
        self._levels = set(levels)
        self._by_fold = group_by_fold(levels if len(levels) <= MOST_WORDS else ())
        self.n_unseen, self.example = 0, ""

    def match(self, cells: Cells, missing: Sequence[str]) -> Cells:
        """A cell that is no level takes the spelling of the only one that it resembles."""
        spellings: dict[str, str | None] = {}
        values, counts = pc.value_counts(cells.drop_null()).flatten()
        for value, count in zip(values.to_pylist(), counts.to_pylist(), strict=True):
            if value in self._levels and value not in missing:
                continue
            text = unicodedata.normalize("NFC", value.strip())
            alike = [text] if text in self._levels else self._by_fold.get(fold(text), [])
            if not text or text in missing or (not alike and text.lower() in MARKERS):
                spellings[value] = None
            elif len(alike) == 1:
                spellings[value] = alike[0]
            else:
                self.n_unseen, self.example = self.n_unseen + count, self.example or value
        return respell(cells, spellings)
