"""Trains the forecast, and writes it to rust/core/trained. Build the package again afterwards.

FOLDER holds the real tables, each two levels down. Rounds alternate between the numbers of
options.txt, which go on from where they are, and a new head, fitted on the states that searches
reach. The first searches use the present head, or with --fresh none: pass that when the head's
inputs have changed. A run that is stopped goes on from its last round.
"""

import argparse
import pickle
import time
from concurrent.futures import Executor, ProcessPoolExecutor
from functools import cache, partial
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import options
import rollouts
from tasks import Tasks

TRAINED = Path(__file__).resolve().parents[1] / "rust/core/trained"
# Each round: pairs of searches for the options, searches for the head, and the head's steps.
ROUNDS = [(0, 6000, 8000), (5000, 6000, 10_000), (5000, 8000, 12_000), (0, 14_000, 40_000)]
FRESH_ROUNDS = [(0, 1200, 2000), (0, 2500, 4000), (3000, 3000, 5000), (3000, 4000, 6000)]
# Further rounds make the head for large pools from it. Their states are this share of each batch.
LARGE_ROUND, _LARGE_ROUNDS, _LARGE_SHARE = (0, 650, 10_000), 5, 0.65
# The head is fitted on the states of this many rounds.
_REMEMBERED = 4


@cache
def _same(tasks: Tasks) -> Tasks:
    """A worker reads the tables once."""
    return tasks


def _states(tasks: Tasks, tuning: dict, large: bool, seeds: range) -> dict[str, np.ndarray]:
    draw = _same(tasks).draw_large if large else _same(tasks).draw
    found = [state for seed in seeds for state in rollouts.states(draw(seed), tuning)]
    return {name: np.stack([state[name] for state in found]) for name in found[0]}


def _slopes(tasks: Tasks, numbers: dict, weights: np.ndarray, seeds: range) -> list[np.ndarray]:
    return [options.slope(_same(tasks).draw(seed, True), numbers, weights) for seed in seeds]


def _joined(parts: list[dict[str, np.ndarray]]) -> dict[str, np.ndarray]:
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def _seeds(first: int, count: int) -> list[range]:
    return [range(start, start + 10) for start in range(first, first + count, 10)]


def collect(
    workers: Executor, tasks: Tasks, tuning: dict, at: int, searches: int, large: bool = False
) -> int:
    """Stores the states of round `at`, and returns their number."""
    parts = workers.map(partial(_states, tasks, tuning, large), _seeds(10**6 * at, searches))
    np.savez(
        tasks.work / f"{'large' if large else 'states'}{at}.npz", **(new := _joined(list(parts)))
    )
    return len(new["odds"])


def remembered(work: Path, large: bool = False) -> dict[str, np.ndarray]:
    def read(files: list[Path], share: float) -> dict[str, np.ndarray]:
        states = _joined([dict(np.load(file)) for file in files])
        return states | {"frequency": np.full(len(states["odds"]), share / len(states["odds"]))}

    usual = sorted(work.glob("states*"))[-_REMEMBERED:]
    if not large:
        return read(usual, 1)
    return _joined([read(usual[-1:], 1 - _LARGE_SHARE), read([*work.glob("large*")], _LARGE_SHARE)])


def train(tasks: Tasks, fresh: bool, scale: float) -> tuple[dict, dict[str, np.ndarray]]:
    import head
    import torch

    torch.manual_seed(0)
    torch.set_num_threads(1)
    numbers, network = options.read(TRAINED / "options.txt"), None
    weights = head.untrained() if fresh else np.fromfile(TRAINED / "head.f32", "<f4")
    print(f"{len(tasks.own)} sweeps of our own", flush=True)
    with ProcessPoolExecutor(mp_context=get_context("spawn")) as workers:
        for at, sizes in enumerate(FRESH_ROUNDS * fresh + ROUNDS + _LARGE_ROUNDS * [LARGE_ROUND]):
            pairs, searches, steps = (round(scale * size) for size in sizes)
            done, began = tasks.work / f"round{at}.pickle", time.monotonic()
            if done.exists():
                numbers, network, weights = pickle.loads(done.read_bytes())
                continue
            if pairs:
                seeds = _seeds(10**6 * at + 500_000, pairs)
                slopes = workers.map(partial(_slopes, tasks, numbers, weights), seeds)
                numbers = options.improved(numbers, np.concatenate(list(slopes)))
            large = sizes == LARGE_ROUND
            count = collect(workers, tasks, numbers | {"weights": weights}, at, searches, large)
            states, searched = remembered(tasks.work, large), time.monotonic()
            network = network or head.Head(states)
            losses, weights = (
                head.fit(network, states, steps, 1.5e-3 if large else 4e-3),
                network.export(),
            )
            done.write_bytes(pickle.dumps((numbers, network, weights)))
            print(
                f"Round {at}: {count:,} states in {searched - began:.0f} s; "
                f"losses {losses.round(3)} in {time.monotonic() - searched:.0f} s",
                flush=True,
            )
    rounds = len(FRESH_ROUNDS * fresh + ROUNDS)
    usual = pickle.loads((tasks.work / f"round{rounds - 1}.pickle").read_bytes())[2]
    return numbers, {"head.f32": usual, "large_head.f32": weights}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--work", type=Path, default=Path("bench-results/training"))
    parser.add_argument("--fresh", action="store_true", help="do not use the present head")
    parser.add_argument("--scale", type=float, default=1.0, help="a factor on each round's size")
    given = parser.parse_args()
    given.work.mkdir(parents=True, exist_ok=True)
    numbers, heads = train(Tasks(given.folder.resolve(), given.work), given.fresh, given.scale)
    options.write(TRAINED / "options.txt", numbers)
    for name, weights in heads.items():
        weights.astype("<f4").tofile(TRAINED / name)
