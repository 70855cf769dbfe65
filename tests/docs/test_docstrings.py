"""Reads every public docstring with numpydoc's own parser, and compares it with the code."""

import dataclasses
import doctest
import inspect
import subprocess
import sys
from importlib import import_module

import numpy as np
import pandas as pd
import pytest
from numpydoc.docscrape import NumpyDocString
from sklearn.base import BaseEstimator

import fastforest
from fastforest._core.docstrings import documented

SUBMODULES = ["dask", "explain", "export", "plot"]


def is_ours(member):
    return (getattr(member, "__module__", None) or "").startswith("fastforest")


def public_names():
    for module in [fastforest, *(import_module(f"fastforest.{name}") for name in SUBMODULES)]:
        for name in module.__all__:
            path, member = f"{module.__name__}.{name}", getattr(module, name)
            if callable(member):
                yield path, member
            if inspect.isclass(member):
                for key in dir(member):
                    method = inspect.getattr_static(member, key)
                    if inspect.isfunction(method) and is_ours(method) and key[0] != "_":
                        yield f"{path}.{key}", method


PUBLIC = dict(public_names())
RESULTS = [path for path, member in PUBLIC.items() if dataclasses.is_dataclass(member)]
ESTIMATORS = [
    path
    for path, member in PUBLIC.items()
    if inspect.isclass(member) and issubclass(member, BaseEstimator)
]


def section(member, title):
    """The entries by name. Each must have a type and a description."""
    entries = NumpyDocString(member.__doc__)[title]
    assert [entry.name for entry in entries if not (entry.type and entry.desc)] == []
    return {entry.name: entry for entry in entries}


def properties(kind):
    found = {name: inspect.getattr_static(kind, name) for name in dir(kind) if name[0] != "_"}
    return {
        name for name, each in found.items() if isinstance(each, property) and is_ours(each.fget)
    }


@pytest.mark.parametrize("path", [path for path in PUBLIC if path not in RESULTS])
def test_the_parameters_and_defaults_are_those_of_the_signature(path):
    member = PUBLIC[path]
    assert NumpyDocString(member.__doc__ or "")["Summary"] != [""]
    signature, described = inspect.signature(member), section(member, "Parameters")
    assert list(described) == [name for name in signature.parameters if name != "self"]
    for name, entry in described.items():
        _, has_default, shown = entry.type.partition(", default=")
        default = eval(shown, {"numpy": np}) if has_default else inspect.Parameter.empty
        assert default == signature.parameters[name].default
    if not inspect.isclass(member) and signature.return_annotation is not None:
        assert section(member, "Returns")


@pytest.mark.parametrize("path", ESTIMATORS)
def test_the_attributes_are_those_of_a_fitted_estimator(path):
    model = PUBLIC[path]()
    if {"oob_score", "bootstrap"} <= model.get_params().keys():
        model.set_params(oob_score=True, bootstrap=True)
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(40, 2)), columns=["a", "b"])
    y = np.arange(40) % 2
    y = np.c_[y, np.arange(40)] if "Survival" in path else y
    model.fit(X, y, **({"treatment": np.arange(40) // 2 % 2} if "Causal" in path else {}))
    fitted = {name for name in vars(model) if name[0] != "_"} - model.get_params().keys()
    readable = {name for name in properties(type(model)) if hasattr(model, name)}
    assert section(type(model), "Attributes").keys() == fitted | readable


@pytest.mark.parametrize("path", RESULTS)
def test_the_attributes_are_the_fields_of_a_result(path):
    kind = PUBLIC[path]
    fields = {field.name for field in dataclasses.fields(kind) if field.name[0] != "_"}
    assert section(kind, "Attributes").keys() == fields | properties(kind)


@pytest.mark.parametrize("path", [path for path in PUBLIC if ">>>" in (PUBLIC[path].__doc__ or "")])
def test_the_example_prints_what_it_shows(path):
    example = doctest.DocTestParser().get_doctest(PUBLIC[path].__doc__, {}, path, None, None)
    assert doctest.DocTestRunner().run(example).failed == 0


def test_dir_shows_the_public_names_before_they_are_imported_and_docstrings_are_optional():
    code = (
        "import fastforest; print(*dir(fastforest)); from fastforest import *; fastforest.explain"
    )
    shown = subprocess.check_output([sys.executable, "-OO", "-c", code], text=True).split()
    assert {name for name in shown if name[0] != "_"} == {*fastforest.__all__, *SUBMODULES}


def test_a_docstring_overrides_a_group_which_overrides_the_common_texts():
    @documented("Parameters\n----------\nverbose : int\n    Group.\nn_jobs : int\n    Group.")
    def function(max_depth, verbose=3, n_jobs="all"):
        """Summary.

        Notes
        -----
        Kept.

        Parameters
        ----------
        n_jobs : str
            Own.

            In two paragraphs.
        """

    max_depth, verbose, n_jobs = section(function, "Parameters").values()
    assert "root to a leaf" in max_depth.desc[0]
    assert verbose == ("verbose", "int, default=3", ["Group."])
    assert n_jobs == ("n_jobs", 'str, default="all"', ["Own.", "", "In two paragraphs."])
    assert function.__doc__.endswith("Notes\n-----\nKept.\n")
