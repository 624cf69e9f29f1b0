"""The space that a study's trials were drawn from, as far as they show it."""

from __future__ import annotations

import math
from collections.abc import Hashable, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from optuna.distributions import BaseDistribution, CategoricalDistribution
from optuna.trial import FrozenTrial

from .._spec.spaces.coordinates import Coordinates
from .._spec.spaces.space import Space

# A parameter with at most this many values may decide which others are asked for.
_FEW = 12


class Scale:
    """Between the values of one distribution and their coordinates."""

    def __init__(self, kind: BaseDistribution) -> None:
        self.kind, self._encoding = kind, Space({"x": kind})._encoding
        self._coordinates = Coordinates(self._encoding)
        (self.axis,) = self._coordinates.axes
        self._known: dict[Any, float] = {}

    def coordinate(self, value: Any) -> float:
        """That of the nearest value, for a number that it lacks."""
        with suppress(TypeError, KeyError):
            return self._known[type(value), value]
        own = float(self._coordinates.of(self._encoding.nearest({"x": value})[None])[0, 0])
        with suppress(TypeError):
            self._known[type(value), value] = own
        return own

    def value(self, coordinate: float) -> Any:
        return self._encoding.decode(self._coordinates.points(np.array([[coordinate]])))[0]["x"]


def key_of(kind: BaseDistribution) -> Hashable:
    return (
        repr(kind.choices)
        if isinstance(kind, CategoricalDistribution)
        else tuple(vars(kind).values())
    )


class _Keyed(NamedTuple):
    key: Hashable
    kind: BaseDistribution

    def __hash__(self) -> int:
        return hash((self.key, type(self.kind)))


@lru_cache(1024)
def _scale(keyed: _Keyed) -> Scale:
    return Scale(keyed.kind)


def _hull(kinds: Sequence[Any]) -> Any:
    """The last of these, widened to the range of them all."""
    last = kinds[-1]
    alike = [own for own in kinds if type(own) is type(last) and not hasattr(own, "choices")]
    low = min((own.low for own in alike if own.low > 0 or not last.log), default=None)
    if len(alike) < 2 or low is None:
        return last
    return type(last)(low, max(own.high for own in alike), log=last.log)


class Axis(NamedTuple):
    name: str
    scale: Scale
    # The latest distribution, which proposals keep to.
    latest: BaseDistribution
    # The key of its distribution, if the name has another one on each branch.
    branch: Hashable = None
    parent: int | None = None
    under: Sequence[float] = ()

    def serves(self, name: str, kind: BaseDistribution) -> bool:
        return name == self.name and self.branch in (None, key_of(kind))

    def coordinate(self, trial: FrozenTrial) -> float:
        asked = self.name in trial.params and self.serves(self.name, trial.distributions[self.name])
        return self.scale.coordinate(trial.params[self.name]) if asked else math.nan

    def described(self, kind: Any = None, fixed: float | None = None) -> dict[str, Any]:
        """For the surrogate, within the range of this `kind`, or at a `fixed` coordinate."""
        kind, own = (
            kind or self.latest,
            self.scale.axis | {"parent": self.parent, "under": self.under},
        )
        if fixed is not None and not math.isnan(fixed):
            return own | {"bounds": [fixed, fixed]}
        if own["choices"] or hasattr(kind, "choices") or kind == self.scale.kind:
            return own
        return own | {"bounds": sorted(map(self.scale.coordinate, (kind.low, kind.high)))}


def _condition(axes: Sequence[Axis], columns: Sequence[Any], present: Any) -> dict[str, Any]:
    """The first earlier axis whose values decide where a parameter is present. An option that was
    never tried may have it too."""
    for at, (axis, column) in enumerate(zip(axes, columns, strict=True)):
        with_it, without = (set(column[rows & ~np.isnan(column)]) for rows in (present, ~present))
        decides = without and not with_it & without and not np.isnan(column[present]).any()
        if decides and len(with_it | without) <= min(_FEW, len(column) - 2):
            options = set(map(float, range(axis.scale.axis["choices"] or 0)))
            return {"parent": at, "under": sorted(with_it | options - without)}
    return {}


def axes_of(trials: Sequence[FrozenTrial]) -> tuple[list[Axis], Any]:
    """The axes, in the order that they are asked for, and each trial's coordinates."""
    kinds: dict[str, dict[Hashable, BaseDistribution]] = {}
    for trial in trials:
        for name, kind in trial.distributions.items():
            own, key = kinds.setdefault(name, {}), key_of(kind)
            own[key] = own.pop(key, kind)
    axes, columns = list[Axis](), list[Any]()
    for name, own in kinds.items():
        for axis in _axes_for(name, own, trials, axes, columns):
            column = np.array([axis.coordinate(trial) for trial in trials])
            absent = np.isnan(column)
            axes.append(
                axis._replace(**_condition(axes, columns, ~absent)) if absent.any() else axis
            )
            columns.append(column)
    return axes, np.array(columns).T


def _axes_for(
    name: str,
    kinds: Mapping[Hashable, BaseDistribution],
    trials: Sequence[FrozenTrial],
    earlier: Sequence[Axis],
    columns: Sequence[Any],
) -> list[Axis]:
    """One for each branch if an earlier parameter decides the range, and else one for all."""

    def axis(whole: BaseDistribution, latest: BaseDistribution, branch: Hashable) -> list[Axis]:
        return (
            []
            if whole.single()
            else [Axis(name, _scale(_Keyed(key_of(whole), whole)), latest, branch)]
        )

    if 1 < len(kinds) <= _FEW:
        keys = [name in t.distributions and key_of(t.distributions[name]) for t in trials]
        if all(_condition(earlier, columns, np.array([k == key for k in keys])) for key in kinds):
            return [own for key, kind in kinds.items() for own in axis(kind, kind, key)]
    return axis(_hull([*kinds.values()]), [*kinds.values()][-1], None)
