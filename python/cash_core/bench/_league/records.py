"""Real runs of each task, made once and kept in a folder. They set the scale of regret and of
time."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

import numpy as np

from ..._spec.arguments import Floats
from ..._spec.spaces.space import Space
from .tasks import TASKS

# The share of the runs that are at random settings. The rest are steps from the best so far.
_RANDOM = 0.4
_PARENTS = 40


@dataclass(frozen=True, eq=False)
class Records:
    """By run, and then by axis or by step."""

    points: Floats
    losses: Floats
    seconds: Floats

    @property
    def _random(self) -> slice:
        return slice(round(_RANDOM * len(self.points)))

    @cached_property
    def training(self) -> float:
        """The mean seconds of a training at random settings."""
        return float(self.seconds[self._random].sum(1).mean())

    @cached_property
    def median(self) -> float:
        """The final loss of the median random setting."""
        return float(np.median(np.nan_to_num(self.losses[self._random, -1], nan=np.inf)))

    @cached_property
    def best(self) -> float:
        return float(np.nanmin(self.losses[:, -1]))


def _made(name: str, count: int) -> Records:
    task, rng = TASKS[name], np.random.default_rng(0)
    encoding = Space(task.ranges)._encoding
    points, lists = encoding.draw(count, rng), len(encoding.counts)
    runs: list[list[tuple[float, float]]] = []
    for at, point in enumerate(points):
        if at >= round(_RANDOM * count):
            order = np.argsort([run[-1][0] for run in runs])
            parent = points[order[min(rng.geometric(1 / _PARENTS), at) - 1]]
            moved = parent + rng.choice([0.05, 0.15, 0.3]) * rng.normal(size=len(point))
            moved = np.concatenate([point[:lists], moved[lists:].clip(0, 1)])
            point[:] = np.where(rng.random(len(point)) < 0.6, moved, parent)
        (config,) = encoding.decode(point[None])
        point[:] = encoding.encode(config)
        runs.append(list(task.run(config)))
    return Records(points, *np.moveaxis(np.array(runs), 2, 0))


@cache
def records(folder: Path, name: str, count: int) -> Records:
    path = folder / f"{name}-{count}.npz"
    if not path.exists():
        folder.mkdir(parents=True, exist_ok=True)
        np.savez(partial := path.with_suffix(".partial.npz"), **vars(_made(name, count)))
        partial.rename(path)
    return Records(**np.load(path))
