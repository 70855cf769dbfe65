"""Small fitted forests that between them take every path through the kernels."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import fastforest
from fastforest import ExtraTreesRegressor, RandomForestClassifier, RandomForestRegressor

N_ROWS = 400
CASES = {
    "plain": ("plain", "number", RandomForestRegressor, {}),
    "gaps": ("gaps", "two classes", RandomForestClassifier, {}),
    "frame": ("frame", "four classes", RandomForestClassifier, {"min_samples_leaf": 3}),
    "hard": ("frame", "four classes", RandomForestClassifier, {"voting": "hard", "max_depth": 4}),
    "exact": ("fine", "number", RandomForestRegressor, {}),
    "sparse": ("sparse", "two classes", RandomForestClassifier, {"min_samples_leaf": 2}),
    "outputs": ("gaps", "numbers", ExtraTreesRegressor, {"bootstrap": True}),
    "labels": ("plain", "labels", RandomForestClassifier, {"max_depth": 6}),
    "weights": ("plain", "number", RandomForestRegressor, {"criterion": "absolute_error"}),
    "groups": ("plain", "two classes", RandomForestClassifier, {"class_weight": "balanced"}),
    "loaded": ("frame", "number", RandomForestRegressor, {}),
}


def features(kind, numbers, rng):
    if kind == "gaps":
        return np.where(rng.random(numbers.shape) < 0.2, np.nan, numbers)
    if kind == "fine":  # float32 cannot tell these apart
        return 1e9 + numbers
    if kind == "sparse":
        stored = np.where(numbers > 0.3, numbers, 0)
        stored[::17, 1] = np.nan
        return sparse.csr_array(stored)
    if kind == "frame":
        levels = np.array(["ash", "beech", "cedar", None, "elm", "fir"], object)
        return pd.DataFrame(
            {
                "wood": levels[np.digitize(numbers[:, 0], [-1, -0.5, 0, 0.2, 1])],
                "felled": pd.to_datetime((numbers[:, 1] * 1e3).astype(np.int64) + 17 * 10**17),
                "girth": np.where(numbers[:, 2] > 1, np.nan, numbers[:, 2]),
                "grade": pd.cut(numbers[:, 3], 4, labels=list("dcba")),
                "plot": rng.integers(40, size=N_ROWS).astype(str),
            }
        )
    return numbers.astype(np.float32)


@pytest.fixture(scope="session", params=CASES)
def case(request, tmp_path_factory):
    """A model of 6 trees with its training data, which has 5 columns."""
    kind, task, estimator, parameters = CASES[request.param]
    rng = np.random.default_rng(0)
    numbers = rng.normal(size=(N_ROWS, 5))
    signal = numbers[:, 0] + numbers[:, 1] * numbers[:, 2] + 0.3 * rng.normal(size=N_ROWS)
    y = {
        "number": signal,
        "numbers": np.c_[signal, numbers[:, 3]],
        "two classes": np.where(signal > 0.3, "yes", "no"),
        "four classes": np.digitize(signal, [-1, 0, 1]),
        "labels": np.c_[signal > 0, numbers[:, 3] > 0].astype(int),
    }[task]
    X, extra = features(kind, numbers, rng), {}
    weights = np.ones(N_ROWS)
    if request.param in ("weights", "groups"):
        extra["sample_weight"] = weights = rng.integers(4, size=N_ROWS) ** 3 / 7
    if request.param == "groups":
        extra["groups"] = np.arange(N_ROWS) // 4
    model = estimator(6, random_state=0, **parameters).fit(X, y, **extra)
    if request.param == "loaded":
        path = tmp_path_factory.mktemp("explain") / "model.forest"
        model.save(path)
        model = fastforest.load(path)
    return SimpleNamespace(model=model, X=X, y=y, weights=weights, extra=extra)


@pytest.fixture(scope="session")
def answers():
    """Gives rows x classes or outputs for a forest or one of its members."""

    def answer(model, X, hard=False):
        if not hasattr(model, "predict_proba"):
            return model.predict(X).reshape(X.shape[0], -1)
        parts = model.predict_proba(X)
        parts = parts if isinstance(parts, list) else [parts]
        return np.hstack([np.eye(p.shape[1])[p.argmax(axis=1)] if hard else p for p in parts])

    return answer
