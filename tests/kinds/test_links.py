"""What one does with a boosted or calibrated forest: save, export, explain; and what it refuses."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax

import fastforest
from fastforest import explain, export
from fastforest._core.fitted import as_fitted

KINDS = ["numbers", "two", "three", "outputs", "calibrated", "calibrated two", "calibrated outputs"]


@pytest.fixture(scope="module")
def table():
    random = np.random.default_rng(0)
    X = pd.DataFrame(random.normal(size=(200, 3)).astype(np.float32), columns=["a", "b", "noise"])
    X["town"] = random.choice(8 * ["Bath"] + [f"town {k}" for k in range(24)], 200)
    y = (3 * np.sign(X["a"]) + X["b"] + (X["town"] == "Bath")).to_numpy(float)
    X.loc[::9, "b"] = np.nan
    return X, y + random.normal(size=200) / 2


@pytest.fixture(scope="module", params=KINDS)
def case(request, table):
    X, y = table
    kind, sizes = request.param, np.array(["small", "middle", "large"])[np.digitize(y, [-2, 3])]
    model = fastforest.BoostedForestClassifier(random_state=0)
    if kind == "numbers":
        model = fastforest.BoostedForestRegressor(random_state=0)
    else:
        y = np.where(y > 0, "yes", "no") if "two" in kind else sizes
        y = np.c_[y, X["a"] > 1] if "outputs" in kind else y
    if "calibrated" in kind:
        model = fastforest.RandomForestClassifier(30, calibrate=True, random_state=0)
    return kind, model.fit(X, y), X, y


def values(model, X):
    """Rows x width."""
    if not hasattr(model, "classes_"):
        return model.predict(X)[:, None]
    chances = model.predict_proba(X)
    return np.hstack(chances) if isinstance(chances, list) else chances


def test_files_and_pickles_keep_every_bit_and_bag(case, tmp_path):
    _, model, X, _ = case
    model.save(tmp_path / "model")
    for other in (fastforest.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        np.testing.assert_array_equal(values(other, X), values(model, X))
        np.testing.assert_array_equal(other.estimators_samples_[-1], model.estimators_samples_[-1])
        np.testing.assert_array_equal(other.feature_importances_, model.feature_importances_)
        assert other[-1].get_params() == model[-1].get_params()


def test_onnx_agrees(case):
    runtime, (_, model, X, _) = pytest.importorskip("onnxruntime"), case
    session = runtime.InferenceSession(export.to_onnx(model).SerializeToString())
    outputs = session.run(None, {"X": export.encode(model, X)})
    if len(outputs) > 1:
        np.testing.assert_array_equal(outputs[0], model.predict(X).reshape(len(X), -1)[:, 0])
    found = np.column_stack(outputs[1::2] or outputs)
    np.testing.assert_allclose(found, values(model, X), atol=1e-10)


def test_treelite_agrees_or_refuses(case):
    treelite, (kind, model, X, _) = pytest.importorskip("treelite"), case
    if "calibrated" in kind:
        with pytest.raises(ValueError, match="to_onnx"):
            export.to_treelite(model)
        return
    found = treelite.gtil.predict(export.to_treelite(model), export.encode(model, X))
    expected = values(model, X)
    np.testing.assert_allclose(
        found.reshape(len(X), -1)[:, : expected.shape[1]], expected, atol=1e-6
    )


@pytest.mark.parametrize("columns", [["a", "b"], ["a", "town"]])
def test_scikit_learn_agrees_or_refuses(case, columns):
    kind, model, X, y = case
    model, X = type(model)(**model.get_params()).fit(X[columns], y), X[columns]
    if "outputs" in kind:
        with pytest.raises(ValueError, match="to_onnx"):
            export.to_sklearn(model)
        return
    theirs = export.to_sklearn(model)
    np.testing.assert_allclose(values(theirs, X), values(model, X), atol=1e-10)
    if kind != "numbers":
        np.testing.assert_array_equal(theirs.predict(X), model.predict(X))
    assert (b"fastforest" in pickle.dumps(theirs)) == ("town" in columns)


def test_text_shows_logits_as_such(case):
    kind, model, _, _ = case
    assert ("%" in export.to_text(model, -1)) == ("calibrated" in kind)


def test_shap_values_add_up_to_what_the_link_takes(case):
    kind, model, X, _ = case
    shap, fitted = explain.shap_values(model, X), as_fitted(model)
    totals = (shap.base_values + shap.values.sum(axis=1)).reshape(len(X), -1)
    if "calibrated" in kind:
        totals = fitted.predictor.logits(totals)
    if kind != "numbers":
        totals = np.hstack([softmax(part, axis=1) for part in fitted.outputs.split(totals)])
    np.testing.assert_allclose(totals, values(model, X), atol=1e-9)
    sizes = np.abs(shap.values).reshape(len(X), 4, -1).mean(axis=(0, 2))
    assert sizes[0] > 4 * sizes[2]


def test_importances_and_dependence_find_the_signal(case):
    _, model, X, y = case
    drops = explain.oob_importance(model, X, y).mean
    assert drops[0] > 10 * abs(drops[2])
    curve = explain.partial_dependence(model, X, "a")
    expected = values(model, X.assign(a=curve.grid[3])).mean(axis=0)
    np.testing.assert_allclose(curve.average[3], expected)


def test_permutation_importance_starts_from_the_out_of_bag_predictions():
    random = np.random.default_rng(0)
    X = random.normal(size=(150, 8))
    y = np.sign(X[:, 0]) + random.normal(size=150) / 4
    model, seen = fastforest.BoostedForestRegressor(random_state=0).fit(X, y), []
    assert 0 < model.forest_weight_ < 1
    explain.oob_importance(model, X, y, scoring=lambda _, predicted: seen.append(predicted) or 0.0)
    np.testing.assert_allclose(seen[0], model.oob_prediction_)


def test_what_needs_like_trees_refuses_a_boosted_forest(table):
    X, y = table
    model = fastforest.BoostedForestRegressor(random_state=0).fit(X, y)
    for call in (
        explain.oob_curve,
        explain.importance_test,
        explain.oob_proximity,
        explain.outlier_scores,
        lambda model, X, _: explain.proximity(model, X),
        lambda model, X, _: explain.proximity_coordinates(model, X),
        fastforest.tune,
    ):
        with pytest.raises(ValueError, match="BoostedForestRegressor"):
            call(model, X, y)


def test_trees_cannot_be_merged_or_dropped(case):
    _, model, _, _ = case
    with pytest.raises(ValueError, match="more than its trees"):
        fastforest.merge([model, model])
    with pytest.raises(ValueError, match="more than its trees"):
        model.estimators_.pop()
