"""Serves a search's jobs by cross-validation."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from joblib import effective_n_jobs
from sklearn.exceptions import FitFailedWarning
from sklearn.utils.parallel import Parallel, delayed

from .._eliminator import Eliminator
from .._spec.ladder import ladder
from ._folds import SAMPLES, Fitted, Folds

_JOBS_PER_WORKER, _FOLD_FACTOR = 2, 2
# The most candidates whose fitted models are kept for a warm start.
_MOST_KEPT = 128


class Rung(NamedTuple):
    """An amount of the resource, on the first few folds."""

    amount: int
    folds: int


def rungs_of(amounts: list[int], folds: int) -> list[Rung]:
    """The resource grows on one fold, which all candidates share. Then the other folds join."""
    counts = ladder(1, folds, _FOLD_FACTOR)[1:] if folds > 1 else []
    return [Rung(own, 1) for own in amounts] + [Rung(amounts[-1], int(own)) for own in counts]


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
    rungs: list[Rung]
    parallel: Parallel
    # Whether a fit's error ends the search.
    strict: bool
    # Called with each evaluation.
    notify: Callable[[], object]
    # By arm: its model of the first fold, and its fits with all of the resource.
    _warm: dict[int, Any] = field(default_factory=dict)
    _whole: dict[int, list[Fitted]] = field(default_factory=dict)

    def run(self, search: Eliminator) -> list[Evaluation]:
        done: list[Evaluation] = []
        workers = effective_n_jobs(self.parallel.n_jobs)
        while not search.done:
            jobs = search.ask(_JOBS_PER_WORKER * workers if workers > 1 else 1)
            work = list(zip(jobs.arm.tolist(), jobs.rung.tolist(), strict=True))
            for job, tried in zip(jobs, self._evaluate(work), strict=True):
                one = self._with_enough_samples(tried)
                self._raise_or_warn(one)
                search.tell(job, one.score)
                self.notify()
                done.append(one._replace(folds=[fit._replace(model=None) for fit in one.folds]))
                if one.amount == self.rungs[-1].amount:
                    self._whole[one.arm] = done[-1].folds
                elif one.folds[0].model is not None and len(self._warm) < _MOST_KEPT:
                    self._warm[one.arm] = one.folds[0].model
                else:
                    search.forget([one.arm])
        return done

    def _evaluate(self, work: list[tuple[int, int]]) -> list[Evaluation]:
        plans = [(arm, at, *self.rungs[at], self._whole.get(arm, [])) for arm, at in work]
        calls = (
            delayed(self.folds.fit)(fold, self.candidates[arm], amount, self._warm.pop(arm, None))
            for arm, _, amount, count, known in plans
            for fold in range(len(known), count)
        )
        fits = iter(self.parallel(calls))
        return [
            Evaluation(arm, at, amount, known + [next(fits) for _ in range(len(known), count)])
            for arm, at, amount, count, known in plans
        ]

    def _with_enough_samples(self, one: Evaluation) -> Evaluation:
        """A sample can be too small for a sound candidate, which then gets a larger one."""
        by_samples = self.folds.resource == SAMPLES
        while by_samples and not np.isfinite(one.score) and one.amount < self.rungs[-1].amount:
            (one,) = self._evaluate([(one.arm, one.rung + 1)])
        return one

    def _raise_or_warn(self, one: Evaluation) -> None:
        if one.error is None:
            return
        if self.strict:
            raise one.error
        message = f"The candidate {self.candidates[one.arm]} failed: {one.error!r}"
        warnings.warn(message, FitFailedWarning, stacklevel=5)
