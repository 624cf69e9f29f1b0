"""A space as a pool: a uniform sample of it, and the points near its best arms that join later.

The claim about the space rests on the sample alone. Later arms can only raise the leader.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np
import polars as pl

from .._engine import NO_RUNG, SAMPLE_SHARE, STATUSES
from .._spec.arguments import Floats, integer, number
from .._spec.batches import read_batch
from .._spec.neighbours import ELITE, neighbours
from .._spec.pool import Pool
from .._spec.settings import Settings
from .._spec.space import Space
from .._spec.surface import Surface
from .search import Search

_WITHIN_TOP = 0.001
# Points join when the spend has grown by this part, and by this many trainings.
_GROWTH, _AFTER = 0.04, 0.5
# They are a few proposals for the one best arm, or else many steps from the best arms.
_PROPOSALS, _NEIGHBOURS = 3, 60
# Under a budget, none join for this many trainings at its start, or at its end.
_FIRST, _LAST = 1.5, 1.0
# With no budget, none join once the risk is this low, or the spend has grown this many times since
# the best score last rose by epsilon.
_NEARLY_SURE, _STALLED = 0.25, 1.5
# A search with budget left ends when this many batches in a row gave it nothing to train.
_MOST_IN_VAIN = 5
_OUT = [STATUSES.index(status) for status in ("failed", "excluded")]


class Refiner:
    def __init__(self, space: Space, given: dict[str, Any]) -> None:
        """It completes the arguments that were `given` to the search."""
        self._space, self._given, self._stops = space, given, given["within_top"] is not None
        share = number("within_top", given["within_top"]) if self._stops else _WITHIN_TOP
        delta, self._seed = number("delta", given["delta"]), integer("seed", given["seed"], 0)
        if not (0 < share < 1 and 0 < delta < 1):
            raise ValueError(f"within_top and delta must lie between 0 and 1, got {share}, {delta}")
        count = math.ceil(math.log(SAMPLE_SHARE * delta) / math.log1p(-share))
        self._known: set[str] = set()
        self._points = np.empty((0, len(space._places)))
        # A space that is hardly larger than the sample is searched whole.
        self.endless = space.size > 2 * count
        given["within_top"] = share if self.endless else None
        drawn = space._draw(count, np.random.default_rng(self._seed)) if self.endless else None
        points = np.array(list(map(space._point, space._all()))) if drawn is None else drawn
        self.first = self._pool(self._new(points))

    def _new(self, points: Floats) -> list[tuple[dict[str, Any], dict[str, float]]]:
        """Takes in those that are not yet in the pool."""
        fresh, kept = [], []
        for at, (choices, cells) in enumerate(map(self._space._read, points)):
            if (key := repr(cells)) not in self._known:
                self._known.add(key)
                fresh.append((choices, cells))
                kept.append(at)
        self._points = np.concatenate([self._points, points[kept]])
        return fresh

    def _pool(self, members: list[tuple[dict[str, Any], dict[str, float]]]) -> Pool:
        """The forecast reads each choice under its joined name, and the numbers that `row` adds."""
        space, rows = self._space, [self._space.row(choices) for choices, _ in members]
        pool = Pool(rows, self._given["capacity"])
        columns = [
            pl.Series(name, [cells.get(name) for _, cells in members], pl.Float64)
            for name in space._places
        ]
        ordered = zip(columns, space._ordered, strict=True)
        columns = [cells if own else cells.cast(pl.String) for cells, own in ordered]
        added = [name for name in rows[0] if isinstance(name, str) and name not in space.choices]
        columns += [
            pl.Series(name, [row.get(name) for row in rows], pl.Float64, strict=False)
            for name in added
            if isinstance(rows[0][name], int | float)
        ]
        pool.described = pl.DataFrame(columns)
        return pool

    def attach(self, search: Search) -> None:
        """Call it once the search is made. A journal holds rows as text, so they are made again."""
        self.first.described, search._expected = None, []
        rows: Any = search.pool.table
        while points := search.notes.facts.get(f"points {len(self._points)}"):
            if len(self._points) >= len(rows):
                break
            start, members = len(self._points), self._new(np.array(points))
            rows[start : start + len(members)] = [self._space.row(own) for own, _ in members]
        if self.endless and len(self._points) != len(rows):
            raise ValueError("this journal has arms that its space did not give")

    def step(self, search: Search) -> None:
        """Adds arms if that is due. It goes by the journal alone, so a search goes on alike."""
        engine, settings, facts = search.engine, search.settings, search.notes.facts
        spent, training, budget = *engine.spend(), settings.budget
        last, in_vain, best, rose = facts.get("refined", (0.0, 0, None, 0.0))
        spends = budget is not None and not self._stops
        if engine.done and not (spends and in_vain < _MOST_IN_VAIN):
            return
        due = spent >= max(last * (1 + _GROWTH), last + _AFTER * training, _FIRST * training)
        if not spent or not (due or engine.done) or (budget or math.inf) - spent < _LAST * training:
            return
        summary, sign = engine.summary(), -1 if settings.minimize else 1
        if summary["best"] is None:
            return
        score, rung, _ = summary["best_row"]
        if rung + 1 == len(settings.fidelities) and (
            best is None or sign * score > best + settings.epsilon
        ):
            best, rose = sign * score, spent
        refined = {"refined": (spent, in_vain + 1 if spent == last else 0, best, rose)}
        if not spends and (
            summary["risk"] < _NEARLY_SURE or (best is not None and spent > _STALLED * rose)
        ):
            search.note(refined)
            return
        start, rng = (
            len(self._points),
            np.random.default_rng([self._seed, len(self._points), in_vain]),
        )
        arms, plain = engine.arms(), settings.top_k == 1 and not settings.metrics
        members = self._new(self._proposals(arms, settings, rng)) if plain else []
        if not members or engine.done:
            elite = self._points[_elite(arms, summary["answer"], sign, rng)]
            members += self._new(neighbours(self._space, elite, _NEIGHBOURS, rng))
        try:
            # The points go first, so that no crash leaves arms without them.
            search.note(refined | {f"points {start}": self._points[start:].tolist()})
            if members:
                none = dict.fromkeys(("g", "unit_cost", "prior"))
                search.add(read_batch(self._pool(members), search.first, self._given, none))
        except BaseException:
            self._points = self._points[:start]
            self._known -= {repr(cells) for _, cells in members}
            raise

    def _proposals(
        self, arms: dict[str, Any], settings: Settings, rng: np.random.Generator
    ) -> Floats:
        failed, rungs = np.isin(arms["status"], _OUT), np.array(settings.fidelities)
        tried = np.flatnonzero((arms["rung"] != NO_RUNG) | failed)
        scores = np.where(failed, np.nan, arms["score"] * (-1 if settings.minimize else 1))[tried]
        done = rungs[arms["rung"][tried].clip(max=len(rungs) - 1)] / rungs[-1]
        surface = Surface(self._space, self._points[tried], scores, done)
        return surface.proposals(_PROPOSALS, 0, rng)


def _elite(arms: dict[str, Any], answer: list[int], sign: int, rng: np.random.Generator) -> Any:
    """The arms that ended best or are expected to, the best first. A front's members take turns."""
    final = sign * np.where(np.isnan(arms["forecast"]), arms["score"], arms["forecast"])
    tried = np.flatnonzero((arms["rung"] != NO_RUNG) & ~np.isin(arms["status"], _OUT))
    order = tried[np.argsort(-final[tried], kind="stable")].tolist()
    first = rng.permutation(answer).tolist() if len(answer) > 1 else []
    return list(dict.fromkeys([*first, *order]))[:ELITE]
