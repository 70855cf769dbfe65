"""Teaches the stages what to say of a level that training never saw.

A plain tree hides some rows' levels from itself. That is no use to a stage, whose residuals were
made with the levels known. So some rows are copied, and the copies lack them in every stage.
"""

from dataclasses import replace

import numpy as np

from fastforest._data import FEW_LEVELS, FIRST_LEVEL_CODE, UNSEEN_CODE, Columns
from fastforest._kinds.boosted.task import Task

COPIED, MOST_COPIED = 0.1, 0.25
"""Of the rows, for each column of many levels and in all. Copying a tenth took the loss on new
towns with their coordinates from 1.9 times the default forest's to 0.6, and cost nothing else."""
ALSO_HIDDEN = 0.25
"""The chance that a copy lacks another such column too."""


def with_hidden_copies(task: Task, seed: int) -> tuple[Task, np.ndarray]:
    """The task with copies after its rows, and for all of these the row that each stands for."""
    columns = np.flatnonzero(task.encoded.n_codes > FIRST_LEVEL_CODE + FEW_LEVELS)
    originals = np.arange(len(task.evidence))
    if not len(columns):
        return task, originals
    random, share = np.random.default_rng(seed), min(MOST_COPIED, COPIED * len(columns))
    copied = random.permutation(np.flatnonzero(task.evidence))[: int(share * task.n_rows)]
    originals = np.append(originals, copied)
    encoded = task.encoded.take(originals)
    assert isinstance(encoded.values, Columns)
    for turn, column in enumerate(columns):
        is_hidden = random.random(len(copied)) < ALSO_HIDDEN
        is_hidden[turn :: len(columns)] = True
        encoded.values.arrays[column][len(task.evidence) :][is_hidden] = UNSEEN_CODE
    weights = None if task.weights is None else task.weights.take(originals)
    evidence = task.evidence.take(originals)
    return replace(task, encoded=encoded, weights=weights, evidence=evidence), originals
