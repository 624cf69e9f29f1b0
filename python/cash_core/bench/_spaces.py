"""Spaces to propose from, with their truth: synthetic ones, and a table's arms."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import polars as pl

from .._spec.jobs import Job
from ..proposer import Continuous, Integer, Proposer, Space, Tried
from ._tasks import Table, load_table

Choices = dict[str, Any]
_SLOTS, _OPTIONS = 16, 5


class Truth(Protocol):
    """`capacity` names a cell of each row. Higher scores are better."""

    space: Space
    fidelities: list[float]
    best: float

    def value(self, row: Choices) -> float: ...
    def __call__(self, job: Job) -> float: ...
    def snapped(self, proposer: Proposer) -> Proposer: ...
    def largest(self, count: int) -> list[float]: ...


class Chain:
    """Sixteen operators of five kinds, a width, a depth and a learning rate: 3·10¹⁴ members, before
    the rate. Neighbouring operators interact, `tangle` times as strongly as each acts alone. The
    best size is a middling one, and the best rate depends on it. Large members start slowly."""

    def __init__(self, tangle: float, seed: int) -> None:
        self._rng = rng = np.random.default_rng([seed, 7])
        scale = 0.005 / np.hypot(1, tangle)
        self._own = scale * rng.standard_normal((_SLOTS, _OPTIONS))
        self._pairs = tangle * scale * rng.standard_normal((_SLOTS - 1, _OPTIONS, _OPTIONS))
        self._ideal = rng.uniform(0.3, 0.6)
        sizes = {
            "width": Integer(1, 64),
            "depth": Integer(1, 32),
            "rate": Continuous(1e-4, 1e-1, log=True),
        }
        operators = {f"op{slot}": range(_OPTIONS) for slot in range(_SLOTS)}
        self.space = Space({**operators, **sizes}, lambda row: {"capacity": _size(row)})
        self.fidelities: list[float] = [1, 3, 9, 27, 81]
        # The best chain, by dynamic programming. The sizes can reach their ideal all but exactly.
        best = self._own[0]
        for pairs, own in zip(self._pairs, self._own[1:], strict=True):
            best = (best[:, None] + pairs).max(axis=0) + own
        self.best = 0.8 + float(best.max())

    def value(self, row: Choices) -> float:
        ops, slots, size = (
            np.array([row[f"op{s}"] for s in range(_SLOTS)]),
            np.arange(_SLOTS),
            _size(row),
        )
        chain = self._own[slots, ops].sum() + self._pairs[slots[:-1], ops[:-1], ops[1:]].sum()
        rate = (np.log10(row["rate"]) + 4) / 3
        return float(
            0.8 + chain - 0.3 * (size - self._ideal) ** 2 - 0.1 * (rate - 0.9 + 0.6 * size) ** 2
        )

    def __call__(self, job: Job) -> float:
        # A quirk of each member, which no estimator can learn, sets how slowly it starts.
        quirk = job.config["rate"] * 1e7 % 1
        bias = (0.05 + 0.45 * _size(job.config) ** 2) * (0.5 + 0.5 * quirk)
        return float(self.value(job.config) - bias * (job.fidelity**-0.5 - 1 / 9))

    def snapped(self, proposer: Proposer) -> Proposer:
        return proposer

    def largest(self, count: int) -> list[float]:
        drawn = map(self.space._choices, self.space._draw(count, self._rng))
        return [self.value(row | {"width": 64, "depth": 32}) for row in drawn]


def _size(row: Choices) -> float:
    return float(row["width"] / 128 + row["depth"] / 64)


class Listed:
    """A table's arms, as a space. Its column `description` has each arm's layers as JSON, and each
    number of each layer is a choice, which is 0 where an arm lacks that layer."""

    def __init__(self, source: Table, seed: int) -> None:
        assert source.folder is not None
        self.rng = np.random.default_rng([seed, 7])
        self._table, self._rungs, _ = load_table(source)
        self._sign = -1 if self._table.direction == "minimize" else 1
        self._values = self._sign * self._table.values()
        described = pl.read_parquet(source.folder / "arms.parquet", columns=["arm", "description"])
        texts = dict(described.iter_rows())
        rows = [_layer_choices(texts[name]) for name in self._table.names]
        cells = pl.DataFrame(rows, infer_schema_length=None).fill_null(0)
        self.space = Space({c.name: sorted(set(c)) for c in cells if c.n_unique() > 1})
        self.rows = (
            cells.with_row_index("arm").with_columns(capacity=self._table.capacity).to_dicts()
        )
        self.fidelities = [self._table.fidelities[point] for point in self._rungs]
        self.best = float(np.nanmax(self._values))

    def value(self, row: Choices) -> float:
        return float(self._values[row["arm"]])

    def __call__(self, job: Job) -> float:
        work = np.array([[job.config["arm"]], [0], [self._rungs[job.rung]]])
        return self._sign * float(self._table.scores(*work)[0])

    def snapped(self, proposer: Proposer) -> Proposer:
        return _Snapped(self, proposer)

    def largest(self, count: int) -> list[float]:
        return list(self._values[np.argsort(-self._table.capacity)[:count]])


def _layer_choices(description: str) -> dict[str, int]:
    layers = enumerate(json.loads(description))
    return {f"{name}{at}": int(value) for at, layer in layers for name, value in layer.items()}


@dataclass
class _Snapped:
    """Moves each proposal to the nearest row that has not been tried."""

    listed: Listed
    proposer: Proposer

    def propose(self, count: int, tried: Sequence[Tried]) -> list[Choices]:
        space, rows = self.listed.space, self.listed.rows
        points, snapped = np.array([space._point(row) for row in rows], float), []
        # A hair of noise, so that ties are not broken by the table's order.
        points += self.listed.rng.normal(0, 1e-6, points.shape)
        points[[arm.row["arm"] for arm in tried]] = np.inf
        for choices in self.proposer.propose(min(count, len(rows) - len(tried)), tried):
            nearest = int(np.abs(points - space._point(choices)).sum(axis=1).argmin())
            points[nearest] = np.inf
            snapped.append(rows[nearest])
        return snapped
