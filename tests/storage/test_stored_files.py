"""Files that format 1 wrote must load, and answer as they did, for good."""

import json
import pickle
from pathlib import Path

import numpy as np
import pytest

import fastforest
from fastforest import explain, export

FILES = sorted(Path(__file__).parent.glob("format_1/*.forest"))


@pytest.mark.parametrize("file", FILES, ids=lambda file: file.stem)
@pytest.mark.parametrize("mmap", [False, True])
def test_a_stored_file(file, mmap, samples):
    expected = json.loads(file.with_suffix(".json").read_text())
    assert samples.answers(fastforest.load(file, mmap)) == expected


def test_a_stored_pickle(samples):
    file = samples.FOLDER / "forest_classifier.pickle"
    expected = json.loads(file.with_suffix(".json").read_text())
    assert samples.answers(pickle.loads(file.read_bytes())) == expected


@pytest.mark.filterwarnings("error")
def test_the_first_step_of_an_exported_pipeline(samples):
    columns, rows, expected = pickle.loads((samples.FOLDER / "columns.pickle").read_bytes())
    np.testing.assert_array_equal(columns(rows), expected)
    assert columns.names() == ["x1", "x0 (tree 0)", "x0 (tree 1)"]


@pytest.mark.parametrize("file", FILES, ids=lambda file: file.stem)
def test_a_stored_file_saved_again(file, samples, path):
    fastforest.load(file).save(path)
    assert samples.answers(fastforest.load(path)) == samples.answers(fastforest.load(file))


@pytest.mark.filterwarnings("error")
def test_an_old_model_keeps_its_rare_levels_and_knows_its_training_rows(samples):
    model, X = fastforest.load(samples.FOLDER / "many_levels.forest"), samples.table()
    X, y = X.drop(columns=["fine", "id"]), samples.ROW * 5 % 47 / 4
    before = model.predict_trees(X)
    assert len(explain.oob_curve(model, X, y)) == 3
    model.set_params(warm_start=True, n_estimators=5).fit(X, y)
    np.testing.assert_array_equal(model.predict_trees(X)[:, :3], before)
    rows = X.assign(text="new")
    exported = export.to_sklearn(model, check_precision=False)
    np.testing.assert_allclose(exported.predict(rows), model.predict(rows))


def test_the_files_cover_every_estimator_and_kind_of_column():
    loaded = list(map(fastforest.load, FILES))
    assert len({type(model) for model in loaded}) == 7
    assert set(loaded[0]._fitted.schema.kinds) == {
        "number",
        "datetime",
        "duration",
        "category",
        "ordered",
    }
    assert any(tree.exact is not None for model in loaded for tree in model._fitted.forest.trees)
