"""Regenerate the benchmark tables in README.md and docs/, and the chart, from the raw results.

A table goes between `<!-- benchmark:NAME -->` and `<!-- /benchmark:NAME -->`.
"""

import argparse
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from benchmarks import harness
from benchmarks.harness import BenchmarkError
from benchmarks.report.markdown import results_table
from benchmarks.report.race_tables import headline, race_blocks

HEADLINE_RACE = "main"
OPENING_MARKER = re.compile(r"^<!-- benchmark:([\w-]+) -->", re.MULTILINE)


def render_blocks(all_results: Mapping[str, Mapping[str, Any]]) -> dict[str, str]:
    """Every table by marker name. A results file's name is the first part of its markers."""
    blocks = {}
    for name, results in all_results.items():
        if "cases" in results:
            parts = race_blocks(results).items()
            blocks |= {f"{name}-{part}": text for part, text in parts if text}
        else:
            blocks[name] = results_table(results)
    if HEADLINE_RACE in all_results:
        blocks["headline"] = headline(all_results[HEADLINE_RACE])
    return blocks


def fill_markers(page: str, blocks: Mapping[str, str], page_name: str) -> str:
    position = 0
    while opening := OPENING_MARKER.search(page, position):
        name = opening[1]
        closing = f"<!-- /benchmark:{name} -->"
        end = page.find(closing, opening.end())
        if end < 0 or OPENING_MARKER.search(page, opening.end(), end):
            raise BenchmarkError(f"{page_name}: benchmark:{name} is not closed by {closing}")
        if name not in blocks:
            raise BenchmarkError(
                f"{page_name}: no results for benchmark:{name}; run its script with --publish, "
                "or see --list for the names"
            )
        position = opening.end()
        page = f"{page[:position]}\n\n{blocks[name]}\n\n{page[end:]}"
    return page


def update_docs(root: Path, all_results: Mapping[str, Mapping[str, Any]]) -> list[Path]:
    """Return the files written. A bad marker on any page leaves all of them as they were."""
    blocks = render_blocks(all_results)
    changed = {}
    for path in [*root.glob("README.md"), *sorted(root.glob("docs/**/*.md"))]:
        page = path.read_text(encoding="utf-8")
        if (filled := fill_markers(page, blocks, path.name)) != page:
            changed[path] = filled
    for path, page in changed.items():
        with harness.replacing(path) as scratch:
            scratch.write_text(page, encoding="utf-8")
    if HEADLINE_RACE not in all_results:
        return list(changed)

    from benchmarks.report.chart import draw_chart

    chart = root / "docs" / "benchmark.svg"
    with harness.replacing(chart) as scratch:
        draw_chart(all_results[HEADLINE_RACE], scratch)
    return [*changed, chart]


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.report", description=__doc__)
    add = parser.add_argument
    add("--results-dir", type=Path, help="default: benchmarks/results")
    add("--list", action="store_true", help="list the marker names, and write nothing")
    add("--show", nargs="*", metavar="NAME", help="print these tables, or all, and write nothing")
    options = parser.parse_args(arguments)
    folder = options.results_dir or harness.PUBLISHED_RESULTS
    all_results = {path.stem: harness.read_json(path) for path in sorted(folder.glob("[!.]*.json"))}
    if not all_results:
        raise BenchmarkError(f"no results in {folder}: run `python -m benchmarks.race --publish`")
    if options.list:
        print("\n".join(render_blocks(all_results)))
    elif options.show is not None:
        blocks = render_blocks(all_results)
        for name in options.show or blocks:
            if name not in blocks:
                raise BenchmarkError(f"no table {name!r}: see --list for the names")
            print(f"## {name}\n\n{blocks[name]}\n")
    else:
        for path in update_docs(harness.ROOT, all_results):
            print(f"wrote {path.relative_to(harness.ROOT)}")
