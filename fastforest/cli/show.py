"""`fastforest show`, and the parts of it that `fit` prints too."""

from argparse import Namespace
from collections.abc import Mapping
from typing import Any

import numpy as np

import fastforest
from fastforest._data import Schema
from fastforest._estimators.persistence import default_parameters
from fastforest.cli.memory import recall
from fastforest.cli.messages import counted, listed, quoted, say, say_table
from fastforest.cli.spelling import Spelling

KINDS = {"datetime": "date", "ordered": "ordered category"}
BAR_WIDTH = 30


def run(options: Namespace) -> None:
    model = fastforest.load(options.model, mmap=True)
    memory, trees = recall(model), model._forest.trees
    n_leaves = sum(len(tree.counts) for tree in trees)
    say(f"Model: {type(model).__name__}, {counted(len(trees), 'tree')}, {n_leaves:,} leaves")
    target = quoted(memory.target) if memory.target else counted(model.n_outputs_, "output")
    say(f"Task: {'classification' if model._classes else 'regression'} of {target}")
    for labels in model._classes or ():
        say(f"Classes: {listed(labels)}")
    defaults = default_parameters(model.__class__)
    changed = {
        name: value
        for name, value in model.get_params().items()
        if repr(value) != repr(defaults[name]) and name not in ("n_jobs", "verbose")
    }
    say(f"Parameters: {_assignments(changed) or 'the defaults'}")
    say_columns(model._schema, memory.spellings)
    say_scores(model)
    if options.importance:
        say_importances(model, "Feature importance")


def say_columns(schema: Schema, spellings: Mapping[str, Spelling]) -> None:
    rows = []
    for name, kind, levels in zip(schema.labels, schema.kinds, schema.levels, strict=True):
        notes = [KINDS.get(kind, kind), *spellings.get(name, Spelling()).describe()]
        if levels is not None:
            notes.append(counted(len(levels), "level"))
        rows.append((name, ", ".join(notes)))
    say_table("Columns", rows)


def say_scores(model: Any) -> None:
    if hasattr(model, "best_params_"):
        settings = counted(len(model.trials_), "setting")
        say(f"Tuned over {settings}: {_assignments(model.best_params_)}")
    if hasattr(model, "oob_score_"):
        usual = "accuracy" if model._classes else "R2"
        name = model.oob_score if isinstance(model.oob_score, str) else usual
        say(f"Out-of-bag score ({name}): {model.oob_score_:.4f}")


def say_importances(model: Any, title: str, most: int | None = None) -> None:
    values = model.feature_importances_
    bars = np.rint(BAR_WIDTH * values / (values.max() or 1)).astype(int)
    permuted = getattr(model, "importance", None) == "permutation"
    measure = "rise in out-of-bag error under permutation" if permuted else "share of impurity"
    style = "9.4g" if permuted else ".4f"
    rows = (
        (model._schema.labels[j], f"{values[j]:{style}}  {'#' * bars[j]}".rstrip())
        for j in np.argsort(-values, kind="stable")[:most]
    )
    say_table(f"{title} ({measure})", rows)


def _assignments(parameters: Mapping[str, Any]) -> str:
    return ", ".join(f"{name}={value!r}" for name, value in parameters.items())
