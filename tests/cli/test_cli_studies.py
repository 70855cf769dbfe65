"""Survival and causal forests, whose files have an event or a treatment beside the target."""

import io
import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastforest

SURVIVAL = "fit trial.csv --kind survival --target days --event end"
CAUSAL = "fit trial.csv --kind causal --target gain --treatment arm"
SPELLINGS = [
    (["1"], ["0"]),
    (["1.0"], ["0.0"]),
    (["1,0", "1"], ["0,00"]),
    (["TRUE", "true"], ["False"]),
    (["Yes", " yes", "Y"], ["NO", "n"]),
]


@pytest.fixture
def trial() -> pd.DataFrame:
    """The treatment adds 3 to the gain, and age shortens the days."""
    random, count = np.random.default_rng(0), 300
    age, flag = random.integers(30, 90, count), random.random(count) < 0.6
    return pd.DataFrame(
        {
            "age": age,
            "site": random.choice(["north", "south"], count),
            "days": np.ceil(random.exponential(4000 * np.exp(-age / 20))),
            "gain": (3 * flag + age / 30 + random.normal(size=count)).round(4),
            "flag": flag,
        }
    )


def write(trial, name, yes=("1",), no=("0",), path="trial.csv", **more):
    """With the flag in column `name`, spelled in turn in each of those ways."""
    cells = np.where(trial.flag, np.resize(yes, len(trial)), np.resize(no, len(trial)))
    table = trial[["age", "site", "gain" if name == "arm" else "days"]].assign(**{name: cells})
    table.assign(**more).to_csv(path, index=False)


def survival_forest(trial, **parameters):
    model = fastforest.RandomSurvivalForest(20, random_state=0, oob_score=True, **parameters)
    return model.fit(trial[["age", "site"]], trial[["flag", "days"]])


def causal_forest(trial, **given):
    model = fastforest.CausalForest(20, random_state=0)
    return model.fit(trial[["age", "site"]], trial.gain, **{"treatment": trial.flag} | given)


def printed(outcome) -> pd.DataFrame:
    return pd.read_csv(io.StringIO(outcome.out))


@pytest.mark.parametrize(
    ("yes", "no", "flags"),
    [
        *((*each, "") for each in SPELLINGS),
        (["Dead", "dead"], ["alive"], "--event-value DEAD"),
        (["dead"], ["alive"], "--censored-value alive"),
        (["2"], ["1"], "--event-value 2"),
        (["0"], ["1"], "--event-value 0"),
        (
            ["dead"],
            ["lost", "none"],
            "--event-value dead --censored-value lost --censored-value none",
        ),
    ],
)
def test_events_as_people_write_them(run, trial, yes, no, flags):
    write(trial, "end", yes, no)
    report, expected = json.loads(run(f"{SURVIVAL} {flags} --json").out), survival_forest(trial)
    assert list(report["columns"]) == ["age", "site"]
    assert report["events"] == trial.flag.sum()
    assert report["scores"]["concordance"] == report["oob_score"] == expected.oob_score_ > 0.65
    scores = json.loads(run("evaluate model.forest trial.csv --json").out)["scores"]
    assert scores["concordance"] == expected.score(trial, trial[["flag", "days"]])


@pytest.mark.parametrize(
    ("yes", "no", "flags", "cause"),
    [
        (["dead"], ["alive"], "", "Say which means an event, with --event-value"),
        (["2"], ["1"], "", "--event-value"),
        (["1"], ["0", "2"], "", "--event-value"),
        (["1"], [""], "", "cells without a value"),
        (["x"], [""], "--event-value x", "cells without a value"),
        (["0"], ["0"], "", "has no event"),
        (["dead"], ["alive"], "--event-value died", "and not 'died'"),
        (["dead", "deda"], ["alive"], "--event-value dead", "'deda'"),
        (["a"], ["b"], "--event-value a --censored-value A", "is both"),
        (["1"], ["0"], "--weight end", "another flag"),
    ],
)
def test_events_are_never_guessed(refusal, trial, yes, no, flags, cause):
    write(trial, "end", yes, no)
    assert cause in refusal(f"{SURVIVAL} {flags}")


def test_a_column_named_for_the_opposite_needs_its_label(run, refusal, trial):
    write(trial, "Censored", ["0"], ["1"])
    assert "--event-value" in refusal(f"{SURVIVAL} --event Censored")
    run(f"{SURVIVAL} --event Censored --event-value 0")
    assert fastforest.load("model.forest").oob_score_ == survival_forest(trial).oob_score_


def test_rows_without_a_time_or_an_event_are_left_out_and_counted(run, small_batches, trial):
    write(trial, "end", ["yes"], ["no"])
    table = pd.read_csv("trial.csv")
    table.loc[[0, 1], "end"], table.loc[2, "days"] = ["NA", ""], np.nan
    table.to_csv("trial.csv", index=False)
    assert "1 row without 'days' and 2 rows without 'end'" in run(SURVIVAL).out
    expected, outcome = survival_forest(trial[3:]), run("evaluate model.forest trial.csv")
    assert "Left out 3 rows" in outcome.err
    assert f"{expected.score(trial[3:], trial[3:][['flag', 'days']]):.4f}" in outcome.out


def test_a_column_that_gives_the_event_away_gets_a_warning(run, trial):
    write(trial, "end", cause=np.where(trial.flag, "heart", ""))
    assert "'cause' alone explains 100% of the events" in run(SURVIVAL).err


def test_a_bad_time_is_named_by_its_row(run, refusal, trial):
    write(trial, "end")
    run(SURVIVAL)
    write(trial, "end", days=trial.days.where(trial.index != 5, -1))
    for command in (SURVIVAL, "evaluate model.forest trial.csv"):
        assert "column 'days', row 7" in refusal(command)
    trial.assign(days=pd.to_timedelta(trial.days, "D"), end=trial.flag).to_parquet("trial.parquet")
    assert "Convert it to numbers" in refusal(SURVIVAL.replace("csv", "parquet"))


def test_evaluate_keeps_to_the_labels_of_the_fit(run, refusal, trial):
    write(trial, "end", ["2"], ["1"])
    run(f"{SURVIVAL} --event-value 2")
    write(trial, "end")
    assert "also holds '0'" in refusal("evaluate model.forest trial.csv")
    assert "Events: " in run("evaluate model.forest trial.csv --event-value 1").out
    survival_forest(trial).save("model.forest")
    assert "Pass --event" in refusal("evaluate model.forest trial.csv --target days")
    assert "features" in refusal("evaluate model.forest trial.csv --target days --event site")


def test_risks_medians_and_curves_are_the_librarys(run, refusal, small_batches, trial):
    trial[["age", "site", "days"]].assign(end=trial.flag).to_parquet("trial.parquet")
    run(SURVIVAL.replace("csv", "parquet"))
    flags, model = "--median --survival-at 365,30.5 --explain 1", survival_forest(trial)
    found = printed(run(f"predict model.forest trial.parquet {flags}"))
    assert_allclose(found.prediction, model.predict(trial))
    assert_array_equal(found.median_time, model.predict_median_time(trial))
    curves = model.predict_survival_function(trial, times=[365, 30.5])
    assert_allclose(found[["survival_365", "survival_30.5"]], curves)
    assert found.reason_1.mode()[0] == "age"
    assert f"(concordance): {model.oob_score_:.4f}" in run("show model.forest --importance").out
    assert "at least 0" in refusal("predict model.forest trial.parquet --survival-at=-1")
    assert "--kind causal" in refusal("predict model.forest trial.parquet --interval 0.9")


@pytest.mark.parametrize(
    ("yes", "no", "flags"),
    [
        *((*each, "") for each in SPELLINGS),
        (["drug"], ["none"], "--treated-value drug"),
        (["1"], ["2"], "--control-value 2"),
    ],
)
def test_treatments_as_people_write_them(run, trial, yes, no, flags):
    write(trial, "arm", yes, no)
    report = json.loads(run(f"{CAUSAL} {flags} --json").out)
    assert list(report["columns"]) == ["age", "site"]
    effect = report["average_effect"]["estimate"]
    assert effect == causal_forest(trial).average_effect().estimate == pytest.approx(3, abs=0.4)


@pytest.mark.parametrize(
    ("yes", "no", "flags", "cause"),
    [
        (["T"], ["C"], "", "Say which means treated"),
        (["1"], ["2"], "", "--treated-value"),
        (["1", "2"], ["0"], "", "--numeric 'arm'"),
        (["a", "b"], ["c"], "--treated-value a", "also holds"),
        (["10", "20"], ["none"], "", "must be a number, or be named in --missing"),
        (["1"], ["1"], "", "the same in every row"),
        (["1"], ["0"], "--propensity age", "column 'age', row 2"),
        (["1"], ["0"], "--propensity 1.5", "propensity must be"),
        (["1"], ["0"], "--propensity chance", "no column 'chance'"),
        (["1"], ["0"], "--target site", "--target-value"),
        (["1"], ["0"], "--tune", "takes no --tune"),
        (["1"], ["0"], "--event arm", "needs --kind survival"),
    ],
)
def test_treatments_are_never_guessed(refusal, trial, yes, no, flags, cause):
    write(trial, "arm", yes, no)
    assert cause in refusal(f"{CAUSAL} {flags}")


def test_doses_and_labelled_outcomes(run, trial):
    trial = trial.assign(gain=trial.gain > 4)
    write(trial, "arm", ["2", "1"], gain=np.where(trial.gain, "cured", "ill"))
    assert "per unit of 'arm'" in run(f"{CAUSAL} --numeric arm --target-value cured").out
    expected = causal_forest(trial, treatment=pd.read_csv("trial.csv").arm)
    assert_array_equal(fastforest.load("model.forest").oob_prediction_, expected.oob_prediction_)


@pytest.mark.parametrize("propensity", ["chance", "0.6"])
def test_effects_and_intervals_are_the_librarys(run, refusal, trial, propensity):
    given = {"chance": 0.6} if propensity == "chance" else {}
    write(trial, "arm", school=trial.index // 5, **given)
    fit = run(f"{CAUSAL} --propensity {propensity} --group school").out
    model = causal_forest(trial, propensity=0.6, groups=(trial.index // 5).astype(str))
    found = printed(run("predict model.forest trial.csv --interval 0.9"))
    assert_allclose(found.prediction, model.predict(trial))
    assert_allclose(found[["lower", "upper"]], model.predict_interval(trial, 0.9))
    for text in (fit, run("show model.forest --importance").out):
        assert f"Average effect: {model.average_effect().estimate:.4g}, " in text
    assert "cannot be scored" in refusal("evaluate model.forest trial.csv")
    assert "CausalForest" in refusal("predict model.forest trial.csv --explain 1")


@pytest.mark.parametrize(("kind", "flag"), [("survival", "--event"), ("causal", "--treatment")])
def test_a_kind_asks_for_its_column(refusal, trial, kind, flag):
    write(trial, "end")
    assert f"needs {flag}" in refusal(f"fit trial.csv --kind {kind} --target days")
