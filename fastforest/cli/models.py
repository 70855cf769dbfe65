"""A fitted model as the commands see it."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from fastforest._core.fitted import as_fitted
from fastforest._core.trees.outputs import split_outputs
from fastforest._estimators.interface import fitted_extras, set_fitted
from fastforest._kinds import model_class
from fastforest._model_file import read_model
from fastforest.cli.record import Record

RESULT_CELLS = 1 << 22
RECORD = "_command_line_"
"""The fitted attribute in which a model file keeps how its training file was read."""


class Model:
    def __init__(self, estimator: Any) -> None:
        self.estimator, self.fitted = estimator, as_fitted(estimator)
        self.schema, self.task = self.fitted.schema, self.fitted.target.task
        self.classes = self.fitted.classes or []
        """The labels of each output, if they are classes."""

    @classmethod
    def load(cls, path: Path, n_jobs: int | None = None) -> "Model":
        """Without scikit-learn, so the estimator has no `get_params` or `set_params`."""
        estimator = read_model(path, True, model_class)
        estimator.n_jobs = n_jobs
        if (fitted := as_fitted(estimator)).schema.names is not None:
            # A header is text, and a pandas frame's names need not be.
            schema = replace(fitted.schema, names=fitted.schema.labels)
            set_fitted(estimator, replace(fitted, schema=schema), fitted_extras(estimator))
        return cls(estimator)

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
    def leaves(self) -> list[int]:
        """How many each tree has."""
        return [len(tree.counts) for tree in self.fitted.forest.trees]

    @property
    def record(self) -> Record:
        state = getattr(self.estimator, RECORD, None)
        return Record() if state is None else Record.from_state(state)

    def remember(self, record: Record) -> None:
        setattr(self.estimator, RECORD, record.to_state())

    def batch_rows(self, explains: bool = False, n_results: int = 0) -> int:
        """Rows in one call, whose results are then 32 MB however many classes there are."""
        width = self.fitted.outputs.width
        if not self.fitted.predictor.has_values:
            width = self.fitted.n_trees
        width *= self.schema.n_columns if explains else 1
        return max(1, RESULT_CELLS // max(width, n_results))

    def predict(self, X: Any) -> list[np.ndarray]:
        """For each output, rows x classes of probabilities, or one number a row."""
        values = self.fitted.values(self.fitted.table(X))
        return split_outputs(values, self.fitted.target.sizes) if self.classes else list(values.T)

    def out_of_bag(self) -> np.ndarray | None:
        """The same for the training rows, if the fit made it: NaN where a row was in every bag."""
        name = "oob_decision_function_" if self.classes else "oob_prediction_"
        return getattr(self.estimator, name, None)
