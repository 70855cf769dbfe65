import os
from pathlib import Path

import numpy as np
import pytest

from benchmarks import harness, race
from benchmarks.cases import large
from benchmarks.cases.method import out_of_bag_share


def test_a_race_on_a_file_writes_the_known_score(tmp_path: Path) -> None:
    path = tmp_path / "signs.csv"
    path.write_text("x,sign\n" + "-1,minus\n1,plus\n" * 25)
    flags = ["--target", "sign", "--libraries", "scikit-learn", "--trees", "3", "--seeds", "2"]
    race.main([str(path), *flags, "--results-dir", str(tmp_path)])
    record = harness.read_json(tmp_path / "file.json")["cases"]["signs"]
    assert (record["task"], record["rows"], record["test_rows"]) == ("classification", 40, 10)
    assert record["libraries"]["scikit-learn"]["scores"] == [1, 1]


def test_a_large_file_gives_the_same_model_mapped_and_in_batches(tmp_path: Path) -> None:
    large.main(["--parts", "file", "--shrink", "1000", "--results-dir", str(tmp_path)])
    _, mapped, batches = harness.read_json(tmp_path / "large-file.json")["rows"]
    assert (mapped["Read"], batches["Read"]) == ("memory-mapped", "in batches")
    assert mapped["Accuracy"] == batches["Accuracy"] > 0.6


def test_a_fresh_process_has_its_own_environment() -> None:
    assert harness.in_fresh_process(os.getenv, "COLOUR", environment={"COLOUR": "red"}) == "red"
    assert "COLOUR" not in os.environ


def test_a_dead_process_is_an_error() -> None:
    with pytest.raises(harness.BenchmarkError, match="exit code 3"):
        harness.in_fresh_process(os._exit, 3)


@pytest.mark.skipif(not Path("/proc/self/clear_refs").exists(), reason="exact only on Linux")
@pytest.mark.unsanitized
def test_peak_memory_counts_what_was_freed_and_not_what_was_held() -> None:
    held = np.ones(10_000_000)
    measurement = harness.measure(lambda: (held + 1).sum())
    assert measurement.peak_bytes == pytest.approx(held.nbytes, rel=0.1)


def test_the_recorded_command_has_no_folders() -> None:
    arguments = ["/home/me/a.csv", "--data-dir", "/data", "--results-dir=/out", "--trees=5"]
    assert harness.portable_arguments(arguments) == ["a.csv", "--trees", "5"]


def test_out_of_bag_share_counts_distinct_rows() -> None:
    assert out_of_bag_share([np.array([0, 0, 0, 1]), np.array([3, 2, 1, 0])], rows=4) == 0.25
