"""`show` and `predict` do without the slow imports, and give the same output."""

import subprocess
import sys

import pandas as pd
import pytest

from fastforest._kinds import FOLDERS, estimator_class, model_class

COMMAND = """
import sys
from fastforest.cli import main
status = main()
sys.exit(status or " ".join(filter(sys.modules.get, ["pandas", "scipy", "sklearn"])) or 0)
"""
EVERY_MODEL = """
import sys
from fastforest._kinds import FOLDERS, model_class
print(len(list(map(model_class, FOLDERS))), *{"pandas", "scipy", "sklearn"} & sys.modules.keys())
"""


def test_no_kind_of_model_needs_the_slow_imports():
    printed = subprocess.check_output([sys.executable, "-c", EVERY_MODEL], text=True)
    assert printed.split() == [str(len(FOLDERS))]


@pytest.mark.parametrize("name", FOLDERS)
def test_an_estimator_adds_no_parameter_or_check_to_its_model(name):
    estimator, model = estimator_class(name), model_class(name)
    assert model.__name__ == name
    for member in ("__init__", "_rules", "_check_parameters", "_check_restored", "_ingredients"):
        assert getattr(estimator, member) == getattr(model, member)


@pytest.mark.parametrize(
    ("fit", "command"),
    [
        ("houses.csv --target city", "show model.forest --importance"),
        ("houses.csv --target city", "predict model.forest houses.csv --proba --keep sold"),
        ("houses.csv --target price", "predict model.forest houses.csv --explain 2"),
        ("houses.csv --target city", "evaluate model.forest houses.csv"),
        ("times.parquet --kind isolation", "predict model.forest times.parquet --keep at"),
        (
            "times.parquet --target price --kind quantile",
            "predict model.forest times.parquet --quantiles 0.1,0.9",
        ),
    ],
)
def test_a_command_on_its_own_gives_the_same_output(run, houses, fit, command):
    tick = pd.Timedelta(1, "ns")
    at = (houses.sold + tick).dt.tz_localize("Europe/Oslo")
    houses.assign(at=at, age=at - at.min() + tick).to_parquet("times.parquet")
    run(f"fit {fit}")
    alone = subprocess.run(
        [sys.executable, "-c", COMMAND, *command.split()], capture_output=True, encoding="utf-8"
    )
    assert alone.returncode == 0, alone.stderr
    assert alone.stdout == run(command).out
