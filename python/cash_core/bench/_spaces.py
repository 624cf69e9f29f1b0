"""Spaces to search, with their truth: synthetic ones, and surrogates of tables."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import polars as pl

from .._spec.arguments import Floats
from .._spec.spaces.ranges import Continuous
from .._spec.spaces.space import Space
from ._sources import Table

EPOCHS, EPSILON = 27, 0.002
SURROGATES = ("lcbench_covertype", "lcbench_volkert", "taskset_imdb_gru128", "lightgbm_binary")


def bowl(d: Floats) -> float:
    return float(4 * np.average(d**2, weights=0.7 ** np.arange(len(d))))


def valley(d: Floats) -> float:
    return float(2 * np.mean(d**2) + 6 * np.mean((d[1:] - d[:-1]) ** 2))


def hills(d: Floats) -> float:
    return float(bowl(d) + 0.15 * np.mean(1 - np.cos(5 * np.pi * d)))


def cliff(d: Floats) -> float:
    return float(bowl(d) + 1.5 * (d[0] > 0.06))


def few_matter(d: Floats) -> float:
    return bowl(d[:3])


def cusp(d: Floats) -> float:
    return float(np.average(np.abs(d), weights=0.8 ** np.arange(len(d))))


@dataclass(frozen=True)
class Landscape:
    """Its `shape` is a function of the distances from the optimum, or a table, whose nearest row
    gives a point its curve.

    With a function, the first setting is a learning rate: low ones start slowly. With `kinds`, a
    choice moves the optimum and the floor, and only its first option has the last setting.
    """

    shape: Callable[[Floats], float] | Table
    settings: int
    kinds: int = 0

    def loss(self, seed: int, config: Mapping[str, Any], epoch: float) -> float:
        """The least final loss is about 0."""
        config = {**config, **config.get("of", {})}
        if isinstance(self.shape, Table):
            ranks, losses = _ranks(self.shape)
            point = [config[name] for name in self.names(0)]
            return float(losses[((ranks - point) ** 2).sum(1).argmin(), int(epoch) - 1])
        rng = np.random.default_rng([seed, self.settings])
        best, kind = rng.uniform(0.15, 0.85, self.settings), config.get("kind", 0)
        x = np.array([*(config[name] for name in self.names(kind)), *best[-1:][: bool(kind)]])
        final = 0.2 * self.shape(x - best + 0.08 * kind * rng.normal(size=self.settings))
        own = np.random.default_rng([abs(hash((*x, kind)))])
        final += 0.02 * kind + 0.001 * abs(own.normal())
        pace = np.exp(3 * (x[0] - best[0]) + 0.2 * own.normal())
        return float(final + 0.5 * ((1 + pace * epoch) ** -0.8 - (1 + pace * EPOCHS) ** -0.8))

    def names(self, kind: int) -> list[str]:
        return [f"x{at}" for at in range(self.settings - bool(kind))]

    def space(self) -> Space:
        ranges = [dict.fromkeys(self.names(kind), Continuous(0, 1)) for kind in (0, 1)]
        if not self.kinds:
            return Space(ranges[0])
        last = {self.names(0)[-1]: Continuous(0, 1)}
        options = [{"kind": kind, **({} if kind else last)} for kind in range(self.kinds)]
        return Space({**ranges[1], "of": options})

    def suggest(self, trial: Any) -> dict[str, Any]:
        kind = trial.suggest_categorical("kind", list(range(self.kinds))) if self.kinds else 0
        return {"kind": kind} | {name: trial.suggest_float(name, 0, 1) for name in self.names(kind)}


@cache
def _ranks(source: Table) -> tuple[Floats, Floats]:
    """A table's numbers by rank, and its losses at even steps, in units that give it EPSILON."""
    table = source.whole(dense=True)
    sound = np.asarray(np.isfinite(table.scores).all(axis=1))
    numbers = table.pool.drop("arm").select(pl.selectors.numeric()).filter(sound).fill_null(0)
    epochs = np.linspace(0, table.rungs[-1], EPOCHS + 1)[1:]
    scores = np.array([np.interp(epochs, table.rungs, own) for own in table.scores[sound]])
    losses = (scores[:, -1].max() - scores) * EPSILON / table.epsilon
    return numbers.select((pl.all().rank() - 0.5) / pl.len()).to_numpy(), losses


def surrogate(table: Table) -> Landscape:
    return Landscape(table, _ranks(table)[0].shape[1])


SYNTHETIC = [
    *(Landscape(bowl, settings) for settings in (3, 8, 20)),
    *(Landscape(shape, settings) for shape in (hills, cliff) for settings in (3, 6)),
    *(Landscape(valley, 5), Landscape(few_matter, 15), Landscape(cusp, 6)),
    *(Landscape(bowl, 5, kinds=3), Landscape(hills, 4, kinds=5)),
]
