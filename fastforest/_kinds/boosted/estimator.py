"""The boosted forests, as scikit-learn estimators."""

from fastforest._core.docstrings import FOREST_CLASSIFIER, FOREST_REGRESSOR, documented
from fastforest._estimators.scikit_learn import ClassifierEstimator, RegressorEstimator
from fastforest._kinds.boosted import model

__all__ = ["BoostedForestClassifier", "BoostedForestRegressor"]

BOOSTED = """
Parameters
----------
time_budget : float or None
    Seconds for `fit`, which then grows fewer stages with larger steps. Reading the table and a
    dozen trees are always done. With a budget, the model depends on the machine's speed.
verbose : int
    With 1 or more, `fit` counts the trees as it grows them.

Attributes
----------
n_estimators : int
n_stages_ : int
    The number of stages. It is 0 where they do no good.
stages_ : list of dict
    Each stage's `splitter`, `max_depth`, `max_features` and `min_samples_leaf`.
forest_weight_ : float
    The weight of a default random forest in the prediction, from 0 to 1. Stages have the rest.
"""


@documented(FOREST_CLASSIFIER, BOOSTED)
class BoostedForestClassifier(model.BoostedForestClassifier, ClassifierEstimator):
    """The classifier to pick when only accuracy matters. Its probabilities are calibrated.

    It grows small forests in stages, each on what the earlier ones got wrong, and chooses their
    settings and number out of bag. The mean of its trees gives each class's logit.

    Parameters
    ----------
    class_weight : dict, list of dicts, "balanced" or None
        A factor on the weight of each class's rows: a dict by class, or one for each output.
        "balanced" gives every class the same total weight. Probabilities are then those of classes
        that are as common as their weights make them.

    Examples
    --------
    >>> from fastforest import BoostedForestClassifier
    >>> X, y = [[x] for x in range(60)], ["low"] * 30 + ["high"] * 30
    >>> BoostedForestClassifier(random_state=0).fit(X, y).predict([[5], [50]]).tolist()
    ['low', 'high']
    """


@documented(FOREST_REGRESSOR, BOOSTED)
class BoostedForestRegressor(model.BoostedForestRegressor, RegressorEstimator):
    """The regressor to pick when only accuracy matters.

    It grows small forests in stages, each on what the earlier ones got wrong, and chooses their
    settings and number out of bag. The mean of its trees is the prediction.

    Examples
    --------
    >>> from fastforest import BoostedForestRegressor
    >>> X, y = [[1], [9]] * 20, [10, 90] * 20
    >>> BoostedForestRegressor(random_state=0).fit(X, y).predict([[2], [8]]).round()
    array([10., 90.])
    """
