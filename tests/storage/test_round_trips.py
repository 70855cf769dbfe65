import copy
import pickle
import tracemalloc
import zlib

import joblib
import numpy as np
import pandas as pd
import pytest
import sklearn
from sklearn import ensemble
from sklearn.datasets import make_friedman1
from sklearn.exceptions import NotFittedError

import fastforest
from fastforest import DecisionTreeRegressor, RandomForestClassifier, RandomForestRegressor
from fastforest._storage.document import read_document, write_document

X, Y = make_friedman1(200, 5, random_state=0)


class Tagged(RandomForestRegressor):
    def __init__(self, tag="plain"):
        super().__init__(3)
        self.tag = tag


def through_file(model, path, mmap=False):
    model.save(path)
    return fastforest.load(path, mmap)


def through_joblib(model, path):
    joblib.dump(model, path)
    return joblib.load(path, mmap_mode="r")


WAYS = {
    "file": through_file,
    "mapped": lambda model, path: through_file(model, str(path), mmap=True),
    "pickle": lambda model, _: pickle.loads(pickle.dumps(model)),
    "deepcopy": lambda model, _: copy.deepcopy(model),
    "joblib": through_joblib,
}


@pytest.mark.parametrize("way", WAYS)
def test_every_model_comes_back_the_same(way, models, samples, tmp_path):
    for name, model in models.items():
        loaded = WAYS[way](model, tmp_path / name)
        assert type(loaded) is type(model)
        assert samples.answers(loaded) == samples.answers(model)
        assert vars(loaded).keys() == vars(model).keys()
        for key in vars(model).keys() - {"_fitted", "_derived", "random_state"}:
            np.testing.assert_equal(vars(loaded)[key], vars(model)[key])
        np.testing.assert_array_equal(loaded.feature_importances_, model.feature_importances_)
        loaded.save(tmp_path / "again")
        model.save(tmp_path / "first")
        assert (tmp_path / "again").read_bytes() == (tmp_path / "first").read_bytes()


@pytest.mark.parametrize("weight", [1, 300, 70_000, 2.0**40, 0.1, 1e-310, 1e308])
@pytest.mark.parametrize("scale", [1e-300, 1e298])
def test_statistics_lose_nothing(weight, scale, path):
    with np.errstate(all="ignore"):
        model = DecisionTreeRegressor(max_depth=5).fit(X, scale * Y, np.full(200, weight))
        ours, theirs = through_file(model, path).tree_, model.tree_
    for name in ("weighted_n_node_samples", "n_node_samples", "impurity", "value", "threshold"):
        np.testing.assert_array_equal(getattr(ours, name), getattr(theirs, name))


@pytest.mark.parametrize(
    "value",
    [
        {1: 2.5, "$array": None, (1, 2): [np.inf], np.str_("a"): True, "\ud800": -0.0},
        {"a.b": np.arange(2), "a": {"b": np.arange(3)}},
        [np.float32(0.1), np.bool_(True), np.datetime64("2020-01-01"), 10**30, float("nan")],
        np.arange(6, dtype=">i2").reshape(2, 3).T,
        np.zeros((0, 3)),
        np.array(3.0),
        np.array([["a", "bc"]]),
        np.array([(1, 2), "a", None], object),
        {3, 4},
    ],
)
def test_parameter_values_keep_their_types(value, path):
    write_document(path, {"value": value})
    found = read_document(path, False, "It")[1]["value"]
    if isinstance(value, np.ndarray):
        value = value.astype(value.dtype.newbyteorder("="))
    assert repr(found) == repr(value)


@pytest.mark.parametrize(
    "make", [np.random.RandomState, np.random.default_rng, np.random.Philox, np.random.SFC64]
)
def test_a_random_generator_goes_on_where_it_was(make, path):
    source = make(0)
    source = source if hasattr(source, "normal") else np.random.Generator(source)
    source.normal()
    model = RandomForestRegressor(2, random_state=source).fit(X, Y)
    assert (through_file(model, path).random_state.normal(size=3) == source.normal(size=3)).all()


def test_a_frames_columns_as_a_parameter(path):
    frame = pd.DataFrame(X.round(1), columns=list("abcde"))
    model = RandomForestRegressor(2, categorical_features=frame.columns[:2]).fit(frame, Y)
    assert through_file(model, path).fit(frame, Y).categorical_features.tolist() == ["a", "b"]


def test_warm_start_goes_on_from_a_mapped_file(path):
    model = RandomForestRegressor(20, warm_start=True, oob_score=True, random_state=0).fit(X, Y)
    loaded = through_file(model, path, mmap=True).set_params(n_estimators=25).fit(X, Y)
    assert len({bag.sampler for bag in through_file(loaded, path)._fitted.forest.bags}) == 2
    assert loaded.oob_score_ == model.set_params(n_estimators=25).fit(X, Y).oob_score_


def test_a_tuned_model_keeps_its_trials(path):
    model = fastforest.tune(RandomForestRegressor(20, random_state=0), X, Y)
    np.testing.assert_equal(through_file(model, path).trials_, model.trials_)


def test_code_stays_out_of_a_file_but_not_a_pickle(path):
    metric = sklearn.metrics.max_error
    model = RandomForestRegressor(30, oob_score=metric, random_state=0).fit(X, Y)
    with pytest.warns(UserWarning, match="callable oob_score is saved as True"):
        loaded = through_file(model, path)
    assert (loaded.oob_score, loaded.oob_score_) == (True, model.oob_score_)
    assert pickle.loads(pickle.dumps(model)).oob_score is metric
    with pytest.warns(UserWarning, match="Tagged will load as a RandomForestRegressor"):
        assert type(through_file(Tagged().fit(X, Y), path)) is RandomForestRegressor
    model.set_params(oob_score=False).hook_ = print
    with pytest.raises(ValueError, match=r"cannot hold extras\.hook_"):
        model.save(path)


@pytest.mark.parametrize("is_fitted", [False, True])
def test_copies_keep_what_the_user_set(is_fitted):
    with sklearn.config_context(enable_metadata_routing=True):
        model = Tagged("mine").set_fit_request(sample_weight="cost")
        model.note, model.owner_ = {"self": model}, "me"
        twin = copy.deepcopy(model.fit(X, Y) if is_fitted else model)
        assert twin.get_metadata_routing().fit.requests["sample_weight"] == "cost"
    assert (type(twin), twin.tag, twin.note["self"] is twin) == (Tagged, "mine", True)
    assert twin.__sklearn_is_fitted__() == is_fitted
    assert twin.fit(X, Y).owner_ == "me"


@pytest.mark.parametrize("way", WAYS)
def test_a_refit_drops_the_loaded_fit(way, path):
    model = WAYS[way](RandomForestRegressor(30, oob_score=True, random_state=0).fit(X, Y), path)
    assert not hasattr(model.set_params(oob_score=False).fit(X, Y), "oob_score_")


def test_a_parameter_newer_than_the_model_gets_its_default(path):
    model = RandomForestClassifier(2, voting="hard").fit(X, Y > 14)
    model.save(path)
    document = read_document(path, False, "It")[1]
    del document["parameters"]["voting"], model.voting
    write_document(path, document)
    assert fastforest.load(path).voting == pickle.loads(pickle.dumps(model)).voting == "soft"


def test_an_unfitted_model_is_not_saved(path):
    with pytest.raises(NotFittedError):
        RandomForestRegressor().save(path)
    assert not path.exists()


def test_safetensors_reads_the_container(path):
    model = DecisionTreeRegressor().fit(X, Y)
    model.save(path)
    # It does not load under wine.
    arrays = pytest.importorskip("safetensors.numpy", exc_type=ImportError).load_file(path)
    assert sorted(arrays["trees.values"].ravel()) == sorted(Y)
    assert arrays["checksum"].view("<u4") == zlib.crc32(path.read_bytes()[:-4])


def test_a_file_is_a_quarter_of_scikit_learns_pickle(path):
    X, y = make_friedman1(3000, 5, random_state=0)
    RandomForestRegressor(3, random_state=0).fit(X, y).save(path)
    peer = ensemble.RandomForestRegressor(3, random_state=0).fit(X, y)
    assert 4 * path.stat().st_size < len(pickle.dumps(peer))


def test_memory(path):
    model = RandomForestRegressor(80, max_features=1).fit(*make_friedman1(8000, 5, random_state=0))
    peaks = []
    for step in (model.save, fastforest.load, lambda path: fastforest.load(path, mmap=True)):
        tracemalloc.start()
        step(path)
        peaks.append(tracemalloc.get_traced_memory()[1] / path.stat().st_size)
        tracemalloc.stop()
    assert (np.array(peaks) < [0.2, 1.1, 0.1]).all()
