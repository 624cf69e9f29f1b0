"""Certify the best of a million synthetic arms, and of a table of real CNNs.

Successive halving runs on the same pools, for comparison.
"""

from __future__ import annotations

import argparse
import time

from .. import synthetic
from .._results.facts import inside
from .._search.halving import halve_pool
from ..tables import fashion_mnist

_BATCH = 4096
_TABLE_EPSILON = 0.005


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--arms", type=int, default=1_000_000, help="default: 1000000")
    parser.add_argument("--seed", type=int, default=0, help="picks the pool (default: 0)")


def main(arguments: argparse.Namespace) -> None:
    _synthetic(arguments.arms, arguments.seed)
    print()
    _real(arguments.seed)


def _judge(regret: float, epsilon: float) -> str:
    return f"{regret:.4f} behind the best ({'within' if regret <= epsilon else 'beyond'} epsilon)"


def _synthetic(arms: int, seed: int) -> None:
    problem = synthetic.make("mixed", arms, seed)
    print(f"== {arms:,} synthetic arms; large ones start slowly; scores are noisy ==")
    started, training = time.perf_counter(), 0.0
    search = problem.eliminator()
    while not search.done:
        jobs = search.ask(_BATCH)
        before = time.perf_counter()
        scores = problem.train(jobs)
        training += time.perf_counter() - before
        search.tell(jobs, scores)
    result = search.result()
    library = time.perf_counter() - started - training
    print(result)
    print(f"Time in the library: {library:.2f} s.")
    print(
        f"cash-core:          arm {result.best}, "
        f"{_judge(problem.regret(result), problem.epsilon)}, "
        f"for {result.cost / problem.full_cost:.2%} of training all."
    )
    pick, cost = halve_pool(problem.scores, problem.unit_cost, problem.fidelities, eta=4)
    regret = float(problem.value.max() - problem.value[pick])
    print(
        f"successive halving: arm {pick}, {_judge(regret, problem.epsilon)}, "
        f"for {cost / problem.full_cost:.2%} of training all, with no certificate."
    )


def _real(seed: int) -> None:
    table = fashion_mnist()
    print(f"== {len(table)} real CNNs on Fashion-MNIST, with a learned envelope ==")
    result = table.replay(epsilon=_TABLE_EPSILON, seed=seed)
    print(result)
    print(
        f"cash-core:          arm {inside(result).name(result.top[0])}, "
        f"{_judge(table.regret(result.best), _TABLE_EPSILON)}, "
        f"for {result.cost / table.full_cost():.1%} of training all."
    )
    pick, cost = halve_pool(table.scores, [1.0] * len(table), table.fidelities, eta=3)
    print(
        f"successive halving: arm {table.names[pick]}, "
        f"{_judge(table.regret(pick), _TABLE_EPSILON)}, "
        f"for {cost / table.full_cost():.1%} of training all, with no certificate."
    )
