"""Synthetic pools whose truth is known, cheap at a million arms.

>>> from cash_core import synthetic
>>> problem = synthetic.make("mixed", 1000, seed=0)
>>> el = problem.eliminator()
>>> while not el.done:
...     jobs = el.ask(256)
...     el.tell(jobs, problem.train(jobs))
>>> problem.regret(el.result()) <= problem.epsilon
True
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._eliminator import Eliminator
from ._engine import MAX_ARMS
from ._results.result import Result
from ._spec.arguments import Floats, Integers, integer
from ._spec.envelopes import PowerLaw
from ._spec.jobs import Job, Jobs

__all__ = ["FAMILIES", "Problem", "make"]

_FIDELITIES = tuple(2**rung for rung in range(9))


def _uniform(stream: int, arm: Integers, seed: Integers, rung: Integers) -> Floats:
    """A number in (0, 1) that depends on the work alone, so that order changes no score."""
    z = ((arm << 32) + (seed << 8) + rung).astype(np.uint64)
    z = z * np.uint64(0x9E3779B97F4A7C15) + np.uint64(stream * 0xD1B54A32D192ED03 % 2**64)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        z = (z ^ (z >> np.uint64(shift))) * np.uint64(factor)
    z ^= z >> np.uint64(31)
    return ((z >> np.uint64(12)).astype(np.float64) + 0.5) / 2.0**52


@dataclass(frozen=True, eq=False)
class Problem:
    """A pool and its oracle. `PowerLaw(g, 0.5)` is a true envelope, and `sigma` a true bound.

    `value` is each arm's mean at the top rung, and `bias(arms, fidelities)` how far its mean falls
    short of that at a lower one.
    """

    capacity: Floats
    value: Floats
    g: Floats
    unit_cost: Floats
    bias: Callable[[Integers, Floats], Floats]
    seed: int
    fidelities: tuple[int, ...] = _FIDELITIES
    sigma: float = 0.01
    epsilon: float = 0.01
    loudness: Floats | None = None  # each arm's noise, as a part of sigma
    bounded: bool = False
    failure_rate: float = 0.0
    common: float = 0.0  # the part of the noise's variance that all arms share at one seed

    def mean(self, arm: Integers, rung: Integers) -> Floats:
        """The expected score of each arm at each rung."""
        fidelity = np.asarray(self.fidelities, np.float64)[rung]
        below_top = rung < len(self.fidelities) - 1
        return self.value[arm] - below_top * self.bias(arm, fidelity)

    def scores(self, arm: Integers, seed: Integers, rung: Integers) -> Floats:
        """The score of each seed of each arm at each rung."""
        noise = self._noise(arm, seed, rung)
        if self.common:
            shared = self._noise(np.full_like(arm, MAX_ARMS), seed, rung)
            noise = np.sqrt(1 - self.common) * noise + np.sqrt(self.common) * shared
        if self.loudness is not None:
            noise *= self.loudness[arm]
        scores = self.mean(arm, rung) + self.sigma * noise
        if self.failure_rate:
            scores[_uniform(3 * self.seed + 3, arm, seed, rung) < self.failure_rate] = np.nan
        return scores

    def _noise(self, arm: Integers, seed: Integers, rung: Integers) -> Floats:
        first, second = (_uniform(3 * self.seed + part, arm, seed, rung) for part in (1, 2))
        if self.bounded:
            # Skewed, with a range of 2, so 1-sub-Gaussian by Hoeffding's lemma.
            return np.where(first < 0.25, -1.5, 0.5)
        return np.asarray(np.sqrt(-2 * np.log(first)) * np.cos(2 * np.pi * second))

    def train(self, jobs: Jobs) -> Floats:
        """The scores of a batch, for `tell`."""
        return self.scores(jobs.arm, jobs.seed, jobs.rung)

    def __call__(self, job: Job) -> float:
        """The score of one job, for `run`."""
        return float(self.scores(*np.array([[job.arm], [job.seed], [job.rung]], np.int64))[0])

    def eliminator(self, **changes: Any) -> Eliminator:
        """A search of this pool with its true envelope and σ, unless `changes` say otherwise."""
        arguments: dict[str, Any] = {
            "pool": self.capacity,
            "fidelities": self.fidelities,
            "epsilon": self.epsilon,
            "sigma": self.sigma,
            "envelope": PowerLaw(self.g, 0.5),
            "unit_cost": self.unit_cost,
            "seed": self.seed,
        }
        arguments["direction"] = "maximize"
        return Eliminator(**arguments | changes)

    @property
    def full_cost(self) -> float:
        """The cost of training every arm once to the top rung."""
        return float(self.unit_cost.sum() * self.fidelities[-1])

    def regret(self, result: Result) -> float:
        """How far the result's arm is behind the best arm that did not fail."""
        if result.best is None:
            return np.inf
        values = self.value
        if self.failure_rate:
            values = values[(result.arms["status"] != "failed").to_numpy()]
        return float(values.max() - self.value[result.best])


def _power_bias(scale: Floats, arm: Integers, fidelity: Floats) -> Floats:
    return np.asarray(scale[arm] / np.sqrt(fidelity))


def _peak_bias(scale: Floats, peak: Floats, arm: Integers, fidelity: Floats) -> Floats:
    bump = peak[arm] * np.exp(-(np.log(fidelity / 32) ** 2))
    return np.asarray(_power_bias(scale, arm, fidelity) - bump)


def _plateau_bias(jump: Floats, end: NDArray[Any], arm: Integers, fidelity: Floats) -> Floats:
    return np.where(fidelity <= end[arm], jump[arm], 0.0)


def _mixed(arms: int, seed: int, rng: np.random.Generator) -> Problem:
    s = rng.random(arms)
    g = 0.05 + 0.45 * s**2
    value = np.minimum(1.0, 0.7 + 0.1 * s + 0.04 * rng.standard_normal(arms))
    bias = partial(_power_bias, g * rng.uniform(0.5, 1.0, arms))
    return Problem(s, value, g, 2 ** (3 * s), bias, seed)


def _near_ties(base: Problem, rng: np.random.Generator) -> Problem:
    # Every other arm is a wrong answer, by a hair, and the envelope has no slack to hide behind.
    value = np.full(len(base.value), 0.8)
    value[rng.integers(len(value))] += 1.05 * base.epsilon
    return replace(base, value=value, bias=partial(_power_bias, base.g))


def _blind_capacity(base: Problem, rng: np.random.Generator) -> Problem:
    return replace(base, capacity=rng.random(len(base.value)))


def _slow_starters(base: Problem, rng: np.random.Generator) -> Problem:
    # The better an arm ends, the worse it starts.
    lead = (base.value - base.value.min()) * 2
    g = 0.05 + lead + 0.3 * base.capacity
    return replace(base, g=g, bias=partial(_power_bias, g * rng.uniform(0.9, 1.0, len(g))))


def _peak_and_fall(base: Problem, rng: np.random.Generator) -> Problem:
    arms = len(base.value)
    peak = np.where(rng.random(arms) < 0.3, rng.uniform(0.05, 0.2, arms), 0.0)
    return replace(base, bias=partial(_peak_bias, base.g * rng.uniform(0.5, 1.0, arms), peak))


def _plateau_jump(base: Problem, rng: np.random.Generator) -> Problem:
    jump = (0.02 + 0.1 * base.capacity) * rng.random(len(base.value))
    end = 2.0 ** rng.integers(2, 8, len(jump))
    g = (0.02 + 0.1 * base.capacity) * np.sqrt(128)
    return replace(base, g=g, bias=partial(_plateau_bias, jump, end))


def _uneven_noise(base: Problem, rng: np.random.Generator) -> Problem:
    return replace(base, sigma=0.03, loudness=0.1 + 0.9 * rng.random(len(base.value)) ** 4)


_VARIATIONS: dict[str, Callable[[Problem, np.random.Generator], Problem]] = {
    "mixed": lambda base, _: base,
    "near_ties": _near_ties,
    "blind_capacity": _blind_capacity,
    "slow_starters": _slow_starters,
    "peak_and_fall": _peak_and_fall,
    "plateau_jump": _plateau_jump,
    "bounded_noise": lambda base, _: replace(base, bounded=True),
    "uneven_noise": _uneven_noise,
    "random_failures": lambda base, _: replace(base, failure_rate=0.02),
}

FAMILIES = tuple(_VARIATIONS)


def make(family: str, arms: int, seed: int = 0) -> Problem:
    """A pool of one of the `FAMILIES`."""
    if family not in _VARIATIONS:
        raise ValueError(f"family must be one of {', '.join(FAMILIES)}; got {family!r}")
    arms, seed = integer("arms", arms, 1, MAX_ARMS), integer("seed", seed, 0)
    rng = np.random.default_rng(seed)
    return _VARIATIONS[family](_mixed(arms, seed, rng), rng)
