"""The survival benchmark's Brier score and its summary."""

import numpy as np
import pytest

from benchmarks import harness
from benchmarks.cases import survival
from benchmarks.data.survival_tables import Split


def test_the_brier_score_undoes_censoring():
    random = np.random.default_rng(0)
    ends, lost = random.exponential(1, 50_000), random.exponential(2, 50_000)
    arrays = ends[:, None], np.minimum(ends, lost), ends <= lost
    grid = np.linspace(0.1, 2, 20)
    truth = np.exp(-grid)
    found = survival.integrated_brier_score(Split(*arrays, *arrays), grid, truth)
    assert found == pytest.approx(np.trapezoid(truth * (1 - truth), grid) / 1.9, abs=0.002)


def test_a_later_run_keeps_the_peers_and_compares_with_the_best(tmp_path):
    flags = ["--datasets=gbsg", "--libraries=fastforest", "--trees=5", f"--results-dir={tmp_path}"]
    survival.main(flags)
    results = harness.read_json(tmp_path / "survival.json")
    [ours] = results["rows"]
    results["rows"] += [
        ours | {"Library": "comprisk", "Model": 1, "Concordance": ours["Concordance"] + 0.1},
        ours | {"Library": "scikit-survival", "Model": 7 * ours["Model"]},
    ]
    harness.write_json(tmp_path / "survival.json", results)
    survival.main([*flags, "--keep"])
    line = harness.read_json(tmp_path / "survival-summary.json")["rows"][0]
    assert line["Model, scikit-survival"] == pytest.approx(7)
    assert line["Concordance less the best"] == pytest.approx(-0.1)
