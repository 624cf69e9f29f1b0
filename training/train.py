"""Trains the forecast's two heads from random weights, and writes them to rust/core/trained.

Each round searches under the last round's head, and fits the next on the states that were reached.
The searches are of synthetic sweeps, of small real ones that are trained here, and of the real
tables in --tables, if that is given. A run that is stopped goes on from its last round. Build the
package again afterwards.
"""

import argparse
import pickle
import time
from concurrent.futures import Executor, ProcessPoolExecutor
from functools import cache, partial
from multiprocessing import get_context
from pathlib import Path
from typing import NamedTuple

import numpy as np
import options
import rollouts
import statistics_check
from tasks import Tasks

TRAINED = Path(__file__).resolve().parents[1] / "rust/core/trained"


class Round(NamedTuple):
    searches: int
    # Those of the head's optimiser.
    steps: int
    # Pairs of searches that move the numbers of options.txt first, with --options.
    pairs: int = 0
    # For the head of large pools, the most arms.
    arms: int = 0


ROUNDS = [
    *(Round(1200, 2000), Round(2500, 4000), Round(3000, 5000, 3000), Round(4000, 6000, 3000)),
    *(Round(6000, 8000), Round(6000, 10_000, 5000), Round(8000, 12_000, 5000)),
    Round(14_000, 40_000),
    # The head of large pools starts as a copy of the other.
    *2 * [Round(700, 12_000, arms=150_000)],
    *3 * [Round(650, 10_000, arms=1_200_000)],
    Round(2000, 12_000, arms=50_000),
]
# A head is fitted on the states of this many rounds. That of large pools is fitted on all of its
# own, which make up this share of each batch, and on the other's last.
_REMEMBERED, _LARGE_SHARE = 4, 0.65


@cache
def _same(tasks: Tasks) -> Tasks:
    """A worker reads the tables once."""
    return tasks


def _states(tasks: Tasks, tuning: dict, arms: int, seeds: range) -> dict[str, np.ndarray]:
    draw = partial(_same(tasks).draw_large, most=arms) if arms else _same(tasks).draw
    found = [state for seed in seeds for state in rollouts.states(draw(seed), tuning)]
    return {name: np.stack([state[name] for state in found]) for name in found[0]}


def _slopes(tasks: Tasks, numbers: dict, weights: np.ndarray, seeds: range) -> list[np.ndarray]:
    return [options.slope(_same(tasks).draw(seed, True), numbers, weights) for seed in seeds]


def _joined(parts: list[dict[str, np.ndarray]]) -> dict[str, np.ndarray]:
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def _seeds(first: int, count: int) -> list[range]:
    return [range(start, start + 10) for start in range(first, first + count, 10)]


def collect(workers: Executor, tasks: Tasks, tuning: dict, at: int, size: Round) -> int:
    """Stores the states of round `at`, and returns their number."""
    seeds = _seeds(10**6 * at, size.searches)
    states = _joined(list(workers.map(partial(_states, tasks, tuning, size.arms), seeds)))
    np.savez(tasks.work / f"{'large' if size.arms else 'states'}{at}.npz", **states)
    return len(states["odds"])


def remembered(work: Path, large: bool = False) -> dict[str, np.ndarray]:
    def read(files: list[Path], share: float) -> dict[str, np.ndarray]:
        states = _joined([dict(np.load(file)) for file in files])
        return states | {"frequency": np.full(len(states["odds"]), share / len(states["odds"]))}

    usual, own = sorted(work.glob("states*"))[-_REMEMBERED:], sorted(work.glob("large*"))
    if not large:
        return read(usual, 1)
    return _joined([read(usual[-1:], 1 - _LARGE_SHARE), read(own, _LARGE_SHARE)])


def train(tasks: Tasks, rounds: list[Round]) -> tuple[dict, dict[str, np.ndarray]]:
    """The numbers of options.txt, and the heads by the names of their files."""
    import head
    import torch

    torch.set_num_threads(1)
    numbers, network, weights = options.read(TRAINED / "options.txt"), None, head.untrained()
    heads = {}
    print(f"{len(tasks.own)} sweeps of our own", flush=True)
    with ProcessPoolExecutor(mp_context=get_context("spawn")) as workers:
        for at, size in enumerate(rounds):
            done, began = tasks.work / f"round{at}.pickle", time.monotonic()
            if not done.exists():
                torch.manual_seed(at)
                if size.pairs:
                    seeds = _seeds(10**6 * at + 500_000, size.pairs)
                    slopes = workers.map(partial(_slopes, tasks, numbers, weights), seeds)
                    numbers = options.improved(numbers, np.concatenate(list(slopes)))
                count = collect(workers, tasks, numbers | {"weights": weights}, at, size)
                states = remembered(tasks.work, size.arms > 0)
                network = network or head.Head(states)
                losses = head.fit(network, states, size.steps, 1.5e-3 if size.arms else 4e-3)
                done.write_bytes(pickle.dumps((numbers, network, network.export())))
                seconds = time.monotonic() - began
                print(f"Round {at}: {count:,} states, losses {losses.round(3)}, {seconds:.0f} s")
            numbers, network, weights = pickle.loads(done.read_bytes())
            heads["large_head.f32" if size.arms else "head.f32"] = weights
    return numbers, heads


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tables", type=Path, help="a folder with real tables, two levels down")
    parser.add_argument("--options", action="store_true", help="fit options.txt further too")
    parser.add_argument("--scale", type=float, default=1.0, help="a factor on each round's size")
    parser.add_argument("--work", type=Path, default=Path("bench-results/training"))
    parser.add_argument("--output", type=Path, default=TRAINED)
    given = parser.parse_args()
    for folder in (given.work, given.output):
        folder.mkdir(parents=True, exist_ok=True)
    scaled = [
        Round(*(round(given.scale * n) for n in (searches, steps, pairs * given.options)), arms)
        for searches, steps, pairs, arms in ROUNDS
    ]
    numbers, heads = train(Tasks(given.tables, given.work), scaled)
    options.write(given.output / "options.txt", numbers)
    statistics_check.record(given.output)
    for name, weights in heads.items():
        weights.astype("<f4").tofile(given.output / name)
