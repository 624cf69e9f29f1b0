"""The candidates: bare capacities, or a table with a row for each."""

from __future__ import annotations

from collections.abc import Mapping, Sequence, Sized
from functools import cached_property
from itertools import chain
from types import MappingProxyType
from typing import Any

import numpy as np
import polars as pl

from .._engine import MAX_ARMS
from .arguments import Floats, floats
from .cells import own_copy
from .constants import Path, constant_paths, without

Table = pl.DataFrame | list[dict[str, Any]]


class Pool:
    """A private copy of the pool, so that later changes to the user's own do not reach a search."""

    # The columns of capacity, by name, if there are several. `capacity` is then the first.
    mix: dict[str, Floats] | None = None
    capacity_names: Sequence[str] = ()

    # What to call the arms in sentences, if not by their rows.
    labels: Sequence[Any] = ()
    # Columns of numbers that were read apart from the rows.
    _apart: Mapping[str, Floats] = MappingProxyType({})
    # What a forecast reads in place of the rows, if there are none or their cells are text.
    described: pl.DataFrame | None = None

    def __init__(self, pool: Any, capacity: str | Sequence[str] | None) -> None:
        if isinstance(pool, Mapping):
            raise TypeError(
                "is this dict a space, or a table of columns? Pass cc.Space(...) for every "
                "combination of its choices, or polars.DataFrame(...) for a row per arm"
            )
        if isinstance(pool, str | bytes) or not isinstance(pool, Sized) or np.isscalar(pool):
            raise TypeError(
                f"pool must be capacities or a table (Polars, pandas, list of dicts), got {pool!r}"
            )
        if len(pool) > MAX_ARMS:
            raise ValueError(f"pool has {len(pool)} arms; the limit is {MAX_ARMS}")
        if len(pool) == 0:
            raise ValueError("pool is empty: it needs at least one arm")
        self.table = _table(pool)
        if self.table is None:
            if capacity is not None:
                raise ValueError(f"capacity names the column {capacity!r}, but pool is no table")
            self.capacity = floats("pool", pool).copy()
        elif capacity is None:
            self.capacity = np.zeros(len(pool))
        else:
            names: Any = capacity if isinstance(capacity, list | tuple) and capacity else [capacity]
            columns = [self.column("capacity", name) for name in names]
            self.capacity, self.capacity_names = columns[0], names
            if len(set(names)) > 1:
                self.mix = dict(zip(map(str, names), columns, strict=True))

    @classmethod
    def of(
        cls, capacity: Floats, table: Table | None, columns: Mapping[str, Floats] | None = None
    ) -> Pool:
        """A pool whose capacities, and maybe other `columns`, were read apart from its rows."""
        pool = cls.__new__(cls)
        pool.capacity, pool.table, pool._apart = capacity, table, dict(columns or {})
        return pool

    def joined(self, *more: Pool) -> Pool:
        if not more:
            return self
        pools = [self, *more]
        capacity = np.concatenate([pool.capacity for pool in pools])
        frames = [pool.table for pool in pools if isinstance(pool.table, pl.DataFrame)]
        if all(pool.table is None for pool in pools):
            return Pool.of(capacity, None)
        if len(frames) == len(pools) and all(frame.schema == frames[0].schema for frame in frames):
            return Pool.of(capacity, pl.concat(frames))
        return Pool.of(capacity, list(chain.from_iterable(pool.rows() for pool in pools)))

    def rows(self) -> list[dict[str, Any]]:
        if isinstance(self.table, pl.DataFrame):
            return self.table.to_dicts()
        return self.table or [self[arm] for arm in range(len(self))]

    def __len__(self) -> int:
        return len(self.capacity)

    def names(self) -> list[str]:
        if isinstance(self.table, pl.DataFrame):
            return [*self.table.columns, *self._apart]
        rows = self.table or [{"capacity": None}]
        return list(dict.fromkeys(name for row in [*rows, self._apart] for name in row))

    def settings(self) -> list[str]:
        """The columns that a forecast may read."""
        table = self.table if self.described is None else self.described
        if isinstance(table, pl.DataFrame):
            return table.columns
        names = dict.fromkeys(name for row in table or () for name in row)
        return [name for name in names if isinstance(name, str)]

    def cells(self, name: str) -> pl.Series | list[Any]:
        table = self.table if self.described is None else self.described
        if isinstance(table, pl.DataFrame):
            return table[name]
        return [row.get(name) for row in table or ()]

    def column(self, argument: str, name: object) -> Floats:
        """The numbers in the column that `argument` names."""
        if not isinstance(name, str):
            raise TypeError(f"{argument} must be the name of a column, got {type(name).__name__}")
        if name not in self.names():
            raise ValueError(f"{argument} names the column {name!r}; the pool has {self.names()}")
        if name in self._apart or self.table is None:
            return self._apart.get(name, self.capacity)
        label = f"{argument} column {name!r}"
        if isinstance(self.table, pl.DataFrame):
            return floats(label, self.table[name].to_numpy())
        return floats(label, [row.get(name) for row in self.table])

    def shown(self, arm: int) -> dict[str, Any]:
        """The arm's settings, for a sentence. Those that are the same for all say nothing of it."""
        if self.table is None:
            known = self.described is not None and arm < len(self.described)
            return self.described.row(arm, named=True) if known else {}  # type: ignore[union-attr]
        return dict(without(self.constants, self[arm]))

    @cached_property
    def constants(self) -> set[Path]:
        if not isinstance(self.table, pl.DataFrame):
            return constant_paths(self.table or [])
        groups = [c.name for c in self.table if c.dtype.is_nested() or c.dtype.is_object()]
        plain = (c for c in self.table.drop(groups) if c.head(64).n_unique() == 1)
        paths: set[Path] = {(cells.name,) for cells in plain if cells.n_unique() == 1}
        return paths | constant_paths(self.table.select(groups).to_dicts())

    def __getitem__(self, arm: int) -> dict[str, Any]:
        if self.table is None:
            return {"capacity": float(self.capacity[arm])}
        if isinstance(self.table, pl.DataFrame):
            return self.table.row(arm, named=True)
        return own_copy(self.table[arm])  # type: ignore[no-any-return]


def _table(pool: Any) -> Table | None:
    """Values that Polars might coerce, such as mixed types or classes, stay in plain rows."""
    if isinstance(pool, pl.DataFrame):
        return pool.clone()
    if hasattr(pool, "columns") and hasattr(pool, "to_dict"):
        if all(isinstance(dtype, np.dtype) and dtype.kind in "fiub" for dtype in pool.dtypes):
            return pl.DataFrame({str(name): np.array(pool[name]) for name in pool.columns})
        return list(pool.to_dict("records"))
    if isinstance(pool, Sequence) and isinstance(pool[0], Mapping):
        for at, row in enumerate(pool):
            if not isinstance(row, Mapping):
                raise TypeError(f"pool must hold only dicts, got {row!r} at position {at}")
        return [own_copy(dict(row)) for row in pool]
    return None
