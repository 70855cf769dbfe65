"""With the causal relabeler, every split has the best gain that trying each allowed cut finds."""

from dataclasses import replace
from importlib import import_module

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from fastforest._core.prediction.aggregation import each_leaf, kernel_table
from fastforest._core.sampling.sampler import Sampler
from fastforest._core.targets import Numbers
from fastforest._core.training import builder
from fastforest._core.training.dataset import TrainingSpec
from fastforest._core.training.encoded import Relabeler
from fastforest._core.training.growing import grow_trees
from fastforest._core.training.parameters import Parameters, resolve_settings
from fastforest._core.training.recipe import Recipe
from fastforest._kernels import BUILDS


@pytest.fixture(autouse=True, scope="module", params=BUILDS)
def _each_build(request):
    """The limits are found in vectors, whose primitives differ from one build to another."""
    with pytest.MonkeyPatch.context() as patch:
        kernel = import_module(f"fastforest._kernels.grow.growth_{request.param}")
        patch.setattr(builder, "growth", kernel)
        yield


def influences(w, y, weights):
    """From the paper, by NumPy's own least squares."""
    slope, intercept = np.polyfit(w, y, 1, w=np.sqrt(weights))
    return (w - np.average(w, weights=weights)) * (y - intercept - slope * w)


def gains(lefts, targets, weights, is_treated, least):
    arms = np.c_[is_treated, ~is_treated].astype(float)
    is_allowed = (np.minimum(lefts @ arms, ~lefts @ arms) >= least).all(axis=1)
    lefts, results = lefts[is_allowed], np.full(len(lefts), -np.inf)
    results[is_allowed] = sum(
        (s @ (weights * targets)) ** 2 / (s @ weights) for s in (lefts, ~lefts)
    )
    return results


def check_tree(rows, seed, least, columns=4, spread=0, is_binary=True, stored=False, depth=None):
    random = np.random.default_rng(seed)
    X = random.normal(size=(rows, columns))
    X[:, 1], X[random.random(rows) < 0.2 * (seed % 2), 2] = np.round(2 * X[:, 1]), np.nan
    w = (random.random(rows) < 0.4) - random.uniform(0.3, 0.5, rows)
    w = w if is_binary else random.normal(size=rows)
    y, weights = w * X[:, 0] + random.normal(size=rows), np.exp(spread * random.normal(size=rows))
    dataset = Recipe(name="", target=Numbers()).read(sparse.csc_array(X) if stored else X, y)
    encoded = replace(dataset.encoded, relabeler=Relabeler("causal", np.c_[w, y], (least, least)))
    settings = resolve_settings(Parameters(max_depth=depth), dataset)
    spec = TrainingSpec(settings, Sampler(rows, 0), weights if spread else None, [seed])
    forest = spec.assemble(grow_trees(encoded, spec, 1), encoded.n_codes)
    [tree], [leaves] = forest.trees, each_leaf(forest, forest.leaves, kernel_table(X), 1)

    children = tree.nodes["children"]
    branches = [(tree.root, 0, len(children), 0)]  # a node, its first and last leaf, and its depth
    for node, first, last, level in branches:
        inside = (first <= leaves) & (leaves <= last)
        if min((w[inside] > 0).sum(), (w[inside] <= 0).sum()) < 2 * least or level == depth:
            assert first == last
            continue
        cuts = [column <= np.unique(column)[:, None] for column in X[inside].T]
        cuts.append(cuts[2] | np.isnan(X[inside, 2]))
        own = weights[inside]
        given = influences(w[inside], y[inside], own), own, w[inside] > 0, least
        best = max(gains(lefts, *given).max() for lefts in cuts)
        if first == last:
            assert best <= 1e-9
            continue
        assert gains(leaves[None, inside] <= node, *given)[0] >= best * (1 - 1e-5) - 1e-9
        left, right = node + children[node]
        branches += [(left, first, node, level + 1), (right, node + 1, last, level + 1)]
    return len(children)


@given(
    rows=st.integers(2, 250),
    seed=st.integers(0, 2**31),
    least=st.sampled_from([1, 2, 5, 5, 6, 11]),
    columns=st.sampled_from([3, 8, 11]),
    spread=st.sampled_from([0, 0, 2]),
    is_binary=st.booleans(),
    stored=st.booleans(),
)
def test_random_nodes_find_the_best_allowed_gain(**options):
    check_tree(**options)


@pytest.mark.parametrize(("rows", "least"), [(2_100, 5), (700, 60)])
def test_so_do_nodes_and_limits_that_are_too_large_for_lanes(rows, least):
    assert check_tree(rows, 1, least, depth=2) >= 2
