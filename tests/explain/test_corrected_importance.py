"""Impurity importance against shadow columns."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from fastforest import ExtraTreesRegressor, RandomForestClassifier, RandomForestRegressor
from fastforest._core.fitted import as_recipe
from fastforest._core.importance.corrected import corrected_importances, shuffle_rows
from fastforest._core.sampling.sampler import Sampler


def corrected(model, X, y, weights=None, groups=None, n_threads=2):
    dataset = as_recipe(model).read(X, y, weights, groups)
    spec = as_recipe(model).spec(dataset, range(model.n_estimators))
    return corrected_importances(dataset.encoded, spec, n_threads)


def unlike_columns(rng, n_rows):
    return pd.DataFrame(
        {
            "flag": rng.random(n_rows) < 0.5,
            "number": rng.normal(size=n_rows),
            "levels": rng.integers(30, size=n_rows).astype(str),
            "time": pd.to_datetime(rng.integers(10**6, size=n_rows) + 17 * 10**17),
        }
    )


@pytest.mark.parametrize(
    "kind", [RandomForestClassifier, RandomForestRegressor, ExtraTreesRegressor]
)
def test_noise_gets_zero_however_many_cuts_it_offers(kind):
    found = []
    for seed in range(20):
        rng = np.random.default_rng(seed)
        found.append(corrected(kind(20), unlike_columns(rng, 300), rng.integers(2, size=300)))
    assert (np.abs(np.mean(found, axis=0)) < 3.5 * np.std(found, axis=0) / 20**0.5).all()
    assert np.abs(np.mean(found, axis=0)).max() < 0.02


def test_a_weak_flag_beats_noise_that_plain_importance_prefers():
    rng = np.random.default_rng(0)
    X = unlike_columns(rng, 2000)
    y = rng.random(2000) < 0.35 + 0.3 * X["flag"]
    model = RandomForestClassifier(60, random_state=0).fit(X, y)
    assert model.feature_importances_.argmin() == corrected(model, X, y).argmax() == 0


def test_the_result_is_the_same_for_any_container_and_threads():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(500, 6)) * (rng.random((500, 6)) < 0.3)
    model, y = RandomForestRegressor(40, monotonic_cst=[1, 0, 0, 0, 0, 0]), X[:, 0] + X[:, 1]
    expected = corrected(model, X, y, n_threads=1)
    assert set(expected.argsort()[-2:]) == {0, 1}
    for table in (X, sparse.csr_array(X), pd.DataFrame(X).astype({0: "Float64"})):
        assert_array_equal(corrected(model, table, y, n_threads=3), expected)


def test_noise_that_is_constant_within_groups_gets_zero():
    found = []
    for seed in range(20):
        rng = np.random.default_rng(seed)
        groups = np.repeat(np.arange(40), rng.integers(5, 15, 40))
        X = np.c_[rng.normal(size=40)[groups], rng.normal(size=len(groups))]
        found.append(
            corrected(RandomForestRegressor(10), X, rng.normal(size=40)[groups], None, groups)
        )
    assert abs(np.mean(found, axis=0)[0]) < 0.06


def test_rows_of_weight_zero_are_no_donors():
    units = np.arange(0, 50, 2, dtype=np.int32)
    donors = shuffle_rows(Sampler(50, 25, units=units), np.random.default_rng(0))[0]
    assert sorted(donors[units]) == list(units) != list(donors[units])
