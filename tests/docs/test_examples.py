"""Runs every Python block and every `fastforest` command in the docs, a page at a time."""

import re
import shlex
from pathlib import Path

import matplotlib
import numpy as np
import pandas as pd
import pytest
from distributed import LocalCluster
from matplotlib import pyplot
from numpy.testing import assert_array_equal
from sklearn.metrics import brier_score_loss, recall_score

import fastforest
from fastforest.cli import main

ROOT = Path(__file__).parents[2]
PAGES = {
    path.relative_to(ROOT).as_posix(): path.read_text(encoding="utf-8")
    for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
}
TESTED_APART = {f"docs/{name}.md" for name in ("tutorial", "rare-events", "large-data")}

pytestmark = pytest.mark.filterwarnings("ignore:FigureCanvasAgg is non-interactive")


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page, re.DOTALL | re.MULTILINE)


def run(page, **names):
    for block in blocks(page, "python"):
        exec(block, names)
    return names


@pytest.fixture(autouse=True)
def scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    matplotlib.use("Agg")
    yield
    pyplot.close("all")


@pytest.mark.parametrize(
    "name", [name for name in PAGES if blocks(PAGES[name], "python") and name not in TESTED_APART]
)
def test_a_page_runs_by_itself(name):
    given = {}
    if name == "docs/model-files.md":  # It starts from the reader's own model.
        model = fastforest.RandomForestRegressor(2).fit([[0], [1]], [0, 1])
        given = {"fastforest": fastforest, "model": model}
    run(PAGES[name], **given)


def test_the_tutorial_runs_from_raw_frame_to_saved_model():
    names = run(PAGES["docs/tutorial.md"])
    assert len(names["table"]) == 4454
    assert names["test_auc"] > 0.8
    assert len(list(Path().glob("*.png"))) == 6
    assert_array_equal(*(names[key].predict_proba(names["X"]) for key in ("model", "loaded")))


def test_the_page_on_rare_events_shows_what_it_says():
    names = run(PAGES["docs/rare-events.md"])
    X, y, plain, balanced = (names[key] for key in ("X_test", "y_test", "plain", "balanced"))
    assert brier_score_loss(y, names["risk"]) < brier_score_loss(y, plain.predict_proba(X))
    assert names["risk"].mean() == pytest.approx(y.mean(), rel=0.15)
    recall = recall_score(y, balanced.predict(X))
    assert recall > 2 * recall_score(y, plain.predict(X))
    assert balanced.oob_score_ == pytest.approx(recall, abs=0.1)
    assert names["importances"].names[names["importances"].mean.argmax()] == "balance"
    assert names["flattered"] > names["honest"] + 0.1
    assert np.flatnonzero(names["test"].adjusted_p_values < 0.05).tolist() == [0]
    future = ~names["past"]
    assert np.ptp(names["flat"].predict(names["by_date"][future])) == 0
    assert names["seasonal"].score(names["calendar"][future], names["sales"][future]) > 0.9


def test_the_page_on_large_data_runs_on_files_and_a_cluster():
    X = np.random.default_rng(0).normal(size=(4_000, 3))
    y = X[:, 0] > 0
    np.save("X.npy", X)
    np.save("y.npy", y)
    Path("events").mkdir()
    for part, rows in enumerate(np.split(np.arange(len(X)), 2)):
        frame = pd.DataFrame(X[rows], columns=list("abc")).assign(label=y[rows])
        frame.to_parquet(f"events/{part}.parquet")
    options = {"n_workers": 1, "processes": False, "protocol": "tcp", "host": "127.0.0.1"}
    page, example_address = PAGES["docs/large-data.md"], "tcp://scheduler:8786"
    assert example_address in page
    with LocalCluster(**options, dashboard_address="127.0.0.1:0") as cluster:
        names = run(page.replace(example_address, cluster.scheduler_address))
        with names["client"]:
            assert (names["table"]["guess"].compute() == y).mean() > 0.95
    assert len(names["model"]) == 200


def test_the_commands_run_in_order():
    size = np.arange(200) % 23
    table = pd.DataFrame({"id": range(200), "size": size, "floor": size % 3, "age": size % 5})
    for name in ("train", "test"):
        table.assign(price=9.5 * size).to_csv(f"{name}.csv", index=False)
    table.to_csv("new.csv", index=False)
    pd.concat([table.assign(label=size > 9)] * 10).to_parquet("events.parquet")
    is_odd = table["id"] % 2 == 1
    for name in ("patients", "later-patients"):
        status = np.where(is_odd, "dead", "alive")
        table.assign(days=40 * size, status=status).to_csv(f"{name}.csv", index=False)
    trial = table.assign(spend=size + 2 * is_odd, offer=is_odd, shop=table["id"] // 4)
    trial.to_csv("trial.csv", index=False)
    lines = "".join(blocks(PAGES["docs/command-line.md"], "sh")).splitlines()
    for line in lines:
        program, *arguments = shlex.split(line)
        assert (program, main(arguments)) == ("fastforest", 0)
    predictions = pd.read_csv("predictions.csv")
    assert np.corrcoef(predictions["prediction"], size)[0, 1] > 0.99
    assert "reason_3_effect" in predictions
