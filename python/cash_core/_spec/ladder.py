"""Geometric ladders of fidelities."""

from __future__ import annotations

import math
import numbers

from .._engine import MAX_RUNGS
from .arguments import number

# Default rungs lie about this factor apart, over at most this range.
FACTOR, RANGE = 1.6, 256


def ladder(first: float, last: float, factor: float = 3) -> list[float]:
    """Rungs from `first` to `last`, each about `factor` times the one before.

    Both ends are always kept. Integer ends give integer rungs.

    >>> ladder(1, 243, 3)
    [1, 3, 9, 27, 81, 243]
    >>> ladder(1, 100, 3)
    [1, 3, 9, 27, 100]
    >>> ladder(0.25, 1.0, 2)
    [0.25, 0.5, 1.0]
    """
    low, high, ratio = number("first", first), number("last", last), number("factor", factor)
    if not 0 < low <= high < math.inf:
        raise ValueError(f"a ladder needs 0 < first <= last, got first={first} and last={last}")
    if not 1 < ratio < math.inf:
        raise ValueError(f"factor must be above 1, got {factor}")
    # Rounding, not flooring: log(243)/log(3) falls just short of 5.
    steps = max(1, round((math.log(high) - math.log(low)) / math.log(ratio)))
    if steps >= MAX_RUNGS:
        raise ValueError(f"factor {factor} gives {steps + 1} rungs; the limit is {MAX_RUNGS}")
    rungs = [low * ratio**step for step in range(steps)] + [high]
    whole = isinstance(first, numbers.Integral) and isinstance(last, numbers.Integral)
    return sorted({round(rung) if whole else rung for rung in rungs})
