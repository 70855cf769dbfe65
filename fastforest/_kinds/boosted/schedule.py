"""Chooses each stage's settings, and when to stop, by the loss out of bag."""

import math
import time

from fastforest._core.training.progress import OnTree
from fastforest._kinds.boosted.stages import Shape, Stages
from fastforest._kinds.boosted.task import Task

FIRST_RATE, LAST_RATE, RATE_STEP = 0.1, 0.3, 0.005
"""A noisy table is done after some tens of stages and needs small steps; others need larger."""
LEAST_TOTAL_RATE = 4
"""Where time allows few stages, their rates are raised to add up to this."""
REMEMBERED = 4
"""A shape is judged on this many of its latest stages."""
MOST_STAGES = 400
LEAST_LOSS = 1e-12
"""Of the first loss. A target that is a function of a few steps gets there, and needs no more."""


def shapes_for(task: Task) -> list[Shape]:
    """Best cuts of few features and of many, and deeper trees of random cuts."""
    n_rows, n_columns = task.n_telling_rows, len(task.encoded.n_codes)
    depth, few = n_rows.bit_length(), min(n_columns / 3, 2 * math.sqrt(n_columns))
    rarity = math.sqrt(task.n_rows / n_rows)

    def features(factor: float) -> int:
        return min(n_columns, math.ceil(factor * few - 0.2))

    return [
        Shape(False, max(3, depth - 8), features(1), round(5 * rarity)),
        Shape(True, max(4, depth - 4), features(1.5), round(3 * rarity)),
        Shape(False, max(3, depth - 7), features(2.4), round(5 * rarity)),
    ]


def add_stages(
    stages: Stages, shapes: list[Shape], deadline: float, on_tree: OnTree
) -> list[Shape]:
    """Gives each shape a turn, and then as many turns to whichever has lately gained the most."""
    gains: list[list[float]] = [[] for _ in shapes]
    chosen: list[Shape] = []
    started = time.perf_counter()
    while not _is_done(stages.losses):
        now = time.perf_counter()
        seconds_each = (now - started) / len(chosen) if chosen else 0
        affordable = (deadline - started) / seconds_each if seconds_each else math.inf
        if now >= deadline or affordable < len(chosen) + 1:
            break
        if (turn := len(chosen) % (2 * len(shapes))) >= len(shapes):
            turn = max(range(len(shapes)), key=lambda k: _mean(gains[k][-REMEMBERED:]))
        rate = min(LAST_RATE, FIRST_RATE + RATE_STEP * len(chosen))
        stages.add(shapes[turn], max(rate, min(1, LEAST_TOTAL_RATE / affordable)))
        gains[turn].append(stages.losses[-2] - stages.losses[-1])
        chosen.append(shapes[turn])
        if on_tree is not None:
            for _ in stages.chains:
                on_tree()
    return chosen


def _mean(gains: list[float]) -> float:
    return math.fsum(gains) / len(gains)


def _is_done(losses: list[float]) -> bool:
    """Once the latest stages have gained nothing. They are kept: the loss is that of lone chains,
    which overfit sooner than their mean does.
    """
    n_stages = len(losses) - 1
    latest = 4 + n_stages // 8
    if n_stages >= MOST_STAGES or losses[-1] <= LEAST_LOSS * losses[0]:
        return True
    return n_stages > latest and losses[-1] >= losses[-1 - latest]
