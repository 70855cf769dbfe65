"""skl2onnx's own converters, with a check before them and the side of missing values after."""

from typing import Any

import numpy as np
from skl2onnx import update_registered_converter
from skl2onnx.common._registration import get_converter, get_shape_calculator

from fastforest._estimators.other_tools.limits import check_readable


def register(kind: type, name: str) -> None:
    """Has `kind` converted as scikit-learn's class of this name is, with the same options."""
    theirs = f"Sklearn{name}"

    def calculate_shapes(operator: Any) -> None:
        check_readable(operator.raw_operator, "skl2onnx")
        get_shape_calculator(theirs)(operator)

    def convert(scope: Any, operator: Any, container: Any) -> None:
        model, n_earlier = operator.raw_operator, len(container.nodes)
        check_readable(model, "skl2onnx")
        get_converter(theirs)(scope, operator, container)
        _send_missing_values(container.nodes[n_earlier:], getattr(model, "estimators_", [model]))

    options = get_converter(theirs).get_allowed_options()
    update_registered_converter(
        kind, f"Fastforest{name}", calculate_shapes, convert, options=options
    )


def _send_missing_values(nodes: list[Any], trees: list[Any]) -> None:
    """skl2onnx sends them all right. Each of its operators holds every tree, or else one, and
    then each tree in turn has as many operators.
    """
    sides = [tree.tree_.missing_go_to_left for tree in trees]
    all_sides = np.concatenate(sides)
    flags = [
        attribute.ints
        for node in nodes
        for attribute in node.attribute
        if attribute.name == "nodes_missing_value_tracks_true"
    ]
    of_one_tree = [each for each in flags if len(each) < len(all_sides)]
    for each in flags:
        if len(each) == len(all_sides):
            each[:] = all_sides.tolist()
    for index, each in enumerate(of_one_tree):
        each[:] = sides[index * len(sides) // len(of_one_tree)].tolist()
