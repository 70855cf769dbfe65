"""The isolation forest, against brute force, scikit-learn and data with known anomalies."""

import pickle

import numpy as np
import onnxruntime
import pandas as pd
import pytest
import shap
import treelite
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import ensemble
from sklearn.metrics import roc_auc_score

import fastforest
from fastforest import IsolationForest, explain, export

pytestmark = pytest.mark.filterwarnings("ignore:Column .* has a level that the model does not know")


def table(random, rows, n_levels=5):
    X = pd.DataFrame(random.normal(size=(rows, 3)), columns=list("abc"))
    return X.assign(shop=random.integers(n_levels, size=rows).astype(str))


@pytest.fixture(scope="module")
def untidy():
    random = np.random.default_rng(0)
    X = table(random, 1500, 30).assign(day=pd.date_range("2020-01-01", periods=1500))
    X = X.mask(random.random(X.shape) < 0.03)
    model = IsolationForest(n_estimators=20, contamination=0.1, random_state=0).fit(X)
    return model, pd.concat([X, X[:9].assign(shop="new")])


def expected_splits(count):
    """Twice a harmonic number, in the paper's approximation."""
    if count <= 2:
        return count - 1
    return 2 * (np.log(count - 1) + np.euler_gamma) - 2 * (count - 1) / count


@pytest.mark.parametrize("parameters", [{}, {"bootstrap": True, "max_samples": 0.3}])
def test_scores_are_the_papers(parameters):
    X = np.random.default_rng(1).integers(6, size=(400, 3)).astype(float)
    model = IsolationForest(n_estimators=7, random_state=0, **parameters).fit(X)
    lengths = []
    for tree, rows in zip(model.estimators_, model.estimators_samples_, strict=True):
        assert len(rows) == model.max_samples_
        leaves, depths = tree.apply(X), tree.decision_path(X).toarray().sum(axis=1) - 1
        sizes = np.bincount(leaves[np.unique(rows)])[leaves]
        assert depths.max() <= np.ceil(np.log2(len(rows)))
        lengths.append(depths + [expected_splits(size) for size in sizes])
    expected = -(2 ** -(np.mean(lengths, axis=0) / expected_splits(model.max_samples_)))
    assert_allclose(model.score_samples(X), expected, rtol=1e-11)


def test_scores_agree_with_scikit_learns_up_to_the_trees_noise():
    X = np.random.default_rng(2).standard_t(3, size=(2000, 4))
    ours = IsolationForest(n_estimators=400, random_state=0).fit(X).score_samples(X)
    theirs = ensemble.IsolationForest(n_estimators=400, random_state=0).fit(X).score_samples(X)
    assert np.abs(ours - theirs).mean() < 0.01
    assert np.corrcoef(ours, theirs)[0, 1] > 0.99


@pytest.mark.parametrize(("n_levels", "least_auc"), [(2, 0.95), (6, 0.8), (40, 0.7)])
@pytest.mark.parametrize("n_seen", [0, 5])
def test_rare_and_new_levels_are_unusual(n_levels, least_auc, n_seen):
    random = np.random.default_rng(3)
    X, new = table(random, 5000, n_levels), table(random, 1000, n_levels)
    X.loc[X.index < n_seen, "shop"] = new.loc[new.index < 100, "shop"] = "odd"
    scores = IsolationForest(random_state=0).fit(X).score_samples(new)
    assert roc_auc_score(new.index < 100, -scores) > least_auc


def test_identifiers_do_no_harm():
    random = np.random.default_rng(4)
    X, new = table(random, 3000), table(random, 1000)
    new.loc[new.index < 50, "a"] = 4
    model = IsolationForest(random_state=0).fit(X.assign(id=X.index.astype(str)))
    assert roc_auc_score(new.index < 50, -model.score_samples(new.assign(id="#"))) > 0.95


def test_contamination_is_a_share_of_the_weight(untidy):
    model, X = untidy
    assert np.mean(model.predict(X[:1500]) < 0) == pytest.approx(0.1, abs=0.002)
    X = np.random.default_rng(5).normal(size=(2000, 2))
    weights = np.where(X[:, 0] > 0, 3.0, 1) * (X[:, 1] < 1)
    model = IsolationForest(contamination=0.2, random_state=0).fit(X, sample_weight=weights)
    assert np.average(model.predict(X) < 0, weights=weights) == pytest.approx(0.2, abs=0.002)
    assert weights[np.concatenate(model.estimators_samples_)].all()


def test_max_samples_is_what_was_drawn():
    X = np.random.default_rng(7).normal(size=(400, 2))
    model = IsolationForest(n_estimators=5).fit(X, sample_weight=np.arange(400) % 3)
    assert set(map(len, model.estimators_samples_)) == {model.max_samples_}


def test_threads_containers_and_warm_starts_change_nothing():
    X = sparse.random(3000, 6, 0.4, format="csr", random_state=0)
    whole = IsolationForest(n_estimators=30, random_state=0, n_jobs=1).fit(X.toarray())
    parts = IsolationForest(n_estimators=9, random_state=0, n_jobs=3, warm_start=True).fit(X)
    parts.set_params(n_estimators=30).fit(X)
    assert_array_equal(parts.score_samples(X), whole.score_samples(X.toarray()))


def test_it_is_saved_whole(untidy, tmp_path):
    model, X = untidy
    model.save(path := tmp_path / "model.forest")
    for copy in (fastforest.load(path, mmap=True), pickle.loads(pickle.dumps(model))):
        assert_array_equal(copy.decision_function(X), model.decision_function(X))


def test_shap_values_add_up_to_the_path_length_and_match_shaps():
    X = np.random.default_rng(6).normal(size=(300, 4)).astype(np.float32)
    X[0, 2] = 9
    model = IsolationForest(n_estimators=30, random_state=0).fit(X)
    found = explain.shap_values(model, X[:20])
    lengths = found.base_values + found.values.sum(axis=1)
    assert_allclose(-(2 ** (-lengths / expected_splits(256))), model.score_samples(X[:20]))
    assert found.values[0].argmin() == 2
    theirs = shap.TreeExplainer(export.to_sklearn(model)).shap_values(X[:20])
    assert_allclose(found.values, theirs, atol=1e-9)


def test_the_exports_give_the_same_scores(untidy):
    model, X = untidy
    scores, matrix = model.score_samples(X), export.encode(model, X, np.float64)
    graph = export.to_onnx(model, dtype=np.float64).SerializeToString()
    labels, found = onnxruntime.InferenceSession(graph).run(["label", "score"], {"X": matrix})
    assert_allclose(found, scores, rtol=1e-11)
    assert_array_equal(labels, model.predict(X))
    found = treelite.gtil.predict(export.to_treelite(model), matrix).ravel()
    assert_allclose(found, -scores, rtol=1e-6)
    pipeline = export.to_sklearn(model, check_precision=False)
    assert_allclose(pipeline.decision_function(X), model.decision_function(X), atol=1e-11)
    assert "shop in {" in "".join(export.to_text(model, tree) for tree in range(3))


def test_what_needs_a_target_or_plain_trees_is_refused(untidy):
    model, X = untidy
    for function in (explain.oob_importance, explain.importance_test, fastforest.tune):
        with pytest.raises(ValueError, match="IsolationForest has none"):
            function(model, X, None)
    with pytest.raises(ValueError, match="cannot be merged"):
        fastforest.merge([model, model])
