import datetime
import pickle
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

from fastforest import ForestImputer, RandomForestClassifier

LIBRARIES = {
    "pandas": lambda frame: frame,
    "polars": pl.from_pandas,
    "pyarrow": lambda frame: pa.Table.from_pandas(frame, preserve_index=False),
}


def imputer(**parameters):
    return ForestImputer(15, random_state=0, **parameters)


def as_pandas(table):
    if isinstance(table, pl.DataFrame):
        # Arrow's dates stay dates, but pyarrow 21 cannot hand pandas polars's unsigned codes.
        table = table.cast({pl.Categorical: pl.String, pl.Enum: pl.String}).to_arrow()
    return table if isinstance(table, pd.DataFrame) else table.to_pandas()


def mixed_frame(n_rows=400):
    """Every column follows from one hidden number."""
    step = np.random.default_rng(0).integers(8, size=n_rows)
    days = pd.Timestamp("2024-03-28") + pd.to_timedelta(step, "D")
    return pd.DataFrame(
        {
            "size": (step + np.random.default_rng(1).normal(0, 0.01, n_rows)).astype(np.float32),
            "flag": (step > 3) * 1.0,
            "yes": pd.array(step % 2 == 0, "boolean"),
            "count": pd.array(step * 10 + 2**60, "Int64"),
            "word": np.array(list("abcdefgh"))[step],
            "kind": pd.Categorical(np.array(list("xyz"))[step % 3]),
            "grade": pd.Categorical.from_codes(step // 2, list("dcba"), ordered=True),
            "when": days.tz_localize("Europe/Paris"),
            "day": days.date,
            "wait": pd.to_timedelta(step, "h"),
            "price": [Decimal(int(each)) / 4 for each in step],
        }
    ).set_axis(np.arange(n_rows)[::-1])


def with_gaps(frame, share=0.1):
    return frame.mask(np.random.default_rng(2).random(frame.shape) < share)


@parametrize_with_checks([ForestImputer(5)])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("library", LIBRARIES)
def test_a_mixed_frame_gets_its_own_values_and_types_back(library):
    truth = mixed_frame()
    gappy = with_gaps(truth)
    table = LIBRARIES[library](gappy)
    filled = imputer().fit_transform(table)
    assert type(filled) is type(table)
    if library == "pandas":
        assert filled.dtypes.equals(table.dtypes)
        assert filled.index.equals(table.index)
        assert table.isna().any().all()
    else:
        assert filled.schema == table.schema
    filled = as_pandas(filled).set_axis(truth.index)
    assert np.abs(filled["size"] - truth["size"]).mean() < 0.01
    for name in truth.columns[1:]:
        is_right = filled[name].astype(object) == truth[name].astype(object)
        assert is_right[gappy[name].notna()].all()
        assert is_right[gappy[name].isna()].mean() > 0.85, name


@pytest.mark.parametrize("fitted_on", LIBRARIES)
@pytest.mark.parametrize("library", LIBRARIES)
def test_a_single_row_is_filled_in_columns_that_had_no_gap(library, fitted_on):
    truth = mixed_frame()
    model = pickle.loads(pickle.dumps(imputer().fit(LIBRARIES[fitted_on](truth))))
    for name in truth.columns[1:]:
        row = LIBRARIES[library](truth.iloc[[5]].assign(**{name: None}))
        assert as_pandas(model.transform(row))[name].tolist() == [truth[name].iloc[5]]


@pytest.mark.parametrize("dtype", [np.float32, np.float64, object])
def test_an_array_keeps_its_dtype_and_gets_no_fractions_where_it_had_none(dtype):
    rng = np.random.default_rng(0)
    X = np.c_[rng.normal(size=300), rng.integers(2, size=300), rng.integers(5, size=300) * 10]
    X = np.where(rng.random(X.shape) < 0.2, np.nan, X).astype(dtype)
    filled = imputer().fit_transform(X)
    assert filled.dtype == dtype
    assert set(filled[:, 1]) == {0, 1}
    assert set(filled[:, 2]) <= {0, 10, 20, 30, 40}
    assert not set(filled[X[:, 0] != X[:, 0], 0]) <= set(X[:, 0])
    assert_array_equal(filled[X == X], X[X == X])


def test_lists_masked_arrays_and_coded_categories():
    rows = [["a", 1.5], ["b", 7.25], ["c", 9.5]] * 20
    assert imputer().fit(rows).transform([[None, 7.25]]).tolist() == [["b", 7.25]]
    X = np.c_[np.arange(90) % 3, np.arange(90) % 3 * 2]
    masked = np.ma.array(X, mask=np.arange(180).reshape(90, 2) % 31 == 0)
    assert_array_equal(imputer(categorical_features=[0]).fit_transform(masked), X)


def test_new_rows_are_filled_nearly_as_well_as_they_can_be():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1500, 1)) + 0.3 * rng.normal(size=(1500, 5))
    gappy = np.where(rng.random(X.shape) < 0.25, np.nan, X)
    model = ForestImputer(40, random_state=0).fit(gappy[:1000])
    filled = model.transform(gappy[1000:])
    errors = (filled - X[1000:])[np.isnan(gappy[1000:])]
    assert errors.std() < 0.42  # 0.35 is the least possible, and the mean gives 1.04
    assert_array_equal(
        np.vstack([model.transform(row[None]) for row in gappy[1000:1050]]), filled[:50]
    )
    other = ForestImputer(40, random_state=0, n_jobs=3).fit(gappy[:1000])
    assert_array_equal(other.transform(gappy[1000:]), filled)


def test_the_target_does_not_leak():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(600, 4)), rng.integers(2, size=600)
    X[rng.random(X.shape) < 0.4] = np.nan
    filled = imputer().fit_transform(X, y)
    assert_array_equal(filled, imputer().fit_transform(X))
    model = RandomForestClassifier(30, random_state=0)
    assert cross_val_score(model, filled, y).mean() < 0.56
    assert cross_val_score(make_pipeline(imputer(), model), X, y, cv=2).mean() < 0.56


def test_new_levels_and_identifiers_stay_as_they_are_and_do_no_harm():
    truth = mixed_frame()[["size", "word", "grade", "flag"]]
    truth["id"] = [f"person {row}" for row in range(400)]
    model = imputer().fit(truth)
    assert b"person 399" not in pickle.dumps(model)
    new = truth.iloc[:50].assign(word="new", grade="newer", flag=np.nan, further=1)
    with pytest.warns(UserWarning, match="Column '(word|grade)'"):
        filled = model.transform(new[new.columns[::-1]])
    pd.testing.assert_frame_equal(filled, new[truth.columns].assign(flag=filled["flag"]))
    assert np.mean(filled["flag"] == truth["flag"].iloc[:50]) > 0.9


def test_columns_that_are_alike_and_missing_together_follow_the_one_that_is_left():
    X = np.random.default_rng(0).normal(size=(600, 1)) + np.zeros(5)
    errors = imputer().fit(X).transform(X * [1, np.nan, np.nan, np.nan, np.nan]) - X
    assert errors.std() < 0.5


@pytest.mark.filterwarnings("error")
def test_a_site_that_never_measured_a_column_raises_no_warning():
    X = pd.DataFrame({"site": list("abc") * 100, "dose": [1.5, 2.5, np.nan] * 100})
    assert imputer().fit_transform(X)["dose"].between(1.5, 2.5).all()


@pytest.mark.parametrize("library", LIBRARIES)
def test_a_batch_whose_types_cannot_hold_the_fillings_is_widened(library):
    truth = pd.DataFrame({"size": [0.5, 1.0, 2.5] * 30, "kind": list("abc") * 30})
    truth["code"] = truth["kind"]
    new = pd.DataFrame(
        {
            "size": pd.array([1, None, 1], "Int64"),
            "kind": pd.Categorical(["b", "c", None]),
            "code": ["b", "c", "b"],
        }
    )
    model = imputer().fit(truth)
    filled = as_pandas(model.transform(LIBRARIES[library](new)))
    assert filled["size"].tolist() == [1, 2.5, 1]
    new = new.assign(size=[1, 1, 0.5], code=["b", "b", "a"])
    assert as_pandas(model.transform(LIBRARIES[library](new)))["kind"].tolist() == ["b", "c", "a"]


def test_columns_with_nothing_to_learn():
    X = np.array([[1.5, np.nan, 7, np.inf], [np.nan, np.nan, 7, 1], [2.5, np.nan, np.nan, np.nan]])
    with pytest.warns(UserWarning, match=r"\['x1'\] have no value"):
        filled = imputer().fit_transform(X)
    assert_array_equal(filled, [[1.5, np.nan, 7, np.inf], [1.5, np.nan, 7, 1], [2.5, np.nan, 7, 1]])
    days = pl.DataFrame({"day": [datetime.date(2020, 1, 1), None]})
    assert imputer().fit_transform(days)["day"].to_list() == [datetime.date(2020, 1, 1)] * 2


def test_a_level_too_rare_to_be_a_filling_still_predicts(monkeypatch):
    monkeypatch.setattr("fastforest._imputation.columns.MOST_CLASSES", 2)
    X = pd.DataFrame({"town": list("aaabbc") * 9, "rent": [1.5, 1.5, 1.5, 2.5, 2.5, 9.5] * 9})
    filled = imputer().fit(X).transform(pd.DataFrame({"town": ["c", None], "rent": [None, 9.5]}))
    assert filled.to_numpy().tolist() == [["c", 9.5], ["b", 9.5]]


def test_skipped_columns_get_their_median():
    X = np.c_[np.arange(101.0), np.arange(101.0)]
    assert imputer(skip_complete=True).fit(X).transform([[np.nan, 99]])[0, 0] == 50
    assert imputer().fit(X).transform([[np.nan, 99]])[0, 0] > 95


def test_a_refused_fit_leaves_the_imputer_as_it_was():
    X = np.c_[np.arange(30.0), np.arange(30.0)]
    model = imputer().fit(X)
    with pytest.raises(TypeError, match="sparse"):
        model.fit(sparse.csr_array(X))
    with pytest.raises(ValueError, match="'max_iter' parameter of ForestImputer"):
        model.set_params(max_iter=0).fit(X[:, :1])
    assert model.transform([[np.nan, 29]])[0, 0] > 25


def test_the_index_and_numbered_columns_survive():
    X = pd.DataFrame({7: [1.0, 1.0, np.nan, 9.0, 9.0] * 9, 3: [0, 0, 0, 1, 1] * 9}, [5, 5, 2] * 15)
    pd.testing.assert_frame_equal(imputer().fit_transform(X), X.fillna(1.0))


def test_the_page_runs():
    page = (Path(__file__).parents[2] / "docs" / "imputation.md").read_text(encoding="utf-8")
    names = {}
    exec(page.split("```python")[1].split("```")[0], names)
    assert names["filled"].notna().all(axis=None)
    assert names["new"]["town"].tolist() == ["Rye"]
