"""Spaces of categorical, integer and continuous choices, and their points as vectors."""

from __future__ import annotations

import itertools
import math
import numbers
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .arguments import Floats, integer
from .ranges import Continuous, Integer, as_own

Choices = dict[str, Any]
# Sampling gives up on the last, rare members of a space after this many draws for each arm.
_MOST_ROUNDS = 50


class _Constant(NamedTuple):
    value: Any


class _Range(NamedTuple):
    name: str
    span: Continuous


class _Options(NamedTuple):
    name: str
    # Each is a node, unless they are `plain` values.
    options: Sequence[Any]
    plain: bool


# A dict is a group of named nodes.
_Node = _Constant | _Range | _Options | dict[str, Any]


def _varies(choice: Any) -> bool:
    if isinstance(choice, Mapping | list):
        return any(map(_varies, choice.values() if isinstance(choice, Mapping) else choice))
    return isinstance(choice, Space | Continuous) or as_own(choice) is not choice


def _same(value: Any, option: Any) -> bool:
    """To a library 1, 1.0 and True may be three things."""
    kinds = [(isinstance(x, bool), isinstance(x, float)) for x in (value, option)]
    return value is option or (kinds[0] == kinds[1] and np.all(value == option) == np.True_)


def _node(name: str, choice: Any, nested: bool) -> _Node:
    choice = choice.tolist() if isinstance(choice, np.ndarray) else as_own(choice)
    if isinstance(choice, Space | Mapping):
        inner = choice.choices if isinstance(choice, Space) else choice
        return {key: _node(f"{name}.{key}", value, True) for key, value in inner.items()}
    if isinstance(choice, Continuous):
        return _Range(name, choice)
    pair = isinstance(choice, tuple) and len(choice) == 2 and not nested
    if pair and all(isinstance(end, numbers.Real) and not isinstance(end, bool) for end in choice):
        raise ValueError(
            f"is {name} = {choice} a range, or two options? Write Continuous{choice} or "
            f"Integer{choice}, or else {list(choice)}"
        )
    if isinstance(choice, list | range if nested else list | range | tuple) and len(choice):
        if isinstance(choice, range) or not any(
            isinstance(o, Mapping) or _varies(o) for o in choice
        ):
            return _Options(name, choice, True)
        return _Options(name, [_option(f"{name}[{at}]", o) for at, o in enumerate(choice)], False)
    if not nested:
        raise TypeError(
            f"{name} must be Integer, Continuous, a list, a dict or a distribution, got {choice!r}"
        )
    return _Constant(choice)


def _option(name: str, option: Any) -> _Node:
    if _varies(option):
        return _node(name, option, True)
    if isinstance(option, Mapping) and any(isinstance(value, list) for value in option.values()):
        raise ValueError(
            f"are the lists in {name} = {option!r} choices, or values? Wrap the dict in Space(...) "
            "for choices, or write them as tuples for values"
        )
    return _Constant(option)


def _leaves(node: _Node) -> Iterator[_Range | _Options]:
    if isinstance(node, _Range | _Options):
        yield node
    inner = node.values() if isinstance(node, dict) else ()
    for each in node.options if isinstance(node, _Options) and not node.plain else inner:
        yield from _leaves(each)


def _size(node: _Node) -> float:
    if isinstance(node, dict):
        return math.prod(map(_size, node.values()))
    if isinstance(node, _Options):
        return len(node.options) if node.plain else sum(map(_size, node.options))
    if isinstance(node, _Range):
        return node.span.high - node.span.low + 1 if isinstance(node.span, Integer) else math.inf
    return 1


def _members(node: _Node) -> list[Any]:
    """Of a node whose size is finite."""
    if isinstance(node, dict):
        rows = itertools.product(*map(_members, node.values()))
        return [dict(zip(node, row, strict=True)) for row in rows]
    if isinstance(node, _Options):
        return list(node.options) if node.plain else [m for o in node.options for m in _members(o)]
    if isinstance(node, _Range):
        return list(range(int(node.span.low), int(node.span.high) + 1))
    return [node.value]


class Space:
    """Named choices: each an `Integer`, a `Continuous`, a list of options, a distribution of
    Optuna's or SciPy's, or a dict of further choices.

    An option may be such a dict too. Its choices then exist only where that option is taken.
    `row` turns the choices into further cells of the arm's row, such as its number of parameters.

    >>> space = Space({"opt": [{"name": "sgd", "nesterov": Integer(0, 1)}, {"name": "adam"}]})
    >>> space.size, sorted(len(row["opt"]) for row in space.sample(9))
    (3, [1, 2, 2])
    """

    def __init__(
        self,
        choices: Mapping[str, Any],
        row: Callable[[Choices], Mapping[str, Any]] | None = None,
    ) -> None:
        if not isinstance(choices, Mapping) or not choices:
            raise TypeError(f"choices must map names to ranges or lists, got {choices!r}")
        self.choices, self._row = {name: as_own(c) for name, c in choices.items()}, row
        self._tree = {name: _node(str(name), choice, False) for name, choice in choices.items()}
        # A point is a vector: for each list the index of its option, then each range from 0 to 1.
        leaves = list(_leaves(self._tree))
        self._options = [leaf for leaf in leaves if isinstance(leaf, _Options)]
        self._ranges = [leaf for leaf in leaves if isinstance(leaf, _Range)]
        self._counts = [len(leaf.options) for leaf in self._options]
        names = [leaf.name for leaf in self._options] + [leaf.name for leaf in self._ranges]
        self._places = {name: at for at, name in enumerate(names)}
        if len(self._places) < len(leaves):
            raise ValueError("two choices have the same name, once nested names are joined by dots")

    @property
    def size(self) -> float:
        """The number of members. Infinite with a continuous choice."""
        return _size(self._tree)

    def row(self, choices: Choices) -> dict[str, Any]:
        return {**choices, **(self._row(choices) if self._row else {})}

    def sample(self, count: int, seed: int = 0) -> list[dict[str, Any]]:
        """A pool of `count` different members, drawn uniformly; or all, if there are fewer.

        >>> sorted(row["depth"] for row in Space({"depth": Integer(1, 3)}).sample(5))
        [1, 2, 3]
        """
        wanted = min(integer("count", count, 1), self.size)
        rng = np.random.default_rng(integer("seed", seed, 0))
        drawn: dict[str, Choices] = {}
        for _ in range(_MOST_ROUNDS):
            for choices, cells in map(self._read, self._draw(count, rng)):
                drawn.setdefault(repr(cells), choices)
                if len(drawn) == wanted:
                    return list(map(self.row, drawn.values()))
        return list(map(self.row, drawn.values()))

    def _all(self) -> list[Choices]:
        return _members(self._tree)

    def _draw(self, count: int, rng: np.random.Generator) -> Floats:
        points = rng.random((count, len(self._places)))
        points[:, : len(self._counts)] = np.floor(points[:, : len(self._counts)] * self._counts)
        return points

    def _read(self, point: Floats) -> tuple[Choices, dict[str, float]]:
        """Its choices; and those in it by joined name, each a number or an option's index."""
        units, cells = point.tolist(), dict[str, float]()

        def value(node: _Node) -> Any:
            if isinstance(node, dict):
                return {key: value(inner) for key, inner in node.items()}
            if isinstance(node, _Constant):
                return node.value
            unit = units[self._places[node.name]]
            if isinstance(node, _Range):
                return cells.setdefault(node.name, node.span._from_unit(unit))
            option = node.options[int(cells.setdefault(node.name, int(unit)))]
            return option if node.plain else value(option)

        return value(self._tree), cells

    def _active(self, points: Floats) -> NDArray[np.bool_]:
        """For each point and place, whether that choice exists there."""
        active = np.zeros(points.shape, bool)

        def mark(node: _Node, rows: NDArray[np.bool_]) -> None:
            if isinstance(node, dict):
                for inner in node.values():
                    mark(inner, rows)
            elif not isinstance(node, _Constant):
                active[:, (place := self._places[node.name])] = rows
                if isinstance(node, _Options) and not node.plain:
                    for at, option in enumerate(node.options):
                        mark(option, rows & (points[:, place] == at))

        mark(self._tree, np.ones(len(points), bool))
        return active

    def _choices(self, point: Floats) -> Choices:
        return self._read(point)[0]

    def _point(self, choices: Mapping[str, Any]) -> tuple[float, ...]:
        """A choice that does not exist in these is 0."""

        def units(node: _Node, value: Any) -> dict[str, float] | None:
            if isinstance(node, _Constant):
                return {} if _same(value, node.value) else None
            if isinstance(node, _Range):
                real = isinstance(value, numbers.Real)
                return {node.name: node.span._to_unit(value)} if real else None
            if isinstance(node, _Options):
                if isinstance(node.options, range):
                    return {node.name: node.options.index(value)} if value in node.options else None
                nodes = map(_Constant, node.options) if node.plain else node.options
                fits = ((at, units(option, value)) for at, option in enumerate(nodes))
                return next(({node.name: at} | own for at, own in fits if own is not None), None)
            if not isinstance(value, Mapping) or not node.keys() <= value.keys():
                return None
            parts = [units(inner, value[key]) for key, inner in node.items()]
            return None if None in parts else {n: u for p in parts for n, u in (p or {}).items()}

        if (found := units(self._tree, choices)) is None:
            raise ValueError(f"these choices are not in the space: {dict(choices)}")
        return tuple(found.get(name, 0.0) for name in self._places)

    @cached_property
    def _ordered(self) -> list[bool]:
        """For each place of a point, whether its neighbouring values are alike."""

        def rising(leaf: _Options) -> bool:
            options = leaf.options[:1000]
            real = all(isinstance(o, numbers.Real) and not isinstance(o, bool) for o in options)
            steps = np.diff(np.array(options, float)) if real else np.zeros(1)
            return bool(np.all(steps > 0) or np.all(steps < 0))

        return [*map(rising, self._options), *[True] * len(self._ranges)]
