import numpy as np
import pytest

import fastforest

FORESTS = [
    kind + task for kind in ("RandomForest", "ExtraTrees") for task in ("Classifier", "Regressor")
]


def builder(name):
    defaults = {"n_estimators": 8, "random_state": 0}
    return lambda **parameters: getattr(fastforest, name)(**defaults | parameters)


@pytest.fixture(autouse=True)
def _seed_unseeded_models():
    np.random.seed(0)


@pytest.fixture(params=FORESTS)
def any_forest(request):
    """Builds a small seeded forest of each class in turn."""
    return builder(request.param)


@pytest.fixture(params=[name for name in FORESTS if name.endswith("Regressor")])
def any_regressor(request):
    return builder(request.param)


@pytest.fixture
def noisy():
    """Four features, and 0/1 labels that follow the first so loosely that no two trees agree."""
    data = np.random.default_rng(0).normal(size=(300, 5))
    return data[:, :4].copy(), (data[:, 0] + 0.7 * data[:, 4] > 0).astype(int)


@pytest.fixture
def answers():
    """A model's finest answer, one number a row: the last class's probability, or the value."""

    def answer(model, X):
        return model.predict_proba(X)[:, -1] if hasattr(model, "classes_") else model.predict(X)

    return answer
