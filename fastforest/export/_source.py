"""What every export reads from a model."""

import json
from collections.abc import Iterator
from importlib import import_module
from types import ModuleType
from typing import Any

import numpy as np

from fastforest._core.prediction.aggregation import Method
from fastforest._core.prediction.tree_view import TreeView
from fastforest._core.trees.forest import as_votes
from fastforest._core.trees.tree import Tree
from fastforest._estimators.base import Model


class Source:
    def __init__(self, model: Any) -> None:
        if not isinstance(model, Model):
            raise TypeError(f"Expected a fitted fastforest estimator, got {type(model).__name__}.")
        self.model: Any = model
        self.forest = model._fitted_forest()
        self.schema, self.classes, self.outputs = model._schema, model._classes, self.forest.outputs
        self.n_trees = len(self.forest.trees)
        self.method: Method = self.model._method()

    def refuse_median(self, target: str) -> None:
        if self.method == "median":
            raise ValueError(
                f"{target} can only average trees, so it cannot represent aggregation='median'. "
                "Use to_onnx, or set_params(aggregation='mean')."
            )

    def leaf_values(self, tree: Tree) -> np.ndarray:
        """Leaves x width: what the forest combines, which under hard voting is the vote."""
        return (as_votes(tree, self.outputs) if self.method == "votes" else tree).leaf_values()

    def padded(self, values: np.ndarray) -> np.ndarray:
        """Rows x width as rows x outputs x the most classes that an output has."""
        if len(set(self.outputs.sizes)) == 1:
            return values.reshape(len(values), len(self.outputs.sizes), -1)
        most = max(self.outputs.sizes)
        parts = self.outputs.split(values)
        return np.stack([np.pad(part, [(0, 0), (0, most - part.shape[1])]) for part in parts], 1)

    def view(self, index: int) -> TreeView:
        return TreeView(self.forest.subset([index]), self.schema)

    def views(self) -> Iterator[tuple[Tree, TreeView]]:
        return zip(self.forest.trees, map(self.view, range(self.n_trees)), strict=True)

    def plain_classes(self) -> list[list[Any]] | None:
        return None if self.classes is None else list(map(plain, self.classes))

    def description(self) -> str:
        """JSON for whoever feeds the exported model without this library."""
        schema = self.schema
        columns = [
            {"name": name, "kind": kind} | ({} if levels is None else {"levels": plain(levels)})
            for name, kind, levels in zip(schema.labels, schema.kinds, schema.levels, strict=True)
        ]
        return json.dumps({"columns": columns, "classes": self.plain_classes()})


def plain(values: np.ndarray) -> list[Any]:
    """Labels or levels as Python's numbers and strings."""
    return list(map(str, values)) if values.dtype.kind in "mM" else values.tolist()


def import_target(name: str) -> ModuleType:
    try:
        return import_module(name)
    except ImportError as error:
        raise ImportError(
            f'This export needs {name}, from the "export" extra. '
            'Run `pip install ".[export]"` in the fastforest clone.'
        ) from error
