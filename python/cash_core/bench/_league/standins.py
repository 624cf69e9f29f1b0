"""A task's stand-in: a small network fitted to its records, plus the error of a real run nearby.

It has the curves, the noise, the failures and the costs of the task, and takes no training.
"""

from __future__ import annotations

import zlib
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from ..._spec.arguments import Floats
from ..._spec.spaces.space import Space
from .records import Records, records
from .tasks import TASKS

_WIDTH, _STEPS, _NEIGHBOURS = 64, 4000, 6


def _fitted(inputs: Floats, targets: Floats) -> list[Floats]:
    import torch
    from torch import nn

    torch.manual_seed(0)
    x, y = torch.tensor(inputs).float(), torch.tensor(targets).float()
    first, second, last = (
        nn.Linear(x.shape[1], _WIDTH),
        nn.Linear(_WIDTH, _WIDTH),
        nn.Linear(_WIDTH, y.shape[1]),
    )
    network = nn.Sequential(first, nn.Tanh(), second, nn.Tanh(), last)
    optimizer = torch.optim.AdamW(network.parameters(), weight_decay=0.03)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.01, _STEPS)
    for rows in torch.randint(len(x), (_STEPS, 256)):
        optimizer.zero_grad()
        torch.autograd.backward(nn.functional.smooth_l1_loss(network(x[rows]), y[rows], beta=0.1))
        optimizer.step()
        schedule.step()
    return [own.detach().double().numpy() for own in network.parameters()]


class StandIn:
    def __init__(self, name: str, made: Records, path: Path) -> None:
        self._encoding, self._made = Space(TASKS[name].ranges)._encoding, made
        self._unit = 0.05 * (made.median - made.best)
        self._low = np.nanmin(made.losses) - self._unit
        worst = np.nanquantile(made.losses, 0.99)
        losses = np.minimum(np.nan_to_num(made.losses, nan=worst), worst)
        targets = np.column_stack(
            [np.log((losses - self._low) / self._unit), np.log(made.seconds.sum(1))]
        )
        self._inputs = self._features(made.points)
        if not path.exists():
            np.savez(path, *_fitted(self._inputs, targets))
        self._weights = list(np.load(path).values())
        self._errors = targets - self._predicted(self._inputs)

    def _features(self, points: Floats) -> Floats:
        counts = self._encoding.counts
        choices = [points[:, [at]] == np.arange(count) for at, count in enumerate(counts)]
        return np.hstack([*choices, 4 * points[:, len(counts) :] - 2])

    def _predicted(self, inputs: Floats) -> Floats:
        a, b, c, d, e, f = self._weights
        return np.asarray(np.tanh(np.tanh(inputs @ a.T + b) @ c.T + d) @ e.T + f)

    def run(self, config: dict[str, Any]) -> Iterator[tuple[float, float]]:
        inputs = self._features(np.array([self._encoding.encode(config)]))
        near = np.argpartition(((self._inputs - inputs) ** 2).sum(1), _NEIGHBOURS)
        other = near[zlib.crc32(inputs.tobytes()) % _NEIGHBOURS]
        predicted = self._predicted(inputs)[0]
        losses = self._low + self._unit * np.exp(predicted + self._errors[other])[:-1]
        seconds = (
            self._made.seconds[other] / self._made.seconds[other].sum() * np.exp(predicted[-1])
        )
        losses[np.isnan(self._made.losses[other])] = np.nan
        return zip(losses.tolist(), seconds.tolist(), strict=True)


@cache
def stand_in(folder: Path, name: str, count: int) -> StandIn:
    return StandIn(name, records(folder, name, count), folder / f"{name}-{count}-network.npz")
