"""Spaces of categorical, integer and continuous choices."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping
from typing import Any

import numpy as np

from ..arguments import integer
from ..cells import exact_key
from .encoding import Encoding
from .ranges import as_own
from .tree import Choosing, Group, tree_of

Choices = dict[str, Any]
# Sampling gives up on the last, rare members of a space after this many draws for each arm.
_MOST_ROUNDS = 50
# A member takes about 300 bytes, and 100 more for each choice.
MOST_MEMBERS, _MOST_CELLS = 5_000_000, 50_000_000


class Space(Choosing):
    """Named choices: each an `Integer`, a `Continuous`, a list of options, a distribution of
    Optuna's or SciPy's, or a dict of further choices.

    An option may be such a dict too, or a list or tuple with ranges in it. Its choices then exist
    only where that option is taken. `row` turns the choices into further cells of the arm's row,
    such as its number of parameters.

    >>> from cash_core import Integer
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
        parts = {name: tree_of(str(name), choice) for name, choice in self.choices.items()}
        self._encoding = Encoding(Group(parts))

    @property
    def size(self) -> float:
        """The number of members. Infinite with a continuous choice, or one of SciPy's."""
        return self._encoding.size

    def row(self, choices: Choices) -> dict[str, Any]:
        return {**choices, **(self._row(choices) if self._row else {})}

    def sample(self, count: int, seed: int = 0) -> list[dict[str, Any]]:
        """A pool of `count` different members, drawn uniformly; or all, if there are fewer.

        >>> sorted(row["depth"] for row in Space({"depth": range(1, 4)}).sample(5))
        [1, 2, 3]
        """
        wanted, encoding = int(min(integer("count", count, 1), self.size)), self._encoding
        self._check_room(wanted, f"count={count}")
        rng = np.random.default_rng(integer("seed", seed, 0))
        drawn: dict[Hashable, Choices] = {}
        for at in range(_MOST_ROUNDS + (self.size <= 2 * wanted)):
            # Some members of a small space are too rare to be drawn.
            points = (
                encoding.all() if at == _MOST_ROUNDS else encoding.draw(min(count, 2 * wanted), rng)
            )
            for choices in encoding.decode(points):
                drawn.setdefault(exact_key(choices), choices)
                if len(drawn) == wanted:
                    return list(map(self.row, drawn.values()))
        return list(map(self.row, drawn.values()))

    def _check_room(self, members: int, asked_by: str) -> None:
        most = min(MOST_MEMBERS, _MOST_CELLS // max(1, len(self._encoding.axes)))
        if members > most:
            raise ValueError(
                f"{asked_by} needs {members:,} members of this space in memory, and the limit for "
                f"a space of its width is {most:,}"
            )
