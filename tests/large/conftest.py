import numpy as np
import pandas as pd
import pytest


@pytest.fixture
def numbers():
    """Rows sorted by their three classes, with gaps."""
    generator = np.random.default_rng(0)
    X = generator.normal(size=(3000, 6)).astype(np.float32)
    y = np.digitize(X[:, 0] + X[:, 1] * X[:, 2] + generator.normal(size=3000) / 3, [-0.5, 0.7])
    X[generator.random(X.shape) < 0.02] = np.nan
    order = np.argsort(y, kind="stable")
    return X[order], y[order]


@pytest.fixture
def table():
    """A frame sorted by label, whose parts differ in levels, gaps and needed precision."""
    generator, rows = np.random.default_rng(1), np.arange(2000)
    X = pd.DataFrame(
        {
            "size": generator.normal(size=2000) + rows / 700,
            "town": [f"town {n}" for n in 20 - rows // 150 + generator.integers(5, size=2000)],
            "note": pd.Series(np.where(rows < 900, None, generator.choice(["a", "b"], 2000))),
            "count": pd.Series(generator.integers(9, size=2000), dtype="Int64").mask(rows > 1800),
            "serial": np.where(rows < 1000, 0, 2**60) + generator.integers(99, size=2000),
            "day": pd.to_datetime(generator.integers(400, size=2000), unit="D"),
        }
    )
    X["note"] = X["note"].astype(object)
    return X, pd.Series(np.array(["pear", "fig", "apple"])[rows // 700])


@pytest.fixture
def assert_same_forest():
    def check(model, expected, X):
        np.testing.assert_array_equal(model.apply(X), expected.apply(X))
        for ours, theirs in zip(
            model._fitted.forest.trees, expected._fitted.forest.trees, strict=True
        ):
            for name, part in ours._asdict().items():
                np.testing.assert_array_equal(part, getattr(theirs, name), err_msg=name)
        np.testing.assert_array_equal(model.predict(X), expected.predict(X))
        for name in ("oob_score_", "oob_prediction_", "oob_decision_function_", "classes_"):
            np.testing.assert_array_equal(getattr(model, name, 0), getattr(expected, name, 0))

    return check
