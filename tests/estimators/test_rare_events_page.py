import re
from pathlib import Path

import numpy as np
import pytest
from sklearn.metrics import brier_score_loss, recall_score

PAGE = Path(__file__).parents[2] / "docs" / "rare-events.md"


def test_the_page_runs_and_shows_what_it_says():
    names = {}
    for block in re.findall(r"```python\n(.*?)```", PAGE.read_text(encoding="utf-8"), re.DOTALL):
        exec(block, names)
    X, y, plain, balanced = (names[key] for key in ("X_test", "y_test", "plain", "balanced"))
    assert brier_score_loss(y, names["risk"]) < brier_score_loss(y, plain.predict_proba(X))
    assert names["risk"].mean() == pytest.approx(y.mean(), rel=0.15)
    recall = recall_score(y, balanced.predict(X))
    assert recall > 2 * recall_score(y, plain.predict(X))
    assert balanced.oob_score_ == pytest.approx(recall, abs=0.1)
    assert names["importances"].names[names["importances"].mean.argmax()] == "balance"
    assert names["flattered"] > names["honest"] + 0.1
    assert np.flatnonzero(names["test"].adjusted_p_values < 0.05).tolist() == [0]
    future = ~names["past"]
    assert np.ptp(names["flat"].predict(names["by_date"][future])) == 0
    assert names["seasonal"].score(names["calendar"][future], names["sales"][future]) > 0.9
