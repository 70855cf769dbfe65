"""Files that format 1 wrote must load, and answer as they did, for good."""

import json
import pickle
from pathlib import Path

import pytest

import fastforest
from fastforest._model_file import ESTIMATORS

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


def test_the_files_cover_every_estimator_and_kind_of_column():
    loaded = list(map(fastforest.load, FILES))
    assert {type(model).__name__ for model in loaded} == set(ESTIMATORS)
    assert set(loaded[0]._schema.kinds) == {"number", "datetime", "duration", "category", "ordered"}
    assert any(tree.exact is not None for model in loaded for tree in model._forest.trees)
