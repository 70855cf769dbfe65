"""Wrote the files in this folder, with format 1. They are the past, so do not write them again.

A new format gets a folder of its own.
"""

import json
import pickle
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import fastforest

FOLDER = Path(__file__).parent
ROW = np.arange(48)


def table() -> pd.DataFrame:
    """Every kind of column, most with gaps. Arithmetic alone, so it is the same everywhere."""

    def mixed(step: int, size: int) -> np.ndarray:
        return ROW * step % 53 % size

    columns = {
        "number": np.where(ROW == 3, np.inf, mixed(7, 53) / 8),
        "fine": 1 + mixed(11, 53) / 2**40,
        "flag": mixed(13, 2) > 0,
        "text": np.array(["", "007", "ü", "a,b"])[mixed(17, 4)],
        "shop": pd.Categorical(10 * mixed(19, 3)),
        "size": pd.Categorical.from_codes(mixed(23, 3), ["s", "m", "l"], ordered=True),
        "day": np.datetime64("2020-01-01", "s") + mixed(29, 53).astype("m8[D]"),
        "wait": mixed(31, 53).astype("m8[s]"),
        "holiday": pd.Categorical(np.datetime64("2020-01-01", "s") + mixed(37, 3).astype("m8[D]")),
    }
    frame = pd.DataFrame(columns)
    for position, name in enumerate(frame.columns.drop("flag")):
        frame[name] = frame[name].mask((ROW + position) % 11 == 0)
    return frame.assign(id=2**62 + mixed(41, 53))


def fitted_models() -> dict[str, Any]:
    X, y, weights = table(), ROW * 5 % 47 / 4, ROW % 4 / 3

    def make(name: str, **parameters: Any) -> Any:
        size = {} if name.startswith("Decision") else {"n_estimators": 3}
        return getattr(fastforest, name)(**size, **{"random_state": 0} | parameters)

    return {
        "forest_classifier": make(
            "RandomForestClassifier", class_weight={0: 2, 1: 0.5, 2: 1}, oob_score=True
        ).fit(X, ROW % 3),
        "forest_regressor": make(
            "RandomForestRegressor",
            criterion="absolute_error",
            aggregation="median",
            min_samples_leaf=2,
            importance="permutation",
        ).fit(X, y, weights, groups=ROW // 2),
        "extra_classifier": make("ExtraTreesClassifier", criterion="entropy", voting="hard").fit(
            X, np.array(["a", "b", "c"])[np.c_[ROW % 3, ROW % 2]]
        ),
        "extra_regressor": make(
            "ExtraTreesRegressor", bootstrap=True, replace=False, max_depth=np.int64(4)
        ).fit(X, np.c_[y, -y]),
        "tree_classifier": make(
            "DecisionTreeClassifier", random_state=np.random.default_rng(0), max_depth=5
        ).fit(X, np.array(["no", "yes"], object)[ROW % 2]),
        "tree_regressor": make(
            "DecisionTreeRegressor", criterion="poisson", monotonic_cst={"number": 1}
        ).fit(X, y),
        "many_levels": make(
            "QuantileForestRegressor",
            categorical_features=["number", "text", "shop", "holiday"],
            max_features_per_tree=0.6,
        ).fit(X.drop(columns=["fine", "id"]), y),
        "quantile": make("QuantileForestRegressor", min_samples_leaf=3).fit(X, y, weights),
    }


def answers(model: Any) -> dict[str, Any]:
    """On the training rows, and on the same with unseen levels."""
    X = pd.concat([table(), table().assign(text="new", shop=5)[:8]], ignore_index=True)
    found = {"predict": model.predict(X), "apply": model.apply(X)}
    if hasattr(model, "predict_proba"):
        shares = model.predict_proba(X)
        found["predict_proba"] = np.hstack(shares) if isinstance(shares, list) else shares
    if hasattr(model, "predict_quantiles"):
        found["predict_quantiles"] = model.predict_quantiles(X)
    if hasattr(model, "estimators_samples_"):
        found["samples"] = np.concatenate(model.estimators_samples_)
    return {name: values.tolist() for name, values in found.items()}


if __name__ == "__main__":
    models = fitted_models()
    for name, model in models.items():
        model.save(FOLDER / f"{name}.forest")
        (FOLDER / f"{name}.json").write_text(json.dumps(answers(model)) + "\n")
    (FOLDER / "forest_classifier.pickle").write_bytes(pickle.dumps(models["forest_classifier"], 4))

    rows = [["abc"[i % 3], float(i)] for i in range(30)]
    model = fastforest.RandomForestRegressor(2, random_state=0)
    model.fit(rows, [i % 3 * 40 + i for i in range(30)])
    columns = fastforest.export.to_sklearn(model)[0].func
    new = [["a", 1.0], ["c", 2.0], ["new", 3.0], ["new", 4.0], [None, 5.0]]
    (FOLDER / "columns.pickle").write_bytes(pickle.dumps((columns, new, columns(new).tolist())))
