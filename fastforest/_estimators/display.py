"""What a notebook shows of a fitted model."""

from html import escape
from typing import Any

import numpy as np

from fastforest._core.labels import score_name, shorten

SHOWN_FEATURES = 8
SHOWN_CLASSES = 6
BAR_PIXELS = 120
CELL = "text-align:left;padding:1px 12px 1px 0"


class Displayed:
    def _html_repr(self: Any) -> str:
        """scikit-learn's hook, which its `display` setting turns off. Unfitted, it is theirs."""
        if not self.__sklearn_is_fitted__():
            return super()._html_repr()  # type: ignore[misc]
        facts = [(name, escape(text)) for name, text in _facts(self).items()]
        return (
            f'<div><pre style="white-space:pre-wrap">{escape(repr(self))}</pre>'
            f"{_table(facts)}{_top_features(self)}</div>"
        )


def _facts(model: Any) -> dict[str, str]:
    fitted, facts = model._fitted, {}
    forest, schema = fitted.forest, fitted.schema
    leaves = np.mean([len(tree.counts) for tree in forest.trees])
    if model._is_ensemble:
        facts["Trees"] = f"{len(forest.trees):,}, of {leaves:,.0f} leaves on average"
    else:
        facts["Leaves"] = f"{leaves:,.0f}"
    facts["Training rows"] = f"{forest.bags[-1].sampler.n_rows:,}"
    kinds = (f"{schema.kinds.count(kind):,} {kind}" for kind in dict.fromkeys(schema.kinds))
    facts["Columns"] = ", ".join(kinds)
    if model.n_outputs_ > 1:
        facts["Outputs"] = f"{model.n_outputs_:,}"
    elif fitted.classes is not None:
        labels = fitted.classes[0]
        more = f" and {len(labels) - SHOWN_CLASSES:,} more" * (len(labels) > SHOWN_CLASSES)
        facts["Classes"] = ", ".join(map(shorten, labels[:SHOWN_CLASSES])) + more
    if isinstance(score := getattr(model, "oob_score_", None), float):
        facts[f"Out-of-bag {score_name(fitted.target, model.oob_score)}"] = f"{score:.4g}"
    return facts


def _top_features(model: Any) -> str:
    importances = getattr(model, "feature_importances_", np.zeros(1))
    if not (np.isfinite(importances).all() and importances.any()):
        return ""
    rows = []
    for j in np.argsort(-importances, kind="stable")[:SHOWN_FEATURES]:
        width = BAR_PIXELS * importances[j] / importances.max()
        style = f"display:inline-block;height:0.7em;width:{width:.0f}px;background:#1f77b4"
        bar = f'<span style="{style}"></span> {importances[j]:.3g}'
        rows.append((shorten(model._fitted.schema.labels[j]), bar))
    kind = escape(str(getattr(model, "importance", "impurity")))
    return f"<p><b>Top features</b> by {kind} importance</p>{_table(rows)}"


def _table(rows: list[tuple[str, str]]) -> str:
    """Of headings as text, and cells as HTML."""
    lines = (
        f'<tr><th style="{CELL}">{escape(name)}</th><td style="{CELL}">{cell}</td></tr>'
        for name, cell in rows
    )
    # These classes keep each version of MathJax from reading dollar signs as formulas.
    return f'<table class="tex2jax_ignore mathjax_ignore">{"".join(lines)}</table>'
