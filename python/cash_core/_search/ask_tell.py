"""A search that is asked for jobs and told their scores. `Eliminator` adds its arguments, and runs
oracles."""

from __future__ import annotations

import sys
import threading
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .._io.logs.metrics import direction_of
from .._journal import events
from .._results.result import Result
from .._results.summaries import Summaries
from .._results.wording import worsening
from .._spec.arguments import Integers, flag, floats, indices, integer
from .._spec.cells import exact_key
from .._spec.errors import EITHER_DIRECTION, NeedsArgumentError
from .._spec.jobs import AnyJobs, Job, Jobs, Origin, job_ids, one_by_one
from .._spec.notes import read_metrics
from .._spec.pool import Pool
from .._spec.settings import Settings
from .._spec.summary import BEST_FIDELITY
from .adding import read_batch
from .baselines import check_names, find, listed
from .opening import open_search
from .refining import Refiner

# One call of `ask` proposes this many points at most.
_MOST_PROPOSED = 64
Own = TypeVar("Own")


def _which_direction(seen: str) -> NeedsArgumentError:
    return NeedsArgumentError(
        f"{seen}, and this search was given no direction. Make it again with ",
        *EITHER_DIRECTION,
        ". A journal goes on with all that it holds",
    )


class AskTell:
    """Every call holds its lock. Those with private names serve the runner and the checkpoint
    store."""

    def __init__(self, pool: Any, given: dict[str, Any]) -> None:
        self._given = given
        baselines = listed(given["baseline"])
        self._search, self._space = open_search(pool, given)
        self._summaries: Summaries | None = None
        self._refiner = Refiner(self._space) if self._space and self._space.endless else None
        # Whether nothing says when to stop, as yet: `run` may bring a deadline.
        self._unlimited = given["epsilon"] is None and given["budget"] is None
        self._first = self._search.first
        self._lock = threading.RLock()
        # Jobs that are out, though no one is running them. `ask` gives them again first.
        self._handed_back: Integers | None = None
        try:
            self._begin_with(baselines)
        except BaseException:
            self.close()
            raise
        if given["journal"] is not None or baselines:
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

    def _record(self, kind: str, values: dict[str, Any], /, **columns: NDArray[Any]) -> None:
        with self._lock:
            self._search.record(kind, values, **columns)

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
            self._search.exhausted = False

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
            if self._search.exhausted or n == 0 or self._search.engine.done:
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
            block.flags.writeable, self._search.exhausted = False, not block.size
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
            block = self._search.issue("join", {"lead": lead}, lambda own: own.join(lead, arms))
            return jobs + list(Jobs(self._origin, block))

    def _issue(self, most: int) -> Integers:
        return self._search.issue("ask", {"most": most}, lambda engine: engine.ask(most))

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
                        self._search.exhausted = False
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
        named = {} if metrics is None else read_metrics(metrics, len(ids))
        # The columns of 8 bytes go first, so that they can be read in place.
        columns = {"score": scores} | ({} if cost is None else {"cost": floats("cost", cost)})
        columns |= {events.METRIC + name: values for name, values in named.items()}
        with self._lock:
            self._search.record("tell", {}, **columns, id=ids)
            if self._summaries is not None:
                self._summaries.note(one_by_one(jobs), scores, named.get(BEST_FIDELITY))

    def fail(self, jobs: AnyJobs, reason: object = "failed", retry: bool = True) -> None:
        """Gives up on jobs. With `retry` the work goes out again under new ids, and the first
        result to arrive counts. Without it, the arms fail."""
        self._mark("fail", jobs, reason=str(reason), retry=flag("retry", retry))

    def _mark(self, kind: str, jobs: AnyJobs, **values: Any) -> None:
        """Says what has become of jobs that have no score: see `events.apply`."""
        if "reason" in values:
            values["reason"] = values["reason"].encode(errors="replace").decode()
        self._record(kind, values, id=job_ids(jobs, self._search.origin.search))

    def forget(self, arms: ArrayLike) -> None:
        """Says that these arms' checkpoints are gone, so that their next jobs start at 0."""
        self._record("forget", {}, arm=indices("arms", arms))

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
            return self._search.add(batch)

    def _join(self, rows: list[dict[str, Any]]) -> Sequence[int]:
        """The arm of each of these settings, which joins unless an equal one has."""
        with self._lock:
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
        from .._io.logs.log import Hints
        from .._io.logs.sweep import read_sweep
        from .._io.observing import Pools, read_observed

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
            self._record("observe", {"runs": runs}, **points)
            self._summaries = None

    def result(self) -> Result:
        """The answer as it stands. It may be read at any time."""
        with self._lock:
            return Result(
                self._search.engine.snapshot(True), self._origin, self._settings, self._search.notes
            )

    def _time(self, told: Mapping[int, float], left: float | None) -> None:
        with self._lock:
            self._search.time(told, left)

    def _note(self, **facts: Any) -> None:
        with self._lock:
            known = self._search.notes.facts
            if any(known.get(name) != value for name, value in facts.items()):
                self._search.note(facts)

    def _spend_aside(self, cost: float, **facts: Any) -> None:
        with self._lock:
            self._search.hold()
            self._record("aside", {"cost": cost})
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

    def __enter__(self: Own) -> Own:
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
