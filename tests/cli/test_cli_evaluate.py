"""The scores of `evaluate`, and of `fit` out of bag, against scikit-learn's metrics."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

import fastforest


@pytest.fixture
def table(houses) -> pd.DataFrame:
    houses = houses.assign(weight=np.arange(80) % 4 / 2, large=houses.price > 3000)
    houses[:50].to_csv("train.csv", index=False)
    houses[50:].to_csv("test.csv", index=False)
    return houses


def reports(run, table, target: str, weighted: bool):
    """For each command: its report, and the truth, predictions and weights that it scored."""
    flag = "--weight weight" * weighted
    drop = "--drop price" * (target != "price")
    fitted = run(f"fit train.csv --target {target} --trees 50 --json {drop} {flag}")
    model = fastforest.load("model.forest")
    is_number = target == "price"
    out_of_bag = model.oob_prediction_ if is_number else model.oob_decision_function_
    new = (model.predict if is_number else model.predict_proba)(table[50:])
    scored = run(f"evaluate model.forest test.csv --json {flag}")
    for outcome, rows, values in (fitted, table[:50], out_of_bag), (scored, table[50:], new):
        weights = rows.weight if weighted else None
        yield json.loads(outcome.out), rows[target], values, {"sample_weight": weights}


@pytest.mark.parametrize("weighted", [False, True])
def test_regression(run, table, small_batches, weighted: bool) -> None:
    for report, truth, values, weights in reports(run, table, "price", weighted):
        mean = np.full(len(truth), np.average(truth, weights=weights["sample_weight"]))
        for found, guess in (report["scores"], values), (report["baseline"]["scores"], mean):
            expected = {
                "r2": metrics.r2_score(truth, guess, **weights),
                "rmse": metrics.root_mean_squared_error(truth, guess, **weights),
                "mae": metrics.mean_absolute_error(truth, guess, **weights),
            }
            assert found == pytest.approx(expected)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("target", ["large", "city"])
def test_classification(run, table, small_batches, target: str, weighted: bool) -> None:
    for report, truth, shares, weights in reports(run, table, target, weighted):
        labels, codes = np.unique(truth, return_inverse=True)
        prior = np.bincount(codes, weights["sample_weight"])
        prior = np.tile(prior / prior.sum(), (len(codes), 1))
        for found, guess in (report["scores"], shares), (report["baseline"]["scores"], prior):
            likeliest = guess.argmax(axis=1)
            expected = {
                "accuracy": metrics.accuracy_score(codes, likeliest, **weights),
                "balanced_accuracy": metrics.balanced_accuracy_score(codes, likeliest, **weights),
                "brier": metrics.brier_score_loss(codes, guess, **weights),
            }
            if len(labels) == 2:
                expected["roc_auc"] = metrics.roc_auc_score(codes, guess[:, 1], **weights)
            assert found == pytest.approx(expected)
        pair = codes, shares.argmax(axis=1)
        assert np.allclose(report["confusion_matrix"], metrics.confusion_matrix(*pair, **weights))
        by_class = pd.DataFrame(report["classes"])
        assert by_class.label.tolist() == list(map(str, labels))
        for name, metric in (
            ("recall", metrics.recall_score),
            ("precision", metrics.precision_score),
        ):
            assert np.allclose(by_class[name], metric(*pair, average=None, **weights))


def test_a_rare_class_shows_beside_its_baseline(run) -> None:
    Path("t.csv").write_text("x,y\n" + "1,no\n" * 198 + "1,yes\n" * 2)
    outs = run("fit t.csv --target y").out, run("evaluate model.forest t.csv").out
    for out in (" ".join(each.split()) for each in outs):
        assert "the baseline is always 'no'" in out
        assert "accuracy 0.9900 0.9900" in out
        assert "yes 2 0.0000 -" in out
        assert "no yes no 198 0 yes 2 0" in out
    assert "0.9900, against 0.9900" in run("show model.forest").out
    assert (
        json.loads(run("evaluate model.forest t.csv --json").out)["classes"][1]["precision"] is None
    )


@pytest.mark.parametrize(
    ("classes", "cells"),
    [
        ([0, 1], ["0.0", "1.0", "NA"]),
        ([0.0, 1.0], ["0", "1", "-"]),
        ([False, True], ["0", "TRUE", ""]),
        (list(pd.to_datetime(["2020-01-31", "2021-03-01"])), ["31/01/2020", "01/03/2021", ""]),
        (["Cat", "none"], [" cat", "none", "n/a"]),
    ],
)
def test_labels_are_matched_with_a_python_models(run, refusal, classes, cells) -> None:
    X = pd.DataFrame({"x": [1, 2] * 10})
    fastforest.DecisionTreeClassifier().fit(X, pd.Series(classes * 10)).save("model.forest")
    pd.DataFrame({"x": [1, 2, 2], "y": cells}).to_csv("t.csv", index=False)
    assert "Pass --target" in refusal("evaluate model.forest t.csv")
    outcome = run("evaluate model.forest t.csv --target y --json")
    assert json.loads(outcome.out)["confusion_matrix"] == [[1, 0], [0, 1]]
    assert "1 row without a target" in outcome.err


def test_a_class_that_the_model_lacks_counts_as_wrong(run, refusal) -> None:
    Path("t.csv").write_text("x,y\n" + "1,a\n2,b\n" * 10)
    run("fit t.csv --target y")
    Path("new.csv").write_text("x,y,z\n1,a,p\n2,b,q\n2,c,p\n2,c,q\n")
    outcome = run("evaluate model.forest new.csv --json")
    assert json.loads(outcome.out)["confusion_matrix"] == [[1, 0, 0], [0, 1, 0], [0, 2, 0]]
    assert "the model lacks, 'c'" in outcome.err
    assert "the model's classes are 'a', 'b'" in refusal("evaluate model.forest new.csv --target z")


def test_a_total_is_not_scored(run, table, small_batches) -> None:
    run("fit train.csv --target price --drop weight")
    expected = run("evaluate model.forest test.csv").out
    total = pd.DataFrame([table[50:][["area", "price"]].sum()])
    pd.concat([table[50:], total]).to_csv("test.csv", index=False)
    outcome = run("evaluate model.forest test.csv")
    assert outcome.out == expected
    assert "Left out row 32" in outcome.err


@pytest.mark.parametrize(
    ("change", "flags", "message"),
    [
        ({"price": "9k"}, "", "'9k' has 'k'"),
        ({"price": np.inf}, "", "'price', row 2: the value must be finite"),
        ({"price": None}, "", "no row with a target"),
        ({"weight": -1}, "--weight weight", "'weight', row 2"),
        ({}, "--target area", "one of the model's features"),
    ],
)
def test_a_fault_is_one_line(run, refusal, table, change, flags, message) -> None:
    run("fit train.csv --target price --drop weight")
    table.assign(**change).to_csv("test.csv", index=False)
    assert message in refusal(f"evaluate model.forest test.csv {flags}")
