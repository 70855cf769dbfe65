"""Rows as dicts give what the frame of the same rows gives."""

import datetime as dt
import json

import numpy as np
import pandas as pd
import pytest

import fastforest
from fastforest import RandomForestClassifier, RandomForestRegressor, explain, export
from fastforest._data import schema


def make_frame(n_rows, seed, towns):
    random = np.random.default_rng(seed)
    sizes = pd.CategoricalDtype(["small", "large"], ordered=True)
    frame = pd.DataFrame(
        {
            "price": random.normal(size=n_rows).round(3),
            "rooms": pd.array(random.integers(9, size=n_rows), "Int64"),
            "town": random.choice(towns, n_rows),
            "shop": pd.Categorical(random.choice([3, 70, len(towns)], n_rows)),
            "size": pd.Categorical.from_codes(random.integers(2, size=n_rows), dtype=sizes),
            "day": pd.Timestamp("2021-01-01")
            + pd.to_timedelta(random.integers(9999, size=n_rows), "h"),
            "new": pd.array(random.random(n_rows) < 0.5, "boolean"),
        }
    )
    return frame.mask(random.random(frame.shape) < 0.1)


def as_json(frame):
    return json.loads(frame.to_json(orient="records", date_format="iso"))


X, NEW = make_frame(300, 0, list("abcdefgh")), make_frame(40, 1, list("abcdefghi"))
Y = np.random.default_rng(0).normal(size=len(X))


@pytest.mark.parametrize("columns", [list(X), ["price"], ["rooms", "price", "new"]])
@pytest.mark.parametrize("convert", [as_json, lambda frame: frame.to_dict("records")])
def test_dicts_predict_as_their_frame(columns, convert):
    model = RandomForestRegressor(5, random_state=0).fit(X[columns], Y)
    records, expected = convert(NEW[NEW.columns[::-1]]), model.predict(NEW)
    np.testing.assert_array_equal(model.predict(records), expected)
    np.testing.assert_array_equal([model.predict(row)[0] for row in records], expected)
    without_gaps = [{key: row[key] for key in row if not pd.isna(row[key])} for row in records]
    np.testing.assert_array_equal(model.predict(without_gaps), expected)


def test_one_row_of_json_builds_no_table(monkeypatch):
    model = RandomForestRegressor(5, random_state=0).fit(X, Y)
    rows = NEW[NEW.shop != 9]
    expected = model.predict(rows)
    monkeypatch.setattr(schema, "_feature_table", None)
    np.testing.assert_array_equal([model.predict([row])[0] for row in as_json(rows)], expected)


def test_large_integers_and_zones_are_exact():
    start = dt.datetime(2024, 1, 1)
    for cells, row in (
        (2**62 + np.arange(9), 2**62 + 4),
        (pd.date_range(start, periods=9, freq="h"), "2024-01-01T06:00:00+02:00"),
    ):
        model = fastforest.DecisionTreeRegressor().fit(pd.DataFrame({"a": cells}), np.arange(9))
        assert model.predict({"a": row}) == model.predict([{"a": row}] * 2)[1] == 4


def test_every_method_takes_them():
    forest = RandomForestClassifier(5, random_state=0).fit(X, Y > 0)
    quantiles = fastforest.QuantileForestRegressor(30, random_state=0).fit(X, Y)
    for method in (
        forest.predict,
        forest.predict_proba,
        forest.predict_votes,
        forest.predict_trees,
        forest.apply,
        lambda rows: forest.decision_path(rows)[0].toarray(),
        lambda rows: quantiles.predict_quantiles(rows, [0.1, 0.9]),
        lambda rows: explain.shap_values(forest, rows).values,
        lambda rows: export.encode(forest, rows),
    ):
        np.testing.assert_array_equal(method(as_json(NEW)), method(NEW))
        np.testing.assert_array_equal(method(as_json(NEW)[0]), method(NEW[:1]))


def test_the_imputer_gives_dicts_back():
    columns = ["price", "town"]
    imputer = fastforest.ForestImputer(random_state=0).fit(X[columns])
    expected = imputer.transform(NEW[columns]).to_dict("records")
    assert imputer.transform(as_json(NEW)) == expected
    assert [imputer.transform(row) for row in as_json(NEW)] == expected


def test_keys_of_columns_without_text_for_names():
    numbers = np.random.default_rng(0).normal(size=(len(Y), 2))
    for table, keys in ((numbers, ["x0", "x1"]), (pd.DataFrame(numbers), ["0", "1"])):
        model = RandomForestRegressor(3).fit(table, Y)
        assert model.predict({keys[1]: 0.5, keys[0]: -1}) == model.predict([[-1, 0.5]])
    with pytest.raises(ValueError, match="fitted without column names"):
        model.fit(numbers, Y).predict({"a": 1.0, "b": 2.0})


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda row: row | {"price": "cheap"}, "'price' holds text, but held numbers"),
        (lambda row: row | {"town": 3}, "'town' holds numbers"),
        (lambda row: row | {"day": "31/03/2024"}, "'day' holds the text '31/03/2024'"),
        (lambda row: row | {"day": 17}, "'day' holds numbers"),
        (lambda row: {key: [row[key]] for key in row}, "'price' .* A dict is one row"),
        (lambda row: {key: row[key] for key in row if key != "town"}, "missing:\n- town"),
        (lambda row: [row, None], "row 1 is a NoneType"),
    ],
)
def test_bad_rows_are_named(change, message):
    with pytest.raises(ValueError, match=message):
        RandomForestRegressor(2).fit(X, Y).predict(change(as_json(NEW)[0]))
