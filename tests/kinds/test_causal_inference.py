"""The causal forest on simulated studies whose answers are known, tidy and untidy."""

import re

import numpy as np
import pytest
from scipy.special import expit

from fastforest import CausalForest

pytestmark = pytest.mark.filterwarnings("error")


def fit(X, y, w, trees=100, seed=0, **given):
    return CausalForest(trees, random_state=seed, n_jobs=1).fit(X, y, treatment=w, **given)


def draw(rows, seed=0):
    """A generator, features, noise, and what turns propensities into treatments."""
    random = np.random.default_rng(seed)
    X, noise = random.uniform(-1, 1, (rows, 3)), random.normal(size=rows)
    return random, X, noise, lambda chances: 1.0 * (random.random(rows) < chances)


def is_near(result, truth, most_error):
    return abs(result.estimate - truth) < 3 * result.standard_error < 3 * most_error


def test_confounding_is_removed_in_each_population():
    _, X, noise, assign = draw(8_000)
    chances, effects = expit(2 * X[:, 0]), 1 + 2 * X[:, 0]
    w = assign(chances)
    y = 3 * X[:, 0] + w * effects + noise
    model = fit(X, y, w)
    assert y[w == 1].mean() - y[w == 0].mean() > 3
    assert np.abs(model.propensity_ - chances).mean() < 0.04
    for population, weights in {"all": None, "treated": w, "controls": 1 - w}.items():
        truth = np.average(effects, weights=weights)
        assert is_near(model.average_effect(population=population), truth, 0.05)
    assert is_near(model.average_effect(X[:, 0] > 0), 2, 0.06)
    assert np.corrcoef(model.oob_prediction_, effects)[0, 1] > 0.95
    assert model.heterogeneity_test().p_value < 1e-9
    assert model.heterogeneity_test().slope == pytest.approx(1, abs=0.15)


def test_known_propensities_remove_a_confounder_that_the_features_lack():
    _, X, noise, assign = draw(4_000)
    chances = expit(2 * X[:, 0])
    y = 3 * X[:, 0] + (w := assign(chances)) + noise
    assert fit(X[:, 1:], y, w).average_effect().estimate > 2.5
    assert is_near(fit(X[:, 1:], y, w, propensity=chances).average_effect(), 1, 0.1)


def test_a_continuous_treatment_is_averaged_over_rows_and_not_over_its_variance():
    random, X, noise, _ = draw(8_000)
    dose = 50 + X[:, 1] + random.normal(size=8_000) * np.where(X[:, 0] > 0, 2, 1)
    effects = np.where(X[:, 0] > 0, 1.0, 0.0)
    model = fit(X, 4 * X[:, 1] + (dose - 50) * effects + noise, dose)
    assert is_near(model.average_effect(), effects.mean(), 0.02)
    assert is_near(model.average_effect(population="overlap"), 0.8, 0.02)
    assert np.abs(model.predict(X) - effects).mean() < 0.1
    assert np.abs(model.propensity_ - 50 - X[:, 1]).mean() < 0.2


def test_weights_choose_the_population():
    random, X, noise, assign = draw(4_000)
    responds, w = random.random(4_000) < 0.5, assign(0.5)
    model = fit(X, 2 * w * responds + noise, w, sample_weight=np.where(responds, 3, 1))
    assert is_near(model.average_effect(), 1.5, 0.05)
    assert model.predict(X).mean() == pytest.approx(1.5, abs=0.12)


def test_only_features_that_change_the_effect_are_important():
    _, X, noise, assign = draw(4_000)
    X[:, 0], w = X[:, 0] > 0, assign(expit(X[:, 1]))
    y = w * X[:, 0] + 5 * X[:, 1] + noise * np.exp(X[:, 2] / 2)
    assert fit(X, y, w).feature_importances_[0] > 0.85


def constant_effect(case, seed):
    random, X, noise, assign = draw(400, seed)
    w, given = assign(0.06 if case == "rare" else 0.5), {}
    if case == "skewed":
        noise = np.exp(noise)
    if case == "clusters":
        given["groups"] = groups = np.arange(400) // 10
        w, noise, X[:, 1] = w[groups], noise + random.normal(size=40)[groups], X[groups, 1]
    rows = np.arange(400) // 3 if case == "copies" else np.arange(400)
    y = (X[:, 0] + 5 * w + noise)[rows] + (case == "copies") * random.normal(size=400) * (seed % 2)
    return fit(X[rows], y, w[rows], 60, seed, **given)


@pytest.mark.filterwarnings("ignore:Poor overlap")
@pytest.mark.parametrize("case", ["plain", "rare", "skewed", "clusters", "copies"])
def test_a_constant_effect_is_covered_and_not_taken_for_a_varying_one(case):
    models = [constant_effect(case, seed) for seed in range(40)]
    errors = [(r.estimate - 5) / r.standard_error for r in map(CausalForest.average_effect, models)]
    assert 0.7 < np.sqrt(np.mean(np.square(errors))) < 1.35
    assert sum(model.heterogeneity_test().p_value < 0.05 for model in models) <= 4
    low, high = np.concatenate([model.oob_interval() for model in models]).T
    assert np.mean((low < 5) & (high > 5)) > 0.85


def test_rows_that_are_alike_by_chance_are_not_taken_for_copies():
    random, X, _, assign = draw(4_000)
    w = assign(0.1)
    model = fit(np.round(2 * X), random.random(4_000) < 0.02 + 0.05 * w, w, 20)
    assert model._fitted.forest.bags[0].sampler.groups is None


@pytest.mark.parametrize("case", ["estimated", "known", "continuous"])
def test_poor_overlap_is_counted(case):
    random, X, noise, assign = draw(3_000)
    is_poor = np.abs(X[:, 0]) > 0.8
    chances = np.where(is_poor, 0.5 + 0.495 * np.sign(X[:, 0]), 0.5)
    w = random.normal(size=3_000) * ~is_poor if case == "continuous" else assign(chances)
    with pytest.warns(UserWarning, match="Poor overlap: [0-9,]+ of 3,000 rows") as caught:
        model = fit(X, w + noise, w, propensity=chances if case == "known" else None)
    count = int(re.search("[0-9]+", str(caught[0].message))[0])
    assert count == pytest.approx(is_poor.sum(), rel=0 if case == "known" else 0.2)
    assert caught[0].filename == __file__
    assert is_near(model.average_effect(~is_poor), 1, 0.06)
    assert is_near(model.average_effect(population="overlap"), 1, 0.06)


def test_a_rare_treatment_alone_is_not_poor_overlap():
    _, X, noise, assign = draw(6_000)
    w = assign(0.02)
    assert is_near(fit(X, w + noise, w).average_effect(), 1, 0.12)
