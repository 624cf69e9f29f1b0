"""What the heads read in a few fixed states. `make train` keeps it beside the weights, and a test
compares it with the present code: weights are of no use once their inputs mean something else."""

from pathlib import Path

import numpy as np
from cash_core.bench._sources import Family

FILE = "statistics.txt"


def present() -> np.ndarray:
    """The mean of each input and each number of the context. No head has a part in these states."""
    means = []
    for name, arms in (("lr_sweep", 60), ("optimisers", 2000)):
        problem = Family(name, arms).problem(0)
        reached = np.arange(arms) % (2 * len(problem.rungs))
        reached[reached > len(problem.rungs)] = 0
        arm, rung = np.nonzero(np.arange(len(problem.rungs)) < reached[:, None])
        engine = problem.eliminator()._search.engine
        engine.observe(arm.copy(), 0 * arm, rung.copy(), problem.scores[arm, rung])
        seen = engine.statistics()
        means += [seen["inputs"].mean(0), seen["contexts"].mean(0)]
    return np.concatenate(means)


def record(folder: Path) -> None:
    np.savetxt(folder / FILE, present(), "%.4f")
