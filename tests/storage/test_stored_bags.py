"""Strata and thinned groups in a model file."""

import numpy as np
import pytest
from numpy.testing import assert_equal

import fastforest
from fastforest._storage.bags import decode_bags, encode_bags


@pytest.fixture(scope="module")
def model():
    random = np.random.default_rng(0)
    forest = fastforest.RandomForestClassifier(4, max_samples={0: 20, 1: 30}, random_state=0)
    y, groups = random.random(200) < 0.2, np.arange(200) // 2
    return forest.fit(random.random((200, 2)), y, random.integers(0, 4, 200), groups)


def test_a_file_keeps_the_bags(model, tmp_path):
    model.save(tmp_path / "model.forest")
    loaded = fastforest.load(tmp_path / "model.forest")
    assert loaded.max_samples == model.max_samples
    assert_equal(loaded.estimators_samples_, model.estimators_samples_)


@pytest.mark.parametrize(
    ("name", "damage", "message"),
    [
        ("listed", lambda a: a + 100, "'listed'"),
        ("listed", lambda a: a * 0, "two strata"),
        ("listed", lambda a: a[1:], "'listed'"),
        ("sizes", lambda a: -a, "'sizes'"),
        ("draws", lambda a: a * np.nan, "'draws'"),
        ("draws", lambda a: a + 5, "add up"),
        ("repeats", lambda a: a - 1000, "'repeats'"),
        ("repeats", lambda a: a[1:], "'repeats'"),
        ("kept_shares", lambda a: a + 1, "'kept_shares'"),
        ("kept_shares", lambda a: a[1:], "'kept_shares'"),
    ],
)
def test_damage_is_named(model, name, damage, message):
    state = encode_bags(model._fitted.forest.bags)
    [sampler] = state["samplers"]
    holder = sampler if name in sampler else sampler["strata"]
    holder[name] = damage(holder[name])
    with pytest.raises(ValueError, match=message):
        decode_bags(state, 4)
