"""Search in a proxy loss landscape, after Li, Dong, Wang and Xu (PVLL-NAS, ICML 2020)."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from .._spec.arguments import Floats, number
from .._spec.spaces.space import Choices, Space
from ._proposers import MOST_DRAWS, RandomProposer, Tried

_LEAST_CHANCE = 0.1
_DELTA = 0.05
# Losses above this quantile count as the worst, so that a few wild ones do not flatten the rest.
_WORST = 0.98


class GradientProposer:
    """Learns the final loss from the scores at every rung, and proposes where it looks low.

    Each batch is sampled around a centre that has moved down the estimator's gradient. A sample is
    proposed with a chance p that grows as its predicted loss falls, and later has the weight 1/p.
    Samples more than `shrink`·Δ above the best predicted loss so far are passed over, where
    Δ = sqrt(8/t·(d + ln(2/δ))) after t samples of d choices, and losses run from 0 to 1.

    Args:
        space: The space.
        seed: Fixes every random choice.
        shrink: The factor on Δ. `math.inf` keeps the whole space.
        weighted: Whether the fit has those weights.

    Attributes:
        drawn: The samples drawn so far, proposed or not.
    """

    def __init__(
        self, space: Space, seed: int = 0, *, shrink: float = 0.1, weighted: bool = True
    ) -> None:
        from .. import torch as _  # noqa: F401  (says how to install PyTorch, if it is missing)
        from ._landscape import Landscape

        if not number("shrink", shrink) > 0:
            raise ValueError(f"shrink must be above 0, got {shrink}")
        self._space, self._shrink, self._weighted = space, shrink, weighted
        counts = space._encoding.counts
        self._landscape = Landscape(counts, len(space._encoding.axes) - len(counts), seed)
        self._first, self._rng = RandomProposer(space, seed), np.random.default_rng([seed, 1])
        self._chances: dict[tuple[float, ...], float] = {}
        self._points: list[tuple[float, ...]] = []
        self.drawn = 0

    def propose(self, count: int, tried: Sequence[Tried]) -> list[Choices]:
        self._points += [
            self._space._encoding.encode(arm.row) for arm in tried[len(self._points) :]
        ]
        if not self._learn(tried):
            self.drawn += count
            return self._first.propose(count, tried)
        self._landscape.move_centre()
        predicted = self._landscape.predict(np.array(self._points))
        fresh = self._select(count, float(predicted.min()), float(predicted.max()))
        return fresh or self._first.propose(count, tried)

    def _learn(self, tried: Sequence[Tried]) -> bool:
        """Returns whether the losses differ enough to learn from."""
        rows = [(at, *seen) for at, arm in enumerate(tried) for seen in arm.losses.items()]
        arms, fidelities, losses = np.reshape(rows, (-1, 3)).T
        finite = losses[np.isfinite(losses)]
        if not len(finite) or (span := np.quantile(finite, _WORST) - finite.min()) == 0:
            return False
        scaled = np.where(np.isfinite(losses), (losses - finite.min()) / span, 1).clip(0, 1)
        earliness = fidelities**-0.5 - fidelities.max() ** -0.5
        weights = np.array([1 / self._chances.get(point, 1.0) for point in self._points])
        at = arms.astype(int)
        self._landscape.fit(
            np.array(self._points)[at],
            earliness / (earliness.max() or 1),
            scaled,
            weights[at] ** float(self._weighted),
        )
        return True

    def _select(self, count: int, best: float, worst: float) -> list[Choices]:
        space, known = self._space._encoding, set(self._points)
        samples = self._landscape.sample(MOST_DRAWS * count)
        predicted = self._landscape.predict(samples)
        chances = ((worst - predicted) / (worst - best or 1)).clip(_LEAST_CHANCE, 1)
        taken = (self._rng.random(len(samples)) < chances) & (
            predicted <= best + self._reach(len(samples))
        )
        fresh, last = [], len(samples) - 1
        for at in np.flatnonzero(taken).tolist():
            (choices,) = space.decode(samples[[at]])
            if (point := space.encode(choices)) not in known:
                known.add(point)
                self._chances[point] = chances[at]
                fresh.append(choices)
            if len(fresh) == count:
                last = at
                break
        self.drawn += last + 1
        return fresh

    def _reach(self, samples: int) -> Floats:
        """`shrink`·Δ for each of the next samples."""
        t = self.drawn + 1.0 + np.arange(samples)
        return np.asarray(
            self._shrink * np.sqrt(8 / t * (len(self._space.choices) + math.log(2 / _DELTA)))
        )
