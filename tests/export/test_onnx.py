"""Graphs with an input for each column, and graphs that older runtimes read correctly."""

import json

import numpy as np
import onnxruntime
import pandas as pd
import pytest

from fastforest import (
    DecisionTreeRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
    export,
    load,
)


def session_of(model, **options):
    return onnxruntime.InferenceSession(export.to_onnx(model, **options).SerializeToString())


def test_columns_of_every_kind(case, training, new_rows, assert_agrees):
    assert_agrees("onnx", case(*training), new_rows, inputs="columns")


DAYS = pd.date_range("2024-01-01", periods=4)


@pytest.mark.parametrize("ordered", [False, True])
@pytest.mark.parametrize(
    "levels",
    [["z", "é", "a", "new"], [9, 2, 5, 7], np.float32([0.3, 0.1, 2, 7]), DAYS, DAYS - DAYS[1]],
)
def test_levels_of_every_type(levels, ordered, assert_agrees):
    def table(codes, known):
        return pd.DataFrame({"a": pd.Categorical.from_codes(codes, known, ordered)})

    codes = np.arange(40) % 4 - 1
    model = RandomForestRegressor(9, random_state=0).fit(
        table(codes, levels[:3]), codes % 3 + codes
    )
    assert_agrees("onnx", model, table(np.arange(-1, 4), levels), inputs="columns")


def test_a_category_that_no_tree_uses_keeps_its_type(tmp_path, assert_agrees):
    X = pd.DataFrame({"id": np.arange(99).astype(str), "a": np.arange(99.0)})
    X["shop"], X["day"] = pd.Categorical([7] * 99), pd.Categorical([DAYS[0]] * 99)
    RandomForestRegressor(2).fit(X, X.a).save(tmp_path / "model")
    assert_agrees("onnx", load(tmp_path / "model"), X, inputs="columns")


def test_float32_columns(training, assert_agrees):
    X = training[0][["whole", "town", "shop"]].astype({"whole": np.float32})
    model = RandomForestRegressor(3).fit(X, training[1])
    ports = session_of(model, inputs="columns", dtype=np.float32).get_inputs()
    assert [port.type for port in ports] == ["tensor(float)", "tensor(string)", "tensor(float)"]
    assert_agrees("onnx", model, X, inputs="columns", dtype=np.float32)


@pytest.mark.parametrize("levels", [["a", "b"], ["", "None"], ["", "None", "nan", "<NA>"]])
def test_a_string_for_gaps_is_never_a_level(levels):
    y = np.arange(len(levels) + 1.0)
    model = DecisionTreeRegressor().fit(pd.DataFrame({"a": [*levels, None]}), y)
    metadata = json.loads(export.to_onnx(model, inputs="columns").metadata_props[0].value)
    for gap in metadata["columns"][0]["missing"]:
        (found,) = session_of(model, inputs="columns").run(None, {"a": np.array([*levels, gap])})
        np.testing.assert_array_equal(found, y)


def test_columns_may_have_any_name():
    names = ["label", "Cast_0", "constant_0", "", "X", "größe m²"]
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(60, 6)), columns=names)
    model = RandomForestClassifier(3, random_state=0).fit(X, X.sum(axis=1) > 0)
    feed = {name or "x3": X[name].to_numpy() for name in names}
    (labels,) = session_of(model, inputs="columns").run(["label_"], feed)
    np.testing.assert_array_equal(labels, model.predict(X))
    with pytest.raises(ValueError, match="inputs must be 'matrix' or 'columns'"):
        export.to_onnx(model, inputs="rows")


def test_no_root_has_two_children_of_one_index(assert_agrees):
    """With the target zero on one side, every root has a leaf there."""
    X = np.random.default_rng(0).random((400, 2))
    n_unused = 0
    for depth in (2, 3, 4):
        model = RandomForestRegressor(12, max_depth=depth, random_state=0)
        model.fit(X, (X[:, 0] > 0.5) * (100 + 30 * X[:, 1]))
        (node,) = (n for n in export.to_onnx(model).graph.node if n.op_type == "TreeEnsemble")
        lists = {attribute.name: np.array(attribute.ints) for attribute in node.attribute}
        left, right = (lists[f"nodes_{side}nodeids"] for side in ("true", "false"))
        assert (left != right)[lists["tree_roots"]].all()
        n_unused += len(lists["leaf_targetids"]) - len(left) - 12
        assert_agrees("onnx", model, X)
    assert n_unused > 0
