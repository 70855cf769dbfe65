"""Shows a result that has a row for each feature, as text or as a frame."""

from collections.abc import Callable, Sequence
from importlib import import_module
from typing import Any

import narwhals as nw
import numpy as np

SHOWN_NAMES = 20
BACKENDS = ("pandas", "polars", "pyarrow")


def list_lines(names: Sequence[str], order: np.ndarray, describe: Callable[[int], str]) -> str:
    """A line for each of the first names in `order`, and a count of the rest."""
    shown, n_hidden = order[:SHOWN_NAMES], len(order) - SHOWN_NAMES
    width = max(len(names[j]) for j in shown)
    lines = [f"{names[j]:<{width}}  {describe(j)}" for j in shown]
    return "\n".join(lines + [f"and {n_hidden:,} more"] * (n_hidden > 0))


def as_frame(
    names: Sequence[str], columns: dict[str, np.ndarray], order: np.ndarray, backend: str
) -> Any:
    """The names become the column "feature", which in pandas is the index."""
    if backend not in BACKENDS:
        raise ValueError(f"backend must be one of {BACKENDS}. Got {backend!r} instead.")
    data: dict[str, Any] = {"feature": [names[j] for j in order]}
    data |= {name: values[order] for name, values in columns.items()}
    frame = nw.from_dict(data, backend=import_module(backend)).to_native()
    return frame.set_index("feature") if backend == "pandas" else frame
