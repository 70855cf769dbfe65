"""`fastforest show`, and the parts of it that `fit` prints too."""

from argparse import Namespace
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

import numpy as np

from fastforest._data import Schema
from fastforest._estimators.persistence import default_parameters
from fastforest.cli.messages import counted, listed, quoted, say, say_table
from fastforest.cli.models import Model
from fastforest.cli.options import Spelling

CONTENTS = {"datetime": "date", "ordered": "ordered category"}
CONVENTIONS = {"comma": "decimal comma", "point": "", "hours": "h:mm", "minutes": "m:ss"}
MEASURES = {
    "impurity": "share of impurity",
    "corrected": "impurity, corrected for chance",
    "permutation": "rise in out-of-bag error under permutation",
    "effect": "share of the differences in effect",
}
OWN_MEASURES = {"causal effects": "effect"}
BAR_WIDTH = 30


def run(options: Namespace) -> None:
    model = Model.load(options.model)
    estimator, record, leaves = model.estimator, model.record, model.leaves
    kind: type = type(estimator)
    say(f"Model: {kind.__name__}, {counted(len(leaves), 'tree')}, {sum(leaves):,} leaves")
    target = quoted(record.target) if record.target else counted(estimator.n_outputs_, "output")
    say(f"Task: {model.task}" + f" of {target}" * model.fitted.target.is_supervised)
    for role, name in (("Event", record.event), ("Treatment", record.treatment)):
        if name:
            say(f"{role}: {quoted(name)}")
    for labels in model.classes:
        say(f"Classes: {listed([*labels])}")
    changed = {
        name: value
        for name, default in sorted(default_parameters(kind).items())
        if repr(value := getattr(estimator, name)) != repr(default)
        and name not in ("n_jobs", "verbose")
    }
    say(f"Parameters: {_assignments(changed) or 'the defaults'}")
    say_columns(model.schema, record.spellings)
    say_scores(model)
    say_effects(describe_effects(model))
    if options.importance:
        model.fitted.recipe.require_target("--importance")
        say_importances(model, "Feature importance")


def describe_columns(schema: Schema, spellings: Mapping[str, Spelling]) -> dict[str, str]:
    described = {}
    for name, kind, levels in zip(schema.labels, schema.kinds, schema.levels, strict=True):
        notes = [CONTENTS.get(kind, kind), *_describe(spellings.get(name, Spelling()))]
        if levels is not None:
            notes.append(counted(len(levels), "level"))
        described[name] = ", ".join(notes)
    return described


def _describe(spelling: Spelling) -> list[str]:
    convention, thousands, unit = spelling
    notes = CONVENTIONS.get(convention, convention), "thousands separators" * thousands
    return [note for note in (*notes, unit and f"in {unit}") if note]


def say_columns(schema: Schema, spellings: Mapping[str, Spelling]) -> None:
    say_table("Columns", describe_columns(schema, spellings).items())


def say_scores(model: Model) -> None:
    estimator = model.estimator
    if hasattr(estimator, "best_params_"):
        settings = counted(len(estimator.trials_), "setting")
        say(f"Tuned over {settings}: {_assignments(estimator.best_params_)}")
    if hasattr(estimator, "n_stages_"):
        say(f"Stages: {estimator.n_stages_}")
    if hasattr(estimator, "oob_score_"):
        usual = model.fitted.target.score_name.replace("²", "2")
        name = estimator.oob_score if isinstance(estimator.oob_score, str) else usual
        line, baseline = (
            f"Out-of-bag score ({name}): {estimator.oob_score_:.4f}",
            model.record.baseline,
        )
        say(
            f"{line}, against {baseline:.4f} for the commonest class"
            if baseline and name == "accuracy"
            else line
        )


def describe_effects(model: Model) -> dict[str, Any]:
    """A causal forest's findings, and nothing for another kind."""
    if not hasattr(estimator := model.estimator, "average_effect"):
        return {}
    return {
        "average_effect": asdict(estimator.average_effect()),
        "heterogeneity": asdict(estimator.heterogeneity_test()),
    }


def say_effects(effects: Mapping[str, Any]) -> None:
    if not effects:
        return
    line = (
        "Average effect: {estimate:.4g}, standard error {standard_error:.3g}, "
        "95% interval {interval[0]:.4g} to {interval[1]:.4g}, p = {p_value:.2g}"
    )
    say(line.format(**effects["average_effect"]))
    say(f"Test of whether the effect varies: p = {effects['heterogeneity']['p_value']:.2g}")


def say_importances(model: Model, title: str, most: int | None = None) -> None:
    values, measure = (
        model.estimator.feature_importances_,
        getattr(model.estimator, "importance", OWN_MEASURES.get(model.task, "impurity")),
    )
    bars = np.rint(BAR_WIDTH * values / (values.max() or 1)).astype(int)
    style = ".4f" if "share" in MEASURES[measure] else "9.4g"
    rows = (
        (model.schema.labels[j], f"{values[j]:{style}}  {'#' * bars[j]}".rstrip())
        for j in np.argsort(-values, kind="stable")[:most]
    )
    say_table(f"{title} ({MEASURES[measure]})", rows)


def _assignments(parameters: Mapping[str, Any]) -> str:
    return ", ".join(f"{name}={value!r}" for name, value in parameters.items())
