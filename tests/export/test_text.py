import ast
import re
import tracemalloc

import numpy as np
import pandas as pd
import pytest

from fastforest import (
    CausalForest,
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    RandomForestRegressor,
)
from fastforest.export import to_text


def holds(condition, row):
    """Reads a rule as a person would."""
    pattern = r"(\w+) (<=|in|is) (.*?)( or missing)?"
    name, operator, operand, or_missing = re.fullmatch(pattern, condition).groups()
    value = row[name]
    if operator == "is":
        return pd.isna(value) == (operand == "missing")
    if pd.isna(value):
        return bool(or_missing)
    if operator == "in":
        return value in ast.literal_eval(operand)
    if name == "size":
        return ["small", "medium", "large"].index(value) <= ["s", "m", "l"].index(operand[1])
    if isinstance(value, float):
        return np.float32(value) <= np.float32(operand)
    return pd.Series([value]).le(type(value)(operand)).item()


def follow(lines, row):
    at, indent = 0, ""
    while (line := lines[at].removeprefix(indent)).startswith("if "):
        at = 1 + (at if holds(line[3:-1], row) else lines.index(indent + "else:", at))
        indent += "|   "
    return float(line.split()[0])


def test_following_the_rules_gives_the_trees_answer(training, new_rows):
    model = RandomForestRegressor(2, random_state=0).fit(*training)
    lines, rows = to_text(model, tree=1).splitlines(), new_rows[:400]
    found = [follow(lines, row) for row in rows.to_dict("records")]
    np.testing.assert_allclose(found, model.predict_trees(rows)[:, 1], rtol=1e-6)


def test_rules_under_later_orders_list_the_right_levels(interacting):
    X, y = interacting
    model = DecisionTreeRegressor(max_leaf_nodes=200, random_state=0).fit(X, y)
    assert len(model._fitted.forest.trees[0].orders) > 3
    lines, rows = to_text(model).splitlines(), pd.concat([X[:300], X[:30].assign(shop="new")])
    found = [follow(lines, row) for row in rows.to_dict("records")]
    np.testing.assert_allclose(found, model.predict(rows), rtol=1e-6)


def test_layout():
    X = pd.DataFrame({"age": [1, 2, 3, 4, 4]})
    model = DecisionTreeClassifier().fit(X, ["a", "a", "b", "b", "c"])
    assert to_text(model).splitlines() == [
        "if age <= 2.5:",
        "|   'a' 100%  [2 rows]",
        "else:",
        "|   if age <= 3.5:",
        "|   |   'b' 100%  [1 row]",
        "|   else:",
        "|   |   'b' 50%, 'c' 50%  [2 rows]",
    ]
    assert to_text(model, max_depth=1).endswith("else:\n|   ... 'b' 66.7%, 'c' 33.3%  [3 rows]\n")


@pytest.mark.parametrize(
    ("values", "rule"),
    [
        ([2**62 + 4, 2**62 + 6], f"x <= {2**62 + 5}"),
        ([1, 1 + 2**-30], f"x <= {1 + 2**-31}"),
        ([1, np.nan], "x is not missing"),
        (np.array([10**18 + 2, 10**18 + 5], "M8[ns]"), "x <= 2001-09-09T01:46:40.000000003"),
        (np.array([1, 3], "m8[h]"), "x <= 2:00:00"),
    ],
)
def test_thresholds_keep_their_precision(values, rule):
    model = DecisionTreeRegressor().fit(pd.DataFrame({"x": values}), [0, 1])
    assert to_text(model).startswith(f"if {rule}")


def test_names_and_levels_stay_on_their_line():
    X = pd.DataFrame({"a\nb": ["c\nd", "e\nf"]})
    assert len(to_text(DecisionTreeRegressor().fit(X, [0, 1])).splitlines()) == 4


def test_every_model_has_a_line_a_leaf(case, training):
    model = case(*training)
    n_leaves = len(model._fitted.forest.trees[0].counts)
    assert len(re.findall(r" rows?\]$", to_text(model), re.MULTILINE)) == n_leaves


def test_a_deep_tree():
    model = DecisionTreeRegressor().fit(np.arange(1500.0)[:, None], np.arange(1500) % 2)
    assert to_text(model).count("if x0 <= ") == 1499


@pytest.mark.parametrize("options", [{"tree": 1}, {"tree": "0"}, {"max_depth": -1}])
def test_bad_options(options):
    with pytest.raises(ValueError, match=f"{next(iter(options))} must be"):
        to_text(DecisionTreeRegressor().fit([[0]], [0]), **options)


@pytest.mark.parametrize(
    ("kind", "criterion", "n_outputs"),
    [
        (DecisionTreeClassifier, "gini", 1),
        (DecisionTreeClassifier, "entropy", 2),
        (DecisionTreeRegressor, "squared_error", 2),
        (DecisionTreeRegressor, "absolute_error", 1),
    ],
)
def test_one_nodes_values_are_those_of_the_whole_tree(kind, criterion, n_outputs):
    random = np.random.default_rng(0)
    X, y = random.integers(6, size=(150, 3)), random.integers(5, size=(150, n_outputs))
    view = kind(criterion=criterion).fit(X, y, random.random(150) * 1e300).tree_
    found = [view.value_at(node) for node in range(view.node_count)]
    np.testing.assert_allclose(found, view.value.reshape(view.node_count, -1), atol=1e-12)


def test_many_classes_take_no_room_at_nodes_that_are_not_shown():
    X = np.random.default_rng(0).random((3000, 2))
    model = DecisionTreeClassifier().fit(X, np.arange(3000) % 1000)
    tracemalloc.start()
    text = to_text(model, max_depth=2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert text.count(" row") <= 4
    assert peak < model.tree_.value.nbytes / 20


def test_a_causal_tree_shows_effects():
    random = np.random.default_rng(0)
    X, treatment = random.integers(2, size=(2000, 1)), random.random(2000) < 0.5
    y = treatment * (3 + 4 * X[:, 0]) + 0.1 * random.normal(size=2000)
    model = CausalForest(4, random_state=0).fit(X, y, treatment=treatment, propensity=0.5)
    effects = [float(line.split()[1]) for line in to_text(model).splitlines() if "rows" in line]
    assert effects == pytest.approx([3, 7], abs=0.3)
