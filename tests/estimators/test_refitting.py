"""Warm starts, and fits that fail or are cut short."""

import pickle
import subprocess
import sys
import textwrap

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fastforest import RandomForestClassifier, RandomForestRegressor

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs fork, signals and /proc")


def test_growing_in_steps_is_growing_at_once(any_forest, noisy, answers):
    X, y = pd.DataFrame(noisy[0]).assign(kind=[*"abc"] * 100), noisy[1]
    common = {"bootstrap": True, "oob_score": True, "importance": "permutation"}
    whole = any_forest(n_estimators=40, **common).fit(X, y)
    steps = any_forest(n_estimators=25, warm_start=True, **common).fit(X, y)
    steps = pickle.loads(pickle.dumps(steps)).set_params(n_estimators=40).fit(X.iloc[:, ::-1], y)
    assert_array_equal(answers(steps, X), answers(whole, X))
    assert_array_equal(steps.feature_importances_, whole.feature_importances_)
    assert steps.oob_score_ == whole.oob_score_


def test_new_levels_extend_the_schema_and_leave_old_trees_alone():
    def frame(levels):
        return pd.DataFrame({"kind": list(levels)})

    forest = RandomForestRegressor(2, bootstrap=False, warm_start=True)
    before = forest.fit(frame("mmmz"), [1, 1, 1, 2]).predict_trees(frame("amz"))
    forest.set_params(n_estimators=3).fit(frame("aaaz"), [5, 5, 5, 6])
    after = forest.predict_trees(frame("amz"))
    assert (after[:, :2].tolist(), before[1:].tolist()) == (before.tolist(), [[1, 1], [2, 2]])
    assert after[[0, 2], 2].tolist() == [5, 6]


def test_a_later_batch_may_lose_its_dtypes():
    X = pd.DataFrame(
        {"shop": pd.Categorical([7, 8]), "day": pd.to_datetime([0, 1]), "note": [*"ab"]}
    )
    forest = RandomForestRegressor(1, bootstrap=False, warm_start=True).fit(X, [0, 1])
    later = pd.DataFrame({"shop": [8, 9], "day": None, "note": np.nan})
    forest.set_params(n_estimators=2).fit(later, [2, 3])
    assert forest.predict_trees(later)[:, 1].tolist() == [2, 3]
    assert forest.predict_trees(X)[:, 0].tolist() == [0, 1]


def test_new_parameters_apply_to_new_trees_only(noisy):
    forest = RandomForestClassifier(2, max_depth=1, warm_start=True).fit(*noisy)
    forest.set_params(n_estimators=3, max_depth=3, max_samples=200).fit(*noisy)
    assert [member.get_depth() for member in forest] == [1, 1, 3]
    assert list(map(len, forest.estimators_samples_)) == [300, 300, 200]


def test_out_of_bag_ignores_trees_grown_on_other_data(noisy):
    X, y = noisy
    forest = RandomForestRegressor(5, warm_start=True, random_state=0).fit(X, y + 100)
    with pytest.warns(UserWarning, match="only the 30 trees"):
        forest.set_params(n_estimators=35, oob_score=True).fit(X[:200], y[:200])
    assert forest.oob_prediction_.max() <= 1


def test_a_warm_start_can_add_estimates_without_adding_trees(noisy):
    wanted = {"oob_score": True, "importance": "permutation"}
    whole = RandomForestRegressor(30, random_state=0, **wanted).fit(*noisy)
    forest = RandomForestRegressor(30, warm_start=True, random_state=0).fit(*noisy)
    for name, value in wanted.items():
        with pytest.warns(UserWarning, match="does not fit new trees"):
            forest.set_params(**{name: value}).fit(*noisy)
    assert forest.oob_score_ == whole.oob_score_
    assert_array_equal(forest.feature_importances_, whole.feature_importances_)


def test_a_window_of_trees_slides_over_batches(noisy):
    forest = RandomForestRegressor(4, warm_start=True)
    for batch in range(3):
        forest.fit(noisy[0], np.full(300, batch))
        forest.estimators_ = forest.estimators_[2:]
    assert_allclose(forest.predict(noisy[0]), 2)


def test_a_refit_leaves_nothing_of_the_last_fit(noisy):
    X, y = noisy
    fitted = RandomForestClassifier(30, oob_score=True).fit(pd.DataFrame(X, columns=[*"abcd"]), y)
    for forest in (pickle.loads(pickle.dumps(fitted)), fitted):
        assert len(forest.feature_importances_) == len(forest.estimators_[0].feature_names_in_)
        forest.set_params(oob_score=False, n_estimators=2).fit(X[:, :2], y)
        assert not {"oob_score_", "oob_decision_function_", "feature_names_in_"} & set(dir(forest))
        assert len(forest.feature_importances_) == len(forest.estimators_) == 2


def fail_late(truth, predicted):
    raise ValueError("after the trees were grown")


@pytest.mark.parametrize(
    ("parameters", "change", "message"),
    [
        ({"max_depth": 0}, lambda X, y: (X, y), "max_depth"),
        ({}, lambda X, y: (X[:, :2], y[1:]), "inconsistent"),
        ({}, lambda X, y: (X[:, :2], y + 3, -y), "Negative"),
        ({"oob_score": fail_late}, lambda X, y: (X[:, :2], y + 3), "after the trees"),
        ({"warm_start": True, "n_estimators": 2}, lambda X, y: (X, y), "at least the 30"),
        ({"warm_start": True}, lambda X, y: (X[:, :2], y), "X has 2 features"),
        ({"warm_start": True}, lambda X, y: (X, y + 1), "same classes"),
        ({"warm_start": True, "criterion": "entropy"}, lambda X, y: (X, y), "same criterion"),
    ],
)
def test_a_failed_refit_changes_nothing(noisy, parameters, change, message):
    forest = RandomForestClassifier(30, oob_score=True, random_state=0).fit(*noisy)
    before = dict(vars(forest.set_params(**{"n_estimators": 40} | parameters)))
    with pytest.raises(ValueError, match=message):
        forest.fit(*change(*noisy))
    assert vars(forest).keys() == before.keys()
    assert all(vars(forest)[name] is value for name, value in before.items())


def run_alone(script):
    """In a process of its own, which has a fitted `forest` and must end with the same one."""
    start = """
        import os, resource, signal, threading
        import numpy as np
        from fastforest import RandomForestRegressor

        X = np.random.default_rng(0).random((400_000, 8), np.float32)
        y, few = X[:, 0].astype(float), X[:5_000]
        forest = RandomForestRegressor(4, n_jobs=2, random_state=0).fit(few, few[:, 1])
        before = forest.predict(few)
    """
    end = """
        assert threading.active_count() == 1
        assert np.array_equal(forest.predict(few), before)
    """
    code = "".join(map(textwrap.dedent, (start, script, end)))
    run = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, timeout=60)
    assert run.returncode == 0, run.stderr


@linux_only
def test_ctrl_c_ends_a_long_fit():
    run_alone("""
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        chain = np.arange(400_000)
        for n_jobs, n_trees, data in [
            (1, 100_000, (X, y)),
            (2, 100_000, (few, y[:5_000])),
            (1, 5_000, (few[:, :3], y[:5_000])),  # small trees grow on the calling thread
            (2, 1, (chain[:, None], chain % 2)),
        ]:
            forest.set_params(n_jobs=n_jobs, n_estimators=n_trees, bootstrap=n_trees > 1)
            signal.setitimer(signal.ITIMER_REAL, 0.3)
            try:
                forest.fit(*data)
            except KeyboardInterrupt:
                continue
            raise AssertionError("the fit was not interrupted")
    """)


@linux_only
def test_a_forked_child_fits_and_predicts_on_threads():
    run_alone("""
        if os.fork() == 0:
            signal.alarm(60)
            os._exit(not np.array_equal(forest.fit(few, few[:, 1]).predict(few), before))
        assert os.wait()[1] == 0
    """)


@linux_only
@pytest.mark.unsanitized
def test_running_out_of_memory_at_any_stage_is_a_memory_error():
    run_alone("""
        limits = resource.getrlimit(resource.RLIMIT_AS)
        forest.set_params(n_estimators=1_000)
        for n_jobs in (1, 2):
            for megabytes in (1, 6, 20, 30, 45):
                used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
                resource.setrlimit(resource.RLIMIT_AS, (used + megabytes * 2**20, limits[1]))
                try:
                    forest.set_params(n_jobs=n_jobs).fit(X, y)
                except MemoryError:
                    continue
                finally:
                    resource.setrlimit(resource.RLIMIT_AS, limits)
                raise AssertionError("the fit did not run out")
    """)
