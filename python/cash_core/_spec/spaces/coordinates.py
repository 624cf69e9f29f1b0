"""Points as the surrogate reads them: a number from 0 to 1 on each axis with an order, the place of
a choice on the others, and NaN where an axis is inactive. Equal members have equal coordinates."""

from __future__ import annotations

from itertools import groupby
from typing import Any

import numpy as np

from ..arguments import Floats
from .encoding import Encoding
from .tree import Leaf, Range

# A value that covers two of this many parts of its axis stands at the middle of those.
_PARTS = 256


def _values(leaf: Leaf, units: Floats) -> list[Any]:
    if isinstance(leaf, Range):
        return leaf.span._from_units(units)
    return np.floor(units * float(leaf.count)).tolist()  # type: ignore[no-any-return]


class Coordinates:
    def __init__(self, encoding: Encoding) -> None:
        self._encoding, self.axes = encoding, list[dict[str, Any]]()
        self._middles: list[dict[Any, float]] = []
        lists = len(encoding.counts)
        scales = [*encoding.counts, *[1] * (len(encoding.axes) - lists)]
        self._scales = np.where(encoding.ordered, np.array(scales, float), 1)
        self._shifts = 0.5 * np.array(encoding.ordered) * (np.arange(len(scales)) < lists)
        units = (np.arange(_PARTS) + 0.5) / _PARTS
        for leaf, ordered, count, condition in zip(
            encoding.axes, encoding.ordered, scales, encoding.conditions, strict=True
        ):
            values = _values(leaf, units) if ordered else []
            runs = (
                (v, [u for _, u in own])
                for v, own in groupby(zip(values, units, strict=False), lambda p: p[0])
            )
            middles = {value: float(np.mean(own)) for value, own in runs if len(own) > 1}
            self._middles.append(middles)
            self.axes.append(
                {
                    "choices": None if ordered else count,
                    "bounds": [0, 1 if ordered else count - 1],
                    "grid": [middles.get(value, -1) for value in values] if middles else [],
                    "parent": condition and condition[0],
                    "under": [condition[1]] if condition else [],
                }
            )

    def of(self, points: Floats) -> Floats:
        own = np.where(
            self._encoding.active(points), (points + self._shifts) / self._scales, np.nan
        )
        for leaf, middles, column in zip(self._encoding.axes, self._middles, own.T, strict=True):
            if middles:
                units = column[known := (column >= 0) & (column <= 1)]
                pairs = zip(_values(leaf, units), units.tolist(), strict=True)
                column[known] = [middles.get(value, unit) for value, unit in pairs]
        return own

    def points(self, coordinates: Floats) -> Floats:
        points, lists = np.nan_to_num(coordinates) * self._scales, len(self._encoding.counts)
        last = np.array(self._encoding.counts, float) - 1
        points[:, :lists] = np.minimum(np.floor(points[:, :lists]), last)
        return points
