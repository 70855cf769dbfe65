"""Columns of text: tidying cells, and matching them with a model's levels."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fastforest.cli.messages import quoted

Cells = Any
"""A pyarrow Array or ChunkedArray."""
Readings = dict[Any, Cells]
"""A column's values under each spelling that fits all of its cells: one, or more if in doubt."""
MARKERS = (
    *("na", "n/a", "n.a.", "nan", "nat", "<na>", "null", "\\n", "?", "#n/a"),
    *("#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!"),
)
"""What programs write for no value, in lower case."""
GAPS = (*MARKERS, "", "none", "missing", "-", "--", "\u2013", "\u2014", ".")
"""These mean no value among numbers or dates, but may well be levels."""
QUOTED = r"""^(?:"([^"]+)"|'([^']+)')$"""
"""Quotes that the parser leaves: single ones, and those after a space."""
MOST_WORDS = 10_000
"""A column of more levels holds identifiers, in which letter case may matter."""


class CellError(ValueError):
    """Its arguments are a cell's position and its fault."""


def require(cells: Cells, *masks: Cells, fault: str) -> None:
    """Raises at the first filled cell that is false in the truest of the masks."""
    best = max(masks, key=lambda mask: pc.sum(mask, min_count=0).as_py())
    if (row := pc.index(pc.or_(best, cells.is_null()), False).as_py()) >= 0:
        raise CellError(row, fault)


def as_level(text: str, missing: Sequence[str] = ()) -> str | None:
    """Without padding or quotes, and with one spelling of each accent."""
    text = unicodedata.normalize("NFC", text.strip())
    text = re.sub(QUOTED, r"\1\2", text) if text.endswith(("'", '"')) else text
    return text if text and text not in missing else None


def fold(text: str) -> str:
    """What is left of a name or level without its letter case and closing "." or ".0"."""
    text = unicodedata.normalize("NFKC", as_level(text) or "")
    return text.casefold().removesuffix(".0").rstrip(".")


def group_by_fold(texts: Iterable[str]) -> dict[str, list[str]]:
    groups: dict[str, list[str]] = {}
    for text in texts:
        groups.setdefault(fold(text), []).append(text)
    return groups


def is_text(cells: Cells) -> bool:
    return cells.type in (pa.string(), pa.large_string())


def is_number(cells: Cells) -> bool:
    return str(cells.type).startswith(("int", "uint", "halffloat", "float", "double", "decimal"))


def as_floats(cells: Cells, name: str) -> np.ndarray:
    """NaN where there is no value."""
    if pa.types.is_temporal(cells.type) or pa.types.is_nested(cells.type):
        raise ValueError(f"Column {quoted(name)} holds {cells.type}. Convert it to numbers.")
    return np.asarray(cells.cast(pa.float64(), safe=False))


def is_size(numbers: np.ndarray) -> np.ndarray:
    return np.isfinite(numbers) & (numbers >= 0)


def fits(cells: Cells, pattern: str) -> Cells:
    """Whether the whole of each cell matches; null where it is."""
    return pc.match_substring_regex(cells, f"^(?:{pattern})$")


def all_fit(cells: Cells, pattern: str) -> bool:
    """A few cells go first, since a kernel that fails on a column still goes through all of it."""
    return all(pc.all(fits(part, pattern), min_count=0).as_py() for part in (cells[:64], cells))


def cast_all(cells: Cells, dtype: pa.DataType) -> Cells | None:
    """None unless every cell converts."""
    try:
        cells[:64].cast(dtype)
        return cells.cast(dtype)
    except pa.ArrowInvalid:
        return None


def blank(cells: Cells, where: Cells) -> Cells:
    return pc.if_else(where, None, cells) if pc.any(where).as_py() else cells


def without_gaps(cells: Cells, missing: Sequence[str] = ()) -> Cells:
    """Numbers or dates, without padding or quotes, and null where a cell says that it has none."""
    cells = pc.utf8_trim_whitespace(cells)
    if any(pc.any(pc.ends_with(cells, quote)).as_py() for quote in "'\""):
        cells = pc.replace_substring_regex(cells, QUOTED, r"\1\2")
    gaps = pc.ascii_lower(pa.array([*GAPS, *missing], cells.type))
    return blank(cells, pc.is_in(pc.ascii_lower(cells), gaps))


def respell(cells: Cells, change: Callable[[str], str | None]) -> Cells:
    """Asks once about each different value."""
    values = pc.unique(cells).drop_null()
    changed = pa.array(map(change, values.to_pylist()), cells.type)
    return cells if changed.equals(values) else changed.take(pc.index_in(cells, values))


def rarer_spellings(cells: Cells) -> dict[str, str]:
    """Each value that folds to the same as a commoner one, and that one."""
    values, counts = pc.value_counts(cells.drop_null()).flatten()
    ranked = values.take(pc.array_sort_indices(counts, order="descending")).to_pylist()
    return {rare: usual for usual, *rarer in group_by_fold(ranked).values() for rare in rarer}


def merge_spellings(cells: Cells) -> Cells:
    usual = rarer_spellings(cells)
    return respell(cells, lambda cell: usual.get(cell, cell))


def level_matcher(levels: Sequence[str], missing: Sequence[str]) -> Callable[[Cells], Cells]:
    """A cell that is none of a model's levels takes the spelling of the only one it resembles."""
    known = set(levels) - set(missing)
    by_fold = group_by_fold(levels if len(levels) <= MOST_WORDS else ())

    def nearest(cell: str) -> str | None:
        if (text := cell if cell in known else as_level(cell, missing)) is None or text in known:
            return text
        if len(alike := by_fold.get(fold(text), [])) == 1:
            return alike[0]
        return None if not alike and text.lower() in MARKERS else text

    return lambda cells: respell(cells if is_text(cells) else cells.cast(pa.string()), nearest)
