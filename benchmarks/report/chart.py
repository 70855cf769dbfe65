"""The chart of a race: fastforest's speed over the fastest peer's, on each data set."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from benchmarks.peers.libraries import LIBRARIES
from benchmarks.report.markdown import format_ratio
from benchmarks.report.ratios import SPEEDS, Lead, leads, mean_ratio

WIN, LOSS, INK, FAINT = "#2a78b5", "#d1603d", "#24292f", "#e3e6ea"
STYLE = {
    "font.size": 9,
    "text.color": INK,
    # Text stays text and identifiers stay fixed, so the same results give the same small file.
    "svg.fonttype": "none",
    "svg.hashsalt": "benchmark",
    "font.sans-serif": ["DejaVu Sans", "Verdana", "Arial"],
}


def draw_chart(results: Mapping[str, Any], path: Path) -> None:
    """Write one panel for each speed, in the format that the suffix of `path` names."""
    records = results["cases"]
    panels = {metric.title: leads(records, metric.key) for metric in SPEEDS}
    fit = panels[SPEEDS[0].title]
    names = sorted(records, key=lambda name: -fit[name].ratio if name in fit else 0)
    with matplotlib.rc_context(STYLE):
        figure = Figure(figsize=(10, 1.4 + 0.27 * len(names)), layout="constrained")
        figure.get_layout_engine().set(w_pad=0.12, h_pad=0.08)
        all_axes = figure.subplots(1, len(panels), sharey=True)
        for axes, (title, found) in zip(all_axes, panels.items(), strict=True):
            _draw_panel(axes, title, found, names)
        all_axes[0].set_yticks(range(len(names)), names)
        all_axes[0].set_ylim(len(names) - 0.4, -0.6)
        figure.supxlabel(
            "fastforest's speed as a multiple of the fastest peer's (named), log scale. "
            f"Same forest, {results['threads']} threads.",
            fontsize=9,
        )
        figure.savefig(path, metadata={"Date": None, "Creator": None})


def _draw_panel(axes: Axes, title: str, found: Mapping[str, Lead], names: list[str]) -> None:
    doublings = {name: math.log2(each.ratio) for name, each in found.items()}
    for name, length in doublings.items():
        row = names.index(name)
        axes.barh(row, length, height=0.66, color=WIN if length >= 0 else LOSS)
        label = f"{format_ratio(found[name].ratio)} {LIBRARIES[found[name].peer].title}"
        axes.annotate(
            label, (max(length, 0), row), (4, 0), textcoords="offset points", va="center", size=8
        )
    low, high = min([0, *doublings.values()]), max([1, *doublings.values()])
    ticks = range(math.ceil(low), math.floor(high) + 1)
    ticks = [tick for tick in ticks if tick % math.ceil(len(ticks) / 4) == 0]
    axes.set_xticks(ticks, [f"{2.0**tick:g}x" for tick in ticks])
    axes.set_xlim(low - 0.03 * (high - low), high + 0.8 * (high - low))  # Room for the labels.
    axes.axvline(0, color=INK, linewidth=0.8)
    axes.tick_params(length=0)
    axes.spines[["top", "right", "left"]].set_visible(False)
    axes.spines["bottom"].set_color(FAINT)
    if mean := mean_ratio(found):
        title += f"\ngeometric mean {format_ratio(mean)}"
    axes.set_title(title, loc="left", size=9, weight="bold")
