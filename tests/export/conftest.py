import numpy as np
import pandas as pd
import pytest

import fastforest
from fastforest import export

SIZES = pd.CategoricalDtype(["small", "medium", "large"], ordered=True)


def make_table(n_rows, seed, towns, shops):
    """Every kind of column, each with gaps but the first, and a number that depends on all."""
    random = np.random.default_rng(seed)
    days, hours = random.integers(2000, size=n_rows), random.integers(99, size=n_rows)
    table = pd.DataFrame(
        {
            "whole": random.normal(size=n_rows),
            "town": random.choice(list(towns), n_rows),
            "gappy": random.normal(size=n_rows),
            "shop": pd.Categorical(random.choice(shops, n_rows)),
            "size": pd.Categorical.from_codes(random.integers(3, size=n_rows), dtype=SIZES),
            "day": pd.Timestamp("2020-01-01") + pd.to_timedelta(days, "D"),
            "wait": pd.to_timedelta(hours, "h"),
        }
    )
    signal = table.whole + table.gappy + table.town.isin(list("adeh")) + days / 999 + hours / 99
    signal += (table.shop == 30) + (table["size"] == "large")
    gaps = random.random(table.shape) < 0.1
    gaps[:, 0] = False
    return table.mask(gaps), signal.to_numpy() + gaps[:, 2] - gaps[:, 1] - 2.5


@pytest.fixture(scope="session")
def training():
    return make_table(400, 0, "abcdefghij", [0, 7, 30, 31, 900])


@pytest.fixture(scope="session")
def new_rows(training):
    """With unseen levels, and gaps where training had none."""
    table = make_table(400, 1, "abcdefghijkl", [-1, 0, 1, 7, 30, 31, 900])[0]
    table.loc[:30, "whole"] = np.nan
    return pd.concat([table, training[0]], ignore_index=True)


def two_classes(signal):
    return np.where(signal > 0, "yes", "no")


def many_classes(signal):
    return np.round(signal).astype(int)


CASES = {
    "regression": ("RandomForestRegressor", {}, lambda y: 1e6 * y),
    "absolute": ("RandomForestRegressor", {"criterion": "absolute_error"}, lambda y: y),
    "outputs": ("ExtraTreesRegressor", {}, lambda y: np.c_[y, y > 0, -y]),
    "quantile": ("QuantileForestRegressor", {}, lambda y: y),
    "binary": ("RandomForestClassifier", {"min_samples_leaf": 3}, two_classes),
    "monotonic": ("RandomForestClassifier", {"monotonic_cst": {"whole": 1}}, two_classes),
    "classes": ("ExtraTreesClassifier", {}, many_classes),
    "mixed leaves": ("RandomForestClassifier", {"max_depth": 4}, many_classes),
    "hard": ("RandomForestClassifier", {"voting": "hard", "max_depth": 4}, many_classes),
    "labels": ("RandomForestClassifier", {"max_depth": 6}, lambda y: np.c_[y > 0, many_classes(y)]),
    "hard labels": (
        "RandomForestClassifier",
        {"max_depth": 3, "voting": "hard"},
        lambda y: np.c_[many_classes(y), y > 0],
    ),
    "one class": ("RandomForestClassifier", {}, lambda y: y < np.inf),
    "some lone leaves": ("RandomForestRegressor", {}, lambda y: 3.0 + (y == y.max())),
    "tree": ("DecisionTreeRegressor", {"ccp_alpha": 0.001}, lambda y: y),
    "class tree": ("DecisionTreeClassifier", {}, many_classes),
}


@pytest.fixture(scope="session", params=CASES)
def case(request):
    name, parameters, make_targets = CASES[request.param]
    size = {} if name.startswith("Decision") else {"n_estimators": 7}
    return lambda X, signal: getattr(fastforest, name)(random_state=0, **size, **parameters).fit(
        X, make_targets(signal)
    )


def answers(estimator, X):
    """Rows x (each output's probabilities or value)."""
    if not hasattr(estimator, "predict_proba"):
        return estimator.predict(X).reshape(len(X), -1)
    shares = estimator.predict_proba(X)
    return np.hstack(shares) if isinstance(shares, list) else shares


def as_served(column, port_type):
    """A column as a server without fastforest would pass it."""
    if port_type == "tensor(string)":
        return column.to_numpy(object)
    column = pd.Series(np.asarray(column))
    if column.dtype.kind in "mM":
        column = (column - np.zeros(1, column.dtype)[0]) / pd.Timedelta(1, "us")
    return column.astype(np.float32 if port_type == "tensor(float)" else float).to_numpy()


def run_onnx(model, X, **options):
    """The outputs by name."""
    import onnx
    import onnxruntime

    exported = export.to_onnx(model, **options)
    onnx.checker.check_model(exported, full_check=True)
    session = onnxruntime.InferenceSession(exported.SerializeToString())
    if options.get("inputs") == "columns":
        feed = {port.name: as_served(X[port.name], port.type) for port in session.get_inputs()}
    else:
        feed = {"X": export.encode(model, X, **options)}
    results = session.run(None, feed)
    return {port.name: result for port, result in zip(session.get_outputs(), results, strict=True)}


def through_onnx(model, X, **options):
    results = run_onnx(model, X, **options)
    return np.column_stack([results[name] for name in results if not name.startswith("label")])


def through_treelite(model, X):
    import treelite

    results = treelite.gtil.predict(export.to_treelite(model), export.encode(model, X), nthread=1)
    sizes = np.broadcast_to(getattr(model, "n_classes_", 1), model.n_outputs_)
    return np.hstack([results[:, output, :size] for output, size in enumerate(sizes)])


def through_sklearn(model, X, **options):
    return answers(export.to_sklearn(model, **options), X)


CONSUMERS = {"onnx": through_onnx, "treelite": through_treelite, "sklearn": through_sklearn}


@pytest.fixture(scope="session")
def assert_agrees():
    def check(target, model, X, **options):
        found = CONSUMERS[target](model, X, **options)
        np.testing.assert_allclose(found, answers(model, X), rtol=1e-12, atol=1e-8)

    return check


@pytest.fixture(scope="session", name="run_onnx")
def run_onnx_fixture():
    return run_onnx
