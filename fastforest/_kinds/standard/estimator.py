"""The four forests and the two trees, as scikit-learn estimators."""

from fastforest._core.docstrings import FOREST_CLASSIFIER, FOREST_REGRESSOR, documented
from fastforest._estimators.scikit_learn import ClassifierEstimator, RegressorEstimator
from fastforest._estimators.trees import DecisionTreeClassifier, DecisionTreeRegressor
from fastforest._kinds.standard import model

__all__ = [
    "DecisionTreeClassifier",
    "DecisionTreeRegressor",
    "ExtraTreesClassifier",
    "ExtraTreesRegressor",
    "RandomForestClassifier",
    "RandomForestRegressor",
]


@documented(FOREST_CLASSIFIER)
class RandomForestClassifier(model.RandomForestClassifier, ClassifierEstimator):
    """A random forest of classification trees with exact splits.

    Each tree is grown on its own draw of the rows, and each node takes the best cut of a few
    features drawn at random. It takes the place of scikit-learn's class of the same name.

    Examples
    --------
    >>> from fastforest import RandomForestClassifier
    >>> X, y = [[1], [2], [8], [9]], ["low", "low", "high", "high"]
    >>> RandomForestClassifier(random_state=0).fit(X, y).predict([[0], [7]]).tolist()
    ['low', 'high']
    """


@documented(FOREST_REGRESSOR)
class RandomForestRegressor(model.RandomForestRegressor, RegressorEstimator):
    """A random forest of regression trees with exact splits.

    Each tree is grown on its own draw of the rows, and the forest averages their predictions. It
    takes the place of scikit-learn's class of the same name.

    Examples
    --------
    >>> from fastforest import RandomForestRegressor
    >>> X, y = [[1], [9]] * 20, [10, 90] * 20
    >>> RandomForestRegressor(random_state=0).fit(X, y).predict([[2], [8]])
    array([10., 90.])
    """


@documented(FOREST_CLASSIFIER)
class ExtraTreesClassifier(model.ExtraTreesClassifier, ClassifierEstimator):
    """A forest of extremely randomised classification trees.

    Unlike a random forest, it tries only one cut on each drawn feature, uniformly between the
    node's least and greatest value, and by default gives every tree all rows.
    """


@documented(FOREST_REGRESSOR)
class ExtraTreesRegressor(model.ExtraTreesRegressor, RegressorEstimator):
    """A forest of extremely randomised regression trees.

    Unlike a random forest, it tries only one cut on each drawn feature, uniformly between the
    node's least and greatest value, and by default gives every tree all rows.
    """
