"""The default envelope, on real tables and on synthetic sweeps. docs/benchmarks.md explains.

FOLDER holds the tables, each two levels down, and a module families.py.
"""

import argparse
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from dataclasses import replace
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import polars as pl
import protocol
from protocol import by_name, geometric, show


class Trials:
    def __init__(self, pool, scale):
        self.pool, self.scale = pool, scale

    def __call__(self, sources, count, **changes):
        """`count` trials of each source, and a fifth as many of a very large table."""
        calls = [
            (source, protocol.seed_of(source, seed))
            for source in sources
            for seed in range(
                max(1, round(count * self.scale / (5 if source.source == "nasbench201" else 1)))
            )
        ]
        rows = self.pool.map(
            partial(protocol.trial, **changes), *zip(*calls, strict=True), chunksize=10
        )
        return pl.DataFrame(list(rows))


def truth(run, folder):
    tables, path = protocol.tables(folder), folder / "families.py"
    trials = run(tables, 40)
    show(f"The {len(tables)} tables", trials)
    for (source,), own in trials.group_by("source", maintain_order=True):
        show(f"… {source}", own)
    for arms, count in ((500, 40), (5000, 16), (20_000, 8)):
        show(f"The families, {arms:,} arms", run(protocol.families(path, arms), count))
    show("Sweeps made to break it, 500 arms", run(protocol.families(None, 500), 40))


def recast(run, folder):
    for how in protocol.RECASTS:
        show(how, run([protocol.Recast(t.folder, how=how) for t in protocol.tables(folder)], 10))


def _question(source, seed, kind):
    """The cost, and whether the answer is wrong, by brute force."""
    problem = source.problem(seed)
    numeric = problem.pool.drop("arm").select(pl.selectors.numeric())
    if not numeric.width or len(problem.pool) > 1500:
        return None
    size = numeric[:, 0].cast(pl.Float64).fill_nan(None).fill_null(0).to_numpy()
    problem = replace(problem, pool=problem.pool.with_columns(size=size))
    asked = {
        "Top 5": {"top_k": 5},
        "A limit": {"constraints": {"size": np.median(size)}},
        "A front": {"pareto": "size"},
    }[kind]
    search = problem.eliminator(seed=seed, **asked)
    while not search.done:
        jobs = search.ask(8)
        search.tell(jobs, problem.scores[jobs.arm, jobs.rung])
    result, finals = search.result(), np.nan_to_num(problem.scores[:, -1], nan=-np.inf)
    answer = result.front or result.top
    bars = np.full(len(size), finals[answer].min(initial=np.inf))
    if kind == "A front":
        bars = np.where(size[answer][:, None] <= size, finals[answer][:, None], -np.inf).max(0)
    ahead = finals > bars + problem.epsilon * (1 + 1e-9)
    ahead[answer] = False
    ahead &= (size <= np.median(size)) | (kind != "A limit")
    cost = result.cost / problem.rungs[-1] / len(size)
    return {"name": source.name, "source": source.source, "cost": cost, "wrong": bool(ahead.any())}


def _loop(source, seed):
    """A generator's cost with the defaults, over that of a function that resumes freely."""
    problem = source.problem(seed)
    if not problem.resume:
        return None
    loop = problem.eliminator(seed=seed).run(
        lambda job: (pair for pair in zip(problem.rungs, problem.scores[job.arm], strict=True))
    )
    plain = problem.eliminator(seed=seed).run(lambda job: problem.scores[job.arm, job.rung])
    row = {"name": source.name, "source": source.source, "cost": loop.cost / plain.cost}
    return row | {"wrong": problem.place(loop.best) > 1}


def questions(run, folder):
    tables, count = protocol.tables(folder), max(1, round(6 * run.scale))
    calls = [(table, protocol.seed_of(table, seed)) for table in tables for seed in range(count)]
    kinds = {kind: partial(_question, kind=kind) for kind in ("Top 5", "A limit", "A front")}
    for label, trial in (kinds | {"A generator, over free resuming": _loop}).items():
        rows = filter(None, run.pool.map(trial, *zip(*calls, strict=True), chunksize=6))
        show(label, pl.DataFrame(list(rows)).with_columns(trainings=1, untried=0, place=1))


def _doubts(source, seed, sign):
    problem = source.problem(seed)
    search = problem.eliminator(seed=seed, direction=None)
    with suppress(ValueError):
        while not search.done:
            jobs = search.ask(1 + 7 * (seed % 2))
            search.tell(jobs, sign * problem.scores[jobs.arm, jobs.rung])
    return search.result().stop_reason == "direction"


def direction(run, folder):
    """How often a search with no direction stops to ask for one."""
    sources = [*protocol.tables(folder), *protocol.families(folder / "families.py", 500)]
    for label, sign, count in (("False alarms", 1, 20), ("Wrong directions caught", -1, 2)):
        calls = [(s, protocol.seed_of(s, at), sign) for s in sources for at in range(count)]
        asked = list(run.pool.map(_doubts, *zip(*calls, strict=True), chunksize=10))
        names = {call[0].name for call, own in zip(calls, asked, strict=True) if own == (sign > 0)}
        print(f"{label}: {sum(asked)} of {len(asked)}. At fault: {sorted(names)}", flush=True)


def budgets(run, folder):
    import matplotlib.pyplot as plt

    runs = (
        run(protocol.tables(folder), 8, trainings=budget).with_columns(budget=budget)
        for budget in protocol.BUDGETS
    )
    bands = protocol.show_budgets(pl.concat(runs))
    figure, panel = plt.subplots(figsize=(4.6, 4.0), layout="constrained")
    panel.plot([0, 1], [0, 1], "--", color="grey", label="Exact")
    panel.scatter(
        bands["risk"], bands["seen"], 40 + 900 * bands["share"], label="Runs in a band, by area"
    )
    panel.set(xlabel="result.risk", ylabel="Share of answers more than epsilon behind")
    panel.legend(frameon=False, markerscale=0.4)
    Path("bench-results").mkdir(exist_ok=True)
    figure.savefig("bench-results/risk.png", dpi=110)


def _regrets(source, seed, trainings):
    problem = source.problem(seed)
    search = problem.eliminator(seed=seed, budget=trainings * problem.rungs[-1])
    while not search.done:
        jobs = search.ask(1)
        search.tell(jobs, problem.scores[jobs.arm, jobs.rung])
    result = search.result()
    if result.regret is None:
        return np.nan, np.nan
    return np.divide(
        [result.regret, np.nanmax(problem.scores[:, -1]) - result.score], problem.epsilon
    )


def regret(run, folder):
    """`result.regret` against the truth, in five groups of runs by what it said, in units of ε."""
    tables = protocol.tables(folder)
    calls = [
        (t, protocol.seed_of(t, at), budget)
        for t in tables
        for at in range(2)
        for budget in (5, 10, 20)
    ]
    pairs = np.array(list(run.pool.map(_regrets, *zip(*calls, strict=True), chunksize=10)))
    pairs = pairs[np.isfinite(pairs[:, 0])]
    for part in np.array_split(pairs[np.argsort(pairs[:, 0])], 5):
        print("| {:.2g} | {:.2g} |".format(*part.mean(0)))


def within_top(run, folder):
    for arms, count in ((10**6, 4),):
        rows = by_name(
            run(protocol.families(folder / "families.py", arms), count, within_top=0.001)
        )
        print(
            f"{arms:,} arms: {geometric(rows['trainings'].to_numpy()):.0f} trainings, "
            f"{rows['trainings'].max():.0f} at most; wrong {rows['wrong'].mean():.1%}"
        )


def _guesses(source, seed):
    problem = source.problem(seed)
    search, seen = problem.eliminator(seed=seed), []
    while not search.done:
        jobs = search.ask(8)
        search.tell(jobs, problem.scores[jobs.arm, jobs.rung])
        if not search.done and (not seen or search._glance().cost > 1.2 * seen[-1][0]):
            seen.append(((result := search.result()).cost, result.expected_remaining))
    final = search.result().cost
    return [(final - cost) / guess for cost, guess in seen if guess]


def remaining(run, folder):
    sources = [*protocol.tables(folder), *protocol.families(folder / "families.py", 500)]
    ratios = np.concatenate(list(run.pool.map(_guesses, sources * 3, range(3 * len(sources)))))
    print(
        "True remaining cost over the guess, at 10%, 50% and 90%:",
        np.quantile(ratios, [0.1, 0.5, 0.9]),
    )


ALL = (truth, recast, questions, direction, budgets, regret, within_top, remaining)
STUDIES = {study.__name__: study for study in ALL}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("studies", nargs="*", help=f"among {', '.join(STUDIES)} (default: all)")
    parser.add_argument(
        "--scale", type=float, default=1.0, help="a factor on the numbers of trials"
    )
    options = parser.parse_args()
    with ProcessPoolExecutor(mp_context=get_context("spawn")) as workers:
        for name in options.studies or STUDIES:
            STUDIES[name](Trials(workers, options.scale), options.folder.resolve())
