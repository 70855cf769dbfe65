"""`calibrate=True`: a link after the trees, fitted to what they say out of bag."""

from dataclasses import dataclass
from typing import Any

from fastforest._core.leaves.calibration import evidence, fit_calibration
from fastforest._core.leaves.estimator import LeafEstimator
from fastforest._core.prediction.aggregation import kernel_table, predict
from fastforest._core.prediction.links import Calibration
from fastforest._core.prediction.predictor import Predictor
from fastforest._core.sampling.in_bag import InBag
from fastforest._core.threads import count_threads
from fastforest._core.training.dataset import Dataset
from fastforest._core.trees.forest import Forest, Method
from fastforest._storage.checks import check_range, checked_array, require

LARGEST = 1e6
"""Of a link's numbers in a file. No sum of them overflows."""


class ClassShares(LeafEstimator):
    """Fits no link. It restores one, since `calibrate` may have been changed after the fit."""

    def restore(self, forest: Forest, state: dict[str, Any]) -> Predictor:
        if not state:
            return Predictor()
        outputs = forest.outputs
        floors = checked_array(state, "floors", "f8", (None,))
        slopes = checked_array(state, "slopes", "f8", (1 + len(floors), outputs.width))
        offsets = checked_array(state, "offsets", "f8", (outputs.width,))
        check_range(floors, "floors", 1 / LARGEST, 1)
        check_range(slopes, "slopes", 0, LARGEST)
        check_range(offsets, "offsets", -LARGEST, LARGEST)
        require(state["method"] in ("mean", "votes"), "the link is for an unknown way of voting")
        return Calibration(
            sizes=outputs.sizes,
            floors=floors,
            slopes=slopes,
            offsets=offsets,
            method=state["method"],
        )


@dataclass(frozen=True)
class Calibrator(ClassShares):
    """Only `sample_weight` counts, so the link undoes class weights and balanced bags."""

    needs_all_rows = True
    learns_out_of_bag = True

    method: Method

    def estimate(
        self, forest: Forest, dataset: Dataset, n_jobs: int | None
    ) -> tuple[Forest, Predictor]:
        own, encoded = forest.grown_on(dataset.fingerprint), dataset.encoded
        if not own.trees:
            raise ValueError("No tree was grown on this data, so it cannot calibrate the forest.")
        in_bag = InBag(own.bags, count_threads(n_jobs))
        shares = predict(own, kernel_table(encoded.values), self.method, n_jobs, in_bag)
        weights = evidence(dataset.sample_weight, dataset.n_rows)
        sizes = forest.outputs.sizes
        return forest, fit_calibration(shares, encoded.targets, weights, sizes, self.method)
