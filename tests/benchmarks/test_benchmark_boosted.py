"""The loss by which the boosted forests are compared."""

import numpy as np
import pytest

from benchmarks.cases.boosted import loss
from benchmarks.data.problem import CLASSIFICATION, Problem


def test_the_brier_score_counts_a_class_that_training_lacks():
    truth, classes = np.array([0, 1, 2]), np.array([0, 2])
    predicted = np.array([[0.9, 0.1], [0.5, 0.5], [0.2, 0.8]])
    expected = np.square(np.insert(predicted, 1, 0, axis=1) - np.eye(3)).sum(axis=1).mean()
    problem = Problem(CLASSIFICATION, None, truth, None, truth)
    assert loss(problem, predicted, truth, classes) == pytest.approx(expected)
