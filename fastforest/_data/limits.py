"""The largest input that a forest takes."""

MAX_ROWS = 2**30
MAX_COLUMNS = 2**24
MAX_CLASSES = 65_535  # Over all outputs.
MAX_LEVELS = 2**22  # For each column.
MAX_CODES = 2**31 - 1  # Over all columns, each of which has two codes besides its levels.


def check_shape(shape: tuple[int, ...]) -> None:
    """Refuse a feature table that is not 2-D, is empty or is past the limits."""
    if len(shape) != 2:
        raise ValueError(
            f"Expected a 2D array or a frame for X, got a {len(shape)}D array of shape {shape}. "
            "Reshape your data: X.reshape(-1, 1) for one feature, X.reshape(1, -1) for one row."
        )
    rows, columns = shape
    for count, limit, noun in ((rows, MAX_ROWS, "sample"), (columns, MAX_COLUMNS, "feature")):
        if count == 0:
            raise ValueError(
                f"Found array with 0 {noun}(s) (shape={shape}) while a minimum of 1 is required."
            )
        if count > limit:
            raise ValueError(f"X has {count:,} {noun}s, and the limit is {limit:,}. Pass fewer.")


def check_level_count(count: int, label: str) -> None:
    if count > MAX_LEVELS:
        raise ValueError(
            f"Column {label!r} has {count:,} levels, and the limit is {MAX_LEVELS:,}. "
            "Drop the column or merge its rare levels."
        )


def check_code_count(count: int) -> None:
    if count > MAX_CODES:
        raise ValueError(
            f"The category columns need {count:,} codes in all, and the limit is {MAX_CODES:,}. "
            "Drop the columns with the most levels, or merge their rare levels."
        )
