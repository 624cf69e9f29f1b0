"""Search a million synthetic arms with ten settings, and then real networks, trained here.

Successive halving runs on the same pools, for comparison.
"""

from __future__ import annotations

import argparse
import itertools
import time
from collections.abc import Iterator

import numpy as np
import polars as pl

from .._eliminator import Eliminator
from .._search.halving import halve_pool
from .._spec.arguments import Floats, Integers, integer
from .._spec.jobs import Job
from .._spec.ladder import ladder
from . import _terrain

_BATCH, _EPSILON = 256, 0.005
_NETWORKS, _METRES = 2000, 1.0


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--arms", type=int, default=1_000_000, help="default: 1000000")
    parser.add_argument("--seed", type=int, default=0, help="picks the pool (default: 0)")


def main(arguments: argparse.Namespace) -> None:
    _synthetic(arguments.arms, arguments.seed)
    print()
    _real(arguments.seed)


def _judge(regret: float, epsilon: float) -> str:
    return f"{regret:.4f} behind the best ({'within' if regret <= epsilon else 'beyond'} epsilon)"


class _Sweep:
    """Low learning rates and wide networks start slowly. Five of the ten settings do nothing."""

    def __init__(self, arms: int, seed: int) -> None:
        rng = np.random.default_rng(seed)
        rate, width, depth, dropout, decay, *others = rng.random((10, arms))
        self.pool = pl.DataFrame(
            {
                "lr": 10 ** (4 * rate - 5),
                "width": (2 ** (4 + 6 * width)).astype(int),
                "depth": (1 + 12 * depth).astype(int),
                "dropout": dropout / 2,
                "decay": 10 ** (5 * decay - 6),
            }
            | {f"x{at}": column for at, column in enumerate(others)}
        )
        misfit = (rate - 0.35) ** 2 + (depth - 0.6) ** 2 / 2 + (dropout - width / 2) ** 2 / 2
        self.final = 0.85 + 0.06 * width - 0.3 * misfit - 0.05 * decay**4
        self.final += 0.003 * rng.standard_normal(arms)
        self._lag = 0.2 * np.exp(width - 2 * rate + 0.1 * rng.standard_normal(arms))
        self.fidelities = ladder(1, 81, 3)

    def scores(self, arm: Integers, _seed: Integers, rung: Integers) -> Floats:
        left = np.array(self.fidelities)[rung] ** -0.5 - 1 / 9
        return np.asarray(self.final[arm] - self._lag[arm] * left)


def _synthetic(arms: int, seed: int) -> None:
    sweep = _Sweep(integer("--arms", arms, 1), integer("--seed", seed, 0))
    print(f"== {arms:,} synthetic arms with ten settings; the best ones start slowly ==")
    started, training = time.perf_counter(), 0.0
    search = Eliminator(
        sweep.pool, fidelities=sweep.fidelities, epsilon=_EPSILON, direction="maximize", seed=seed
    )
    while not search.done:
        jobs = search.ask(_BATCH)
        before = time.perf_counter()
        scores = sweep.scores(jobs.arm, jobs.seed, jobs.rung)
        training += time.perf_counter() - before
        search.tell(jobs, scores)
    result = search.result()
    library = time.perf_counter() - started - training
    print(result)
    print(f"Time in the library: {library:.2f} s.")
    halved = halve_pool(sweep.scores, np.ones(arms), sweep.fidelities, eta=3)
    picks = {"cash-core:         ": (result.top[0], result.cost), "successive halving:": halved}
    for name, (arm, cost) in picks.items():
        print(
            f"{name} arm {arm}, {_judge(sweep.final.max() - sweep.final[arm], _EPSILON)}, "
            f"for {cost / (arms * sweep.fidelities[-1]):.2%} of training all."
        )


def _real(seed: int) -> None:
    pool, epochs = _terrain.SPACE.sample(_NETWORKS, seed), _terrain.EPOCHS
    print(f"== {_NETWORKS:,} real networks that learn a map of heights; the error is in metres ==")
    search = Eliminator(
        pool,
        fidelities=epochs,
        epsilon=_METRES,
        direction="minimize",
        baseline=_terrain.DEFAULTS,
        sigma=0,
        seed=seed,
    )

    def train(job: Job) -> Iterator[float]:
        yield from _terrain.errors(job.config, seed)

    # These loops share no state, so any number may stay paused.
    result = search.run(train, max_paused=_NETWORKS)
    print(result)
    rungs, loops = ladder(1, epochs, 3), [_terrain.errors(config, seed) for config in pool]
    curves: list[list[float]] = [[] for _ in pool]

    def scores(arms: Integers, _seed: Integers, rung: Integers) -> Floats:
        for arm, at in zip(arms, rung, strict=True):
            curves[arm] += itertools.islice(loops[arm], int(rungs[at]) - len(curves[arm]))
        return np.array([-curves[arm][-1] for arm in arms])

    pick, cost = halve_pool(scores, np.ones(_NETWORKS), rungs, eta=3)
    picks = {
        "cash-core:         ": (result.score, result.cost),
        "successive halving:": (curves[pick][-1], cost),
    }
    for name, (error, spent) in picks.items():
        print(f"{name} {error:.1f} m, for {spent / (_NETWORKS * epochs):.1%} of training all.")
