"""Boosted forests, against refitting by brute force and against data with a known answer."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.special import expit, softmax
from sklearn.utils.estimator_checks import check_estimator

from fastforest import (
    BoostedForestClassifier,
    BoostedForestRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from fastforest._core.fitted import as_fitted, as_recipe
from fastforest._core.sampling.folds import FoldSampler, deal_folds
from fastforest._kernels.boosting import links
from fastforest._kernels.boosting.chains import Chain
from fastforest._kinds.boosted import schedule
from fastforest._kinds.boosted.stages import Stages
from fastforest._kinds.boosted.task import read_task


def smooth(n_rows, seed=0, noise=0.5):
    """Features, noisy targets and their true means."""
    random = np.random.default_rng(seed)
    X = random.uniform(-1, 1, (n_rows, 6))
    mean = 2 * X[:, 0] + np.sin(3 * X[:, 1]) + 2 * X[:, 2] * X[:, 3]
    return X, mean + noise * random.normal(size=n_rows), mean


def events(n_rows, seed=0, shift=0.0):
    """Features, classes and their true probabilities."""
    X, _, mean = smooth(n_rows, seed)
    chances = expit(1.5 * mean + shift)
    return X, (np.random.default_rng(seed + 1000).random(n_rows) < chances).astype(int), chances


def error(predicted, truth):
    return np.mean(np.square(predicted - truth))


def regressor(**parameters):
    return BoostedForestRegressor(**{"random_state": 0, "n_jobs": 1} | parameters)


def classifier(**parameters):
    return BoostedForestClassifier(**{"random_state": 0, "n_jobs": 1} | parameters)


def test_the_kernels_exp_and_log_agree_with_numpy():
    random = np.random.default_rng(0)
    numbers = np.exp(random.uniform(-690, 690, 10_000))
    np.testing.assert_allclose(links.log(numbers), np.log(numbers), rtol=1e-15)
    scores = random.normal(size=(1_000, 5)) * 50
    expected = np.hstack([softmax(scores[:, :2], axis=1), softmax(scores[:, 2:], axis=1)])
    np.testing.assert_allclose(links.softmax(scores, (2, 3)), expected, rtol=1e-14)


def test_a_chain_of_classes_keeps_the_sums_of_its_definition():
    random = np.random.default_rng(0)
    logits, steps = random.normal(size=(50, 5)), random.normal(size=(4, 5))
    columns = np.c_[random.integers(2, size=50), random.integers(2, 5, 50)].astype(np.int32)
    weights, is_out = random.random(50), random.random(50) < 0.3
    leaves = random.integers(4, size=50, dtype=np.int32)
    chances = links.softmax(logits.copy(), (2, 3))
    chain = Chain(chances, columns, np.array([2, 3], np.int32), weights, is_out)
    chain.add_tree(leaves, steps)
    np.testing.assert_allclose(chances, links.softmax(logits + steps[leaves], (2, 3)))

    residuals = np.eye(5)[columns].sum(axis=1) - chances
    members = np.eye(4)[leaves].T * weights * ~is_out
    expected = members @ residuals, members @ (chances * (1 - chances))
    np.testing.assert_allclose(chain.leaf_sums(leaves, 4), expected)
    chain.project_residuals(steps, projected := np.empty((50, 4)))
    np.testing.assert_allclose(projected, residuals @ steps.T)
    losses = -weights * np.log(np.take_along_axis(chances, columns, 1)).sum(axis=1)
    assert chain.loss(np.arange(20, dtype=np.int32), weights) == pytest.approx(losses[:20].sum())
    with pytest.raises(IndexError):
        chain.leaf_sums(leaves, 3)


def test_a_regressor_comes_far_closer_to_the_truth_than_a_forest():
    (X, y, _), (new, _, truth) = smooth(3_000), smooth(2_000, 1)
    model, forest = regressor().fit(X, y), RandomForestRegressor(random_state=0).fit(X, y)
    assert error(model.predict(new), truth) < 0.5 * error(forest.predict(new), truth)
    assert model.n_stages_ == len(model.stages_) > 10
    assert {stage["splitter"] for stage in model.stages_} == {"best", "random"}
    assert model.feature_importances_[:4].min() > 3 * model.feature_importances_[4:].max()


@pytest.mark.parametrize("shift", [0, -7])
def test_probabilities_are_near_the_true_ones(shift):
    (X, y, _), (new, _, truth) = events(12_000, shift=shift), events(20_000, 1, shift)
    chances = classifier().fit(X, y).predict_proba(new)[:, 1]
    shares = RandomForestClassifier(random_state=0).fit(X, y).predict_proba(new)[:, 1]
    assert error(chances, truth) < 0.6 * error(shares, truth)
    assert chances.min() > 0
    for rows in np.split(np.argsort(chances), [18_000]):
        assert chances[rows].mean() == pytest.approx(truth[rows].mean(), rel=0.2)


@pytest.mark.parametrize("n_rows", [150, 2_500])
@pytest.mark.parametrize("n_classes", [0, 3])
def test_out_of_bag_predictions_come_from_the_trees_that_left_a_row_out(n_rows, n_classes):
    X, y, _ = smooth(n_rows)
    y = np.digitize(y, [-1, 1]) if n_classes else np.where(X[:, 0] > 0, 1, -1) + y / 10
    model = (classifier() if n_classes else regressor()).fit(X, y)
    values = np.array([tree.predict(X) for tree in model.estimators_]).reshape(
        len(model), n_rows, -1
    )
    is_out = np.array([~np.isin(np.arange(n_rows), rows) for rows in model.estimators_samples_])
    is_chained = np.array(
        [isinstance(b.sampler, FoldSampler) for b in as_fitted(model).forest.bags]
    )
    assert (6 * is_out[is_chained].sum(axis=0) == is_chained.sum()).all()
    expected = sum(
        part.mean() * (values * is_out[..., None])[part].sum(0) / is_out[part].sum(0)[:, None]
        for part in (is_chained, ~is_chained)
        if part.any()
    )
    if n_classes:
        offsets = np.diff(np.log(model.oob_decision_function_) - expected, axis=1)
        assert np.ptp(offsets, axis=0).max() < 1e-9  # they make up for averaging the chains
        assert np.abs(offsets).max() < 0.1
        np.testing.assert_allclose(model.predict_proba(X), softmax(values.mean(axis=0), axis=1))
    else:
        np.testing.assert_allclose(model.oob_prediction_, expected[:, 0])
        np.testing.assert_allclose(model.predict(X), values.mean(axis=0)[:, 0])


def test_a_chain_never_learns_from_the_rows_that_it_leaves_out():
    X, y, _ = smooth(600)
    recipe = as_recipe(regressor())
    dataset = recipe.read(X, y)
    spec = recipe.spec(dataset)
    task = read_task(dataset.encoded, spec.settings.outputs, None)
    sampler = deal_folds(spec.sampler, None, 6, 1, 0)

    def predictions(task):
        stages = Stages(task, sampler, 0, 1)
        for shape in schedule.shapes_for(task):
            stages.losses[-1] = 1  # all folds' loss sets the least gain
            stages.add(shape, 0.5)
        return stages.predictions

    before = predictions(task)
    task.encoded.targets[sampler.folds[0] == 0] += 5
    after = predictions(task)
    assert list(map(np.array_equal, before, after)) == [True] + 5 * [False]


@pytest.mark.parametrize("given", [True, False])
def test_repeated_rows_do_not_flatter_the_out_of_bag_loss(given):
    (X, y, _), (new, truth, _) = smooth(700, noise=1.5), smooth(4_000, 1, noise=1.5)
    rows = np.random.default_rng(0).permutation(np.arange(700).repeat(3))
    X = X[rows] + given * np.random.default_rng(1).normal(0, 1e-4, (len(rows), 6))
    model = regressor().fit(X, y[rows], groups=rows if given else None)
    forest = RandomForestRegressor(random_state=0).fit(X, y[rows])
    tested = error(model.predict(new), truth)
    assert error(model.oob_prediction_, y[rows]) > 0.9 * tested
    assert tested < error(forest.predict(new), truth)


def test_repeats_of_a_few_values_are_learnt_and_not_taken_for_copies():
    random = np.random.default_rng(0)
    X, effects = random.integers(20, size=(2_000, 2)), random.normal(size=(20, 20)) * 3
    truth = effects[*X.T]
    assert error(regressor().fit(X, truth + random.normal(size=2_000)).predict(X), truth) < 0.5


def test_noise_gives_about_the_mean():
    random = np.random.default_rng(0)
    X, y = random.normal(size=(1_500, 10)), random.normal(size=1_500)
    model = regressor().fit(X[:500], y[:500])
    assert model.n_stages_ == 0
    assert model.oob_score_ < 0.03
    forest = RandomForestRegressor(random_state=0).fit(X[:500], y[:500])
    assert model.predict(X[500:]).std() < 0.6 * forest.predict(X[500:]).std()


def test_it_falls_back_on_the_plain_forest_where_that_is_best():
    X = np.random.default_rng(0).normal(size=(3_000, 40))
    y = np.floor(X[:, 0])
    model = regressor().fit(X[:2_500], y[:2_500])
    forest = RandomForestRegressor(random_state=0).fit(X[:2_500], y[:2_500])
    assert model.forest_weight_ > 0.8
    assert error(model.predict(X), y) < 1.1 * error(forest.predict(X), y)


def test_tables_of_100_rows_lose_nothing_against_the_forest():
    new, truth, _ = events(2_000, 99)
    losses = np.zeros(2)
    for seed in range(6):
        X, y, _ = events(100, seed)
        models = classifier(random_state=seed), RandomForestClassifier(random_state=seed)
        losses += [error(model.fit(X, y).predict_proba(new)[:, 1], truth) for model in models]
    assert losses[0] < 1.02 * losses[1]


@pytest.mark.parametrize("n_events", [2, 4])
def test_too_few_events_to_judge_stages_by_give_the_calibrated_forest(n_events):
    X, y, _ = smooth(100)
    y = y >= np.sort(y)[-n_events]
    forest = RandomForestClassifier(calibrate=True, random_state=0).fit(X, y)
    is_same = np.array_equal(classifier().fit(X, y).predict_proba(X), forest.predict_proba(X))
    assert is_same == (n_events == 2)


@pytest.mark.parametrize("n_rows", [1, 2, 3, 7])
@pytest.mark.filterwarnings("ignore:Some inputs do not have OOB")
def test_tiny_tables_fit(n_rows):
    X, y = np.arange(n_rows)[:, None], np.arange(n_rows) * 2 // n_rows
    assert np.all(np.abs(regressor().fit(X, y).predict(X) - y) <= 0.5)
    np.testing.assert_allclose(classifier().fit(X, y).predict_proba(X).sum(axis=1), 1)


def test_weights_decide_between_two_populations_and_zeros_count_for_nothing():
    X, y, _ = smooth(3_000, noise=0.2)
    kind = np.arange(3_000) % 3
    weights, shifts = np.array([3e200, 1e200, 0])[kind], np.array([0, 2, 1e30])[kind]
    model = regressor().fit(X, y + shifts, sample_weight=weights)
    new, _, mean = smooth(2_000, 1)
    assert np.mean(model.predict(new) - mean) == pytest.approx(0.5, abs=0.1)
    assert error(model.predict(new) - 0.5, mean) < 0.3


@pytest.mark.parametrize("heaviest", [1e3, 1e12])
def test_one_heavy_row_is_fitted_and_does_not_stop_the_stages(heaviest):
    (X, y, _), (new, _, truth) = smooth(1_000), smooth(1_000, 1)
    y[0] += 2
    model = regressor().fit(X, y, sample_weight=np.append(heaviest, np.ones(999)))
    assert error(model.predict(new), truth) < 0.2
    assert model.predict(X[:1]) == pytest.approx(y[0], abs=0.6)


def test_class_weights_move_the_probabilities_to_those_of_balanced_classes():
    X, y, _ = events(4_000, shift=-3)
    chances = classifier(class_weight="balanced").fit(X, y).oob_decision_function_[:, 1]
    assert (chances[y == 0].mean() + chances[y == 1].mean()) / 2 == pytest.approx(0.5, abs=0.06)


@pytest.mark.parametrize(("unit", "offset"), [(1e-200, 0), (1e290, 0), (1, 1e9)])
def test_the_unit_and_offset_of_y_do_not_matter(unit, offset):
    (X, y, _), (new, _, truth) = smooth(500), smooth(500, 1)
    model = regressor().fit(X, y * unit + offset)
    assert error((model.predict(new) - offset) / unit, truth) < 0.3
    assert model.feature_importances_.argmax() == 0


def test_several_outputs_of_any_scale_are_all_learnt(monkeypatch):
    monkeypatch.setattr(schedule, "MOST_STAGES", 50)
    X, y, _ = smooth(1_500, noise=0.1)
    outputs = np.c_[y * 1e6, X[:, 4] * 1e-6, np.full(len(y), 7), -y, X[:, 5] ** 2]
    model = regressor().fit(X[:1_000], outputs[:1_000])
    errors = np.square(model.predict(X[1_000:]) - outputs[1_000:]).mean(axis=0)
    assert (errors <= 0.1 * outputs.var(axis=0) + 1e-24).all()

    labels = np.c_[np.digitize(y, [-1, 1]), X[:, 4] > 0]
    model = classifier().fit(X[:1_000], labels[:1_000])
    assert [each.shape for each in model.predict_proba(X)] == [(1_500, 3), (1_500, 2)]
    assert model.oob_decision_function_.shape == (1_000, 3, 2)
    assert (model.predict(X[1_000:]) == labels[1_000:]).mean(axis=0).min() > 0.8


@pytest.mark.parametrize("n_classes", [20, 300])
def test_many_classes_and_one_of_a_single_row(n_classes):
    random = np.random.default_rng(0)
    y = random.integers(1, n_classes, size=3_000)
    y[0] = 0
    X = random.normal(size=(n_classes, 6))[y] + 0.5 * random.normal(size=(3_000, 6))
    models = classifier(), RandomForestClassifier(random_state=0)
    ours, theirs = (model.fit(X[:2_100], y[:2_100]).predict_proba(X[2_100:]) for model in models)
    truth = np.eye(n_classes)[y[2_100:]]
    assert error(ours, truth) < error(theirs, truth)
    assert ours.min() > 0
    assert (models[0].n_stages_ > 0) == (n_classes == 20)


def test_raw_frames_with_gaps_dates_and_new_levels():
    random = np.random.default_rng(0)
    shop, size, day = random.integers(60, size=3_000), random.random(3_000), random.random(3_000)
    y = random.normal(size=60)[shop] + 4 * size + (day > 0.5)
    X = pd.DataFrame({"shop": [f"s{each}" for each in shop], "size": size})
    X["time"] = pd.Timestamp("2024-05-01") + pd.to_timedelta(day * 20, "s")
    X.loc[::10, "size"] = np.nan
    model = regressor().fit(X[:2_400], y[:2_400])
    assert model.score(X[2_400:], y[2_400:]) > 0.88
    with pytest.warns(UserWarning, match="shop"):
        unknown = model.predict(X.assign(shop="new"))
    assert error(unknown[1::10], (y.mean() - 2.5 + 4 * size + (day > 0.5))[1::10]) < 0.2


@pytest.mark.filterwarnings("ignore:Column 'town'")
def test_a_new_town_is_predicted_from_its_coordinates():
    random = np.random.default_rng(0)
    places = random.uniform(-1, 1, (120, 2))
    town, effects = random.integers(120, size=4_000), np.sin(3 * places).sum(axis=1)
    X = pd.DataFrame(places[town], columns=["north", "east"]).assign(town=town.astype(str))
    X["size"] = random.random(4_000)
    truth, is_new = effects[town] + 3 * X["size"].to_numpy(), town >= 90
    y = truth + random.normal(size=4_000) / 4
    models = regressor(), RandomForestRegressor(random_state=0)
    ours, theirs = (model.fit(X[~is_new], y[~is_new]).predict(X[is_new]) for model in models)
    assert models[0].forest_weight_ < 0.5
    assert error(ours, truth[is_new]) < error(theirs, truth[is_new])


@pytest.mark.parametrize("make", [regressor, classifier])
def test_threads_and_sparse_input_change_no_bit(make):
    X, y, _ = events(2_500)
    X = X * (np.abs(X) > 0.3)
    expected = make().fit(X, y)
    for model in (make(n_jobs=3).fit(X, y), make().fit(sparse.csr_array(X), y)):
        assert model.stages_ == expected.stages_
        np.testing.assert_array_equal(*(each[-1].predict(X) for each in (model, expected)))


def test_a_time_budget_gives_fewer_stages_with_larger_steps(monkeypatch):
    (X, y, _), (new, _, truth) = smooth(3_000), smooth(2_000, 1)
    now, add = [0.0], schedule.Stages.add

    def add_in_a_second(*arguments):
        add(*arguments)
        now[0] += 1

    monkeypatch.setattr(schedule.Stages, "add", add_in_a_second)
    monkeypatch.setattr("time.perf_counter", lambda: now[0])
    model = regressor(time_budget=10).fit(X, y)
    assert model.n_stages_ == 9
    assert error(model.predict(new), truth) < 0.2
    assert regressor(time_budget=0.5).fit(X, y).score(new, truth) > 0.8


@pytest.mark.parametrize(
    "wrong", [{"time_budget": 0}, {"time_budget": "1"}, {"oob_score": "roc_auc"}, {"n_jobs": 0}]
)
def test_a_wrong_parameter_is_named_and_leaves_the_fit(wrong):
    X, y, _ = smooth(60)
    model = regressor().fit(X, y)
    before = model.predict(X)
    with pytest.raises(ValueError, match=next(iter(wrong))):
        model.set_params(**wrong).fit(X, -y)
    np.testing.assert_array_equal(model.set_params(n_jobs=1).predict(X), before)


@pytest.mark.parametrize("make", [regressor, classifier])
def test_estimator_checks(make, monkeypatch):
    monkeypatch.setattr(schedule, "MOST_STAGES", 4)
    results = check_estimator(make(), on_fail=None, on_skip=None)
    failed = {
        each["check_name"]: each["exception"] for each in results if each["status"] == "failed"
    }
    assert len(results) > 50
    assert all("sample_weight_equivalence" in name for name in failed), failed
