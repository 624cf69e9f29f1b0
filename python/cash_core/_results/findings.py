"""Numbers that help under any budget: the expected regret, and how much each setting matters."""

from __future__ import annotations

from typing import Any

import numpy as np
import polars as pl

from .._spec.settings import Settings
from .frames import OWN_COLUMNS

# With an exponential tail, the chance falls by e to this power from the median to the 90% quantile.
_TAIL_RATE = np.log(0.5 / 0.1)
# On real tables, an answer that is within epsilon is about this share of that behind, and one that
# is not is this many times as far behind as that tail says: the best of several arms beats it.
_WITHIN, _BEYOND = 0.05, 1.2
_BINS = 8


def regret(seen: dict[str, Any] | None, epsilon: float) -> float | None:
    """From the engine's statistics: each arm's part of the risk, times its lead if it wins."""
    if seen is None or not np.isfinite(seen["bars"]).all():
        return None
    odds, _, _, median, high = seen["outputs"].astype(np.float64).T
    ahead = (seen["bars"] - seen["centres"]).clip(0) / seen["unit"]
    lead = np.maximum(np.log1p(ahead), median) + (high - median).clip(0, 2) / _TAIL_RATE
    total = 1 + odds.sum()
    return float((_BEYOND * odds @ np.expm1(lead) * seen["unit"] + _WITHIN * epsilon) / total)


def importance(arms: pl.DataFrame, settings: Settings, count: int) -> pl.DataFrame:
    """The share of the variance of the first `count` arms' ranks that each column explains."""
    named = settings.feature_columns()
    if np.ptp(settings.capacity):
        same = (
            c.name for c in arms.drop(OWN_COLUMNS) if c.dtype.is_numeric() and c.name != "capacity"
        )
        name = next((n for n in same if np.array_equal(arms[n], settings.capacity)), "capacity")
        named.append((name, False, settings.capacity))
    finished = pl.when(fidelity=settings.fidelities[-1]).then("score")
    ends = arms.head(count).select(end=pl.coalesce("forecast", finished))

    def explained(choices: bool, cells: Any) -> float:
        rows = ends.with_columns(cell=pl.Series(cells[:count], nan_to_null=True)).drop_nulls("end")
        rank = pl.col("cell").rank("min")
        few = choices or rows["cell"].n_unique() <= _BINS
        rows = rows.select(
            pl.col("end").rank(), bin=rank if few else rank * _BINS // (pl.len() + 1)
        )
        groups, size = rows["bin"].n_unique(), len(rows)
        total = rows.select(((pl.col("end") - pl.mean("end")) ** 2).sum()).item()
        within = rows.select(((pl.col("end") - pl.mean("end").over("bin")) ** 2).sum()).item()
        # Many bins would explain some of it by chance.
        return (
            max(0.0, 1 - within / total * (size - 1) / (size - groups))
            if total and size > groups
            else 0.0
        )

    rows = [(name, explained(choices, cells)) for name, choices, cells in named]
    frame = pl.DataFrame(rows, {"setting": pl.String, "importance": pl.Float64}, orient="row")
    return frame.sort("importance", descending=True, maintain_order=True)
