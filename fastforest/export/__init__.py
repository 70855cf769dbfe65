"""A fitted model in other libraries' forms. What a target cannot represent is a ValueError."""

from fastforest.export._columns import encode
from fastforest.export._onnx import to_onnx
from fastforest.export._sklearn import to_sklearn
from fastforest.export._text import to_text
from fastforest.export._treelite import to_treelite

__all__ = ["encode", "to_onnx", "to_sklearn", "to_text", "to_treelite"]
