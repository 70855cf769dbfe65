"""`fastforest evaluate`."""

from argparse import Namespace
from contextlib import closing
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fastforest.cli import scores
from fastforest.cli.commands.tables import open_data
from fastforest.cli.messages import counted, listed, quoted, say, say_json, warn
from fastforest.cli.models import Model
from fastforest.cli.options import Labels
from fastforest.cli.reading import text
from fastforest.cli.reading.indicators import EVENT, Indicator
from fastforest.cli.reading.new_rows import NewRows
from fastforest.cli.reading.source import ROW, Source
from fastforest.cli.reading.text import Cells


def run(options: Namespace) -> None:
    model = Model.load(options.model, options.n_jobs)
    model.fitted.recipe.require_target("evaluate")
    if model.task == "causal effects":
        raise ValueError(
            f"{options.model} predicts effects, which no column holds, so it cannot be scored on a "
            "file. `fastforest show` has its out-of-bag score, average effect and test."
        )
    if model.estimator.n_outputs_ > 1:
        raise ValueError(f"{options.model} has several outputs. Score it in Python, with `score`.")
    if (asked := options.target or model.record.target) is None:
        raise ValueError(f"{options.model} does not know its target's name. Pass --target.")
    with open_data(options, [*model.schema.labels, asked]) as source:
        target = source.find(asked, "--target")
        weight = options.weight and source.find(options.weight, "--weight")
        events = _events(model, source, options)
        report = {"task": model.task, "target": target}
        report |= _evaluate(model, source, target, weight, events)
    if options.json:
        say_json(report)
        return
    say(f"Task: {model.task} of {quoted(target)}")
    say(f"Rows: {report['rows']:,}")
    if events:
        say(f"Events: {report['events']:,}")
    scores.say_report(report, "Scores")


def _events(model: Model, source: Source, options: Namespace) -> Indicator | None:
    labels = Labels(options.event_value, options.censored_value)
    if model.task != "survival":
        if options.event or any(labels):
            raise ValueError(f"Events are for survival, and {options.model} is for {model.task}.")
        return None
    if (asked := options.event or model.record.event) is None:
        raise ValueError(f"{options.model} does not know its event's column. Pass --event.")
    labels = labels if any(labels) else model.record.event_labels
    missing = [*model.record.missing, *source.flags.missing]
    return Indicator(source.find(asked, "--event"), EVENT, labels, missing)


def _evaluate(
    model: Model, source: Source, target: str, weight: str | None, events: Indicator | None
) -> scores.Report:
    content = "number"
    if model.classes:
        content = "datetime" if model.classes[0].dtype.kind == "M" else "text"
    others = {target: content} | ({weight: "number"} if weight else {})
    if events and events.name in others:
        raise ValueError(f"The --event column {quoted(events.name)} is given for another flag too.")
    others |= {events.name: "text"} if events else {}
    new = NewRows(model.schema, model.record, source, others)
    for flag, name in (("--target", target), ("--event", events and events.name)):
        if name in new.columns:
            raise ValueError(f"Column {quoted(name)} is one of the model's features. Check {flag}.")
    classes = _Classes(model, [*source.flags.missing]) if model.classes else None
    parts, event_codes = [], []
    with closing(new.batches()) as batches:
        for table, values, X in batches:
            truth = (
                classes.encode(values[target])
                if classes
                else text.as_floats(values[target], target)
            )
            weights = text.as_floats(values[weight], weight) if weight else np.ones(len(X), np.int8)
            event_codes += [events.encode(values[events.name])] if events else []
            for start in range(0, len(X), model.batch_rows()):
                part = slice(start, start + model.batch_rows())
                (predicted,) = model.predict(X[part])
                found = (
                    scores.Classified.of(truth[part], predicted)
                    if classes
                    else (truth[part], predicted)
                )
                parts.append((np.asarray(table[ROW][part]), weights[part], *found))
    if not parts:
        raise ValueError(f"{source.label} has a header but no rows.")
    rows, weights, truth, *rest = map(np.concatenate, zip(*parts, strict=True))
    del parts
    kept = rows != (new.totals.leave_out() or 0)
    if events:
        had_event = np.full(len(rows), np.nan)
        had_event[kept] = events.decode(np.concatenate(event_codes)[kept])
        source.refuse_rows(target, kept & (truth < 0), rows, "a time of at least 0")
        truth = np.where(np.isnan(had_event), np.nan, np.copysign(truth, had_event - 0.5))
    if n_unlabelled := np.count_nonzero(
        unlabelled := kept & (truth < 0 if classes else np.isnan(truth))
    ):
        warn(f"Left out {counted(int(n_unlabelled), 'row')} without a target.")
    kept &= ~unlabelled
    source.refuse_rows(target, kept & np.isinf(truth), rows, "finite")
    source.refuse_rows(str(weight), kept & ~text.is_size(weights), rows, "finite and not negative")
    if not weights[kept].any():
        raise ValueError(
            f"{source.label} has no row with a target{' and a weight' * bool(weight)}."
        )
    report, shares = {"rows": int(kept.sum())}, weights[kept] if weight else None
    if events:
        return report | scores.score_risks(truth[kept], rest[0][kept], shares)
    if classes is None:
        return report | scores.score_numbers(truth[kept], rest[0][kept], shares)
    truth = classes.settle(target, truth[kept])
    found = scores.Classified(truth, *(rest if kept.all() else [each[kept] for each in rest]))
    return report | scores.score_classes(found, classes.labels, len(model.classes[0]), shares)


def _as_text(cells: Cells) -> Cells:
    """Dates in one spelling, whatever their unit and zone."""
    if pa.types.is_timestamp(cells.type) or pa.types.is_date(cells.type):
        cells = cells.cast(pa.timestamp("us"), safe=False)
    return cells.cast(pa.large_string())


class _Classes:
    """The model's classes, followed by those that only the file has."""

    def __init__(self, model: Model, missing: list[str]) -> None:
        self.labels: list[Any] = model.labels
        self._n_known = len(self.labels)
        is_dates = model.classes[0].dtype.kind == "M"
        texts = _as_text(pa.array(model.classes[0])).to_pylist() if is_dates else self.labels
        self._codes = {str(label): code for code, label in enumerate(texts)}
        self._match = text.level_matcher(list(self._codes), missing)
        self._are_words = not all(map(_is_value, self._codes))
        if {*map(text.fold, self._codes)} in ({"0", "1"}, {"false", "true"}):
            self._synonyms = dict(zip(("0", "false", "1", "true"), (0, 0, 1, 1), strict=True))
        else:
            self._synonyms = {}

    def encode(self, cells: Cells) -> np.ndarray:
        """-1 where there is no label."""
        cells = self._match(_as_text(cells))
        values = pc.unique(cells)
        codes = np.array([self._code(value) for value in values.to_pylist()], np.int32)
        return codes[np.asarray(pc.index_in(cells, values))]

    def _code(self, label: str | None) -> int:
        if label is None:
            return -1
        if label not in self._codes:
            if not self._are_words and label.lower() in text.GAPS:
                return -1
            if text.fold(label) in self._synonyms:
                return self._synonyms[text.fold(label)]
            self._codes[label] = len(self.labels)
            self.labels.append(label)
        return self._codes[label]

    def settle(self, target: str, truth: np.ndarray) -> np.ndarray:
        """Reports the scored rows' new classes, and drops those that only other rows had."""
        is_new = truth >= self._n_known
        codes, positions = np.unique(truth[is_new], return_inverse=True)
        known, new = self.labels[: self._n_known], [self.labels[code] for code in codes]
        self.labels, truth[is_new] = known + new, self._n_known + positions
        if is_new.all():
            raise ValueError(
                f"Column {quoted(target)} holds {listed(new)}, but the model's classes are "
                f"{listed(known)}. Check --target."
            )
        if new:
            warn(
                f"Column {quoted(target)} has classes that the model lacks, {listed(new)}, so "
                f"it is wrong in {counted(len(positions), 'row')}. If one means no value, pass "
                "it to --missing."
            )
        return truth


def _is_value(label: str) -> bool:
    """Whether it is a number or a truth value, among which a dash is no class."""
    return label.lower() in ("true", "false") or label.lstrip("-+$")[:1].isdigit()
