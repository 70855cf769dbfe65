"""The survival forest's splits, curves, risks and concordance, each against its definition."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats

from fastforest._kinds.survival.estimator import RandomSurvivalForest
from fastforest._kinds.survival.outcomes import concordance

ONE_LEAF = {"n_estimators": 1, "bootstrap": False, "min_samples_split": 10**9}


def outcomes(event, time):
    return np.rec.fromarrays([np.asarray(event, bool), time], names="event,time")


def simulate(n_rows, seed=0, ticks=None):
    """The hazard is exp(x0). Censoring depends on x1, and x2 is noise."""
    random = np.random.default_rng(seed)
    X = random.normal(size=(n_rows, 3))
    ends, lost = random.exponential(np.exp(-X[:, 0])), random.exponential(2 * np.exp(X[:, 1]))
    time = np.minimum(ends, lost)
    return X, outcomes(ends <= lost, time if ticks is None else np.floor(time * ticks))


def hazard_steps(y, weights, times):
    at_risk = (y.time >= times[:, None]) @ weights
    ending = (y.time == times[:, None]) @ (weights * y.event)
    return np.divide(ending, at_risk, out=np.zeros(len(times)), where=at_risk > 0)


def assert_curves_are_those_of(model, X, steps):
    """`steps` is trees x rows x times."""
    hazard, survival = steps.cumsum(-1).mean(0), (1 - steps).cumprod(-1).mean(0)
    assert_allclose(model.predict_cumulative_hazard_function(X, True), hazard, atol=1e-13)
    assert_allclose(model.predict_survival_function(X, True), survival, atol=1e-13)
    assert_allclose(model.predict(X), hazard[:, model.is_event_time_].sum(1))
    is_past = np.c_[survival <= 0.5 + 1e-12, np.ones(len(X), bool)]
    medians = np.append(model.unique_times_, np.inf)[is_past.argmax(1)]
    assert_array_equal(model.predict_median_time(X), medians)


@given(
    n_rows=st.integers(1, 200),
    seed=st.integers(0, 2**31),
    ticks=st.sampled_from([None, 0.1, 2, 20]),
    spread=st.sampled_from([0, 1, 5]),
)
def test_one_leaf_holds_the_nelson_aalen_and_kaplan_meier_estimates(n_rows, seed, ticks, spread):
    X, y = simulate(n_rows, seed, ticks)
    random = np.random.default_rng(seed)
    weights = np.exp(spread * random.normal(size=n_rows)) * (random.random(n_rows) > 0.1 * spread)
    y.event[0], weights[0] = True, 1
    model = RandomSurvivalForest(**ONE_LEAF).fit(X, y, weights)
    assert_array_equal(model.unique_times_, np.unique(y.time[weights > 0]))
    assert_curves_are_those_of(
        model, X[:1], hazard_steps(y, weights, model.unique_times_)[None, None]
    )


def test_one_leaf_agrees_with_scipy_on_rows_repeated_by_their_weights():
    X, y = simulate(300, ticks=5)
    repeats = np.random.default_rng(0).integers(1, 4, len(y))
    many = y.repeat(repeats)
    known = stats.ecdf(stats.CensoredData.right_censored(many.time, ~many.event)).sf
    [curve] = RandomSurvivalForest(**ONE_LEAF).fit(X, y, repeats).predict_survival_function(X[:1])
    assert_array_equal(curve.x, known.quantiles)
    assert_allclose(curve.y, known.probabilities, atol=1e-13)


@pytest.mark.parametrize("ticks", [None, 4])
@pytest.mark.parametrize("options", [{}, {"max_depth": 1}, {"max_samples": 20}], ids=str)
def test_a_forest_averages_the_estimates_of_the_rows_that_each_leaf_drew(ticks, options):
    (X, y), new = simulate(400, ticks=ticks), simulate(30, 1)[0]
    model = RandomSurvivalForest(6, random_state=0, **options).fit(X, y)
    steps = [
        [hazard_steps(y[bag], 1.0 * (trained[bag] == leaf), model.unique_times_) for leaf in leaves]
        for bag, trained, leaves in zip(
            model.estimators_samples_, model.apply(X).T, model.apply(new).T, strict=True
        )
    ]
    assert_curves_are_those_of(model, new, np.array(steps))


def log_rank(left, y, weights):
    times = np.unique(y.time)
    expected = weights * hazard_steps(y, weights, times).cumsum()[times.searchsorted(y.time)]
    sides = np.array([left, ~left])
    if sides.sum(1).min() < 3 or not (sides @ expected).all():
        return 0
    return ((sides @ (weights * y.event - expected)) ** 2 / (sides @ expected)).sum()


@pytest.mark.parametrize("ticks", [None, 3])
@pytest.mark.parametrize("spread", [0, 1])
def test_each_split_has_the_largest_log_rank_statistic(ticks, spread):
    X, y = simulate(150, 2, ticks)
    weights = np.exp(spread * np.random.default_rng(0).normal(size=len(y)))
    model = RandomSurvivalForest(1, bootstrap=False, max_features=None).fit(X, y, weights)
    paths, tree = model.decision_path(X)[0].toarray().T > 0, model.estimators_[0].tree_
    assert tree.node_count > 30
    for rows, left in zip(paths, tree.children_left, strict=True):
        cuts = [column <= value for column in X[rows].T for value in column]
        best = max(log_rank(cut, y[rows], weights[rows]) for cut in cuts)
        found = 0 if left < 0 else log_rank(paths[left][rows], y[rows], weights[rows])
        assert found == pytest.approx(best, rel=1e-5, abs=1e-9)


@given(n_rows=st.integers(1, 80), seed=st.integers(0, 2**31), levels=st.sampled_from([2, 6, 999]))
def test_concordance_is_that_of_all_pairs(n_rows, seed, levels):
    random = np.random.default_rng(seed)
    time, risk = random.integers(levels, size=(2, n_rows)).astype(float)
    event, weights = random.random(n_rows) < 0.6, random.integers(1, 4, n_rows) * 1.0
    outlives = (time > time[:, None]) | ((time == time[:, None]) & ~event)
    credit = (1 + np.sign(risk[:, None] - risk)) / 2
    for given_weights in (None, weights):
        pairs = event[:, None] * outlives
        pairs = pairs if given_weights is None else pairs * np.outer(weights, weights)
        expected = (pairs * credit).sum() / pairs.sum() if pairs.any() else np.nan
        assert_allclose(concordance(time, event, risk, given_weights), expected)


@pytest.fixture(scope="module")
def fitted():
    X, y = simulate(3_000)
    model = RandomSurvivalForest(50, min_samples_leaf=40, oob_score=True, random_state=0)
    return model.fit(X, y), X, y


def test_curves_and_medians_are_near_the_true_ones(fitted):
    model, X = fitted[0], simulate(500, 1)[0]
    times, rates = np.array([0.1, 0.5, 1]), np.exp(X[:, :1])
    errors = model.predict_survival_function(X, times=times) - np.exp(-rates * times)
    assert np.abs(errors).mean() < 0.05
    assert np.median(np.abs(np.log(model.predict_median_time(X) * rates[:, 0] / np.log(2)))) < 0.2


def test_the_out_of_bag_score_is_that_of_new_rows(fitted):
    model, _, y = fitted
    assert model.oob_score_ == concordance(
        y.time.copy(), y.event.copy(), model.oob_prediction_, None
    )
    assert model.oob_score_ == pytest.approx(model.score(*simulate(5_000, 1)), abs=0.015)


@pytest.mark.parametrize("name", ["survival", "cumulative_hazard"])
def test_times_and_step_functions_read_the_same_curves(fitted, name):
    model, X, _ = fitted
    method, known = getattr(model, f"predict_{name}_function"), model.unique_times_
    whole, functions = method(X[:20], return_array=True), method(X[:20])
    times = [known[900], known[5] + 1e-12, known[-1], known[900], known[0]]
    assert_allclose(method(X[:20], times=times), whole[:, [900, 5, -1, 900, 0]], atol=1e-12)
    assert_array_equal([function(times) for function in functions], whole[:, [900, 5, -1, 900, 0]])
    assert_allclose(method(X[:20], times=np.inf), whole[:, -1])
    assert_array_equal(method(X[:20], times=0), np.full(20, name == "survival"))
    assert method(X[:20], times=[]).shape == (20, 0)
    assert (functions.shape, functions[3].domain) == ((20,), (0, known[-1]))
    assert functions[3](known[7]) == functions[3].y[7] == whole[3, 7]
    with pytest.raises(ValueError, match="The curve ends at"):
        functions[0](known[-1] + 1)
    for bad in (-1, np.nan, "1", [[1]]):
        with pytest.raises(ValueError, match="times must be one or more numbers"):
            method(X, times=bad)
    with pytest.raises(ValueError, match="as `times=`"):
        method(X, [1, 2])


def test_results_are_the_same_bits_for_any_threads_batch_or_layout():
    X, y = simulate(6_000, ticks=200)
    X[X < 0] = 0
    weights, results = 1 + np.arange(len(y)) % 3, []
    for n_jobs, table in (1, X), (2, X), (4, X), (1, sparse.csr_array(X)):
        model = RandomSurvivalForest(5, n_jobs=n_jobs, random_state=0).fit(table, y, weights)
        curves = model.predict_survival_function(table, times=np.arange(0, 300, 7))
        results.append(np.c_[model.predict(table), model.predict_median_time(table), curves])
        assert_array_equal(results[-1], results[0])
    assert_array_equal(
        model.predict_survival_function(X[9:10], times=np.arange(0, 300, 7)), curves[9:10]
    )


def test_a_row_of_no_weight_is_as_good_as_absent():
    X, y = simulate(300)
    is_kept = np.arange(len(y)) % 4 > 0
    weighted = RandomSurvivalForest(5, random_state=0).fit(X, y, is_kept)
    shorter = RandomSurvivalForest(5, random_state=0).fit(X[is_kept], y[is_kept])
    assert_array_equal(weighted.predict(X), shorter.predict(X))
    assert_array_equal(*(m.predict_survival_function(X, True) for m in (weighted, shorter)))
    assert weighted.score(X, y, is_kept) == shorter.score(X[is_kept], y[is_kept])


@pytest.mark.parametrize("options", [{}, {"replace": False}], ids=str)
def test_weights_undo_the_thinning_of_censored_rows(options):
    X, y = simulate(6_000)
    is_kept = y.event | (np.arange(len(y)) % 8 == 0)
    model = RandomSurvivalForest(30, min_samples_split=10**9, random_state=0, **options)
    whole = model.fit(X, y).predict_survival_function(X[:1], times=[0.5, 1, 2])
    model.fit(X[is_kept], y[is_kept], np.where(y.event, 1, 8)[is_kept])
    assert_allclose(model.predict_survival_function(X[:1], times=[0.5, 1, 2]), whole, atol=0.02)


def test_groups_keep_repeated_rows_from_flattering_the_score():
    X, y = simulate(300)
    X, y, groups = X[:, 2:].repeat(4, axis=0), y.repeat(4), np.arange(300).repeat(4)
    model = RandomSurvivalForest(40, oob_score=True, random_state=0)
    assert model.fit(X, y).oob_score_ > 0.8
    assert model.fit(X, y, groups=groups).oob_score_ == pytest.approx(0.5, abs=0.07)


def test_noise_with_few_events_scores_a_half_out_of_bag():
    def score(seed):
        random = np.random.default_rng(seed)
        X, y = random.random((40, 3)), outcomes(np.arange(40) < 8, random.random(40))
        model = RandomSurvivalForest(60, min_samples_leaf=10, oob_score=True, random_state=seed)
        return model.fit(X, y).oob_score_

    assert np.mean([score(seed) for seed in range(100)]) == pytest.approx(0.5, abs=0.06)


def test_many_levels_new_levels_and_gaps_have_their_own_curves():
    random = np.random.default_rng(0)
    ward, age = random.integers(60, size=6_000), random.normal(size=6_000)
    age[:1_000] = np.nan
    rates = np.where(ward % 2, 3, 1) * np.where(np.isnan(age), 0.2, 1)
    X = pd.DataFrame({"ward": ward.astype(str), "age": age})
    y = outcomes(np.ones(len(X)), random.exponential(1 / rates))
    model = RandomSurvivalForest(40, min_samples_leaf=30, max_features=None, random_state=0)
    new = pd.DataFrame({"ward": ["2", "3", "new", "2"], "age": [0, 0, 0, np.nan]})
    expected = np.exp(-0.4 * np.array([[1, 1], [3, 3], [1, 3], [0.2, 0.2]])).mean(1)
    assert_allclose(model.fit(X, y).predict_survival_function(new, times=0.4), expected, atol=0.12)


def test_the_unit_of_time_changes_nothing():
    X, y = simulate(300, ticks=10)
    risks = [
        RandomSurvivalForest(3, random_state=0).fit(X, outcomes(y.event, y.time * unit)).predict(X)
        for unit in (1, 1e-300, 1e305)
    ]
    assert_array_equal(risks, [risks[0]] * 3)


@pytest.mark.parametrize("ticks", [5, 0.5])
def test_every_form_of_y_gives_the_same_forest(ticks):
    X, y = simulate(100, ticks=ticks)
    time = y.time.clip(0, 1) if ticks < 1 else y.time  # as 0 and 1, the times could be events
    forms = [
        np.array(list(zip(y.event, time, strict=True)), [("status", "?"), ("days", "i2")]),
        np.rec.fromarrays([time, y.event]),
        pd.DataFrame({"days": time, "died": y.event}),
        pd.DataFrame({"died": y.event, "days": time}).convert_dtypes(),
        pl.DataFrame({"died": 1 * y.event, "days": time}),
        pa.table({"days": time, "died": y.event.copy()}),
        np.c_[y.event, time],
        list(zip(y.event.tolist(), time.tolist(), strict=True)),
    ]
    risks = [RandomSurvivalForest(2, random_state=0).fit(X, form).predict(X) for form in forms]
    assert_array_equal(risks, [risks[0]] * len(forms))


@pytest.mark.parametrize(
    ("y", "message"),
    [
        (None, "but it is None"),
        ([1, 2, 3], r"two columns, the event and the time, but it is of shape \(3,\)"),
        (outcomes([1, 1], [1, 2]), "y has 2 rows, but X has 3"),
        (outcomes([1, 0, 1], [1, -2, 3]), r"y\['time'\] has the negative time -2 in row 1"),
        (outcomes([1, 0, 1], [1, 2, np.inf]), r"y\['time'\] holds inf in row 2"),
        (outcomes([0, 0, 0], [1, 2, 3]), "y has no event"),
        (pd.DataFrame({"t": [5, 6, 7], "e": [1, None, 0]}), r"y\['e'\] holds nan in row 1"),
        (pd.DataFrame({"t": [5, 6, 7], "e": [1, 2, 2]}), r"y\['e'\] holds 2. Recode"),
        (pd.DataFrame({"t": [5, 6, 7], "e": list("yny")}), r"y\['e'\] must hold numbers"),
        (pd.DataFrame({"t": pd.to_timedelta([5, 6, 7]), "e": True}), "not duration"),
    ],
)
def test_bad_outcomes_are_named(y, message):
    with pytest.raises(ValueError, match=message):
        RandomSurvivalForest(1).fit(np.eye(3), y)


def test_events_must_have_weight_and_a_score_needs_a_pair():
    X, y = np.eye(3), outcomes([0, 0, 1], [1, 2, 3])
    with pytest.raises(ValueError, match="every row that has any weight is censored"):
        RandomSurvivalForest(1).fit(X, y, [1, 1, 0])
    with pytest.raises(ValueError, match="an event that another row outlives"):
        RandomSurvivalForest(1).fit(X, y).score(X, y)
