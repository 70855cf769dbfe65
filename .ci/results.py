"""Writes model files and what they predict, for `.ci/platforms` to compare byte for byte.

Usage: results.py FOLDER [REFERENCE]. With a reference, it also loads the models saved there, and
fails unless every file is the same. It uses only public names.
"""

import sys
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

import fastforest
from fastforest import explain

N_ROWS = 5_000
"""Enough for every search path, from the histograms of large nodes down to pairs of rows."""


def make_table() -> tuple[pd.DataFrame, np.ndarray, np.ndarray]:
    """By arithmetic on uniform draws, because exp and sin round differently between platforms."""
    random = np.random.default_rng(0)
    a, b, c, d, noise, weights = random.random((6, N_ROWS))
    shop = random.integers(60, size=N_ROWS)
    X = pd.DataFrame(
        {
            "smooth": a.astype(np.float32),
            "tied": np.round(8 * b),
            "mostly_zero": np.maximum(c - 0.8, 0),
            "fine": 1e9 + d,
            "gaps": np.where(weights < 0.2, np.nan, noise + d),
            "constant": 5,
            "shop": pd.Series(shop).map("shop {}".format).mask(shop == 0),
            "day": np.datetime64("2020-01-01", "s") + (999 * c).astype(int).astype("m8[D]"),
        }
    )
    y = (a * a + b * d + noise / 3) * np.where((shop % 2 == 0) ^ (a > 0.5), 2, 0.5)
    return X, y, weights + 0.1


def make_cases() -> dict[str, tuple[Any, Any, np.ndarray, np.ndarray | None]]:
    X, y, weights = make_table()
    two, many, rare = y > 1, np.minimum(4 * y, 11).astype(int), y > 3
    numbers = sparse.csr_array(X[["smooth", "tied", "mostly_zero"]].to_numpy(float))

    def make(name: str, **parameters: Any) -> Any:
        return getattr(fastforest, name)(4, n_jobs=2, random_state=0, **parameters)

    classifier, regressor = "RandomForestClassifier", "RandomForestRegressor"
    return {
        "two_classes": (make(classifier, oob_score=True), X, two, None),
        "no_gaps": (make(classifier), X.drop(columns="gaps"), two, None),
        "calibrated": (make(classifier, calibrate=True), X, many, None),
        "label_sets": (make(classifier), X, np.c_[many, (40 * weights).astype(int)], None),
        "many_classes": (make(classifier, min_samples_leaf=3), X, many, None),
        "entropy": (make(classifier, criterion="entropy"), X, many, weights),
        "balanced": (make(classifier, class_weight="balanced"), X, rare, None),
        "squared": (make(regressor, oob_score=True), X, y, None),
        "weighted": (make(regressor, max_features=0.5), X, y, weights),
        "subsampled": (make(regressor, replace=False, max_samples=0.5), X, y, weights),
        "outputs": (make(regressor, max_depth=9), X, np.c_[y, y * y], None),
        "many_targets": (make(regressor), X, y[:, None] + np.outer(weights, range(7)), None),
        "poisson": (make(regressor, criterion="poisson", max_leaf_nodes=300), X, y, None),
        "small_leaves": (make(regressor, criterion="poisson", min_samples_leaf=2), X, y, weights),
        "absolute": (make(regressor, criterion="absolute_error", max_depth=5), X, y, None),
        "monotonic": (make(regressor, monotonic_cst={"smooth": 1}), X, y, None),
        "pruned": (make(regressor, ccp_alpha=1e-4), X, y, None),
        "sparse": (make(regressor), numbers, y, None),
        "extra_classes": (make("ExtraTreesClassifier"), X, two, None),
        "extra_numbers": (make("ExtraTreesRegressor", bootstrap=True), X, y, weights),
        "quantile": (make("QuantileForestRegressor", min_samples_leaf=5), X, y, None),
        "survival": (make("RandomSurvivalForest"), X, np.c_[weights > 0.4, y], None),
        "boosted": (fastforest.BoostedForestClassifier(random_state=0), X[:500], two[:500], None),
    }


def answers(model: Any, X: Any) -> dict[str, np.ndarray]:
    found = {"leaves": model.apply(X), "shap": explain.shap_values(model, X[:20]).values}
    for method in ("predict", "predict_proba", "predict_quantiles"):
        if hasattr(model, method):
            found[method] = getattr(model, method)(X)
    return {name: np.hstack(each) if type(each) is list else each for name, each in found.items()}


def main(folder: Path, reference: Path | None = None) -> None:
    warnings.simplefilter("ignore", UserWarning)  # four bags leave some rows never out of bag
    folder.mkdir(parents=True)
    differences = []
    for name, (model, X, y, weights) in make_cases().items():
        model.fit(X, y, weights).save(folder / f"{name}.forest")
        found = answers(model, X)
        for kind, values in found.items():
            (folder / f"{name}.{kind}").write_bytes(values.tobytes())
        if reference:
            loaded = fastforest.load(reference / f"{name}.forest")
            if loaded.predict(X).tobytes() != found["predict"].tobytes():
                differences.append(f"{name} (loaded)")
    if reference:
        mine, theirs = (
            {path.name: path.read_bytes() for path in each.iterdir()}
            for each in (folder, reference)
        )
        differences += [name for name in mine | theirs if mine.get(name) != theirs.get(name)]
        if differences:
            sys.exit(f"{folder} differs from {reference} in: {', '.join(sorted(differences))}")
        print(f"{folder.name}: all {len(mine)} files are the same as {reference.name}'s")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
