import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from fastforest._data import MAX_COLUMNS, MAX_ROWS, Columns, Schema, n_rows, take_rows

X = np.array([[1.0, 0, 2], [0, 0, 3], [4, 5, 0]])


def dense(values):
    if isinstance(values, Columns):
        return np.stack(values.arrays, axis=1)
    return values.toarray() if sparse.issparse(values) else values


@pytest.mark.parametrize("dtype", "?bhiqBHIQfd")
def test_native_arrays_pass_through(dtype):
    given = X.astype(dtype)[::-1, ::2]
    schema, values = Schema.infer(given)
    assert values is given
    assert schema.read(given, "Model") is given
    assert (schema.names, schema.labels, schema.takes_plain_arrays) == (None, ("x0", "x1"), True)


def test_memory_maps_pass_through(tmp_path):
    np.save(tmp_path / "X.npy", X)
    mapped = np.load(tmp_path / "X.npy", mmap_mode="r")
    assert Schema.infer(mapped)[1] is mapped


@pytest.mark.parametrize(
    "given", [X.tolist(), *(X.astype(each) for each in ("e", "g", ">f8", ">i8", "O", "U5", "T"))]
)
def test_other_arrays_are_converted(given):
    schema, values = Schema.infer(given)
    for got in (dense(values), dense(schema.read(given, "Model"))):
        assert got.dtype in (np.float32, np.float64, np.int64)
        assert_array_equal(got, X)


@pytest.mark.parametrize("dtype", [int, float, object])
def test_masked_entries_are_missing(dtype):
    given = np.ma.masked_array(X.astype(dtype), X == 0)
    assert_array_equal(dense(Schema.infer(given)[1]), np.where(X == 0, np.nan, X))


@pytest.mark.parametrize("given", [np.array([[1, 2**60 + 1]]), [[0.5, 2**60 + 1]]])
def test_large_integers_get_residuals(given):
    values = Schema.infer(given)[1]
    assert values.arrays[1].tolist() == [2**60]
    assert {j: rest.tolist() for j, rest in values.residuals.items()} == {1: [1]}


def test_lists_keep_each_columns_type():
    schema, values = Schema.infer([[1.5, "b"], [np.nan, np.nan]])
    assert schema.kinds == ("number", "category")
    assert_array_equal(values.arrays, [[1.5, np.nan], [2, 1]])


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (X[0], "Reshape your data"),
        (None, "Expected a 2D array"),
        (X[:0], r"0 sample\(s\)"),
        (X[:, :0], r"0 feature\(s\) \(shape=\(3, 0\)\) while a minimum of 1 is required."),
        (X + 1j, "Complex data not supported"),
        (sparse.csr_array(X + 1j), "Complex data not supported"),
        (np.array([[1.0], [{}]]), "argument must be .* string.* number"),
        ([[10**400]], "too large for float64"),
        (np.array([[2**62]], "M8[s]"), "beyond 290,000 years"),
        (np.array([[1]], "m8[M]"), "Convert it to days"),
        (sparse.csr_array(np.array([[2**60 + 1]])), "would round"),
        (np.broadcast_to(0.0, (MAX_ROWS + 1, 1)), "limit is 1,073,741,824"),
        (np.broadcast_to(0.0, (1, MAX_COLUMNS + 1)), "limit is 16,777,216"),
    ],
)
def test_refused(given, message):
    with pytest.raises(ValueError, match=message):
        Schema.infer(given)


@pytest.mark.parametrize("make", [np.asarray, sparse.csr_array])
def test_wrong_width(make):
    with pytest.raises(ValueError, match="X has 2 features, but Model is expecting 3 features"):
        Schema.infer(X)[0].read(make(X[:, :2]), "Model")


@pytest.mark.parametrize("form", ["csr", "csc", "coo", "bsr", "lil", "dok", "dia"])
@pytest.mark.parametrize("dtype", [np.int8, np.int64, np.float32])
def test_sparse_formats(form, dtype):
    values = Schema.infer(sparse.csr_matrix(X.astype(dtype)).asformat(form))[1]
    assert values.format == ("csc" if form == "csc" else "csr")
    assert values.dtype in (np.float32, np.float64)
    assert_array_equal(values.toarray(), X)


def test_sparse_input_is_shared_or_tidied_in_a_copy():
    tidy = sparse.csr_array(X)
    assert np.shares_memory(Schema.infer(tidy)[1].data, tidy.data)
    untidy = sparse.csr_array(([1.0, 2, 4], [2, 0, 2], [0, 3]), shape=(1, 3))
    untidy.has_canonical_format = True
    values = Schema.infer(untidy)[1]
    assert (values.indices.tolist(), values.data.tolist()) == ([0, 2], [2, 5])
    assert (untidy.indices.tolist(), untidy.data.tolist()) == ([2, 0, 2], [1, 2, 4])


@pytest.mark.parametrize(
    ("part", "value"), [("indices", 3), ("indices", -1), ("indptr", 4), ("indptr", -1)]
)
def test_malformed_sparse_input(part, value):
    given = sparse.csr_array(X)
    getattr(given, part)[1] = value
    with pytest.raises(ValueError, match="malformed"):
        Schema.infer(given)


def test_sparse_input_has_no_categories():
    with pytest.raises(ValueError, match="cannot be used with sparse"):
        Schema.infer(sparse.csr_array(X), [0])
    with pytest.raises(ValueError, match="column 'x1', which sparse X cannot hold"):
        Schema.infer(X, [1])[0].read(sparse.csr_array(X), "Model")


@pytest.mark.parametrize("rows", [slice(0, 3, 2), np.array([2, 0, 2])])
def test_take_rows(rows):
    columns = Columns(list(X.T), {1: np.arange(3.0)})
    for values in (X, columns, sparse.csr_array(X), sparse.csc_array(X)):
        taken = take_rows(values, rows)
        assert n_rows(taken) == len(X[rows])
        assert_array_equal(dense(taken), X[rows])
        assert not sparse.issparse(taken) or taken.has_canonical_format
    residual = take_rows(columns, rows).residuals[1]
    assert residual.flags.c_contiguous
    assert_array_equal(residual, np.arange(3)[rows])
