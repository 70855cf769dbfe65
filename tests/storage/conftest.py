import runpy
import warnings
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from fastforest import DecisionTreeRegressor


@pytest.fixture(scope="session")
def samples():
    """The table and the recipes behind the stored files: every estimator and kind of column."""
    return SimpleNamespace(**runpy.run_path(str(Path(__file__).parent / "format_1/write_files.py")))


@pytest.fixture(scope="session")
def models(samples):
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # of so few bags
        return samples.fitted_models() | {"later_orders": with_later_orders(samples.table())}


def with_later_orders(table):
    """A tree whose nodes ordered a column again: its levels' effects depend on two others."""
    random = np.random.default_rng(0)
    X, level = table.iloc[random.integers(len(table), size=3000)], random.integers(24, size=3000)
    X = X.assign(text=np.array([*table.text.dropna().unique(), *"abcdefghijklmnopqrst"])[level])
    y = random.normal(size=(24, 2, 2))[level, 1 * X.flag, 1 * (X.number > 3)]
    model = DecisionTreeRegressor(max_leaf_nodes=30, random_state=0).fit(X, y)
    assert np.bincount(model._fitted.forest.trees[0].orders["column"]).max() > 1
    return model


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.forest"
