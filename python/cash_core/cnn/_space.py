"""The choices that make a network, and the rows that name them."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from .. import proposer
from .._spec.arguments import integer

OPERATORS = ("conv3", "conv1", "sep3", "avg3", "max3")
# A cell is second(first(x)) + side(x). Only the side may be empty or plain: elsewhere that would
# give one network two names.
CELL = (OPERATORS, OPERATORS, (*OPERATORS, "skip", "none"))
DOWNSAMPLING = ("stride", "max", "avg")


class Architecture(NamedTuple):
    """A row, parsed. Each stage but the first is entered through a down-sampling."""

    widths: tuple[int, ...]
    depths: tuple[int, ...]
    downsampling: tuple[str, ...]
    cell: tuple[str, ...]

    @classmethod
    def of(cls, row: Mapping[str, Any]) -> Architecture:
        widths, depths, down, cell = (tuple(str(row[n] or "").split()) for n in cls._fields)
        if (
            not all(part.isdecimal() for part in (*widths, *depths))
            or not len(widths) == len(depths) == len(down) + 1
            or not set(down) <= set(DOWNSAMPLING)
            or len(cell) != len(CELL)
            or any(op not in allowed for op, allowed in zip(cell, CELL, strict=True))
        ):
            raise ValueError(f"this row names no network: {dict(row)}")
        return cls(tuple(map(int, widths)), tuple(map(int, depths)), down, cell)


@dataclass(frozen=True)
class Space:
    """Networks of up to `stages` stages, each with one of `widths` and `depths` cells, and one
    cell design throughout. The defaults suit two cores."""

    widths: Sequence[int] = (4, 8, 12, 16, 24)
    depths: Sequence[int] = (1, 2)
    stages: Sequence[int] = (2, 3)

    def __post_init__(self) -> None:
        for name in ("widths", "depths", "stages"):
            values = [integer(name, value, 1) for value in getattr(self, name)]
            if not values or len(set(values)) < len(values):
                raise ValueError(f"{name} must hold distinct choices, got {values}")

    @property
    def size(self) -> int:
        """The number of distinct networks."""
        stage = len(self.widths) * len(self.depths)
        macro = sum(stage**n * len(DOWNSAMPLING) ** (n - 1) for n in self.stages)
        return macro * math.prod(map(len, CELL))

    def sample(self, count: int, seed: int = 0) -> pl.DataFrame:
        """A pool of distinct networks. A larger one with the same seed starts with the smaller."""
        count = integer("count", count, 1, self.size)
        rng = np.random.default_rng(integer("seed", seed, 0))

        def pick(*choices: Sequence[Any]) -> str:
            return " ".join(str(among[int(rng.integers(len(among)))]) for among in choices)

        rows: dict[tuple[str, ...], None] = {}
        while len(rows) < count:
            stages = int(pick(self.stages))
            macro = [self.widths] * stages, [self.depths] * stages, [DOWNSAMPLING] * (stages - 1)
            rows[tuple(pick(*choices) for choices in (*macro, CELL))] = None
        return pl.DataFrame(list(rows), Architecture._fields, orient="row")

    def choices(self) -> proposer.Space:
        """The same networks for `proposer.search`. Rows also have `params`, which needs PyTorch."""
        most = max(self.stages)
        slots: dict[str, Sequence[Any]] = {"stages": self.stages}
        for at in range(most):
            slots |= {f"width_{at}": self.widths, f"depth_{at}": self.depths}
            slots |= {f"down_{at}": DOWNSAMPLING} if at else {}
        slots |= {f"op_{at}": ops for at, ops in enumerate(CELL)}
        return proposer.Space({name: list(options) for name, options in slots.items()}, _row)

    def encode(self, pool: pl.DataFrame | Iterable[Mapping[str, Any]]) -> NDArray[np.float32]:
        """A one-hot vector for each row. The choices of a stage that it lacks are all 0."""
        most = max(self.stages)
        slots: list[Sequence[Sequence[Any]]] = [
            [self.widths] * most,
            [self.depths] * most,
            [DOWNSAMPLING] * (most - 1),
            CELL,
        ]
        vectors = []
        for row in pool.iter_rows(named=True) if isinstance(pool, pl.DataFrame) else pool:
            parts = Architecture.of(row)
            vector = [
                at < len(part) and part[at] == choice
                for part, choices in zip(parts, slots, strict=True)
                for at, among in enumerate(choices)
                for choice in among
            ]
            if sum(vector) != sum(map(len, parts)) or len(parts.widths) not in self.stages:
                raise ValueError(f"this row is not in the space: {dict(row)}")
            vectors.append(vector)
        return np.array(vectors, np.float32)


def _row(choices: Mapping[str, Any]) -> dict[str, Any]:
    from ..torch import count
    from . import build

    stages = choices["stages"]
    slots = (("width", 0, stages), ("depth", 0, stages), ("down", 1, stages), ("op", 0, len(CELL)))
    cells = (" ".join(str(choices[f"{n}_{at}"]) for at in range(*span)) for n, *span in slots)
    row = dict(zip(Architecture._fields, cells, strict=True))
    return row | {"params": count(build, row).params}
