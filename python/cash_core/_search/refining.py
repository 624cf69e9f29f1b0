"""Points near the best arms of a space, which join its pool as the search goes on."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from .._engine import NO_RUNG, STATUSES
from .._spec.arguments import Floats
from .._spec.neighbours import ELITE, neighbours
from .._spec.settings import Settings
from .._spec.surface import Surface
from .search import Search
from .space_pool import SpacePool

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
    def __init__(self, pool: SpacePool) -> None:
        self._pool, self._stops = pool, pool.share_stated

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
        pool = self._pool
        rng = np.random.default_rng([settings.seed, len(pool.points), in_vain])
        arms, plain = engine.arms(), settings.top_k == 1 and not settings.metrics
        done = engine.done
        search.note(refined)
        if not (plain and pool.add_points(search, self._proposals(arms, settings, rng))) or done:
            elite = np.nan_to_num(pool.points[_elite(arms, summary["answer"], sign, rng)])
            pool.add_points(search, neighbours(pool.encoding, elite, _NEIGHBOURS, rng))

    def _proposals(
        self, arms: dict[str, Any], settings: Settings, rng: np.random.Generator
    ) -> Floats:
        failed, rungs = np.isin(arms["status"], _OUT), np.array(settings.fidelities)
        tried = np.flatnonzero((arms["rung"] != NO_RUNG) | failed)
        scores = np.where(failed, np.nan, arms["score"] * (-1 if settings.minimize else 1))[tried]
        done = rungs[arms["rung"][tried].clip(max=len(rungs) - 1)] / rungs[-1]
        surface = Surface(
            self._pool.encoding, np.nan_to_num(self._pool.points[tried]), scores, done
        )
        return surface.proposals(_PROPOSALS, 0, rng)


def _elite(arms: dict[str, Any], answer: list[int], sign: int, rng: np.random.Generator) -> Any:
    """The arms that ended best or are expected to, the best first. A front's members take turns."""
    final = sign * np.where(np.isnan(arms["forecast"]), arms["score"], arms["forecast"])
    tried = np.flatnonzero((arms["rung"] != NO_RUNG) & ~np.isin(arms["status"], _OUT))
    order = tried[np.argsort(-final[tried], kind="stable")].tolist()
    first = rng.permutation(answer).tolist() if len(answer) > 1 else []
    return list(dict.fromkeys([*first, *order]))[:ELITE]
