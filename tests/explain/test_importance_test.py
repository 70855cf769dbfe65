import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fastforest import ExtraTreesClassifier, RandomForestClassifier, RandomForestRegressor
from fastforest.explain import importance_test
from fastforest.explain._significance import permutation_p_values


def awkward_noise(rng, n_rows):
    numbers = rng.normal(size=(n_rows, 8))
    numbers[:, 1:5] += 2 * rng.normal(size=(n_rows, 1))
    X = pd.DataFrame(numbers).add_prefix("x")
    return X.assign(x5=X.x5 > 1.5, x6=rng.integers(25, size=n_rows).astype(str))


@pytest.mark.parametrize("signal", [0, 2])
@pytest.mark.parametrize("kind", [RandomForestClassifier, RandomForestRegressor])
def test_noise_is_seldom_significant(kind, signal):
    found = []
    for seed in range(40):
        rng = np.random.default_rng(seed)
        X = awkward_noise(rng, 80)
        y = signal * X.x0 + rng.normal(size=80) > 0
        found.append(importance_test(kind(8, random_state=0), X, y, n_permutations=25).p_values[1:])
    assert np.mean(np.less(found, 0.05)) <= 0.07
    assert np.mean(np.less(found, 0.5)) > 0.3


def test_a_weak_signal_beside_a_strong_one_is_found_among_many_columns():
    found = np.zeros(60)
    for seed in range(4):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(400, 60))
        y = X[:, 0] + 0.35 * X[:, 1] + rng.normal(size=400)
        model = RandomForestRegressor(30, max_features=0.3, min_samples_leaf=5, random_state=0)
        result = importance_test(model, X, y)
        found += result.adjusted_p_values < 0.05
    assert found[0] == 4
    assert found[1] >= 2
    assert found[2:].sum() <= 2
    assert list(result.to_frame().index[:2]) == ["x0", "x1"]
    assert repr(result).startswith("x0")


def test_the_groups_of_the_fit_keep_repeated_rows_from_passing_for_evidence():
    grouped, naive = [], []
    for seed in range(12):
        rng = np.random.default_rng(seed)
        patients = np.repeat(np.arange(30), rng.integers(3, 9, 30))
        X = np.c_[rng.normal(size=(30, 4))[patients], rng.normal(size=len(patients))]
        y = rng.normal(size=30)[patients] + 0.3 * rng.normal(size=len(patients))
        model = RandomForestRegressor(8, random_state=0)
        naive.extend(importance_test(model, X, y, n_permutations=25).p_values)
        model.fit(X, y, groups=patients)
        grouped.extend(importance_test(model, X, y, n_permutations=25).p_values)
    assert np.mean(np.less(grouped, 0.05)) < 0.1 < 0.5 < np.mean(np.less(naive, 0.05))
    with pytest.raises(ValueError, match="row_groups"):
        importance_test(model, X[1:], y[1:])


def test_rows_of_weight_zero_give_no_evidence():
    rng = np.random.default_rng(0)
    X, is_used = rng.normal(size=(400, 3)), np.arange(400) < 200
    y = np.where(is_used, X[:, 0], X[:, 1]) > 0
    model = RandomForestClassifier(10, class_weight="balanced", random_state=0)
    for groups in (None, np.arange(400) // 3):
        result = importance_test(model, X, y, sample_weight=is_used * 1.0, row_groups=groups)
        assert result.p_values[0] < 0.02 < 0.05 < result.p_values[1]


def test_columns_are_tested_as_a_group_and_the_model_is_left_alone():
    X = awkward_noise(np.random.default_rng(0), 200).assign(constant=1)
    y = X.x1 > 0
    model = ExtraTreesClassifier(10, random_state=0, n_jobs=1).fit(X, y)
    before = model.predict_proba(X)
    result = importance_test(model, X[X.columns[::-1]], y, {"block": ["x1", "x2", "x3", "x4"]})
    assert result.names == ["block", "x0", "x5", "x6", "x7", "constant"]
    assert result.adjusted_p_values[0] < 0.05
    assert result.p_values[-1] > 0.95
    again = importance_test(model.set_params(n_jobs=3), X, y, [["x1", "x2", "x3", "x4"]])
    assert_array_equal(again.p_values, result.p_values)
    assert_array_equal(model.predict_proba(X), before)


def test_p_values_are_uniform_far_below_one_over_the_permutations():
    rng = np.random.default_rng(0)
    draws = rng.chisquare(3, (21, 20_000)) * rng.uniform(0.5, 5, 20_000) + rng.normal(size=20_000)
    p_values = permutation_p_values(draws[0], draws[1:])
    levels = np.array([0.005, 0.02, 0.05, 0.5])
    assert_allclose((p_values[:, None] < levels).mean(axis=0), levels, rtol=0.25)
