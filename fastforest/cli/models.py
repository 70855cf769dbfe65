"""A fitted model as the commands see it. Only this module reads an estimator's private state."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

import fastforest
from fastforest._data import Schema
from fastforest.cli.record import Record

RESULT_CELLS = 1 << 22


@dataclass(frozen=True)
class Model:
    estimator: Any

    @classmethod
    def load(cls, path: Path, n_jobs: int | None = None) -> "Model":
        estimator = fastforest.load(path, mmap=True)
        estimator.n_jobs = n_jobs
        if (schema := estimator._schema).names is not None:
            # A header is text, and a pandas frame's names need not be.
            estimator._schema = replace(schema, names=schema.labels)
        return cls(estimator)

    @property
    def schema(self) -> Schema:
        return self.estimator._schema

    @property
    def classes(self) -> list[np.ndarray]:
        """The labels of each output; none for regression."""
        classes = getattr(self.estimator, "classes_", [])
        return classes if isinstance(classes, list) else [classes]

    @property
    def labels(self) -> list[Any]:
        """The first output's classes, as values that JSON has."""
        pairs = zip(self.classes[0].tolist(), self.classes[0], strict=True)
        is_time = self.classes[0].dtype.kind in "mM"
        return [
            plain if isinstance(plain, int | float) and not is_time else str(label)
            for plain, label in pairs
        ]

    @property
    def task(self) -> str:
        return "classification" if self.classes else "regression"

    @property
    def leaves(self) -> list[int]:
        """How many each tree has."""
        return [len(tree.counts) for tree in self.estimator._forest.trees]

    @property
    def record(self) -> Record:
        state = getattr(self.estimator, "_command_line_", None)
        return Record() if state is None else Record.from_state(state)

    def remember(self, record: Record) -> None:
        self.estimator._command_line_ = record.to_state()

    def batch_rows(self, explains: bool = False) -> int:
        """Rows in one call, whose results are then 32 MB however many classes there are."""
        width = sum(map(len, self.classes)) or self.estimator.n_outputs_
        return max(1, RESULT_CELLS // (width * (self.schema.n_columns if explains else 1)))

    def predict(self, X: Any) -> list[np.ndarray]:
        """For each output, rows x classes of probabilities, or one number a row."""
        if not self.classes:
            return list(self.estimator.predict(X).reshape(len(X), -1).T)
        shares = self.estimator.predict_proba(X)
        return shares if isinstance(shares, list) else [shares]

    def out_of_bag(self) -> np.ndarray | None:
        """The same for the training rows, if the fit made it: NaN where a row was in every bag."""
        name = "oob_decision_function_" if self.classes else "oob_prediction_"
        return getattr(self.estimator, name, None)
