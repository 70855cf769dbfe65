"""A survival forest with everything else in the package: each tool works, or says why not."""

import pickle

import dask.array
import numpy as np
import onnxruntime
import pandas as pd
import pytest
import shap
import treelite
from distributed import Client
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.inspection import permutation_importance
from sklearn.metrics import make_scorer
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import fastforest
from fastforest import RandomForestRegressor, RandomSurvivalForest, explain, export, plot
from fastforest._core.training.builder import ForestBuilder
from fastforest._kernels.base.arrays import Cancel
from fastforest._storage.document import read_document, write_document

TIMES = [0.1, 0.5, 2]


def simulate(n_rows, seed=0):
    """Only the dose changes the hazard. The distance changes only who is censored."""
    random = np.random.default_rng(seed)
    X = pd.DataFrame(random.normal(size=(n_rows, 3)), columns=["dose", "distance", "noise"])
    ends, lost = random.exponential(np.exp(-X.dose)), random.exponential(np.exp(2 * X.distance))
    return X.astype("f4"), np.rec.fromarrays([ends <= lost, np.minimum(ends, lost)], names="e,t")


X, Y = simulate(1_000)


def forest(n_estimators=30, **parameters):
    parameters = {"min_samples_leaf": 15, "random_state": 0} | parameters
    return RandomSurvivalForest(n_estimators, **parameters)


def answers(model):
    curves = model.predict_survival_function, model.predict_cumulative_hazard_function
    numbers = model.predict(X), model.predict_median_time(X)
    return np.column_stack([*numbers, *(method(X, times=TIMES) for method in curves)])


@pytest.fixture(scope="module")
def model():
    return forest(oob_score=True).fit(X, Y)


@pytest.mark.parametrize("options", [{}, {"max_samples": 1}, {"n_estimators": 1}], ids=str)
def test_files_and_pickles_keep_every_answer(tmp_path, options):
    model = forest(**options).fit(X, Y, np.arange(len(X)) % 3)
    model.save(tmp_path / "model")
    for copy in fastforest.load(tmp_path / "model"), pickle.loads(pickle.dumps(model)):
        assert_array_equal(answers(copy), answers(model))
        assert_array_equal(copy.unique_times_, model.unique_times_)


def test_the_model_grows_with_the_rows_alone():
    small, large = (len(pickle.dumps(forest(10).fit(*simulate(n)))) for n in (1_000, 10_000))
    assert large < 11 * small
    assert large < 10 * 10_000 * 8


@pytest.mark.parametrize(
    ("name", "damage"),
    [
        ("times", lambda a: a[::-1]),
        ("times", lambda a: a - 1),
        ("is_event_time", lambda a: 0 * a),
        ("is_event_time", lambda a: a[1:]),
        ("is_event_time", lambda a: a * (np.arange(len(a)) < 50)),
        ("n_steps", lambda a: a + 1),
        ("n_steps", lambda a: np.roll(a, 1)),
        ("lasting", lambda a: 0 * a),
        ("lasting", lambda a: a[::-1]),
        ("hazards", lambda a: a + 1),
        ("hazards", lambda a: a * np.nan),
        ("hazards", lambda a: a.astype("f4")),
    ],
)
def test_damaged_curves_are_refused(tmp_path, model, name, damage):
    model.save(tmp_path / "model")
    document = read_document(tmp_path / "model", False, "It")[1]
    document["predictor"][name] = damage(document["predictor"][name]).copy()
    write_document(tmp_path / "damaged", document)
    with pytest.raises(ValueError, match="is damaged"):
        fastforest.load(tmp_path / "damaged")


def test_low_memory_keeps_the_risks_and_no_curves(model):
    small = forest(oob_score=True, low_memory=True).fit(X, Y)
    assert len(pickle.dumps(small)) < len(pickle.dumps(model)) / 2
    small = pickle.loads(pickle.dumps(small))
    assert_array_equal(small.predict(X), model.predict(X))
    with pytest.raises(NotImplementedError, match="low_memory=True"):
        small.predict_survival_function(X)
    with pytest.raises(ValueError, match="cannot give curves"):
        small.set_params(warm_start=True, low_memory=False, n_estimators=31).fit(X, Y)


def test_a_warm_start_gives_the_forest_of_one_fit(model):
    warm = pickle.loads(pickle.dumps(forest(10, warm_start=True).fit(X, Y)))
    warm.predict_median_time(X)
    assert_array_equal(answers(warm.set_params(n_estimators=30).fit(X, Y)), answers(model))
    with pytest.raises(ValueError, match="the same times and event times"):
        warm.set_params(n_estimators=31).fit(*simulate(1_000, 1))


def test_what_needs_plain_trees_is_refused(model):
    with pytest.raises(ValueError, match="cannot be merged"):
        fastforest.merge([model, model])
    with pytest.raises(ValueError, match="cannot be changed"):
        model.estimators_ = model.estimators_[:2]


def test_a_cluster_grows_the_same_forest_from_a_table_in_memory(model):
    with Client(processes=False, n_workers=2, dashboard_address=None):
        assert_array_equal(answers(fastforest.dask.fit(forest(), X, Y)), answers(model))
        parts = dask.array.from_array(X.to_numpy(), chunks=(300, 3))
        with pytest.raises(ValueError, match="cannot be fitted in parts"):
            fastforest.dask.fit(forest(), parts, Y)


def test_the_trees_and_exports_give_the_risk(model):
    risks, rows = model.predict(X), X.to_numpy(float)
    assert_allclose(model.predict_trees(X).mean(axis=1), risks)
    assert_allclose(np.mean([tree.predict(X) for tree in model], axis=0), risks)
    assert_allclose(export.to_sklearn(model).predict(X), risks)
    for converted in export.to_treelite(model), treelite.sklearn.import_model(model):
        assert_allclose(treelite.gtil.predict(converted, rows).ravel(), risks)
    session = onnxruntime.InferenceSession(export.to_onnx(model).SerializeToString())
    feeds = {session.get_inputs()[0].name: rows}
    assert_allclose(session.run(None, feeds)[0].ravel(), risks, rtol=1e-6)


def test_shap_values_add_up_to_the_risk(model):
    result = explain.shap_values(model, X[:50])
    assert_allclose(result.values.sum(axis=1) + result.base_values, model.predict(X[:50]))
    assert_allclose(result.values, shap.TreeExplainer(model).shap_values(X[:50]), atol=1e-6)
    assert np.corrcoef(result.values[:, 0], X.dose[:50])[0, 1] > 0.9


@pytest.mark.parametrize("importance", ["impurity", "corrected", "permutation"])
def test_a_column_that_only_censors_is_not_important(importance):
    dose, *others = forest(importance=importance).fit(X, Y).feature_importances_
    assert max(others) < dose / (3 if importance == "impurity" else 10)


def test_permutation_importance_is_the_drop_in_concordance(model):
    result = explain.oob_importance(model, X, Y)
    on_new_rows = permutation_importance(model, *simulate(3_000, 1), n_repeats=1, random_state=0)
    assert_allclose(result.mean, on_new_rows.importances_mean, atol=0.04)
    assert_array_equal(result.mean > 3 * result.stderr, [True, False, False])
    measured = forest(importance="permutation").fit(X, Y).feature_importances_
    assert_array_equal(measured, result.mean.clip(0))
    assert explain.oob_curve(model, X, Y)[-1] == pytest.approx(model.oob_score_)


def test_a_metric_gets_the_outcomes_and_the_risks(model):
    def gap(y, risks):
        return risks[y["event"] & (y["time"] < 0.2)].mean() - risks[y["time"] > 1].mean()

    expected = gap({"event": Y.e, "time": Y.t}, model.oob_prediction_)
    for scoring in gap, make_scorer(gap):
        assert forest(oob_score=scoring).fit(X, Y).oob_score_ == expected
    assert explain.oob_importance(model, X, Y, scoring=gap).mean.argmax() == 0
    with pytest.raises(ValueError, match="scoring='r2' cannot score"):
        fastforest.tune(forest(), X, Y, scoring="r2")


def test_tune_finds_the_larger_leaves_that_noisy_times_need():
    plain = RandomSurvivalForest(random_state=0)
    tuned, new = fastforest.tune(plain, X, Y), simulate(5_000, 1)
    assert tuned.best_params_["min_samples_leaf"] > 3
    assert tuned.score(*new) > plain.fit(X, Y).score(*new) + 0.005
    assert_array_equal(answers(tuned), answers(clone(tuned).fit(X, Y)))


def test_it_takes_part_in_a_pipeline_and_a_search():
    grid = {"randomsurvivalforest__max_features": [3], "randomsurvivalforest__max_depth": [3, None]}
    pipeline = make_pipeline(StandardScaler(), forest(5, min_samples_leaf=1))
    search = GridSearchCV(pipeline, grid, cv=3).fit(X, Y)
    assert search.best_params_["randomsurvivalforest__max_depth"] == 3


def test_a_large_node_needs_no_sort_and_finds_the_true_cut():
    random = np.random.default_rng(0)
    x = random.random((200_000, 1))
    y = np.c_[np.ones(len(x)), random.exponential(1 + (x[:, 0] > 0.3))]
    recipe = forest(1, max_depth=1).__fastforest_recipe__()
    dataset = recipe.read(x, y)
    spec = recipe.spec(dataset)
    builder = ForestBuilder(dataset.encoded, spec.settings, None, 1, Cancel())
    [tree] = builder.grow([(0, *spec.sampler.draw(0))])
    assert builder.tree_builder().counters()["sorted"] == 0
    assert tree.nodes["threshold"] == pytest.approx(0.3, abs=0.001)


def test_the_plot_draws_each_rows_curve_or_each_labels_mean(model):
    ax = plot.survival_curves(model, X[:3], cumulative_hazard=True, ax=Figure().subplots())
    times, values = ax.lines[2].get_data()
    assert_allclose(values, model.predict_cumulative_hazard_function(X[2:3], times=times)[0])
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["Row 0", "Row 1", "Row 2"]

    labels = pd.Series(np.where(X.dose > 0, "$high$", "_low")).mask(X.noise > 1)
    ax = plot.survival_curves(model, X, labels, ax=Figure().subplots())
    times, values = ax.lines[1].get_data()
    assert_allclose(
        values, model.predict_survival_function(X[labels == "_low"], times=times).mean(0)
    )
    shown = [text.get_text() for text in ax.get_legend().get_texts()]
    assert shown == ["$high$", "_low", "(missing)"]

    assert len(plot.survival_curves(model, X, max_rows=40, ax=Figure().subplots()).lines) == 40
    with pytest.raises(ValueError, match="by has 1,000 values"):
        plot.survival_curves(model, X, X.dose)
    with pytest.raises(ValueError, match="not RandomForestRegressor"):
        plot.survival_curves(RandomForestRegressor(1).fit(X, Y.t), X)


def test_a_proximity_map_is_coloured_by_time(model):
    ax = plot.proximity_map(model, X[:60], Y[:60], ax=Figure().subplots())
    assert_array_equal(ax.collections[0].get_array(), Y.t[:60])
