"""Each export, run by its real consumer, against `predict`."""

import json
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.exceptions import NotFittedError

from fastforest import DecisionTreeRegressor, RandomForestClassifier, RandomForestRegressor, export
from fastforest._core.trees.statistics import split_thresholds
from fastforest._core.trees.tree import Tree
from fastforest._kernels.base.formats import NODE
from fastforest.export import _onnx_graph, _treelite

TARGETS = ["onnx", "treelite", "sklearn"]
DOUBLE_TARGETS = ["onnx", "treelite"]
EXPORTS = [export.to_onnx, export.to_treelite, export.to_sklearn, export.to_text]


def fit_noise(X, **parameters):
    y = np.random.default_rng(0).normal(size=X.shape[0])
    return RandomForestRegressor(**{"n_estimators": 4, "random_state": 0} | parameters).fit(X, y)


@pytest.mark.parametrize("target", TARGETS)
def test_every_kind_of_column(target, case, training, new_rows, assert_agrees):
    assert_agrees(target, case(*training), new_rows)


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("columns", [["whole", "gappy"], ["town"], ["day", "size"]])
def test_one_kind_of_column(target, columns, training, new_rows, assert_agrees):
    assert_agrees(target, fit_noise(training[0][columns]), new_rows[columns])


@pytest.mark.parametrize("target", TARGETS)
def test_levels_that_only_later_trees_know(target, training, new_rows, assert_agrees):
    rows = new_rows[["whole", "town"]]
    model = fit_noise(training[0][rows.columns], warm_start=True).set_params(n_estimators=6)
    assert_agrees(target, model.fit(rows, np.arange(len(rows)) % 7), rows)


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("parameters", [{}, {"ccp_alpha": 0.003}])
def test_later_orders_of_levels(target, parameters, interacting, assert_agrees):
    X, y = interacting
    X = X.assign(kind=np.where(y > 3, "high", "low").astype(object))
    X.loc[::2, "kind"] = "either"
    model = RandomForestRegressor(3, random_state=0, **parameters).fit(X, y)
    assert min(len(tree.orders) for tree in model._fitted.forest.trees) > 3
    assert_agrees(target, model, pd.concat([X[:4000], X[:400].assign(shop="new")]))


@pytest.mark.parametrize("target", TARGETS)
def test_ordinary_doubles_with_some_exact_splits(target, assert_agrees):
    X = np.random.default_rng(0).normal(3, size=(6000, 2))
    model = fit_noise(X)
    assert any(tree.exact is not None for tree in model._fitted.forest.trees)
    assert_agrees(target, model, X if target == "treelite" else X.astype(np.float32))
    if target == "onnx":
        assert_agrees(target, model, X)
        assert_agrees(target, model, X.astype(np.float32), dtype="float32")


def test_a_double_threshold_is_the_last_that_rounds_left():
    limits = np.finfo(np.float32)
    edges = [0, -0.0, 1, -1, limits.max, limits.min, limits.smallest_subnormal, -np.inf, np.inf]
    nodes = np.zeros(500 + len(edges), NODE)
    nodes["threshold"] = [*edges, *np.random.default_rng(0).normal(size=500)]
    last = split_thresholds(Tree(0, nodes, *[None] * 8))
    with np.errstate(over="ignore"):
        assert (last.astype(np.float32) <= nodes["threshold"]).all()
        beyond = np.nextafter(last, np.inf).astype(np.float32) > nodes["threshold"]
    assert (beyond | (last == np.inf)).all()
    assert last[len(edges) - 1] == np.inf


@pytest.mark.parametrize("target", DOUBLE_TARGETS)
def test_infinities(target, assert_agrees):
    values = [-np.inf, -3e38, -1, 0, 1, 3e38, np.inf, np.nan]
    X = np.random.default_rng(0).choice(values, (300, 2))
    rows = np.random.default_rng(1).choice([*values, 1e300, -1e300, 3.4e38], (300, 2))
    assert_agrees(target, fit_noise(X), rows)


FINE = {
    "seconds": 1.7e9 + np.arange(300.0),
    "offset": 1 + 1e-10 * np.arange(300),
    "bursts": np.arange(300) % 2 * 1e6 + 1e6 + 1e-3 * np.arange(300),
    "huge": 1e200 * np.arange(300),
    "tiny": 1e-200 * np.arange(300),
    "times": pd.date_range("2024-01-01", periods=300, freq="s"),
}


@pytest.mark.parametrize("name", FINE)
def test_a_column_that_needs_float64(name, assert_agrees):
    X = pd.DataFrame({"plain": np.arange(300) % 5, name: FINE[name]})
    model = fit_noise(X)
    for target in DOUBLE_TARGETS:
        assert_agrees(target, model, X)
    with pytest.raises(ValueError, match=f"'{name}' is split more finely than float32"):
        export.to_sklearn(model)
    with pytest.raises(ValueError, match=f"float32 input cannot represent column '{name}'"):
        export.to_onnx(model, dtype=np.float32)


def test_few_splits_of_many_rows_are_judged_by_the_columns_spread(assert_agrees):
    X = np.random.default_rng(0).normal(37, size=(200_000, 1))
    model = RandomForestRegressor(4, max_depth=3, random_state=0).fit(X, X[:, 0])
    exact = [tree.exact for tree in model._fitted.forest.trees if tree.exact is not None]
    assert sum(map(len, exact)) > 4
    assert_agrees("sklearn", model, X[:999])
    X = 1 + 1e-9 * X
    with pytest.raises(ValueError, match="more finely than float32"):
        export.to_sklearn(DecisionTreeRegressor(max_depth=1).fit(X, X[:, 0] > X.mean()))


def test_rounding_can_be_accepted(assert_agrees):
    X = 1.7e9 + 9 * np.arange(300.0)[:, None]
    assert_agrees("sklearn", fit_noise(X), X.astype(np.float32), check_precision=False)


@pytest.mark.parametrize("to_target", EXPORTS[:3])
def test_a_column_that_needs_more_than_float64(to_target):
    with pytest.raises(ValueError, match=r"Column 'id' .* cannot represent"):
        to_target(fit_noise(pd.DataFrame({"id": 2**62 + np.arange(99)})))


def test_levels_that_are_not_small_whole_numbers(assert_agrees):
    X = np.random.default_rng(0).choice([-1, -2, 0.1, 2**24 + 1, np.nan], (200, 1))
    model, rows = fit_noise(X, categorical_features=[0]), np.vstack([X, [[2**24], [-3]]])
    assert_agrees("onnx", model, rows)
    assert_agrees("sklearn", model, rows)
    with pytest.raises(ValueError, match="cannot represent the levels of column 'x0'"):
        export.to_treelite(model)
    X = 2**62 + np.arange(99)[:, None] % 5
    model = fit_noise(X, categorical_features=[0])
    assert_agrees("sklearn", model, X)
    with pytest.raises(ValueError, match="'x0' has levels too long for float64"):
        export.to_onnx(model)


@pytest.mark.parametrize("n_trees", [1, 4, 5])
@pytest.mark.parametrize("n_outputs", [1, 2])
def test_median(n_trees, n_outputs, training, new_rows, assert_agrees):
    X, y = training
    model = RandomForestRegressor(n_trees, aggregation="median", random_state=0)
    assert_agrees("onnx", model.fit(X, np.c_[y, y > 0][:, :n_outputs].squeeze()), new_rows)
    for to_target in (export.to_treelite, export.to_sklearn):
        with pytest.raises(ValueError, match="cannot represent aggregation='median'"):
            to_target(model)


@pytest.mark.parametrize("target", TARGETS)
def test_a_deep_tree(target, assert_agrees):
    X = np.arange(1500.0)[:, None]
    model = DecisionTreeRegressor().fit(X, np.arange(1500) % 2)
    assert model.get_depth() > sys.getrecursionlimit()
    assert_agrees(target, model, X)


@pytest.mark.parametrize(
    "classes",
    [["a", "ü"], np.array(["a", "b", "c"], object), [False, True], [3.0, 5.0], np.uint8([1, 9, 4])],
)
def test_onnx_labels(classes, training, new_rows, run_onnx):
    X, y = training
    labels = np.asarray(classes)[np.round(y).astype(int) % len(classes)]
    model = RandomForestClassifier(6, random_state=0).fit(X, labels)
    assert run_onnx(model, new_rows)["label"].tolist() == model.predict(new_rows).tolist()


def test_encode_is_what_the_metadata_says(training):
    model = fit_noise(training[0])
    rows = training[0][:2].assign(
        town=["c", "new"], shop=[30, None], size=["large", None], day=pd.Timestamp("1970-01-02")
    )
    found = export.encode(model, rows[rows.columns[::-1]])[:, [1, 3, 4, 5]]
    np.testing.assert_array_equal(found, [[2, 30, 2, 864e8], [-1, np.nan, np.nan, 864e8]])
    columns = json.loads(export.to_onnx(model).metadata_props[0].value)["columns"]
    assert columns[1] == {"name": "town", "kind": "category", "levels": list("abcdefghij")}


def test_size_limits(training, monkeypatch):
    model = fit_noise(training[0])
    monkeypatch.setattr(_onnx_graph, "MAX_BYTES", 9999)
    with pytest.raises(ValueError, match="over 2 GB"):
        export.to_onnx(model)
    monkeypatch.setattr(_treelite, "MAX_LISTED_LEVELS", 9)
    with pytest.raises(ValueError, match="with column 'town'"):
        export.to_treelite(model)


@pytest.mark.parametrize("to_target", EXPORTS)
def test_only_fitted_models(to_target):
    with pytest.raises(NotFittedError):
        to_target(RandomForestRegressor())
    with pytest.raises(TypeError, match=r"got builtins\.str"):
        to_target("model.forest")


@pytest.mark.parametrize("target", DOUBLE_TARGETS)
def test_a_missing_library_names_the_extra(target, monkeypatch):
    monkeypatch.setitem(sys.modules, target, None)
    with pytest.raises(ImportError, match=r"\.\[export\]"):
        getattr(export, f"to_{target}")(fit_noise(np.eye(3)))


@pytest.mark.parametrize("voting", ["soft", "hard"])
def test_treelites_pure_leaves_take_no_room_for_each_class(assert_agrees, voting):
    import treelite

    X, y = np.random.default_rng(0).integers(60, size=(2000, 2)) / 2, np.arange(2000) % 200
    model = RandomForestClassifier(2, voting=voting, random_state=0).fit(X[:1000], y[:1000])
    exported = export.to_treelite(model)
    assert len(exported.serialize_bytes()) < sum(t.get_n_leaves() for t in model) * 200 * 8 / 3
    assert_agrees("treelite", model, X)
    returned = treelite.sklearn.export_model(exported).predict_proba(X)
    np.testing.assert_allclose(returned, model.predict_proba(X))
