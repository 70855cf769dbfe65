"""Numbers as people write them: 1234.5, 1.234,5, $1,234.50, (12), 5 kg, TRUE."""

import pyarrow as pa
import pyarrow.compute as pc

from fastforest.cli.options import Flags, Spelling
from fastforest.cli.reading.text import (
    Cells,
    Readings,
    all_fit,
    cast_all,
    fits,
    require,
    without_gaps,
)

MARKS = {"point": (".", ","), "comma": (",", ".")}
"""The decimal mark and the thousands separator."""
PATTERNS = {
    convention: rf"[-+]?(?:(?:(?:\d+|[1-9]\d{{0,2}}(?:[{thousands} '\x{{2019}}]\d{{3}})+"
    + r"|[1-9]\d?(?:,\d\d)+,\d{3}" * (thousands == ",")  # lakhs
    + rf")(?:[{decimal}]\d*)?|[{decimal}]\d+)(?:[eE][-+]?\d+)?|(?i:inf|infinity))"
    for convention, (decimal, thousands) in MARKS.items()
}
DIGITS = "(?:{point}|{comma})".format(**PATTERNS)
CURRENCY = r"[A-Z]{0,2}\p{Sc}"
BOOLEAN = "(?i:true|false)"
AMOUNT = (
    rf"^(?P<sign>[-+(]?)(?P<before>{CURRENCY}|[A-Z]{{3}} |) *(?P<inner>\(?)(?P<digits>{DIGITS}) ?"
    r"(?P<after>%|\p{Sc}|[\pL°][\pL/°]*[23]?|)(?P<closing>[-)]?)$"
)


def read_numbers(cells: Cells, flags: Flags) -> Readings:
    if plain := _read_plain(cells) or _read_plain(cells := without_gaps(cells)):
        return plain
    if all_fit(cells, f"{BOOLEAN}|0|1"):
        return {Spelling(): pc.ascii_lower(cells).cast(pa.bool_())}
    if all_fit(cells, DIGITS):
        return _read_digits(cells, "")
    digits, units = split_units(cells)
    require(cells, digits.is_valid(), fits(cells, BOOLEAN), fault="is not a number")
    unit = next(filter(None, pc.unique(units).to_pylist()), "")
    same = pc.is_in(units, pa.array(spellings_of(unit)))
    require(cells, same, fault=f"is not in {unit}, as others are")
    return _read_digits(digits, unit)


def split_units(cells: Cells) -> tuple[Cells, Cells]:
    """Signed digits, and what stands beside them; null where a cell is no amount."""
    cells = pc.replace_substring(pc.utf8_normalize(cells, "NFKC"), "\u2212", "-")
    cells = pc.replace_substring_regex(cells, r"^(\p{Sc}) *-$", r"\1 0")  # an accountant's zero
    sign, before, inner, digits, after, closing = pc.extract_regex(cells, AMOUNT).flatten()
    nothing = pa.scalar("", cells.type)
    negative = fits(pc.binary_join_element_wise(sign, inner, closing, nothing), r".*[-(].*")
    negated = pc.replace_substring_regex(digits, "^[-+]?", "-", max_replacements=1)
    units = pc.ascii_rtrim_whitespace(pc.binary_join_element_wise(before, after, nothing))
    return pc.if_else(negative, negated, digits), units


def spellings_of(unit: str) -> list[str]:
    """A bare 12 beside $12 is in dollars, but 0.5 beside 50% or 900 beside 2k is not in those."""
    return [unit, ""] if all_fit(pa.array([unit]), CURRENCY) else [unit]


def _read_plain(cells: Cells) -> Readings | None:
    if (whole := cast_all(cells, pa.int64())) is not None:
        return {Spelling(): whole}
    if (values := cast_all(cells, pa.float64())) is None:
        return None
    if all_fit(cells, f"{PATTERNS['comma']}|(?i:nan)"):  # as 1.234 does
        return _read_digits(without_gaps(cells), "")
    return {Spelling("point"): values}


def _read_digits(cells: Cells, unit: str) -> Readings:
    has_marks, readings = not all_fit(cells, "[^.,]*"), {}
    for convention, (decimal, thousands) in MARKS.items():
        if all_fit(cells, PATTERNS[convention]):
            bare = pc.replace_substring_regex(cells, rf"[{thousands} '\x{{2019}}]", "")
            spelling = Spelling(convention * has_marks, has_marks and not bare.equals(cells), unit)
            readings[spelling] = pc.replace_substring(bare, decimal, ".").cast(pa.float64())
    if not readings:
        fitting = (fits(cells, pattern) for pattern in PATTERNS.values())
        require(cells, *fitting, fault="has another decimal mark than the others")
    return readings
