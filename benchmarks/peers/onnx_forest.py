"""A fitted scikit-learn forest as one ONNX node, for onnxruntime to predict with.

This is the operator that skl2onnx emits, filled from whole arrays: skl2onnx takes about 9 µs and
550 bytes a node, which is minutes and gigabytes for a hundred full trees.
"""

from pathlib import Path
from typing import Any

import numpy as np
from onnx import AttributeProto, TensorProto, helper

# The newest versions in which TreeEnsembleClassifier and TreeEnsembleRegressor are current.
OPERATOR_SETS = {"": 17, "ai.onnx.ml": 3}
FILE_VERSION = 8
LIST_KINDS = {
    "i": (AttributeProto.INTS, "ints"),
    "f": (AttributeProto.FLOATS, "floats"),
    "S": (AttributeProto.STRINGS, "strings"),
}


def write_onnx(forest: Any, path: Path, has_gaps: bool) -> None:
    """The input is `X`, float32. The first output is the class or the predicted values."""
    if hasattr(forest, "classes_"):
        operator, leaf_prefix = "TreeEnsembleClassifier", "class"
        outputs = {"label": TensorProto.INT64, "probabilities": TensorProto.FLOAT}
        settings = {"classlabels_int64s": forest.classes_.tolist()}
    else:
        operator, leaf_prefix = "TreeEnsembleRegressor", "target"
        outputs = {"value": TensorProto.FLOAT}
        settings = {"n_targets": forest.n_outputs_}
    graph = helper.make_graph(
        [helper.make_node(operator, ["X"], list(outputs), domain="ai.onnx.ml", **settings)],
        "forest",
        [helper.make_tensor_value_info("X", TensorProto.FLOAT, [None, forest.n_features_in_])],
        [helper.make_tensor_value_info(name, kind, None) for name, kind in outputs.items()],
    )
    versions = [helper.make_opsetid(*entry) for entry in OPERATOR_SETS.items()]
    model = helper.make_model(graph, opset_imports=versions, ir_version=FILE_VERSION)

    attributes: dict[str, AttributeProto] = {}
    for index, estimator in enumerate(forest.estimators_):
        arrays = _node_arrays(estimator.tree_, index, has_gaps)
        arrays |= _leaf_arrays(estimator.tree_, index, len(forest.estimators_), leaf_prefix)
        for name, values in arrays.items():
            kind, field = LIST_KINDS[values.dtype.kind]
            if name not in attributes:
                attributes[name] = model.graph.node[0].attribute.add(name=name, type=kind)
            getattr(attributes[name], field).extend(values.tolist())
    path.write_bytes(model.SerializeToString())


def _node_arrays(tree: Any, index: int, has_gaps: bool) -> dict[str, np.ndarray]:
    is_leaf = tree.children_left < 0
    # Rounding a threshold up could send the next float32 value the wrong way.
    thresholds = tree.threshold.astype(np.float32)
    rounded_up = thresholds > tree.threshold
    thresholds[rounded_up] = np.nextafter(thresholds[rounded_up], np.float32(-np.inf))
    arrays = {
        "nodes_treeids": np.full(tree.node_count, index),
        "nodes_nodeids": np.arange(tree.node_count),
        "nodes_modes": np.where(is_leaf, b"LEAF", b"BRANCH_LEQ"),
        "nodes_featureids": np.maximum(tree.feature, 0),
        "nodes_values": thresholds,
        "nodes_truenodeids": np.maximum(tree.children_left, 0),
        "nodes_falsenodeids": np.maximum(tree.children_right, 0),
    }
    if has_gaps:  # Otherwise onnxruntime would test for NaN to no purpose.
        arrays["nodes_missing_value_tracks_true"] = tree.missing_go_to_left.astype(np.int64)
    return arrays


def _leaf_arrays(tree: Any, index: int, trees: int, prefix: str) -> dict[str, np.ndarray]:
    leaves = np.flatnonzero(tree.children_left < 0)
    values = tree.value[leaves].reshape(len(leaves), -1) / trees
    if tree.max_n_classes == 2:
        values = values[:, 1:]  # The operator's short form: the second class alone.
    # With many classes, most shares are zero and need no adding.
    leaf, column = np.nonzero(values if tree.max_n_classes > 2 else np.ones_like(values))
    return {
        f"{prefix}_treeids": np.full(len(leaf), index),
        f"{prefix}_nodeids": leaves[leaf],
        f"{prefix}_ids": column,
        f"{prefix}_weights": values[leaf, column],
    }
