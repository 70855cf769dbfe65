"""How an isolation forest reads its rows and sizes its trees."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from fastforest._core.rules import is_int
from fastforest._core.targets import NoTarget
from fastforest._core.training.dataset import Dataset, TrainingSpec
from fastforest._core.training.encoded import EncodedData
from fastforest._core.training.recipe import Recipe
from fastforest._data import UNSEEN_CODE, Columns, Values

USUAL_SAMPLES = 256
"""Liu, Ting and Zhou's size of a bag: in larger ones, anomalies hide each other."""
USUAL_OFFSET = -0.5
"""The score of a row whose paths are as long as the average."""
NEW_LEVELS_PER_BAG = 2
"""In each category column. With this many on average, six bags in seven have one."""
FEWEST_ROWS_PER_NEW_LEVEL = 32


@dataclass(frozen=True, eq=False, kw_only=True)
class Anomalies(NoTarget):
    task: ClassVar[str] = "anomaly detection"

    offset: float = USUAL_OFFSET

    @property
    def names(self) -> list[str]:
        return ["score"]

    def answers(self, values: np.ndarray) -> np.ndarray:
        """-1 for an outlier, and 1 for any other row."""
        return np.where(values[..., 0] < self.offset, -1, 1)


@dataclass(frozen=True, eq=False, kw_only=True)
class IsolationDataset(Dataset):
    """Trees grow on `encoded`, in which a few levels are hidden. `rows` are as they were given."""

    rows: Values

    @classmethod
    def of(cls, dataset: Dataset, n_samples: int) -> Self:
        """Lets each tree meet a new level as it meets a rare one: on a row or two of its bag.

        The target, which decides the order of a column's levels, is how rare a row's levels are.
        So rare and new levels lie at one end, where one cut can isolate them.
        """
        rows, n_codes, count = dataset.encoded.values, dataset.schema.n_codes, dataset.n_rows
        if not n_codes.any():
            return cls(**vars(dataset), rows=rows)
        assert isinstance(rows, Columns)
        random, arrays = np.random.default_rng(0), list(rows.arrays)
        n_hidden = min(NEW_LEVELS_PER_BAG * count // n_samples, count // FEWEST_ROWS_PER_NEW_LEVEL)
        rarity = dataset.encoded.targets[:, 0].copy()
        for column in np.flatnonzero(n_codes):
            arrays[column] = codes = arrays[column].copy()
            counts = np.bincount(codes, minlength=n_codes[column])
            codes[random.choice(count, n_hidden, replace=False)] = UNSEEN_CODE
            rarity += np.sqrt(count / np.maximum(counts, 1)).take(codes)
        encoded = EncodedData(Columns(arrays, rows.residuals), n_codes, rarity[:, None])
        return cls(**vars(replace(dataset, encoded=encoded)), rows=rows)


class IsolationRecipe(Recipe):
    def read(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Dataset:
        dataset = super().read(X, y, sample_weight, groups)
        return IsolationDataset.of(dataset, count_samples(self.max_samples, dataset))

    def spec(self, dataset: Dataset, seeds: Sequence[int] = ()) -> TrainingSpec:
        n_samples = count_samples(self.max_samples, dataset)
        sized = replace(self, max_samples=n_samples, max_depth=depth_limit(n_samples))
        return Recipe.spec(sized, dataset, seeds)


def count_samples(max_samples: Any, dataset: Dataset) -> int:
    """The rows in a bag: at most all that have any weight."""
    weights = dataset.sample_weight
    n_rows = dataset.n_rows if weights is None else int(np.count_nonzero(weights))
    if isinstance(max_samples, str):
        return min(USUAL_SAMPLES, n_rows)
    return max(1, min(n_rows, int(max_samples if is_int(max_samples) else max_samples * n_rows)))


def depth_limit(n_samples: int) -> int:
    """That of a balanced tree. A row that is deeper is no anomaly, however much deeper."""
    return math.ceil(math.log2(max(n_samples, 2)))
