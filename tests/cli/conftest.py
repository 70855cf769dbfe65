from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pytest

from fastforest.cli import main, models
from fastforest.cli.options import Flags
from fastforest.cli.reading import delimited, source
from fastforest.cli.reading.files import open_source
from fastforest.cli.reading.training import Request, TrainingFile


class Outcome(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture(autouse=True)
def _in_scratch_folder(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def run(capsys: pytest.CaptureFixture[str]) -> Callable[..., Outcome]:
    """Runs a command line, then any further arguments as they are, and expects success."""

    def run(command: str, *arguments: str, succeeds: bool = True) -> Outcome:
        words = [*command.split(), *arguments]
        if words[0] == "fit":
            words[1:1] = ["--quiet", "--output", "model.forest"]
            words[1:1] = [] if {"tree", "boosted"} & {*words} else ["--trees", "20"]
        try:
            status = main(words)
        except SystemExit as stop:
            status = stop.code
        outcome = Outcome(status, *capsys.readouterr())
        assert (status == 0) == succeeds, outcome
        return outcome

    return run


@pytest.fixture
def refusal(run: Callable[..., Outcome]) -> Callable[..., str]:
    """The one line with which a command fails, having changed no file."""

    def refusal(command: str, *arguments: str) -> str:
        before = {path: path.read_bytes() for path in Path().iterdir() if path.is_file()}
        outcome = run(command, *arguments, succeeds=False)
        assert {path: path.read_bytes() for path in Path().iterdir() if path.is_file()} == before
        assert not (command.startswith("predict") and outcome.out)
        (line,) = (each for each in outcome.err.splitlines() if ": warning: " not in each)
        assert line.startswith("fastforest: error: ")
        return line

    return refusal


@pytest.fixture
def small_batches(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 256)
    monkeypatch.setattr(source, "BATCH_ROWS", 10)
    monkeypatch.setattr(models, "RESULT_CELLS", 7)


@pytest.fixture
def read() -> Callable[..., dict[str, list]]:
    """The values that `fit` takes from a file, by column."""

    def read(path: str | Path, target: str = "y", **flags: Any) -> dict[str, list]:
        asked = {name: flags.pop(name) for name in Request._fields if name in flags}
        with open_source(Path(path), [target], Flags(**flags)) as table:
            rows = TrainingFile(table, Request(target, **asked)).read()
        columns = {name.lower(): cells for name, cells in rows.X.to_pydict().items()}
        return columns | {target: rows.y.to_pylist()}

    return read


@pytest.fixture
def houses() -> pd.DataFrame:
    """Also saved as houses.csv."""
    random, count = np.random.default_rng(0), 80
    frame = pd.DataFrame(
        {
            "city": random.choice(["Zürich", "New York", "Oslo"], count),
            "code": random.choice(["007", "7", "012"], count),
            "sold": pd.Timestamp("2023-01-01")
            + pd.to_timedelta(random.integers(500, size=count), "D"),
            "area": random.uniform(-200, 3000, count).round(2),
            "garden": random.random(count) < 0.5,
        }
    )
    frame["price"] = (frame.area + 2000 * (frame.code == "007") + 500 * frame.garden).round(1)
    frame.loc[[3, 9], "area"] = np.nan
    frame.to_csv("houses.csv", index=False)
    return frame
