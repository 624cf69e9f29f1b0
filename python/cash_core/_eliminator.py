"""One search: ask for jobs, tell their scores, read the result."""

from __future__ import annotations

import os
import sys
import threading
import zlib
from collections.abc import Callable, Mapping, Sequence
from datetime import timedelta
from typing import Any, Literal

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from ._engine import Engine
from ._io.logs.metrics import direction_of
from ._journal import events
from ._journal.file import ChangedError, Row
from ._journal.loading import is_early
from ._results.result import Result
from ._results.wording import worsening
from ._search.adding import read_batch
from ._search.baselines import check_names, find, listed
from ._search.opening import open_search
from ._search.refining import Refiner
from ._search.summaries import Summaries
from ._spec.arguments import Integers, flag, floats, indices, integer, number
from ._spec.cells import exact_key
from ._spec.envelopes import Envelope, PowerLaw
from ._spec.errors import EITHER_DIRECTION, Argument, NeedsArgumentError
from ._spec.goals import Measured
from ._spec.jobs import AnyJobs, Job, Jobs, Origin, job_ids, one_by_one
from ._spec.notes import read_metrics, readings
from ._spec.pool import Pool
from ._spec.rounds import Rounds
from ._spec.rungs import Rungs
from ._spec.settings import Settings
from ._spec.summary import BEST_FIDELITY
from .checkpoints import CheckpointStore

# One call of `ask` proposes this many points at most.
_MOST_PROPOSED = 64


def _which_direction(seen: str) -> NeedsArgumentError:
    return NeedsArgumentError(
        f"{seen}, and this search was given no direction. Make it again with ",
        *EITHER_DIRECTION,
        ". A journal goes on with all that it holds",
    )


class Eliminator:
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
        self._given = {name: v for name, v in locals().items() if name not in ("self", "pool")}
        baselines = listed(baseline)
        self._search, space = open_search(pool, self._given)
        self._space = space
        self._summaries: Summaries | None = None
        self._refiner = Refiner(space) if space and space.endless else None
        # Whether nothing says when to stop, as yet: `run` may bring a deadline.
        self._unlimited = epsilon is None and budget is None
        self._first = self._search.first
        self._lock = threading.RLock()
        # Jobs that are out, though no one is running them. `ask` gives them again first.
        self._handed_back: Integers | None = None
        # Whether the last call was an `ask` that got nothing. Polling then adds no journal row.
        self._exhausted = False
        try:
            self._begin_with(baselines)
        except BaseException:
            self.close()
            raise
        if journal is not None or baselines:
            self._hand_back()

    def _begin_with(self, baselines: list[Any]) -> None:
        """Has the first jobs finish the baselines, which join the pool if need be."""
        pool, space = self._search.pool, self._space
        found = [
            own if space and isinstance(own, Mapping) else find(own, pool) for own in baselines
        ]
        rows = [dict(own) for own in found if isinstance(own, Mapping)]
        for row in rows if space else ():
            check_names(row, pool.names())
        joined = iter(self._join(rows) if rows else ())
        arms = [next(joined) if isinstance(own, Mapping) else own for own in found]
        self._search.finish(arms)
        if arms != self._search.notes.facts.get("baselines", []):
            self._search.note({"baselines": arms})

    @property
    def _settings(self) -> Settings:
        with self._lock:
            return self._search.grown().settings

    @property
    def _origin(self) -> Origin:
        with self._lock:
            return self._search.grown().origin

    def _apply(self, change: Callable[[Engine], Any], row: Callable[[Any], Row]) -> Any:
        self._exhausted = False
        return self._search.apply(change, row)

    @property
    def done(self) -> bool:
        """Whether the search has stopped. `result().stop_reason` says why."""
        with self._lock:
            self._refine()
            return self._search.engine.done

    def _refine(self) -> None:
        if self._refiner is not None:
            size = self._search._size
            self._refiner.step(self._search)
            while self._search._size > size and self._search.engine.done:
                size = self._search._size
                self._refiner.step(self._search)
            self._exhausted = False

    def ask(self, n: int = 1) -> Jobs:
        """At most `n` jobs: fewer when more would be waste; none only while jobs are out, or once
        the search is done."""
        if type(n) is not int or not 0 < n <= sys.maxsize:
            n = min(integer("n", n, 0), sys.maxsize)
        with self._lock:
            if self._unlimited:
                raise ValueError("a search needs epsilon, or else a budget or a deadline")
            if self._refiner is not None:
                self._refine()
                self._search.grown()
            if self._handed_back is not None and not self.done:
                self._check_trend()
                out = self._jobs_out()
                waiting = out[np.isin(out.id, self._handed_back)]
                self._handed_back = waiting.id[n:] if len(waiting) > n else None
                if len(waiting):
                    return waiting[:n]
            if n == 1 and not self._refiner and (engine := self._search.unjournaled) is not None:
                job = engine.ask_one(origin := self._search.origin)
                if job is None:
                    self._check_trend()
                return Jobs(origin, () if job is None else (job,))
            self._check_trend()
            if self._exhausted or n == 0 or self._search.engine.done:
                return Jobs(self._origin, self._search.engine.ask(0))
            blocks: list[Integers] = []
            # In a space, each job may be that of a new point.
            while (
                self._refiner and len(blocks) < min(n, _MOST_PROPOSED) and all(map(np.size, blocks))
            ):
                self._refiner.propose(self._search)
                blocks.append(self._issue(1))
            if len(blocks) < n and all(map(np.size, blocks)):
                blocks.append(self._issue(n - len(blocks)))
            block = blocks[0] if len(blocks) == 1 else np.hstack(blocks)
            block.flags.writeable, self._exhausted = False, not block.size
            return Jobs(self._origin, block)

    def _ask_stack(self, room: Callable[[Job], float], shapes: Any, most: int) -> list[Job]:
        """The next job, and those that are worth training beside it: see
        `scheduler/stacking.rs`."""
        with self._lock:
            if self._handed_back is not None and len(self._handed_back):
                return list(self.ask(most))
            if not (jobs := list(self.ask(1))):
                return []
            # A budget of stated costs pays for each arm in full.
            stated = self._settings.budget is not None and self._settings.unit_cost is not None
            lead, free = jobs[0].id, room(jobs[0])
            arms = None if stated else self._search.engine.companions(lead, free, most - 1, shapes)
            if arms is None:
                return jobs + list(self.ask(min(most - 1, int(free))))
            block = self._apply(
                lambda engine: engine.join(lead, arms),
                lambda own: events.join_row(lead, own, self._settings),
            )
            return jobs + list(Jobs(self._origin, block))

    def _issue(self, most: int) -> Integers:
        return self._apply(  # type: ignore[no-any-return]
            lambda engine: engine.ask(most), lambda own: events.ask_row(most, own, self._settings)
        )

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
        `metrics` are kept as further columns of the log. With `summary="mean"`, each job has a list
        of scores: those of `job.order[job.start:job.fidelity]`.
        """
        if self._first.summary == "last":
            if type(jobs) is Job and isinstance(scores, float) and cost is None and metrics is None:
                with self._lock:
                    engine = self._search.unjournaled
                    if engine is not None and engine.tell_one(jobs, scores, self._search.origin):
                        self._exhausted = False
                        return None
            return self._tell(jobs, scores, cost, metrics)
        each, scores = ([jobs], [scores]) if isinstance(jobs, Job) else (one_by_one(jobs), scores)
        with self._lock:
            job_ids(each, self._search.origin.search)
            columns = {} if metrics is None else read_metrics(metrics, len(each))
            told, at = self._summarised().of(each, scores, columns)
            columns |= {BEST_FIDELITY: at} if self._first.summary == "best" else {}
            return self._tell(each, told, cost, columns or None)

    def _summarised(self) -> Summaries:
        with self._lock:
            if self._summaries is None:
                self._summaries = Summaries(
                    self._origin.summary, self._first.bounds, self._glance().log
                )
            return self._summaries

    def _tell(
        self, jobs: AnyJobs, scores: Any, cost: ArrayLike | None, metrics: Mapping[str, Any] | None
    ) -> None:
        """Takes the scores as the engine does, whatever the summary."""
        ids = job_ids(jobs, self._search.origin.search)
        scores = floats("scores", scores)
        costs = None if cost is None else floats("cost", cost)
        columns = None if metrics is None else read_metrics(metrics, len(ids))
        names = self._first.measured_metrics
        measured = readings(names, columns, len(ids)) if names else []
        with self._lock:
            self._apply(
                lambda engine: engine.tell(ids, scores, costs, measured),
                lambda _: events.tell_row(ids, scores, costs, columns),
            )
            if columns:
                self._search.notes.metrics.append((ids.copy(), columns))
            if self._summaries is not None:
                self._summaries.note(one_by_one(jobs), scores, (columns or {}).get(BEST_FIDELITY))

    def fail(self, jobs: AnyJobs, reason: object = "failed", retry: bool = True) -> None:
        """Gives up on jobs. With `retry` the work goes out again under new ids, and the first
        result to arrive counts. Without it, the arms fail."""
        ids, retry = job_ids(jobs, self._search.origin.search), flag("retry", retry)
        text = str(reason).encode(errors="replace").decode()
        with self._lock:
            self._apply(
                lambda engine: engine.fail(ids, retry), lambda _: events.fail_row(ids, text, retry)
            )
            self._search.notes.reasons.append((ids.copy(), text))

    def _reject(self, job: Job, reason: str) -> None:
        """Fails an arm whose settings cannot be trained."""
        ids, text = np.array([job.id]), reason.encode(errors="replace").decode()
        with self._lock:
            self._apply(lambda engine: engine.reject(ids), lambda _: events.reject_row(ids, text))
            self._search.notes.reasons.append((ids, text))

    def _refund(self, job: Job) -> None:
        ids = np.array([job.id])
        with self._lock:
            self._apply(lambda engine: engine.refund(ids), lambda _: events.jobs_row("refund", ids))

    def _suspect(self, job: Job) -> None:
        ids = np.array([job.id])
        with self._lock:
            if self._refiner is not None:
                self._apply(lambda own: own.suspect(ids), lambda _: events.jobs_row("suspect", ids))

    def forget(self, arms: ArrayLike) -> None:
        """Says that these arms' checkpoints are gone, so that their next jobs start at 0."""
        rows = indices("arms", arms)
        with self._lock:
            self._apply(
                lambda engine: engine.forget(rows), lambda _: events.arms_row("forget", rows)
            )
            self._search.notes.forgotten.update(rows.tolist())

    def add(
        self,
        pool: Any,
        *,
        g: ArrayLike | None = None,
        unit_cost: ArrayLike | None = None,
        prior: ArrayLike | None = None,
    ) -> Sequence[int]:
        """Adds arms, during the search or after it, and returns their rows. δ stays whole.

        `pool` has the form of the first one; for a space, it is a list of settings. If the
        envelope's g, the unit costs or the prior were given as arrays, give those of the new arms
        too. A program that is run again on its journal may add the same batches again, in the same
        order: that does nothing.
        """
        if self._space is not None:
            rows = Pool(pool, None)
            return self._join([rows[arm] for arm in range(len(rows))])
        batch = read_batch(
            pool, self._first, self._given, {"g": g, "unit_cost": unit_cost, "prior": prior}
        )
        with self._lock:
            self._exhausted = False
            return self._search.add(batch)

    def _join(self, rows: list[dict[str, Any]]) -> Sequence[int]:
        """The arm of each of these settings, which joins unless an equal one has."""
        with self._lock:
            self._exhausted = False
            if self._space is not None:
                return self._space.add_rows(self._search, rows)
            distinct = {exact_key(row): row for row in rows}
            arms = dict(zip(distinct, self.add(list(distinct.values())), strict=True))
            return [arms[exact_key(row)] for row in rows]

    def observe(self, curves: Any) -> None:
        """Takes in curves that exist, in any form that `read_curves` reads without hints.

        A run whose settings are logged counts for the arm that has them, and joins as a new arm if
        none does. Other runs are rows of the pool, or names in its column "arm", "run" or "name". A
        score counts only if it was logged at a rung. They count toward the cost and the budget.
        Later jobs resume from the last rung that a run passed, unless you `forget` its arm. Curves
        may be observed again as they grow.

        A certificate then assumes that no run was left out, or renumbered, for its scores.
        """
        from ._io.logs.log import Hints
        from ._io.logs.sweep import read_sweep
        from ._io.observing import Pools, read_observed

        sweep = read_sweep(curves, Hints())
        with self._lock:
            settings, stated = self._settings, sweep._log.direction
            if stated not in (None, settings.direction):
                raise ValueError(
                    f"the study is to {stated}, and this search to {settings.direction}"
                )
            self._check_direction(sweep.metric)
            pools = Pools(self._search.pool, self._space.names if self._space else None, self._join)
            points, runs = read_observed(sweep, pools, settings, self._search.notes)
            self._apply(
                lambda engine: engine.observe(**points), lambda _: events.observe_row(points, runs)
            )
            self._search.notes.note_observed(points, runs)
            self._summaries = None

    def result(self) -> Result:
        """The answer as it stands. It may be read at any time."""
        with self._lock:
            return Result(
                self._search.engine.snapshot(True), self._origin, self._settings, self._search.notes
            )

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
                    pool, shown = (
                        start_workers(caller, executor, count, gpus, timeout),
                        Progress(progress),
                    )
                    if clock is not None:
                        clock.start(pool.slots())
                    given = timeout, retries, store, timed, callbacks, clock, repeats
                    Runner(self, pool, shown, *given, getattr(oracle, "_most_stacked", 1)).run()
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

    def _time(self, told: Mapping[int, float], left: float | None) -> None:
        """By id, the seconds of jobs that are about to be told, and those left before the
        deadline."""
        with self._lock:
            self._exhausted = False
            self._search.time(list(told), list(told.values()), left)

    def _prepare(self, metric: str, store: CheckpointStore | None, accept_changes: bool) -> None:
        with self._lock:
            if self._search.notes.facts.get("misused"):
                self._search.reset()
                self._handed_back, self._exhausted, self._summaries = None, False, None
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

    def _note(self, **facts: Any) -> None:
        with self._lock:
            known = self._search.notes.facts
            if any(known.get(name) != value for name, value in facts.items()):
                self._search.note(facts)

    def _spend_aside(self, cost: float, **facts: Any) -> None:
        with self._lock:
            self._search.hold()
            self._apply(lambda engine: engine.spend_aside(cost), lambda _: events.aside_row(cost))
            self._search.note(facts)

    def _check_direction(self, metric: str) -> None:
        if self._settings.direction_stated:
            return
        if direction_of(metric) == "minimize" and not self._settings.minimize:
            raise _which_direction(f"{metric!r} looks like a score that is better low")
        if direction_of(metric) is None and len(self._settings.fidelities) == 1:
            raise _which_direction(f"neither the name {metric!r} nor one rung shows what is better")

    def _check_trend(self) -> None:
        if self._search.engine.doubts_direction:
            raise _which_direction(worsening(self._glance()))

    def _glance(self) -> Result:
        """The result from the bounds as they were last computed, which takes no copy."""
        with self._lock:
            return Result(
                self._search.engine.snapshot(False),
                self._origin,
                self._settings,
                self._search.notes,
            )

    def close(self) -> None:
        """Lets go of the journal, so that another writer may open it. So does leaving a `with`
        block, or the end of the process."""
        with self._lock:
            self._search.close()

    def __enter__(self) -> Eliminator:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _jobs_out(self) -> Jobs:
        with self._lock:
            return Jobs(self._origin, self._search.engine.jobs_out())

    def _hold(self) -> None:
        self._search.hold()

    def _commit(self) -> None:
        with self._lock:
            self._search.commit()

    def _hand_back(self) -> None:
        """Has the jobs that are out go out again as they are. Under the same ids, the search makes
        the same decisions as if it had never been stopped."""
        with self._lock:
            self._handed_back = self._jobs_out().id

    def _unit_cost(self, arm: int) -> float:
        with self._lock:
            return self._search.engine.unit_cost(arm)
