"""Arms that join a search later."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from .._engine import Engine
from .arguments import Floats
from .boundary import setup_of
from .pool import Pool, Table
from .settings import Settings


class Batch(NamedTuple):
    columns: dict[str, Floats]
    table: Table | None

    @property
    def pool(self) -> Pool:
        return Pool.of(self.columns["capacity"], self.table)


def grow(engine: Engine, settings: Settings, batches: Sequence[Batch]) -> Settings:
    """Has the engine take in these batches, and returns its settings then."""
    sizes = [len(settings.capacity), *(len(batch.pool) for batch in batches)]
    columns: dict[str, Any] = {}
    if points := [batch.columns["points"] for batch in batches if "points" in batch.columns]:
        columns["points"] = np.concatenate([np.asarray(settings.points), *points])
    for name in batches[0].columns.keys() - {"points"}:
        old = np.asarray(getattr(settings, name))
        parts = [
            old if old.ndim else np.full(sizes[0], old),
            *(batch.columns[name] for batch in batches),
        ]
        joined = np.hstack([part.reshape(-1, n) for part, n in zip(parts, sizes, strict=True)])
        columns[name] = list(joined) if name == "features" else joined.ravel()
    settings = replace(settings, **columns)
    engine.grow(setup_of(settings), np.cumsum(sizes)[1:].tolist())
    return settings
