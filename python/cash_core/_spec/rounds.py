"""The schedule of CASH rounds, the reference policy."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from .._engine import MAX_ROUNDS, MAX_SEEDS
from .arguments import integer, number

Schedule = float | Sequence[float] | Callable[[int], float] | None


@dataclass(frozen=True, eq=False, kw_only=True)
class Rounds:
    """`policy=Rounds(...)` is `policy="rounds"` with schedules of your own.

    Each is a number, one per round, or a function of the round r = 1, 2, …. The shortest list ends
    the search, and so does round 64.

    Args:
        tolerance: The bias that round r puts up with. By default it starts at the largest bias of
            the first rung, and halves.
        seeds: The fresh seeds of each live arm. By default 1, 2, 4, …. Without noise, always one.
        epsilon: Arms this close to the leader are dropped. Above the search's ε it saves cost, and
            may lose the certificate.

    >>> Rounds(tolerance=lambda r: 0.4 / 2**r, seeds=[1, 4, 16]).seeds
    [1, 4, 16]
    """

    tolerance: Schedule = None
    seeds: Schedule = None
    epsilon: Schedule = None


def read_policy(given: Any) -> dict[str, list[float]] | None:
    """The schedules as lists, empty where they are the default. None for best first."""
    if isinstance(given, str) and given in ("best_first", "rounds"):
        return None if given == "best_first" else read_policy(Rounds())
    if not isinstance(given, Rounds):
        raise ValueError(f"policy must be 'best_first', 'rounds' or Rounds(...), got {given!r}")
    seeds = _values("seeds", given.seeds)
    return {
        "seeds": [min(integer("the rounds' seeds", n, 1), MAX_SEEDS) for n in seeds],
        **{
            name: [number(f"the rounds' {name}", v) for v in _values(name, getattr(given, name))]
            for name in ("tolerance", "epsilon")
        },
    }


def _values(name: str, schedule: Any) -> list[Any]:
    if schedule is None:
        return []
    if callable(schedule):
        return [schedule(r) for r in range(1, MAX_ROUNDS + 1)]
    if not isinstance(schedule, Iterable):
        return [schedule] * MAX_ROUNDS
    values = list(itertools.islice(schedule, MAX_ROUNDS))
    if not values:
        raise ValueError(f"the rounds' {name} is empty: it needs at least one round")
    return values
