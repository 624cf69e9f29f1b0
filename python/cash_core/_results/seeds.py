"""What a few repeats of the runners-up say of the winner's settings. These are rough estimates.

The best of many noisy runs is lucky, and so are those just behind it. Their repeats show by how
much. A lead of many σ is no luck, so it is discounted only as far as it is small.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .._spec.arguments import Floats

# In units of σ: leads up to about this are mostly luck, of which this part goes.
_NEAR, _LUCK = 3.0, 0.6
# How far an arm's mean may lie from what its one run suggests.
_SPREAD = 0.75
# A repeat that differs by less, over the size of the score, differs by rounding.
_ROUNDING = 1e-9
# Only the nearest rivals count, which keeps this quick in a large pool.
_RIVALS = 200


class Noise(NamedTuple):
    sigma: float
    # The winner's score with a fresh seed, and the chance that other settings have a mean that is
    # more than ε better.
    retrain_score: float
    risk: float


def noise(
    repeats: Sequence[Sequence[float]], score: float, others: Floats, epsilon: float
) -> Noise:
    """Higher is better. `repeats` are pairs of a first score and a repeat, and `others` are the
    final scores of the other arms, or their forecasts."""
    first, again = np.array(repeats, np.float64).T
    sigma = math.sqrt(np.mean((first - again) ** 2) / 2)
    if sigma <= _ROUNDING * abs(score):
        return Noise(0.0, score, 0.0)

    def nearness(lead: Floats) -> Floats:
        return np.asarray(np.exp(-0.5 * np.minimum(lead / (_NEAR * sigma), 30) ** 2))

    leads = score - first
    luck = float(np.mean(nearness(leads) * (first - again + _LUCK * leads)))
    leads = np.sort(score - others)[:_RIVALS].clip(0)
    margins = (leads * (1 - _LUCK * nearness(leads)) + epsilon) / (_SPREAD * sigma)
    nodes, weights = np.polynomial.hermite_e.hermegauss(24)
    below = np.vectorize(math.erfc, [float])(-(margins + nodes[:, None]) / math.sqrt(2)) / 2
    return Noise(sigma, score - max(luck, 0.0), 1 - float(weights @ below.prod(1) / weights.sum()))
