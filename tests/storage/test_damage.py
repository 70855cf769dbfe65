"""A damaged file is a ValueError or a model that is safe to use, whatever its checksum says."""

import contextlib
import json
import pickle
import random
import warnings
import zlib

import numpy as np
import pytest

import fastforest
from fastforest import explain, export
from fastforest._kernels.analysis.checking import check_trees
from fastforest._kernels.analysis.structure import preorder
from fastforest._kernels.base.formats import COMPACT_NODE, EXACT_THRESHOLD, NODE, ORDER
from fastforest._storage.container import read_arrays, write_arrays
from fastforest._storage.document import read_document, write_document

NAMES = [
    "extra_classifier",
    "extra_regressor",
    "forest_classifier",
    "forest_regressor",
    "later_orders",
    "quantile",
    "tree_classifier",
    "tree_regressor",
]
EDGES = [0, 1, -1, 2, 255, 2**24, 2**30, 2**31 - 1, -(2**31), 2**40, 2**63 - 1]
ODD_VALUES = [*EDGES, 2**80, 0.5, None, True, "", "x", [], {}, [[]], {"$float": "nan"}]


@pytest.fixture(autouse=True)
def _no_waiting_for_the_disk(monkeypatch):
    monkeypatch.setattr("os.fsync", lambda _: None)


def is_loaded(path, rows):
    """Runs the kernels that index into a model, if this is one."""
    try:
        model = fastforest.load(path)
    except ValueError:
        return False
    with warnings.catch_warnings(action="ignore"):
        assert model._fitted.forest.importances(1).shape == (model.n_features_in_,)
        for bag in model._fitted.forest.bags:
            if max(bag.sampler.n_rows, bag.sampler.n_draws) < 2**20:
                assert (bag.sampler.draw(bag.seed)[0] < bag.sampler.n_rows).all()
        with contextlib.suppress(ValueError):  # the rows may no longer fit its columns
            assert len(model.predict(rows)) == len(model.apply(rows)) == len(rows)
            if hasattr(model, "predict_interval"):
                model.predict_interval(rows)
            explain.shap_values(model, rows[:1])
    return True


def damaged(content, dice):
    content, at = bytearray(content), dice.randrange(len(content))
    kind = dice.randrange(8)
    if kind == 0:
        del content[at : at + dice.choice([1, 8, len(content)])]
    elif kind == 1:
        content[at:at] = dice.randbytes(dice.choice([1, 8]))
    else:
        content[at] ^= 1 << dice.randrange(8)
    return bytes(content)


@pytest.mark.parametrize("name", NAMES)
def test_altered_bytes(name, models, samples, path):
    models[name].save(path)
    content, dice, rows, n_loaded = path.read_bytes(), random.Random(name), samples.table(), 0
    for trial in range(250):
        path.write_bytes(changed := damaged(content, dice))
        with pytest.raises(ValueError, match=r"model\.forest"):
            fastforest.load(path, mmap=trial % 2)
        path.write_bytes(changed[:-4] + zlib.crc32(changed[:-4]).to_bytes(4, "little"))
        n_loaded += is_loaded(path, rows)
    assert 0 < n_loaded < 125


def slots(container):
    """Every (container, key) in nested JSON."""
    for key in container if isinstance(container, dict) else range(len(container)):
        yield container, key
        if isinstance(container[key], dict | list):
            yield from slots(container[key])


@pytest.mark.parametrize("name", NAMES)
def test_forged_entries(name, models, samples, path):
    models[name].save(path)
    whole, dice, rows = read_arrays(path, False, "It")[1], random.Random(name), samples.table()
    del whole["checksum"]
    n_loaded = 0
    for _ in range(250):
        key = dice.choice([key for key in whole if whole[key].size] + ["document"] * 12)
        array = whole[key].copy()
        if key == "document":
            document = json.loads(array.tobytes())
            container, slot = dice.choice(list(slots(document)))
            container[slot] = dice.choice(ODD_VALUES)
            array = np.frombuffer(json.dumps(document).encode(), np.uint8)
        elif dice.random() < 0.2:
            array = dice.choice([array[1:], array[::-1], array[None], array.view(np.uint8)])
        else:
            odd = [np.nan, np.inf, -np.inf, 1e-320] if array.dtype.kind == "f" else []
            array.flat[dice.randrange(array.size)] = np.array(dice.choice(EDGES + odd)).astype(
                array.dtype
            )
        write_arrays(path, whole | {key: array})
        n_loaded += is_loaded(path, rows)
    assert 0 < n_loaded < 200


def test_links_are_judged_as_preorder_judges_them(models):
    tree, dice, verdicts = models["tree_regressor"]._fitted.forest.trees[0], random.Random(0), set()
    for _ in range(2000):
        size = dice.randrange(4)
        nodes, root = np.zeros(size, tree.nodes.dtype), dice.randrange(size + 1)
        for row in nodes["children"]:
            row[:] = dice.choice([0, 0, -1, -2, 1]), dice.choice([0, 0, 1, 2, -1])
        extents, nothing = np.array([[root, size, 0, 0, 0, 0, 0, 0, 0]]), np.zeros(0, np.int32)
        passed = []
        with contextlib.suppress(ValueError):
            passed.append(preorder(nodes, root))
        with contextlib.suppress(ValueError):
            rest = np.zeros(0, EXACT_THRESHOLD), np.zeros(0, ORDER), nothing, np.zeros(1, np.int32)
            passed.append(check_trees(extents, np.zeros(0, COMPACT_NODE), nodes, *rest))
        verdicts.add(len(passed))
    assert verdicts == {0, 2}


def compact_nodes_form_a_tree(splits, position, low, high):
    number, is_leaf = splits[position]
    return low <= number < high and all(
        is_leaf[side] == (start == stop)
        and (is_leaf[side] or compact_nodes_form_a_tree(splits, number + side, start, stop))
        for side, (start, stop) in enumerate([(low, number), (number + 1, high)])
    )


def test_compact_links_are_judged_as_following_them_judges_them():
    dice, verdicts = random.Random(0), []
    for _ in range(5000):
        size = dice.randint(1, 3)
        splits = [(dice.randint(0, size), dice.choices([0, 1], k=2)) for _ in range(size)]
        nodes = np.zeros(size, COMPACT_NODE)
        nodes["word"] = [number << 1 | left << 27 | right << 28 for number, (left, right) in splits]
        extents = np.array([[splits[0][0], size, 0, 0, 0, 0, 0, 0, 1]])
        others = [np.zeros(0, dtype) for dtype in (NODE, EXACT_THRESHOLD, ORDER, np.int32)]
        verdicts.append(compact_nodes_form_a_tree(splits, 0, 0, size))
        with contextlib.nullcontext() if verdicts[-1] else pytest.raises(ValueError, match="tree"):
            check_trees(extents, nodes, *others, np.zeros(1, np.int32))
    assert 0 < sum(verdicts) < len(verdicts)


@pytest.mark.parametrize(
    ("name", "way", "value", "message"),
    [
        ("forest_classifier", ("trees", "compact_nodes", (0, 0)), -1, "no threshold"),
        ("forest_classifier", ("trees", "compact_nodes", (0, 1)), -1, "do not form a tree"),
        ("forest_classifier", ("trees", "extents", (0, 8)), 25, "do not fit each other"),
        ("forest_classifier", ("trees", "labels", 0), 3, "no such class"),
        ("forest_classifier", ("trees", "labels", 0), -99, "no such class"),
        ("forest_classifier", ("trees", "exact", (0, 0)), 999, "out of order"),
        ("forest_classifier", ("trees", "orders", (0, 0)), 99, "not by column"),
        ("forest_classifier", ("trees", "orders", (0, 1)), 99, "too few or too many"),
        ("forest_classifier", ("trees", "orders", (0, 2)), 99, "no place for an unknown"),
        ("forest_classifier", ("trees", "levels", 0), 99, "level that is not there"),
        ("later_orders", ("trees", "orders", (0, 2)), -1, "no place for an unknown"),
        ("forest_classifier", ("trees", "weights", 0), 0, "'weights'"),
        ("forest_classifier", ("trees", "counts", 0), 0, "no rows"),
        ("forest_classifier", ("bags", "samplers", 0, "n_draws"), 2**31, "n_draws"),
        ("forest_classifier", ("estimator",), "Popen", "estimator 'Popen'"),
        ("forest_classifier", ("parameters", "depth"), 1, "parameter 'depth'"),
        ("forest_classifier", ("parameters", "voting"), 1, "'voting' parameter"),
        ("forest_classifier", ("extras", "_forest"), 1, "reserved"),
        ("forest_regressor", ("trees", "values", 0), np.nan, "'values'"),
        ("forest_regressor", ("formula",), "squared", "do not fit each other"),
        ("forest_regressor", ("n_outputs",), 2**40, "n_outputs"),
        ("forest_regressor", ("bags", "samplers", 0, "groups", 0), -1, "'groups'"),
        ("quantile", ("predictor", "leaves", (0, 0)), 99, "leaf that is not there"),
    ],
)
def test_each_fault_is_named(name, way, value, message, models, path):
    models[name].save(path)
    document = container = read_document(path, False, "It")[1]
    for key in way[:-1]:
        container = container[key]
    container[way[-1]] = value
    write_document(path, document)
    with pytest.raises(ValueError, match=message):
        fastforest.load(path)


@pytest.mark.parametrize(
    ("name", "bits", "message"),
    [("forest_classifier", 15, "no such column"), ("later_orders", 2**29, "no such order")],
)
def test_a_fault_in_a_split_is_named(name, bits, message, models):
    state = models[name].__getstate__()
    state["fit"]["trees"]["compact_nodes"][0, 1] |= bits
    with pytest.raises(ValueError, match=message):
        type(models[name])().__setstate__(state)


def test_foreign_truncated_and_newer_files(models, path):
    models["quantile"].save(path)
    content = path.read_bytes()
    for changed, message in [
        (b"", "not a fastforest model"),
        (pickle.dumps(models["quantile"]), "not a fastforest model"),
        (export.to_text(models["quantile"]).encode(), "not a fastforest model"),
        (content[:99], "truncated"),
        (content[:-1], "truncated"),
        (content + b" ", "past its end"),
        (content[:-9] + b"?" + content[-8:], "checksum"),
        (content.replace(b'"version":"2"', b'"version":"3"'), "version 3, which is newer"),
    ]:
        path.write_bytes(changed)
        with pytest.raises(ValueError, match=message):
            fastforest.load(path)


def test_pickles_are_versioned_and_checked(models):
    state, blank = models["quantile"].__getstate__(), fastforest.QuantileForestRegressor()
    with pytest.raises(ValueError, match="version 3, which is newer"):
        blank.__setstate__(state | {"version": 3})
    state["fit"]["trees"]["compact_nodes"][0, 1] = -1
    with pytest.raises(ValueError, match="do not form a tree"):
        blank.__setstate__(state)
