"""The embedding by totally random trees."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import fastforest
from fastforest import RandomTreesEmbedding, explain, export


@pytest.fixture(scope="module")
def shops():
    random = np.random.default_rng(0)
    shop, size = random.integers(30, size=4000), random.normal(size=4000)
    X = pd.DataFrame({"shop": shop.astype(str), "size": size})
    return X.mask(random.random(X.shape) < 0.01), (shop % 2 == 0) ^ (size > 0)


def test_a_row_has_a_one_for_its_leaf_in_each_tree(shops):
    X, model = shops[0], RandomTreesEmbedding(70, random_state=0, n_jobs=3)
    coded, leaves = model.fit_transform(X), model.apply(X)
    names = model.get_feature_names_out()[coded.indices].reshape(leaves.shape)
    assert names[7].tolist() == [f"randomtreesembedding_{t}_{n}" for t, n in enumerate(leaves[7])]
    assert (coded != model.one_hot_encoder_.transform(leaves)).nnz == 0
    assert coded.sum(axis=0).min() > 0


def test_a_linear_model_on_it_learns_an_interaction_with_a_category(shops):
    X, y = shops
    model = make_pipeline(RandomTreesEmbedding(random_state=0), LogisticRegression(max_iter=500))
    assert model.fit(X[:3000], y[:3000]).score(X[3000:], y[3000:]) > 0.9


def test_trees_differ_in_which_levels_they_keep_together():
    X = pd.DataFrame({"shop": (np.arange(3000) % 60).astype(str)})
    leaves = RandomTreesEmbedding(300, max_depth=3, random_state=0).fit(X).apply(X[:60])
    together = (leaves[:, None] == leaves).mean(axis=2)[np.triu_indices(60, 1)]
    assert together.max() - together.min() < 0.3


def test_it_is_saved_whole(shops, tmp_path):
    X = shops[0]
    model = RandomTreesEmbedding(5, sparse_output=False).fit(X)
    model.save(path := tmp_path / "model.forest")
    assert_array_equal(fastforest.load(path).transform(X), model.transform(X))


def test_what_needs_predictions_is_refused(shops):
    model = RandomTreesEmbedding(5).fit(shops[0])
    for call in (export.to_onnx, export.to_sklearn, lambda m: explain.shap_values(m, shops[0])):
        with pytest.raises(ValueError, match="RandomTreesEmbedding makes none"):
            call(model)
