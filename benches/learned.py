"""The default envelope, on real tables and on synthetic sweeps. docs/benchmarks.md explains.

FOLDER holds the tables, each two levels down, and a module families.py.
"""

import argparse
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import polars as pl
import protocol

# Other settings of the constants, from bolder to more careful.
CANDIDATES = {
    "boldest": {"even": 0.9, "evenness": 0.5, "climb_doubt": 0.05, "optimism": 1.2},
    "bolder": {"even": 1.1, "evenness": 0.65, "climb_doubt": 0.1},
    "less optimism": {"optimism": 1.1},
    "less unknown": {"unknown": 0.1, "climbing": 0.4},
    "default": {},
    "more careful": {"even": 1.6, "evenness": 0.95, "optimism": 2},
}
BANDS = [0.05, 0.1, 0.2, 0.4, 0.7]


class Trials:
    def __init__(self, pool, scale):
        self.pool, self.scale = pool, scale

    def __call__(self, sources, count, first=0, **changes):
        """`count` trials of each source, and a fifth as many of a very large table."""
        calls = [
            (source, first + 1000 * getattr(source, "run", 0) + seed)
            for source in sources
            for seed in range(
                max(1, round(count * self.scale / (5 if source.source == "nasbench201" else 1)))
            )
        ]
        rows = self.pool.map(
            partial(protocol.trial, **changes), *zip(*calls, strict=True), chunksize=10
        )
        return pl.DataFrame(list(rows))


def by_name(trials):
    means = pl.col("cost", "trainings", "wrong", "untried").mean()
    return trials.group_by("source", "name", maintain_order=True).agg(
        means, place=pl.col("place").log().mean().exp()
    )


def geometric(values):
    return float(np.exp(np.log(values).mean()))


def show(label, rows):
    worst = rows.sort("wrong")[-1]
    print(
        f"| {label} | {geometric(rows['cost'].to_numpy()):.1%} | {rows['wrong'].mean():.1%} | "
        f"{worst['wrong'][0]:.0%}, `{worst['name'][0]}` | {rows['untried'].mean():.0%} |",
        flush=True,
    )


def truth(run, folder):
    tables, path = protocol.tables(folder), folder / "families.py"
    rows = by_name(run(tables, 100))
    print("| Table | Cost | Wrong | Untried |")
    for row in rows.iter_rows(named=True):
        print(
            f"| `{row['name']}` | {row['cost']:.1%} | {row['wrong']:.0%} | {row['untried']:.0%} |"
        )
    print("| Problems | Cost | Wrong | At worst | Untried |")
    show(f"The {len(tables)} tables", rows)
    seeds = [
        protocol.Table(t.folder, n) for t in tables if t.source == "arlbench" for n in range(10)
    ]
    show("ARLBench, each seed", by_name(run(seeds, 20)))
    for arms, count in ((50, 100), (500, 100), (5000, 40)):
        show(f"The families, {arms:,} arms", by_name(run(protocol.families(path, arms), count)))
    hidden = by_name(run(protocol.families(path, 500, hidden=True), 50))
    show("… 500, columns hidden", hidden.filter(pl.col("name") != "rare_family"))
    show("… `rare_family` so", hidden.filter(name="rare_family"))
    for (name,), own in by_name(run(protocol.families(None, 500), 100)).group_by(
        "name", maintain_order=True
    ):
        show(f"`{name}`", own)


def recast(run, folder):
    print("| The tables, recast | Cost | Wrong | At worst | Untried |")
    for how in protocol.RECASTS:
        tables = [protocol.Recast(table.folder, how=how) for table in protocol.tables(folder)]
        show(how, by_name(run(tables, 50)))


def held_out(run, folder):
    """Each source is judged with the cheapest candidate that is true enough on all the others."""
    sources = [*protocol.tables(folder), *protocol.families(folder / "families.py", 500)]
    grid = {}
    print("| Constants | Cost | Wrong | At worst | Untried |")
    for name, changes in CANDIDATES.items():
        tuning = {f"forecast.{constant}": value for constant, value in changes.items()}
        grid[name] = rows = by_name(run(sources, 30, first=10**5, tuning=tuning))
        show(f"{name}: tables", rows.filter(pl.col("source") != "families"))
        show(f"{name}: families", rows.filter(source="families"))

    def chosen(left_out):
        others = {name: rows.filter(pl.col("source") != left_out) for name, rows in grid.items()}
        wrong = {
            name: rows.group_by(pl.col("source") == "families").agg(pl.mean("wrong"))["wrong"].max()
            for name, rows in others.items()
        }
        safe = [name for name in grid if wrong[name] <= 0.03] or [min(wrong, key=wrong.get)]
        return min(safe, key=lambda name: geometric(others[name]["cost"].to_numpy()))

    choices = {
        source: chosen(source) for source in grid["default"]["source"].unique(maintain_order=True)
    }
    rows = pl.concat(grid[name].filter(source=source) for source, name in choices.items())
    print(choices)
    show("Held out: tables", rows.filter(pl.col("source") != "families"))
    show("Held out: families", rows.filter(source="families"))


def budgets(run, folder):
    import matplotlib.pyplot as plt

    tables = [t for t in protocol.tables(folder) if len(protocol.read_table(t.folder).pool) >= 400]
    runs = {budget: run(tables, 20, trainings=budget) for budget in (10, 20, 40)}
    for budget, trials in runs.items():
        print(f"Place at {budget} trainings: {geometric(by_name(trials)['place'].to_numpy()):.2f}")
    trials = pl.concat(runs.values())
    bands = (
        trials.group_by(band=pl.Series(np.searchsorted(BANDS, trials["risk"])))
        .agg(pl.mean("risk"), seen=pl.mean("wrong"), share=pl.len() / len(trials))
        .sort("risk")
    )
    print(bands)
    figure, panel = plt.subplots(figsize=(4.6, 4.0), layout="constrained")
    panel.plot([0, 1], [0, 1], "--", color="grey", label="Exact")
    panel.scatter(
        bands["risk"], bands["seen"], 40 + 900 * bands["share"], label="Runs in a band, by area"
    )
    panel.set(xlabel="result.risk", ylabel="Share of answers more than epsilon behind")
    panel.legend(frameon=False, markerscale=0.4)
    Path("bench-results").mkdir(exist_ok=True)
    figure.savefig("bench-results/risk.png", dpi=110)


def within_top(run, folder):
    for arms, count in ((10**4, 10), (10**6, 4)):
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


ALL = (truth, recast, held_out, budgets, within_top, remaining)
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
