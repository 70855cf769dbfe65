"""Draws the top of one tree, from left to right, so that long conditions have room."""

import textwrap
from typing import Any, NamedTuple

import numpy as np

from fastforest._core.docstrings import documented
from fastforest._core.fitted import as_fitted
from fastforest._core.labels import shorten
from fastforest.explain._inputs import check_count
from fastforest.export._text import Rules
from fastforest.plot._canvas import N_COLOURS, PLAIN, open_axes

LINE_LETTERS = 26
MAX_LINES = 3
FONT_POINTS = 8
BOX_INCHES = (2.4, 0.66)
"""The room for a box of that much text, and its edges."""
MAX_ENDS = 256
"""More boxes in a column make a picture too tall to read or to save."""


class Box(NamedTuple):
    node: int
    depth: int
    parent: int
    """Its place in the list of boxes, or -1."""
    passes: bool
    """Whether its rows pass the parent's test."""
    question: str | None


@documented()
def tree(model: Any, tree: int = 0, *, max_depth: int | None = 3, ax: Any = None) -> Any:
    """Draws one tree's tests and answers. A dashed box is a branch that was cut short.

    Parameters
    ----------
    max_depth : int or None
        The deepest level to draw. None draws all, if the tree is small enough.

    Returns
    -------
    matplotlib.axes.Axes
        The axes drawn on.
    """
    fitted = as_fitted(model)
    n_trees = fitted.n_trees
    if check_count("tree", tree, -n_trees) >= n_trees:
        raise ValueError(f"tree must be an int from 0 to {n_trees - 1}. Got {tree!r} instead.")
    if max_depth is not None:
        check_count("max_depth", max_depth, 0)
    rules = Rules(fitted, int(tree))
    boxes = _list_boxes(rules, max_depth)
    ends = [place for place, box in enumerate(boxes) if box.question is None]
    heights = np.zeros(len(boxes))
    heights[ends] = range(len(ends))
    for place in range(len(boxes) - 1, 0, -1):
        heights[boxes[place].parent] += heights[place] / 2
    n_levels = 1 + max(box.depth for box in boxes)
    width, height = n_levels * BOX_INCHES[0], len(ends) * BOX_INCHES[1]
    ax = open_axes(ax, width + 0.1, height + 0.1)
    room = ax.figure.get_size_inches() * (ax.get_position().size + 0.2).clip(max=1)
    font = PLAIN | {"size": FONT_POINTS * min(1, *(room / (width, height))), "va": "center"}
    colours = _colours(rules, [box.node for box in boxes])
    for box, y, colour in zip(boxes, heights, colours, strict=True):
        answer, _, count = rules.answer(box.node).rpartition("  [")
        is_cut = box.question is None and rules.view.children_left[box.node] >= 0
        text = shorten(answer if box.question is None else box.question, MAX_LINES * LINE_LETTERS)
        lines = textwrap.wrap(text, LINE_LETTERS, max_lines=MAX_LINES, placeholder=" …")
        frame = {"boxstyle": "round", "fc": colour, "ec": "grey", "ls": "--" if is_cut else "-"}
        ax.text(box.depth, y, "\n".join([*lines, count[:-1]]), ha="center", bbox=frame, **font)
        if box.parent >= 0:
            above, start = heights[box.parent], box.depth - 1
            ax.plot([start, start, box.depth], [above, y, y], color="grey", linewidth=0.8)
            word = "yes" if box.passes else "no"
            label = {"fc": "white", "ec": "none", "pad": 1}
            ax.text(box.depth - 0.58, y, word, ha="center", color="dimgrey", bbox=label, **font)
    ax.set(xlim=(-0.5, n_levels - 0.5), ylim=(len(ends) - 0.5, -0.5))
    ax.set_axis_off()
    return ax


def _list_boxes(rules: Rules, max_depth: int | None) -> list[Box]:
    """In preorder, with the rows that pass a test first."""
    boxes: list[Box] = []
    view, pending = rules.view, [Box(0, 0, -1, True, None)]
    while pending:
        box = pending.pop()
        if view.children_left[box.node] >= 0 and box.depth != max_depth:
            question, is_left = rules.condition(box.node)
            box = box._replace(question=question)
            for passes in (False, True):
                children = view.children_left if passes == is_left else view.children_right
                pending.append(Box(children[box.node], box.depth + 1, len(boxes), passes, None))
        boxes.append(box)
        if len(boxes) >= 2 * MAX_ENDS:
            raise ValueError(
                f"max_depth={max_depth} shows over {MAX_ENDS} branches of this tree, too many to "
                "draw. Lower it, or read the whole tree with fastforest.export.to_text."
            )
    return boxes


def _colours(rules: Rules, nodes: list[int]) -> np.ndarray:
    """The likeliest class's colour, paler as it is less sure; or stronger for a larger value."""
    from matplotlib.colors import to_rgba_array

    values = np.array([rules.values(node) for node in nodes])
    values = values[:, : 1 if rules.classes is None else len(rules.classes[0])]
    if rules.classes is None:
        values = np.nan_to_num(values, nan=np.nan_to_num(values[0, 0]))  # a leaf may have no answer
        hues, strengths = ["C0"], (values[:, 0] - values.min()) / (np.ptp(values) or 1)
    else:
        if not rules.fitted.outputs.of_classes:  # logits
            values = np.exp(values - values.max(axis=1, keepdims=True))
            values /= values.sum(axis=1, keepdims=True)
        hues = [f"C{code % N_COLOURS}" for code in values.argmax(axis=1)]
        strengths = (values.max(axis=1) - values.mean(axis=1)) / (1 - values.mean() or 1)
    return 1 - 0.5 * strengths[:, None] * (1 - to_rgba_array(hues)[:, :3])
