"""The Markdown tables of one race."""

import re
import statistics
from collections.abc import Iterable, Mapping
from typing import Any

from benchmarks.data.datasets import CREDITS
from benchmarks.data.problem import CLASSIFICATION
from benchmarks.peers.libraries import BASELINE, LIBRARIES, OURS, RELEASE
from benchmarks.report.markdown import UNITS, format_ratio, run_note, table
from benchmarks.report.ratios import (
    METRICS,
    PEERS,
    SPEEDS,
    Metric,
    Records,
    lead,
    leads,
    mean_ratio,
)

RATIO = "Best peer / fastforest"
TITLES = {name: library.title for name, library in LIBRARIES.items()}


def race_blocks(results: Mapping[str, Any]) -> dict[str, str]:
    """The race's tables by the last part of their marker names."""
    records = results["cases"]
    return {
        "summary": summary_table(records),
        **{name: metric_table(records, metric) for name, metric in METRICS.items()},
        "release": release_table(records),
        "batches": batches_table(records),
        "score": score_table(records),
        "data": data_table(records),
        "run": f"{results['threads']} threads. {run_note(results['run'])}",
    }


def progress_line(library: str, figures: Mapping[str, Any]) -> str:
    parts = [
        f"{name} {UNITS[metric.unit](figures[metric.key])}"
        for name, metric in METRICS.items()
        if metric.key in figures
    ]
    text = _absence(figures) or ", ".join([*parts, f"score {_score(figures)}"])
    return f"  {library:<20}{text}"


def headline(results: Mapping[str, Any]) -> str:
    records = results["cases"]
    trees = sorted({record["forest"]["trees"] for record in records.values()})
    peers = ", ".join(TITLES[name] for name in _entrants(records) if name in PEERS)
    return (
        f"{summary_table(records, SPEEDS, baseline=False)}\n\n"
        f"Speed as a multiple of the peer's, by geometric mean over {len(records)} data sets, with "
        f"{' or '.join(map(str, trees))} full trees on {results['threads']} threads "
        f"({results['run']['hardware']}). The best peer is chosen on each data set from {peers}."
    )


def summary_table(
    records: Records, metrics: Iterable[Metric] = METRICS.values(), baseline: bool = True
) -> str:
    """Geometric means of the peers' figures over ours, with the worst case and every loss."""
    contests = [(metric.title, metric.key, OURS) for metric in metrics]
    if baseline:
        contests.append(("Fit, baseline build", METRICS["fit"].key, BASELINE))
    peers = [name for name in _entrants(records) if name in PEERS]
    rows = []
    for title, key, ours in contests:
        if not (found := leads(records, key, ours=ours)):
            continue
        ranked = sorted(found, key=lambda name: found[name].ratio)
        cells = {name: f"{name} {format_ratio(found[name].ratio)}" for name in ranked}
        losses = [cells[name] for name in ranked if found[name].ratio < 1]
        losses += [
            f"{name} (failed)"
            for name, record in records.items()
            if "failed" in record["libraries"].get(ours, {})
        ]
        row: dict[str, Any] = {"": title}
        for peer in peers if len(peers) > 1 else ():
            row[f"vs {TITLES[peer]}"] = mean_ratio(leads(records, key, [peer], ours))
        row[f"vs {'best peer' if len(peers) > 1 else TITLES[peers[0]]}"] = mean_ratio(found)
        rows.append(row | {"Worst": cells[ranked[0]], "Losses": ", ".join(losses) or "none"})
    if not rows:
        return "No ratios: they need figures from fastforest and from a peer."
    return table(rows, {title: "ratio" for title in rows[0] if title.startswith("vs ")})


def release_table(records: Records) -> str:
    """The earlier release's figures over today's, if it ran."""
    rows = []
    for metric in METRICS.values():
        if found := leads(records, metric.key, [RELEASE]):
            worst = min(found, key=lambda name: found[name].ratio)
            rows.append(
                {
                    "": metric.title,
                    "Geometric mean": mean_ratio(found),
                    "Worst": f"{worst} {format_ratio(found[worst].ratio)}",
                    "Losses": ", ".join(name for name in found if found[name].ratio < 1) or "none",
                }
            )
    return table(rows, {"Geometric mean": "ratio"}) if rows else ""


def metric_table(records: Records, metric: Metric) -> str:
    entrants = _entrants(records, metric.key)
    rows = [
        {"Data set": name, **_comparison(record, metric.key, entrants)}
        for name, record in records.items()
    ]
    if found := leads(records, metric.key):
        rows.append({"Data set": "Geometric mean", RATIO: mean_ratio(found)})
        rows.append({"Data set": "Worst", RATIO: min(found.values()).ratio})
    return table(rows, _units(metric.unit))


def batches_table(records: Records) -> str:
    """The time of one call by batch size, for the cases that were timed at several."""
    rows = []
    for name, record in records.items():
        keys = {key for figures in record["libraries"].values() for key in figures}
        matches = filter(None, (re.fullmatch(r"batch_(\d+)_seconds", key) for key in keys))
        sizes = {int(match[1]): match[0] for match in matches}
        if len(sizes) > 1:
            sizes[record["test_rows"]] = METRICS["predict"].key
            rows += [
                {"Data set": name, "Rows": size, **_comparison(record, key, _entrants(records))}
                for size, key in sorted(sizes.items())
            ]
    return table(rows, _units("seconds") | {"Rows": "count"}) if rows else ""


def score_table(records: Records) -> str:
    """Test scores: the mean and standard deviation where there are several seeds."""
    rows = []
    for name, record in records.items():
        row = {"Data set": name, "Score": "accuracy" if record["task"] == CLASSIFICATION else "R²"}
        for library in _entrants(records):
            if figures := record["libraries"].get(library):
                row[TITLES[library]] = _absence(figures) or _score(figures)
        rows.append(row)
    return table(rows, _units("score"))


def data_table(records: Records) -> str:
    rows = [
        {
            "Data set": name,
            "Task": record["task"],
            "Training rows": record["rows"],
            "Test rows": record["test_rows"],
            "Columns": record["columns"],
            "Trees": record["forest"]["trees"],
        }
        | ({"Source": CREDITS[name]} if name in CREDITS else {})
        for name, record in records.items()
    ]
    return table(rows, dict.fromkeys(["Training rows", "Test rows", "Columns", "Trees"], "count"))


def _entrants(records: Records, key: str = "scores") -> list[str]:
    """The libraries that have the figure `key` somewhere."""
    present = {
        name
        for record in records.values()
        for name, figures in record["libraries"].items()
        if key in figures
    }
    return [name for name in LIBRARIES if name in present]


def _comparison(record: Mapping[str, Any], key: str, entrants: list[str]) -> dict[str, Any]:
    row = {}
    for library in entrants:
        figures = record["libraries"].get(library, {})
        row[TITLES[library]] = _absence(figures) or figures.get(key)
    if found := lead(record, key):
        text = format_ratio(found.ratio)
        row[RATIO] = f"**{text} (loss)**" if found.ratio < 1 else text
    return row


def _units(unit: str) -> dict[str, str]:
    return dict.fromkeys(TITLES.values(), unit) | {RATIO: "ratio"}


def _absence(figures: Mapping[str, Any]) -> str | None:
    if "unsupported" in figures:
        return f"not supported ({figures['unsupported']})"
    return "failed" if "failed" in figures else None


def _score(figures: Mapping[str, Any]) -> str:
    scores = figures["scores"]
    mean = UNITS["score"](statistics.fmean(scores))
    return f"{mean} ± {UNITS['score'](statistics.stdev(scores))}" if len(scores) > 1 else mean
