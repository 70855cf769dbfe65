"""A classifier's link in scikit-learn's terms: a logistic regression stacked on the forest."""

from typing import Any

import numpy as np
from sklearn.ensemble import StackingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import FunctionTransformer, LabelEncoder, StandardScaler
from sklearn.utils import Bunch

from fastforest._core.prediction.links import Calibration, Softmax


def stack_link(forest: Any, link: Softmax, classes: np.ndarray) -> StackingClassifier:
    """`forest` is a fitted regressor with an output for each class."""
    width, logistic = len(classes), LogisticRegression()
    slopes, offsets, last = np.eye(width), np.zeros(width), logistic
    if isinstance(link, Calibration):
        slopes, offsets = np.hstack(list(map(np.diag, link.slopes))), link.offsets.copy()
        logs = [_log_of_sum(floor, width) for floor in link.floors]
        last = make_pipeline(make_union(FunctionTransformer(), *logs), logistic)
    if width == 2:  # it then takes the second class's log odds alone
        slopes, offsets = np.diff(slopes, axis=0), np.diff(offsets)
    vars(logistic).update(
        coef_=slopes, intercept_=offsets, classes_=np.arange(width), n_features_in_=slopes.shape[1]
    )
    stack = StackingClassifier([("forest", forest)], last, stack_method="predict")
    vars(stack).update(
        estimators_=[forest],
        named_estimators_=Bunch(forest=forest),
        stack_method_=["predict"],
        final_estimator_=last,
        classes_=classes.copy(),
        _label_encoder=LabelEncoder().fit(classes),
    )
    return stack


def _log_of_sum(floor: float, width: int) -> Any:
    shift = StandardScaler(with_std=False).fit(np.full((1, width), -floor))
    return make_pipeline(shift, FunctionTransformer(np.log))
