"""Serves a search's jobs by cross-validation."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from sklearn.exceptions import FitFailedWarning
from sklearn.utils.parallel import Parallel, delayed

from .._eliminator import Eliminator
from ._folds import SAMPLES, Fitted, Folds

_BATCH = 4
# The most candidates whose fitted models are kept for a warm start.
_MOST_KEPT = 128


class Evaluation(NamedTuple):
    arm: int
    rung: int
    amount: int
    folds: list[Fitted]

    @property
    def score(self) -> float:
        return float(np.mean([fit.test_score for fit in self.folds]))

    @property
    def error(self) -> Exception | None:
        return next((fit.error for fit in self.folds if fit.error), None)


@dataclass
class Race:
    folds: Folds
    candidates: list[Any]
    rungs: list[int]
    parallel: Parallel
    # Whether a fit's error ends the search.
    strict: bool
    # Called with each evaluation.
    notify: Callable[[], object]
    _warm: dict[int, list[Any]] = field(default_factory=dict)

    def run(self, search: Eliminator) -> list[Evaluation]:
        done: list[Evaluation] = []
        while not search.done:
            jobs = search.ask(max(_BATCH, len(self.candidates) - len(done)))
            work = list(zip(jobs.arm.tolist(), jobs.rung.tolist(), strict=True))
            for job, tried in zip(jobs, self._evaluate(work), strict=True):
                one = self._with_enough_samples(tried)
                self._raise_or_warn(one)
                search.tell(job, one.score)
                self.notify()
                models = [fit.model for fit in one.folds]
                of_use = models[0] is not None and one.amount < self.rungs[-1]
                if of_use and len(self._warm) < _MOST_KEPT:
                    self._warm[one.arm] = models
                else:
                    search.forget([one.arm])
                done.append(one._replace(folds=[fit._replace(model=None) for fit in one.folds]))
        return done

    def _evaluate(self, work: list[tuple[int, int]]) -> list[Evaluation]:
        splits = self.folds.splits
        calls = (
            delayed(self.folds.fit)(fold, self.candidates[arm], self.rungs[rung], model)
            for arm, rung in work
            for fold, model in enumerate(self._warm.pop(arm, [None] * len(splits)))
        )
        fits = iter(self.parallel(calls))
        return [
            Evaluation(arm, rung, self.rungs[rung], [next(fits) for _ in splits])
            for arm, rung in work
        ]

    def _with_enough_samples(self, one: Evaluation) -> Evaluation:
        """A sample can be too small for a sound candidate, which then gets a larger one."""
        by_samples = self.folds.resource == SAMPLES
        while by_samples and not np.isfinite(one.score) and one.amount < self.rungs[-1]:
            (one,) = self._evaluate([(one.arm, one.rung + 1)])
        return one

    def _raise_or_warn(self, one: Evaluation) -> None:
        if one.error is None:
            return
        if self.strict:
            raise one.error
        message = f"The candidate {self.candidates[one.arm]} failed: {one.error!r}"
        warnings.warn(message, FitFailedWarning, stacklevel=5)
