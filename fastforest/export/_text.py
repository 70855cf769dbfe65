"""One tree as nested rules."""

from datetime import timedelta
from numbers import Integral
from typing import Any

import numpy as np

from fastforest._core.docstrings import documented
from fastforest._core.fitted import FittedForest, as_fitted
from fastforest._core.trees.outputs import split_outputs
from fastforest._data import FIRST_LEVEL_CODE, MISSING_CODE
from fastforest._kernels.analysis.structure import preorder
from fastforest.export._common import (
    plain,
    plain_classes,
)
from fastforest.export._level_sets import LevelSets

INDENT = "|   "
SHOWN_CLASSES = 5
"""The likeliest ones in a leaf."""


@documented()
def to_text(model: Any, tree: int = 0, *, max_depth: int | None = None) -> str:
    """Writes the rules of one tree, with the names of columns and levels.

    Parameters
    ----------
    max_depth : int or None
        Branches below this depth are cut short. None shows all.

    Returns
    -------
    str
        Nested `if` and `else` lines, with each leaf's answer and its number of training rows.
    """
    fitted = as_fitted(model)
    if not isinstance(tree, Integral) or not -fitted.n_trees <= tree < fitted.n_trees:
        raise ValueError(f"tree must be an int from 0 to {fitted.n_trees - 1}. Got {tree!r}.")
    if max_depth is not None and (not isinstance(max_depth, Integral) or max_depth < 0):
        raise ValueError(f"max_depth must be None or an int of at least 0. Got {max_depth!r}.")
    rules = Rules(fitted, int(tree))
    lefts, rights = rules.view.children_left.tolist(), rules.view.children_right.tolist()
    lines, pending = [], [(0, 0, "")]
    while pending:
        node, depth, heading = pending.pop()
        if heading:
            lines.append(INDENT * (depth - 1) + heading)
        if lefts[node] < 0:
            lines.append(INDENT * depth + rules.answer(node))
        elif depth == max_depth:
            lines.append(f"{INDENT * depth}... {rules.answer(node)}")
        else:
            condition, is_left = rules.condition(node)
            first, second = (lefts[node], rights[node])[:: 1 if is_left else -1]
            pending += [(second, depth + 1, "else:"), (first, depth + 1, f"if {condition}:")]
    return "\n".join(lines) + "\n"


class Rules:
    def __init__(self, fitted: FittedForest, index: int) -> None:
        self.fitted, self.schema = fitted, fitted.schema
        self.tree, self.view = fitted.forest.trees[index], fitted.tree_view(index)
        self.sets = LevelSets(self.tree, self.view)
        self.classes = plain_classes(fitted)
        self._sizes = fitted.target.sizes
        self._are_sums = len(fitted.target.names) < fitted.outputs.width
        self.names = [name if name.isprintable() else repr(name) for name in self.schema.labels]
        self.levels = [levels if levels is None else plain(levels) for levels in self.schema.levels]
        self.residuals = {}
        if self.tree.exact is not None:
            by_split = dict(self.tree.exact[["node", "residual"]].tolist())
            sources = preorder(self.tree.nodes, self.tree.root)[0].tolist()
            self.residuals = {at: by_split[s] for at, s in enumerate(sources) if s in by_split}

    def values(self, node: int) -> np.ndarray:
        """Of all outputs, end to end. Values that mean nothing alone go through the last step."""
        values = self.view.value_at(node)
        return self.fitted.predictor.last_step(values[None])[0] if self._are_sums else values

    def answer(self, node: int) -> str:
        values, count = self.values(node), int(self.view.n_node_samples[node])
        if self.classes is None:
            parts = [f"{value:.7g}" for value in values.tolist()]
        else:
            describe = _shares if self.fitted.outputs.of_classes else _logits
            parts = list(map(describe, self.classes, split_outputs(values, self._sizes)))
        return f"{'; '.join(parts)}  [{count:,} row{'s' * (count != 1)}]"

    def condition(self, node: int) -> tuple[str, bool]:
        """A test, and whether the rows that pass it go left."""
        column, threshold = self.view.feature[node], self.view.threshold[node]
        name, missing_left = self.names[column], bool(self.view.missing_go_to_left[node])
        if self.schema.n_codes[column]:
            return self._membership(node, column), not self.sets.unknown_left[node]
        if threshold == np.inf and not missing_left:
            return f"{name} is not missing", True
        return f"{name} <= {self._limit(node, column)}{' or missing' * missing_left}", True

    def _limit(self, node: int, column: int) -> str:
        levels, residual = self.levels[column], self.residuals.get(node)
        threshold, kind = self.view.threshold[node].item(), self.schema.kinds[column]
        if residual is None:  # the view has the last float64 that rounds to the node's float32
            threshold = float(np.float32(threshold))
        if levels and 0 <= threshold < len(levels):
            return repr(levels[int(threshold)])
        rest = residual if residual is not None and np.isfinite(residual) else 0
        if kind in ("datetime", "duration") and abs(threshold) < 2**63:
            whole = _roundest(int(threshold)) if residual is None else int(threshold)
            return _time(kind, whole, threshold % 1 + rest)
        if rest or (residual == 0 and abs(threshold) < np.inf):
            return str(int(threshold) + int(rest // 1))
        return str(np.float32(threshold) if residual is None else threshold)

    def _membership(self, node: int, column: int) -> str:
        """Names the side that unseen levels do not take, so that "else" covers them."""
        assert self.tree.levels is not None
        chosen = sorted(self.tree.levels[self.sets.starts[node] : self.sets.stops[node]].tolist())
        levels = self.levels[column] or []
        listed = [repr(levels[c - FIRST_LEVEL_CODE]) for c in chosen if c >= FIRST_LEVEL_CODE]
        if not listed and MISSING_CODE in chosen:
            return f"{self.names[column]} is missing"
        missing = " or missing" * (MISSING_CODE in chosen)
        return f"{self.names[column]} in {{{', '.join(listed)}}}{missing}"


def _shares(labels: list[Any], shares: np.ndarray) -> str:
    indices = shares.nonzero()[0]
    present = list(zip(indices.tolist(), shares[indices].tolist(), strict=True))
    present.sort(key=lambda pair: -round(pair[1], 12))  # sums of equal shares differ by a rounding
    parts = [f"{labels[index]!r} {100 * share:.3g}%" for index, share in present[:SHOWN_CLASSES]]
    return ", ".join(parts + ["..."] * (len(present) > SHOWN_CLASSES))


def _logits(labels: list[Any], logits: np.ndarray) -> str:
    largest = np.argsort(-logits, kind="stable")[:SHOWN_CLASSES].tolist()
    parts = [f"{labels[index]!r} {logits[index]:.3g}" for index in largest]
    return "logits " + ", ".join(parts + ["..."] * (len(labels) > SHOWN_CLASSES))


def _roundest(microseconds: int) -> int:
    """The whole minute or second that is the same float32, if there is one."""
    near = (round(microseconds / unit) * unit for unit in (60_000_000, 1_000_000))
    return next((n for n in near if np.float32(n) == np.float32(microseconds)), microseconds)


def _time(kind: str, microseconds: int, rest: float) -> str:
    """To the nanosecond, where the split is that fine."""
    whole, nanoseconds = divmod(1000 * microseconds + int(1000 * rest // 1), 1000)
    if kind == "duration":
        return str(timedelta(microseconds=whole)) + (f" + {nanoseconds} ns" if nanoseconds else "")
    if nanoseconds:
        return f"{np.datetime64(whole, 'us')}{nanoseconds:03}"
    return str(np.datetime_as_string(np.datetime64(whole, "us"), "auto"))
