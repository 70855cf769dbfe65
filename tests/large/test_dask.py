import contextlib
import os
import signal

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

import fastforest
from fastforest import ExtraTreesRegressor, RandomForestClassifier, RandomForestRegressor
from fastforest._core.training import train
from fastforest.dask import _collections, fit, predict, predict_proba

pytestmark = pytest.mark.xdist_group("dask")


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50}
    with (
        # A busy machine may take longer than the default to restart a killed worker.
        dask.config.set({"distributed.deploy.lost-worker-timeout": "10m"}),
        LocalCluster(n_workers=2, threads_per_worker=2, processes=True, **options) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


def after_first_tree(monkeypatch, action):
    actions = [action]

    def progress_bar(*_):
        return contextlib.nullcontext(lambda: actions and actions.pop()())

    monkeypatch.setattr(train, "progress_bar", progress_bar)
    return actions


def test_data_in_memory_gives_the_local_forest(client, table, assert_same_forest):
    X, y = table
    weights, groups = np.arange(len(y)) % 3, np.arange(len(y)) % 90
    model = RandomForestClassifier(30, oob_score=True, class_weight="balanced", random_state=0)
    assert fit(model, X, y, weights, groups, client=client) is model
    assert_same_forest(model, clone(model).fit(X, y, weights, groups), X)


def test_all_workers_grow_trees(client, numbers):
    def count_tasks(dask_worker):
        return dask_worker.state.executed_count

    before = client.run(count_tasks)
    fit(RandomForestClassifier(40), *numbers, client=client)
    assert all(count > before[worker] for worker, count in client.run(count_tasks).items())


def test_a_quantile_forest_fits_on_data_in_memory_only(client, numbers):
    X, y = numbers
    model = fit(fastforest.QuantileForestRegressor(30, random_state=0), X, y, client=client)
    expected = clone(model).fit(X, y).predict_quantiles(X[:50], [0.1, 0.9])
    np.testing.assert_array_equal(model.predict_quantiles(X[:50], [0.1, 0.9]), expected)
    lazy = predict(model, da.from_array(X))
    np.testing.assert_array_equal(client.compute(lazy, sync=True), model.predict(X))
    with pytest.raises(ValueError, match="QuantileForestRegressor cannot"):
        fit(model, da.from_array(X), y, client=client)


@pytest.mark.parametrize("y_chunks", [(700, 0, 1300, 1000), (1, 999, 1500, 500), 450, None])
@pytest.mark.parametrize("sizes_known", [True, False])
def test_sorted_partitions_give_the_local_forest(
    client, numbers, assert_same_forest, y_chunks, sizes_known
):
    def spread(array, chunks):
        lazy = da.from_array(array, chunks=chunks)
        return lazy if sizes_known else lazy[da.ones(len(array), dtype=bool, chunks=chunks[:1])]

    X, y = numbers
    lazy_y = y if y_chunks is None else spread(y, (y_chunks,))
    model = RandomForestClassifier(5, max_samples=300, random_state=0)
    fit(model, spread(X, ((700, 0, 1300, 1000), 4)), lazy_y, client=client)
    assert_same_forest(model, clone(model).fit(X, y), X)


def test_frames_in_several_rounds(client, table, assert_same_forest, monkeypatch):
    monkeypatch.setattr(_collections, "SMALL_GROUP_BYTES", 1)
    X, y = table
    whole = X.assign(
        row=X.index, label=y, weight=np.arange(len(y)) % 3, group=np.arange(len(y)) % 400
    )
    lazy = dd.from_pandas(whole, npartitions=5)
    lazy, whole = (each[(each["row"] < 400) | (each["row"] >= 800)] for each in (lazy, whole))
    model = RandomForestClassifier(
        9, max_samples=100, class_weight="balanced", oob_score=True, random_state=0
    )
    columns = list(X.columns)
    labels = lazy["label"].repartition(npartitions=2)
    fit(model, lazy[columns], labels, lazy["weight"], lazy["group"], client=client)
    expected = clone(model).fit(whole[columns], whole["label"], whole["weight"], whole["group"])
    assert_same_forest(model, expected, X)


def test_default_max_samples_is_capped(client, numbers, assert_same_forest, monkeypatch):
    X, y = numbers
    lazy = da.from_array(X, chunks=(1000, 6)), da.from_array(y, chunks=1000)
    model = RandomForestRegressor(2, random_state=0)
    assert_same_forest(fit(model, *lazy, client=client), clone(model).fit(X, y), X)
    monkeypatch.setattr(_collections, "DEFAULT_DRAWS", 500)
    with pytest.warns(UserWarning, match="draws 500 of the 3,000 rows"):
        fit(model, *lazy, client=client)
    assert_same_forest(model, clone(model).set_params(max_samples=500).fit(X, y), X)


def test_bad_input_is_named(client, numbers):
    X, y = da.from_array(numbers[0], chunks=(1000, 6)), numbers[1]
    model = RandomForestRegressor(2)
    with pytest.raises(ValueError, match="X has 3,000 rows and y has 2,999"):
        fit(model, X, y[1:], client=client)
    with pytest.raises(ValueError, match="y contains NaN"):
        fit(model, X, X[:, 0], client=client)
    with pytest.raises(ValueError, match="bootstrap=False"):
        fit(ExtraTreesRegressor(), X, y, client=client)
    with pytest.raises(NotFittedError):
        predict(model, X)


def test_predictions_are_lazy_and_follow_the_partitions(client, table):
    X, y = table
    model = RandomForestClassifier(5, random_state=0).fit(X, y)
    X = X.assign(row=X.index)
    lazy, X = (each[each["row"] >= 600] for each in (dd.from_pandas(X, npartitions=4), X))
    labels, shares = predict(model, lazy), predict_proba(model, lazy)
    expected = model.predict(X), model.predict_proba(X)
    with pytest.raises(ValueError, match="town"):
        predict(model, lazy.drop(columns="town"))
    model.fit(X, X["size"] > 2)
    assert (labels.npartitions, shares.shape[1]) == (4, 3)
    for result, wanted in zip((labels, shares), expected, strict=True):
        np.testing.assert_array_equal(client.compute(result, sync=True), wanted)
    column = lazy.assign(guess=labels)["guess"].compute(scheduler="sync")
    pd.testing.assert_series_equal(
        column, pd.Series(expected[0], X.index), check_dtype=False, check_names=False
    )


@pytest.fixture
def files(tmp_path):
    """A table in six Parquet files, wide enough for Dask to read two columns in fewer parts."""
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.normal(size=(900, 6)), columns=list("abcdef"))
    table = table.assign(key=np.arange(900) % 7, label=np.where(table.a > table.b, "yes", "no"))
    dd.from_pandas(table, npartitions=6).to_parquet(tmp_path, write_index=False)
    return table, dd.read_parquet(tmp_path)


@pytest.mark.parametrize("join", [None, "broadcast", "shuffle"])
def test_predictions_can_be_assigned_to_their_table(client, files, join):
    whole, table = files
    model = RandomForestClassifier(5, random_state=0).fit(whole[["a", "b"]], whole.label)
    if join is not None:
        other = dd.from_pandas(pd.DataFrame({"key": range(7), "more": range(7)}), npartitions=2)
        table = table.merge(other, on="key", broadcast=join == "broadcast")
    X = table[["a", "b"]]
    table["guess"] = predict(model, X)
    table["share"] = predict_proba(model, X, as_frame=True)["yes"]
    for columns in (list(table.columns), ["a", "b", "guess", "share"], ["c", "guess", "share"]):
        found = client.compute(table[columns], sync=True)
        key = "a" if "a" in columns else "c"
        rows = whole.set_index(key, drop=False).loc[found[key]]
        assert len(found) == len(whole)
        assert found.guess.tolist() == model.predict(rows).tolist()
        np.testing.assert_array_equal(found.share, model.predict_proba(rows)[:, 1])


@pytest.mark.parametrize("kind", [RandomForestClassifier, RandomForestRegressor])
def test_several_outputs_of_a_frame(files, kind):
    whole, table = files
    model = kind(3).fit(whole[["a", "b"]], np.c_[whole.key, whole.a > 0])
    found = predict(model, table).compute(scheduler="sync")
    np.testing.assert_array_equal(found, model.predict(whole))
    if kind is RandomForestClassifier:
        for as_frame in (False, True):
            parts = predict_proba(model, table[["a", "b"]], as_frame=as_frame)
            for part, expected in zip(parts, model.predict_proba(whole), strict=True):
                np.testing.assert_array_equal(part.compute(scheduler="sync"), expected)


@pytest.mark.parametrize("together", [True, False])
def test_persisted_selections(client, files, together, assert_same_forest):
    whole, table = files
    with client.as_current(), dask.config.set(scheduler=client):
        if together:
            kept = table[["a", "b", "label"]].persist()
            X, y = kept[["a", "b"]], kept["label"]
        else:
            X, y = dask.persist(table[["a", "b"]], table["label"])
    model = fit(RandomForestClassifier(3, random_state=0), X, y, client=client)
    assert_same_forest(model, clone(model).fit(whole[["a", "b"]], whole.label), whole)
    assert client.compute(predict(model, X), sync=True).tolist() == model.predict(whole).tolist()


def test_cancelled_data_is_not_blamed_on_memory(client, numbers):
    X = client.persist(da.from_array(numbers[0], chunks=(1000, 6)))
    client.cancel(X)
    with pytest.raises(RuntimeError, match="no worker was lost"):
        fit(
            RandomForestClassifier(2), X, client.persist(da.zeros(3000, chunks=1000)), client=client
        )


@pytest.mark.parametrize("kind", [RandomForestClassifier, RandomForestRegressor])
@pytest.mark.parametrize("n_outputs", [1, 2])
def test_predictions_of_arrays(numbers, kind, n_outputs):
    X, y = numbers
    model = kind(3).fit(X, y if n_outputs == 1 else np.stack([y, y % 2], axis=1))
    lazy = da.from_array(X, chunks=((1000, 0, 2000), 4))
    expected, result = model.predict(X), predict(model, lazy)
    assert (result.shape, result.dtype) == (expected.shape, expected.dtype)
    np.testing.assert_array_equal(result.compute(scheduler="sync"), expected)
    if kind is RandomForestClassifier:
        (shares,) = da.compute(predict_proba(model, lazy), scheduler="sync")
        np.testing.assert_equal(shares, model.predict_proba(X))


def test_an_interrupt_cancels_the_tasks(client, numbers, monkeypatch):
    after_first_tree(monkeypatch, lambda: signal.raise_signal(signal.SIGINT))
    model = RandomForestClassifier(2000)
    with pytest.raises(KeyboardInterrupt):
        fit(model, *numbers, client=client)
    client.submit(int, pure=False).result()  # the scheduler hears our messages in order
    assert not any(client.processing().values())
    assert not hasattr(model, "classes_")


@pytest.mark.parametrize(("partitioned", "n_lost"), [(True, 1), (False, 2)])
def test_lost_workers_change_nothing(
    client, numbers, assert_same_forest, monkeypatch, partitioned, n_lost
):
    client.wait_for_workers(2)
    doomed = list(client.run(os.getpid).values())[:n_lost]
    actions = after_first_tree(
        monkeypatch, lambda: [os.kill(pid, signal.SIGKILL) for pid in doomed]
    )
    X, y = numbers
    model = RandomForestClassifier(200, max_samples=1000, random_state=0)
    fit(model, da.from_array(X, chunks=(500, 6)) if partitioned else X, y, client=client)
    assert not actions
    assert_same_forest(model, clone(model).fit(X, y), X)
