"""How fastforest compares with the best peer, from a race's raw records."""

from collections.abc import Iterable, Mapping
from statistics import geometric_mean
from typing import Any, NamedTuple

from benchmarks.peers.libraries import LIBRARIES, OURS

Records = Mapping[str, Mapping[str, Any]]
PEERS = tuple(name for name, library in LIBRARIES.items() if library.is_peer)
# A peak below this is allocator noise, and may be zero, so ratios count it as this much.
MEMORY_FLOOR = 1_000_000


class Metric(NamedTuple):
    title: str
    key: str
    unit: str


METRICS = {
    "fit": Metric("Fit", "fit_seconds", "seconds"),
    "predict": Metric("Batch predict", "predict_seconds", "seconds"),
    "one-row": Metric("One-row predict", "batch_1_seconds", "seconds"),
    "memory": Metric("Peak memory in fit", "fit_peak_bytes", "bytes"),
    "size": Metric("Model size", "model_bytes", "bytes"),
}
SPEEDS = tuple(metric for metric in METRICS.values() if metric.unit == "seconds")


class Lead(NamedTuple):
    """The best peer's figure over ours: above 1 fastforest wins."""

    ratio: float
    peer: str


def lead(
    record: Mapping[str, Any], key: str, peers: Iterable[str] = PEERS, ours: str = OURS
) -> Lead | None:
    figures = {name: entry[key] for name, entry in record["libraries"].items() if key in entry}
    best = min((peer for peer in peers if peer in figures), key=figures.__getitem__, default=None)
    if best is None or ours not in figures:
        return None
    own, theirs = figures[ours], figures[best]
    if key == METRICS["memory"].key:
        own, theirs = max(own, MEMORY_FLOOR), max(theirs, MEMORY_FLOOR)
    return Lead(theirs / own, best)


def leads(
    records: Records, key: str, peers: Iterable[str] = PEERS, ours: str = OURS
) -> dict[str, Lead]:
    """The lead on each data set where both sides have a figure."""
    return {
        name: found for name, record in records.items() if (found := lead(record, key, peers, ours))
    }


def mean_ratio(found: Mapping[str, Lead]) -> float | None:
    return geometric_mean(each.ratio for each in found.values()) if found else None
