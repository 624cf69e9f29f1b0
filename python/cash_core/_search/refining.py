"""The points that join a space's pool as the search goes on. For the one best arm the engine
proposes them. For a wider question they are steps from the best arms, among which the forecast
chooses."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from .._engine import NO_RUNG, STATUSES
from .neighbours import ELITE, neighbours
from .search import Search
from .space_pool import SpacePool

# Points join when the spend has grown by this part, and by this many trainings.
_GROWTH, _AFTER = 0.04, 0.5
_NEIGHBOURS = 60
# Under a budget, none join for this many trainings at its start, or at its end.
_FIRST, _LAST = 1.5, 1.0
# With no budget, none join once the risk is this low, or the spend has grown this many times since
# the best score last rose by epsilon.
_NEARLY_SURE, _STALLED = 0.25, 1.5
# A search with budget left ends when this many batches in a row gave it nothing to train.
_MOST_IN_VAIN = 5
_OUT = [STATUSES.index(status) for status in ("failed", "excluded")]


class Refiner:
    def __init__(self, pool: SpacePool) -> None:
        self._pool, self._stops = pool, pool.share_stated

    def propose(self, search: Search) -> None:
        """Adds the point that the engine would train before any arm that it has."""
        if (proposal := search.engine.proposal()) is not None:
            self._pool.add_points(search, self._pool.coordinates.points(np.array([proposal])))

    def step(self, search: Search) -> None:
        """Adds steps from the best arms if that is due. It goes by the journal alone, so a search
        goes on alike."""
        engine, settings, facts = search.engine, search.settings, search.notes.facts
        if settings.top_k == 1 and not settings.metrics and settings.basis == "learned":
            return
        spent, training, budget = *engine.spend(), settings.budget
        last, in_vain, best, rose = facts.get("refined", (0.0, 0, None, 0.0))
        spends = (budget is not None or engine.deadline_binds is not None) and not self._stops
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
        pool = self._pool
        rng = np.random.default_rng([settings.seed, len(pool.points), in_vain])
        search.note(refined)
        elite = np.nan_to_num(pool.points[_elite(engine.arms(), summary["answer"], sign, rng)])
        pool.add_points(search, neighbours(pool.encoding, elite, _NEIGHBOURS, rng))


def _elite(arms: dict[str, Any], answer: list[int], sign: int, rng: np.random.Generator) -> Any:
    """The arms that ended best or are expected to, the best first. A front's members take turns."""
    final = sign * np.where(np.isnan(arms["forecast"]), arms["score"], arms["forecast"])
    tried = np.flatnonzero((arms["rung"] != NO_RUNG) & ~np.isin(arms["status"], _OUT))
    order = tried[np.argsort(-final[tried], kind="stable")].tolist()
    first = rng.permutation(answer).tolist() if len(answer) > 1 else []
    return list(dict.fromkeys([*first, *order]))[:ELITE]
