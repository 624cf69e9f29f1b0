"""Spaces of categorical, integer and continuous choices, and their points as vectors."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._spec.arguments import Floats, integer, number

Choices = dict[str, Any]
# Sampling gives up on the last, rare members of a space after this many draws for each arm.
_MOST_ROUNDS = 50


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


def _own(choice: Any) -> Any:
    """Another library's distribution, as one of ours."""
    if hasattr(choice, "ppf"):
        return _Distributed(0, 1, law=choice)
    if not type(choice).__module__.startswith("optuna."):
        return choice
    if hasattr(choice, "choices") or choice.low == choice.high:
        return list(getattr(choice, "choices", None) or [choice.low])
    whole = isinstance(choice.low, int) and "Int" in type(choice).__name__
    if choice.step is None or (whole and choice.step == 1):
        return (Integer if whole else Continuous)(choice.low, choice.high, choice.log)
    count = round((choice.high - choice.low) / choice.step) + 1
    return [round(choice.low + at * choice.step, 12) for at in range(count)]


class Space:
    """Named choices: each an `Integer`, a `Continuous`, a list of options, or a distribution of
    Optuna's or SciPy's.

    `row` turns the choices into further cells of the arm's row, such as its number of parameters.
    """

    def __init__(
        self,
        choices: Mapping[str, Any],
        row: Callable[[Choices], Mapping[str, Any]] | None = None,
    ) -> None:
        if not isinstance(choices, Mapping) or not choices:
            raise TypeError(f"choices must map names to ranges or lists, got {choices!r}")
        choices = {name: _own(choice) for name, choice in choices.items()}
        self.choices, self._row = choices, row
        self._ranges = {n: c for n, c in choices.items() if isinstance(c, Continuous)}
        self._options: dict[str, Sequence[Any]] = {}
        for name, options in choices.items():
            if isinstance(options, list | tuple | range) and len(options):
                self._options[name] = options
            elif name not in self._ranges:
                raise TypeError(
                    f"{name} must be Integer, Continuous, a list or a distribution, got {options!r}"
                )
        # A point is a vector: for each list the index of its option, then each range from 0 to 1.
        self._counts = [len(options) for options in self._options.values()]

    @property
    def size(self) -> float:
        """The number of members. Infinite with a continuous choice."""
        ranges = self._ranges.values()
        spans = (c.high - c.low + 1 if isinstance(c, Integer) else math.inf for c in ranges)
        return math.prod([*self._counts, *spans])

    def row(self, choices: Choices) -> dict[str, Any]:
        return {**choices, **(self._row(choices) if self._row else {})}

    def sample(self, count: int, seed: int = 0) -> list[dict[str, Any]]:
        """A pool of `count` different members, drawn uniformly; or all, if there are fewer.

        >>> sorted(row["depth"] for row in Space({"depth": Integer(1, 3)}).sample(5))
        [1, 2, 3]
        """
        wanted = min(integer("count", count, 1), self.size)
        rng = np.random.default_rng(integer("seed", seed, 0))
        drawn: dict[tuple[float, ...], Choices] = {}
        for _ in range(_MOST_ROUNDS):
            for choices in map(self._choices, self._draw(count, rng)):
                drawn.setdefault(self._point(choices), choices)
                if len(drawn) == wanted:
                    return list(map(self.row, drawn.values()))
        return list(map(self.row, drawn.values()))

    def _draw(self, count: int, rng: np.random.Generator) -> Floats:
        points = rng.random((count, len(self.choices)))
        points[:, : len(self._counts)] = np.floor(points[:, : len(self._counts)] * self._counts)
        return points

    def _point(self, choices: Mapping[str, Any]) -> tuple[float, ...]:
        try:
            return (
                *(options.index(choices[name]) for name, options in self._options.items()),
                *(span._to_unit(choices[name]) for name, span in self._ranges.items()),
            )
        except (KeyError, ValueError) as error:
            raise ValueError(f"these choices are not in the space: {dict(choices)}") from error

    def _choices(self, point: Floats) -> Choices:
        cells = iter(point.tolist())
        picked = {name: options[int(next(cells))] for name, options in self._options.items()}
        return picked | {name: span._from_unit(next(cells)) for name, span in self._ranges.items()}
