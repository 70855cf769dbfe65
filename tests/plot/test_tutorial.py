import re
from pathlib import Path

from numpy.testing import assert_array_equal

PAGE = Path(__file__).parents[2] / "docs" / "tutorial.md"


def test_the_tutorial_runs_from_raw_frame_to_saved_model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    for block in re.findall(r"```python\n(.*?)```", PAGE.read_text(encoding="utf-8"), re.DOTALL):
        exec(block, names)
    assert len(names["table"]) == 4454
    assert names["test_auc"] > 0.8
    assert len(list(tmp_path.glob("*.png"))) == 6
    assert_array_equal(*(names[key].predict_proba(names["X"]) for key in ("model", "loaded")))
