"""What the docs promise of category columns, on data whose answer is known."""

import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastforest
from fastforest import (
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    ExtraTreesClassifier,
    ExtraTreesRegressor,
    QuantileForestRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
    explain,
    export,
)
from fastforest._core.leaves.training_leaves import training_leaves

pytestmark = pytest.mark.filterwarnings("ignore:Column .* has a level that the model does not know")


def numbers(random, rows, columns):
    return pd.DataFrame(random.normal(size=(rows, columns)), columns=list("abcdefghijkl"[:columns]))


def score(model, X, y, is_training):
    model.set_params(random_state=0).fit(X[is_training], y[is_training])
    return model.score(X[~is_training], y[~is_training])


def one_hot(X):
    return pd.get_dummies(X, dtype=np.float32)


REPEATS = {
    "none": lambda random: np.ones(2500, int),
    "a few twice": lambda random: 1 + (random.random(2500) < 0.01),
    "a few often": lambda random: 1 + 9 * (random.random(2500) < 0.01),
    "all twice": lambda random: np.full(2500, 2),
    "all four times": lambda random: np.full(2500, 4),
    "any number": lambda random: random.geometric(0.4, 2500),
}


@pytest.mark.parametrize("repeats", REPEATS)
@pytest.mark.parametrize("kind", [RandomForestRegressor, ExtraTreesRegressor, ExtraTreesClassifier])
def test_identifiers_do_no_more_harm_than_noise(kind, repeats):
    random = np.random.default_rng(1)
    X = numbers(random, 2500, 3)
    y = (np.sin(2 * X.a) + X.b + 0.4 * random.normal(size=2500)).to_numpy()
    y = y > 0 if kind is ExtraTreesClassifier else y
    rows = np.arange(2500).repeat(REPEATS[repeats](random))
    X, y, noise = X.iloc[rows], y[rows], random.normal(size=2500)[rows]
    named = score(kind(40), X.assign(id=[f"#{row}" for row in rows]), y, rows < 1500)
    assert named > score(kind(40), X.assign(id=noise), y, rows < 1500) - 0.02


def test_one_repeated_row_does_not_make_a_tiny_tables_identifiers_look_perfect():
    gaps = []
    for seed in range(20):
        random, rows = np.random.default_rng(seed), np.r_[0, :500]
        X = numbers(random, 500, 1).iloc[rows]
        y = (X.a + 0.3 * random.normal(size=500)[rows]).to_numpy()
        named, noisy = X.assign(id=rows.astype(str)), X.assign(id=random.normal(size=501))
        gaps.append(
            np.diff([score(RandomForestRegressor(30), Z, y, rows < 18) for Z in (noisy, named)])
        )
    assert np.mean(gaps) > -0.03


@pytest.mark.parametrize("fineness", [3, 8, 30])
def test_levels_that_only_repeat_other_columns_are_harmless(fineness):
    random = np.random.default_rng(2)
    X = numbers(random, 5000, 3)
    y = (X.a * X.b + 2 * X.a + X.c + 0.3 * random.normal(size=5000)).to_numpy()
    cells = (fineness * X[["a", "b"]]).round().astype(str)
    named, model, is_training = (
        X.assign(cell=cells.a + cells.b),
        RandomForestRegressor(40),
        X.index < 3500,
    )
    assert score(model, named, y, is_training) > score(model, X, y, is_training) - 0.02


def test_levels_of_three_rows_are_learnt():
    random, product = np.random.default_rng(3), np.arange(2000) % 500
    X = numbers(random, 2000, 2).assign(product=product.astype(str))
    y = random.normal(size=500)[product] + 0.2 * random.normal(size=2000)
    assert score(RandomForestRegressor(40), X, y, X.index < 1500) > 0.85


@pytest.mark.parametrize(
    ("kind", "loss"),
    [(RandomForestRegressor, 0.05), (ExtraTreesRegressor, 0.05), (DecisionTreeRegressor, 0.15)],
)
def test_a_new_level_gets_what_the_other_columns_say(kind, loss):
    random = np.random.default_rng(4)
    school, traits = random.integers(400, size=10_000), numbers(random, 400, 2)
    X = traits.iloc[school].reset_index(drop=True).assign(c=random.normal(size=10_000))
    y = (X.a - 2 * X.b + X.c + 0.5 * random.normal(size=10_000)).to_numpy()
    named = score(kind(), X.assign(school=school.astype(str)), y, school < 250)
    assert named > score(kind(), X, y, school < 250) - loss


@pytest.mark.parametrize("n_levels", [8, 40, 400])
def test_a_new_level_gets_the_average_and_an_interval_as_wide_as_all_levels(n_levels):
    random = np.random.default_rng(5)
    level, means = random.integers(n_levels, size=8000), random.lognormal(size=n_levels)
    X = numbers(random, 8000, 1).assign(branch=level.astype(str))
    y = means[level] * (1 + 0.05 * random.normal(size=8000))
    model, new = QuantileForestRegressor(200, random_state=0).fit(X, y), X.assign(branch="new")
    assert model.predict(new).mean() == pytest.approx(y.mean(), rel=0.15)
    for rows, least, most in ((new, 0.8, 1), (X, 0.87, 1)):
        low, high = model.predict_interval(rows, 0.9).T
        assert least < np.mean((low <= y) & (y <= high)) <= most
    widths = [np.median(np.diff(model.predict_interval(rows))) for rows in (X, new)]
    assert widths[1] > 5 * widths[0]


def flag_effects(random, X, level):
    X["sale"] = random.random(len(X)) < 0.3
    return random.normal(size=level.max() + 1)[level] * (X.sale - 0.3) * 3 + X.a


INTERACTIONS = {
    "with a flag": (80, flag_effects),
    "slopes": (60, lambda random, X, level: random.normal(size=60)[level] * X.a),
    "either sign": (60, lambda _, X, level: (level % 2 == 0) ^ (X.a > 0.3)),
    "few levels": (16, lambda _, X, level: (level % 2 == 0) ^ (X.a > 0)),
    "three ways": (40, lambda _, X, level: (level % 2 == 0) ^ (X.a > 0) ^ (X.b > 0)),
    "a column each": (
        60,
        lambda _, X, level: X.to_numpy()[np.arange(len(X)), level % 3].astype(float),
    ),
    "classes by side": (
        50,
        lambda random, X, level: random.integers(6, size=(50, 2))[level, 1 * (X.a > 0)],
    ),
    "many classes": (300, lambda random, X, level: random.integers(60, size=300)[level]),
}


@pytest.mark.parametrize("name", INTERACTIONS)
def test_interactions_and_many_classes_are_learnt_as_from_one_hot_columns(name):
    random, (n_levels, make_target) = np.random.default_rng(6), INTERACTIONS[name]
    level = random.integers(n_levels, size=6000)
    X = numbers(random, 6000, 4).assign(kind=level.astype(str))
    y = np.asarray(make_target(random, X, level))
    if y.dtype.kind == "f":
        model, y = RandomForestRegressor(60), y + 0.3 * random.normal(size=6000)
    else:
        model = RandomForestClassifier(100)
    assert score(model, X, y, X.index < 4000) > score(model, one_hot(X), y, X.index < 4000) - 0.01


def test_a_column_that_decides_among_many_classes_is_searched_at_every_node():
    random = np.random.default_rng(7)
    level = random.integers(200, size=3000)
    X = numbers(random, 3000, 8).assign(kind=level.astype(str))
    for y, is_decisive in ((level % 40, True), (random.integers(40, size=3000), False)):
        model = RandomForestClassifier(30, max_features=1, max_depth=1, random_state=0).fit(X, y)
        assert (model.feature_importances_[-1] == 1) == is_decisive


@pytest.mark.parametrize(("n_levels", "repeats"), [(2, 1), (7, 1), (20, 1), (20, 2), (70, 3)])
def test_a_toy_table_is_learnt_exactly(n_levels, repeats):
    level = np.arange(n_levels).repeat(repeats)
    X, y = pd.DataFrame({"word": level.astype(str)}), level * 7 % 5
    for model in (DecisionTreeClassifier(), DecisionTreeRegressor(), ExtraTreesRegressor(5)):
        assert_array_equal(model.fit(X, y).predict(X), y)


@pytest.mark.parametrize("parameters", [{}, {"ccp_alpha": 0.003}, {"max_leaf_nodes": 99}])
@pytest.mark.parametrize("kind", [RandomForestRegressor, ExtraTreesRegressor])
def test_rows_reach_the_leaves_that_count_them_under_later_orders(kind, parameters, interacting):
    X, y = interacting
    model = kind(4, random_state=0, **parameters).fit(X, y)
    trees = model._fitted.forest.trees
    assert max(len(tree.orders) for tree in trees) > 2
    leaves = training_leaves(model._fitted.forest, model._fitted.schema.read(X, ""), 1)
    for tree, drawn, found in zip(trees, model.estimators_samples_, leaves, strict=True):
        assert_array_equal(np.bincount(found[np.unique(drawn)]), tree.counts)
    for size in (1, 2, 33):
        assert_array_equal(model.predict(X[:size]), model.predict(X)[:size])
    assert_array_equal(model[0].predict(X[:1]), model.predict_trees(X)[0, :1])


class TestWarning:
    X = pd.DataFrame({"size": np.arange(600) % 7, "code": (np.arange(600) % 30).astype(str)})

    def warned(self, rows, X=X):
        model = RandomForestRegressor(5, random_state=0).fit(X, np.arange(600) % 30)
        with warnings.catch_warnings(record=True, action="always") as caught:
            model.predict(rows)
        return [str(each.message) for each in caught]

    @pytest.mark.parametrize("suffix", [" ", ".0"])
    @pytest.mark.parametrize("every", [1, 3])
    def test_levels_spelt_another_way_are_named(self, suffix, every):
        code = self.X.code.mask(self.X.index % every == 0, self.X.code + suffix)
        [message] = self.warned(self.X.assign(code=code))
        assert f"'code' has a level that the model does not know in {600 // every} of" in message
        assert f"One is '0{suffix}'" in message

    def test_an_ordered_column_is_watched_too(self):
        X = self.X.assign(code=pd.Categorical(self.X.code, ordered=True))
        assert len(self.warned(self.X.assign(code=self.X.code + " "), X)) == 1

    def test_a_few_new_levels_and_missing_values_are_ordinary(self):
        assert not self.warned(self.X.assign(code=self.X.code.mask(self.X.index < 60, "new")))
        assert not self.warned(self.X.assign(code=self.X.code.mask(self.X.index > 9)))
        assert not self.warned(self.X[:1].assign(code="new"))

    def test_new_levels_are_ordinary_where_training_had_many_rare_ones(self):
        X = self.X.assign(code=self.X.code.mask(self.X.index >= 120, self.X.index.astype(str)))
        assert not self.warned(X.assign(code=X.code.mask(X.index >= 120, X.code + "!")), X)


@pytest.mark.parametrize("blank", [np.nan, None, pd.NaT, pd.Categorical([None] * 90, ["a"])])
@pytest.mark.parametrize("later", ["text", 1.5, pd.Timestamp(0), [[1, 2]] * 90])
def test_a_column_that_was_empty_is_ignored(blank, later):
    X = pd.DataFrame({"x": np.arange(90.0), "note": blank})
    model = pickle.loads(pickle.dumps(RandomForestRegressor(3).fit(X, X.x)))
    assert_array_equal(model.predict(X.assign(note=later)), model.predict(X))


def test_an_empty_column_can_be_filled_in_a_warm_start():
    X = pd.DataFrame({"x": np.zeros(40), "note": np.nan})
    model = ExtraTreesRegressor(1, warm_start=True).fit(X, np.zeros(40))
    X["note"] = ["a", "b"] * 20
    model.set_params(n_estimators=2).fit(X, [2, 4] * 20)
    assert_array_equal(model.predict(X), [1, 2] * 20)


class TestKeptLevels:
    @staticmethod
    def shipped(model, tmp_path):
        model.save(tmp_path / "model.forest")
        parts = [pickle.dumps(model), (tmp_path / "model.forest").read_bytes()]
        return b"".join([*parts, export.to_onnx(model).SerializeToString()])

    def test_rare_levels_are_not_shipped_and_the_others_are(self, tmp_path):
        person = np.r_[:300, :100, 7, 7]
        X = pd.DataFrame({"mail": [f"p{each}@mail" for each in person], "x": person % 9})
        content = self.shipped(RandomForestRegressor(30).fit(X, 9.0 * (person == 7)), tmp_path)
        assert content.count(b"@mail") == content.count(b"p7@mail") == 3

    @pytest.mark.parametrize("parameters", [{"max_depth": 1}, {"ccp_alpha": 0.1}])
    def test_levels_that_no_split_uses_are_not_shipped(self, parameters, tmp_path):
        random = np.random.default_rng(0)
        X = numbers(random, 600, 1).assign(mail=[f"p{row % 60}@mail" for row in range(600)])
        y = 5 * (X.a > 0) + 0.3 * random.normal(size=600)
        model = RandomForestRegressor(9, random_state=0, **parameters).fit(X, y)
        assert b"@mail" not in self.shipped(model, tmp_path)
        assert explain.oob_importance(model, X, y).mean[1] == 0
        model.set_params(warm_start=True, n_estimators=12, oob_score=True)
        with warnings.catch_warnings(record=True, action="always") as caught:
            model.fit(X, y)
        assert not any("use only the" in str(each.message) for each in caught)

    def test_merged_shards_take_room_in_proportion_and_keep_their_answers(self):
        random, shop = np.random.default_rng(0), np.arange(300) % 50
        tables = [
            pd.DataFrame({"shop": [f"{each}/{shard}" for each in shop]}) for shard in range(80)
        ]
        shards = [
            RandomForestRegressor(2, max_depth=3).fit(X, shop + random.normal(size=300))
            for X in tables
        ]
        few, all_of_them = (len(pickle.dumps(fastforest.merge(shards[:n]))) for n in (8, 80))
        assert all_of_them < 11 * few
        rows = pd.concat(tables[::9])
        expected = np.hstack([shard.predict_trees(rows) for shard in shards])
        assert_array_equal(fastforest.merge(shards).predict_trees(rows), expected)


def test_explanations_follow_later_orders(interacting):
    X, y = interacting
    model = RandomForestRegressor(6, min_samples_leaf=5, random_state=0).fit(X, y)
    rows = pd.concat([X[:50], X[50:70].assign(shop="new")])
    values = explain.shap_values(model, rows)
    assert_allclose(values.base_values + values.values.sum(axis=1), model.predict(rows), atol=1e-9)
    importances = explain.oob_importance(model, X, y).to_frame()["mean"]
    assert importances[["shop", "a", "b"]].min() > 10 * abs(importances["c"])
