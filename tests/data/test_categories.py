import datetime as dt

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

from fastforest._data import Schema, limits

NAN = np.nan


def read(schema, X):
    return schema.read(X, "Model").arrays[0]


def category(values, levels=None, ordered=False):
    return pd.DataFrame({"x": pd.Categorical(values, levels, ordered)})


@pytest.mark.parametrize("encoded", [False, True])
def test_text_gets_sorted_codes(frame, copies, encoded):
    def build(items):
        array = pa.array(items * copies)
        return frame(x=array.dictionary_encode() if encoded else array)

    schema, values = Schema.infer(build(["é", None, "None", "", "é"]))
    assert schema.kinds == ("category",)
    assert schema.levels[0].tolist() == ["", "None", "é"]
    assert schema.n_codes.tolist() == [5]
    assert values.arrays[0].tolist() == [4, 1, 3, 2, 4] * copies
    assert read(schema, build([None, "new", "é"])).tolist() == [1, 0, 4] * copies


def test_only_observed_levels_count():
    schema, values = Schema.infer(category([30, None, 10], [30, 20, 10]))
    assert schema.levels[0].tolist() == [10, 30]
    assert values.arrays[0].tolist() == [3, 1, 2]


def test_numeric_levels_match_by_value(frame, copies):
    schema, _ = Schema.infer(category([0, 7, 2**60 + 1]))
    assert read(schema, frame(x=[2**60, 2**60 + 1, None] * copies)).tolist() == [0, 4, 1] * copies
    assert read(schema, frame(x=[-0.0, 7.5, 7.0, NAN] * copies)).tolist() == [2, 0, 3, 1] * copies


def test_dates_as_levels_match_in_any_unit(frame, copies):
    schema, _ = Schema.infer(frame(x=[dt.date(1970, 1, 2)]), ["x"])
    X = frame(x=pa.array([86_400_000, 1, None] * copies, pa.timestamp("ms")))
    assert read(schema, X).tolist() == [2, 0, 1] * copies


@pytest.mark.parametrize("convert", [pd.DataFrame, pa.table, pl.from_pandas])
def test_a_few_rows_of_a_large_dictionary(convert, copies):
    levels = [f"id{i:03}" for i in range(500)]
    schema, _ = Schema.infer(category(levels * 3))
    X = convert(category([None, "id499", "id000"] * copies, levels[::-1]))
    assert read(schema, X).tolist() == [1, 501, 2] * copies


def test_chunks_with_their_own_dictionaries():
    chunks = [pa.array(items).dictionary_encode("encode") for items in (["b", None], ["a", "b"])]
    X = pa.table({"x": pa.chunked_array(chunks)})
    assert Schema.infer(X)[1].arrays[0].tolist() == [3, 1, 2, 3]
    ordered = [pa.DictionaryArray.from_arrays([0], [level], ordered=True) for level in "ab"]
    with pytest.raises(ValueError, match="'x' is ordered, but its chunks"):
        Schema.infer(pa.table({"x": pa.chunked_array(ordered)}))


def test_ordered_categories_keep_their_order(copies):
    sizes, items = ["small", "medium", "large"], ["large", None, "small"] * copies
    X = category(items, sizes, ordered=True)
    for given in (X, pa.table(X), pl.DataFrame({"x": pl.Series(items, dtype=pl.Enum(sizes))})):
        schema, values = Schema.infer(given)
        assert (schema.kinds, schema.n_codes.tolist()) == (("ordered",), [0])
        assert_array_equal(values.arrays[0], [2, NAN, 0] * copies)
        assert_array_equal(read(schema, given), [2, NAN, 0] * copies)
        assert_array_equal(read(schema, category(["medium", "huge"])), [1, NAN])


def test_bins_from_cut():
    schema, values = Schema.infer(pd.DataFrame({"x": pd.cut([50, 1, NAN], [0, 5, 10, 100])}))
    assert_array_equal(values.arrays[0], [2, 0, NAN])
    assert_array_equal(read(schema, pd.DataFrame({"x": pd.cut([7], [5.0, 10.0])})), [1])


def test_a_category_whose_levels_are_all_rare_tells_only_what_is_missing():
    schema, values = Schema.infer(category([None, *range(21)]))
    assert (values.arrays[0].tolist(), schema.n_codes.tolist()) == ([1] + [0] * 21, [2])
    assert read(schema, category(["a", None])).tolist() == [0, 1]


@pytest.mark.parametrize(("n_levels", "n_kept"), [(20, 20), (21, 7)])
def test_a_level_needs_three_rows_where_there_are_over_twenty(n_levels, n_kept):
    items = np.arange(n_levels).repeat(1 + np.arange(n_levels) % 3)
    schema, values = Schema.infer(category(items))
    assert len(schema.levels[0]) == n_kept
    assert_array_equal(values.arrays[0], read(schema, category(items)))
    assert_array_equal(values.arrays[0] > 0, np.isin(items, schema.levels[0]))


@pytest.mark.parametrize("fitted", [np.float16, np.float32, np.float64, object])
@pytest.mark.parametrize("given", [np.float16, np.float32, np.float64, object])
def test_fractions_match_across_float_widths(fitted, given, copies):
    levels = np.array([1 / 3, 0.7, 2.0, 41.3])
    schema, _ = Schema.infer(levels.astype(fitted)[:, None], [0])
    rows = np.array([*levels, 0.71, NAN] * copies).astype(given)[:, None]
    assert schema.read(rows, "Model", True).arrays[0].tolist() == [2, 3, 4, 5, 0, 1] * copies


def test_numbers_that_are_merely_close_do_not_match():
    schema, _ = Schema.infer([[0.1], [0.3], [0.3 + 1e-12], [2.0**24], [1.7e9 + 0.5]], [0])
    assert read(schema, [[0.1 + 1e-12], [2.0**24 + 1], [0.3]]).tolist() == [0, 0, 3]
    assert read(schema, [[1.7e9 + 1.5], [np.inf]]).tolist() == [0, 0]
    assert read(schema, np.float32([[0.3], [0.1]])).tolist() == [0, 2]  # 0.3 could be either


def test_a_union_takes_a_narrow_float_for_the_wide_one():
    parts = [np.float32([[0.1], [0.7]]), np.float64([[0.1], [0.2]])]
    joined, (narrow, _) = Schema.union([Schema.infer(part, [0])[0] for part in parts])
    assert joined.levels[0].tolist() == [0.1, 0.2, np.float32(0.7)]
    assert narrow[0].tolist() == [0, 1, 2, 4]


@pytest.mark.parametrize("chosen", [["b"], [1], [False, True], np.array([1]), pd.Index(["b"])])
def test_choosing_categories(chosen):
    X = pd.DataFrame({"a": pd.Categorical([20, 10]), "b": [9, 4]})
    schema, values = Schema.infer(X, chosen)
    assert schema.kinds == ("number", "category")
    assert_array_equal(values.arrays, [[20, 10], [3, 2]])


def test_categories_in_a_plain_array(copies):
    schema, values = Schema.infer(np.array([[0.5, 9], [1.5, NAN], [2.5, -4]] * copies), [1])
    assert values.arrays[1].tolist() == [3, 1, 2] * copies
    assert_array_equal(schema.read([[0, 9], [0, 5]], "Model").arrays[1], [3, 0])


@pytest.mark.parametrize(
    ("chosen", "message"),
    [
        (None, "'x' holds text but is not among"),
        (["y"], "names 'y'"),
        ([1], "index 1"),
        ([-1], "index -1"),
        ([True, False], "mask of length 2"),
        ([0.0], "must be"),
        ("x", "must be"),
    ],
)
def test_bad_choices(chosen, message):
    with pytest.raises(ValueError, match=message):
        Schema.infer(category(["a"]), chosen)


def test_too_many_levels(monkeypatch):
    monkeypatch.setattr(limits, "MAX_LEVELS", 2)
    Schema.infer(category([1, 2]))
    with pytest.raises(ValueError, match="'x' has 3 levels"):
        Schema.infer(category([1, 2, 3]))


def test_union_recodes_levels():
    schemas = [Schema.infer(category(list(items)))[0] for items in ("bd", "ab")]
    joined, (first, second) = Schema.union(schemas)
    assert joined.levels[0].tolist() == ["a", "b", "d"]
    assert (first[0].tolist(), second) == ([0, 1, 3, 4], {})


def test_union_does_not_round_levels():
    schemas = [Schema.infer(category(items))[0] for items in ([2**60 + 1], [0.5], [None])]
    joined, recodings = Schema.union(schemas)
    assert joined.levels[0].tolist() == [0.5, 2**60 + 1]
    assert recodings[0][0].tolist() == [0, 1, 3]


@pytest.mark.parametrize(
    ("first", "second", "message"),
    [
        (category(["a"]), category([1]), "'x' holds categories of text in one"),
        (category([1]), pd.DataFrame({"x": [1]}), "and numbers in another"),
        (category([1], [1, 2], True), category([1], [2, 1], True), "'x' is ordered"),
        (category([1]), pd.DataFrame({"y": [1]}), "only some have the column 'x'"),
        (pd.DataFrame({"a": [1], "b": [1]}), pd.DataFrame({"b": [1], "a": [1]}), "column 0 is 'a'"),
        (category([1]), [[1]], "another without"),
        ([[1]], [[1, 2]], "one has 1 and another 2"),
    ],
)
def test_union_conflicts(first, second, message):
    with pytest.raises(ValueError, match=message):
        Schema.union([Schema.infer(first)[0], Schema.infer(second)[0]])


def test_infer_like_an_earlier_schema():
    old, _ = Schema.infer(pd.DataFrame({"a": [1], "b": [2]}), [1])
    for X in (pd.DataFrame({"extra": [0], "b": [7], "a": [5]}), [[5, 7]]):
        new, values = Schema.infer(X, [1], like=old)
        assert_array_equal(values.arrays, [[5], [2]])
        assert Schema.union([old, new])[0].levels[1].tolist() == [2, 7]
