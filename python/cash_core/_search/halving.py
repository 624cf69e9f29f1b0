"""Successive halving, the usual pruner, to compare with."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import ArrayLike

from .._spec.arguments import Floats, Integers


def stops(fidelities: Sequence[float], eta: float, start: float = 0.0) -> list[int]:
    """The rungs from the share `start` of the last, each about η times the one before."""
    if not eta > 1:
        raise ValueError(f"eta must be above 1, got {eta}")
    chosen = [int(np.abs(np.subtract(fidelities, start * fidelities[-1])).argmin())]
    while (at := chosen[-1]) < len(fidelities) - 1:
        distance = np.abs(np.log(np.divide(fidelities[at + 1 :], eta * fidelities[at])))
        chosen.append(at + 1 + int(distance.argmin()))
    return chosen


def successive_halving(
    scores: Callable[[Integers, int], Floats], arms: Integers, rungs: Sequence[int], eta: float
) -> int:
    """The arm that it picks to maximise `scores(arms, rung)`. The best 1/η go on from each rung."""
    for rung in rungs:
        arms = arms[np.argsort(-scores(arms, rung), kind="stable")[: math.ceil(len(arms) / eta)]]
    return int(arms[0])


def halve_pool(
    scores: Callable[[Integers, Integers, Integers], Floats],
    unit_cost: ArrayLike,
    fidelities: Sequence[float],
    eta: float,
) -> tuple[int, float]:
    """Its pick from a pool, to maximise `scores(arm, seed, rung)`, and its cost with resume."""
    costs = np.asarray(unit_cost, np.float64)
    reached = np.zeros(len(costs))

    def train(arms: Integers, rung: int) -> Floats:
        reached[arms] = fidelities[rung]
        return scores(arms, np.zeros_like(arms), np.full_like(arms, rung))

    pick = successive_halving(train, np.arange(len(costs)), stops(fidelities, eta), eta)
    return pick, float(costs @ reached)
