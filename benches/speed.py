"""Library time, each figure beside its yardstick in the same process: `python benches/speed.py`.

The clock stops while the oracle runs. A figure is the median over five pools, with its range. With
FAMILIES, a module of synthetic sweeps, `within_top` is timed on each of its families in turn.
"""

import argparse
import logging
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import cash_core as cc
import numpy as np
import polars as pl
import protocol
from cash_core import synthetic

MILLION = 10**6
POOLS = range(5)
clock = time.perf_counter


def timed(function):
    started = clock()
    function()
    return clock() - started


def numpy_round():
    """One vectorised round of elimination over a million arms."""
    scores, bias = np.random.default_rng(0).random((2, MILLION))
    live, counts, means = np.ones(MILLION, bool), np.zeros(MILLION), np.zeros(MILLION)

    def one_round():
        rows = np.flatnonzero(live)
        counts[rows] += 1
        n = counts[rows]
        means[rows] += (scores[rows] - means[rows]) / n
        mean = means[rows]
        radius = 0.01 * np.sqrt(2 * np.log(n * (n + 1) / 1e-3) / n)
        lower, upper = mean - radius, mean + 1 + bias[rows] + radius
        live[rows] = upper > lower.max()

    return np.median([timed(one_round) for _ in range(5)])


def search(make, train, batch=4096, shuffled=False, costs=None):
    """Seconds in the library, and the jobs."""
    started, paused, told, rng = clock(), 0.0, 0, np.random.default_rng(0)
    el = make()
    while not el.done:
        jobs = el.ask(batch)
        before = clock()
        jobs = jobs[rng.permutation(len(jobs))] if shuffled else jobs
        scores, cost = (
            train(jobs),
            None if costs is None else costs[jobs.arm] * (jobs.fidelity - jobs.start),
        )
        paused, told = paused + clock() - before, told + len(jobs)
        el.tell(jobs, scores, cost=cost)
    assert el.result().certified
    seconds = clock() - started - paused
    el.close()
    return seconds, told


def mixed(seed, shuffled=False, told=False, **changes):
    problem = synthetic.make("mixed", MILLION, seed)
    costs = problem.unit_cost if told else None
    return search(lambda: problem.eliminator(**changes), problem.train, 4096, shuffled, costs)[0]


def show(name, values):
    values = list(values)
    print(
        f"| {name} | {np.median(values):.3g} ({min(values):.3g} to "
        f"{max(values):.3g}) | {values[0]:.3g} |",
        flush=True,
    )


def given(_):
    show("10^6 arms, given envelope, in rounds", (mixed(seed) / numpy_round() for seed in POOLS))


def default(_):
    show("… the default envelope", (mixed(seed, envelope=None) / numpy_round() for seed in POOLS))


def variations(_):
    with tempfile.TemporaryDirectory() as folder:
        for name, changes in {
            "shuffled tells": lambda _: {"shuffled": True},
            "a budget": lambda _: {"budget": 1e12},
            "told costs": lambda _: {"told": True},
            "a journal": lambda seed: {"journal": Path(folder, str(seed))},
            "top_k=10": lambda _: {"top_k": 10},
        }.items():
            show(
                f"… with {name}, over plain",
                (mixed(seed, **changes(seed)) / mixed(seed) for seed in POOLS),
            )


def first_rung(_):
    def ratio(seed):
        problem = synthetic.make("mixed", MILLION, seed)
        el, seconds = problem.eliminator(), 0.0
        for _ in range(MILLION // 4096 - 8):
            started = clock()
            jobs = el.ask(4096)
            seconds += clock() - started
            scores = problem.train(jobs)
            seconds += timed(lambda jobs=jobs, scores=scores: el.tell(jobs, scores))
        # A job's columns and score, and what the engine keeps of it.
        copying = timed(np.ones(MILLION * (64 + 64), np.uint8).copy)
        return seconds / copying

    show("The first rung, over copying its bytes", map(ratio, POOLS))


def of_sweep(problem, **changes):
    return search(lambda: problem.eliminator(**changes), lambda j: problem.scores[j.arm, j.rung], 8)


def within_top(families):
    problems = (
        family.problem(0)
        for family in protocol.families(families, MILLION)
        if family.name != "useless_columns"
    )
    show(
        "10^6 arms with columns, within_top=0.001, in rounds",
        (of_sweep(p, within_top=0.001)[0] / numpy_round() for p in problems),
    )


def against_tpe(_):
    import optuna

    optuna.logging.set_verbosity(logging.ERROR)

    def ratio(seed):
        problem = protocol.Family(None, "useless_columns", 1000).problem(seed)
        seconds, jobs = of_sweep(problem, features=["slow", *problem.pool.columns[1:7]])
        study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=seed))
        theirs = timed(
            lambda: study.optimize(
                lambda t: sum(t.suggest_float(f"x{i}", 0, 1) for i in range(8)), 100
            )
        )
        return seconds / jobs / (theirs / 100)

    show("A job at 1,000 arms and 8 columns, over a TPE suggestion", map(ratio, POOLS))


def recorded(problem, most=None):
    """The scores of a search that runs one job at a time."""
    el, scores = problem.eliminator(), []
    while not el.done and len(scores) != most:
        el.tell(jobs := el.ask(1), score := problem.train(jobs))
        scores.append(float(score[0]))
    return scores


def one_at_a_time(_):
    import rustuna

    def ratio(seed):
        problem = synthetic.make("mixed", 10**5, seed)
        scores, el, started = recorded(problem), problem.eliminator(), clock()
        for score in scores:
            for job in el.ask(1):
                el.tell(job, score)
        ours, study = (
            clock() - started,
            rustuna.create_study(sampler=rustuna.samplers.RandomSampler(seed=seed)),
        )
        started = clock()
        for _ in scores:
            trial = study.ask()
            study.tell(trial.number, trial.suggest_float("x", 0, 1))
        return (clock() - started) / ours

    show("One job at a time, over rustuna's rate", map(ratio, POOLS))


def journaled(_):
    def rate(seed, journal):
        problem = synthetic.make("mixed", 10**5, seed)
        scores = iter(recorded(problem, 10_000))

        def oracle(job):
            for score in scores:
                return score
            raise KeyboardInterrupt

        with problem.eliminator(journal=journal) as el, suppress(KeyboardInterrupt):
            started = clock()
            el.run(oracle)
        return 10 / (clock() - started)

    with tempfile.TemporaryDirectory() as folder:
        show("run(), thousands of jobs a second", (rate(seed, None) for seed in POOLS))
        show("… with a journal", (rate(seed, Path(folder, str(seed))) for seed in POOLS))


def growth(_):
    def front(arms, seed):
        a, b = np.random.default_rng(seed).random((2, arms))
        arguments = {
            "pareto": ["a", "b"],
            "fidelities": [1, 3, 9],
            "epsilon": 1e-6,
            "envelope": cc.PowerLaw(0.1, 1),
        }
        pool, value = pl.DataFrame({"a": a, "b": b}), a + b
        return search(
            lambda: cc.Eliminator(pool, **arguments), lambda j: value[j.arm] - 0.1 / j.fidelity, 8
        )[0]

    def adding(count, seed):
        batches = np.random.default_rng(seed).random((count, 100))
        el = cc.Eliminator(batches[0], fidelities=[1, 3, 9], epsilon=0.01)
        return timed(lambda: ([el.add(batch) for batch in batches], el.ask()))

    show(
        "A front of 4,000 arms, over 400", (front(4000, seed) / front(400, seed) for seed in POOLS)
    )
    show("1,000 calls of add, over 100", (adding(1000, seed) / adding(100, seed) for seed in POOLS))


ALL = (
    given,
    default,
    variations,
    first_rung,
    within_top,
    against_tpe,
    one_at_a_time,
    journaled,
    growth,
)
STUDIES = {study.__name__: study for study in ALL}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("studies", nargs="*", help=f"among {', '.join(STUDIES)} (default: all)")
    parser.add_argument("--families", type=Path)
    options = parser.parse_args()
    print("| What | Median (range) | First |")
    for name in options.studies or STUDIES:
        STUDIES[name](options.families)
