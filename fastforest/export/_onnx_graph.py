"""An ONNX model under construction."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import numpy as np

from fastforest.export._common import import_target
from fastforest.export._onnx_trees import Arrays

ML = "ai.onnx.ml"
OPERATOR_SETS = {"": 21, ML: 5}
IR_VERSION = 10
"""Those of ONNX 1.16, the first whose trees give float64."""
MAX_BYTES = 2**31 - 1
"""Of any protobuf message."""
SPLIT_BYTES = 40
"""A little more than a split and its leaf take in a model near that limit."""


class Graph:
    """Builds the model in place, because ONNX's helpers copy whatever they are handed."""

    def __init__(self) -> None:
        self.onnx = import_target("onnx")
        self.model = self.onnx.ModelProto(ir_version=IR_VERSION, producer_name="fastforest")
        for domain, version in OPERATOR_SETS.items():
            self.model.opset_import.add(domain=domain, version=version)
        self.graph = self.model.graph
        self.graph.name = "forest"
        self.tensor = self.onnx.numpy_helper.from_array
        self.size = 0
        self.input_names: set[str] = set()

    def _free_name(self, name: str) -> str:
        """Inputs have the names of the user's columns, which may be any."""
        while name in self.input_names:
            name += "_"
        return name

    def count_bytes(self, size: int) -> None:
        self.size += size
        if self.size > MAX_BYTES:
            raise ValueError(
                "ONNX cannot represent a model of over 2 GB. Grow fewer or smaller trees."
            )

    def add(self, operator: str, *inputs: Any, result: str = "", **attributes: Any) -> str:
        """Returns the node's first output. An input is an earlier output's name, or a constant."""
        names = [each if isinstance(each, str) else self._constant(each) for each in inputs]
        result = self._free_name(result or f"{operator}_{len(self.graph.node)}")
        outputs = [result, self._free_name(f"{result}_indices")] if operator == "TopK" else [result]
        self.graph.node.append(self.onnx.helper.make_node(operator, names, outputs, **attributes))
        return result

    def _constant(self, value: Any) -> str:
        name, array = self._free_name(f"constant_{len(self.graph.initializer)}"), np.asarray(value)
        self.count_bytes(array.nbytes)
        self.graph.initializer.append(self.tensor(array, name))
        return name

    def add_lookup(self, source: str, keys: np.ndarray, values: np.ndarray, default: int) -> str:
        """Each element's int64 in `values`, found by its key. NaN may be a key."""
        self.count_bytes(keys.nbytes + values.nbytes)
        return self.add(
            "LabelEncoder",
            source,
            domain=ML,
            keys_tensor=self.tensor(keys),
            values_tensor=self.tensor(values.astype(np.int64)),
            default_tensor=self.tensor(np.array([default], np.int64)),
        )

    def add_trees(self, features: str, n_targets: int, trees: Iterable[Arrays]) -> str:
        result = self.add("TreeEnsemble", features, domain=ML, n_targets=n_targets)  # it sums
        parts: dict[str, list[np.ndarray]] = defaultdict(list)
        for tree in trees:
            self.count_bytes(SPLIT_BYTES * len(tree["nodes_splits"]))
            for name, values in tree.items():
                parts[name].append(values)
        kinds, attributes = self.onnx.AttributeProto, self.graph.node[-1].attribute
        for name in list(parts):
            values = np.concatenate(parts.pop(name))
            if values.dtype == np.int64:
                attributes.add(name=name, type=kinds.INTS).ints.extend(values)
            else:
                attributes.add(name=name, type=kinds.TENSOR, t=self.tensor(values))
        return result

    def port(self, name: str, dtype: Any, *row_shape: int) -> Any:
        kind = self.onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        return self.onnx.helper.make_tensor_value_info(name, kind, ["rows", *row_shape])

    def add_input(self, name: str, dtype: Any, *row_shape: int) -> None:
        """Call it before any node is added, so that none takes the name."""
        self.input_names.add(name)
        self.graph.input.append(self.port(name, dtype, *row_shape))

    def add_output(self, name: str, value: str, dtype: Any, *row_shape: int) -> None:
        self.graph.output.append(
            self.port(self.add("Identity", value, result=name), dtype, *row_shape)
        )
