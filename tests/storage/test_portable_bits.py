"""What would make a file depend on the platform that wrote it. `.ci/platforms` compares files."""

import numpy as np
from numpy.testing import assert_allclose

import fastforest
from fastforest._core.sampling.rates import chances_of


def test_a_file_holds_one_kind_of_nan(path):
    model = fastforest.RandomForestRegressor(20, oob_score=True, random_state=0)
    model.fit(np.arange(9.0)[:, None], np.arange(9.0))
    files = []
    for nan in (np.nan, -np.nan):
        model.oob_prediction_[0] = nan
        model.save(path)
        files.append(path.read_bytes())
    assert files[0] == files[1]
    assert np.isnan(fastforest.load(path).oob_prediction_).tolist() == [True] + 8 * [False]


def test_chances_without_replacement_are_as_precise_as_log1p():
    rates = np.r_[np.linspace(0, 0.999, 9_999), np.logspace(-70, -1), 1 - np.logspace(-15, -1)]
    assert_allclose(chances_of(rates, replace=False), -np.log1p(-rates), rtol=1e-15)
