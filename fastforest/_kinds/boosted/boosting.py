"""Fits a boosted forest: stages, and as much of the plain forest as does good out of bag.

The result is one forest whose trees' mean is the prediction, or the classes' logits.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np

from fastforest._core.leaves.calibration import fit_calibration
from fastforest._core.prediction.links import Softmax
from fastforest._core.prediction.predictor import Predictor
from fastforest._core.sampling.folds import FoldSampler, deal_folds
from fastforest._core.sampling.sampler import Bag, Sampler
from fastforest._core.sampling.strata import joint_labels
from fastforest._core.threads import count_threads
from fastforest._core.training.dataset import Dataset
from fastforest._core.training.parameters import draw_seed
from fastforest._core.training.progress import OnTree
from fastforest._core.training.recipe import Recipe
from fastforest._core.trees.forest import Forest
from fastforest._core.trees.tree import Tree
from fastforest._kernels.grow.sampling import tree_seed
from fastforest._kinds.boosted.plain_forest import AsScores, PlainForest
from fastforest._kinds.boosted.schedule import add_stages, shapes_for
from fastforest._kinds.boosted.stages import Shape, Stages
from fastforest._kinds.boosted.task import Task, read_task

N_FOLDS = 6
"""Three folds gave 2% more loss than five. Six are shared evenly by two or three threads."""
SMALL_TABLE = 5_000
"""Up to this many rows, folds are dealt twice, for 1% less loss, and the plain forest is whole."""
MOST_CLASSES = 256
"""A stage's leaves and rows hold a number for each class. With more, only the link is fitted."""
FEWEST_RARE = 4
"""Rows outside the commonest class. Fewer tell nothing out of bag, and stages cost 8% there."""
MOST_VALUES = 1 << 25
"""In the plain forest's leaves once they hold logits, 256 MB. It gets fewer trees if need be."""
SCALES = np.linspace(1, 2, 11)
SCALE_PENALTY = 10
"""Stages stop short of the full signal, so their sum may be stretched. Shrinking it did harm."""
WEIGHTS = np.linspace(0, 1, 11)
WEIGHT_PENALTY, OVERRATED = 2, 0.3
"""A row is out of bag for a lone chain, which does worse than all together. So the plain forest
seems to deserve about this much weight when it deserves none."""
SURE_ROWS = 1_000
"""On fewer rows the stages may be ahead by luck, and less of that weight is taken back."""


class Boosted(NamedTuple):
    forest: Forest
    predictor: Predictor
    out_of_bag: np.ndarray
    """Rows x width of numbers or probabilities."""
    shapes: list[Shape]
    forest_weight: float


class Chained(NamedTuple):
    """The stages' part of the model."""

    scores: np.ndarray
    """Out of bag."""
    trees: Sequence[Tree] = ()
    bags: Sequence[Bag] = ()
    shapes: Sequence[Shape] = ()
    factor: float = 0
    offsets: np.ndarray | float = 0
    """The scores are these, plus `factor` times the sum of the trees."""


class Blend(NamedTuple):
    weight: float
    """Of the plain forest. The stages have the rest."""
    as_scores: AsScores
    scores: np.ndarray
    """Of both together, out of bag."""


def boost(dataset: Dataset, recipe: Recipe, deadline: float, on_tree: OnTree) -> Boosted:
    """`recipe` is that of the plain forest. `deadline` is on the clock of `time.perf_counter`."""
    seed, n_trees = draw_seed(recipe.random_state), recipe.n_estimators
    spec = recipe.spec(dataset, [tree_seed(seed, index) for index in range(n_trees)])
    outputs, plain = spec.settings.outputs, PlainForest(dataset, spec, recipe.n_jobs, on_tree)
    task = read_task(dataset.encoded, outputs, recipe.row_weights(dataset))
    if outputs.of_classes and (max(outputs.sizes) > MOST_CLASSES or task.n_rare_rows < FEWEST_RARE):
        plain.complete(n_trees, deadline)
        return _calibrated(plain, task)

    is_small = task.n_rows <= SMALL_TABLE
    chained = Chained(np.zeros((dataset.n_rows, outputs.width)))
    if spec.sampler.n_units > 1:
        sampler = _deal_folds(dataset, spec.sampler, 1 + is_small, seed)
        stages = Stages(task, sampler, tree_seed(seed, n_trees), count_threads(recipe.n_jobs))
        chained = _chain(task, stages, deadline, on_tree) or chained
        del stages  # it holds every row's prediction in every bag
    if outputs.of_classes:
        n_trees = min(n_trees, MOST_VALUES // (len(plain.trees[0].counts) * outputs.width))
    if is_small or (blend := _blend(task, plain, chained)).weight > 0:
        plain.complete(n_trees, deadline)
        blend = _blend(task, plain, chained)
    return _join(task, plain.forest, chained, blend)


def _calibrated(plain: PlainForest, task: Task) -> Boosted:
    """On its own, a forest of classes can have a link that its leaves could not hold."""
    forest, shares, codes = plain.forest, plain.out_of_bag(), plain.dataset.encoded.targets
    link = fit_calibration(shares, codes, task.evidence, forest.outputs.sizes, "mean")
    return Boosted(forest, link, link.last_step_where_known(shares), [], 1.0)


def _deal_folds(dataset: Dataset, like: Sampler, n_repeats: int, seed: int) -> FoldSampler:
    labels = None if dataset.classes is None else joint_labels(dataset.encoded.targets)
    return deal_folds(like, labels, min(N_FOLDS, like.n_units), n_repeats, seed)


def _chain(task: Task, stages: Stages, deadline: float, on_tree: OnTree) -> Chained | None:
    """None if stages do no good."""
    chosen = add_stages(stages, shapes_for(task), deadline, on_tree)
    if stages.losses[-1] >= stages.losses[0]:
        return None
    scores = stages.out_of_bag()
    offsets = cache(lambda scale: task.offsets(scale * scores))
    scale = _first_minimum(
        SCALES, lambda a: task.loss(a * scores + offsets(a)) + SCALE_PENALTY * (a - 1) ** 2
    )
    factor, shift = scale / stages.sampler.n_bags, offsets(scale) + stages.averaging_loss()
    scores = scale * scores + offsets(scale)
    return Chained(scores, stages.trees, stages.bags, chosen, factor, shift)


def _blend(task: Task, plain: PlainForest, chained: Chained) -> Blend:
    values = plain.out_of_bag()
    as_scores = AsScores(task, plain.dataset, values)
    change = np.nan_to_num(as_scores(values) - chained.scores)
    weights, usual = (WEIGHTS, 0.5) if chained.trees else (WEIGHTS[1:], 1)
    weight = _first_minimum(
        weights,
        lambda w: task.loss(chained.scores + w * change) + WEIGHT_PENALTY * (w - usual) ** 2,
    )
    if chained.trees:
        overrated = OVERRATED * min(1, task.n_telling_rows / SURE_ROWS)
        weight = max(0, round((weight - overrated) / (1 - overrated), 2))
    scores = chained.scores + weight * change
    if not chained.trees:
        scores[np.isnan(values[:, 0])] = np.nan
    return Blend(weight, as_scores, scores)


def _first_minimum(grid: np.ndarray, loss: Callable[[float], float]) -> float:
    """Of a loss that falls and then rises."""
    best, *others = grid.tolist()
    least = loss(best)
    for value in others:
        if not (found := loss(value)) < least:
            break
        best, least = value, found
    return best


def _join(task: Task, plain: Forest, chained: Chained, blend: Blend) -> Boosted:
    weight, outputs = blend.weight, task.outputs
    out_of_bag = np.where(np.isnan(blend.scores), np.nan, task.predictions(blend.scores))
    if weight == 1:
        if not outputs.of_classes:
            return Boosted(plain, Predictor(), out_of_bag, [], weight)
        chained = Chained(chained.scores)
    n_plain, n_chained = len(plain.trees) * (weight > 0), len(chained.trees)
    origin = task.origin + (1 - weight) * chained.offsets * task.unit

    def with_scores(tree: Tree, scores: np.ndarray, factor: float) -> Tree:
        scores *= factor * (n_plain + n_chained) * task.unit  # in place, to spare a second model
        scores += origin
        scores.flags.writeable = False
        return tree._replace(labels=None, values=scores).with_impurities(None)

    trees = [
        with_scores(tree, blend.as_scores(tree.leaf_values()), weight / n_plain)
        for tree in plain.trees[:n_plain]
    ] + [with_scores(tree, tree.values, (1 - weight) * chained.factor) for tree in chained.trees]
    bags = *plain.bags[:n_plain], *chained.bags
    forest = Forest(tuple(trees), bags, replace(outputs, of_classes=False), plain.n_codes)
    predictor = Softmax(sizes=outputs.sizes) if outputs.of_classes else Predictor()
    return Boosted(forest, predictor, out_of_bag, list(chained.shapes), weight)
