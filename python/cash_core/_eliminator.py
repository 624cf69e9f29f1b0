"""One search: ask for jobs, tell their scores, read the result."""

from __future__ import annotations

import sys
import threading
import uuid
from collections.abc import Mapping
from typing import Any, Literal

from numpy.typing import ArrayLike

from ._arguments import flag, floats, indices, integer
from ._engine import Engine
from ._envelopes import Envelope
from ._jobs import AnyJobs, Jobs, Origin, job_ids
from ._notes import Notes, read_metrics
from ._pool import Pool
from ._result import Result
from ._settings import read_settings


class Eliminator:
    """Finds an arm within `epsilon` of the best, with probability 1 − `delta`, at little cost.

    Args:
        pool: Each arm's capacity, or a table (Polars, pandas, list of dicts) with a row per arm.
        fidelities: The rungs, rising: epochs, steps or tokens. The last is full training.
        epsilon: How far behind the best the answer may be, in the unit of the score.
        capacity: For a table, the column that holds capacity, such as parameters or FLOPs.
        delta: The chance allowed for a wrong certificate.
        sigma: Noise between seeds: 0 (one run is the truth), a number, one per rung, or "estimate".
        monotone: True, or the fidelity from which training never makes the mean score worse.
        shared_seeds: Whether repeat n has the same `random_seed` for every arm.
        envelope: `Learned()`, the default, or `PowerLaw(g, alpha)`.
        unit_cost: The cost of one unit of fidelity: a number, one per arm, a column, or
            "measured". None means 1 until a cost is told, and measured from then on.
        budget: A cap on the cost of all jobs issued, those still out included.
        max_seeds: A cap on the seeds of any one arm.
        direction: "maximize" or "minimize".
        resume: Whether a job may start from the checkpoint of a lower rung.
        seed: Fixes every random choice.

    Calls from several threads are safe, and a call that raises has changed nothing.

    >>> import numpy as np
    >>> size = np.linspace(0.1, 1, 500)
    >>> el = Eliminator(size, fidelities=[1, 3, 9, 27], epsilon=0.001)
    >>> while not el.done:
    ...     jobs = el.ask(16)
    ...     el.tell(jobs, size[jobs.arm] * (1 - 0.5 / jobs.fidelity))
    >>> el.result().best, el.result().certified
    (499, True)
    """

    def __init__(
        self,
        pool: Any,
        *,
        fidelities: ArrayLike,
        epsilon: float,
        capacity: str | None = None,
        delta: float = 0.05,
        sigma: ArrayLike | Literal["estimate"] = 0.0,
        monotone: bool | float = False,
        shared_seeds: bool = False,
        envelope: Envelope | None = None,
        unit_cost: ArrayLike | str | None = None,
        budget: float | None = None,
        max_seeds: int | None = None,
        direction: Literal["maximize", "minimize"] = "maximize",
        resume: bool = True,
        seed: int = 0,
    ) -> None:
        given = dict(locals())
        self._pool = Pool(pool, capacity)
        self._settings = read_settings(self._pool, given)
        self._engine = Engine(self._settings)
        self._origin = Origin(uuid.uuid4().hex, self._pool, self._settings.whole_fidelities)
        self._notes = Notes()
        self._lock = threading.RLock()

    @property
    def done(self) -> bool:
        """Whether the search has stopped. `result().stop_reason` says why."""
        with self._lock:
            return self._engine.done

    def ask(self, n: int = 1) -> Jobs:
        """At most `n` jobs: fewer when more would be waste; none only while jobs are out, or once
        the search is done."""
        if type(n) is not int or not 0 < n <= sys.maxsize:
            n = min(integer("n", n, 0), sys.maxsize)
        with self._lock:
            return Jobs(self._origin, self._engine.ask(n))

    def tell(
        self,
        jobs: AnyJobs,
        scores: Any,
        *,
        cost: ArrayLike | None = None,
        metrics: Mapping[str, ArrayLike] | None = None,
    ) -> None:
        """Reports the scores of jobs, in any order and grouping. All apply, or none.

        NaN, an infinity or None fails the arm. Telling a job again with the same score does
        nothing; with another score it is an error. `cost` is what each job really cost, and
        `metrics` are kept as further columns of the log.
        """
        ids = job_ids(jobs, self._origin.search)
        scores = floats("scores", scores)
        costs = None if cost is None else floats("cost", cost)
        columns = None if metrics is None else read_metrics(metrics, len(ids))
        with self._lock:
            self._engine.tell(ids, scores, costs)
            if columns:
                self._notes.metrics.append((ids.copy(), columns))

    def fail(self, jobs: AnyJobs, reason: object = "failed", retry: bool = True) -> None:
        """Gives up on jobs. With `retry` the work goes out again under new ids, and the first
        result to arrive counts. Without it, the arms fail."""
        ids, retry = job_ids(jobs, self._origin.search), flag("retry", retry)
        with self._lock:
            self._engine.fail(ids, retry)
            self._notes.reasons.append((ids.copy(), str(reason)))

    def forget(self, arms: ArrayLike) -> None:
        """Says that these arms' checkpoints are gone, so that their next jobs start at 0."""
        rows = indices("arms", arms)
        with self._lock:
            self._engine.forget(rows)

    def result(self) -> Result:
        """The answer as it stands. It may be read at any time."""
        with self._lock:
            return Result(self._engine.snapshot(), self._pool, self._settings, self._notes)
