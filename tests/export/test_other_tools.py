"""shap, treelite and skl2onnx on a model as it is, against our own predictions and SHAP values."""

import copy
import pickle
import subprocess
import sys

import numpy as np
import onnxruntime
import pandas as pd
import pytest
import shap
import treelite
from sklearn import ensemble
from sklearn.base import clone
from sklearn.inspection import partial_dependence
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MaxAbsScaler

import fastforest
from fastforest import RandomForestClassifier, RandomForestRegressor, explain

# It imports classes that scikit-learn 1.10 dropped.
skl2onnx = pytest.importorskip("skl2onnx", exc_type=ImportError)

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(500, 4)).astype(np.float32)
Y = X[:, 0] + X[:, 1] * X[:, 2]
X[RANDOM.random(X.shape) < 0.1] = np.nan
X, NEW, Y = X[:400], X[400:], Y[:400].astype(float)
TARGETS = {"number": Y, "numbers": np.c_[Y, Y > 0], "two": Y > 0, "many": Y.round().clip(-1, 2)}
FORESTS = [
    ("RandomForestRegressor", "number"),
    ("ExtraTreesRegressor", "numbers"),
    ("QuantileForestRegressor", "number"),
    ("RandomForestClassifier", "two"),
    ("ExtraTreesClassifier", "many"),
]
TREES = [("DecisionTreeRegressor", "number"), ("DecisionTreeClassifier", "many")]


def unfitted(name):
    size = {} if name.startswith("Decision") else {"n_estimators": 5}
    return getattr(fastforest, name)(min_samples_leaf=3, random_state=0, **size)


def answers(model, rows):
    return getattr(model, "predict_proba", model.predict)(rows).reshape(len(rows), -1)


def run(graph, rows):
    return onnxruntime.InferenceSession(graph.SerializeToString()).run(None, {"X": rows})


@pytest.mark.parametrize(("name", "target"), FORESTS + TREES)
@pytest.mark.parametrize("explainer", [shap.TreeExplainer, shap.Explainer])
def test_shap_gives_our_values(name, target, explainer):
    model = unfitted(name).fit(X, TARGETS[target])
    ours = explain.shap_values(model, NEW).values
    np.testing.assert_allclose(explainer(model)(NEW).values, ours, atol=1e-9)
    with_background = explainer(model, X[:30])(NEW)
    totals = with_background.values.sum(axis=1) + with_background.base_values
    np.testing.assert_allclose(totals.reshape(len(NEW), -1), answers(model, NEW), atol=1e-5)


@pytest.mark.parametrize(("name", "target"), [*FORESTS, ("RandomForestClassifier", "both")])
def test_treelite_gives_our_predictions(name, target):
    model = unfitted(name).fit(X, TARGETS.get(target, np.c_[Y > 0, Y > 1]))
    found = treelite.gtil.predict(treelite.sklearn.import_model(model), NEW, nthread=1)
    expected = np.hstack(model.predict_proba(NEW)) if target == "both" else answers(model, NEW)
    np.testing.assert_allclose(found.reshape(len(NEW), -1), expected, atol=1e-6)


@pytest.mark.parametrize(("name", "target"), FORESTS + TREES)
def test_skl2onnx_converts_a_pipeline(name, target):
    pipeline = make_pipeline(MaxAbsScaler(), unfitted(name)).fit(X, TARGETS[target])
    options = {"zipmap": False} if "Classifier" in name else None
    found = run(skl2onnx.to_onnx(pipeline, X[:1], options=options), NEW)[-1]
    np.testing.assert_allclose(found, answers(pipeline, NEW), atol=1e-5)


def test_skl2onnx_options_and_meta_estimators():
    model = unfitted("RandomForestClassifier").fit(X, np.where(Y > 0, "yes", "no"))
    labels, shares = run(skl2onnx.to_onnx(model, X[:1]), NEW)
    assert labels.tolist() == model.predict(NEW).tolist()
    np.testing.assert_allclose(pd.DataFrame(shares), model.predict_proba(NEW), atol=1e-6)
    options = {"zipmap": False, "decision_path": True, "decision_leaf": True}
    leaves = run(skl2onnx.to_onnx(model, X[:1], options=options), NEW)[-1]
    np.testing.assert_array_equal(leaves, model.apply(NEW))

    model.fit(X, np.c_[Y > 0, Y > 1].astype(int))
    shares = run(skl2onnx.to_onnx(model, X[:1], options={"zipmap": False}), NEW)[1]
    np.testing.assert_allclose(shares, model.predict_proba(NEW), atol=1e-6)
    voters = ensemble.VotingRegressor([(name, unfitted(name)) for name, _ in FORESTS[:2]]).fit(X, Y)
    found = run(skl2onnx.to_onnx(voters, X[:1]), NEW)[0]
    np.testing.assert_allclose(found, answers(voters, NEW), atol=1e-5)


TOOLS = {
    "TreeExplainer": (shap.TreeExplainer, "shap_values"),
    "Explainer": (shap.Explainer, "shap_values"),
    "with background": (lambda model: shap.Explainer(model, X[:9, :1]), "shap_values"),
    "treelite": (treelite.sklearn.import_model, "to_(treelite|onnx)"),
    "skl2onnx": (lambda model: skl2onnx.to_onnx(make_pipeline(model), X[:1, :1]), "to_onnx"),
}
ROWS = np.arange(len(Y))
MISREAD = {
    "categories of numbers": (RandomForestRegressor(2, categorical_features=[0]), ROWS % 5),
    "categories of text": (RandomForestRegressor(2), (ROWS % 5).astype(str)),
    "ordered categories": (RandomForestRegressor(2), pd.Categorical(ROWS % 5, ordered=True)),
    "dates": (RandomForestRegressor(2), pd.to_datetime(ROWS, unit="D")),
    "median": (RandomForestRegressor(2, aggregation="median"), ROWS),
    "hard": (RandomForestClassifier(2, voting="hard"), ROWS),
    "split more finely": (RandomForestRegressor(2), 1.7e9 + ROWS),
}


@pytest.mark.parametrize("tool", TOOLS)
@pytest.mark.parametrize("reason", MISREAD)
def test_a_tool_that_would_misread_points_to_ours(tool, reason):
    (read, function), (model, column) = TOOLS[tool], MISREAD[reason]
    table = pd.DataFrame({"a": column})
    model = clone(model).fit(table, Y > 0)
    if (tool, reason) == ("treelite", "split more finely"):  # it has float64
        found = treelite.gtil.predict(read(model), table.to_numpy(), nthread=1)
        np.testing.assert_allclose(found.ravel(), model.predict(table))
        return
    with pytest.raises((ValueError, TypeError), match=f"{reason}.* Use fastforest.*{function}"):
        read(model)
    assert model.estimators_[0].tree_.node_count > 1


@pytest.mark.parametrize(
    ("parameters", "weights"),
    [
        ({}, None),
        ({"max_samples": 60}, ROWS % 3),
        ({"max_features": 0.5, "bootstrap": True}, ROWS % 3),
    ],
)
def test_an_isolation_forest(parameters, weights):
    model = fastforest.IsolationForest(n_estimators=9, random_state=0, **parameters)
    model.fit(X, sample_weight=weights)
    ours = explain.shap_values(model, NEW).values
    np.testing.assert_allclose(shap.TreeExplainer(model)(NEW).values, ours, atol=1e-9)
    found = treelite.gtil.predict(treelite.sklearn.import_model(model), NEW, nthread=1)
    np.testing.assert_allclose(-found.ravel(), model.score_samples(NEW), atol=1e-6)
    with pytest.raises(ValueError, match=r"Use fastforest\.export\.to_onnx"):
        skl2onnx.to_onnx(model, X[:1])
    model.fit(pd.DataFrame({"a": list("abcabca")}))
    for read in (shap.TreeExplainer, treelite.sklearn.import_model):
        with pytest.raises(ValueError, match="'a' holds categories"):
            read(model)


def test_an_old_treelite_is_refused(monkeypatch):
    monkeypatch.setattr(treelite, "__version__", "4.7.0")
    with pytest.raises(ValueError, match="missing values the wrong way"):
        treelite.sklearn.import_model(fastforest.RandomForestRegressor(2).fit(X, X[:, 0] > 0))


def test_other_misreadings():
    with pytest.raises(ValueError, match="scale the path lengths wrongly"):
        treelite.sklearn.import_model(fastforest.IsolationForest(max_samples=1).fit(X))
    with pytest.raises(ValueError, match="several outputs"):
        shap.TreeExplainer(RandomForestClassifier(2).fit(X, np.c_[Y > 0, Y > 1]))
    with pytest.raises(ValueError, match="'x0' holds categories"):
        shap.TreeExplainer(
            fastforest.DecisionTreeRegressor(categorical_features=[0]).fit([[1], [2]], [1, 2])
        )
    with pytest.raises(ValueError, match="n_estimators=9 trees, and there are 2"):
        treelite.sklearn.import_model(RandomForestRegressor(2).fit(X, Y).set_params(n_estimators=9))


def test_nobody_else_takes_it_for_scikit_learns():
    rows = np.nan_to_num(X)
    model = RandomForestRegressor(3).fit(rows, Y)
    shap.TreeExplainer(model)
    assert not isinstance(model, ensemble.RandomForestRegressor)
    assert str(model) == "RandomForestRegressor(n_estimators=3)"
    for same in (clone(model), copy.deepcopy(model), pickle.loads(pickle.dumps(model))):
        assert type(same) is same.__class__ is RandomForestRegressor
    found = partial_dependence(model, rows, [0], custom_values={0: [0.5]})["average"]
    rows[:, 0] = 0.5
    np.testing.assert_allclose(found, model.predict(rows).mean())


def test_the_tools_may_be_imported_last_and_are_not_imported_by_us():
    program = """
import sys, numpy, fastforest
X = numpy.eye(3, dtype="f")
model = fastforest.RandomForestRegressor(2).fit(X, [1, 2, 3])
assert not {"shap", "skl2onnx", "treelite", "sklearn.ensemble"} & sys.modules.keys()
import skl2onnx
assert skl2onnx.to_onnx(model, X).graph.node
"""
    subprocess.run([sys.executable, "-c", program], check=True)
