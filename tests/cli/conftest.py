from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest

from fastforest.cli import main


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
            words[1:1] = ["--quiet", "--trees", "20", "--output", "model.forest"]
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
        before = {path: path.read_bytes() for path in Path().iterdir()}
        outcome = run(command, *arguments, succeeds=False)
        assert {path: path.read_bytes() for path in Path().iterdir()} == before
        assert not (command.startswith("predict") and outcome.out)
        (line,) = outcome.err.splitlines()
        assert line.startswith("fastforest: error: ")
        return line

    return refusal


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
