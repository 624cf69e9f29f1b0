"""Trains the forecast's two heads from random weights, and writes them to rust/core/trained.

Each round searches under the last round's head, and fits the next on the states that were reached.
The searches are of synthetic sweeps, of small real ones that are trained here, and of the real
tables in --tables, if that is given. A run that is stopped goes on from its last round, unless
its inputs or this code have changed. Build the package again afterwards.
"""

import argparse
import copy
import hashlib
import math
import pickle
import time
from concurrent.futures import Executor, ProcessPoolExecutor
from functools import cache, partial
from multiprocessing import get_context
from pathlib import Path
from typing import NamedTuple

import head
import numpy as np
import options
import rollouts
import statistics_check
import torch
from tasks import Tasks

TRAINED = Path(__file__).resolve().parents[1] / "rust/core/trained"
WORK = Path("bench-results/training")


class Round(NamedTuple):
    searches: int
    # Those of the head's optimiser.
    steps: int
    # Pairs of searches that move the numbers of options.txt first, with --options.
    pairs: int = 0
    # For the head of large pools, the most arms.
    arms: int = 0


ROUNDS = [
    *(Round(1200, 2000), Round(2500, 4000), Round(3000, 5000, 6000), Round(4000, 6000, 6000)),
    *(Round(6000, 8000, 6000), Round(6000, 10_000, 6000), Round(8000, 12_000, 6000)),
    Round(14_000, 40_000),
    # The head of large pools starts as a copy of the other.
    *2 * [Round(700, 12_000, arms=150_000)],
    *2 * [Round(700, 12_000, arms=1_200_000)],
    Round(2000, 12_000, arms=50_000),
]
# A head is fitted on the states of this many rounds. That of large pools is fitted on all of its
# own, which make up this share of each batch, and on the other's last.
_REMEMBERED, _LARGE_SHARE = 4, 0.65
# The rate of the descent on options.txt, at the first pair and at the last.
_RATES = (4.0, 0.4)


class Build(NamedTuple):
    """The numbers of options.txt, the head, and that of large pools."""

    numbers: options.Options
    usual: head.Head | None = None
    large: head.Head | None = None

    def weights(self) -> list[np.ndarray]:
        usual = self.usual.export() if self.usual else head.untrained()
        return [usual, self.large.export() if self.large else usual]

    def tuning(self) -> dict:
        return self.numbers | {"weights": np.concatenate(self.weights())}


@cache
def _same(tasks: Tasks) -> Tasks:
    """A worker reads the tables once."""
    return tasks


def _states(tasks: Tasks, tuning: dict, arms: int, seeds: range) -> dict[str, np.ndarray]:
    draw = partial(_same(tasks).draw_large, most=arms) if arms else _same(tasks).draw
    found = [state for seed in seeds for state in rollouts.states(draw(seed), tuning)]
    return {name: np.stack([state[name] for state in found]) for name in found[0]}


def _slope(tasks: Tasks, weights: np.ndarray, numbers: options.Options, seed: int) -> np.ndarray:
    return options.slope(_same(tasks).draw(seed, True), numbers, weights)


def _joined(parts: list[dict[str, np.ndarray]]) -> dict[str, np.ndarray]:
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def _remembered(work: Path, large: bool) -> dict[str, np.ndarray]:
    def read(files: list[Path], share: float) -> dict[str, np.ndarray]:
        states = _joined([dict(np.load(file)) for file in files])
        return states | {"frequency": np.full(len(states["odds"]), share / len(states["odds"]))}

    usual, own = sorted(work.glob("states*"))[-_REMEMBERED:], sorted(work.glob("large*"))
    if not large:
        return read(usual, 1)
    return _joined([read(usual[-1:], 1 - _LARGE_SHARE), read(own, _LARGE_SHARE)])


def _round(
    workers: Executor, tasks: Tasks, work: Path, build: Build, rounds: list[Round], at: int
) -> Build:
    size, first, began = rounds[at], 10**6 * at, time.monotonic()
    if size.pairs:
        done = np.cumsum([0, *(each.pairs for each in rounds)])
        slope = partial(_slope, tasks, build.tuning()["weights"])
        fitted = options.descend(
            build.numbers,
            lambda numbers, seeds: workers.map(partial(slope, numbers), seeds),
            range(first + 500_000, first + 500_000 + size.pairs),
            tuple(np.interp(done[at : at + 2], done[[0, -1]], _RATES)),
        )
        build = build._replace(numbers=fitted)
    seeds = [range(start, start + 10) for start in range(first, first + size.searches, 10)]
    found = _joined(list(workers.map(partial(_states, tasks, build.tuning(), size.arms), seeds)))
    np.savez(work / f"{'large' if size.arms else 'states'}{at:02}.npz", **found)
    torch.manual_seed(at)
    states = _remembered(work, size.arms > 0)
    network = copy.deepcopy((size.arms and build.large) or build.usual) or head.Head(states)
    # The workers are idle meanwhile. The count is fixed, as it changes how sums are rounded.
    torch.set_num_threads(2)
    losses = head.fit(network, states, size.steps, 1.5e-3 if size.arms else 4e-3).round(3)
    seconds = time.monotonic() - began
    print(
        f"Round {at}: {len(found['odds']):,} states, losses {losses}, {seconds:.0f} s", flush=True
    )
    return build._replace(**{"large" if size.arms else "usual": network})


def train(tasks: Tasks, rounds: list[Round], build: Build, cache: Path) -> Build:
    """Goes on from `build`. Each round is kept under `cache`, in a folder for these inputs."""
    torch.set_num_threads(1)
    cache.mkdir(parents=True, exist_ok=True)
    print(f"{len(tasks.own)} small sweeps and {len(tasks.tables)} tables", flush=True)
    inputs = (tasks, tasks.tables, rounds, build.numbers, build.tuning()["weights"].tolist())
    code = [file.read_text("utf-8") for file in sorted(Path(__file__).parent.glob("*.py"))]
    key = repr((inputs, code, statistics_check.present().round(4).tolist()))
    work = cache / hashlib.sha256(key.encode()).hexdigest()[:12]
    work.mkdir(exist_ok=True)
    with ProcessPoolExecutor(mp_context=get_context("spawn")) as workers:
        for at in range(len(rounds)):
            if not (done := work / f"round{at:02}.pickle").exists():
                fitted = _round(workers, tasks, work, build, rounds, at)
                done.with_suffix(".part").write_bytes(pickle.dumps(tuple(fitted)))
                done.with_suffix(".part").rename(done)
            build = Build(*pickle.loads(done.read_bytes()))
    return build


def from_nothing(
    tasks: Tasks, rounds: list[Round], scale: float, with_options: bool, cache: Path
) -> Build:
    numbers = options.read(TRAINED / "options.txt")
    rounds = [
        Round(*(math.ceil(scale * n) for n in (searches, steps, pairs * with_options)), arms)
        for searches, steps, pairs, arms in rounds
    ]
    return train(tasks, rounds, Build(options.guesses(numbers) if with_options else numbers), cache)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tables", type=Path, help="a folder with real tables, two levels down")
    parser.add_argument("--options", action="store_true", help="fit options.txt too, from guesses")
    parser.add_argument("--scale", type=float, default=1.0, help="a factor on each round's size")
    parser.add_argument("--work", type=Path, default=WORK)
    parser.add_argument("--output", type=Path, default=TRAINED)
    given = parser.parse_args()
    given.output.mkdir(parents=True, exist_ok=True)
    tasks = Tasks(given.tables, given.work / "sweeps.pickle")
    built = from_nothing(tasks, ROUNDS, given.scale, given.options, given.work)
    options.write(given.output / "options.txt", built.numbers)
    statistics_check.record(given.output)
    for name, weights in zip(("head.f32", "large_head.f32"), built.weights(), strict=True):
        weights.astype("<f4").tofile(given.output / name)
