"""Successive halving, the usual pruner, to compare with."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import ArrayLike

from ._arguments import Floats, Integers


def successive_halving(
    scores: Callable[[Integers, Integers, Integers], Floats],
    unit_cost: ArrayLike,
    fidelities: Sequence[float],
    eta: float,
) -> tuple[int, float]:
    """The arm that it picks to maximise `scores(arm, seed, rung)`, and its cost with resume.

    The best 1/η of the arms go on each time that the fidelity grows by η.
    """
    costs = np.asarray(unit_cost, np.float64)
    arms, spent, reached, rung = np.arange(len(costs)), 0.0, 0.0, 0
    while True:
        seen = scores(arms, np.zeros_like(arms), np.full_like(arms, rung))
        spent += float(costs[arms].sum()) * (fidelities[rung] - reached)
        arms = arms[np.argsort(-seen, kind="stable")[: math.ceil(len(arms) / eta)]]
        if rung == len(fidelities) - 1:
            return int(arms[0]), spent
        reached = fidelities[rung]
        distance = np.abs(np.log(np.divide(fidelities[rung + 1 :], eta * reached)))
        rung += 1 + int(distance.argmin())
