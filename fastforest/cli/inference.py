"""Decides what a column of text holds."""

import pyarrow as pa
import pyarrow.compute as pc

from fastforest.cli.numbers import AMOUNT, BOOLEAN, NUMBER
from fastforest.cli.text import Cells, all_fit, cast_all, fits, normalize, without_gaps
from fastforest.cli.times import DATE, DURATION

SURE_SHARE = 0.9
"""If this share of the cells are numbers or dates, the others are faults and not levels."""
FEW_WORDS, MANY_VALUES = 3, 10
"""Likewise where a few words, however common, stand among many different numbers or dates."""
PATTERNS = {"number": NUMBER, "datetime": DATE, "duration": DURATION}
LONGEST_INTEGER = 19
"""Digits in a 64-bit integer."""
SAMPLE_CELLS = 2_000
"""Spread over the column. Every cell is then held to the kind that these show."""


def infer_content(cells: Cells) -> tuple[str, bool]:
    """What the library will see ("number", "datetime", "duration" or "text"), and whether text
    looks so much like numbers that the user should hear of it."""
    sample = _spread(cells).drop_null()
    is_plain = len(sample) and cast_all(sample, pa.float64()) is not None
    if not is_plain:
        sample = normalize(without_gaps(sample), "NFKC").drop_null()
    if not len(sample):
        sample = _spread(without_gaps(cells).drop_null())
    if not len(sample):
        return ("number" if cells.null_count == len(cells) else "text"), False
    if _holds_identifiers(cells, sample):
        return "text", False
    if is_plain or all_fit(sample, BOOLEAN):
        return "number", False
    values, counts = pc.value_counts(sample).flatten()

    def share(pattern: str) -> float:
        return float(
            pc.sum(counts.filter(fits(values, pattern)), min_count=0).as_py() / len(sample)
        )

    for content, pattern in PATTERNS.items():
        n_fitting = fits(values, pattern).true_count
        few_words = len(values) - n_fitting <= FEW_WORDS and n_fitting >= MANY_VALUES
        if few_words or share(pattern) >= SURE_SHARE:
            return content, False
    endings = pc.unique(pc.replace_substring_regex(values, r"^.*?\d[\d.,' ]*", ""))
    if len(endings) == 1 and all_fit(values, AMOUNT):
        return "number", False
    n_numbers = fits(values, NUMBER).true_count
    return "text", 2 * n_numbers > len(values) or share(rf"{NUMBER}(?: \pL+)?") > 0.5


def _spread(cells: Cells) -> Cells:
    return cells[:: max(1, -(-len(cells) // SAMPLE_CELLS))].combine_chunks()


def _holds_identifiers(cells: Cells, sample: Cells) -> bool:
    """Whether a cell is like "007", or too long to be told from its neighbours as a number."""
    if pc.any(pc.match_substring_regex(sample, r"\d[.,]\d")).as_py():
        return False
    cells = pc.ascii_trim_whitespace(cells)
    lengths = pc.binary_length(cells)
    padded = pc.and_(pc.starts_with(cells, "0"), pc.greater(lengths, 1))
    odd = cells.filter(pc.or_(padded, pc.greater(lengths, LONGEST_INTEGER)))
    return bool(pc.any(pc.ascii_is_decimal(odd)).as_py())
