"""What the values in a leaf mean."""

from dataclasses import dataclass

import numpy as np

from fastforest._kernels.base.formats import SQUARED


@dataclass(frozen=True)
class Outputs:
    criterion: int
    """The kernels' code for the impurity that the trees were grown by."""
    sizes: tuple[int, ...]
    """The values that each output takes up: its classes, or 1 in regression."""
    of_classes: bool
    """Whether the values are shares of classes. A boosted classifier's are logits instead."""

    @property
    def width(self) -> int:
        return sum(self.sizes)

    def split(self, values: np.ndarray) -> list[np.ndarray]:
        return split_outputs(values, self.sizes)


def numbers(count: int) -> Outputs:
    """Those of a regression by squared error."""
    return Outputs(SQUARED, (1,) * count, False)


def split_outputs(values: np.ndarray, sizes: tuple[int, ...]) -> list[np.ndarray]:
    """The last axis, output by output."""
    return [values] if len(sizes) == 1 else np.split(values, np.cumsum(sizes[:-1]), axis=-1)


def class_columns(codes: np.ndarray, sizes: tuple[int, ...]) -> np.ndarray:
    """Rows x outputs: where each row's own classes are among its values."""
    return codes + np.cumsum((0, *sizes[:-1]))


def one_hot(codes: np.ndarray, sizes: tuple[int, ...]) -> np.ndarray:
    values = np.zeros((len(codes), sum(sizes)))
    np.put_along_axis(values, class_columns(codes, sizes), 1, axis=1)
    return values
