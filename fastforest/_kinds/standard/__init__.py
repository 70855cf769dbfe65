"""Random forests, extra trees and single trees, whose leaves hold means or shares of classes."""

from fastforest._estimators.trees import DecisionTreeClassifier, DecisionTreeRegressor
from fastforest._kinds.standard.forests import (
    ExtraTreesClassifier,
    ExtraTreesRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)

__all__ = [
    "DecisionTreeClassifier",
    "DecisionTreeRegressor",
    "ExtraTreesClassifier",
    "ExtraTreesRegressor",
    "RandomForestClassifier",
    "RandomForestRegressor",
]
