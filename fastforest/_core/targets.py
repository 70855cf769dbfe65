"""What a forest predicts: how `y` is read, what its outputs are called, and how they are scored."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np

from fastforest._core.threads import spans
from fastforest._core.trees.outputs import one_hot, split_outputs
from fastforest._data import read_labels, read_targets

SCORED_ROWS = 1 << 16
"""Accuracy goes in blocks, as its temporaries would otherwise double the memory needed."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Target:
    """An estimator makes one with no outputs yet, and `read` fills them in."""

    task: ClassVar[str]
    score_name: ClassVar[str]
    is_supervised: ClassVar[bool] = True
    gain_name: ClassVar[str] = "drop in impurity"
    """What the default importances are shares of."""
    has_squared_error: ClassVar[bool] = True
    """Whether predictions estimate what `read` gives. If not, importances are drops in `score`."""

    n_outputs: int = 0
    classes: list[np.ndarray] | None = None
    """The labels of each output, if they are classes."""
    warns_on_column: bool = True
    """Whether a `y` of one column gets scikit-learn's warning, as in its forests."""

    def read(self, y: Any, n_rows: int) -> tuple[Self, np.ndarray]:
        """This target with its outputs, and rows x outputs of class codes or numbers."""
        raise NotImplementedError

    @property
    def sizes(self) -> tuple[int, ...]:
        """The values that each output takes up in a leaf."""
        return (1,) * self.n_outputs if self.classes is None else tuple(map(len, self.classes))

    @property
    def names(self) -> list[str]:
        """A name for each of those values."""
        return [f"y{output}" for output in range(self.n_outputs)]

    def answers(self, values: np.ndarray) -> np.ndarray:
        """What `predict` gives, from combined values whose last axis has all the outputs."""
        return values[..., 0] if values.shape[-1] == 1 else values

    def score(self, truth: np.ndarray, values: np.ndarray, weights: np.ndarray | None) -> float:
        """The default score of rows x width of values, against what `read` gives."""
        raise NotImplementedError

    def perfect_values(self, truth: np.ndarray) -> np.ndarray:
        """The values that a forest would give if it were always right, and sure."""
        return truth

    def for_metrics(self, truth: np.ndarray) -> np.ndarray:
        """What `read` gave, as a user's metric takes it."""
        return self.answers(truth)

    def has_outputs_of(self, other: "Target") -> bool:
        return self.n_outputs == other.n_outputs and self.plain_classes == other.plain_classes

    @property
    def plain_classes(self) -> list[list[Any]]:
        return [labels.tolist() for labels in self.classes or ()]


@dataclass(frozen=True, eq=False, kw_only=True)
class Numbers(Target):
    task: ClassVar[str] = "regression"
    score_name: ClassVar[str] = "R²"

    are_counts: bool = False

    def read(self, y: Any, n_rows: int) -> tuple[Self, np.ndarray]:
        targets = read_targets(y, n_rows, warn_on_column=self.warns_on_column)
        if self.are_counts and targets.min() < 0:
            raise ValueError(
                f"criterion='poisson' needs counts, but y has the negative value {targets.min():g}."
            )
        if self.are_counts and not targets.any():
            raise ValueError("criterion='poisson' needs a positive count, but y is all zero.")
        return replace(self, n_outputs=targets.shape[1]), targets

    def score(self, truth: np.ndarray, values: np.ndarray, weights: np.ndarray | None) -> float:
        """As scikit-learn's `r2_score`, whose checks cost more than a small tree, at any scale."""
        if len(truth) < 2:
            return np.nan
        unit = np.ldexp(1.0, np.frexp(np.abs(truth).max())[1])  # squares must not overflow
        mean = partial(np.average, axis=0, weights=weights)
        errors = mean(np.square((truth - values) / unit))
        truth = (truth - truth[0]) / unit  # so that a constant's spread is exactly zero
        spreads = mean(np.square(truth - mean(truth)))
        shares = np.divide(errors, spreads, out=np.sign(errors), where=spreads > 0)
        return float(1 - shares.mean())


class NoTarget(Target):
    """For trees that cut at random. Noise stands in for `y`, so that no node is ever pure."""

    is_supervised = False

    def read(self, y: Any, n_rows: int) -> tuple[Self, np.ndarray]:
        return replace(self, n_outputs=1), np.random.default_rng(0).random((n_rows, 1))


@dataclass(frozen=True, eq=False, kw_only=True)
class Classes(Target):
    task: ClassVar[str] = "classification"
    score_name: ClassVar[str] = "accuracy"

    def read(self, y: Any, n_rows: int) -> tuple[Self, np.ndarray]:
        classes, codes = read_labels(y, n_rows, warn_on_column=self.warns_on_column)
        return replace(self, n_outputs=len(classes), classes=classes), codes

    @property
    def names(self) -> list[str]:
        assert self.classes is not None
        if self.n_outputs == 1:
            return [str(label) for label in self.classes[0]]
        return [f"y{k}={label}" for k, labels in enumerate(self.classes) for label in labels]

    def answers(self, values: np.ndarray) -> np.ndarray:
        """Each row's likeliest class."""
        assert self.classes is not None
        if self.n_outputs == 1:
            return self.classes[0].take(values.argmax(-1))
        return self.labels(self._likeliest(values))

    def labels(self, codes: np.ndarray) -> np.ndarray:
        """The classes with these codes, whose last axis is the outputs."""
        assert self.classes is not None
        columns = [labels.take(codes[..., k]) for k, labels in enumerate(self.classes)]
        same_kind = len({labels.dtype.kind for labels in self.classes}) == 1
        if self.n_outputs == 1:
            return columns[0]
        return np.stack(columns, axis=-1, dtype=None if same_kind else object)

    def probabilities(self, values: np.ndarray) -> Any:
        """Rows x classes, or a list of them for several outputs."""
        return values if self.n_outputs == 1 else split_outputs(values, self.sizes)

    def score(self, truth: np.ndarray, values: np.ndarray, weights: np.ndarray | None) -> float:
        blocks = (slice(*span) for span in spans(len(values), SCORED_ROWS))
        right = [(self._likeliest(values[rows]) == truth[rows]).all(1) for rows in blocks]
        return float(np.average(np.concatenate(right), weights=weights))

    def perfect_values(self, truth: np.ndarray) -> np.ndarray:
        return one_hot(truth, self.sizes)

    def _likeliest(self, values: np.ndarray) -> np.ndarray:
        return np.stack([shares.argmax(-1) for shares in split_outputs(values, self.sizes)], -1)
