"""A space as a pool: a uniform sample of it, or the whole, and the arms that join later.

The claim about the space rests on the first arms alone. Later ones can only raise the leader.
"""

from __future__ import annotations

import math
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from itertools import compress
from typing import Any

import numpy as np
import polars as pl

from .._engine import SAMPLE_SHARE
from .._journal.setup_rows import StoredSetup, same_rows
from .._spec.arguments import Floats, integer, number
from .._spec.cells import exact_key, loose_key
from .._spec.envelopes import Bounded
from .._spec.pool import Pool
from .._spec.settings import Settings
from .._spec.spaces.coordinates import Coordinates
from .._spec.spaces.space import Choices, Space
from .adding import batch_of
from .baselines import settings_in
from .search import Search

# It takes a sample of about 4,000 points, which is not yet a large pool.
_WITHIN_TOP = 0.001
# By arm.
Rows = Mapping[int, dict[str, Any]]


class SpacePool:
    def __init__(self, space: Space, given: dict[str, Any]) -> None:
        """It completes the arguments that were `given` to the search."""
        self._space, self.encoding, self._given = space, space._encoding, given
        self.names = list(space.choices)
        self.share_stated = given["within_top"] is not None
        share = number("within_top", given["within_top"]) if self.share_stated else _WITHIN_TOP
        delta, seed = number("delta", given["delta"]), integer("seed", given["seed"], 0)
        if not (0 < share < 1 and 0 < delta < 1):
            raise ValueError(f"within_top and delta must lie between 0 and 1, got {share}, {delta}")
        count = math.ceil(min(math.log(SAMPLE_SHARE * delta) / math.log1p(-share), 1e30))
        # A space that is hardly larger than the sample is searched whole.
        self.endless = space.size > 2 * count
        space._check_room(count if self.endless else int(space.size), f"within_top={share:g}")
        given["within_top"] = share if self.endless else None
        drawn = self.encoding.draw(count, np.random.default_rng(seed)) if self.endless else None
        # The arm that has each member, and each arm's point.
        self._arms: dict[Hashable, int] = {}
        self._drawn = self._new(self.encoding.all() if drawn is None else drawn)
        self._lacking, self.coordinates = self._drawn[0][:0], Coordinates(self.encoding)
        if self.endless and isinstance(given["envelope"], Bounded):
            raise ValueError("the proof for Bounded needs a fixed pool: pass space.sample(n)")

    def _begin(self, points: Floats, members: Sequence[Choices], outside: Rows) -> Pool:
        self._arms, self.points = {}, points
        self._register(members, 0)
        self.first = self._pool(points, members, outside)
        return self.first

    def around(self, carried: Rows) -> Pool | None:
        """The first pool, in which these arms keep their numbers. Its own members fill the other
        places. None if they are too few for that."""
        rows = list(carried.values())
        points = np.vstack([self._drawn[0][:0], *map(self.encoding.nearest, rows)])
        members = list(map(self._member, points, rows))
        taken, (drawn, own) = set(map(exact_key, members)), self._drawn
        fresh = [at for at, key in enumerate(own) if key not in taken]
        size = len(carried) + len(fresh)
        if max(carried, default=0) >= size:
            return None
        order = np.argsort([*carried, *(arm for arm in range(size) if arm not in carried)])
        members += map(list(own.values()).__getitem__, fresh)
        outside = {arm: row for arm, row in carried.items() if not self.encoding.holds(row)}
        baselines = [loose_key(self._own(row)) for row in settings_in(self._given["baseline"])]
        self._carried = sorted(carried) or None
        retired = [
            arm for arm, row in outside.items() if loose_key(self._own(row)) not in baselines
        ]
        self._retired = sorted(retired) or None
        points = np.concatenate([points, drawn[fresh]])[order]
        return self._begin(points, [members[at] for at in order], outside)

    def sampled(self) -> list[Choices]:
        return list(self._drawn[1].values())

    def row(self, choices: Choices) -> dict[str, Any]:
        return self._space.row(choices)

    def _own(self, row: Mapping[str, Any]) -> Choices:
        return {name: row[name] for name in self.names if name in row}

    def placed(self, settings: Settings) -> Settings:
        """The settings, with what they need to know of the space."""
        own = {"carried": self._carried, "retired": self._retired, "edges": self.encoding.edges()}
        settings = replace(settings, **own)  # type: ignore[arg-type]
        if not self.endless:
            return replace(settings, of_space="whole")
        axes, points = self.coordinates.axes, self.coordinates.of(self.points).ravel()
        spends = not self.share_stated
        return replace(settings, of_space="sample", axes=axes, points=points, spends_budget=spends)

    def _new(self, points: Floats) -> tuple[Floats, dict[Hashable, Choices]]:
        """Those that are not yet in the pool, and their members."""
        members, fresh = self.encoding.decode(points), dict[Hashable, int]()
        for at, key in enumerate(map(exact_key, members)):
            if key not in self._arms:
                fresh.setdefault(key, at)
        return points[list(fresh.values())], {key: members[at] for key, at in fresh.items()}

    def _register(self, members: Sequence[Choices], start: int) -> None:
        for arm, choices in enumerate(members, start):
            self._arms.setdefault(exact_key(choices), arm)

    def _pool(self, points: Floats, members: Sequence[Choices], outside: Rows) -> Pool:
        """The forecast reads each choice under its joined name, and the numbers that `row` adds.
        Arms `outside` the space keep their rows, as `row` may not know their choices."""
        rows = [outside.get(at) or self._space.row(own) for at, own in enumerate(members)]
        usual = next((row for at, row in enumerate(rows) if at not in outside), {})
        for at in outside:
            rows[at] = {name: v for name, v in usual.items() if name not in self.names} | rows[at]
        pool = Pool(rows, self._given["capacity"])
        cells = zip(self.encoding.cells(points).items(), self.encoding.ordered, strict=True)
        columns = [
            pl.Series(name, own, nan_to_null=True).cast(pl.Float64 if ordered else pl.String)
            for (name, own), ordered in cells
        ]
        added = [n for n in usual if isinstance(n, str) and n not in self._space.choices]
        columns += [
            pl.Series(name, [row.get(name) for row in rows], pl.Float64, strict=False)
            for name in added
            if isinstance(usual[name], int | float) and name not in self.encoding.places
        ]
        pool.described = pl.DataFrame(columns)
        return pool

    def as_stored(self, stored: StoredSetup | None, early: bool) -> Pool:
        """The first pool, for a journal that began like this. An `early` one, of format 2, may lack
        some members of a space that is searched whole: those join in `attach`."""
        table = stored.table if stored and isinstance(stored.table, list) else []
        carried = {arm: table[arm] for arm in (stored and stored.settings.carried) or ()}
        first = self.around(carried) or self.around({})
        assert first is not None
        rows: Any = first.table
        if not early or self.endless or len(table) >= len(rows):
            return first
        known = set(map(loose_key, table))
        kept = np.array([loose_key(row) in known for row in rows])
        if not same_rows(table, [row for row, own in zip(rows, kept, strict=True) if own]):
            return first
        self._lacking = self.points[~kept]
        return self._begin(self.points[kept], list(compress(self.sampled(), kept)), {})

    def attach(self, search: Search) -> None:
        """Call it once the search is made. A journal holds rows as text, so they are made again."""
        self.first.described, search._expected = None, []
        rows: Any = search.pool.table
        while (start := len(self.points)) < len(rows):
            if not (noted := search.notes.facts.get(f"points {start}")):
                raise ValueError("this journal has arms that its space did not give")
            points = np.array(noted, np.float64)
            members = list(map(self._member, points, rows[start : start + len(points)]))
            rows[start : start + len(points)] = list(map(self._space.row, members))
            self._register(members, start)
            self.points = np.concatenate([self.points, points])
        if self.endless and not search.settings.axes:
            search.take_domain(self.placed(search.settings))
        self.add_points(search, self._lacking)

    def _member(self, point: Floats, row: Mapping[str, Any]) -> Choices:
        """The space's own objects, with the numbers of a row that may have been text."""
        own = self._own(row)
        if not self.encoding.holds(own):
            return own
        return dict(_with_numbers(self.encoding.decode(np.nan_to_num(point)[None])[0], own))

    def add_points(self, search: Search, points: Floats) -> int:
        """Adds those that are new, and returns their number."""
        points, members = self._new(points)
        self._add(search, points, list(members.values()))
        return len(members)

    def add_rows(self, search: Search, rows: Sequence[Mapping[str, Any]]) -> list[int]:
        """The arm of each of these settings, which joins if there is none. It may lie outside."""
        points = np.array(list(map(self.encoding.nearest, rows)))
        members, fresh = list(map(self._member, points, rows)), dict[Hashable, int]()
        for at, choices in enumerate(members):
            if lacking := [name for name in self._space.choices if name not in choices]:
                raise ValueError(f"the settings {dict(rows[at])} lack {lacking[0]!r}")
            if (key := exact_key(choices)) not in self._arms:
                fresh.setdefault(key, at)
        self._add(search, points[list(fresh.values())], [members[at] for at in fresh.values()])
        return [self._arms[exact_key(choices)] for choices in members]

    def _add(self, search: Search, points: Floats, members: Sequence[Choices]) -> None:
        if not members:
            return
        start = len(self.points)
        batch = batch_of(self._pool(points, members, {}), search.first, self._given)
        batch.columns.update(
            {"points": self.coordinates.of(points).ravel()} if self.endless else {}
        )
        # The points go first, so that no crash leaves arms without them.
        search.note(
            {f"points {start}": [[None if x != x else x for x in own] for own in points.tolist()]}
        )
        search.add(batch)
        self._register(members, start)
        self.points = np.concatenate([self.points, points])


def _with_numbers(decoded: Any, given: Any) -> Any:
    """A number may change in its last digit on the way to a point and back."""
    if isinstance(decoded, dict) and isinstance(given, Mapping):
        known = {str(name): own for name, own in given.items()}
        return {name: _with_numbers(own, known.get(str(name))) for name, own in decoded.items()}
    if type(decoded) in (list, tuple) and isinstance(given, list | tuple):
        return type(decoded)(map(_with_numbers, decoded, given))
    return float(given) if type(decoded) is float and isinstance(given, int | float) else decoded
