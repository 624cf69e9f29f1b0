"""The arguments of a search, and the calls that run an oracle on it."""

from __future__ import annotations

import os
import zlib
from collections.abc import Callable, Mapping, Sequence
from datetime import timedelta
from typing import Any, Literal

import polars as pl
from numpy.typing import ArrayLike

from ._journal.file import ChangedError
from ._journal.loading import is_early
from ._results.result import Result
from ._search.ask_tell import AskTell
from ._search.baselines import listed
from ._spec.arguments import flag, integer, number
from ._spec.envelopes import Envelope, PowerLaw
from ._spec.errors import Argument
from ._spec.goals import Measured
from ._spec.jobs import Job
from ._spec.rounds import Rounds
from ._spec.rungs import Rungs
from .checkpoints import CheckpointStore

_NO_SETTINGS = ("self", "pool", "__class__")


class Eliminator(AskTell):
    """Finds an arm within `epsilon` of the best at little cost, and stops at a risk of `delta`.

    Args:
        pool: A `Space`; a table (Polars, pandas, list of dicts) with a row per arm, 10^8 at most;
            or each arm's capacity. A space is sampled, and refined near its best arms.
        fidelities: The length of a full training, in epochs, steps or tokens. Or up to 255 rising
            rungs that end there; or `Rungs(...)`, for several dimensions. Integers stay integers.
        epsilon: How far behind the best the answer may be, in the unit of the score. It may be 0
            only without noise. With a budget or a deadline it may be left out.
        capacity: For a table, the column that holds capacity, such as parameters or FLOPs; or
            several, for a fitted mix of them. The default envelope needs none.
        features: The columns that its forecast reads, beside capacity. By default all numbers,
            booleans and short lists of choices, but no names or ids.
        within_top: The share of the pool that may end more than `epsilon` better than the answer.
            With one, such as 0.001, the cost does not grow with the pool. For a space it is 0.001
            unless given; with a budget, the search of a space stops early only if it is given.
        top_k: Find this many of the best arms, for `result.top`.
        pareto: Find the trade-off between the score and these metrics, for `result.front`.
        smallest: Find the arm that is lowest on this metric, among those within `epsilon`.
        constraints: Upper limits on metrics. A metric is a column of the pool, or else jobs at the
            first rung measure it.
        metrics: `Measured(sigma, tolerance)` for each metric that is measured with noise.
        prior: A column, or a value per arm, that is higher for arms to try first.
        like: Earlier searches that guide this one, and never count as its scores: results,
            journals, Optuna studies or logs. A journal keeps what it needs of them.
        baseline: Settings, or a list of them, that are trained to the end first. They may lie
            outside the pool or the ranges. The answer is no worse, and the result gives the gain.
        summary: An arm's value: its "last" score; its "best" score; or the "mean" of its scores on
            folds or examples, which `fidelities` then counts and `job.order` lists.
        delta: The chance allowed for a wrong certificate.
        sigma: Noise between seeds: 0 (one run is the truth), a number, one per rung, or "estimate".
            If it is not given, one run counts, and `run` measures the noise before it ends.
        monotone: True, or the fidelity from which training never makes the mean score worse. The
            winner may then be unfinished.
        shared_seeds: Whether repeat n has the same `random_seed` for every arm.
        envelope: `Learned()`, the default; `Calibrated()`, `PowerLaw(g, alpha)`,
            `Heuristic(scale)`, `Bounded(low, high)`, or the `FittedEnvelope` of an earlier search.
        target: A fidelity beyond the top rung, or `math.inf`, whose score is an arm's value. It
            needs a power law, and makes `Calibrated()` the default.
        policy: "best_first", or the reference method: "rounds", or `Rounds(...)`.
        unit_cost: The cost of one unit of fidelity: a number, one per arm, a column, or
            "measured". None means 1 until a cost is told, and measured from then on.
        budget: A cap on the cost of all jobs issued, those still out included. `run` refuses one
            below a full training.
        max_seeds: A cap on the seeds of any one arm.
        direction: "maximize" or "minimize". If it is not given, scores are maximised; but the
            search stops and asks if they are named like a loss, or if training lowers them.
        resume: Whether a job may start from the checkpoint of a lower rung. If not, each job is
            charged in full.
        journal: A file that keeps the search. The same call goes on where it stopped; only
            `epsilon`, `budget` and `max_seeds` may differ, and what an error has asked for.
        accept_changes: Go on from a journal with an edited space or pool, another length of
            training or another `sigma`; or though objects in the pool differ.
        was: For each setting that such an edit adds, the value that the earlier arms had.
        same_schedule: Whether a longer training begins just as the shorter one did, so that the
            old scores and checkpoints count. If not, they only guide the new search.
        seed: The same arguments and the same order of events give the same decisions.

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
        fidelities: ArrayLike | Rungs,
        epsilon: float | None = None,
        capacity: str | Sequence[str] | None = None,
        features: Sequence[str] | None = None,
        within_top: float | None = None,
        top_k: int | None = None,
        pareto: str | Sequence[str] | None = None,
        smallest: str | None = None,
        constraints: Mapping[str, float] | None = None,
        metrics: Mapping[str, Measured] | None = None,
        prior: ArrayLike | str | None = None,
        like: Any = None,
        baseline: Mapping[str, Any] | int | Sequence[Mapping[str, Any] | int] | None = None,
        summary: Literal["last", "best", "mean"] = "last",
        delta: float = 0.05,
        sigma: ArrayLike | Literal["estimate"] | None = None,
        monotone: bool | float = False,
        shared_seeds: bool = False,
        envelope: Envelope | None = None,
        target: float | None = None,
        policy: Literal["best_first", "rounds"] | Rounds = "best_first",
        unit_cost: ArrayLike | str | None = None,
        budget: float | None = None,
        max_seeds: int | None = None,
        direction: Literal["maximize", "minimize"] | None = None,
        resume: bool = True,
        journal: str | os.PathLike[str] | None = None,
        accept_changes: bool = False,
        was: Mapping[str, Any] | None = None,
        same_schedule: bool = False,
        seed: int = 0,
    ) -> None:
        super().__init__(pool, {n: v for n, v in locals().items() if n not in _NO_SETTINGS})

    def run(
        self,
        oracle: Callable[[Job], Any],
        *,
        executor: Any = None,
        workers: int | None = None,
        metric: str = "score",
        timeout: float | None = None,
        retries: int = 2,
        checkpoints: CheckpointStore | None = None,
        progress: bool | None = None,
        callbacks: Sequence[Callable[[Eliminator, Job, float], object]] = (),
        gpus_per_job: int | None = None,
        max_paused: int = 0,
        accept_changes: bool = False,
        deadline: float | str | timedelta | None = None,
    ) -> Result:
        """Calls `oracle` on jobs until the search is done.

        Args:
            oracle: Takes a `Job`. Returns its score, or a mapping that holds the score under the
                name `metric`, and maybe "cost" and other numbers to log. Or it is a generator that
                yields one of those after each unit of fidelity, or pairs (fidelity, score).
            executor: A `concurrent.futures` executor or a Dask `Client` to keep full.
            workers: Without `executor`, how many local processes to start. With one, how many jobs
                to keep out. With neither, jobs run one at a time in this thread.
            metric: The name of the score in a mapping.
            timeout: Seconds after which a job counts as lost. It needs `executor` or `workers`.
            retries: How often a job that raises or is lost is tried again before its arm fails.
            checkpoints: The store that holds `job.folder` and whatever the oracle saves to it, to
                be kept tidy and under its cap. By default, the oracle's attribute `checkpoints`.
            progress: Whether to show a progress line. By default, on terminals and in notebooks.
            callbacks: Each is called in this thread with the search, each job and its score.
            gpus_per_job: How many GPUs each local process sees. By default one, or all if it is
                alone.
            max_paused: How many loops may stay paused in a process while another runs there. That
                saves restarts, but is right only for loops that share no state: not even a global
                random generator, or a mode such as autocast.
            accept_changes: Go on though the search began with another `metric`.
            deadline: How long this call may take: seconds, a `timedelta`, or text such as "8h".
                The search plans to have its best arm finished by then.

        After Ctrl-C, SIGTERM or an error nothing told is lost, and `run` may be called again.
        """
        # These are imported late, as ask and tell need none of them.
        from ._running.loops.loop import is_loop
        from ._running.runner.deadline import Deadline, seconds_of
        from ._running.runner.noise_repeats import to_repeat
        from ._running.runner.progress import Progress
        from ._running.runner.runner import Runner
        from ._running.runner.snapshots import lost_winners, remove_losers
        from ._running.signals import stopping_on_sigterm
        from ._running.workers.caller import Caller
        from ._running.workers.start import start_workers

        if not callable(oracle):
            raise TypeError(f"oracle must be a function of a job, got {oracle!r}")
        if not isinstance(metric, str):
            raise TypeError(f"metric must be a name, got {metric!r}")
        count = None if workers is None else integer("workers", workers, 1)
        retries = integer("retries", retries, 0)
        if timeout is not None and not number("timeout", timeout) > 0:
            raise ValueError(f"timeout must be positive, got {timeout}")
        if timeout is not None and executor is None and count is None:
            raise ValueError("timeout needs workers or an executor: this thread cannot be stopped")
        if not isinstance(checkpoints, CheckpointStore | None):
            raise TypeError(f"checkpoints must be a CheckpointStore, got {checkpoints!r}")
        store = checkpoints or getattr(oracle, "checkpoints", None)
        store = store if isinstance(store, CheckpointStore) else None
        if callable(callbacks) or not all(map(callable, callbacks)):
            raise TypeError(f"callbacks must be a list of functions, got {callbacks!r}")
        gpus = None if gpus_per_job is None else integer("gpus_per_job", gpus_per_job, 0)
        most = integer("max_paused", max_paused, 0)
        summary = self._origin.summary._replace(metric=metric)
        caller = Caller(oracle, summary, most, is_loop(oracle), keeps=self._settings.resume)
        self._check_direction(metric)
        self._prepare(metric, store, flag("accept_changes", accept_changes))
        clock = None if deadline is None else Deadline(seconds_of(deadline), self)
        if self._settings.unit_cost is not None:
            self._settings.check_budget()
        unlimited, self._unlimited = self._unlimited, self._unlimited and clock is None
        try:
            repeats = self._given["sigma"] is None
            if (
                not self.done
                or (clock and self._refiner)
                or lost_winners(self, store)
                or (repeats and to_repeat(self))
            ):
                unstated = self._settings.unit_cost is None
                timed = self._settings.measured or (
                    unstated and getattr(oracle, "timed", None) is True
                )
                with stopping_on_sigterm():
                    pool = start_workers(caller, executor, count, gpus, timeout)
                    if clock is not None:
                        clock.start(pool.slots())
                    given = timeout, retries, store, timed, callbacks, clock, repeats
                    stacked = getattr(oracle, "_most_stacked", 1)
                    Runner(self, pool, Progress(progress), *given, stacked).run()
            remove_losers(self, goes_on=self._given["journal"] is not None)
            result = self.result()
            timed_out = self._search.engine.deadline_binds
            if result.stop_reason == "running" or (timed_out and result.stop_reason == "budget"):
                result.stop_reason = "deadline"
            return result
        finally:
            self._unlimited = unlimited
            if clock is not None and self._search.engine.deadline_binds is not None:
                self._time({}, None)

    def confirm(
        self, oracle: Callable[[Job], Any], *, top: int = 5, seeds: int = 5, **run: Any
    ) -> pl.DataFrame:
        """Trains the best `top` arms in full on this many fresh `seeds`. The winner's own score is
        flattered by the choice, and these means are not. Other arguments are those of `run`.

        It gives a row for each arm, the best mean first: `arm`, `seeds`, `mean`, the `low` and
        `high` ends of its interval at 1 - delta, whether it is `tied` with the first, and its score
        when it was `searched`. With a journal, the same call goes on from a second one beside it.
        """
        from ._running.confirming import Repeats, best_few, summary

        searched, settings = self.result(), self._settings
        arms, seeds = best_few(searched, integer("top", top, 1)), integer("seeds", seeds, 2)
        if not arms or settings.vectors:
            raise ValueError("confirm needs an arm with a score, and plain fidelities")
        pool = [{"arm": arm, "repeat": repeat} for repeat in range(seeds) for arm in arms]
        if journal := self._given["journal"]:
            # Side journals of format 2 were named without their search.
            of = "" if is_early(journal) else self._origin.search
            journal = f"{journal}.confirm-{zlib.crc32((repr(pool) + of).encode()):08x}"
        configs = {arm: self._origin.configs[arm] for arm in arms}
        # With one rung and a given envelope, a search trains every arm.
        with Eliminator(
            pool,
            fidelities=settings.fidelities[-1:],
            epsilon=0,
            envelope=PowerLaw(0, 1),
            sigma=0,
            summary=settings.summary,  # type: ignore[arg-type]
            direction="minimize" if settings.minimize else "maximize",
            journal=journal,
        ) as repeats:
            result = repeats.run(
                Repeats(oracle, configs, settings.seed, len(settings.fidelities) - 1), **run
            )
        return summary(result, searched, settings.delta)

    def _prepare(self, metric: str, store: CheckpointStore | None, accept_changes: bool) -> None:
        with self._lock:
            if self._search.notes.facts.get("misused"):
                self._search.reset()
                self._handed_back = self._summaries = None
                self._begin_with(listed(self._given["baseline"]))
                self._hand_back()
            self._check_trend()
            self._check_same("metric", metric, accept_changes)
            if store is not None and not self.done:
                self._note(folders=str(store.directory))

    def _check_same(self, name: str, value: str, accept_changes: bool) -> None:
        """Keeps scores of two kinds from being ranked together."""
        before = self._search.notes.facts.get(name, value)
        if before != value and not accept_changes and self._glance().best is not None:
            raise ChangedError(
                f"this search began with another {name}",
                f", {before!r}" if name == "metric" else "",
                ". Use that again, or begin a new search; if the scores compare, pass ",
                Argument("accept_changes", True),
            )
        if not self.done:
            self._note(**{name: value})
