"""The one encoding between the members of a space and its points.

A point has a number for each axis: first the place of each list's option, then each range from 0
to 1. An axis under an option that was not taken is inactive, and its number means nothing.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Mapping
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..arguments import Floats
from ..cells import exact_key, loose_key
from .ranges import Integer, Steps
from .tree import Branches, Constant, Group, Leaf, Node, Range, Values, is_number, leaves

Key = Callable[[Any], Hashable]
# Options that may overlap are compared member by member, up to this many.
_MOST_COMPARED = 20_000
# This part of a range, at each end, is its edge.
_EDGE = 0.03


class Encoding:
    def __init__(self, tree: Group) -> None:
        self._tree, found = tree, sorted(leaves(tree), key=lambda own: isinstance(own[0], Range))
        self.axes: list[Leaf] = [leaf for leaf, _ in found]
        self.places = {leaf.name: at for at, leaf in enumerate(self.axes)}
        if len(self.places) < len(found):
            raise ValueError("two choices have the same name, once nested names are joined by dots")
        # For each axis, the axis and the option under which it exists.
        self.conditions = [own and (self.places[own[0]], own[1]) for _, own in found]
        self.counts = [leaf.count for leaf in self.axes if not isinstance(leaf, Range)]
        self.ordered = [isinstance(leaf, Range) or leaf.ordered for leaf in self.axes]

    def draw(self, count: int, rng: np.random.Generator) -> Floats:
        points, lists = rng.random((count, len(self.axes))), len(self.counts)
        points[:, :lists] = np.floor(points[:, :lists] * np.array(self.counts, float))
        return points

    def active(self, points: Floats) -> NDArray[np.bool_]:
        active = np.ones(points.shape, bool)
        # A list comes before the axes under it.
        for at, condition in enumerate(self.conditions):
            if condition:
                active[:, at] = active[:, condition[0]] & (points[:, condition[0]] == condition[1])
        return active

    def decode(self, points: Floats) -> list[dict[str, Any]]:
        return self._values(self._tree, points)

    def _values(self, node: Node, points: Floats) -> list[Any]:
        if isinstance(node, Constant):
            return [node.value] * len(points)
        if isinstance(node, Group):
            parts = [self._values(part, points) for part in node.parts.values()]
            rows = zip(*parts, strict=True) if parts else [()] * len(points)
            return list(map(node.build, rows))
        own = points[:, self.places[node.name]]
        if isinstance(node, Range):
            return node.span._from_units(own)
        places = [min(int(at), node.count - 1) for at in own.tolist()]
        if isinstance(node, Values):
            return [node.options[at] for at in places]
        each = {at: iter(self._values(node.options[at], points[own == at])) for at in set(places)}
        return [next(each[at]) for at in places]

    def cells(self, points: Floats) -> dict[str, Floats]:
        """For each axis: the number drawn, or the place of the option. NaN where it is inactive."""
        cells = np.where(self.active(points), points, np.nan)
        for leaf, column in zip(self.axes, cells.T, strict=True):
            if isinstance(leaf, Range):
                known = np.isfinite(column)
                column[known] = np.array(leaf.span._from_units(column[known]), np.float64)
        return dict(zip(self.places, cells.T, strict=True))

    def edges(self) -> dict[str, list[float]]:
        """For each axis with an order and a middle: its cells up to which, and from which, a member
        lies at an edge."""
        edges = {}
        for leaf, ordered in zip(self.axes, self.ordered, strict=True):
            if isinstance(leaf, Range):
                low, middle, high = leaf.span._from_units(np.array([_EDGE, 0.5, 1 - _EDGE]))
            else:
                low, middle, high = 0, (leaf.count - 1) // 2, leaf.count - 1
            if ordered and low < middle < high:
                edges[leaf.name] = [low, high]
        return edges

    def encode(self, choices: Mapping[str, Any]) -> tuple[float, ...]:
        """Inactive axes are 0. Failing an exact match, a value may be as a file gives it back: a
        list for a tuple, 1.0 for 1, or a class's name."""
        for key in (exact_key, loose_key):
            if (found := self._locate(self._tree, self._own(choices), key)) is not None:
                return tuple(found.get(name, 0.0) for name in self.places)
        raise ValueError(f"these choices are not in the space: {dict(choices)}")

    def holds(self, choices: Mapping[str, Any]) -> bool:
        return self._locate(self._tree, self._own(choices), loose_key) is not None

    def nearest(self, choices: Mapping[str, Any]) -> Floats:
        """For any settings: a number outside its range lies beyond that end, by one range at most,
        and an axis that they do not decide is NaN."""
        found = self._nearest(self._tree, choices)
        return np.array([found.get(name, np.nan) for name in self.places])

    def _own(self, row: Mapping[str, Any]) -> dict[str, Any]:
        """A row may have further cells."""
        return {name: row[name] for name in self._tree.parts if name in row}

    def _locate(self, node: Node, value: Any, key: Key) -> dict[str, float] | None:
        if isinstance(node, Constant):
            return {} if key(value) == key(node.value) else None
        if isinstance(node, Range):
            whole = isinstance(node.span, Integer) or getattr(node.span, "whole", False)
            fits = is_number(value) and (key is loose_key or whole != isinstance(value, float))
            fits = fits and node.span._holds(value)
            return {node.name: node.span._to_unit(value)} if fits else None
        if isinstance(node, Values):
            at = node.place_of(value, key)
            return None if at is None else {node.name: at}
        if isinstance(node, Branches):
            tried = ((at, self._locate(own, value, key)) for at, own in enumerate(node.options))
            return next(({node.name: at} | own for at, own in tried if own is not None), None)
        parts, found = _parts(node, value), dict[str, float]()
        if parts is None or len(parts) != len(node.parts) or len(value) != len(parts):
            return None
        if key is exact_key and node.kind is not dict and type(value) is not node.kind:
            return None
        for name, part in parts.items():
            if (own := self._locate(node.parts[name], part, key)) is None:
                return None
            found |= own
        return found

    def _nearest(self, node: Node, value: Any) -> dict[str, float]:
        for key in (exact_key, loose_key):
            if (found := self._locate(node, value, key)) is not None:
                return found
        if isinstance(node, Range) and is_number(value):
            return {node.name: min(max(node.span._to_unit(value), -1), 2)}
        if isinstance(node, Values) and node.ordered and is_number(value):
            low, high = 0, node.count - 1
            falling = node.options[low] > node.options[high]
            while high - low > 1:
                middle = (low + high) // 2
                low, high = (
                    (middle, high) if (node.options[middle] < value) != falling else (low, middle)
                )
            return {node.name: min(low, high, key=lambda at: abs(node.options[at] - value))}
        if isinstance(node, Branches):
            fits = [(at, own) for at, own in enumerate(node.options) if _alike(own, value)]
            return next(({node.name: at} | self._nearest(own, value) for at, own in fits), {})
        if isinstance(node, Group):
            parts = (_parts(node, value) or {}).items()
            return {n: u for k, own in parts for n, u in self._nearest(node.parts[k], own).items()}
        return {}

    @cached_property
    def size(self) -> float:
        return self._size(self._tree)

    def _size(self, node: Node) -> float:
        if isinstance(node, Group):
            sizes = list(map(self._size, node.parts.values()))
            # A whole number may be too large to multiply with a float.
            return math.inf if math.inf in sizes else math.prod(sizes)
        if isinstance(node, Range):
            whole = isinstance(node.span, Integer)
            return node.span.high - node.span.low + 1 if whole else math.inf
        if isinstance(node, Values):
            steps = isinstance(node.options, Steps)
            return node.count if steps else len(set(map(exact_key, node.options)))
        if isinstance(node, Branches):
            sizes = list(map(self._size, node.options))
            total = math.inf if math.inf in sizes else sum(sizes)
            return total if total > _MOST_COMPARED else len(self._all(node))
        return 1

    def all(self) -> Floats:
        """A point for each member of a finite space."""
        return self._all(self._tree)

    def _all(self, node: Node) -> Floats:
        points = np.zeros((1, len(self.axes)))
        if isinstance(node, Group):
            for part in node.parts.values():
                both = points[:, None] + self._all(part)
                points = both.reshape(len(both) * both.shape[1], len(self.axes))
        elif isinstance(node, Range):
            values = range(int(node.span.low), int(node.span.high) + 1)
            points = points.repeat(len(values), 0)
            points[:, self.places[node.name]] = list(map(node.span._to_unit, values))
        elif not isinstance(node, Constant):
            if isinstance(node, Values):
                points, places = points.repeat(node.count, 0), np.arange(node.count)
            else:
                parts = list(map(self._all, node.options))
                points, places = np.vstack(parts), np.arange(node.count).repeat([*map(len, parts)])
            points[:, self.places[node.name]] = places
            keys = list(enumerate(map(exact_key, self._values(node, points))))
            points = points[sorted({key: at for at, key in reversed(keys)}.values())]
        return points


def _parts(group: Group, value: Any) -> dict[Any, Any] | None:
    """Those of the group's parts that the value has. JSON turns every key into text."""
    if group.kind is not dict:
        listed = isinstance(value, list | tuple)
        return dict(zip(group.parts, value, strict=False)) if listed else None
    if not isinstance(value, Mapping):
        return None
    known = {str(name): own for name, own in value.items()}
    return {name: known[str(name)] for name in group.parts if str(name) in known}


def _alike(node: Node, value: Any) -> bool:
    """Whether a value outside the space has the form and the constants of this option."""
    if isinstance(node, Constant):
        return loose_key(value) == loose_key(node.value)
    if isinstance(node, Group):
        parts = _parts(node, value) or {}
        return bool(parts) and all(_alike(node.parts[name], own) for name, own in parts.items())
    return is_number(value) or not isinstance(node, Range)
