import importlib
from pathlib import Path
from typing import Any

import pytest

from benchmarks import harness
from benchmarks.__main__ import commands
from benchmarks.report.markdown import format_bytes, format_ratio, format_seconds
from benchmarks.report.pages import OPENING_MARKER, fill_markers, render_blocks, update_docs


def record(**fit_seconds: float | None) -> dict[str, Any]:
    libraries = {
        name: {"fit_seconds": seconds, "scores": [0.5]} if seconds else {"unsupported": "NaN"}
        for name, seconds in fit_seconds.items()
    }
    shape = {"rows": 8, "test_rows": 2, "columns": 3}
    return {"task": "regression", **shape, "forest": {"trees": 100}, "libraries": libraries}


RACE = {
    "run": {"command": "race", "date": "2000-01-01", "hardware": "abacus", "versions": {}},
    "threads": 2,
    "cases": {
        "won": record(fastforest=1, onedal=8, ydf=16),
        "lost": record(fastforest=4, onedal=None, ydf=2),
    },
}


def test_ratios_are_against_the_fastest_peer_and_losses_show() -> None:
    blocks = render_blocks({"main": RACE})
    # The geometric mean of 8 and 1/2 is 2; against YDF alone, of 16 and 1/2, it is 2.83.
    assert "| Fit | 8.00x | 2.83x | 2.00x | lost 0.50x | lost 0.50x |" in blocks["headline"]
    assert "| 4.00 s | not supported (NaN) | 2.00 s | **0.50x (loss)** |" in blocks["main-fit"]


def test_docs_change_only_between_markers(tmp_path: Path) -> None:
    readme = tmp_path / "README.md"
    readme.write_text("before\n<!-- benchmark:load -->\nstale\n<!-- /benchmark:load -->\nafter\n")
    harness.write_table(tmp_path, "load", [{"Model": "a", "Load": 0.002}], {"Load": "seconds"})
    results = {"main": RACE, "load": harness.read_json(tmp_path / "load.json")}
    update_docs(tmp_path, results)
    page = readme.read_text()
    assert page.startswith("before\n<!-- benchmark:load -->\n\n| Model | Load |\n")
    assert "| a | 2.00 ms |" in page
    assert page.endswith("<!-- /benchmark:load -->\nafter\n")
    assert "stale" not in page
    assert "0.50x YDF" in (tmp_path / "docs" / "benchmark.svg").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("page", "message"),
    [
        ("<!-- benchmark:known -->", "not closed"),
        ("<!-- benchmark:other --><!-- /benchmark:other -->", "no results for benchmark:other"),
    ],
)
def test_a_bad_marker_is_an_error(page: str, message: str) -> None:
    with pytest.raises(harness.BenchmarkError, match=message):
        fill_markers(page, {"known": ""}, "page.md")


def test_rounding_picks_the_unit_and_never_hides_a_loss() -> None:
    assert format_seconds(0.9999) == "1.00 s"
    assert format_bytes(12_345_678) == "12.3 MB"
    assert format_ratio(0.999) == "0.99x"


def test_the_docs_show_each_published_table_once_and_as_it_is() -> None:
    paths = harness.PUBLISHED_RESULTS.glob("*.json")
    results = {path.stem: harness.read_json(path) for path in paths}
    blocks, shown = render_blocks(results), []
    for pattern in ("README.md", "docs/benchmarks.md", "docs/benchmarks/*.md"):
        for path in harness.ROOT.glob(pattern):
            page = path.read_text(encoding="utf-8")
            assert fill_markers(page, blocks, path.name) == page, "run python -m benchmarks.report"
            if pattern != "README.md":  # which may repeat the headline figures
                shown += OPENING_MARKER.findall(page)
    assert len(shown) == len(set(shown))
    assert blocks.keys() & results.keys() <= set(shown)


@pytest.mark.parametrize("name", sorted(commands().keys() - {"race", "report"}))
def test_each_benchmark_starts_and_is_in_the_docs(
    name: str, capsys: pytest.CaptureFixture[str]
) -> None:
    with pytest.raises(SystemExit, match="0"):
        importlib.import_module(f"benchmarks.cases.{name}").main(["--help"])
    assert "--publish" in capsys.readouterr().out
    assert f"| `{name}` |" in (harness.ROOT / "docs" / "benchmarks.md").read_text(encoding="utf-8")
