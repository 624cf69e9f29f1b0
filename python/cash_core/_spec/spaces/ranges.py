"""Ranges of numbers, each with a map to 0..1 on which it is uniform."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..arguments import Floats, integer, number

# A quantile function is infinite at 0 and 1.
_MARGIN = 1e-12
# More than a double has bits.
_HALVINGS = 60
# Packages whose objects describe a range, in a form that is not read here.
_TUNERS = ("ConfigSpace", "flaml", "hyperopt", "ray", "skopt", "syne_tune")


@dataclass(frozen=True)
class Continuous:
    """A number from `low` to `high`. With `log`, ratios matter and not differences."""

    low: float
    high: float
    log: bool = False

    def __post_init__(self) -> None:
        low, high = number("low", self.low), number("high", self.high)
        if not ((0 if self.log else -math.inf) < low < high and high - low < math.inf):
            raise ValueError(f"a range needs low < high, and low > 0 with log; got {self}")

    def _ends(self) -> tuple[float, float]:
        return self.low, self.high

    def _holds(self, value: float) -> bool:
        return self.low <= value <= self.high

    def _to_unit(self, value: float) -> float:
        """Beyond 0..1 for a value outside the range."""
        low, high = self._ends()
        if self.log:
            return math.log(value / low) / math.log(high / low) if value > 0 else -math.inf
        return (value - low) / (high - low)

    def _from_units(self, units: Floats) -> list[Any]:
        # Journals hold these values, and NumPy's powers may differ from Python's in the last digit.
        (low, high), least, most = self._ends(), self.low, self.high
        values = (
            (low * (high / low) ** unit for unit in units.tolist())
            if self.log
            else (low + unit * (high - low) for unit in units.tolist())
        )
        return [float(least if v < least else most if v > most else v) for v in values]


@dataclass(frozen=True)
class Integer(Continuous):
    """A whole number from `low` to `high`, both included."""

    def __post_init__(self) -> None:
        for name in ("low", "high"):
            object.__setattr__(self, name, integer(name, getattr(self, name), -(2**64), 2**64))
        super().__post_init__()

    def _ends(self) -> tuple[float, float]:
        return self.low - 0.5, self.high + 0.5

    def _holds(self, value: float) -> bool:
        return super()._holds(value) and value == int(value)

    def _from_units(self, units: Floats) -> list[Any]:
        return [min(max(round(v), self.low), self.high) for v in super()._from_units(units)]


@dataclass(frozen=True, init=False)
class Distribution(Continuous):
    """Any distribution, by its quantile function, which may rise in steps."""

    quantiles: Callable[[Floats], Any] = np.asarray
    whole: bool = False

    def __init__(self, quantiles: Callable[[Floats], Any], whole: bool = False) -> None:
        vars(self).update(low=0, high=1, log=False, quantiles=quantiles, whole=whole)

    def _holds(self, value: float) -> bool:
        (back,) = self._from_units(np.array([self._to_unit(value)]))
        return math.isclose(back, value, rel_tol=1e-9, abs_tol=1e-12)

    def _to_unit(self, value: float) -> float:
        """The middle of the units that give this value, by a bisection for each end."""
        low, high = np.zeros(2), np.ones(2)
        for _ in range(_HALVINGS):
            first, last = self._from_units(middle := (low + high) / 2)
            below = np.array([first < value, last <= value])
            low, high = np.where(below, middle, low), np.where(below, high, middle)
        return float(high[0] + low[1]) / 2

    def _from_units(self, units: Floats) -> list[Any]:
        values = np.asarray(self.quantiles(units.clip(_MARGIN, 1 - _MARGIN)), np.float64).tolist()
        return list(map(round, values)) if self.whole else values


class Literal(list[Any]):
    """Options that are values, whatever their form: a list in one is no further choice."""


@dataclass(frozen=True)
class Steps(Sequence[Any]):
    """Evenly spaced numbers, however many."""

    first: float
    step: float
    length: int

    def __len__(self) -> int:
        return self.length

    def __getitem__(self, at: Any) -> Any:
        if not 0 <= at < self.length:
            raise IndexError(at)
        digits = max(12, 6 - math.floor(math.log10(abs(self.step))))
        return round(self.first + at * self.step, digits)

    def place_of(self, value: float) -> int | None:
        whole = isinstance(self.step, int) and value == int(value)
        at = (int(value) - self.first) // self.step if whole else (value - self.first) / self.step
        found = 0 <= round(at) < self.length
        near = found and abs(self[round(at)] - value) <= (0 if whole else 1e-6 * abs(self.step))
        return round(at) if near else None


def _of_scipy(law: Any, quantiles: Callable[[Floats], Any]) -> Distribution:
    try:
        sound = np.shape(median := quantiles(np.array([0.5]))) == (1,) and np.isfinite(median[0])
    except (TypeError, ValueError):
        sound = False
    if not sound:
        raise ValueError(f"{law!r} is not a distribution of one number, with sound parameters")
    kinds = {kind.__name__ for kind in type(getattr(law, "dist", law)).__mro__}
    listed = getattr(getattr(law, "dist", law), "xk", np.zeros(1))
    whole = bool(kinds & {"rv_discrete", "DiscreteDistribution"}) and not (listed % 1).any()
    return Distribution(quantiles, whole and median[0] % 1 == 0)


def _of_optuna(choice: Any) -> Any:
    if hasattr(choice, "choices") or choice.low == choice.high:
        return Literal(getattr(choice, "choices", None) or [choice.low])
    whole = "Int" in type(choice).__name__
    if choice.step is None or (whole and choice.step == 1):
        return (Integer if whole else Continuous)(choice.low, choice.high, choice.log)
    return Steps(choice.low, choice.step, round((choice.high - choice.low) / choice.step) + 1)


def as_own(choice: Any) -> Any:
    """Another library's distribution, as one of ours."""
    package = type(choice).__module__.partition(".")[0]
    if package == "builtins" or isinstance(choice, type):
        return choice
    if type(choice).__module__ == "optuna.distributions":
        return _of_optuna(choice)
    if hasattr(choice, "ppf") or (package == "scipy" and hasattr(choice, "icdf")):
        return _of_scipy(choice, getattr(choice, "ppf", None) or choice.icdf)
    if package in _TUNERS or hasattr(choice, "rvs"):
        raise TypeError(
            f"{choice!r} cannot be sampled here. Write Continuous, Integer, a list, or a "
            "distribution of one number from SciPy or Optuna"
        )
    return choice
