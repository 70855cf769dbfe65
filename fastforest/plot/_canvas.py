"""What the pictures share: matplotlib on demand, and names that stay plain text."""

from collections.abc import Sequence
from typing import Any

from fastforest._estimators.display import shorten

PLAIN: dict[str, Any] = {"parse_math": False, "usetex": False}
"""Keeps a name such as "cost $ (US$)" from being read as a formula."""
WIDTH = 6.4
"""Inches, as is the height below."""
HEIGHT = 4.0
N_COLOURS = 10
"""In matplotlib's default cycle."""


def open_axes(ax: Any, width: float = WIDTH, height: float = HEIGHT) -> Any:
    if ax is not None:
        return ax
    try:
        from matplotlib import pyplot
    except ImportError as error:
        raise ImportError(
            'fastforest.plot needs matplotlib: run `pip install ".[plot]"` in a clone.'
        ) from error
    ax = pyplot.subplots(figsize=(width, height), layout="constrained")[1]
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def list_height(n_names: int) -> float:
    """Of a figure with a line for each name."""
    return 1.1 + 0.26 * n_names


def name_lines(ax: Any, names: Sequence[Any]) -> None:
    """Labels the heights 0, 1, 2 and so on, from the top down."""
    ax.set_yticks(range(len(names)), list(map(shorten, names)), **PLAIN)
    ax.set_ylim(len(names) - 0.4, -0.6)


def add_legend(ax: Any, handles: Sequence[Any], names: Sequence[Any]) -> None:
    # Names are set afterwards, because a legend drops those that start with an underscore.
    legend = ax.legend(
        handles, [" "] * len(handles), loc="upper left", bbox_to_anchor=(1, 1), frameon=False
    )
    for text, name in zip(legend.get_texts(), names, strict=True):
        text.set(text=shorten(name), **PLAIN)
