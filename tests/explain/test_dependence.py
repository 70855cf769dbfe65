import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from fastforest import DecisionTreeRegressor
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
