"""The target column: which task its values stand for."""

from collections.abc import Iterable

import pyarrow as pa
import pyarrow.compute as pc

from fastforest._data import MAX_CLASSES
from fastforest.cli.messages import quoted, warn
from fastforest.cli.reading import text
from fastforest.cli.reading.text import Cells

MOST_INFERRED_CLASSES = 30
"""More different whole numbers than this are a quantity. The alphabet's 26 are still classes."""


def has_value(cells: Cells) -> Cells:
    return pc.invert(cells.is_null(nan_is_null=True))


def distinct_values(batches: Iterable[Cells]) -> tuple[Cells, int, int]:
    """The different values, or more than could be classes; the rows with a value, and without."""
    values, n_present, n_rows = None, 0, 0
    for cells in batches:
        present = cells.filter(has_value(cells))
        n_present, n_rows = n_present + len(present), n_rows + len(cells)
        if values is not None and values.type != present.type:  # 1 in one batch, 1.5 in another
            values, present = values.cast(pa.float64()), present.cast(pa.float64())
        if values is None or len(values) <= MAX_CLASSES:
            earlier: list[Cells] = [] if values is None else [values]
            values = pc.unique(pa.chunked_array([*earlier, *present.chunks], present.type))
    return values, n_present, n_rows - n_present


def choose_task(name: str, values: Cells, n_rows: int, asked: str | None) -> tuple[str, str]:
    """The task and the reason for it, from the target's different values."""
    subject, count, types = f"The target {quoted(name)}", len(values), pa.types
    if count < 2:
        found = f"only one value, {quoted(values[0])}" if count else "no values"
        raise ValueError(f"{subject} has {found}. Check --target.")
    if text.is_text(values) or types.is_boolean(values.type):
        task, reason = "classification", "text" if text.is_text(values) else "true or false"
    elif not text.is_number(values):
        if asked != "classification":
            raise ValueError(
                f"{subject} holds values such as {quoted(values[0])}, which are not numbers. "
                "Convert it, or pass --task classification."
            )
        task, reason = asked, ""
    elif text.cast_all(values, pa.int64()) is None:
        task, reason = "regression", "numbers with fractions"
    else:
        few = count <= min(MOST_INFERRED_CLASSES, max(2, n_rows // 2))
        task = "classification" if few else "regression"
        reason = (
            f"{'over ' * (count > MAX_CLASSES)}{min(count, MAX_CLASSES):,} different whole numbers"
        )
    if (
        asked is None
        and task == "classification"
        and count > max(MOST_INFERRED_CLASSES, n_rows / 2)
    ):
        raise ValueError(
            f"{subject} has {count:,} classes in {n_rows:,} rows, such as {quoted(values[0])}. "
            "Check --target, or pass --task."
        )
    for label in values.to_pylist() if text.is_text(values) else ():
        if label.lower() in text.MARKERS:
            warn(
                f"{subject} has a class {quoted(label)}. If that means no value, pass "
                f"--missing={quoted(label)} to leave out its rows."
            )
    return (asked, "as asked") if asked else (task, f"it holds {reason}; --task overrides")


def as_targets(cells: Cells, task: str, distinct: Cells) -> Cells:
    """Classes are whole numbers or text, so that 1.0 is predicted as 1 and 1.5 as 1.5."""
    is_fractional = pa.types.is_floating(cells.type) or pa.types.is_decimal(cells.type)
    if task == "regression" or not is_fractional:
        return cells
    return cells.cast(pa.string() if text.cast_all(distinct, pa.int64()) is None else pa.int64())


def as_written(cells: Cells, values: Cells, ignore_case: bool) -> Cells:
    """A text file's labels, as whole numbers only if those print as they were written."""
    if not text.is_text(values):
        cells = text.blank(text.respell(cells, text.as_level), pc.invert(has_value(values)))
        values = text.merge_spellings(cells) if ignore_case or values.type == pa.bool_() else cells
    whole = text.cast_all(distinct := pc.unique(values), pa.int64())
    return values.cast(pa.int64()) if whole and whole.cast(values.type).equals(distinct) else values
