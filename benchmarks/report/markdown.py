"""Numbers and tables as Markdown."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

NO_VALUE = "-"


def _three_digits(value: float) -> str:
    rounded = float(f"{value:.3g}")
    decimals = max(0, 2 - math.floor(math.log10(abs(rounded)))) if rounded else 0
    return f"{rounded:,.{decimals}f}"


def _with_unit(value: float, units: Mapping[str, float]) -> str:
    """Use the first of the descending `units` that the rounded value reaches, or the last."""
    rounded = abs(float(f"{value:.3g}"))
    unit = next((unit for unit, size in units.items() if rounded >= size), list(units)[-1])
    return f"{_three_digits(value / units[unit])} {unit}"


def format_seconds(seconds: float) -> str:
    return _with_unit(seconds, {"s": 1, "ms": 1e-3, "µs": 1e-6})


def format_bytes(count: float) -> str:
    return _with_unit(count, {"GB": 1e9, "MB": 1e6, "kB": 1e3})


def format_ratio(ratio: float) -> str:
    # A narrow loss must not be rounded up into a tie.
    shown = min(ratio, 0.99) if ratio < 1 else ratio
    return f"{shown:.2f}x" if shown < 10 else f"{shown:,.1f}x"


UNITS: dict[str, Callable[[Any], str]] = {
    "seconds": format_seconds,
    "bytes": format_bytes,
    "ratio": format_ratio,
    "score": "{:.4f}".format,
    "percent": "{:.1%}".format,
    "count": "{:,}".format,
}


def table(rows: Sequence[Mapping[str, Any]], units: Mapping[str, str] | None = None) -> str:
    """One column for each key of the rows. Text passes through, and a gap shows as a dash."""
    titles = list(dict.fromkeys(title for row in rows for title in row))
    formats = {title: UNITS[unit] for title, unit in (units or {}).items()}

    def cell(title: str, value: Any) -> str:
        if value is None:
            return NO_VALUE
        text = value if isinstance(value, str) else formats.get(title, str)(value)
        return text.replace("|", r"\|")

    lines = [
        titles,
        ["--:" if title in formats else "---" for title in titles],
        *([cell(title, row.get(title)) for title in titles] for row in rows),
    ]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def run_note(run: Mapping[str, Any]) -> str:
    versions = ", ".join(f"{package} {version}" for package, version in run["versions"].items())
    note = f"`{run['command']}` on {run['date']}: {run['hardware']}; {versions}."
    if "peers_date" in run:
        note += f" The peers' figures are from a separate run on {run['peers_date']}."
    return note


def results_table(results: Mapping[str, Any]) -> str:
    """Render what `harness.write_table` wrote."""
    parts = [table(results["rows"], results["units"]), results["note"], run_note(results["run"])]
    return "\n\n".join(filter(None, parts))
