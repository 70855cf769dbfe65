"""`importance="corrected"` as a parameter of the forests."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import fastforest
from fastforest import RandomForestClassifier
from fastforest._streaming import fit_batches


@pytest.fixture
def flag_and_noise():
    """A weak 0/1 cause, and three columns of noise with many values."""
    random = np.random.default_rng(0)
    X = np.c_[random.integers(0, 2, 1500), random.random((1500, 3))]
    return X, (random.random(1500) < 0.3 + 0.4 * X[:, 0]).astype(int)


def test_noise_of_many_values_no_longer_beats_a_flag(any_forest, flag_and_noise):
    forest = any_forest(n_estimators=64).fit(*flag_and_noise)
    assert forest.feature_importances_.argmin() == 0
    before = forest.predict(flag_and_noise[0] + 0.01)
    importances = (
        forest.set_params(importance="corrected").fit(*flag_and_noise).feature_importances_
    )
    assert importances[0] > 4 * importances[1:].max()
    assert importances.min() >= 0
    assert_array_equal(forest.predict(flag_and_noise[0] + 0.01), before)


@pytest.mark.parametrize("options", [{}, {"max_samples": "balanced"}, {"class_weight": "balanced"}])
def test_warm_starts_and_files_give_the_same_values(flag_and_noise, options, tmp_path):
    data = *flag_and_noise, None, np.arange(1500) // 3
    whole = RandomForestClassifier(9, importance="corrected", random_state=0, **options).fit(*data)
    steps = RandomForestClassifier(4, warm_start=True, random_state=0, **options).fit(*data)
    steps.set_params(n_estimators=9, importance="corrected").fit(*data).save(tmp_path / "model")
    loaded = fastforest.load(tmp_path / "model")
    assert_array_equal(loaded.feature_importances_, whole.feature_importances_)
    assert whole.feature_importances_.argmax() == 0


def test_it_needs_the_rows(flag_and_noise):
    forest = RandomForestClassifier(4, importance="corrected").fit(*flag_and_noise)
    assert fastforest.merge([forest]).importance == "impurity"
    with pytest.raises(ValueError, match="importance='corrected' needs all rows"):
        fit_batches(forest, lambda: [flag_and_noise])
    forest.estimators_ = forest.estimators_[:2]
    with pytest.raises(AttributeError, match="no corrected importances"):
        _ = forest.feature_importances_
