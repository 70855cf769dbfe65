"""The texts that public docstrings share, and the decorator that puts them together.

A group of texts is a piece of a numpydoc docstring. Defaults are left out, because they are read
from each signature.
"""

import inspect
import re
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, TypeVar

Documented = TypeVar("Documented")

COMMON = """
Parameters
----------
n_estimators : int
    The number of trees.
splitter : {"best", "random"}
    The cut that is tried on each drawn feature: its best one, or one drawn uniformly between the
    node's least and greatest finite value.
max_depth : int or None
    The most splits on the way from the root to a leaf. None sets no limit.
min_samples_split : int or float
    The distinct rows that a node needs to be split: a count, or as a float a share of all rows.
min_samples_leaf : int or float
    The fewest distinct rows in a leaf: a count, or as a float a share of all rows. Larger leaves
    give smoother predictions and a smaller model.
min_weight_fraction_leaf : float
    The least share of a tree's weight in a leaf, from 0 to 0.5.
max_features : int, float, {"sqrt", "log2"} or None
    The features that are drawn at each node: a count, as a float a share, the square root or
    logarithm of their number, or None for all. The draw goes on if all were constant in the node.
max_leaf_nodes : int or None
    The most leaves in a tree, which then grows its best split first. None sets no limit.
min_impurity_decrease : float
    A node is split only if the drop in impurity, times the node's share of the tree's weight, is
    at least this.
bootstrap : bool
    Whether each tree gets its own draw of rows, its bag. With False, every tree gets all rows.
    `max_samples`, `replace=False`, `groups` and everything out of bag need True.
oob_score : bool, str or callable
    Whether to predict each training row by the trees that did not draw it, and how to score that.
    True gives accuracy or R². It may also be a scorer, its name such as "roc_auc", or a function
    of `(y_true, y_predicted)`. A function gets probabilities if its second parameter is named
    `y_score`, `y_proba` or `y_prob`.
n_jobs : int or None
    The number of threads, which never changes a result. None is every core that the process may
    use, or `OMP_NUM_THREADS` if that is fewer. -1 is every core, and -2 all but one.
random_state : int, numpy.random.RandomState, numpy.random.Generator or None
    The source of the random draws. An int gives the same model each time. None draws from NumPy's
    global state.
verbose : int
    With 1 or more, `fit` shows a progress bar with the time left.
warm_start : bool
    Whether `fit` keeps the trees that it has, and adds more up to `n_estimators`.
ccp_alpha : float
    The price of a leaf in cost-complexity pruning. A larger one prunes more, and 0 nothing.
max_samples : int, float or None
    The rows that are drawn for each tree: a count, or as a float a share. None is as many as
    there are, or 0.632 of them with `replace=False`.
monotonic_cst : array-like of int, dict or None
    For each column, 1 if the prediction may only rise with it, -1 if it may only fall, and 0 if it
    is free; or a dict of those by column name. It needs one output, and with two classes applies
    to the probability of the second. Unordered categories cannot be constrained.
categorical_features : "from_dtype", array-like of str, int or bool, or None
    The columns that are unordered categories: names, positions, a mask, or None for no column.
    "from_dtype" takes the text and the unordered categorical columns.
replace : bool
    Whether a row can be drawn twice for one tree.
max_features_per_tree : int, float, {"sqrt", "log2"} or None
    The size of a random subset of the features to which a whole tree is confined, given like
    `max_features`, which then counts within the subset. None is all features.
voting : {"soft", "hard"}
    "soft" averages the trees' probabilities. With "hard" each tree has one vote, and
    `predict_proba` gives shares of votes. It can be changed on a fitted forest.
aggregation : {"mean", "median"}
    How the trees' predictions are combined. It can be changed on a fitted forest.
importance : {"impurity", "corrected", "permutation"}
    What `feature_importances_` measures. "impurity" is each feature's share of the drop in
    impurity, which favours features with many values. "corrected" takes off the share of a
    shuffled copy of the feature, and costs a second forest. "permutation" is the rise in the
    trees' out-of-bag error when the feature is shuffled.
calibrate : bool
    Whether to fit a link out of bag that turns the trees' shares of classes into true
    probabilities, none of them 0. It undoes `class_weight` and balanced bags, and needs
    `bootstrap=True`. If many rows are copies of others, they are bagged as `groups` are.
X : frame, array-like or sparse matrix of shape (n_rows, n_features)
    The rows. Text, dates and missing values need no preparation. A fitted model finds a frame's
    columns by name.
y : array-like of shape (n_rows,) or (n_rows, n_outputs)
    The targets: class labels or numbers, with none missing.
sample_weight : array-like of shape (n_rows,) or None
    How much each row counts. Only ratios matter, and a row of weight 0 is as good as absent.
    None weighs all alike.
groups : array-like of shape (n_rows,) or None
    A label for each row, shared by related rows such as the visits of one patient. Whole groups
    then go in or out of each bag, so that out-of-bag results hold for new groups.
quantiles : float or sequence of float
    From 0 to 1, in any order.
coverage : float
    The share of targets that the intervals should hold, ends included.
check_input : bool
    Ignored: the input is always checked. scikit-learn's ensembles pass it.
model : fitted forest or tree
    Any of fastforest's classifiers or regressors.
tree : int
    The tree's position in the forest.
top_k : int
    The most neighbours that a row gets.
ax : matplotlib.axes.Axes or None
    Where to draw. None opens a new figure.
backend : {"pandas", "polars", "pyarrow"}
    The library whose frame is made.
"""

ESTIMATOR = """
Attributes
----------
n_features_in_ : int
    The number of columns seen in `fit`.
feature_names_in_ : ndarray of str of shape (n_features,)
    Their names. Only if X was a frame whose names are all strings.
"""

MODEL = f"""{ESTIMATOR}
n_outputs_ : int
    The number of columns of y.
is_categorical_ : ndarray of bool of shape (n_features,) or None
"""

PREDICTOR = f"""{MODEL}
feature_importances_ : ndarray of shape (n_features,)
"""

CLASSIFIER = f"""
Parameters
----------
criterion : {{"gini", "entropy", "log_loss"}}
    The impurity that splits lower: Gini's, or Shannon's entropy, of which "log_loss" is a synonym.
class_weight : dict, list of dicts, {{"balanced", "balanced_subsample"}} or None
    A factor on the weight of each class's rows: a dict by class, or one for each output.
    "balanced" gives every class the same total weight. "balanced_subsample", in forests only,
    also makes that exact within each bag.
max_samples : int, float, "balanced", dict or None
    The rows that are drawn for each tree: a count, or as a float a share. None is as many as
    there are, or 0.632 of them with `replace=False`. "balanced" draws as many from each class as
    the rarest has, or 0.632 of that with `replace=False`. A dict gives a count for each class.
    These two need one output, and take the place of `class_weight`.
{PREDICTOR}
classes_ : ndarray of shape (n_classes,), or list of them
    The class labels, sorted. With several outputs, an array for each.
n_classes_ : int or list of int
    The number of classes, or with several outputs the number in each.
"""

REGRESSOR = f"""
Parameters
----------
criterion : {{"squared_error", "absolute_error", "poisson"}}
    The loss that splits lower. With "absolute_error", leaves hold medians instead of means.
    "poisson" is for counts, and needs targets of 0 or more.
{PREDICTOR}
"""

TREE = """
Attributes
----------
max_features_ : int
tree_ : object
"""

ENSEMBLE = """
Attributes
----------
estimator : decision tree
estimator_ : decision tree
estimators_ : list of decision trees
estimators_samples_ : list of ndarray of int
"""

FOREST = f"""{ENSEMBLE}
oob_score_ : float
    The score of the out-of-bag predictions, weighted by `sample_weight`. Only with `oob_score`.
"""

UNSUPERVISED = f"""
Parameters
----------
y : ignored
    It is there for pipelines.
{MODEL}{ENSEMBLE}"""

FOREST_CLASSIFIER = f"""{CLASSIFIER}{FOREST}
oob_decision_function_ : ndarray of shape (n_rows, n_classes) or (n_rows, n_classes, n_outputs)
    Each training row's probabilities from the trees that did not draw it, or NaN if all did.
    Only with `oob_score`.
"""

FOREST_REGRESSOR = f"""{REGRESSOR}{FOREST}
oob_prediction_ : ndarray of shape (n_rows,) or (n_rows, n_outputs)
    Each training row's prediction from the trees that did not draw it, or NaN if all did.
    Only with `oob_score`.
"""

TRAINING_DATA = """
Parameters
----------
model : fitted forest
    A forest that was fitted with `bootstrap=True`.
X : frame, array-like or sparse matrix of shape (n_rows, n_features)
    The rows that the model was fitted on, in the same order.
y : array-like of shape (n_rows,) or (n_rows, n_outputs)
    Their targets.
sample_weight : array-like of shape (n_rows,) or None
    How much each row counts. None takes the weights that `fit` was given.
scoring : str, callable or None
    A scorer, its name or a metric, as for the `oob_score` parameter. None takes the model's, or
    else accuracy or R².
"""

PARTIAL_DEPENDENCE = """
Parameters
----------
feature : str or int
    The column's name or position.
grid_size : int
    The most values to try. A column with more gets quantiles or, for a category, its commonest
    levels. A value that fills much of the column, such as 0, takes only one of them.
max_rows : int
    The mean is over a fixed sample of at most this many rows. The grid comes from all of them.
"""

DASK_ROWS = """
Parameters
----------
X : Dask array or frame of shape (n_rows, n_features)
    The rows. Nothing is computed until the result is.
"""

HEADING = re.compile(r"^(\w[\w ]*)\n-{3,}$", re.MULTILINE)
ENTRY = re.compile(r"^(\w+) : (.*)((?:\n+ .*)*)", re.MULTILINE)
SECTIONS = ("Parameters", "Returns", "Raises", "Attributes")
"""These come first, in this order. Other sections follow as they were written."""


def documented(*groups: str) -> Callable[[Documented], Documented]:
    """Completes the docstring of a function, or of a class and its public methods.

    Each parameter of the signature gets its text from the docstring itself, or else from the last
    of `groups` that has one, or else from `COMMON`. A class gets all the attributes of `groups`,
    and one that has no text there is a property, whose docstring is the text. A method without a
    docstring takes that of the method that it overrides.
    """

    def complete(target: Any) -> Any:
        if target.__doc__ is None:  # Python runs with -OO.
            return target
        target.__doc__ = _compose(target, target.__doc__, groups)
        for base in reversed(getattr(target, "__mro__", ())):
            if base.__module__.startswith("fastforest."):
                _complete_methods(base, groups if base is target else ())
        return target

    return complete


@cache
def _complete_methods(owner: type, groups: tuple[str, ...]) -> None:
    """A base class has several heirs, so its methods get only the common texts."""
    for name, method in vars(owner).items():
        is_public = inspect.isfunction(method) and not name.startswith("_")
        if is_public and (docstring := _inherited_docstring(owner, name)):
            method.__doc__ = _compose(method, docstring, groups)


def _inherited_docstring(owner: type, name: str) -> str:
    members = (vars(base)[name] for base in owner.__mro__ if name in vars(base))
    return next((member.__doc__ for member in members if member.__doc__), "")


def _compose(target: Any, docstring: str, groups: Sequence[str]) -> str:
    own = inspect.cleandoc(docstring)
    summary, sections = _split(own)
    texts = _entries("Parameters", COMMON, *groups, own)
    parameters = []
    for name, parameter in inspect.signature(target).parameters.items():
        if name in texts:
            kind, text = texts[name]
            kind = kind.partition(", default=")[0]
            if parameter.default is not parameter.empty:
                kind += f", default={_literal(parameter.default)}"
            parameters.append(f"{name} : {kind}{text}")
    sections = sections | {"Parameters": "\n".join(parameters)}
    if inspect.isclass(target):
        sections["Attributes"] = "\n".join(
            f"{name} : {kind}{text or _indented(_inherited_docstring(target, name))}"
            for name, (kind, text) in _entries("Attributes", *groups, own).items()
        )
    titles = [title for title in dict.fromkeys([*SECTIONS, *sections]) if sections.get(title)]
    parts = [f"{title}\n{'-' * len(title)}\n{sections[title]}" for title in titles]
    return "\n\n".join([summary, *parts]) + "\n"


@cache
def _split(text: str) -> tuple[str, dict[str, str]]:
    """What precedes the first section, and each section's body by its title."""
    summary, *parts = HEADING.split(text)
    sections: dict[str, str] = {}
    for title, body in zip(parts[::2], parts[1::2], strict=True):
        sections[title] = (sections.get(title, "") + body).strip("\n")
    return summary.strip(), sections


def _entries(title: str, *texts: str) -> dict[str, tuple[str, str]]:
    """The type and the indented description of each name in a section. The last one wins."""
    return {name: (kind, body) for text in texts for name, kind, body in _read_entries(title, text)}


@cache
def _read_entries(title: str, text: str) -> list[tuple[str, str, str]]:
    return ENTRY.findall(_split(text)[1].get(title, ""))


def _indented(docstring: str) -> str:
    return "".join(f"\n    {line}".rstrip(" ") for line in inspect.cleandoc(docstring).splitlines())


def _literal(value: object) -> str:
    if isinstance(value, type):
        return f"{value.__module__}.{value.__name__}"
    return repr(value).replace("'", '"')
