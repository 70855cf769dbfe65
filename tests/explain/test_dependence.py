import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from fastforest import DecisionTreeRegressor, RandomForestRegressor
from fastforest.explain import partial_dependence


@pytest.mark.parametrize("column", [0, 2, 3])
def test_dependence_is_the_mean_prediction_with_the_column_set(case, answers, column):
    result = partial_dependence(case.model, case.X, column, grid_size=4)
    assert 2 <= len(result.grid) <= 4
    for value, found in zip(result.grid, result.average, strict=True):
        X = case.X.toarray() if sparse.issparse(case.X) else case.X.copy()
        if isinstance(X, pd.DataFrame):
            X[result.name] = value
        else:
            X[:, column] = value
        assert_allclose(found, answers(case.model, X).mean(axis=0), atol=1e-12)


def test_dates_come_back_as_dates_and_bad_columns_are_named():
    X = pd.DataFrame({"day": pd.date_range("2020-01-01", periods=3), "empty": np.nan})
    model = DecisionTreeRegressor().fit(X, [3, 1, 2])
    result = partial_dependence(model, X, "day")
    assert (result.grid == X["day"]).all()
    assert_allclose(result.average[:, 0], [3, 1, 2])
    for feature in ("empty", "night"):
        with pytest.raises(ValueError, match=feature):
            partial_dependence(model, X, feature)


@pytest.mark.parametrize("usual", [0, 250, 1000])
def test_a_mostly_constant_column_shows_its_other_values(usual):
    rng = np.random.default_rng(0)
    claims = np.where(rng.random(6000) < 0.01, rng.uniform(10, 500, 6000), usual)
    X = np.c_[claims, rng.normal(size=6000)]
    result = partial_dependence(RandomForestRegressor(5).fit(X, claims), X, 0, grid_size=20)
    assert usual in result.grid
    assert len(result.grid) == 20
    assert_allclose(result.average[:, 0], result.grid, atol=40)


@pytest.mark.parametrize(
    "cells", [[1.5, 2.5], ["a", "b"], pd.to_datetime(["2020", "2021"]), pd.cut([0, 1], 2)]
)
def test_gaps_get_an_average_of_their_own(cells):
    X = pd.DataFrame({"c": pd.Series(cells).reindex([0, 1, 2] * 9)})
    model = DecisionTreeRegressor().fit(X, [1, 2, 7] * 9)
    result = partial_dependence(model, X, "c")
    assert_allclose([*result.average[:, 0], *result.missing], [1, 2, 7])
    assert partial_dependence(model, X.dropna(), "c").missing is None


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas])
@pytest.mark.parametrize("zone", [None, "Asia/Tokyo"])
def test_times_keep_their_zone(convert, zone):
    times = pd.date_range("2020-01-01", periods=3, tz=zone)
    X = convert(pd.DataFrame({"time": times[[2, 0, 1]]}))
    result = partial_dependence(DecisionTreeRegressor().fit(X, [3, 1, 2]), X, "time")
    assert list(map(pd.Timestamp, result.grid)) == list(times)
    assert_allclose(result.average[:, 0], [1, 2, 3])


def test_times_a_nanosecond_apart_stay_apart():
    X = pd.DataFrame({"time": pd.to_datetime(17 * 10**17 + np.arange(1, 5))})
    result = partial_dependence(DecisionTreeRegressor().fit(X, [3, 1, 2, 0]), X, "time")
    assert (result.grid == X["time"]).all()
    assert_allclose(result.average[:, 0], [3, 1, 2, 0])


def test_levels_are_those_of_the_rows_given():
    X = pd.DataFrame({"wood": ["ash", "elm"] * 9})
    X["size"] = pd.Categorical(["small", "large"] * 9, ["small", "large"], ordered=True)
    model = DecisionTreeRegressor().fit(X, [1, 2] * 9)
    new = X.assign(wood=["oak", "elm"] * 9)
    assert partial_dependence(model, new, "wood").grid.tolist() == ["elm", "oak"]
    assert partial_dependence(model, new, "size").grid.tolist() == ["small", "large"]
