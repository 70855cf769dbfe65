"""Runs a function once another package is imported, without importing it."""

import sys
from collections.abc import Callable
from importlib.abc import Loader
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any


class ImportHook:
    """A finder that lets the others find one module, and runs callbacks after it has loaded."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.callbacks: list[Callable[[], None]] = []
        sys.meta_path.insert(0, self)

    def call_once_imported(self, callback: Callable[[], None]) -> None:
        if sys.modules.get(self.name) is None:
            self.callbacks.append(callback)
        else:
            callback()

    def find_spec(self, name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        if name != self.name:
            return None
        others = sys.meta_path[sys.meta_path.index(self) + 1 :]
        spec = next(filter(None, (each.find_spec(name, path, target) for each in others)), None)
        if spec is not None and spec.loader is not None:
            spec.loader = _Loader(spec.loader, self.callbacks)
        return spec


class _Loader(Loader):
    def __init__(self, loader: Loader, callbacks: list[Callable[[], None]]) -> None:
        self.loader, self.callbacks = loader, callbacks

    def exec_module(self, module: ModuleType) -> None:
        assert module.__spec__ is not None
        module.__loader__ = module.__spec__.loader = self.loader
        self.loader.exec_module(module)
        while self.callbacks:
            self.callbacks.pop()()
