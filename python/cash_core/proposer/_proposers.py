"""What a proposer is, and the simplest one."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np

from .._spec.cells import exact_key
from .._spec.spaces.space import Choices, Space

# A proposer gives up on a space that is all but used up after this many draws for each arm wanted.
MOST_DRAWS = 50


class Tried(NamedTuple):
    """An arm so far. `losses` has its mean at each fidelity, signed so that lower is better: NaN
    where it failed."""

    row: Choices
    losses: dict[float, float]


class Proposer(Protocol):
    def propose(self, count: int, tried: Sequence[Tried]) -> Sequence[Choices]:
        """Up to `count` new members of the space. An empty list ends the search."""


class RandomProposer:
    """Draws every choice uniformly, and never the same member twice."""

    def __init__(self, space: Space, seed: int = 0) -> None:
        self._space, self._seed = space, seed

    def propose(self, count: int, tried: Sequence[Tried]) -> list[Choices]:
        space, rng = self._space._encoding, np.random.default_rng([self._seed, len(tried)])
        known = {exact_key([arm.row[name] for name in self._space.choices]) for arm in tried}
        fresh = {}
        for choices in space.decode(space.draw(MOST_DRAWS * count, rng)):
            if (key := exact_key(list(choices.values()))) not in known:
                fresh[key] = choices
            if len(fresh) == count:
                break
        return list(fresh.values())
