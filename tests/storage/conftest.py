import runpy
import warnings
from pathlib import Path
from types import SimpleNamespace

import pytest


@pytest.fixture(scope="session")
def samples():
    """The table and the recipes behind the stored files: every estimator and kind of column."""
    return SimpleNamespace(**runpy.run_path(str(Path(__file__).parent / "format_1/write_files.py")))


@pytest.fixture(scope="session")
def models(samples):
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # of so few bags
        return samples.fitted_models()


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.forest"
