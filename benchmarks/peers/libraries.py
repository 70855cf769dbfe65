"""How each library is asked for the same forest on the same threads.

Libraries are imported on use, so that a process holds only the one that it measures.
"""

import importlib
import math
import os
import pickle
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.data.problem import CLASSIFICATION, Problem, as_float32
from benchmarks.data.suites import Forest
from benchmarks.harness import INSTALL_EXTRA, BenchmarkError

Predictor = Callable[[Any], np.ndarray]
ONNX_FILE = "forest.onnx"
RELEASE_FOLDER = "FASTFOREST_RELEASE"
IN_BAG_SHARE = 1 - 1 / math.e


class UnsupportedError(Exception):
    """The library cannot itself grow or run the forest that was asked for."""


@dataclass
class Adapter(ABC):
    """One library behind one interface. The libraries of a case share the `scratch` folder."""

    forest: Forest
    threads: int
    scratch: Path

    @abstractmethod
    def fit(self, problem: Problem, seed: int) -> Any: ...

    @abstractmethod
    def predictor(self, model: Any, threads: int) -> Predictor:
        """A function from rows to classes or values, with its one-off set-up done."""

    def check(self, model: Any) -> None:  # noqa: B027
        """Raise UnsupportedError if another library did any of the work so far."""

    def model_bytes(self, model: Any) -> int:
        """The size of the library's own file, or else of a pickle."""
        if not hasattr(model, "save"):
            counter = _ByteCounter()
            pickle.dump(model, counter, protocol=5)
            return counter.total
        path = self.scratch / f"saved-{type(self).__name__}"
        model.save(str(path))
        return sum(file.stat().st_size for file in (path, *path.rglob("*")) if file.is_file())


class _ByteCounter:
    total = 0

    def write(self, data: Any) -> None:
        self.total += memoryview(data).nbytes


def _counting_draws(forest: Forest) -> dict[str, Any]:
    """The parameters for a library whose leaf size counts bootstrap draws, not distinct rows.

    Left at 20, oneDAL and YDF grow 40 to 60% more nodes than scikit-learn does.
    """
    parameters = dict(forest.parameters)
    if parameters.get("min_samples_leaf", 1) > 1:
        parameters["min_samples_leaf"] = round(parameters["min_samples_leaf"] / IN_BAG_SHARE)
    return parameters


class ScikitLearn(Adapter):
    module = "sklearn.ensemble"

    def parameters(self) -> Mapping[str, Any]:
        return self.forest.parameters

    def fit(self, problem: Problem, seed: int) -> Any:
        name = self.forest.family + problem.estimator_suffix
        model = getattr(importlib.import_module(self.module), name)(
            self.forest.trees, n_jobs=self.threads, random_state=seed, **self.parameters()
        )
        return model.fit(problem.X_train, problem.y_train, sample_weight=problem.sample_weight)

    def predictor(self, model: Any, threads: int) -> Predictor:
        return model.set_params(n_jobs=threads).predict


class FastForest(ScikitLearn):
    module = "fastforest"


@dataclass
class Release(FastForest):
    """An earlier fastforest, built in the folder that an environment variable names."""

    def __post_init__(self) -> None:
        sys.path.insert(0, os.environ[RELEASE_FOLDER])
        if not Path(importlib.import_module(self.module).__file__).is_relative_to(sys.path[0]):
            raise BenchmarkError(f"{RELEASE_FOLDER} is not the absolute path of a built checkout")


class OneDal(ScikitLearn):
    module = "sklearnex.ensemble"

    def parameters(self) -> Mapping[str, Any]:
        return _counting_draws(self.forest)

    def predictor(self, model: Any, threads: int) -> Predictor:
        import daal4py

        # Spares it resizing its thread pool before and after every call.
        daal4py.daalinit(threads)
        return super().predictor(model, threads)

    def check(self, model: Any) -> None:
        # It falls back in silence. scikit-learn's trees exist only once it has, in fit or predict.
        if not hasattr(model, "_onedal_estimator") or model._cached_estimators_ is not None:
            raise UnsupportedError("hands over to scikit-learn")


def _size_limits(forest: Forest, problem: Problem) -> tuple[int | None, int]:
    """The depth and leaf size, for a library that has no like-for-like setting of anything else."""
    parameters = _counting_draws(forest)
    limits = parameters.pop("max_depth", None), parameters.pop("min_samples_leaf", 1)
    plain = forest.family == "RandomForest" and problem.sample_weight is None
    if parameters or not plain or problem.y_train.ndim > 1 or hasattr(problem.X_train, "nnz"):
        raise UnsupportedError("no like-for-like setting")
    return limits


def _features_drawn(problem: Problem) -> int:
    columns = problem.X_train.shape[1]
    return math.isqrt(columns) if problem.task == CLASSIFICATION else columns


class Ydf(Adapter):
    def fit(self, problem: Problem, seed: int) -> Any:
        import ydf

        max_depth, leaf_size = _size_limits(self.forest, problem)
        classifies = problem.task == CLASSIFICATION
        ydf.verbose(0)
        learner = ydf.RandomForestLearner(
            label="target",
            task=ydf.Task.CLASSIFICATION if classifies else ydf.Task.REGRESSION,
            num_trees=self.forest.trees,
            max_depth=-1 if max_depth is None else max_depth + 1,  # YDF counts the root.
            min_examples=leaf_size,
            num_candidate_attributes=_features_drawn(problem),
            winner_take_all=False,
            compute_oob_performances=False,
            num_threads=self.threads,
            random_seed=seed,
        )
        return learner.train({**self._features(problem.X_train), "target": problem.y_train})

    def predictor(self, model: Any, threads: int) -> Predictor:
        import ydf

        def predict(X: Any) -> np.ndarray:
            return model.predict(self._features(X), num_threads=threads)

        try:
            predict(np.zeros((1, len(model.input_features())), np.float32))
        except ValueError:  # Its fastest engine refuses trees of very many nodes.
            model.force_engine("RandomForestGeneric")
        if model.task() == ydf.Task.REGRESSION:
            return predict
        classes = np.array(model.label_classes()).astype(int)
        if len(classes) == 2:
            return lambda X: classes[(predict(X) > 0.5).astype(int)]
        return lambda X: classes[predict(X).argmax(axis=1)]

    @staticmethod
    def _features(X: Any) -> dict[str, np.ndarray]:
        # YDF unrolls a matrix into one ordinary numerical feature a column.
        return {"features": np.asarray(X)}


class BoostingLibrary(Adapter):
    """A boosting library's forest mode. It draws as many distinct rows as a bootstrap holds."""

    def depth_and_share(self, problem: Problem) -> tuple[int, float]:
        """The limit on depth, and a share of the columns that rounds to the features drawn."""
        max_depth, leaf_size = _size_limits(self.forest, problem)
        if max_depth is None or leaf_size > 1:
            raise UnsupportedError("only with a limit on depth")
        if problem.task == CLASSIFICATION and problem.y_train.max() > 1:
            raise UnsupportedError("grows a tree for each class")
        return max_depth, min(1, (_features_drawn(problem) + 0.25) / problem.X_train.shape[1])


class XgBoost(BoostingLibrary):
    def fit(self, problem: Problem, seed: int) -> Any:
        import xgboost

        max_depth, share = self.depth_and_share(problem)
        model = getattr(xgboost, f"XGBRF{problem.estimator_suffix}")(
            n_estimators=self.forest.trees,
            max_depth=max_depth,
            subsample=IN_BAG_SHARE,
            colsample_bynode=share,
            min_child_weight=0,
            n_jobs=self.threads,
            random_state=seed,
        )
        return model.fit(problem.X_train, problem.y_train)

    def predictor(self, model: Any, threads: int) -> Predictor:
        return model.set_params(n_jobs=threads).predict


class LightGbm(BoostingLibrary):
    def fit(self, problem: Problem, seed: int) -> Any:
        import lightgbm

        max_depth, share = self.depth_and_share(problem)
        model = getattr(lightgbm, f"LGBM{problem.estimator_suffix}")(
            boosting_type="rf",
            n_estimators=self.forest.trees,
            max_depth=max_depth,
            num_leaves=2**max_depth,
            subsample=IN_BAG_SHARE,
            subsample_freq=1,
            feature_fraction_bynode=share,
            min_child_samples=1,
            min_child_weight=1e-9,
            n_jobs=self.threads,
            random_state=seed,
            verbose=-1,
        )
        return model.fit(problem.X_train, problem.y_train)

    def predictor(self, model: Any, threads: int) -> Predictor:
        return partial(model.predict, num_threads=threads)


class OnnxRuntime(Adapter):
    """Predicts with the forest that scikit-learn's process left in the scratch folder."""

    def fit(self, problem: Problem, seed: int) -> Path:
        if not (self.scratch / ONNX_FILE).exists():
            raise UnsupportedError("scikit-learn's forest could not be converted")
        return self.scratch / ONNX_FILE

    def predictor(self, model: Path, threads: int) -> Predictor:
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        options.inter_op_num_threads = 1
        session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
        output = session.get_outputs()[0].name

        def predict(X: Any) -> np.ndarray:
            if hasattr(X, "nnz"):
                raise UnsupportedError("takes no sparse input")
            return session.run([output], {"X": as_float32(X)})[0]

        return predict

    def model_bytes(self, model: Path) -> int:
        return model.stat().st_size


@dataclass(frozen=True)
class Library:
    title: str
    adapter: type[Adapter]
    packages: Mapping[str, str]  # Import name to distribution name.
    is_peer: bool = True
    trains: bool = True
    environment: Mapping[str, str] = field(default_factory=dict)

    def missing(self) -> str | None:
        """How to get the library, if it is not installed."""
        if self.adapter is Release and RELEASE_FOLDER not in os.environ:
            return f"{self.title} is not at hand: build it, and put its path in {RELEASE_FOLDER}"
        if all(find_spec(module) for module in self.packages):
            return None
        by_name = f"run `pip install {' '.join(self.packages.values())}`"
        return f"{self.title} is not installed: {by_name if self.is_peer else INSTALL_EXTRA}"


OURS, BASELINE, RELEASE = "fastforest", "fastforest-baseline", "fastforest-0.1.0"
_OUR_PACKAGES = {"fastforest": "fastforest-cython"}
# In running order: onnxruntime comes after scikit-learn, whose forest it needs.
LIBRARIES = {
    OURS: Library("fastforest", FastForest, _OUR_PACKAGES, is_peer=False),
    BASELINE: Library(
        "fastforest (baseline build)",
        FastForest,
        _OUR_PACKAGES,
        is_peer=False,
        environment={"FASTFOREST_BUILD": "baseline"},
    ),
    RELEASE: Library("fastforest 0.1.0", Release, {}, is_peer=False),
    "scikit-learn": Library("scikit-learn", ScikitLearn, {"sklearn": "scikit-learn"}),
    "onedal": Library("oneDAL", OneDal, {"sklearnex": "scikit-learn-intelex"}),
    "ydf": Library("YDF", Ydf, {"ydf": "ydf"}),
    "xgboost": Library("XGBoost", XgBoost, {"xgboost": "xgboost"}),
    "lightgbm": Library("LightGBM", LightGbm, {"lightgbm": "lightgbm"}),
    "onnxruntime": Library(
        "onnxruntime", OnnxRuntime, {"onnxruntime": "onnxruntime", "onnx": "onnx"}, trains=False
    ),
}
