import contextlib
import copy
import json
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from fastforest._data import Schema, decode_values, encode_values

X = pd.DataFrame(
    {
        "number": [1.5, 2.5],
        7: ["é", "a"],
        ("pair", 1): pd.Categorical([30, 10], [30, 20, 10], ordered=True),
        "date": np.array([1, 2], "M8[s]"),
        "day": pd.Categorical(np.array([2, 1], "M8[s]")),
    }
)


def through_json(meta, arrays):
    assert all(array.dtype.kind in "biuf" for array in arrays.values())
    return json.loads(json.dumps(meta, allow_nan=False)), arrays


@pytest.mark.parametrize(
    "array",
    [
        np.array([True, False]),
        np.array([2**64 - 1], np.uint64),
        np.array([1.5], np.float32),
        np.array(["a", ""], "U7"),
        np.array(["", "a\0", "😀", "\ud800"], object),
        np.array([], object),
        np.array([10**30, 0.1], object),
        np.array([5], "M8[ns]"),
        np.array([5], "m8[D]"),
    ],
)
def test_values_round_trip(array):
    assert_array_equal(decode_values(*through_json(*encode_values(array))), array, strict=True)


def test_schema_round_trip():
    schema, _ = Schema.infer(X)
    stored = Schema.from_state(*through_json(*schema.to_state()))
    for loaded in (stored, pickle.loads(pickle.dumps(schema))):
        assert loaded.names == ("number", 7, ("pair", 1), "date", "day")
        assert loaded.kinds == ("number", "category", "ordered", "datetime", "category")
        want = [[1.5, 2.5], [3, 2], [0, 2], [1e6, 2e6], [3, 2]]
        assert_array_equal(loaded.read(X, "Model").arrays, want)


@pytest.mark.parametrize(
    ("key", "array", "message"),
    [
        ("kinds", np.array([9] * 5, np.uint8), "kind is unknown"),
        ("kinds", np.zeros(5, np.uint8), "disagree"),
        ("kinds", np.zeros(5), "not a 1-D array of uint8"),
        ("levels.1.text", np.frombuffer(b"ba", np.uint8), "not sorted"),
        ("levels.1.text", np.frombuffer(b"\xff\xff", np.uint8), "utf-8"),
        ("levels.1.ends", np.array([3, 2]), "do not fit"),
        ("levels.2.values", np.array([1, 1]), "repeat"),
        ("levels.4.values", np.array([-(2**63), 0]), "missing value"),
        ("levels.1.counts", np.ones(2, np.uint8), "counts disagree"),
        ("levels.1.counts", np.full(3, -1), "counts disagree"),
    ],
)
def test_damaged_arrays(key, array, message):
    meta, arrays = Schema.infer(X)[0].to_state()
    with pytest.raises(ValueError, match=message):
        Schema.from_state(meta, arrays | {key: array})


def damaged(meta):
    """Copies of `meta` with one entry, at any depth, replaced."""
    yield from (None, -1, 10**12, "O", "datetime64[xx]", [], {}, [{}], ["a"] * 5)
    if isinstance(meta, dict):
        for key, value in meta.items():
            yield from (copy.deepcopy(meta) | {key: each} for each in damaged(value))


def test_damaged_meta_is_a_value_error_or_harmless():
    for load, (meta, arrays) in (
        (Schema.from_state, Schema.infer(X)[0].to_state()),
        (decode_values, encode_values(np.array(["a"]))),
    ):
        for each in damaged(meta):
            with contextlib.suppress(ValueError):
                load(each, arrays)
        with pytest.raises(ValueError, match="is absent"):
            load(meta, {})
