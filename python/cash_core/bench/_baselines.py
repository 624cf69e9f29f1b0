"""The usual pruners. `start` is the least fidelity, as a share of full training."""

from __future__ import annotations

import bisect
import heapq
import math

import numpy as np

from .._search.halving import stops, successive_halving
from .._spec.arguments import Integers
from ._meter import Meter


def _order(meter: Meter, seed: int) -> Integers:
    return np.random.default_rng([seed, 1]).permutation(len(meter.task))


def _halve(meter: Meter, arms: Integers, points: list[int], eta: float) -> None:
    def scores(rows: Integers, point: int) -> np.ndarray:
        seen = meter.train(rows, point)
        meter.hold_furthest(rows)
        return seen

    successive_halving(scores, arms, points, eta)


def halving(meter: Meter, seed: int, eta: float = 3, start: float = 0) -> None:
    """Successive halving over the whole pool."""
    _halve(meter, _order(meter, seed), stops(meter.task.grid, eta, start), eta)


def hyperband(meter: Meter, seed: int, eta: float = 3, start: float = 0) -> None:
    """One halving from each stop. The pool is dealt out in Hyperband's proportions."""
    points = stops(meter.task.grid, eta, start)
    sizes = np.cumsum([eta**s / (s + 1) for s in reversed(range(len(points)))])
    edges = np.round(sizes[:-1] / sizes[-1] * len(meter.task)).astype(int)
    for bracket, arms in enumerate(np.split(_order(meter, seed), edges)):
        if len(arms):
            _halve(meter, arms, points[bracket:], eta)


def asha(meter: Meter, seed: int, eta: float = 3, start: float = 0) -> None:
    """Asynchronous halving with promotion, on one worker: the best 1/η at each stop go on, from
    the highest stop down, and otherwise a new arm starts."""
    points = stops(meter.task.grid, eta, start)
    waiting: list[list[tuple[float, int]]] = [[] for _ in points]
    promoted: list[list[float]] = [[] for _ in points]
    fresh = _order(meter, seed).tolist()

    def promotable(k: int) -> bool:
        places = int((len(waiting[k]) + len(promoted[k])) / eta)
        return bool(waiting[k]) and bisect.bisect(promoted[k], waiting[k][0][0]) < places

    while True:
        below = next(filter(promotable, reversed(range(len(points) - 1))), -1)
        if below >= 0:
            loss, arm = heapq.heappop(waiting[below])
            bisect.insort(promoted[below], loss)
        elif fresh:
            arm = fresh.pop()
        else:
            return
        score = meter.climb(arm, points[below + 1])
        heapq.heappush(waiting[below + 1], (math.inf if np.isnan(score) else -score, arm))


def top_few(meter: Meter, seed: int, keep: float = 3) -> None:
    """Every arm gets the first fidelity. The best `keep`, a count or a share, are finished."""
    arms = _order(meter, seed)
    first = meter.train(arms, 0)
    meter.hold_furthest(arms)
    count = math.ceil(keep * len(arms) if keep < 1 else keep)
    _finish(meter, arms[np.argsort(-first, kind="stable")[:count]])


def random_search(meter: Meter, seed: int, share: float = 0.25) -> None:
    """A random share of the pool is trained in full."""
    _finish(meter, _order(meter, seed)[: math.ceil(share * len(meter.task))])


def _finish(meter: Meter, arms: Integers) -> None:
    for batch in np.array_split(arms, min(len(arms), 1000)):
        meter.train(batch, len(meter.task.grid) - 1)
        meter.hold_furthest(batch)


def clairvoyant(meter: Meter, seed: int, delta: float = 0.05) -> None:
    """Knows every mean of a synthetic pool. The best arm gets a power of two of seeds, and every
    other arm the cheapest rung and seeds whose noiseless U meets the stop rule. Its radius is the
    plain union bound, at δ/(2K) for U and δ/(2KN) for L."""
    problem = meter.task.problem
    if problem is None:
        raise ValueError("the method clairvoyant needs a synthetic family")
    arms, rungs = len(problem.value), len(problem.fidelities)
    best, rows = int(problem.value.argmax()), np.arange(arms)

    def radius(seeds: np.ndarray, chance: float) -> np.ndarray:
        return np.asarray(problem.sigma * np.sqrt(2 * np.log(seeds * (seeds + 1) / chance) / seeds))

    radii = radius(np.arange(1.0, 2**16), delta / (2 * rungs))
    ceilings = [
        problem.mean(rows, np.full(arms, rung)) + (rung < rungs - 1) * problem.g * fidelity**-0.5
        for rung, fidelity in enumerate(problem.fidelities)
    ]
    totals = []
    for seeds in 2.0 ** np.arange(12):
        bar = problem.value[best] - radius(seeds, delta / (2 * rungs * arms)) + problem.epsilon
        needed = np.searchsorted(-radii, np.array(ceilings) - bar) + 1.0
        needed[needed > len(radii)] = np.inf
        cheapest = (needed * np.array(problem.fidelities)[:, None]).min(axis=0)
        cheapest[best] = seeds * problem.fidelities[-1]
        totals.append(float(cheapest @ problem.unit_cost))
    meter.spent, meter.certified = min(totals), True
    meter.hold(best)
