"""Inputs on which forests tend to go wrong in silence. Each answer follows from the data."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from fastforest import (
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    ExtraTreesRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from fastforest._data import MAX_CLASSES, MAX_COLUMNS, MAX_LEVELS, MAX_ROWS, Schema

LARGEST = np.finfo(float).max
STEPS = np.arange(12)
LADDERS = {
    "subnormal": STEPS * 5e-324,
    "subnormal float32": STEPS.astype(np.float32) * np.float32(1.4e-45),
    "neighbouring doubles": 1 + STEPS * 2.0**-52,
    "across float32's limit": np.r_[1e38, 3.4e38, 3.5e38, 1e39, 1e300, LARGEST, np.inf],
    "the whole range": np.r_[-np.inf, -LARGEST, -1e-300, 0, 1e-300, LARGEST, np.inf],
    "int64": np.iinfo(np.int64).min + STEPS,
    "uint64": np.iinfo(np.uint64).max - STEPS.astype(np.uint64),
    "int32": (2**30 + STEPS).astype(np.int32),
    "nanoseconds": np.datetime64("2030-01-01", "ns") + STEPS.astype("m8[ns]"),
    "durations": (STEPS - 2**62).astype("m8[ns]"),
}


def random():
    return np.random.default_rng(0)


@pytest.mark.parametrize("kind", [DecisionTreeClassifier, DecisionTreeRegressor])
@pytest.mark.parametrize("edge", [2, 61_803, 99_996])
def test_a_step_far_finer_than_a_bin_is_placed_exactly(kind, edge):
    x = random().permutation(100_000)
    threshold = kind(max_depth=1).fit(x[:, None], x > edge).tree_.threshold[0]
    assert np.float32(threshold) == edge + 0.5


@pytest.mark.parametrize("scale", [1e-7, 0.3, 1e5, 1e9])
def test_the_threshold_shown_is_the_last_float64_that_goes_left(scale):
    X = scale * (3 + random().normal(size=(60, 1)))
    tree = DecisionTreeRegressor().fit(X, random().normal(size=60))
    splits = np.flatnonzero(tree.tree_.children_left >= 0)
    last = tree.tree_.threshold[splits]
    for rows, children in (
        (last, tree.tree_.children_left),
        (np.nextafter(last, np.inf), tree.tree_.children_right),
    ):
        assert tree.decision_path(rows[:, None])[np.arange(59), children[splits]].all()


@pytest.mark.parametrize("name", LADDERS)
def test_neighbouring_values_are_told_apart_at_any_scale(any_forest, name):
    X, y = LADDERS[name][:, None], np.arange(len(LADDERS[name])) % 2
    forest = any_forest(bootstrap=False).fit(X.repeat(30, axis=0), y.repeat(30))
    assert_array_equal(forest.predict(X), y)
    assert_array_equal(forest.predict(pd.DataFrame(X)), y)


def test_a_short_frame_keeps_integers_that_a_double_would_merge():
    columns = {"id": 2**60 + STEPS, "zero": np.zeros(12, np.float32)}
    for frame in (pd.DataFrame(columns), pl.DataFrame(columns)):
        assert_array_equal(DecisionTreeClassifier().fit(frame, STEPS % 2).predict(frame), STEPS % 2)


@pytest.mark.parametrize("criterion", ["squared_error", "absolute_error", "poisson"])
@pytest.mark.parametrize("scale", [1e-290, 1e-30, 1e30, 1e290])
def test_the_targets_unit_does_not_matter(any_regressor, criterion, scale):
    X = random().integers(0, 2, (400, 5))
    y = 1 + 4 * X[:, 3] + X[:, 1]
    forest = any_regressor(criterion=criterion, max_depth=2, bootstrap=True, n_estimators=30)
    forest.set_params(oob_score=True).fit(X, y * scale)
    assert_allclose(forest.predict(X) / scale, y)
    assert forest.oob_score_ == pytest.approx(1)
    assert np.flatnonzero(forest.feature_importances_).tolist() == [1, 3]


@pytest.mark.parametrize("criterion", ["squared_error", "absolute_error", "poisson"])
def test_a_small_signal_is_found_within_a_node_that_has_a_huge_offset(any_regressor, criterion):
    X = random().integers(0, 2, (2_000, 6))
    y = 1 + 1e12 * X[:, 4] + X[:, 2]
    assert_allclose(
        any_regressor(criterion=criterion, max_depth=2).fit(X, y).predict(X), y, 0, 0.01
    )


@pytest.mark.parametrize("side", [0, 1])
@pytest.mark.parametrize("container", [np.asarray, sparse.csc_array])
def test_missing_values_learn_their_side_even_if_it_is_the_smaller(side, container):
    x = np.r_[np.full(10 + 90 * side, -1.0), np.ones(100 - 90 * side), np.full(5, np.nan)]
    y = np.where(np.isnan(x), side, x > 0)
    tree = DecisionTreeClassifier(max_depth=1).fit(container(x[:, None]), y)
    assert_array_equal(tree.predict(container(x[:, None])), y)


def test_missing_is_neither_infinite_nor_a_reason_to_stop(any_forest):
    X = np.c_[[-np.inf, 0, np.inf, np.nan] * 30, np.full(120, np.nan)]
    y = np.isnan(X[:, 0])
    assert_array_equal(any_forest(max_features=1).fit(X, y).predict(X), y)


@pytest.mark.parametrize("heavy", [0, 1])
def test_a_first_missing_value_follows_the_larger_child(heavy):
    y = np.r_[np.full(30, heavy), np.full(10, 1 - heavy)]
    assert DecisionTreeClassifier().fit(y[:, None], y).predict([[np.nan]]) == heavy


@pytest.mark.parametrize("n_outputs", [1, 2])
@pytest.mark.parametrize("n_classes", [2, 7])
def test_scattered_levels_are_learned_for_any_target(any_forest, n_classes, n_outputs):
    codes = random().integers(0, 60, 3_000)
    y = random().integers(0, n_classes, (60, n_outputs))[codes].squeeze()
    X = pd.DataFrame({"level": codes.astype(str)})
    forest = any_forest().fit(X, y)
    assert_array_equal(forest.predict(X), y)
    assert forest.is_categorical_.tolist() == [True]


def test_one_split_gathers_the_levels_that_belong_together():
    X = np.arange(2_000)[:, None] % 40
    stump = DecisionTreeClassifier(max_depth=1, categorical_features=[0], random_state=0)
    assert stump.fit(X, X[:, 0] % 2).score(X, X[:, 0] % 2) == 1


def test_a_million_levels():
    X = np.arange(1_000_000, dtype=np.int32)[:, None]
    forest = RandomForestRegressor(1, max_depth=2, categorical_features=[0]).fit(X, np.ones(len(X)))
    assert forest.predict([[5], [-1], [np.nan]]).tolist() == [1, 1, 1]


def test_an_identifier_neither_hurts_nor_flatters():
    data = random().normal(size=(4_000, 3))
    X = pd.DataFrame(data[:, :2]).assign(identifier=np.arange(4_000).astype(str))
    y, forest = (
        data[:, 0] + data[:, 2] > 0,
        RandomForestClassifier(40, oob_score=True, random_state=0),
    )
    plain = forest.fit(X.iloc[:2_000, :2], y[:2_000]).score(X[2_000:], y[2_000:])
    score = forest.fit(X[:2_000], y[:2_000]).score(X[2_000:], y[2_000:])
    assert score > plain - 0.02
    assert forest.oob_score_ < score + 0.03


@pytest.mark.parametrize("bootstrap", [False, True])
@pytest.mark.parametrize("unit", [2.0**-1060, 2.0**-400, 2.0**400, 2.0**1020])
def test_the_weights_unit_does_not_matter(any_forest, noisy, answers, bootstrap, unit):
    X, y = noisy
    weights, forest = 1.0 + np.arange(300) % 4, any_forest(bootstrap=bootstrap, max_depth=4)
    want, importances = answers(forest.fit(X, y, weights), X), forest.feature_importances_
    assert_allclose(answers(forest.fit(X, y, weights * unit), X), want)
    assert_allclose(forest.feature_importances_, importances)


@pytest.mark.parametrize("ratio", [1e-12, 1e-40, 1e-300])
def test_light_rows_are_still_fitted_beside_a_heavy_one(any_forest, ratio):
    X = np.arange(200)[:, None]
    y, weights = X[:, 0] // 50 % 2, np.where(X[:, 0] == 70, 1, ratio)
    assert_allclose(any_forest(bootstrap=False).fit(X, y, weights).predict(X), y, atol=1e-9)


@pytest.mark.parametrize("bootstrap", [False, True])
def test_rows_of_no_weight_are_as_good_as_absent(any_forest, noisy, answers, bootstrap):
    X, y = noisy
    forest, kept = any_forest(bootstrap=bootstrap), np.arange(300) % 3 == 0
    want = answers(forest.fit(X[kept], y[kept]), X)
    assert_allclose(answers(forest.fit(X, y, kept), X), want)


@pytest.mark.parametrize("shape", [(1, 1), (1, 5_000), (2, 70_000), (257, 1)])
def test_odd_shapes(any_forest, shape):
    X, y = random().random(shape), np.arange(shape[0]) % 2
    assert_array_equal(any_forest(n_estimators=2, bootstrap=False).fit(X, y).predict(X), y)


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
def test_every_layout_gives_the_same_forest(any_forest, answers, tmp_path):
    X, y = random().integers(-3, 4, (150, 3)).astype(float), np.arange(150) % 2
    np.save(tmp_path / "X.npy", X)
    records = np.zeros(X.shape, [("padding", "u1"), ("value", "f8")])
    records["value"] = X
    want = answers(any_forest().fit(X, y), X)
    for stored in (
        records["value"],
        np.load(tmp_path / "X.npy", mmap_mode="r"),
        np.asfortranarray(X[::-1, ::-1], np.int8)[::-1, ::-1],
        *(X.astype(dtype) for dtype in (">f4", np.longdouble, object, str)),
        *(convert(X) for convert in (np.matrix, np.ma.array, pd.DataFrame, pl.DataFrame)),
        *(convert(X) for convert in (sparse.csr_array, sparse.lil_matrix, sparse.dok_array)),
    ):
        assert_array_equal(answers(any_forest().fit(stored, y), stored), want)


def test_a_tree_thousands_deep_can_be_used_in_every_way():
    X, y = np.arange(3_000.0)[:, None], np.arange(3_000) % 2
    tree = pickle.loads(pickle.dumps(DecisionTreeClassifier(ccp_alpha=1e-9).fit(X, y)))
    assert tree.get_depth() == tree.tree_.compute_node_depths().max() - 1 == 2_999
    assert_array_equal(tree.predict(X), y)
    assert tree.decision_path(X[::100]).sum(axis=1).max() > 2_800
    assert tree.feature_importances_.tolist() == [1]
    assert tree.cost_complexity_pruning_path(X, y).impurities[-1] == pytest.approx(0.5)


def test_threads_share_a_model_and_change_no_bit(any_forest, answers):
    data = random().normal(size=(3_000, 4))
    X, y = pd.DataFrame(data).assign(kind=data[:, 3].round(1).astype(str)), data[:, 0] > data[:, 1]
    want = answers(any_forest(n_jobs=1, min_samples_leaf=9).fit(X, y), X)
    shared = any_forest(n_jobs=5, min_samples_leaf=9).fit(X, y)
    with ThreadPoolExecutor(4) as pool:
        sizes = [3_000, 1, 17, 300] * 2
        for got in pool.map(lambda size: answers(shared, X[:size]), sizes):
            assert_array_equal(got, want[: len(got)])


def test_out_of_bag_finds_no_skill_in_noise(any_forest):
    X = pd.DataFrame({"x": random().random(600), "pair": (np.arange(600) // 2).astype(str)})
    forest = any_forest(n_estimators=30, bootstrap=True, oob_score=True)
    score = forest.fit(X, np.random.default_rng(1).integers(0, 2, 600)).oob_score_
    assert score < (0.56 if hasattr(forest, "classes_") else 0.02)


@pytest.mark.parametrize("shape", [(MAX_ROWS + 1, 1), (1, MAX_COLUMNS + 1)])
def test_a_table_past_the_limits_is_refused_unread(shape):
    with pytest.raises(ValueError, match=f"limit is {max(shape) - 1:,}"):
        RandomForestRegressor().fit(np.broadcast_to(0.0, shape), np.broadcast_to(0.0, shape[:1]))


def test_too_many_classes_levels_or_codes_are_refused():
    X = np.tile(np.arange(MAX_LEVELS + 1, dtype=np.int32), 3)[:, None]
    with pytest.raises(ValueError, match="65,536 classes"):
        RandomForestClassifier().fit(X[: MAX_CLASSES + 1], np.arange(MAX_CLASSES + 1))
    with pytest.raises(ValueError, match="'x0' has 4,194,305 levels"):
        RandomForestRegressor(categorical_features=[0]).fit(X, X[:, 0])
    fullest = Schema.infer(X[:MAX_LEVELS], [0], keep_rare=True)[0].features
    with pytest.raises(ValueError, match="codes in all"):
        Schema(None, fullest * 512).n_codes  # noqa: B018


@pytest.mark.parametrize("container", [np.asarray, np.float32, sparse.csr_array])
@pytest.mark.parametrize("decimals", [1, 9])
@pytest.mark.parametrize("infinities", [[np.inf], [-np.inf], [np.inf, -np.inf, np.nan]])
def test_a_few_infinities_leave_extra_trees_their_column(container, decimals, infinities):
    X = random().uniform(-1, 1, (2000, 1)).round(decimals)
    y, spoilt = np.sin(3 * X[:, 0]), X.copy()
    spoilt[: len(infinities), 0] = infinities
    model = ExtraTreesRegressor(30, min_samples_leaf=3, random_state=0)
    assert model.fit(container(spoilt), y).score(X, y) > 0.98


def test_extra_trees_part_many_infinities_from_the_rest_at_once():
    X = np.where(np.arange(1000) % 2, np.inf, random().normal(size=1000))[:, None]
    model = ExtraTreesRegressor(400, max_depth=1, random_state=0).fit(X, np.isinf(X[:, 0]))
    share = np.mean(model.predict_trees([[np.inf]]) == 1)
    assert share == pytest.approx(0.5, abs=0.08)
