"""shap and treelite have no way to add a model: they ask `isinstance` of scikit-learn's classes.

So a model answers as such a class when one of those two asks, and to nobody else. Registered for
all to see, it would be trusted by converters that we cannot stop from misreading it, and
`partial_dependence` would change to a method that gives other values.
"""

import sys
from collections.abc import Callable
from functools import partial
from importlib import import_module
from types import SimpleNamespace
from typing import Any, ClassVar

from fastforest._core.fitted import FittedForest
from fastforest._core.prediction.tree_view import TreeView
from fastforest._estimators.other_tools.import_hook import ImportHook
from fastforest._estimators.other_tools.limits import check_readable

SKL2ONNX = ImportHook("skl2onnx")


def asking_tool() -> str | None:
    """The name of shap or treelite, if its code called the function that calls this."""
    frame = sys._getframe(1).f_back
    if frame is not None and frame.f_globals.get("__name__") == "abc":  # on behalf of isinstance
        frame = frame.f_back
    package = "" if frame is None else str(frame.f_globals.get("__name__")).partition(".")[0]
    return package if package in ("shap", "treelite") else None


class Disguised:
    _scikit_learn_class: ClassVar[str | None] = None
    """Within `sklearn`, the class whose trees the tools read as they should read these."""
    _derive: Callable[..., Any]

    def __init_subclass__(cls, **keywords: Any) -> None:
        super().__init_subclass__(**keywords)
        # A user's subclass may predict in its own way, so skl2onnx takes none unasked.
        if cls._scikit_learn_class is not None and cls.__module__.startswith("fastforest."):
            name = cls._scikit_learn_class.rpartition(".")[2]
            SKL2ONNX.call_once_imported(partial(_register_with_skl2onnx, cls, name))

    @property
    def __class__(self) -> type:
        if self._scikit_learn_class is None or asking_tool() is None:
            return type(self)
        module, name = self._scikit_learn_class.split(".")
        return getattr(import_module(f"sklearn.{module}"), name)

    @__class__.setter
    def __class__(self, kind: type) -> None:
        vars(object)["__class__"].__set__(self, kind)

    def __str__(self) -> str:
        """`shap.Explainer` hides why it cannot read a model, and shows only this."""
        if asking_tool() == "shap" and self._scikit_learn_class is not None:
            try:
                check_readable(self, "shap")
            except ValueError as error:
                return f"{self!r}. {error}"
        return repr(self)

    def _trees_for(self, tool: str) -> list[Any]:
        """What the tool gets for `estimators_`."""
        check_readable(self, tool)
        return self._derive("disguised trees", _disguised_trees)


class _DisguisedTree(TreeView):
    @property  # type: ignore[misc]
    def __class__(self) -> type:
        from sklearn.tree._tree import Tree

        return Tree


def _disguised_trees(fitted: FittedForest) -> list[Any]:
    return [
        SimpleNamespace(tree_=_DisguisedTree(fitted.forest.subset([index]), fitted.schema))
        for index in range(fitted.n_trees)
    ]


def _register_with_skl2onnx(kind: type, name: str) -> None:
    from fastforest._estimators.other_tools.onnx_converter import register

    register(kind, name)
