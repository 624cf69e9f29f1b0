"""A few trainings on fresh seeds, which measure the noise once a search has stopped by itself.

They are of the runners-up. An oracle may keep one file for each arm, and a repeat of the winner
would overwrite its model.
"""

from __future__ import annotations

import math
from dataclasses import replace
from pathlib import Path

from ..._engine import later_seed, many_digits
from ..._results.facts import inside
from ..._search.ask_tell import AskTell
from ..._spec.folders import remove, remove_saved
from ..._spec.jobs import Job
from ..._spec.notes import FIRST_REPEAT_ID, Repeat
from ..calls.attempt import Attempt

# Each costs a full training, and three give the size of the noise.
_MOST = 3


def to_repeat(search: AskTell) -> list[Job]:
    """Those that are still to run. A journal keeps the others."""
    result, settings = search._glance(), search._settings
    done, others = inside(result).repeats, dict(inside(result).summary["runners_up"])
    plain = settings.question == "top" and settings.summary != "mean" and settings.target is None
    if not (plain and result.certified and others):
        return []
    # Scores of few digits may tie by chance.
    same = [1 + many_digits(own.first) for own in done if own.first == own.score]
    if any(own.score is None for own in done) or (len(same) == len(done) and sum(same) >= 2):
        return []
    arms, jobs = list(others), []
    room = math.inf if settings.budget is None else settings.budget - result.cost
    room -= float(result.lost["cost"].sum())
    for at in range(len(done), _MOST):
        job, seed = result._last_job(arms[at % len(arms)]), 1 + at // len(arms)
        if (room := room - search._unit_cost(job.arm) * job.fidelity) >= 0:
            own = {"seed": seed, "random_seed": later_seed(job.random_seed, seed)}
            fresh = {"id": FIRST_REPEAT_ID + at, "start": type(job.start)(0), "start_vector": None}
            jobs.append(replace(job, **own, **fresh))
    return jobs


def note_repeat(search: AskTell, job: Job, attempt: Attempt, cost: float | None) -> None:
    result, score = search._glance(), attempt.peak.score if attempt.peak else attempt.score
    first = dict(inside(result).summary["runners_up"])[job.arm]
    sound = attempt.fault is None and math.isfinite(score)
    cost = sound * (search._unit_cost(job.arm) * job.fidelity if cost is None else cost)
    own = first, score if sound else None, cost, inside(result).summary["jobs"]
    done = [
        *inside(result).repeats,
        Repeat(job.id, job.arm, job.seed, job.rung, job.fidelity, *own),
    ]
    search._spend_aside(cost, repeats=done)
    arm = search._origin.folders.of_arm(job._search, job.arm)
    saved = [attempt.folder, attempt.peak.folder if attempt.peak else ""]
    remove_saved(arm, job.seed, lambda *_: True)
    for path in filter(None, saved):
        remove(Path(path))
