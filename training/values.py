"""Fits the numbers of the surrogate and of its rule, in `trained/options.txt`, by an evolution
strategy.

The searches are of the league's stand-ins, but for the tasks that are held out, and of synthetic
spaces. Each is made twice, with the numbers moved at random one way and the other. The loss is the
logarithm of the regret. Build the package again afterwards.
"""

import argparse
import gc
import math
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from unittest import mock

import cash_core as cc
import numpy as np
import options
from cash_core._search import space_pool
from cash_core._spec.tuning import tuned
from cash_core.bench._league import standins, study
from cash_core.bench._league.tasks import TASKS
from cash_core.bench._spaces import EPOCHS, EPSILON, SYNTHETIC
from train import TRAINED

_TASKS = [name for name, task in TASKS.items() if not task.held_out]


def _by_budget(space: cc.Space, steps: int, trainings: int, seed: int, loss, resume=True) -> float:
    stated = {"budget": trainings * steps, "direction": "minimize", "resume": resume}
    search = cc.Eliminator(space, fidelities=steps, seed=seed, **stated)
    while not search.done:
        for job in search.ask():
            search.tell(job, loss(job.config, job.fidelity))
    return loss(search._glance().config, steps)


def log_regret(folder: Path, seed: int, numbers: options.Options) -> float:
    rng = np.random.default_rng([seed, 27])
    kind, source = rng.random(), (folder, _TASKS[rng.integers(len(_TASKS))], study.RECORDS)
    trainings, no_epochs = int(rng.choice([7, 10, 10, 18, 30])), rng.random() < 0.3
    # The sample serves the risk, which is not judged here.
    with mock.patch.object(space_pool, "_WITHIN_TOP", 0.03), tuned(numbers):
        if kind < 0.6:
            tuner = "cash_loop" if kind < 0.38 else "cash_resuming"
            return math.log(study.play(source, False, tuner, trainings, seed, numbers)[0]["regret"])
        if kind < 0.75:
            task, made, model = TASKS[source[1]], study.records(*source), standins.stand_in(*source)

            def regret(config: dict, step: int) -> float:
                loss = list(model.run(config))[-1 if no_epochs else step - 1][0]
                return (loss - made.best) / (made.median - made.best)

            steps, count = (1, 2 * trainings) if no_epochs else (task.steps, trainings)
            found = _by_budget(cc.Space(task.ranges), steps, count, seed, regret, resume=False)
            return math.log(min(max(found, 0), 1) + 0.01)
        shape = SYNTHETIC[rng.integers(len(SYNTHETIC))]
        steps, count = (1, 30 + trainings) if no_epochs else (EPOCHS, 5 + trainings)

        def loss(config: dict, step: int) -> float:
            return shape.loss(seed, config, EPOCHS if no_epochs else step)

        return math.log(_by_budget(shape.space(), steps, count, seed, loss) + EPSILON)


def _slope(folder: Path, numbers: options.Options, seed: int) -> np.ndarray:
    steps = np.random.default_rng([seed, 7]).choice([-1.0, 1.0], len(numbers))
    up, down = (log_regret(folder, seed, options.moved(numbers, sign * steps)) for sign in (1, -1))
    return steps * (up - down) / 2


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--league", type=Path, default=Path("bench-results/league"))
    parser.add_argument("--pairs", type=int, default=20_000)
    given = parser.parse_args()
    every = options.read(TRAINED / "options.txt")
    with ProcessPoolExecutor(mp_context=get_context("spawn"), initializer=gc.freeze) as workers:
        fitted = options.descend(
            {name: v for name, v in every.items() if name.startswith(options.OF_THE_SURROGATE)},
            lambda numbers, seeds: workers.map(partial(_slope, given.league, numbers), seeds),
            range(10**7, 10**7 + given.pairs),
            (1.5, 0.15),
        )
    options.write(TRAINED / "options.txt", every | fitted)
