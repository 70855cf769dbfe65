import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.exceptions import DataConversionWarning
from sklearn.utils.class_weight import compute_sample_weight

from fastforest._data import class_weights, read_groups, read_labels, read_targets, read_weights


@pytest.mark.parametrize(
    "classes",
    [
        np.array([-128, 127], np.int8),
        np.array([-(2**63), 2**63 - 1]),
        np.array([2**64 - 2, 2**64 - 1], np.uint64),
        np.array([False, True]),
        np.array([-1, 3], np.float16),
        np.array([-1e300, 1e300]),
        np.array(["nan", "é"]),
        np.array(["a", "b"], object),
        np.array([1, 10**30], object),
        np.array([1, 2], "M8[D]"),
    ],
)
def test_labels_come_back_as_given(classes, copies):
    want = [1, 0, 1] * copies
    (got,), codes = read_labels(classes[want], len(want))
    assert_array_equal(got, classes, strict=True)
    assert_array_equal(codes, np.array(want, np.int32)[:, None], strict=True)


def test_labels_across_blocks():
    y = np.repeat([9, 2, 5], 50_000)
    for scale in (1, 10**12):
        (classes,), codes = read_labels(y * scale, len(y))
        assert classes.tolist() == [2 * scale, 5 * scale, 9 * scale]
        assert_array_equal(codes[:, 0], np.repeat([2, 0, 1], 50_000))


def test_frames_and_series(frame):
    y = frame(a=["y", "x", "y"], b=[5, 5, 7], c=[0.5, 1.0, 2.0], gap=[1, None, 1])
    classes, codes = read_labels(frame(a=["y", "x", "y"], b=[5, 5, 7]), 3)
    assert [each.tolist() for each in classes] == [["x", "y"], [5, 7]]
    assert codes.tolist() == [[1, 0], [0, 0], [1, 1]]
    assert codes.flags.c_contiguous
    assert read_labels(y["a"], 3)[1].tolist() == [[1], [0], [1]]
    assert read_groups(y["a"], 3).tolist() == [1, 0, 1]
    assert read_targets(y["b"], 3).tolist() == [[5], [5], [7]]
    assert read_targets(frame(a=[1, 2], b=[0.5, 0]), 2).tolist() == [[1, 0.5], [2, 0]]
    assert read_weights(y["c"], 3).tolist() == [0.5, 1, 2]
    for reader in (read_labels, read_targets, read_groups, read_weights):
        with pytest.raises(ValueError, match=r"contains NaN.* row 1"):
            reader(y["gap"], 3)


def test_categorical_labels_are_the_observed_values():
    y = pd.Categorical(["c", "a"], ["c", "b", "a"], ordered=True)
    for given in (y, pd.Series(y)):
        assert read_labels(given, 2)[0][0].tolist() == ["a", "c"]


@pytest.mark.parametrize("reader", [read_labels, read_targets])
@pytest.mark.parametrize(
    ("y", "message"),
    [
        (None, "requires y to be passed, but the target y is None"),
        ([1], "inconsistent numbers of samples"),
        (1, "y should be a 1d array"),
        ([1, np.nan], "Input y contains NaN"),
        ([1, np.inf], "Input y contains infinity"),
        ([1, 1j], "Complex data not supported"),
        ([1, "a"], "a mix of int and str"),
        (sparse.csr_array(np.eye(2)), "sparse multilabel-indicator for y is not supported."),
    ],
)
def test_bad_y(reader, y, message):
    with pytest.raises(ValueError, match=message):
        reader(y, 2)


def test_bad_labels():
    with pytest.raises(ValueError, match="Unknown label type: continuous"):
        read_labels([1, 0.5], 2)
    with pytest.raises(ValueError, match="contains NaN"):
        read_labels(["a", np.nan], 2)
    with pytest.raises(ValueError, match="limit over all outputs is 65,535"):
        read_labels(np.arange(2**16).reshape(-1, 2), 2**15)
    with pytest.warns(UserWarning, match="number of unique classes"):
        read_labels(np.arange(30), 30)


def test_bad_targets():
    with pytest.raises(ValueError, match="too large"):
        read_targets([0, -1e301], 2)
    with pytest.raises(ValueError, match="y must hold numbers, not text"):
        read_targets(["a", "b"], 2)


@pytest.mark.parametrize("reader", [read_labels, read_targets])
@pytest.mark.filterwarnings("error")
def test_column_vector_warns(reader):
    with pytest.warns(DataConversionWarning, match="A column-vector y was passed"):
        reader([[0], [1]], 2)
    reader([[0], [1]], 2, warn_on_column=False)


def test_targets_are_copied_only_if_need_be():
    y = np.arange(6.0).reshape(3, 2)
    assert np.shares_memory(read_targets(y, 3), y)
    assert read_targets(y.T, 2).flags.c_contiguous


def test_absent_and_scalar_weights():
    assert read_weights(None, 2) is read_groups(None, 2) is None
    assert_array_equal(read_weights(3, 2), np.array([3.0, 3.0]), strict=True)


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        ([1, np.inf], "infinity"),
        ([1, -1], "Negative values"),
        ([0, 0], "weight.*zero"),
        ([1], r"expected \(2,\)"),
        (np.ones((2, 2)), r"expected \(2,\)"),
    ],
)
def test_bad_weights(weights, message):
    with pytest.raises(ValueError, match=message):
        read_weights(weights, 2)


def factors(class_weight, y, sample_weight=None):
    return class_weights(class_weight, *read_labels(y, len(y)), sample_weight)


@pytest.mark.parametrize(
    ("class_weight", "y"),
    [
        ("balanced", [0, 0, 0, 1]),
        ("balanced", [[0, 1], [0, 2], [1, 2], [0, 3]]),
        ({"a": 3}, ["a", "b"]),
        ({0: 2, 1: 0, 9: 5}, [0.0, 1.0]),
        ([{0: 2, 1: 3}, {1: 5, 2: 7}], [[0, 1], [1, 2]]),
    ],
)
def test_class_weights_agree_with_scikit_learn(class_weight, y):
    assert_allclose(factors(class_weight, y), compute_sample_weight(class_weight, y))


def test_balance_counts_sample_weights():
    assert_allclose(factors("balanced", [0, 0, 1], np.array([1, 1, 6]) * 2.5e307), [2, 2, 2 / 3])
    assert_allclose(factors("balanced", [0, 1], np.array([1.0, 0])), [0.5, 0])


@pytest.mark.parametrize(
    ("class_weight", "y", "message"),
    [
        ({"0": 2}, [0, 1], "not in class_weight"),
        ({0: -1}, [0, 1], "gives 0 the weight -1"),
        ({0: 0, 1: 0}, [0, 1], "weight zero"),
        ("even", [0, 1], "must be 'balanced'"),
        ({0: 1}, [[0, 1], [1, 0]], "list of dicts"),
        ([{0: 1e200}] * 2, [[0, 0], [1, 1]], "overflow"),
    ],
)
def test_bad_class_weights(class_weight, y, message):
    with pytest.raises(ValueError, match=message):
        factors(class_weight, y)
