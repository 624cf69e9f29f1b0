"""The wider questions on small synthetic pools, each judged by brute force."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from .. import synthetic
from .._eliminator import Eliminator
from .._results.result import Result
from .._spec.arguments import Floats
from .._spec.envelopes import Calibrated, Learned, PowerLaw
from .._spec.goals import Measured
from .._spec.rungs import Rungs

_READING = Measured(sigma=0.05, tolerance=0.1)
_LIMIT = 0.6


def covered(
    values: Floats, metrics: Floats, front: list[int], epsilon: float, tolerance: float = 0
) -> bool:
    """Whether some member of the front stands for each arm. `metrics` has a row per arm."""
    no_worse = (metrics[front][None] <= metrics[:, None] + tolerance).all(axis=2)
    # Accuracies are often just ε apart, and 0.787 − 0.782 is above 0.005 in floating point.
    near = values[:, None] - values[front][None] <= epsilon + 1e-12
    return bool((no_worse & near).any(axis=1).all())


class Trial:
    """A pool whose values lie within a few ε of each other, so that a false bound shows."""

    def __init__(self, arms: int, seed: int, envelope: str, **changes: Any) -> None:
        self.rng = rng = np.random.default_rng([seed, 5])
        base = synthetic.make("mixed", arms, seed)
        self.values = 0.8 + 0.011 * rng.integers(0, 3, arms) + 0.011 * (base.capacity > 0.5)
        self.values -= 0.1 * rng.random(arms) * (rng.random(arms) < 0.5)
        self.problem = replace(base, value=self.values, sigma=changes.pop("noise", base.sigma))
        self.epsilon = base.epsilon
        self.metrics = np.column_stack(
            [base.capacity + 0.2 * rng.standard_normal(arms), rng.random(arms)]
        )
        self.pool = pl.DataFrame(
            {
                "size": base.capacity,
                "cost": base.unit_cost,
                "latency": self.metrics[:, 0],
                "memory": self.metrics[:, 1],
            }
        )
        self._envelope, self._changes = envelope, changes

    def start(self, rows: slice = slice(None), **question: Any) -> Eliminator:
        envelopes = {
            "given": PowerLaw(lambda size: 0.05 + 0.45 * size**2, 0.5),
            "calibrated": Calibrated(arms=8),
            "learned": Learned(),
        }
        arguments: dict[str, Any] = {
            "fidelities": self.problem.fidelities,
            "epsilon": self.epsilon,
            "sigma": self.problem.sigma,
            "envelope": envelopes[self._envelope],
        }
        arguments |= question | self._changes
        return Eliminator(
            self.pool[rows], capacity="size", unit_cost="cost", direction="maximize", **arguments
        )

    def finish(self, search: Eliminator, asks: int = 10**7) -> Result:
        """Two batches are out at a time, and the later one comes back first."""
        for _ in range(asks):
            if search.done:
                break
            for jobs in reversed([search.ask(24), search.ask(24)]):
                latency = self.metrics[jobs.arm, 0] + self.rng.normal(0, _READING.sigma, len(jobs))
                search.tell(jobs, self.problem.train(jobs), metrics={"latency": latency})
        return search.result()

    def good(self, arm: int | None, among: Any = slice(None)) -> bool:
        rivals = self.values[among]
        return arm is not None and bool(np.all(rivals - self.values[arm] <= self.epsilon))


# The result, and whether it is right.
Judged = tuple[Result, bool]


def top_k(trial: Trial) -> Judged:
    result = trial.finish(trial.start(top_k=5))
    outside = np.setdiff1d(np.arange(len(trial.values)), result.top)
    right = len(result.top) == 5 and all(trial.good(arm, outside) for arm in result.top)
    return result, right and trial.good(result.best)


def _limited(trial: Trial, tolerance: float, **question: Any) -> Judged:
    result = trial.finish(trial.start(constraints={"latency": _LIMIT}, **question))
    latency = trial.metrics[:, 0]
    kept = bool(np.all(latency[result.top] <= _LIMIT + tolerance))
    return result, kept and trial.good(result.best, latency <= _LIMIT)


def known_limit(trial: Trial) -> Judged:
    return _limited(trial, 0)


def measured_limit(trial: Trial) -> Judged:
    return _limited(trial, _READING.tolerance, metrics={"latency": _READING})


def known_front(trial: Trial) -> Judged:
    result = trial.finish(trial.start(pareto=["latency", "memory"]))
    return result, covered(trial.values, trial.metrics, result.front or [], trial.epsilon)


def measured_front(trial: Trial) -> Judged:
    result = trial.finish(trial.start(pareto="latency", metrics={"latency": _READING}))
    latency = trial.metrics[:, :1]
    return result, covered(
        trial.values, latency, result.front or [], trial.epsilon, _READING.tolerance
    )


def smallest(trial: Trial) -> Judged:
    result = trial.finish(trial.start(smallest="memory"))
    near = trial.values >= trial.values.max() - trial.epsilon / (2 if trial.problem.sigma else 1)
    memory = trial.metrics[:, 1]
    return result, trial.good(result.best) and memory[result.best] <= memory[near].min()


def growing_pool(trial: Trial) -> Judged:
    """One batch joins a finished search, and one a search under way."""
    third = len(trial.values) // 3
    search = trial.start(slice(third))
    first = trial.finish(search)
    search.add(trial.pool[third : 2 * third])
    trial.finish(search, asks=3)
    search.add(trial.pool[2 * third :])
    result = trial.finish(search)
    return result, trial.good(first.best, slice(third)) and trial.good(result.best)


def vector_fidelities(trial: Trial) -> Judged:
    """The bias is that of the scalar fidelity epochs × share, and only epochs resume."""
    vectors = [
        {"epochs": e, "share": s}
        for s, listed in ((1, (1, 2, 4, 8)), (4, (4, 8, 16, 32, 64)))
        for e in listed
    ]
    result = trial.finish(trial.start(fidelities=Rungs(vectors, resume_along=["epochs"])))
    return result, trial.good(result.best)


def reversed_prior(trial: Trial) -> Judged:
    result = trial.finish(trial.start(prior=-trial.values))
    return result, trial.good(result.best)


def prior_under_budget(trial: Trial) -> Judged:
    """A useless prior, and about enough money for the first stage."""
    prior = trial.rng.random(len(trial.values))
    budget = 0.8 * trial.finish(trial.start(prior=prior)).cost
    result = trial.finish(trial.start(prior=prior, budget=budget))
    return result, trial.good(result.best, np.argsort(-prior)[: result.certified_top])


def paired_seeds(trial: Trial) -> Judged:
    trial.problem = replace(trial.problem, common=0.9)
    result = trial.finish(trial.start(shared_seeds=True))
    return result, trial.good(result.best)


QUESTIONS: dict[str, Callable[[Trial], Judged]] = {
    question.__name__: question
    for question in (
        *(top_k, known_limit, measured_limit, known_front, measured_front, smallest),
        *(growing_pool, vector_fidelities, reversed_prior, prior_under_budget, paired_seeds),
    )
}
