"""The problems that the forecast is judged on, and one trial of each. docs/benchmarks.md explains.

A table is a folder with curves.parquet, arms.parquet and meta.json. A trial searches a random half
of its arms, with no noise between seeds, in batches of eight.
"""

import importlib.util
import sys
import zlib
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import cash_core as cc
import numpy as np
import polars as pl
import unseen_families
from cash_core._spec.tuning import tuned
from cash_core.bench._folders import read_folder
from cash_core.tables import CurveTable

LEFT_OUT = ("gemstones",)
BUDGETS = (5, 10, 20, 40)


@dataclass(frozen=True)
class Problem:
    rungs: list
    scores: np.ndarray  # [arm, rung]; higher is better, and NaN is a failure
    pool: pl.DataFrame
    epsilon: float
    resume: bool = True

    def half(self, seed):
        rows = np.random.default_rng(seed).permutation(len(self.pool))[: len(self.pool) // 2]
        return replace(self, scores=self.scores[rows], pool=self.pool[rows])

    def eliminator(self, **changes):
        capacity = "params" if "params" in self.pool.columns else None
        arguments = {"capacity": capacity, "fidelities": self.rungs, "resume": self.resume}
        return cc.Eliminator(
            self.pool, epsilon=self.epsilon, **{"direction": "maximize"} | arguments | changes
        )

    def place(self, arm):
        """1, plus the arms that end more than epsilon better."""
        finals = self.scores[:, -1]
        own = -np.inf if arm is None or np.isnan(finals[arm]) else finals[arm]
        return 1 + int(np.sum(finals > own + self.epsilon * (1 + 1e-9)))


@cache
def read_table(folder, run=0, dense=False):
    curves, settings, meta = read_folder(folder)
    if "seed" in curves.columns:
        curves = curves.filter(pl.col("seed") == curves["seed"].unique().sort()[run])
    table = CurveTable(curves, direction=meta["direction"])
    table = table.dense() if dense else table
    arms = np.arange(len(table))
    scores = np.stack(
        [table.scores(arms, 0 * arms, 0 * arms + k) for k in range(len(table.fidelities))], 1
    )
    scores = scores * (-1 if meta["direction"] == "minimize" else 1)
    scores[np.logical_or.accumulate(~np.isfinite(scores), axis=1)] = np.nan
    pool = pl.DataFrame({"arm": table.names}).join(
        settings.cast({"arm": pl.Series(table.names).dtype}),
        "arm",
        maintain_order="left",
    )
    return Problem(table.fidelities, scores, pool, meta["epsilon"], meta["resume"])


@dataclass(frozen=True)
class Table:
    folder: Path
    run: int = 0  # which of its seeds

    @property
    def name(self):
        return self.folder.name

    @property
    def source(self):
        return self.name.split("_")[0]

    def problem(self, seed, dense=False):
        return read_table(self.folder, self.run, dense).half(seed)


def _stopped_at(share):
    def stopped(problem):
        count = max(2, np.searchsorted(problem.rungs, share * problem.rungs[-1], "right"))
        return replace(problem, rungs=problem.rungs[:count], scores=problem.scores[:, :count])

    return stopped


# Other problems that a table holds. A shorter training has other winners, and curves still steep.
RECASTS = {
    "Training ends at half its length": _stopped_at(1 / 2),
    "… at a fifth": _stopped_at(1 / 5),
    "ε is a third": lambda p: replace(p, epsilon=p.epsilon / 3),
    "60 arms at most": lambda p: replace(p, scores=p.scores[:60], pool=p.pool[:60]),
    "No columns": lambda p: replace(p, pool=p.pool.select("arm")),
}


@dataclass(frozen=True)
class Recast(Table):
    how: str = ""

    def problem(self, seed, dense=False):
        return RECASTS[self.how](super().problem(seed, dense))


@cache
def families_in(path):
    """The module's FAMILIES, by name. None: those beside this file."""
    module = unseen_families
    if path is not None:
        spec = importlib.util.spec_from_file_location("families", path)
        sys.dont_write_bytecode = True
        spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    return {make.__name__: (make, meta) for make, meta in module.FAMILIES.items()}


@dataclass(frozen=True)
class Family:
    path: Path | None
    name: str
    arms: int
    hidden: bool = False  # whether all columns but capacity are
    source = "families"

    def problem(self, seed):
        make, meta = families_in(self.path)[self.name]
        rungs, scores, pool = make(self.arms, np.random.default_rng(seed))
        scores = scores * (-1 if meta["direction"] == "minimize" else 1)
        return Problem(
            rungs.tolist(), scores, pool.select("params") if self.hidden else pool, meta["epsilon"]
        )


def tables(shared):
    folders = sorted(file.parent for file in shared.glob("*/*/meta.json"))
    return [Table(folder) for folder in folders if folder.name not in LEFT_OUT]


def families(path, arms, hidden=False):
    return [Family(path, name, arms, hidden) for name in families_in(path)]


def trial(source, seed, tuning=None, trainings=None, **changes):
    """One search. With a budget of this many `trainings`, it runs one job at a time."""
    problem = source.problem(seed)
    full, arms = problem.rungs[-1], len(problem.pool)
    with tuned(tuning or {}):
        search = problem.eliminator(seed=seed, budget=trainings and trainings * full, **changes)
    while not search.done:
        jobs = search.ask(1 if trainings else 8)
        search.tell(jobs, problem.scores[jobs.arm, jobs.rung])
    result = search.result()
    place, allowed = problem.place(result.best), int(changes.get("within_top", 0) * arms)
    return {
        "name": source.name,
        "source": source.source,
        "cost": result.cost / full / arms,
        "trainings": result.cost / full,
        "wrong": place > 1 + allowed or not (result.certified or trainings),
        "place": place,
        "risk": result.risk,
        "untried": result._summary["untried"] / arms,
    }


def seed_of(source, trial):
    """Tables of one size would otherwise all be halved alike, and err together."""
    return zlib.crc32(source.name.encode()) % 1000 * 1000 + trial


def geometric(values):
    return float(np.exp(np.log(np.asarray(values)).mean()))


def by_name(trials):
    means = pl.col("cost", "trainings", "wrong", "untried").mean()
    place = pl.col("place").log().mean().exp()
    return trials.group_by("source", "name", maintain_order=True).agg(means, place=place)


def show(label, trials):
    """Cost; wrong; the problems that are wrong in over 20% of trials; and the highest cost."""
    rows = by_name(trials)
    often = rows.filter(pl.col("wrong") > 0.2).sort("wrong", descending=True)
    named = ", ".join(
        f"`{name}` {wrong:.0%}" for name, wrong in often.select("name", "wrong").rows()
    )
    print(
        f"| {label} | {geometric(rows['cost']):.1%} | {rows['wrong'].mean():.1%} | "
        f"{named or 'None'} | {rows['cost'].max():.0%} |",
        flush=True,
    )


def show_budgets(trials):
    """The place at each budget, and the calibration of the risk. Returns its five bands."""
    for (budget,), own in trials.group_by("budget", maintain_order=True):
        print(f"Place at {budget} trainings: {geometric(by_name(own)['place']):.2f}")
    bands = trials.group_by(band=(5 * pl.col("risk")).floor().clip(0, 4))
    bands = bands.agg(pl.mean("risk"), seen=pl.mean("wrong"), share=pl.len() / len(trials))
    gap = ((bands["risk"] - bands["seen"]).abs() * bands["share"]).sum()
    print(f"The risk's gap from the rate seen: {gap:.3f}", flush=True)
    return bands.sort("risk")
