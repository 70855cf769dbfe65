"""`fit` and `show` against the library on the same values."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import fastforest
from fastforest import ExtraTreesClassifier, RandomForestRegressor
from fastforest.cli import fit, sources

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
        (["1.0", "3", "n/a", "NaN", ""], "", [1, 3]),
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
    run(command)
    expected = fastforest.load("model.forest")
    monkeypatch.setattr(fit, "STREAM_CELLS", 100)
    monkeypatch.setattr(sources, "BATCH_ROWS", 7)
    monkeypatch.delattr(sources.ParquetSource, "read")
    assert "Rows: 79\n" in run(command).out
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
    ],
)
def test_a_bad_flag_is_one_line(refusal, houses, flags: str, message: str) -> None:
    assert message in refusal(f"fit houses.csv --target price {flags}")


def test_wrong_paths_are_one_line(refusal, houses) -> None:
    assert "h*.csv: No such file" in refusal("fit h*.csv --target price")
    assert "houses.csv" in refusal("show houses.csv")
