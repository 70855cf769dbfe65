"""scikit-learn's own tests, run on our classes."""

import re
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest
import sklearn.ensemble
from sklearn.utils.estimator_checks import check_estimator

import fastforest

MIGRATING = Path(__file__).parents[2] / "docs" / "migrating.md"
# A bootstrap of weighted rows is not one of repeated rows. scikit-learn declares the same two.
BOOTSTRAP_FAILURES = {
    f"check_sample_weight_equivalence_on_{kind}_data" for kind in ("dense", "sparse")
}
RUN_SWAPPED = """
import sys, numpy, pytest, sklearn.ensemble, fastforest

for name in ("RandomForest", "ExtraTrees"):
    for task in ("Classifier", "Regressor"):
        setattr(sklearn.ensemble, name + task, getattr(fastforest, name + task))
for name in ("IsolationForest", "RandomTreesEmbedding"):
    setattr(sklearn.ensemble, name, getattr(fastforest, name))

class Seeded:
    def pytest_runtest_call(self):
        numpy.random.seed(0)

pytest.main(sys.argv[1:], [Seeded()])
"""


@pytest.mark.parametrize("task", ["Classifier", "Regressor"])
@pytest.mark.parametrize("kind", ["RandomForest", "ExtraTrees", "DecisionTree"])
def test_estimator_checks(kind, task):
    model = getattr(fastforest, kind + task)(
        **{} if kind == "DecisionTree" else {"n_estimators": 5}
    )
    results = check_estimator(model, on_fail=None, on_skip=None)
    failed = {
        each["check_name"]: each["exception"] for each in results if each["status"] == "failed"
    }
    assert len(results) > 50
    assert failed.keys() == (BOOTSTRAP_FAILURES if kind == "RandomForest" else set()), failed


@pytest.mark.parametrize("kind", ["IsolationForest", "RandomTreesEmbedding"])
def test_estimator_checks_without_a_target(kind):
    results = check_estimator(getattr(fastforest, kind)(n_estimators=5), on_fail=None, on_skip=None)
    failed = {
        each["check_name"]: each["exception"] for each in results if each["status"] == "failed"
    }
    assert len(results) > 40
    assert failed.keys() == (BOOTSTRAP_FAILURES if kind == "IsolationForest" else set()), failed


@pytest.mark.parametrize(("name", "n_cases"), [("test_forest.py", 250), ("test_iforest.py", 25)])
def test_a_suite_fails_only_where_the_migration_page_says(name, n_cases, tmp_path):
    suite = Path(sklearn.ensemble.__file__).parent / "tests" / name
    options = ["--junitxml=results.xml", "--tb=short"]
    options += ["--assert=plain", "--disable-plugin-autoload", "-p", "no:cacheprovider"]
    options += [f"--confcutdir={suite.parents[2]}"]  # its fixtures, wherever it is installed
    run = subprocess.run(
        [sys.executable, "-c", RUN_SWAPPED, str(suite), *options],
        cwd=tmp_path,
        capture_output=True,
        text=True,
        check=True,
    )
    cases = list(ElementTree.parse(tmp_path / "results.xml").iter("testcase"))
    ran, failed = set(), set()
    for case in cases:
        name = case.get("name").partition("[")[0]
        ran.add(name)
        if case.find("failure") is not None or case.find("error") is not None:
            failed.add(name)
    listed = set(re.findall(r"`(test_\w+)`", MIGRATING.read_text(encoding="utf-8")))
    assert len(cases) > n_cases, run.stdout
    assert failed == listed & ran, run.stdout
