"""A space as a tree of choices, read from what the user wrote."""

from __future__ import annotations

import numbers
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ..cells import exact_key, loose_key
from .ranges import Continuous, Literal, Steps, as_own

# A longer `range` is not written out.
_LISTED = 1000


@dataclass(frozen=True, eq=False)
class Constant:
    value: Any


@dataclass(frozen=True, eq=False)
class Range:
    name: str
    span: Continuous


@dataclass(frozen=True, eq=False)
class Values:
    """Options that hold no further choice."""

    name: str
    options: Sequence[Any]

    @property
    def count(self) -> int:
        return self.options.length if isinstance(self.options, Steps) else len(self.options)

    @cached_property
    def ordered(self) -> bool:
        """Whether neighbouring options are alike."""
        if isinstance(self.options, Steps):
            return True
        real = all(isinstance(o, numbers.Real) and not isinstance(o, bool) for o in self.options)
        steps = np.diff(np.array(self.options, float)) if real else np.zeros(1)
        return bool(np.all(steps > 0) or np.all(steps < 0))

    @cached_property
    def _places(self) -> dict[Callable[[Any], Hashable], dict[Hashable, int]]:
        backward = list(enumerate(self.options))[::-1]
        return {key: {key(own): at for at, own in backward} for key in (exact_key, loose_key)}

    def place_of(self, value: Any, key: Callable[[Any], Hashable]) -> int | None:
        if not isinstance(self.options, Steps):
            return self._places[key].get(key(value))
        at = self.options.place_of(value) if is_number(value) else None
        return at if key is loose_key or at is None or key(self.options[at]) == key(value) else None


@dataclass(frozen=True, eq=False)
class Branches:
    """Options of which some hold further choices."""

    name: str
    options: Sequence[Node]
    ordered = False

    @property
    def count(self) -> int:
        return len(self.options)


@dataclass(frozen=True, eq=False)
class Group:
    """A dict, a list or a tuple with choices in it."""

    parts: Mapping[Any, Node]
    kind: type = dict

    def build(self, values: Sequence[Any]) -> Any:
        if self.kind is dict:
            return dict(zip(self.parts, values, strict=True))
        return getattr(self.kind, "_make", self.kind)(values)


Node = Constant | Range | Values | Branches | Group
Leaf = Range | Values | Branches


class Choosing:
    """What a tree needs of a `Space`."""

    choices: dict[str, Any]


def is_number(value: Any) -> bool:
    real: bool = isinstance(value, numbers.Real) and not isinstance(value, bool)
    return real and bool(abs(value) < np.inf)


def _varies(choice: Any) -> bool:
    if isinstance(choice, Literal | Steps):
        return True
    if isinstance(choice, Mapping | list | tuple | set | frozenset):
        return any(map(_varies, choice.values() if isinstance(choice, Mapping) else choice))
    return isinstance(choice, Choosing | Continuous) or as_own(choice) is not choice


def tree_of(name: str, choice: Any, nested: bool = False) -> Node:
    choice = choice.tolist() if isinstance(choice, np.ndarray) else as_own(choice)
    if isinstance(choice, Choosing | Mapping):
        inner = choice.choices if isinstance(choice, Choosing) else choice
        return Group({key: tree_of(f"{name}.{key}", own, True) for key, own in inner.items()})
    if isinstance(choice, Continuous):
        return Range(name, choice)
    if isinstance(choice, range) and choice:
        count = (choice[-1] - choice.start) // choice.step + 1
        choice = Steps(choice.start, choice.step, count) if count > _LISTED else Literal(choice)
    if isinstance(choice, Steps | Literal):
        return Values(name, choice)
    if isinstance(choice, tuple) and not nested:
        choice = _tuple_of_options(name, choice)
    if isinstance(choice, list) and choice:
        options = [_option(f"{name}[{at}]", option) for at, option in enumerate(choice)]
        values = [option.value for option in options if isinstance(option, Constant)]
        return Values(name, values) if len(values) == len(options) else Branches(name, options)
    if not nested:
        raise TypeError(
            f"{name} must be Integer, Continuous, a list, a dict or a distribution, got {choice!r}"
        )
    return _option(name, choice)


def _tuple_of_options(name: str, choice: tuple[Any, ...]) -> list[Any]:
    if len(choice) == 2 and all(map(is_number, choice)):
        raise ValueError(
            f"is {name} = {choice} a range, or two options? Write Continuous{choice} or "
            f"Integer{choice}, or else {list(choice)}"
        )
    if any(_varies(own) and not isinstance(own, Mapping | Choosing) for own in choice):
        raise ValueError(
            f"is {name} = {choice} one tuple with ranges in it, or several options? Write "
            f"[{choice}] for the tuple, or {list(choice)} for options"
        )
    return list(choice)


def _option(name: str, option: Any) -> Node:
    """Here a list is one value, as a tuple is anywhere."""
    if not _varies(option):
        if isinstance(option, Mapping) and any(isinstance(own, list) for own in option.values()):
            raise ValueError(
                f"are the lists in {name} = {option!r} choices, or values? Wrap the dict in "
                "Space(...) for choices, or write them as tuples for values"
            )
        return Constant(option)
    if isinstance(option, set | frozenset):
        raise TypeError(f"{name} is a set with ranges in it: write a list or a tuple")
    if isinstance(option, list | tuple):
        parts = {at: _option(f"{name}.{at}", own) for at, own in enumerate(option)}
        return Group(parts, type(option))
    return tree_of(name, option, True)


def leaves(node: Node, under: tuple[str, int] | None = None) -> Iterator[tuple[Leaf, Any]]:
    """Each with the name and the place of the option under which it exists, if there is one."""
    if isinstance(node, Group):
        for part in node.parts.values():
            yield from leaves(part, under)
    elif not isinstance(node, Constant):
        yield node, under
        for at, option in enumerate(node.options if isinstance(node, Branches) else ()):
            yield from leaves(option, (node.name, at))
