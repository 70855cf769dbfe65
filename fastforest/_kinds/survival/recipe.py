"""How a survival forest reads its rows."""

from dataclasses import replace
from typing import Any

import numpy as np

from fastforest._core.sampling.strata import small_classes
from fastforest._core.training.dataset import Dataset
from fastforest._core.training.encoded import Relabeler
from fastforest._core.training.recipe import Recipe
from fastforest._kinds.survival.outcomes import times_and_events

FEWEST_LATE_EVENTS = 3
"""In a stratum of their own. Of three, a bag holds two."""


class SurvivalRecipe(Recipe):
    def read(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Dataset:
        dataset = super().read(X, y, sample_weight, groups)
        times, events = weighted_outcomes(dataset)
        if not events.any():
            rows = "row" if dataset.sample_weight is None else "row that has any weight"
            raise ValueError(
                f"y has no event: every {rows} is censored, so there is nothing to learn. Check "
                "that the event is True or 1 where it was seen."
            )
        event_times = np.unique(times[events])
        strata = _strata(times, events)
        times, events = times_and_events(dataset.encoded.targets)
        # The last event time that a row was at risk for, counted back; see `hazards.pxd`.
        places = event_times.searchsorted(times, "right") - 1.0 - len(event_times)
        encoded = replace(dataset.encoded, relabeler=Relabeler("log_rank", np.c_[places, events]))
        return replace(dataset, encoded=encoded, small_classes=strata)


def _strata(times: np.ndarray, events: np.ndarray) -> list[np.ndarray]:
    """Where they are few, every bag has as many censored rows, early events and late events.

    On 40 rows of noise with 8 events, that takes out-of-bag concordance from 0.35 to 0.47.
    """
    is_late = times > np.median(times[events])
    is_halved = np.count_nonzero(events & is_late) >= FEWEST_LATE_EVENTS
    return small_classes(events * (1 + (is_late & is_halved)))


def weighted_outcomes(dataset: Dataset) -> tuple[np.ndarray, np.ndarray]:
    """The times and events of the rows that have any weight."""
    targets, weights = dataset.encoded.targets, dataset.sample_weight
    return times_and_events(targets if weights is None else targets[weights > 0])


def distinct_times(dataset: Dataset) -> tuple[np.ndarray, np.ndarray]:
    """Ascending, and whether each has an event."""
    times, events = weighted_outcomes(dataset)
    distinct, positions = np.unique(times, return_inverse=True)
    return distinct, np.bincount(positions, events) > 0
