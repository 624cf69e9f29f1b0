"""The argument `baseline`: settings that are trained to the end first."""

from __future__ import annotations

import numbers
from collections.abc import Mapping
from typing import Any

import polars as pl

from .._io.matching import Matcher
from .._spec.arguments import integer
from .._spec.cells import flat
from .._spec.pool import Pool


def listed(baseline: Any) -> list[Any]:
    """Each is settings, or a row of the pool."""
    each = (
        baseline if isinstance(baseline, list | tuple) else [] if baseline is None else [baseline]
    )
    for own in each:
        if isinstance(own, bool) or not isinstance(own, Mapping | numbers.Integral):
            raise TypeError(f"baseline must be a dict of settings, or a list of them, got {own!r}")
    return list(each)


def settings_in(baseline: Any) -> list[Mapping[str, Any]]:
    return [own for own in listed(baseline) if isinstance(own, Mapping)]


def check_names(baseline: Mapping[str, Any], known: list[str]) -> None:
    for name in [name for name in baseline if name not in known]:
        raise ValueError(f"the baseline has the setting {name!r}, which is none of {known}")


def find(baseline: Any, pool: Pool) -> int | dict[str, Any]:
    """Its arm in a table, or else the row that it would join as."""
    if not isinstance(baseline, Mapping):
        return integer("baseline", baseline, 0, len(pool) - 1)
    check_names(baseline, pool.names())
    arms = _with_numbers(baseline, pool)
    near = Pool.of(pool.capacity[arms], [pool[arm] for arm in arms])
    found = Matcher(near).arms_with(flat(baseline), tuple(flat(baseline))) if arms else []
    if len({repr(near[at]) for at in found}) > 1:
        rows = [arms[at] for at in found[:5]]
        raise ValueError(f"the baseline {baseline} fits the arms {rows} alike: give more settings")
    if found:
        return arms[found[0]]
    for name in pool.names():
        if name not in baseline and (name,) not in pool.constants:
            raise ValueError(f"the baseline {baseline} is no arm of the pool, and lacks {name!r}")
    return pool[0] | dict(baseline)


def _with_numbers(baseline: Mapping[str, Any], pool: Pool) -> list[int]:
    """The arms that are worth comparing. A large table is not read row by row."""
    if not isinstance(table := pool.table, pl.DataFrame):
        return list(range(len(pool)))
    tests = (
        pl.col(name).cast(pl.Float64).is_close(float(value), rel_tol=1e-9)
        for name, value in baseline.items()
        if isinstance(value, numbers.Real) and name in table and table[name].dtype.is_numeric()
    )
    return (
        table.select(pl.arg_where(pl.all_horizontal(pl.repeat(True, pl.len()), *tests)))
        .to_series()
        .to_list()
    )
