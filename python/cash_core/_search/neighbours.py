"""Points of a space near its best ones so far. The forecast then chooses among them."""

from __future__ import annotations

import numpy as np

from .._spec.arguments import Floats
from .._spec.spaces.encoding import Encoding

# Steps are drawn between these shares of a setting's range, evenly in their logarithm.
_STEPS = (0.015, 0.35)
# How many of the best points are stepped from, and how many show how far apart good ones lie.
_PARENTS, ELITE = 4, 12


def neighbours(space: Encoding, elite: Floats, count: int, rng: np.random.Generator) -> Floats:
    """`elite` has the best point first. A third each of the new ones change a few settings of a
    good point, change all of them, or are drawn around the elite as a whole."""
    lists, width = len(space.counts), elite.shape[1]
    sizes, ordered = np.array([*space.counts, *[1] * (width - lists)]), np.array(space.ordered)
    units = (elite + 0.5 * (np.arange(width) < lists)) / sizes
    ranks = np.minimum(rng.geometric(2 / _PARENTS, count) - 1, len(elite) - 1)
    kind, parents = np.arange(count)[:, None] % 3, units[ranks]

    step = np.exp(rng.uniform(np.log(_STEPS[0]), np.log(_STEPS[1]), (count, 1)))
    few = rng.random((count, width)) < 1.5 / width
    few[np.arange(count), rng.integers(width, size=count)] = True
    noise = rng.normal(size=(count, width))
    steps = np.where(kind == 0, few * np.maximum(2 * step, 0.7 * (sizes > 1) / sizes), step / 2)
    weights = np.log(len(elite) + 0.5) - np.log(np.arange(len(elite)) + 1)
    centre = np.average(units, 0, weights)
    spread = np.sqrt(np.average((units - centre) ** 2, 0, weights)) + _STEPS[0]
    around = centre + spread * rng.uniform(0.2, 1, (count, 1)) * noise
    moved = np.where(kind == 2, around, parents + steps * noise)

    # A choice with no order is kept, taken from another good point, or drawn afresh.
    others = units[rng.integers(len(elite), size=(count, width)), np.arange(width)]
    crossed = np.where((kind == 2) & (rng.random((count, width)) < 0.5), others, parents)
    chosen = np.where((kind == 0) & few, rng.random((count, width)), crossed)
    points: Floats = np.where(ordered, moved, chosen).clip(0, 1 - 1e-9) * sizes
    points[:, :lists] = np.floor(points[:, :lists])
    return points
