"""What `to_sklearn` is for: the tools that accept only scikit-learn's own classes."""

import pickle

import numpy as np
import pytest
from sklearn import ensemble, tree
from sklearn.base import clone

import fastforest
from fastforest import export
from fastforest._kinds import FOLDERS


@pytest.mark.parametrize("name", [name for name in FOLDERS if FOLDERS[name] == "standard"])
def test_it_is_the_class_of_the_same_name(name, training):
    X, y = training[0][["whole", "gappy"]], training[1].round()
    model = getattr(fastforest, name)(max_depth=3, random_state=0).fit(X, y)
    exported = pickle.loads(pickle.dumps(export.to_sklearn(model)))
    assert type(exported) is getattr(tree if name.startswith("Decision") else ensemble, name)
    assert exported.max_depth == 3
    assert exported.feature_names_in_.tolist() == ["whole", "gappy"]
    np.testing.assert_allclose(exported.predict(X), model.predict(X))
    np.testing.assert_array_equal(exported.apply(X), model.apply(X))
    np.testing.assert_allclose(exported.feature_importances_, model.feature_importances_, 1e-5)
    assert clone(exported).fit(X, y).score(X, y) > 0.2


def test_shap_adds_up(training, new_rows):
    import shap

    model = fastforest.RandomForestClassifier(5, random_state=0)
    pipeline = export.to_sklearn(model.fit(training[0], training[1] > 0))
    explainer = shap.TreeExplainer(pipeline[-1])
    values = explainer.shap_values(pipeline[0].transform(new_rows[:50]))
    totals = values.sum(axis=1) + explainer.expected_value
    np.testing.assert_allclose(totals, model.predict_proba(new_rows[:50]), atol=1e-9)


def test_plot_tree_names_the_columns(training):
    from matplotlib.backends.backend_agg import FigureCanvasAgg
    from matplotlib.figure import Figure

    X = training[0]
    model = fastforest.RandomForestRegressor(2, random_state=0).fit(X, X.town == "c")
    pipeline = pickle.loads(pickle.dumps(export.to_sklearn(model)))
    names = pipeline[0].get_feature_names_out()
    axes = FigureCanvasAgg(Figure()).figure.subplots()
    boxes = tree.plot_tree(pipeline[-1][1], feature_names=names, ax=axes)
    assert boxes[0].get_text().startswith("town (tree 1) <= ")
