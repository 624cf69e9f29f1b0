"""The one accounting of cost that every method goes through, and what is noted along the way."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.stats import rankdata

from .._spec.arguments import Floats, Integers
from ._tabulated import ROUNDING
from ._tasks import Task, quarters

# The shares of training all at which a method's progress is noted.
SHARES = np.geomspace(1e-3, 2.0, 34)
TOP = 10


class Meter:
    """Trains for a method, and charges it. A seed resumes from the point where it last stopped."""

    def __init__(self, task: Task, traced: bool = False) -> None:
        self.task, self.resume, self.scores = task, task.resume, task.scores
        self.certified = False
        self.held: int | None = None
        self.spent = 0.0
        self._traced = traced
        self._full, self._best = task.full_cost, float(np.nanmax(task.values))
        self._fidelity = np.array([*task.grid, 0.0])
        self._by_arm = np.zeros(len(task))
        self.reached = np.full(len(task), -1)
        self._score = np.full(len(task), -np.inf)
        self._later_seeds: dict[tuple[int, int], int] = {}
        self._first_good: float | None = None
        self._trace: list[tuple[float, float, float]] = []

    def train(self, arm: ArrayLike, point: ArrayLike, seed: ArrayLike = 0) -> Floats:
        """The scores of these arms at these points of the grid."""
        arms, points, seeds = np.broadcast_arrays(np.atleast_1d(arm), point, seed)
        starts = self._starts(arms, points, seeds)
        costs = self.task.unit_cost[arms] * (self._fidelity[points] - self._fidelity[starts])
        self._note_until(self.spent + float(costs.sum()))
        self.spent += float(costs.sum())
        np.add.at(self._by_arm, arms, costs)
        scores = self.scores(arms, seeds, points)
        news = (seeds == 0) | (points > self.reached[arms])
        self.reached[arms[news]] = points[news]
        self._score[arms[news]] = np.nan_to_num(scores[news], nan=-np.inf)
        return scores

    def climb(self, arm: int, point: int) -> float:
        """`train` and `hold_furthest` for seed 0 of one arm, without the cost of arrays."""
        span = self._fidelity[point] - self._fidelity[self.reached[arm] if self.resume else -1]
        cost = float(self.task.unit_cost[arm] * span)
        self._note_until(self.spent + cost)
        self.spent += cost
        self._by_arm[arm] += cost
        score = float(self.scores(*np.array([[arm], [0], [point]]))[0])
        self.reached[arm], self._score[arm] = point, score if math.isfinite(score) else -math.inf
        held = arm if self.held is None else self.held
        if math.isfinite(score) and (point, score) >= (self.reached[held], self._score[held]):
            self.hold(arm)
        return score

    def _starts(self, arms: Integers, points: Integers, seeds: Integers) -> Integers:
        starts = np.where(seeds == 0, self.reached[arms], -1)
        for at in np.flatnonzero(seeds).tolist():
            run = (int(arms[at]), int(seeds[at]))
            starts[at], self._later_seeds[run] = self._later_seeds.get(run, -1), int(points[at])
        return np.where(self.resume & (starts < points), starts, -1)

    def hold(self, arm: int | None) -> None:
        """Says which arm the method would return if it were stopped now."""
        self.held = arm
        if self._first_good is None and self.regret() <= self.task.epsilon * ROUNDING:
            self._first_good = self.spent

    def hold_furthest(self, arms: ArrayLike) -> None:
        """The pruners' answer: the best score at the highest point, the arm held included."""
        rows = np.append(arms, [] if self.held is None else self.held).astype(np.int64)
        rows = rows[np.isfinite(self._score[rows])]
        if len(rows):
            self.hold(int(rows[np.lexsort((self._score[rows], self.reached[rows]))[-1]]))

    def regret(self) -> float:
        value = np.nan if self.held is None else self.task.values[self.held]
        return np.inf if np.isnan(value) else float(self._best - value)

    def _note_until(self, spent: float) -> None:
        if self._traced and (due := SHARES.searchsorted(spent / self._full) - len(self._trace)) > 0:
            self._trace += [(self.regret(), *self._agreement())] * int(due)

    def _agreement(self) -> tuple[float, float]:
        """Spearman's ρ and the overlap of the top arms, between the truth and the ranking by how
        far each arm got and then by its score there."""
        ours = rankdata(self.reached * len(self.task) + rankdata(self._score))
        true = rankdata(np.nan_to_num(self.task.values, nan=-np.inf))
        if np.ptp(ours) == 0 or np.ptp(true) == 0:
            return 0.0, 0.0
        top = min(TOP, len(ours))
        overlap = np.intersect1d(np.argsort(ours)[-top:], np.argsort(true)[-top:])
        return float(np.corrcoef(ours, true)[0, 1]), len(overlap) / top

    def row(self) -> dict[str, Any]:
        """The outcome. Costs are shares of training every arm once."""
        self._note_until(np.inf)
        capacity = self.task.signals["capacity"]
        spend = np.bincount(quarters(capacity), self._by_arm, 4) / self.spent
        first_good = self._full if self._first_good is None else self._first_good
        traces = np.reshape(self._trace, (-1, 3)).T.tolist()
        return {
            "cost": self.spent / self._full,
            "first_good": first_good / self._full,
            "certified": self.certified,
            "regret": self.regret(),
            "wrong": self.regret() > self.task.epsilon * ROUNDING,
            "epsilon": self.task.epsilon,
            "spend_by_quarter": spend.tolist() if np.ptp(capacity) else [],
            **dict(zip(("regret_at", "spearman_at", "overlap_at"), traces, strict=True)),
        }
