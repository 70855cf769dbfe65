"""Bags as the samplers that trees share, and each tree's choice of sampler and seed."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from fastforest._core.sampling.folds import FoldSampler
from fastforest._core.sampling.halves import HalfSampler
from fastforest._core.sampling.sampler import Bag, Sampler
from fastforest._core.sampling.strata import FREE, Strata
from fastforest._storage.checks import (
    check_range,
    checked_array,
    checked_integers,
    require,
    stored_integers,
    whole_number,
)

LARGEST = 2**31 - 1


def encode_bags(bags: Sequence[Bag]) -> dict[str, Any]:
    samplers = dict.fromkeys(bag.sampler for bag in bags)
    numbers = {sampler: number for number, sampler in enumerate(samplers)}
    return {
        "samplers": list(map(_encode_sampler, samplers)),
        "choices": np.array([numbers[bag.sampler] for bag in bags], np.int32),
        "seeds": np.array([bag.seed for bag in bags], np.uint64),
    }


def _encode_sampler(sampler: Sampler) -> dict[str, Any]:
    state = {
        "n_rows": int(sampler.n_rows),
        "n_draws": int(sampler.n_draws),
        "replace": bool(sampler.replace),
        "units": sampler.units,
        "chances": sampler.chances,
        "groups": sampler.groups,
        "weightless": sampler.weightless,
        "fingerprint": int(sampler.fingerprint),
        "strata": None if sampler.strata is None else _encode_strata(sampler.strata),
        "kept_shares": sampler.kept_shares,
        "sample_weight": sampler.sample_weight,
    }
    if isinstance(sampler, HalfSampler):
        state["trees_per_half"] = sampler.trees_per_half
    if isinstance(sampler, FoldSampler):
        state["folds"] = sampler.folds
    return state


def _encode_strata(strata: Strata) -> dict[str, Any]:
    return strata._asdict() | {"listed": stored_integers(strata.listed)}


def decode_bags(state: dict[str, Any], n_trees: int) -> tuple[Bag, ...]:
    samplers = list(map(_decode_sampler, state["samplers"]))
    choices = checked_array(state, "choices", "i4", (n_trees,))
    check_range(choices, "choices", 0, len(samplers) - 1)
    seeds = checked_array(state, "seeds", "u8", (n_trees,))
    return tuple(map(Bag, map(samplers.__getitem__, choices.tolist()), seeds.tolist()))


def _decode_sampler(state: dict[str, Any]) -> Sampler:
    """Nothing is drawn here, so no stored number decides how much memory loading takes."""

    def optional(name: str, dtype: str, length: int | None) -> np.ndarray | None:
        return None if state[name] is None else checked_array(state, name, dtype, (length,))

    n_rows = n_units = whole_number(state["n_rows"], "n_rows", 1, LARGEST)
    if (groups := optional("groups", "i4", n_rows)) is not None:
        check_range(groups, "groups", 0, n_rows - 1)
        n_units = int(groups.max()) + 1
    if (units := optional("units", "i4", None)) is not None:
        check_range(units, "units", 0, n_units - 1)
        require(len(units) and (units[1:] > units[:-1]).all(), "the units are not ascending")
        n_units = len(units)
    if (chances := optional("chances", "f8", n_units)) is not None:
        check_range(chances, "chances", 0, LARGEST)
        require(chances.any(), "no row has a chance of being drawn")
    replace = state["replace"]
    require(type(replace) is bool, "replace is not a boolean")
    n_draws = whole_number(state["n_draws"], "n_draws", 0, LARGEST if replace else n_units)
    weightless = optional("weightless", "b1", n_rows)
    fingerprint = whole_number(state["fingerprint"], "the fingerprint", 0, 2**64 - 1)
    state = dict.fromkeys(["strata", "kept_shares", "sample_weight"]) | state  # not in format 1
    strata = None if state["strata"] is None else _decode_strata(state["strata"], n_units)
    if strata is not None:
        require(abs(strata.draws.sum() - n_draws) <= 1, "the strata's draws do not add up")
        require(chances is None or chances.all(), "a row of a stratum has no chance")
    if (kept_shares := optional("kept_shares", "f4", n_rows)) is not None:
        check_range(kept_shares, "kept_shares", 0, 1)
        require(groups is not None, "only the rows of groups have kept_shares")
    if (sample_weight := optional("sample_weight", "f8", n_rows)) is not None:
        check_range(sample_weight, "sample_weight", 0, np.finfo(float).max)
        require(sample_weight.any(), "no row has any weight")
    kind: Callable[..., Sampler] = Sampler
    if "trees_per_half" in state:
        require(2 <= n_draws <= n_units // 2, "an honest tree's rows do not fit in half of all")
        trees_per_half = whole_number(state["trees_per_half"], "trees_per_half", 2, 64)
        kind = partial(HalfSampler, trees_per_half=trees_per_half)
    if "folds" in state:
        folds = checked_array(state, "folds", "u1", (None, n_units))
        require(len(folds) and np.ptp(folds, axis=1).all(), "a bag leaves out every row")
        kind = partial(FoldSampler, folds=folds)
    return kind(
        n_rows,
        n_draws,
        replace,
        units,
        chances,
        groups,
        weightless,
        fingerprint,
        strata,
        kept_shares,
        sample_weight,
    )


def _decode_strata(state: dict[str, Any], n_units: int) -> Strata:
    sizes = checked_array(state, "sizes", "i4", (None,))
    check_range(sizes, "sizes", 1, n_units)
    require(0 < sizes.sum(dtype=np.int64) < n_units, "a stratum is empty")
    listed = checked_integers(state, "listed", "i4", (int(sizes.sum(dtype=np.int64)),))
    check_range(listed, "listed", 0, n_units - 1)
    require(np.diff(np.sort(listed)).all(), "a unit is in two strata")
    draws = checked_array(state, "draws", "f8", (len(sizes) + 1,))
    check_range(draws, "draws", 0, LARGEST)
    repeats = checked_array(state, "repeats", "i4", draws.shape)
    check_range(repeats, "repeats", FREE, LARGEST)
    return Strata(listed, sizes, draws, repeats)
