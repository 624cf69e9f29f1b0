"""Searches under the present forecast, and the states that they reach, labelled with the truth."""

from collections.abc import Callable

import cash_core as cc
import numpy as np
from cash_core._spec.tuning import tuned
from tasks import Task

# The arms that are kept of one state, the winners among them that are kept for certain, and the
# most levels of a ladder.
ROWS, _WINNERS, LEVELS = 32, 4, 15
# With no guard there is no event that the answer is right. This keeps the odds finite.
_UNGUARDED_RIGHT = 0.1
_LOWEST = -7.0
# The defaults' cautions are chosen after training, so it must not depend on them.
_CAUTIONS = {
    "guided.caution": 1,
    "guided.caution_when_large": 2.5,
    "guided.caution_for_sets": 1,
    "evidence.floor_when_ahead": 0,
}


def search(task: Task, tuning: dict, look: Callable[[cc.Eliminator], object] | None = None):
    """Runs it to its end, and calls `look` now and then. Returns the search."""
    problem, rng = task.problem, np.random.default_rng(task.seed)
    full, sigma = problem.rungs[-1], task.arguments.get("sigma", 0)
    with tuned(_CAUTIONS | tuning):
        el = problem.eliminator(
            seed=task.seed, budget=task.trainings and task.trainings * full, **task.arguments
        )
    spent, mark, paused = 0.0, full * rng.uniform(0.05, 0.6), None
    left = task.most_jobs
    while not el.done and left > 0:
        jobs = el.ask(task.batch)
        left -= len(jobs)
        if task.batch == 1 and not sigma:
            job = jobs[0]
            el.tell(job, float(problem.scores[job.arm, job.rung]))
            spent += job.fidelity - job.start
            if task.one_loop and paused not in (None, job.arm):
                el.forget([paused])
            paused = job.arm
        else:
            noise = sigma and rng.normal(0, sigma, len(jobs))
            el.tell(jobs, problem.scores[jobs.arm, jobs.rung] + noise)
            spent += (look and (jobs.fidelity - jobs.start).sum()) or 0
        if look is not None and (spent >= mark or el.done):
            look(el)
            mark = spent * (1 + rng.uniform(0.1, 1.0) * (2 if spent < 2 * full else 0.7))
    return el


def outcome(task: Task, tuning: dict) -> tuple[float, int]:
    """The cost as a share of training all, and the answer's place."""
    result, problem = search(task, tuning)._glance(), task.problem
    return problem.share(result.cost), problem.place(result.best)


def _state(task: Task, el: cc.Eliminator, rng: np.random.Generator) -> dict | None:
    engine = el._search.engine.snapshot(True)
    seen = engine.statistics(task.best_arms)
    if seen is None or not len(seen["arms"]):
        return None
    finals, levels, stands_for = task.finals, seen["levels"], seen["stands_for"]
    final, odds = finals[seen["arms"]], seen["outputs"][:, 0] * stands_for
    guarded, unguarded = np.isfinite(seen["bars"]), seen["centres"]
    if not guarded.any() and engine.best() is not None:
        best, (_, rung, _) = engine.best(), engine.summary()["best_row"]
        # Until an arm has finished, the others are held against how the furthest will end.
        if rung < len(task.problem.rungs) - 1:
            unguarded = max(finals[best], np.median(finals))
    epsilon = task.problem.epsilon
    bars = np.where(guarded, seen["bars"] + 1e-9 * epsilon, unguarded - epsilon - 1e-12)
    wins = final > bars

    # The best winner has half of the event, and all share the rest.
    winners = rng.permutation(np.flatnonzero(wins))
    certain = winners[:_WINNERS]
    if len(winners) and (top := winners[np.argmax(final[winners] - bars[winners])]) not in certain:
        certain[0] = top
    shares = np.zeros(len(final))
    if len(winners):
        shares[certain] = 0.5 * (1 - 1 / len(winners)) / max(1, len(certain) - 1)
        shares[top] = 0.5 + 0.5 / len(winners)

    # Priority sampling, by odds and evenly over the levels.
    counts = np.bincount(levels)
    weights = 0.6 * odds / (odds.sum() + 1e-30) + 0.4 / np.count_nonzero(counts) / counts[levels]
    priorities = weights / rng.random(len(final))
    priorities[certain] = np.inf
    order = np.argpartition(-priorities, ROWS) if len(final) > ROWS else np.arange(len(final))
    rows = order[:ROWS]
    chances = np.minimum(
        1, weights[rows] / (priorities[order[ROWS]] if len(final) > ROWS else 1e-30)
    )
    forced = np.isin(rows, certain)
    ahead = (final[rows] - seen["centres"][rows]) / seen["unit"]
    columns = {
        "inputs": seen["inputs"][rows].astype(np.float16),
        "levels": levels[rows],
        # What each row stands for in a sum over the pool, and its weight in its own losses.
        "stands_for": (stands_for[rows] / np.where(forced, 1, chances)).astype(np.float32),
        "weight": np.where(forced, chances, 1).astype(np.float16),
        "share": (shares[rows] * (1 if guarded.any() else 1 - _UNGUARDED_RIGHT)).astype(np.float32),
        "wins": wins[rows],
        "final": (np.sign(ahead) * np.log1p(np.abs(ahead))).clip(_LOWEST, 7).astype(np.float16),
    }
    state = {name: _padded(values, ROWS) for name, values in columns.items()}
    return state | {
        "contexts": _padded(seen["contexts"], LEVELS).astype(np.float16),
        "odds": np.float32(odds.sum() if guarded.all() else np.inf),
    }


def _padded(values: np.ndarray, length: int) -> np.ndarray:
    padded = np.zeros((length, *values.shape[1:]), values.dtype)
    padded[: len(values)] = values
    return padded


def states(task: Task, tuning: dict) -> list[dict]:
    rng, found = np.random.default_rng(task.seed), []
    search(task, tuning, lambda el: found.append(_state(task, el, rng)))
    return [state for state in found if state is not None]
