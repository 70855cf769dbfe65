import sys

import numpy as np
import pandas as pd
import pytest
import shap
import sklearn
from matplotlib import pyplot
from matplotlib.text import Text
from numpy.testing import assert_allclose

from fastforest import (
    DecisionTreeRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
    explain,
    plot,
)

FORMULA = r"$\nonsense{$"
TAG = "<b>_bold</b>"


@pytest.fixture(scope="module")
def fitted():
    """Its names would break a drawing if read as formulas, and a page if read as markup."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame({TAG: rng.normal(size=200), FORMULA: rng.choice([FORMULA, "b"], 200)})
    X["day"] = pd.date_range("2020-01-01", periods=200)
    X["wait"] = X["day"] - X["day"][0]
    y = np.where(X[FORMULA] == "b", "_hidden", np.where(X[TAG] > 0, FORMULA, TAG))
    model = RandomForestClassifier(30, max_features=None, oob_score=True, random_state=0)
    return model.fit(X, y), X, y


def drawn_texts(ax):
    ax.figure.canvas.draw()
    return [text.get_text() for text in ax.figure.findobj(Text)]


def test_importances_are_sorted_bars_with_error_bars(fitted):
    result, ax = explain.oob_importance(*fitted), plot.importances(*fitted, top=2)
    assert FORMULA in drawn_texts(ax)
    order = np.argsort(-result.mean)[:2]
    assert [label.get_text() for label in ax.get_yticklabels()] == [result.names[j] for j in order]
    assert_allclose([bar.get_width() for bar in ax.patches], result.mean[order])
    lengths = [np.ptp(segment[:, 0]) for segment in ax.collections[0].get_segments()]
    assert_allclose(lengths, 4 * result.stderr[order])
    widths = [bar.get_width() for bar in plot.importances(fitted[0]).patches]
    assert_allclose(widths, np.sort(fitted[0].feature_importances_)[::-1])


def test_the_curve_counts_trees_from_one(fitted):
    scores, given = explain.oob_curve(*fitted), pyplot.subplots()[1]
    assert plot.oob_curve(scores, ax=given) is given
    for ax in (given, plot.oob_curve(*fitted)):
        assert_allclose(ax.lines[0].get_xydata(), np.c_[1:31, scores])
    assert "Out-of-bag accuracy" in drawn_texts(ax)
    with pytest.raises(ValueError, match="training data"):
        plot.oob_curve(fitted[0])


@pytest.mark.parametrize("feature", [TAG, FORMULA, "day", "wait"])
def test_dependence_has_a_named_line_for_each_class(fitted, feature):
    model, X, _ = fitted
    ax = plot.partial_dependence(model, X, feature, grid_size=5)
    assert {FORMULA, "_hidden", feature.replace("wait", "wait (days)")} <= set(drawn_texts(ax))
    drawn = [line.get_xdata() if feature == FORMULA else line.get_ydata() for line in ax.lines]
    average = explain.partial_dependence(model, X, feature, grid_size=5).average
    assert_allclose(np.sort(drawn), np.sort(average.T))


def test_dependence_shows_the_classes_asked_for(fitted):
    model, X, y = fitted
    average = explain.partial_dependence(model, X, TAG).average
    ax = plot.partial_dependence(model, X, TAG, target="_hidden")
    assert_allclose([line.get_ydata() for line in ax.lines], average.T[model.classes_ == "_hidden"])
    assert "Mean probability of _hidden" in drawn_texts(ax)
    model = RandomForestClassifier(5, random_state=0).fit(X, 1 + (y == TAG))
    average = explain.partial_dependence(model, X, TAG).average
    assert_allclose(
        plot.partial_dependence(model, X, TAG, target=1).lines[0].get_ydata(), average[:, 0]
    )
    with pytest.raises(ValueError, match=r"among \[1, 2\]"):
        plot.partial_dependence(model, X, TAG, target=0)


@pytest.mark.parametrize(
    "cells", [[1.5, 2.5], ["a", "b"], pd.to_datetime(["2020", "2021"]).tz_localize("Japan")]
)
def test_gaps_are_drawn(cells):
    X = pd.DataFrame({"c": pd.Series(cells).reindex([2, 0, 1] * 9)})
    model = DecisionTreeRegressor().fit(X, [7, 1, 2] * 9)
    ax = plot.partial_dependence(model, X, "c")
    assert "(missing)" in drawn_texts(ax)
    assert 7 in ax.lines[-1].get_xydata()
    shap.plots.scatter(explain.shap_values(model, X).to_shap()[:, 0], show=False)
    assert ("(missing)" in drawn_texts(pyplot.gcf().axes[0])) == isinstance(cells[0], str)


def test_the_map_draws_each_row_once(fitted):
    model, X, y = fitted
    ax = plot.proximity_map(model, X, y)
    assert "_hidden" in drawn_texts(ax)
    points = explain.proximity_coordinates(model, X)
    for dots, label in zip(ax.collections, model.classes_, strict=True):
        assert_allclose(dots.get_offsets(), points[y == label], atol=1e-6)
    ax = plot.proximity_map(RandomForestRegressor(5).fit(X, X[TAG]), X, max_rows=50)
    assert len(ax.collections[0].get_offsets()) == 50


def test_a_tree_puts_the_yes_branch_on_top(fitted):
    assert any(FORMULA in text for text in drawn_texts(plot.tree(fitted[0], 2)))
    model = DecisionTreeRegressor().fit(pd.DataFrame({"age": [1, 1, 1, 3]}), [5, 5, 5, 9])
    places = {text.get_text(): text.get_position()[1] for text in plot.tree(model).texts}
    assert places["yes"] == places["5\n3 rows"] < places["no"] == places["9\n1 row"]
    assert [text.get_text() for text in plot.tree(model, max_depth=0).texts] == ["6\n4 rows"]


def test_a_tree_that_cannot_be_drawn_is_refused():
    model = DecisionTreeRegressor().fit(np.arange(600)[:, None], np.arange(600))
    with pytest.raises(ValueError, match="too many to draw"):
        plot.tree(model, max_depth=None)
    with pytest.raises(ValueError, match="tree must be"):
        plot.tree(model, 1)
    assert not pyplot.get_fignums()


def test_shap_draws_our_values(fitted):
    X = fitted[1].set_axis(["size", "wood", "day", "wait"], axis=1).replace(FORMULA, "a")
    model = RandomForestRegressor(5, random_state=0).fit(X, X["size"] + (X["wood"] == "a"))
    explanation = explain.shap_values(model, X).to_shap()
    assert "wood" in drawn_texts(shap.plots.beeswarm(explanation, show=False))
    pyplot.close("all")
    texts = drawn_texts(shap.plots.waterfall(explanation[0], show=False))
    assert f"{X['wood'][0]} = wood" in texts


def test_missing_matplotlib_names_the_extra(fitted, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    with pytest.raises(ImportError, match=r"\.\[plot\]"):
        plot.tree(fitted[0])


def test_the_notebook_summary_is_short_and_keeps_names_as_text(fitted):
    model = fitted[0]
    page = model._repr_mimebundle_()["text/html"]
    assert page == model._repr_html_()
    assert len(page) < 4000
    assert TAG not in page
    assert page.count("&lt;b&gt;_bold&lt;/b&gt;") == 2
    assert f"{model.oob_score_:.4g}" in page
    assert "Top features" not in RandomForestRegressor()._repr_html_()
    assert "Leaves" in DecisionTreeRegressor().fit([[0]], [1])._repr_html_()
    with sklearn.config_context(display="text"):
        assert "text/html" not in model._repr_mimebundle_()
