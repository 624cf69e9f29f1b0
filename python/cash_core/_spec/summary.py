"""What an arm's value is of its training: its last score, its best, or their mean."""

from __future__ import annotations

from functools import lru_cache
from typing import NamedTuple

import numpy as np
import polars as pl

from .arguments import Floats, Integers

KINDS = ("last", "best", "mean")
# The log's column for the fidelity at which an arm had its best score so far.
BEST_FIDELITY = "best_fidelity"


def best_fidelity(log: pl.DataFrame) -> pl.Expr:
    """That column. An observed score has none, and counts as had at its rung."""
    return pl.coalesce(BEST_FIDELITY, "fidelity") if BEST_FIDELITY in log else pl.col("fidelity")


class Summary(NamedTuple):
    """What a job knows of that."""

    kind: str = "last"
    # 1 if higher scores are better, and -1 if lower ones are.
    sign: int = 1
    seed: int = 0
    # The name of the score in a mapping.
    metric: str = "score"

    def order(self, count: float) -> Integers:
        if self.kind != "mean":
            raise AttributeError("a job has an order only in a search with summary='mean'")
        return _order(self.seed, int(count))

    def beats(self, score: float, best: float) -> bool:
        """A score that is not finite beats none, and any other beats it."""
        return bool(np.isfinite(score)) and not self.sign * score <= self.sign * best < np.inf


@lru_cache(4)
def _order(seed: int, count: int) -> Integers:
    # A journal's scores hold for this very order, and NumPy keeps only RandomState's streams fixed.
    order = np.random.RandomState(divmod(seed, 2**32)).permutation(count).astype(np.int64)
    order.flags.writeable = False
    return order


def sampling_radii(fidelities: list[float], chance: float) -> Floats:
    """For scores from 0 to 1: how far the mean of all may lie above that of the first n, at each
    rung n. It lies further at some rung with at most this `chance`. See docs/theory.md.

    This is Serfling's inequality (1974), as sharpened by Bardenet and Maillard (2015).
    """
    drawn, total = np.array(fidelities, np.float64), fidelities[-1]
    undrawn = np.minimum(1 - (drawn - 1) / total, (1 - drawn / total) * (1 + 1 / drawn))
    level = np.log(max(1, len(fidelities) - 1) / chance)
    return np.asarray(np.sqrt(undrawn * level / (2 * drawn)))
