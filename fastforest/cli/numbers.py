"""Numbers as people write them: 1234.5, 1.234,5, $1,234.50, (12), 5 kg, TRUE."""

import pyarrow as pa
import pyarrow.compute as pc

from fastforest.cli.spelling import CellError, Readings, Spelling
from fastforest.cli.text import Cells, all_fit, cast_all, fits, normalize, without_gaps

MARKS = {"point": (".", ","), "comma": (",", ".")}
"""The decimal mark and the thousands separator."""
CURRENCY = r"[A-Z]{0,2}\p{Sc}"
BOOLEAN = "(?i:true|false)"


def _pattern(decimal: str, thousands: str) -> str:
    grouped = rf"[1-9]\d{{0,2}}(?:[{thousands} '\x{{2019}}]\d{{3}})+"
    lakhs = r"|[1-9]\d?(?:,\d\d)+,\d{3}" * (thousands == ",")
    digits = rf"(?:\d+|{grouped}{lakhs})(?:[{decimal}]\d*)?|[{decimal}]\d+"
    return rf"[-+]?(?:(?:{digits})(?:[eE][-+]?\d+)?|(?i:inf|infinity))"


PATTERNS = {convention: _pattern(*marks) for convention, marks in MARKS.items()}
DIGITS = "(?:{point}|{comma})".format(**PATTERNS)
NUMBER = rf"[-+(\x{{2212}}]?(?:{CURRENCY} ?)?{DIGITS}(?: ?[%\p{{Sc}}])?[-)]?"
"""A cell that is surely meant as a number."""
UNIT = r"%|\p{Sc}|[\pL°][\pL/°]*[23]?"
AMOUNT = rf"{NUMBER}(?: ?(?:{UNIT}))?"
PARTS = (
    rf"^(?P<sign>[-+(]?)(?P<before>{CURRENCY}|) ?(?P<digits>{DIGITS}) ?"
    rf"(?P<after>{UNIT}|)(?P<closing>[-)]?)$"
)


def read_numbers(cells: Cells) -> Readings:
    """Raises CellError unless every cell is a number or a gap."""
    if plain := _read_plain(cells):
        return plain
    cells = without_gaps(cells)
    if plain := _read_plain(cells):
        return plain
    if all_fit(cells, f"{BOOLEAN}|0|1"):
        return {Spelling(): pc.ascii_lower(cells).cast(pa.bool_())}
    if all_fit(cells, DIGITS):
        return _read_digits(cells, "")
    return _read_digits(*_take_unit(pc.replace_substring(normalize(cells, "NFKC"), "\u2212", "-")))


def _read_plain(cells: Cells) -> Readings | None:
    if (whole := cast_all(cells, pa.int64())) is not None:
        return {Spelling(): whole}
    if (values := cast_all(cells, pa.float64())) is None:
        return None
    if all_fit(cells, f"{PATTERNS['comma']}|(?i:nan)"):  # as 1.234 does
        return _read_digits(without_gaps(cells), "")
    return {Spelling("point"): values}


def _take_unit(cells: Cells) -> tuple[Cells, str]:
    """Signed digits, and the one unit that stands beside them."""
    parts = pc.extract_regex(cells, PARTS)
    if parts.null_count > cells.null_count:
        booleans = fits(cells, BOOLEAN)
        raise CellError(fits(cells, AMOUNT), booleans, fault="is not a number")
    sign, before, digits, after, closing = parts.flatten()
    units = pc.binary_join_element_wise(before, after, pa.scalar("", cells.type))
    unit = next(filter(None, pc.unique(units).to_pylist()), "")
    # A bare 12 beside $12 is in dollars, but 0.5 beside 50% or 900 beside 2k is not in those.
    may_lack_unit = all_fit(pa.array([unit]), CURRENCY)
    same = pc.or_(pc.equal(units, unit), pc.and_(pc.equal(units, ""), may_lack_unit))
    if not pc.all(same).as_py():
        raise CellError(same, fault=f"is not in {unit}, as others are")
    negative = pc.or_(fits(sign, "[-(]"), pc.equal(closing, "-"))
    negated = pc.replace_substring_regex(digits, "^[-+]?", "-", max_replacements=1)
    return pc.if_else(negative, negated, digits), unit


def _read_digits(cells: Cells, unit: str) -> Readings:
    if not pc.any(pc.match_substring_regex(cells, "[.,]")).as_py():
        return {Spelling(unit=unit): _convert(cells, "point")[0]}
    readings = {}
    for convention, pattern in PATTERNS.items():
        if all_fit(cells, pattern):
            values, has_thousands = _convert(cells, convention)
            readings[Spelling(convention, has_thousands, unit)] = values
    if not readings:
        fitting = (fits(cells, pattern) for pattern in PATTERNS.values())
        raise CellError(*fitting, fault="has another decimal mark than the others")
    return readings


def _convert(cells: Cells, convention: str) -> tuple[Cells, bool]:
    """The values, and whether any had a thousands separator."""
    decimal, thousands = MARKS[convention]
    separators = rf"[{thousands} '\x{{2019}}]"
    if has_thousands := bool(pc.any(pc.match_substring_regex(cells, separators)).as_py()):
        cells = pc.replace_substring_regex(cells, separators, "")
    return pc.replace_substring(cells, decimal, ".").cast(pa.float64()), has_thousands
