"""Search a million synthetic arms with ten settings, and a table of real CNNs.

Successive halving runs on the same pools, for comparison.
"""

from __future__ import annotations

import argparse
import time

import numpy as np
import polars as pl

from .._eliminator import Eliminator
from .._results.facts import inside
from .._search.halving import halve_pool
from .._spec.arguments import Floats, Integers, integer
from .._spec.ladder import ladder
from ..tables import fashion_mnist

_BATCH, _EPSILON = 256, 0.005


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
    table = fashion_mnist()
    print(f"== {len(table)} real CNNs on Fashion-MNIST ==")
    result = table.replay(epsilon=_EPSILON, seed=seed)
    print(result)
    print(
        f"cash-core:          arm {inside(result).name(result.top[0])}, "
        f"{_judge(table.regret(result.best), _EPSILON)}, "
        f"for {result.cost / table.full_cost():.1%} of training all."
    )
    pick, cost = halve_pool(table.scores, [1.0] * len(table), table.fidelities, eta=3)
    print(
        f"successive halving: arm {table.names[pick]}, "
        f"{_judge(table.regret(pick), _EPSILON)}, "
        f"for {cost / table.full_cost():.1%} of training all."
    )
