"""The causal forest's parts against NumPy oracles, and what it takes, keeps and refuses."""

import pickle

import dask.array
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats

import fastforest
from fastforest import CausalForest, explain, export
from fastforest._core.sampling.halves import LEAVES, SPLITS
from fastforest._core.training.train import LocalExecutor
from fastforest._storage.document import read_document, write_document

pytestmark = pytest.mark.filterwarnings("error")


def study(rows=400, seed=0):
    random = np.random.default_rng(seed)
    X = random.normal(size=(rows, 3))
    w = 1.0 * (random.random(rows) < 0.5 + 0.2 * np.sign(X[:, 1]))
    return X, X[:, 1] + w * (1 + X[:, 0]) + random.normal(size=rows), w


def fit(X, y, w, trees=40, parameters=(), **given):
    model = CausalForest(trees, random_state=0, n_jobs=1).set_params(**dict(parameters))
    return model.fit(X, y, treatment=w, **given)


def extras(case, rows=400):
    random = np.random.default_rng(1)
    weights = random.exponential(size=rows) * (random.random(rows) < 0.8)
    both = {"sample_weight": weights, "groups": random.integers(60, size=rows)}
    return {name: both[name] for name in case}


CASES = [(), ("sample_weight",), ("groups",), ("sample_weight", "groups")]


def uses_of(model):
    """Trees x rows: 0, SPLITS or LEAVES."""
    bags = model._fitted.forest.bags
    uses = np.zeros((len(bags), bags[0].sampler.n_rows), int)
    for own, (sampler, seed) in zip(uses, bags, strict=True):
        rows, [own[rows]] = sampler.uses([seed])
    return uses


def mate_weights(model, X, new):
    """Trees x new rows x training rows: each tree shares 1 among the rows that it held back."""
    mates = model.apply(new).T[:, :, None] == model.apply(X).T[:, None, :]
    mates = mates & (uses_of(model) == LEAVES)[:, None, :]
    return mates / np.maximum(mates.sum(axis=2, keepdims=True), 1)


def local_fit(model, shares, weights):
    """The effect, and each tree's first-order change of it, from trees x training rows."""
    kept = model._fitted.predictor.study
    (w, y), total = kept.residuals.T, shares.mean(axis=0) * weights
    slope, intercept = np.polyfit(w, y, 1, w=np.sqrt(total))
    centred = w - np.average(w, weights=total)
    changes = shares @ (weights * centred * (y - intercept - slope * w)) / (total @ centred**2)
    return (slope + kept.offset) * kept.unit, changes * kept.unit


@pytest.mark.parametrize("max_samples", [0.5, 0.2])
@pytest.mark.parametrize("case", CASES)
def test_pairs_of_trees_share_a_half_and_part_it(case, max_samples):
    given = extras(case)
    model = fit(*study(), 10, {"max_samples": max_samples}, **given)
    has_weight, units = (
        given.get("sample_weight", np.ones(400)) > 0,
        given.get("groups", np.arange(400)),
    )
    n_units, halves = len(set(units[has_weight])), []
    each = zip(uses_of(model), model._fitted.forest.bags, model.estimators_samples_, strict=True)
    for uses, (sampler, seed), grown_on in each:
        splitting, filling = set(units[uses == SPLITS]), set(units[uses == LEAVES])
        halves.append(frozenset(units[sampler.held(seed)[0]]))
        assert not splitting & filling
        assert splitting | filling <= halves[-1]
        assert len(halves[-1]) == n_units // 2
        assert len(splitting | filling) == int(max_samples * n_units)
        assert_array_equal(grown_on, np.flatnonzero(np.isin(units, [*splitting]) & has_weight))
    assert halves[::2] == halves[1::2]
    assert len(set(halves)) == 5
    assert len({tuple(rows) for rows in model.estimators_samples_}) == 10


@pytest.mark.parametrize("case", CASES)
def test_effects_and_intervals_are_those_of_a_regression_on_the_leaf_mates(case):
    (X, y, w), given = study(), extras(case)
    model, new = fit(X, y, w, **given), study(6, 1)[0]
    weights, shares = given.get("sample_weight", np.ones(400)), mate_weights(model, X, new)
    n_units = len(set(given.get("groups", np.arange(400))[weights > 0]))
    for row, (found, ends) in enumerate(
        zip(model.predict(new), model.predict_interval(new, 0.8), strict=True)
    ):
        effect, changes = local_fit(model, shares[:, row], weights)
        pairs = changes.reshape(20, 2)
        between, noise = pairs.mean(axis=1).var(ddof=1), pairs.var(axis=1, ddof=1).mean() / 2
        doubt = max(between, noise) * np.sqrt(2 / 19)
        variance = stats.truncnorm((noise - between) / doubt, np.inf, between - noise, doubt).mean()
        assert found == pytest.approx(effect)
        assert_allclose(
            ends, stats.t.interval(0.8, n_units - 1, effect, np.sqrt(variance + between / 20))
        )


@pytest.mark.parametrize("case", CASES)
def test_out_of_bag_effects_come_from_the_halves_without_the_row(case):
    (X, y, w), given = study(), extras(case)
    model = fit(X, y, w, 41, **given)
    shares, bags = mate_weights(model, X, X[:8]), model._fitted.forest.bags
    for row in range(8):
        is_out = [row not in sampler.held(seed)[0] for sampler, seed in bags]
        effect, _ = local_fit(model, shares[is_out, row], given.get("sample_weight", 1))
        assert model.oob_prediction_[row] == pytest.approx(effect)
    assert_allclose(model.oob_interval().mean(axis=1), model.oob_prediction_)


@pytest.mark.parametrize("case", CASES)
def test_the_average_effects_are_the_textbook_scores(case):
    (X, y, w), given = study(), extras(case)
    model, subset = fit(X, y, w, **given), X[:, 0] > -0.5
    kept, e, effects = model._fitted.predictor.study, model.propensity_, model.oob_prediction_
    centred = (kept.residuals[:, 1] + kept.offset * kept.residuals[:, 0]) * kept.unit
    errors = centred - (w - e) * effects  # y less the mean of its own arm
    weights = given.get("sample_weight", 1) * subset
    scores = effects + w * errors / e - (1 - w) * errors / (1 - e)
    estimate = np.average(scores, weights=weights)
    units = given.get("groups", np.arange(400))
    totals, sizes = (np.bincount(units, weights * each) for each in (scores - estimate, 1))
    found = model.average_effect(subset, coverage=0.9)
    assert found.estimate == pytest.approx(estimate)
    error = np.sqrt(np.sum(totals**2 / (1 - sizes / sizes.sum()))) / weights.sum()
    assert found.standard_error == pytest.approx(error)
    assert 1.645 < (found.interval[1] - estimate) / error < 1.8
    expected = {
        "treated": weights
        @ (w * (effects + errors) - (1 - w) * errors * e / (1 - e))
        / (weights @ w),
        "controls": weights
        @ ((1 - w) * (effects - errors) + w * errors * (1 - e) / e)
        / (weights @ (1 - w)),
        "overlap": weights @ ((w - e) * centred) / (weights @ (w - e) ** 2),
    }
    for population, value in expected.items():
        assert model.average_effect(subset, population=population).estimate == pytest.approx(value)


def test_a_tree_is_blind_to_the_rows_that_fill_its_leaves():
    X, y, w = study(2_000)
    X = pd.DataFrame({"x": X[:, 0], "level": (np.arange(2_000) % 40).astype(str)})
    model = fit(X, y, w, 1)
    recipe = model.__fastforest_recipe__()
    dataset = recipe.read_study(X, y, w, None, None, None)
    dataset.study.residuals[uses_of(model)[0] != SPLITS, 1] *= -100
    other = CausalForest(1, random_state=0)._fit_dataset(dataset, recipe, LocalExecutor(1))
    assert_array_equal(other.apply(X), model.apply(X))
    assert model._fitted.forest.trees[0].orders is not None
    assert np.nanmin(np.abs(other.predict(X) - model.predict(X))) > 0


@pytest.mark.parametrize(("scale", "shift"), [(1, 2.0**30), (2.0**900, 0), (2.0**-900, 0)])
def test_the_outcome_has_no_natural_unit_or_origin(scale, shift):
    X, y, w = study()
    y = np.round(y * 1024) / 1024
    plain, moved = fit(X, y, w), fit(X, y * scale + shift, w)
    assert_allclose(moved.predict_interval(X) / scale, plain.predict_interval(X))
    assert_allclose(
        moved.average_effect().interval, np.multiply(plain.average_effect().interval, scale)
    )
    assert moved.heterogeneity_test() == plain.heterogeneity_test()


def test_effects_are_per_unit_of_treatment_and_a_constant_one_just_adds():
    X, y, w = study()
    effects, dose = fit(X, y, w).predict(X), np.round(64 * (w + X[:, 2] ** 2)) / 64
    assert_array_equal(fit(X, y, w > 0).predict(X), effects)
    assert_allclose(fit(X, y, 1e9 + 4 * w).predict(X), effects / 4)
    assert_allclose(fit(X, y + 1_000 * w, w).predict(X) - 1_000, effects, atol=1e-6)
    dose = dose + np.arange(400) % 5
    assert_allclose(fit(X, y, 1e9 + dose).predict(X), fit(X, y, dose).predict(X), atol=1e-4)


@pytest.mark.parametrize("case", CASES[1::2])
def test_rows_without_weight_are_as_good_as_absent(case):
    (X, y, w), given = study(), extras(case)
    kept = given["sample_weight"] > 0
    alone = fit(X[kept], y[kept], w[kept], **{name: each[kept] for name, each in given.items()})
    given["sample_weight"] *= 2.0**1000
    model = fit(X, np.where(kept, y, 1e300), np.where(kept, w, -7), **given)
    assert_allclose(model.predict_interval(X), alone.predict_interval(X))
    assert_allclose(model.average_effect().interval, alone.average_effect().interval)
    assert model.heterogeneity_test().p_value == pytest.approx(alone.heterogeneity_test().p_value)


@pytest.fixture(scope="module")
def raw():
    """A frame with gaps and levels, in which only `kind` changes the effect."""
    random, (X, _, w) = np.random.default_rng(2), study(6_000)
    kind, town = random.choice(["a", "b", "c", None], 6_000), random.integers(300, size=6_000)
    X = pd.DataFrame({"kind": kind, "town": town.astype(str), "x": X[:, 1], "gaps": X[:, 2]})
    effects = np.select([kind == "b", X["kind"].isna()], [2.0, -1.0])
    y = X["x"] + w * effects + random.normal(size=6_000)
    X["gaps"] = X["gaps"].mask(X["gaps"] > 1)
    return X, y, w, effects, fit(X, y, w, 100)


def test_levels_and_gaps_need_no_preparation(raw):
    X, _, _, effects, model = raw
    assert np.sqrt(np.mean((model.oob_prediction_ - effects) ** 2)) < 0.3
    assert (
        np.corrcoef(model.predict(X[:50].assign(town=[*"?" * 5, *X.town[5:50]])), effects[:50])[
            0, 1
        ]
        > 0.95
    )
    assert model.feature_importances_[0] > 0.9
    assert model.oob_score_ > 0.15
    dependence = explain.partial_dependence(model, X, "kind", max_rows=200)
    assert_allclose([*dependence.average[:, 0], *dependence.missing], [0, 2, 0, -1], atol=0.3)


def test_threads_batches_and_containers_change_no_bit(raw):
    X, y, w, _, model = raw
    other = fit(X, y, w, 100, {"n_jobs": 3})
    assert_array_equal(other.oob_interval(), model.oob_interval())
    assert_array_equal(other.feature_importances_, model.feature_importances_)
    assert_array_equal(other.predict_interval(X)[7], model.predict_interval(X[7:8])[0])
    X, y, w = study()
    X, effects = np.maximum(X, -0.5) + 0.5, fit(np.maximum(X, -0.5) + 0.5, y, w).predict(X)
    assert_array_equal(fit(sparse.csr_array(X), y, w).predict(study()[0]), effects)


def test_dask_predicts_the_same_effects():
    X, y, w = study()
    model, rows = fit(X, y, w), dask.array.from_array(X, chunks=(150, 3))
    found = fastforest.dask.predict(model, rows).compute(scheduler="synchronous")
    assert_array_equal(found, model.predict(X))


@pytest.mark.parametrize("is_binary", [True, False])
def test_files_and_pickles_keep_every_answer(is_binary, tmp_path):
    X, y, w = study()
    model = fit(X, y, w if is_binary else w + np.arange(400) % 3, 41, **extras(CASES[-1]))
    model.save(path := tmp_path / "model.forest")
    for other in fastforest.load(path, mmap=True), pickle.loads(pickle.dumps(model)):
        for name in "oob_prediction_", "oob_score_", "propensity_", "feature_importances_":
            assert_array_equal(getattr(other, name), getattr(model, name))
        assert_array_equal(other.predict_interval(X), model.predict_interval(X))
        assert_array_equal(other.estimators_samples_[3], model.estimators_samples_[3])
        assert other.average_effect() == model.average_effect()
        assert other.heterogeneity_test() == model.heterogeneity_test()


@pytest.mark.parametrize(
    ("way", "value", "message"),
    [
        (("predictor", "residuals", (0, 0)), np.nan, "'residuals'"),
        (("predictor", "expected", 0), 1.5, "'expected'"),
        (("predictor", "variances"), np.zeros(400), "'variances'"),
        (("predictor", "out_of_bag"), np.zeros((399, 2)), "'out_of_bag'"),
        (("predictor", "out_of_bag", (0, 1)), -1, "negative"),
        (("predictor", "gains"), np.zeros(2), "'gains'"),
        (("predictor", "unit"), 0.0, "scale"),
        (("predictor", "offset"), "1", "scale"),
        (("bags", "seeds", 1), 5, "out of order"),
        (("bags", "samplers", 0, "trees_per_half"), 1, "trees_per_half"),
        (("bags", "samplers", 0, "trees_per_half"), 2**31 - 1, "trees_per_half"),
        (("bags", "samplers", 0, "n_draws"), 201, "half"),
        (("trees", "values"), np.zeros((3, 1)), "'values'"),
    ],
)
def test_each_fault_in_a_file_is_named(way, value, message, tmp_path):
    fit(*study(), 4).save(path := tmp_path / "model.forest")
    document = container = read_document(path, False, "It")[1]
    for key in way[:-1]:
        container = container[key]
    container[way[-1]] = value
    write_document(path, document)
    with pytest.raises(ValueError, match=message):
        fastforest.load(path)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"treatment": None}, r"fit\(X, y, treatment=...\)"),
        ({"treatment": np.ones(400)}, "treatment is 1 in every row,"),
        ({"sample_weight": study()[2]}, "treatment is 1 in every row with weight,"),
        ({"treatment": np.arange(400) == 7}, "treatment is 0 in every row but one"),
        ({"treatment": np.arange(400) > 9, "groups": np.arange(400) // 10}, "group but one"),
        ({"treatment": np.arange(400) % 5 + 50, "propensity": 0.5}, "its expected value"),
        ({"treatment": np.r_[np.zeros(399), np.nan]}, "treatment contains NaN.*row 399"),
        ({"treatment": ["drug", "placebo"] * 200}, "treatment must hold numbers"),
        ({"treatment": np.ones(3)}, r"treatment.shape == \(3,\)"),
        ({"treatment": np.arange(400) * 1e-305, "y": np.arange(400) * 1e20}, "Rescale"),
        ({"propensity": 1}, "above 0 and below 1, but it is 1 in row 0"),
        ({"propensity": [0.5] * 399 + [None]}, "propensity contains NaN"),
        ({"y": np.ones((400, 2))}, "2 outputs"),
        ({"groups": np.arange(400) % 3}, "groups back, so it needs at least 4"),
    ],
)
def test_bad_data_is_named_and_the_last_fit_stays(changes, message):
    X, y, w = study()
    model = fit(X, y, w, 4)
    before = model.predict(X)
    with pytest.raises(ValueError, match=message):
        model.fit(X, **{"y": y, "treatment": w} | changes)
    assert_array_equal(model.predict(X), before)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda model, X, y, w: model.predict_interval(X, 95), "'coverage'"),
        (lambda model, X, y, w: fit(X, y, w, 3).oob_interval(), "at least 4 trees"),
        (lambda model, X, y, w: fit(X, y, w, 3, {"max_samples": 0.6}), "'max_samples'"),
        (lambda model, X, y, w: model.average_effect(w == 1), "population='treated'"),
        (lambda model, X, y, w: model.average_effect(w > 1), "no training row"),
        (lambda model, X, y, w: model.average_effect(np.arange(400)), "Pass a mask"),
        (lambda model, X, y, w: model.average_effect(population="att"), "'population'"),
        (lambda model, X, y, w: fit(X, y, y[::-1]).average_effect(population="treated"), "binary"),
        (lambda model, X, y, w: model.set_params(warm_start=True), "warm_start"),
        (lambda model, X, y, w: model.estimators_, "not estimators"),
        (lambda model, X, y, w: fastforest.merge([model, model]), "cannot be merged"),
        (lambda model, X, y, w: fastforest.tune(model, X, y), "no tuning"),
        (lambda model, X, y, w: explain.oob_importance(model, X, y), "cannot be compared with y"),
        (lambda model, X, y, w: explain.shap_values(model, X), "do not"),
        (lambda model, X, y, w: export.to_onnx(model), "cannot represent"),
        (lambda model, X, y, w: export.to_sklearn(model), "cannot represent"),
    ],
)
def test_what_it_cannot_do_is_an_error(call, message):
    data = study()
    with pytest.raises((ValueError, AttributeError), match=message):
        call(fit(*data, 4), *data)


@pytest.mark.parametrize("rows", [4, 5, 9, 30])
def test_tiny_tables_give_numbers_or_nan_without_a_crash(rows):
    X, y, _ = study(rows)
    model = fit(X, y, np.arange(rows) % 2)
    low, high = model.average_effect().interval
    assert low < model.average_effect().estimate < high
    assert model.heterogeneity_test().p_value > 0.01
    assert np.isfinite(model.predict_interval(X)).all()
    assert not model.feature_importances_.any()


def test_a_constant_outcome_has_no_effect():
    X, _, w = study()
    model = fit(X, np.full(400, 3.0), w)
    assert not model.predict_interval(X).any()
    assert (model.average_effect().interval, model.average_effect().p_value) == ((0, 0), 1)
    assert model.heterogeneity_test().p_value == 1


def test_rounding_is_not_a_varying_effect():
    X, _, w = study()
    model = fit(X, 0.1 + 0.3 * w, w)
    assert_allclose(model.predict_interval(X), 0.3)
    assert model.heterogeneity_test().p_value == 1
