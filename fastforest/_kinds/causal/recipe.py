"""How a causal forest reads a study, and draws and sizes its trees."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from fastforest._core.sampling.halves import HalfSampler
from fastforest._core.sampling.rates import LIGHTEST
from fastforest._core.sampling.sampler import Sampler
from fastforest._core.targets import Numbers, Target
from fastforest._core.training.dataset import Dataset, TrainingSpec
from fastforest._core.training.encoded import Relabeler
from fastforest._core.training.parameters import LARGEST, Parameters, draw_seed, resolve_settings
from fastforest._core.training.recipe import Recipe
from fastforest._core.training.settings import Settings
from fastforest._kernels.grow.sampling import tree_seed
from fastforest._kinds.causal.centring import BlendedForests, centre
from fastforest._kinds.causal.copies import groups_of_copies
from fastforest._kinds.causal.study import Study, check_arms, read_column

TREES_PER_HALF = 2
"""With 4, intervals were up to a tenth narrower, and covered up to 0.025 less."""
FEWEST_UNITS = 4
"""Half of them are held out of bag, and a tree needs one to split and one to fill its leaves."""
CENTRING_TREES, LARGE_TABLE = 96, 50_000
"""For each value that is centred. A table of more rows gets half of them: at 100,000 rows, that
raised the effects' error by 0.5%, and saved a third of a fit of 200 trees."""
N_MOMENTS = 5


@dataclass(frozen=True, eq=False, kw_only=True)
class Effects(Target):
    task: ClassVar[str] = "causal effects"
    score_name: ClassVar[str] = "R-score"
    gain_name: ClassVar[str] = "differences in effect"

    def read(self, y: Any, n_rows: int) -> tuple[Self, np.ndarray]:
        raise ValueError(
            "A CausalForest's effects cannot be compared with y, so it has no tuning, permutation "
            "importance or other scores against y, and no fit on Dask or in batches. Call "
            "fit(X, y, treatment=...), and see oob_score_ and feature_importances_."
        )

    @property
    def sizes(self) -> tuple[int, ...]:
        return (N_MOMENTS,)

    @property
    def names(self) -> list[str]:
        return ["effect"]


@dataclass(frozen=True, eq=False, kw_only=True)
class CausalDataset(Dataset):
    study: Study


class CausalRecipe(Recipe):
    def read_study(
        self, X: Any, y: Any, treatment: Any, propensity: Any, sample_weight: Any, groups: Any
    ) -> CausalDataset:
        """Also centres it. The table is coded once, for those forests and for the causal one."""
        if treatment is None:
            raise ValueError(f"{self.name} needs each row's treatment: fit(X, y, treatment=...).")
        dataset = replace(self, target=Numbers()).read(X, y, sample_weight, groups)
        if dataset.target.n_outputs > 1:
            raise ValueError(
                f"y should be a 1d array, but it has {dataset.target.n_outputs} outputs. Fit one "
                f"{self.name} for each."
            )
        outcome, weights = dataset.encoded.targets[:, 0], row_weights(dataset)
        treatment = read_column(treatment, dataset.n_rows, "treatment")
        if groups is None:
            copies = groups_of_copies(dataset.encoded.values, treatment, weights > 0)
            dataset = replace(dataset, groups=copies)
        forests = BlendedForests(
            dataset.encoded, self._centring_spec(dataset), weights, self.n_jobs
        )
        check_arms(treatment, weights > 0, dataset.groups)
        study = centre(outcome, treatment, propensity, weights, forests)
        relabeler = Relabeler("causal", study.residuals, (self._least_of_each,) * 2)
        encoded = replace(dataset.encoded, targets=np.zeros((len(outcome), 1)), relabeler=relabeler)
        dataset = replace(dataset, encoded=encoded, target=replace(self.target, n_outputs=1))
        return CausalDataset(**vars(dataset), study=study)

    def spec(self, dataset: Dataset, seeds: Sequence[int] = ()) -> TrainingSpec:
        plain = half_of_units(dataset)
        n_draws = max(2, int(self.max_samples * plain.n_units))
        fields = plain.__getstate__() | {"n_draws": n_draws, "trees_per_half": TREES_PER_HALF}
        sampler = HalfSampler(**fields)  # type: ignore[arg-type]
        sized = replace(self, min_samples_leaf=1, min_samples_split=4 * self._least_of_each)
        settings = _settings(sized, dataset)
        return TrainingSpec(settings, sampler, _carried(dataset), sampler.sharing_halves(seeds))

    def _centring_spec(self, dataset: Dataset) -> TrainingSpec:
        """It follows no parameter but the seed, so that settings can be compared out of bag."""
        seed = draw_seed(self.random_state)
        is_large = np.count_nonzero(row_weights(dataset)) > LARGE_TABLE
        n_trees = CENTRING_TREES // 2 if is_large else CENTRING_TREES
        seeds = [tree_seed(seed, LARGEST + k) for k in range(n_trees)]
        settings = _settings(Parameters(max_features="auto"), dataset)
        return TrainingSpec(settings, half_of_units(dataset), _carried(dataset), seeds)

    @property
    def _least_of_each(self) -> int:
        return min(int(self.min_samples_leaf), LARGEST // 4)


def _settings(parameters: Parameters, dataset: Dataset) -> Settings:
    """Trees are grown on one number a row, whatever their leaves hold later."""
    if parameters.max_features == "auto":
        count = math.ceil(math.sqrt(dataset.schema.n_columns) + 20)
        parameters = replace(parameters, max_features=count)
    return resolve_settings(parameters, replace(dataset, target=Numbers(n_outputs=1)))


def half_of_units(dataset: Dataset) -> Sampler:
    """Draws half of the rows or groups that have weight, all with the same chance."""
    weights, groups = dataset.sample_weight, dataset.groups
    units = weightless = None
    if weights is not None and not weights.all():
        units = np.flatnonzero(weights) if groups is None else np.unique(groups[weights > 0])
        units, weightless = units.astype(np.int32), None if groups is None else weights == 0
    sampler = Sampler(
        dataset.n_rows,
        0,
        False,
        units,
        groups=groups,
        weightless=weightless,
        fingerprint=dataset.fingerprint,
        sample_weight=None if weights is None else weights.copy(),
    )
    if sampler.n_units < FEWEST_UNITS:
        raise ValueError(
            f"A causal forest holds some {'rows' if groups is None else 'groups'} back, so it "
            f"needs at least {FEWEST_UNITS} with weight. Got {sampler.n_units}."
        )
    return replace(sampler, n_draws=sampler.n_units // 2)


def row_weights(rows: Dataset | Sampler) -> np.ndarray:
    """The weights of the fit: 0, or else from a size whose products are safe up to 1."""
    if (weights := rows.sample_weight) is None:
        return np.ones(rows.n_rows)
    return np.maximum(weights / weights.max(), LIGHTEST * (weights > 0))


def _carried(dataset: Dataset) -> np.ndarray | None:
    """None if the rows that have weight all have the same."""
    weights = row_weights(dataset)
    return None if weights.min(where=weights > 0, initial=1) == 1 else weights
