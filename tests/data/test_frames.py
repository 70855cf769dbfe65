import datetime as dt
import subprocess
import sys
from decimal import Decimal
from zoneinfo import ZoneInfo

import narwhals as nw
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

from fastforest._data import Columns, Schema

NAN = np.nan
DAY = 86_400e6


def pairs(X):
    """The (value, residual) pairs of a frame's first column, the same at fit and predict."""
    schema, fitted = Schema.infer(X)
    columns = [
        Columns(list(values.T), {}) if isinstance(values, np.ndarray) else values
        for values in (fitted, schema.read(X, "Model"))
    ]
    results = [np.c_[each.arrays[0], each.residuals.get(0, np.zeros(len(X)))] for each in columns]
    assert_array_equal(*results)
    return results[0]


@pytest.mark.parametrize(
    ("items", "dtype", "kind", "want"),
    [
        ([1.5, -np.inf], pa.float32(), "number", [1.5, -np.inf]),
        ([2**24 + 1, -3], pa.int32(), "number", [2**24 + 1, -3]),
        ([2**53, 0], pa.int64(), "number", [2**53, 0]),
        ([True, False], pa.bool_(), "number", [1, 0]),
        ([Decimal("0.30"), Decimal("-1.15")], pa.decimal128(9, 2), "number", [0.3, -1.15]),
        ([dt.date(1970, 1, 3), dt.date(1969, 12, 31)], pa.date32(), "datetime", [2 * DAY, -DAY]),
        ([86_400, -1], pa.timestamp("s"), "datetime", [DAY, -1e6]),
        ([5, 0], pa.timestamp("ms", "Asia/Tokyo"), "datetime", [5000, 0]),
        ([7000, -1000], pa.timestamp("ns"), "datetime", [7, -1]),
        ([3, -2], pa.duration("ms"), "duration", [3000, -2000]),
        ([dt.time(12), dt.time(0, 0, 1)], pa.time64("us"), "duration", [DAY / 2, 1e6]),
    ],
)
def test_ordered_types_with_gaps(frame, copies, items, dtype, kind, want):
    X = frame(x=pa.array([*items, None] * copies, dtype), other=[0] * 3 * copies)
    assert Schema.infer(X)[0].kinds[0] == kind
    assert Schema.infer(X)[1].residuals == {}
    assert_array_equal(pairs(X)[:, 0], [*want, NAN] * copies)


@pytest.mark.parametrize(
    ("items", "dtype"),
    [
        ([-(2**63), -(2**53) - 1, -1, 2**53 + 1, 2**63 - 2, 2**63 - 1], pa.int64()),
        ([0, 2**63 + 1, 2**64 - 2, 2**64 - 1], pa.uint64()),
        ([3, 10**25, 10**25 + 1], pa.decimal128(38, 0)),
    ],
)
def test_large_integers_are_exact(frame, items, dtype):
    got = pairs(frame(x=pa.array([*items, None], dtype)))
    assert got[:-1].tolist() == [[float(item), item - int(float(item))] for item in items]
    assert_array_equal(got[-1], [NAN, 0])


@pytest.mark.parametrize("start", [-(2**63) + 10**6, -1500, 1_700_000_000 * 10**9, 2**63 - 10**6])
def test_nanoseconds_keep_their_order_and_their_pair(start):
    times = (start + np.arange(3000)).view("M8[ns]")
    got = pairs(pd.DataFrame({"x": times}))
    assert sorted(set(map(tuple, got))) == list(map(tuple, got))
    for row in (0, 1, 500, 808, 1000):
        assert_array_equal(pairs(pl.DataFrame({"x": times[row : row + 1]}))[0], got[row])


def test_timestamp_objects_keep_nanoseconds():
    X = pd.DataFrame({"x": pd.to_datetime([10**18 + 1, None], utc=True)})
    assert_array_equal(pairs(X.astype(object)), [[1e15, 0.001], [NAN, 0]])


def test_far_dates_in_microseconds(frame):
    ticks = 250_000_000_000_000_000
    got = pairs(frame(x=pa.array([ticks, ticks + 1], pa.timestamp("us"))))
    assert got.tolist() == [[ticks, 0], [ticks, 1]]


def test_one_instant_in_two_zones():
    noon = dt.datetime(1970, 1, 1, 12, tzinfo=dt.UTC)
    X = pd.DataFrame({"x": [noon, noon.astimezone(ZoneInfo("Asia/Tokyo"))]}, dtype=object)
    assert pairs(X)[:, 0].tolist() == [DAY / 2] * 2


def test_periods_are_their_start():
    X = pd.DataFrame({"x": pd.PeriodIndex(["1970-02", None], freq="M")})
    assert_array_equal(pairs(X)[:, 0], [31 * DAY, NAN])


def test_every_missing_marker():
    markers = [None, NAN, pd.NA, pd.NaT, np.datetime64("NaT", "s"), Decimal("NaN")]
    for present, want in ((4, [4] + [NAN] * 6), ("a", [2] + [1] * 6)):
        X = pd.DataFrame({"x": pd.Series([present, *markers], dtype=object)})
        assert_array_equal(pairs(X)[:, 0], want)


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame, pa.table])
def test_numeric_columns_are_not_copied(make):
    X = make({"a": np.arange(100.0), "b": np.arange(100)})
    for name, array in zip("ab", Schema.infer(X)[1].arrays, strict=True):
        assert np.shares_memory(array, X[name].to_numpy())


def test_a_frame_that_is_one_array_stays_one():
    matrix = np.arange(6.0).reshape(3, 2)
    X = pd.DataFrame(matrix, columns=["a", "b"], copy=False)
    schema, values = Schema.infer(X)
    assert np.shares_memory(values, matrix)
    assert_array_equal(schema.read(X[["b", "a"]], "Model").arrays, matrix.T)


def test_columns_match_by_name(frame):
    schema, _ = Schema.infer(pd.DataFrame({"a": [1.0], "b": ["x"]}))
    values = schema.read(frame(extra=[[1]], b=["x"], a=[5]), "Model")
    assert_array_equal(values.arrays, [[5], [2]])
    assert schema.feature_names.tolist() == ["a", "b"]
    assert not schema.takes_plain_arrays
    with pytest.raises(ValueError, match="yet now missing:\n- b\n"):
        schema.read(frame(a=[5]), "Model")


def test_integer_names_match_by_name():
    schema, _ = Schema.infer(pd.DataFrame([[1.0, 2.0]]))
    assert (schema.names, schema.labels, schema.feature_names) == ((0, 1), ("0", "1"), None)
    assert_array_equal(schema.read(pd.DataFrame({1: [8], 0: [7]}), "Model").arrays, [[7], [8]])


def test_frames_and_arrays_stand_in_for_each_other():
    X = pd.DataFrame({"a": [1.5, 2.5], "b": ["y", "x"]})
    for fitted, given in ((X, X.to_numpy()), (X.to_numpy(), X)):
        values = Schema.infer(fitted)[0].read(given, "Model")
        assert_array_equal(values.arrays, [[1.5, 2.5], [3, 2]])


def test_duplicated_names_matter_only_if_needed():
    X = pd.DataFrame([[1, 2, 3]], columns=["a", "b", "b"])
    with pytest.raises(ValueError, match="2 columns named 'b'"):
        Schema.infer(X)
    with pytest.raises(ValueError, match="2 columns named 'b'"):
        Schema.infer(pd.DataFrame({"b": [1]}))[0].read(X, "Model")
    assert_array_equal(Schema.infer(X[["a"]])[0].read(X, "Model").arrays, [[1]])


@pytest.mark.parametrize(
    ("before", "after"),
    [(1, "1"), ("1", 1), (dt.date(2020, 1, 1), 1), (dt.timedelta(1), dt.date(2020, 1, 1))],
)
def test_changed_kind(frame, copies, before, after):
    schema, _ = Schema.infer(frame(x=[before]))
    with pytest.raises(ValueError, match=r"Column 'x' holds .* when the model was fitted"):
        schema.read(frame(x=[after, after] * copies), "Model")


def test_a_column_of_gaps_fits_any_kind(frame):
    schema, _ = Schema.infer(frame(a=["x"], b=[dt.date(2020, 1, 1)], c=[1.0]))
    values = schema.read(frame(a=[NAN], b=[None], c=pa.array([None], pa.string())), "Model")
    assert_array_equal(values.arrays, [[1], [NAN], [NAN]])


@pytest.mark.parametrize("items", [[[1], [2]], [{"a": 1}] * 2, [b"a", b"b"]])
def test_unusable_types(frame, items):
    with pytest.raises(TypeError, match="Column 'bad' holds"):
        Schema.infer(frame(good=[1, 2], bad=items))


@pytest.mark.parametrize("items", [["a", 1], ["a", [1]], [1, dt.date(2020, 1, 1)]])
def test_mixed_objects(items):
    with pytest.raises(ValueError, match="Column 'x' holds a mix of"):
        Schema.infer(pd.DataFrame({"x": items}))


def test_other_containers():
    X = pl.DataFrame({"x": ["b", "a"]})
    for given in (nw.from_native(X), X.to_arrow().to_batches()[0]):
        assert pairs(given)[:, 0].tolist() == [3, 2]
    with pytest.raises(TypeError, match="collect"):
        Schema.infer(X.lazy())


@pytest.mark.parametrize(
    ("library", "build"), [("pandas", "DataFrame"), ("polars", "DataFrame"), ("pyarrow", "table")]
)
def test_each_library_works_alone(library, build):
    script = f"""
import sys
class Block:
    def find_spec(self, name, path, target=None):
        if name in {{"pandas", "polars", "pyarrow"}} - {{"{library}"}}:
            raise ModuleNotFoundError(name)
sys.meta_path.insert(0, Block())
from datetime import date
from fastforest._data import Schema
import {library}
X = {library}.{build}({{"a": ["y", None, "x"] * 40, "b": [date(1970, 1, 2)] * 120}})
codes, days = Schema.infer(X)[0].read(X, "Model").arrays
assert codes.tolist() == [3, 1, 2] * 40 and days[0] == {DAY}
"""
    subprocess.run([sys.executable, "-c", script], check=True)
