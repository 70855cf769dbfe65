"""The default random forest, which a boosted one is blended with or falls back on."""

import time

import numpy as np

from fastforest._core.leaves.calibration import fit_logits
from fastforest._core.prediction.aggregation import kernel_table, predict
from fastforest._core.sampling.in_bag import InBag
from fastforest._core.threads import count_threads
from fastforest._core.training.dataset import Dataset, TrainingSpec
from fastforest._core.training.growing import grow_trees
from fastforest._core.training.progress import OnTree
from fastforest._core.trees.forest import Forest
from fastforest._core.trees.tree import Tree
from fastforest._kernels.boosting.links import log
from fastforest._kinds.boosted.task import Task, centred

FIRST_TREES = 12
"""They leave 99.6% of the rows out at least once."""
SLOPE_PENALTY = 0.25


class PlainForest:
    def __init__(
        self, dataset: Dataset, spec: TrainingSpec, n_jobs: int | None, on_tree: OnTree
    ) -> None:
        """Grows the first few of the spec's trees, which tell what the rest are worth."""
        self.dataset, self.spec, self.n_jobs, self.on_tree = dataset, spec, n_jobs, on_tree
        self.trees: list[Tree] = []
        started = time.perf_counter()
        self._grow(FIRST_TREES)
        self.seconds_per_tree = (time.perf_counter() - started) / FIRST_TREES

    def _grow(self, count: int) -> None:
        spec = self.spec._replace(seeds=self.spec.seeds[len(self.trees) :][:count])
        self.trees += grow_trees(
            self.dataset.encoded, spec, count_threads(self.n_jobs), self.on_tree
        )

    def complete(self, n_trees: int, deadline: float) -> None:
        """Grows up to this many trees, or as many as there is time for."""
        affordable = (deadline - time.perf_counter()) / max(self.seconds_per_tree, 1e-9)
        if (count := int(max(0, min(n_trees - len(self.trees), affordable)))) > 0:
            self._grow(count)

    @property
    def forest(self) -> Forest:
        spec = self.spec._replace(seeds=self.spec.seeds[: len(self.trees)])
        return spec.assemble(self.trees, self.dataset.schema.n_codes)

    def out_of_bag(self) -> np.ndarray:
        """Rows x width of numbers or shares; NaN for a row that is in every bag."""
        forest, table = self.forest, kernel_table(self.dataset.encoded.values)
        in_bag = InBag(forest.bags, count_threads(self.n_jobs))
        return predict(forest, table, "mean", self.n_jobs, in_bag)


class AsScores:
    """Maps the plain forest's values to scores, linearly, so that its leaves can take the map."""

    def __init__(self, task: Task, dataset: Dataset, out_of_bag: np.ndarray) -> None:
        outputs = self.outputs = task.outputs
        if not outputs.of_classes:
            self.zero, self.slopes = task.origin, 1 / np.where(task.unit > 0, task.unit, 1)
            return
        slopes, zeros = [], []
        parts = outputs.split(out_of_bag), dataset.encoded.targets.T, outputs.split(task.origin)
        for shares, labels, origin in zip(*parts, strict=True):
            usual = _usual_slope(labels, len(origin))
            [slope], offsets = fit_logits(
                shares, labels, task.evidence, [], [usual], [SLOPE_PENALTY]
            )
            slopes.append(np.full(len(origin), slope))
            zeros.append((origin - offsets) / slope)
        self.zero, self.slopes = np.concatenate(zeros), np.concatenate(slopes)

    def __call__(self, values: np.ndarray) -> np.ndarray:
        scores = (values - self.zero) * self.slopes
        return centred(scores, self.outputs) if self.outputs.of_classes else scores


def _usual_slope(labels: np.ndarray, n_classes: int) -> float:
    """About what leaves shares as they are. Logits must reach further for more or rarer classes."""
    counts = np.bincount(labels, minlength=n_classes).clip(1)
    return 1.5 + float(log(n_classes * len(labels) / counts).mean())
