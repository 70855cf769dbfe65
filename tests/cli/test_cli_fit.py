"""`fit` and `show` against the library on the same values."""

import json
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import fastforest
from fastforest import ExtraTreesClassifier, RandomForestRegressor
from fastforest._kinds import KINDS
from fastforest.cli.commands import fit
from fastforest.cli.reading import source, training

SETTINGS = {"n_estimators": 20, "random_state": 0, "oob_score": True}


@pytest.mark.parametrize("path", ["houses.csv", "houses.parquet", "wide.txt --encoding utf-16"])
def test_it_fits_the_librarys_forest(run, houses, path: str) -> None:
    houses.to_parquet("houses.parquet")
    houses.to_csv("wide.txt", sep="\t", index=False, encoding="utf-16")
    out = run(f"fit {path} --target price").out
    X = houses.drop(columns="price")
    expected = RandomForestRegressor(**SETTINGS).fit(X, houses.price)
    assert np.array_equal(fastforest.load("model.forest").predict(X), expected.predict(X))
    for line in "regression of 'price'", "code    category, 3 levels", "sold    date":
        assert line in out
        assert line in run("show model.forest").out
    assert f"Out-of-bag score (R2): {expected.oob_score_:.4f}" in out


def test_flags_reach_the_estimator(run, houses) -> None:
    houses.assign(weight=np.arange(80) % 3 + 1, street=np.arange(80) // 4).to_csv("more.csv")
    out = run(
        "fit more.csv --target garden --drop city,sold --weight weight --group street "
        "--extra-trees --max-features 2 --min-samples-leaf 3 --max-samples 0.5 --scoring roc_auc"
    ).out
    X = houses[["code", "area", "price"]]
    settings = {"max_features": 2, "min_samples_leaf": 3, "max_samples": 0.5, "bootstrap": True}
    expected = ExtraTreesClassifier(**SETTINGS | settings | {"oob_score": "roc_auc"})
    expected.fit(X, houses.garden, np.arange(80) % 3 + 1, (np.arange(80) // 4).astype(str))
    model = fastforest.load("model.forest")
    assert np.array_equal(model.predict_proba(X), expected.predict_proba(X))
    assert f"(roc_auc): {expected.oob_score_:.4f}" in out
    assert "1 column without a name" in out


@pytest.mark.parametrize(
    ("values", "flags", "classes"),
    [
        (["b", "a"], "", ["a", "b"]),
        (["True", "False", "NA"], "", ["False", "True"]),
        (["1", "3", "n/a", "NaN", ""], "", [1, 3]),
        (["1.0", "3", "n/a", ""], "", ["1.0", "3"]),
        (["$5", "$15"], "", ["$15", "$5"]),
        (["+1", "-1"], "", ["+1", "-1"]),
        (["2.5", "2.50", "NA"], "--task classification", ["2.5", "2.50"]),
        (["3 kg", "2 lb", "2 kg"], "--task classification", ["2 kg", "2 lb", "3 kg"]),
        (["1", "2", "-9.0", ""], "--missing=-9", [1, 2]),
        (["007", "7"], "", ["007", "7"]),
        (["1.5", "2"], "--task classification", ["1.5", "2"]),
        (["a", "b", "NA"], "--missing NA", ["a", "b"]),
        (["1.5", "2", ""], "", None),
        (["1", "2"], "--task regression", None),
        (list(map(str, range(40))), "", None),
    ],
)
def test_the_task_follows_the_target(run, values, flags, classes) -> None:
    pd.DataFrame({"x": range(4 * len(values)), "y": values * 4}).to_csv("t.csv", index=False)
    out = run(f"fit t.csv --target y {flags}").out
    model = fastforest.load("model.forest")
    assert (model.classes_.tolist() if hasattr(model, "classes_") else None) == classes
    assert ("rows without a target" in out) == bool({"", "NA"} & set(values))


def test_tuning_and_permutation_importance(run, houses) -> None:
    out = run("fit houses.csv --target price --tune --importance permutation").out
    estimator = RandomForestRegressor(**SETTINGS, importance="permutation")
    expected = fastforest.tune(estimator, houses.drop(columns="price"), houses.price)
    assert fastforest.load("model.forest").best_params_ == expected.best_params_
    assert f"min_samples_leaf={expected.min_samples_leaf}" in out
    ranking = run("show model.forest --importance").out.split("permutation):\n")[1].splitlines()
    order = np.argsort(-expected.feature_importances_, kind="stable")
    assert [line.split()[0] for line in ranking] == expected.feature_names_in_[order].tolist()


def test_a_large_parquet_file_is_never_loaded(run, houses, monkeypatch) -> None:
    houses.loc[5, "city"] = None
    houses.sort_values("city").to_parquet("sorted.parquet")
    command, X = "fit sorted.parquet --target city --max-samples 30", houses.drop(columns="city")
    in_memory = json.loads(run(command, "--json").out)
    expected = fastforest.load("model.forest")
    monkeypatch.setattr(fit, "STREAM_CELLS", 100)
    monkeypatch.setattr(source, "BATCH_ROWS", 7)
    monkeypatch.delattr(training.TrainingFile, "read")
    streamed = json.loads(run(command, "--json").out)
    assert streamed["rows"] == 79
    assert streamed | {"seconds": 0} == in_memory | {"seconds": 0}
    model = fastforest.load("model.forest")
    assert np.array_equal(model.predict_proba(X), expected.predict_proba(X))
    assert model.oob_score_ == expected.oob_score_


def test_names_cannot_steer_the_terminal(run) -> None:
    Path("t.csv").write_text('"a ""b""\x1b[2J",y\n' + "1,0\n2,1\n" * 10)
    out = run("fit t.csv --target y").out
    assert 'a "b"\\x1b[2J' in out
    assert "\x1b" not in out


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--output ./houses.csv", "would overwrite an input"),
        ("--output nowhere/model.forest", "folder is missing"),
        ("--trees many", "--trees: invalid int"),
        ("--max-features 0", "max_features"),
        ("--class-weight balanced", "--task classification"),
        ("--drop colour", "no column 'colour' for --drop"),
        ("--numeric city", "is not a number"),
        ("--time-budget 5", "--tune"),
        ("--output model.onnx", "not .onnx"),
        ("--kind tree --trees 5", "--kind tree takes no --n-estimators"),
        ("--kind tree --group city", "--kind tree takes no --group"),
        ("--kind tree --tune", "--kind tree takes no --tune"),
        ("--kind quantile --task classification", "does no classification"),
        ("--date-format %Y%Y", "invalid date_format"),
        ("--skip-rows 5-2", "invalid rows"),
    ],
)
def test_a_bad_flag_is_one_line(refusal, houses, flags: str, message: str) -> None:
    assert message in refusal(f"fit houses.csv --target price {flags}")


def test_wrong_paths_are_one_line(refusal, houses) -> None:
    assert "h*.csv: No such file" in refusal("fit h*.csv --target price")
    assert "houses.csv" in refusal("show houses.csv")


def test_standard_input_is_never_overwritten(refusal, houses, monkeypatch) -> None:
    Path("houses.csv").rename("houses")
    with Path("houses").open() as file:
        monkeypatch.setattr(sys, "stdin", file)
        assert "would overwrite an input" in refusal("fit - --target price --output houses")


@pytest.mark.parametrize(
    ("kind", "task"),
    [
        (name, task)
        for name, kind in KINDS.items()
        for task in ("classification", "regression")
        if task in kind.estimators and name != "boosted"
    ],
)
def test_every_kind_is_the_librarys(run, houses, kind: str, task: str) -> None:
    target = "price" if task == "regression" else "city"
    run(f"fit houses.csv --target {target} --kind {kind} --max-depth 4")
    expected = getattr(fastforest, KINDS[kind].estimators[task])(max_depth=4, random_state=0)
    if kind != "tree":
        expected.set_params(n_estimators=20, bootstrap=True)
    X, model = houses.drop(columns=target), fastforest.load("model.forest")
    assert type(model) is type(expected)
    assert np.array_equal(model.predict(X), expected.fit(X, houses[target]).predict(X))
    report = json.loads(run("evaluate model.forest houses.csv --json").out)
    assert next(iter(report["scores"].values())) == pytest.approx(model.score(X, houses[target]))


def test_an_isolation_forest_needs_no_target(run, refusal, houses) -> None:
    assert "anomaly detection" in run("fit houses.csv --kind isolation --contamination 0.1").out
    expected = fastforest.IsolationForest(n_estimators=20, contamination=0.1, random_state=0)
    expected.fit(houses)
    run("predict model.forest houses.csv --explain 1 --output out.csv")
    found = pd.read_csv("out.csv")
    assert found.prediction.tolist() == expected.predict(houses).tolist()
    assert found.score.to_numpy() == pytest.approx(expected.score_samples(houses))
    assert set(found.reason_1) <= set(houses.columns)
    assert "Task: anomaly detection\n" in run("show model.forest").out
    assert "has none" in refusal("evaluate model.forest houses.csv --target price")
    assert "use --drop" in refusal("fit houses.csv --kind isolation --target price")
    assert "Pass --target" in refusal("fit houses.csv")


def test_an_embedding_gives_each_rows_leaves(run, houses) -> None:
    assert json.loads(run("fit houses.csv --kind embedding --json").out)["target"] is None
    run("predict model.forest houses.csv --output out.csv")
    expected = fastforest.RandomTreesEmbedding(20, random_state=0).fit(houses).apply(houses)
    assert np.array_equal(pd.read_csv("out.csv"), expected)


def test_a_quantile_forest_takes_few_whole_numbers_as_quantities(run, houses) -> None:
    houses.assign(rooms=np.arange(80) % 4).to_csv("t.csv", index=False)
    assert "regression" in run("fit t.csv --target rooms --kind quantile").out
    assert "quantile_0.9" in run("predict model.forest t.csv --quantiles 0.1,0.9").out


@pytest.fixture
def noise() -> pd.DataFrame:
    random = np.random.default_rng(0)
    return pd.DataFrame(random.normal(size=(6000, 8)).round(3)).add_prefix("x")


@pytest.mark.parametrize(
    "leak",
    [
        lambda x: (x > 0, np.where(x > 0, "paid", "due")),
        lambda x: (x > 2.9, np.where(x > 2.9, x, np.nan)),
        lambda x: (np.exp(x), x.round(2)),
    ],
)
def test_a_column_that_gives_the_target_away_is_named(run, noise, leak) -> None:
    y, copy = leak(noise.pop("x0"))
    noise.assign(copy=copy, y=y).to_csv("t.csv", index=False)
    (warning,) = (line for line in run("fit t.csv --target y").err.splitlines() if "alone" in line)
    assert "--drop 'copy'" in warning


def test_a_row_number_is_named_and_honest_columns_are_not(run, noise) -> None:
    rows = np.flatnonzero(np.arange(7000) % 7)
    table = noise.assign(line=rows + 1, sorted=np.sort(noise.x3), y=noise.x0 * 2 + noise.x1)
    table.to_csv("t.csv", index=False)
    (warning,) = (line for line in run("fit t.csv --target y").err.splitlines() if "--drop" in line)
    assert "'line' is just the row number" in warning


@pytest.mark.parametrize(
    ("flags", "target", "name", "parameters"),
    [
        ("--calibrate", "city", "RandomForestClassifier", {"n_estimators": 20, "calibrate": True}),
        ("--kind boosted", "city", "BoostedForestClassifier", {}),
        ("--kind boosted", "garden", "BoostedForestClassifier", {}),
        ("--kind boosted --time-budget 600", "price", "BoostedForestRegressor", {}),
    ],
)
def test_a_link_is_applied_as_in_the_library(run, houses, flags, target, name, parameters) -> None:
    report = json.loads(run(f"fit houses.csv --target {target} {flags} --json").out)
    X, y = houses.drop(columns=target), houses[target]
    model = getattr(fastforest, name)(oob_score=True, random_state=0, **parameters).fit(X, y)
    assert next(iter(report["scores"].values())) == pytest.approx(model.oob_score_)
    has_classes = hasattr(model, "classes_")
    run(f"predict model.forest houses.csv -o out.csv --explain 1 {'--proba' * has_classes}")
    found = pd.read_csv("out.csv")
    assert found.prediction.tolist() == pytest.approx(model.predict(X).tolist())
    if has_classes:
        assert np.allclose(found.filter(like="probability"), model.predict_proba(X))
    report = json.loads(run("evaluate model.forest houses.csv --json").out)
    assert next(iter(report["scores"].values())) == pytest.approx(model.score(X, y))
    assert ("Stages: " in run("show model.forest --importance").out) == ("boosted" in flags)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--target price --calibrate", "--calibrate is for classes"),
        ("--target city --calibrate --kind tree", "takes no --calibrate"),
        ("--target city --kind boosted --max-depth 3", "takes no --max-depth"),
        ("--target city --kind boosted --tune", "tune"),
    ],
)
def test_what_a_link_cannot_do_is_refused(refusal, houses, flags, cause) -> None:
    assert cause in refusal(f"fit houses.csv {flags}")
