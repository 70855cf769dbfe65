"""Decides what a column of text holds."""

import pyarrow as pa
import pyarrow.compute as pc

from fastforest.cli.options import Flags
from fastforest.cli.reading.numbers import BOOLEAN, CURRENCY, split_units
from fastforest.cli.reading.text import Cells, all_fit, cast_all, fits, without_gaps
from fastforest.cli.reading.times import DATE, DURATION, MICROSECONDS, MONTH, read_day

SURE_SHARE = 0.9
"""If over this share of the cells are numbers or dates, the others are faults and not levels."""
FEW_WORDS, MANY_VALUES = 3, 10
"""Likewise where a few words, however common, stand among many different numbers or dates."""
SAMPLE_CELLS = 2_000
"""Spread over the column. Every cell is then held to the kind that these show."""
LOOKALIKE = (
    rf"(?:{CURRENCY}|\pL{{1,3}}\.? )?\PL*\d\PL*(?:\pL+\PL*(?:\pL{{1,3}}\PL*)?)?"
    rf"|\D{{1,9}}\d[\d.,' ]*[.,]\d+\D{{0,4}}|.{{0,30}}\b(?:19|20)\d\d\b.{{0,20}}"
    rf"|{MONTH}(?i:r?uary|ch|il|e|y|ust|t|t?ember|ober)?\W+\d+"
)
"""Digits with a word or two, or with a year or month: a person would see a number or a date."""


def infer_content(cells: Cells, flags: Flags) -> tuple[str, str | None]:
    """The library's word for it, and of text that looks like numbers or dates, a cell to show."""
    sample = _spread(cells).drop_null()
    if not flags.date_format and cast_all(sample, pa.float64()):  # most columns
        return _number_or_code(cells, sample)
    sample = without_gaps(sample, flags.missing).drop_null()
    if not len(sample := sample or _spread(without_gaps(cells, flags.missing).drop_null())):
        return ("number" if cells.null_count == len(cells) else "text"), None
    values, counts = pc.value_counts(sample).flatten()

    def holds(mask: Cells, share: float = SURE_SHARE) -> bool:
        few_words = len(mask) - mask.true_count <= FEW_WORDS and mask.true_count >= MANY_VALUES
        return few_words or pc.sum(counts.filter(mask), min_count=0).as_py() > share * len(sample)

    days = pc.extract_regex(values, DATE).field("day").to_pylist()
    if cast_all(values, MICROSECONDS) or holds(
        pa.array([bool(read_day(day, flags)) for day in days])
    ):
        return "datetime", None
    if holds(fits(values, DURATION)):
        return "duration", None
    units = split_units(values)[1]
    has_one_unit = (
        len(pc.unique(units)) == 1 and all_fit(values, r"[^\pL].*") and not units.null_count
    )
    if holds(fits(units, f"|%|{CURRENCY}")) or has_one_unit or all_fit(values, BOOLEAN):
        return _number_or_code(cells, values)
    alike = fits(values, LOOKALIKE)
    is_mostly = holds(alike, 0.5) or alike.true_count > alike.false_count
    return "text", values.filter(alike)[0].as_py() if is_mostly else None


def _spread(cells: Cells) -> Cells:
    return cells[:: max(1, -(-len(cells) // SAMPLE_CELLS))].combine_chunks()


def _number_or_code(cells: Cells, sample: Cells) -> tuple[str, str | None]:
    """A number would not keep a code whole: 007, 20 digits, or an IP address among others."""
    if not all_fit(sample, r"[^.,]*"):
        codes = sample if all_fit(sample, r"\d{1,3}(?:\.\d{1,3}){3}") else sample[:0]
    else:
        cells = pc.ascii_trim(cells, " \t'\"")
        is_odd = pc.or_(pc.starts_with(cells, "0"), pc.greater(pc.binary_length(cells), 19))
        codes = (odd := cells.filter(is_odd)).filter(fits(odd, r"\d\d+"))
    return ("text", str(codes[0])) if len(codes) else ("number", None)
