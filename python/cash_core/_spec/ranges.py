"""Ranges of numbers, each with a map to 0..1 on which it is uniform."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

from .arguments import integer, number


@dataclass(frozen=True)
class Continuous:
    """A number from `low` to `high`. With `log`, ratios matter and not differences."""

    low: float
    high: float
    log: bool = False

    def __post_init__(self) -> None:
        low, high = number("low", self.low), number("high", self.high)
        if not (0 if self.log else -math.inf) < low < high < math.inf:
            raise ValueError(f"a range needs low < high, and low > 0 with log; got {self}")

    def _ends(self) -> tuple[float, float]:
        return self.low, self.high

    def _to_unit(self, value: float) -> float:
        low, high = self._ends()
        return (
            math.log(value / low) / math.log(high / low)
            if self.log
            else (value - low) / (high - low)
        )

    def _from_unit(self, unit: float) -> float:
        low, high = self._ends()
        value = low * (high / low) ** unit if self.log else low + unit * (high - low)
        return float(min(max(value, self.low), self.high))


@dataclass(frozen=True)
class Integer(Continuous):
    """A whole number from `low` to `high`, both included."""

    def __post_init__(self) -> None:
        for name in ("low", "high"):
            integer(name, getattr(self, name), -(2**53), 2**53)
        super().__post_init__()

    def _ends(self) -> tuple[float, float]:
        return self.low - 0.5, self.high + 0.5

    def _from_unit(self, unit: float) -> int:
        return round(super()._from_unit(unit))


@dataclass(frozen=True)
class _Distributed(Continuous):
    """One of SciPy's distributions. Its unit is its quantile."""

    law: Any = None

    def _to_unit(self, value: float) -> float:
        return float(self.law.cdf(value))

    def _from_unit(self, unit: float) -> float:
        value = float(self.law.ppf(min(max(unit, 1e-12), 1 - 1e-12)))
        return int(value) if hasattr(self.law, "pmf") else value


def as_own(choice: Any) -> Any:
    """Another library's distribution, as one of ours."""
    if hasattr(choice, "ppf") and not isinstance(choice, type):
        return _Distributed(0, 1, law=choice)
    if type(choice).__module__ != "optuna.distributions":
        return choice
    if hasattr(choice, "choices") or choice.low == choice.high:
        return list(getattr(choice, "choices", None) or [choice.low])
    whole = isinstance(choice.low, int) and "Int" in type(choice).__name__
    if choice.step is None or (whole and choice.step == 1):
        return (Integer if whole else Continuous)(choice.low, choice.high, choice.log)
    count = round((choice.high - choice.low) / choice.step) + 1
    return [round(choice.low + at * choice.step, 12) for at in range(count)]
