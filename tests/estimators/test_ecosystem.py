"""The estimators inside scikit-learn's tools."""

import numpy as np
import pandas as pd
import pytest
import sklearn
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import ensemble, metrics, tree
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.feature_selection import RFE, SelectFromModel
from sklearn.impute import IterativeImputer
from sklearn.inspection import partial_dependence, permutation_importance
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from fastforest import (
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)


@pytest.fixture
def shops():
    """y is 10 for the shop "b", plus 1 where x is positive."""
    random = np.random.default_rng(0)
    X = pd.DataFrame({"x": random.choice([-1.0, 1.0], 300), "shop": random.choice([*"abc"], 300)})
    return X.assign(junk=random.normal(size=300)), 10.0 * (X.shop == "b") + (X.x > 0)


def test_grid_search_over_a_pipeline_finds_the_depth_that_xor_needs(any_forest):
    X = np.random.default_rng(0).choice([-1.0, 1.0], (200, 2))
    pipeline = make_pipeline(StandardScaler(), any_forest())
    depth = f"{pipeline.steps[1][0]}__max_depth"
    search = GridSearchCV(pipeline, {depth: [1, 2]}, cv=2).fit(X, X[:, 0] != X[:, 1])
    assert (search.best_params_, search.best_score_) == ({depth: 2}, 1)


def test_calibration_improves_the_probabilities_of_few_trees(noisy):
    X, y = noisy
    forest = RandomForestClassifier(3, random_state=0)
    losses = [
        metrics.log_loss(y[200:], model.fit(X[:200], y[:200]).predict_proba(X[200:]))
        for model in (CalibratedClassifierCV(forest, cv=3), forest)
    ]
    assert losses[0] < losses[1]


@pytest.mark.parametrize("importance", ["impurity", "permutation"])
def test_selectors_keep_the_feature_that_matters(any_forest, noisy, importance):
    forest = any_forest(bootstrap=True, importance=importance)
    for selector in (SelectFromModel(forest), RFE(forest, n_features_to_select=1)):
        assert selector.fit(*noisy).get_support().tolist() == [True, False, False, False]


def test_iterative_imputer_recovers_a_copied_column():
    truth = np.random.default_rng(0).integers(0, 4, (200, 1)).repeat(2, axis=1).astype(float)
    X = truth.copy()
    X[::10, 1] = np.nan
    assert_allclose(
        IterativeImputer(RandomForestRegressor(5, random_state=0)).fit_transform(X), truth
    )


@pytest.mark.parametrize("dtype", ["object", "string", "category"])
@pytest.mark.parametrize("model", [RandomForestRegressor(5), DecisionTreeRegressor()])
def test_inspection_of_a_frame_with_categories(shops, model, dtype):
    X, y = shops[0].astype({"shop": dtype}), shops[1]
    model = clone(model).set_params(random_state=0).fit(X, y)
    both = partial_dependence(model, X, ["shop", "x"], categorical_features=["shop"])
    assert_allclose(both.average[0], [[0, 1], [10, 11], [0, 1]], atol=1e-9)
    assert_allclose(np.diff(partial_dependence(model, X, ["x"]).average[0]), 1)
    losses = permutation_importance(model, X, y, n_repeats=2, random_state=0).importances_mean
    assert losses[1] > losses[0] > losses[2] == 0


@pytest.mark.parametrize("features", [[0], [3], [0, 1]])
def test_a_trees_traversed_dependence_is_scikit_learns(noisy, features):
    X = noisy[0].astype(np.float32)
    ours, theirs = (
        partial_dependence(
            kind(max_depth=3, min_samples_leaf=10).fit(X, X[:, 0] * (1 + X[:, 1])),
            X,
            features,
            method="recursion",
            grid_resolution=7,
        ).average
        for kind in (DecisionTreeRegressor, tree.DecisionTreeRegressor)
    )
    assert_allclose(ours, theirs, atol=1e-9)


def test_traversed_dependence_keeps_float64_precision_and_takes_a_lone_leaf():
    X = 1.7e9 + np.arange(6.0)[:, None]
    for y in (np.arange(6) % 2, np.ones(6)):
        assert_allclose(partial_dependence(DecisionTreeRegressor().fit(X, y), X, [0]).average[0], y)


def test_boosting_our_stumps_is_boosting_scikit_learns(noisy):
    X, y = noisy[0].astype(np.float32), noisy[1]
    ours, theirs = (
        ensemble.AdaBoostClassifier(kind(max_depth=1), n_estimators=8, random_state=0).fit(X, y)
        for kind in (DecisionTreeClassifier, tree.DecisionTreeClassifier)
    )
    assert_allclose(ours.predict_proba(X), theirs.predict_proba(X))


def test_bagging_our_trees_is_bagging_scikit_learns(noisy):
    X = noisy[0].astype(np.float32)
    ours, theirs = (
        ensemble.BaggingRegressor(kind(max_depth=2, min_samples_leaf=9), 4, random_state=0)
        for kind in (DecisionTreeRegressor, tree.DecisionTreeRegressor)
    )
    assert_allclose(*(model.fit(X, X[:, 0] + X[:, 1]).predict(X) for model in (ours, theirs)))


def test_metadata_routing_sends_groups_only_on_request(noisy):
    X, y = noisy
    groups, forest = np.arange(len(y)) // 10, RandomForestClassifier(1, random_state=0)

    def draws_whole_groups():
        fitted = cross_validate(
            forest, X, y, cv=GroupKFold(2), params={"groups": groups}, return_estimator=True
        )["estimator"][0]
        return len(set(fitted.estimators_samples_[0])) == 10 * len(
            set(fitted.estimators_samples_[0] // 10)
        )

    with sklearn.config_context(enable_metadata_routing=True):
        assert not draws_whole_groups()
        forest.set_fit_request(groups=True)
        assert draws_whole_groups()
        for model in (DecisionTreeClassifier(), DecisionTreeRegressor()):
            assert "check_input" not in str(model.get_metadata_routing())


def test_trees_take_check_input_and_check_anyway(noisy):
    X, y = noisy
    model = DecisionTreeClassifier().fit(X, y, check_input=False)
    assert_array_equal(model.predict(X, check_input=False), y)
    for method in (model.predict, model.predict_proba, model.apply, model.decision_path):
        with pytest.raises(ValueError, match="X has 2 features"):
            method(X[:, :2], check_input=False)


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (RandomForestClassifier, tree.DecisionTreeClassifier),
        (RandomForestRegressor, tree.DecisionTreeRegressor),
    ],
)
def test_scikit_learn_draws_a_member_as_it_draws_its_own_tree(noisy, ours, theirs):
    X, y = noisy[0].astype(np.float32), noisy[1].astype(float)
    forest = ours(1, bootstrap=False, max_features=None, max_depth=2).fit(X, y)

    def drawings(model):
        axes = FigureCanvasAgg(Figure()).figure.subplots()
        boxes = [box.get_text() for box in tree.plot_tree(model, ax=axes, fontsize=8, filled=True)]
        return boxes, tree.export_text(model, show_weights=True), tree.export_graphviz(model)

    assert drawings(forest.estimators_[0]) == drawings(theirs(max_depth=2).fit(X, y))
    assert not isinstance(forest, getattr(ensemble, ours.__name__))


class Flipped(RandomForestClassifier):
    def __init__(self, size=3):
        super().__init__(size, bootstrap=False)
        self.size = size

    def fit(self, X, y):
        self.n_rows_ = len(X)
        return super().fit(X, y)

    def predict_proba(self, X):
        return 1 - super().predict_proba(X)


def test_a_subclass_keeps_its_parameters_attributes_and_overrides(noisy):
    X, y = noisy
    model = clone(Flipped(2)).fit(X[:50], y[:50]).fit(X, y)
    assert (model.get_params(), len(model), model.n_rows_) == ({"size": 2}, 2, len(X))
    assert_array_equal(model.predict(X), 1 - y)


@pytest.mark.parametrize("convert", [np.asarray, np.float32, np.uint8, np.bool_, list, pd.Series])
def test_score_is_scikit_learns_metric(any_forest, noisy, convert):
    X, y = noisy[0], convert(noisy[1])
    model = any_forest(max_depth=2).fit(X, y)
    metric = metrics.accuracy_score if hasattr(model, "classes_") else metrics.r2_score
    for weights in (None, np.arange(len(X))):
        want = metric(y, model.predict(X), sample_weight=weights)
        assert model.score(X, y, weights) == pytest.approx(want, rel=1e-6)
    assert model.score(X, np.ones(len(X), int)) == metric(np.ones(len(X)), model.predict(X))
    with pytest.raises(ValueError, match="inconsistent numbers"):
        model.score(X, y[:1])
