"""How busy many workers stay, on a simulated clock, through the runner that `run` uses."""

import argparse
import heapq
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
from cash_core import synthetic
from cash_core._running.calls.attempt import Attempt
from cash_core._running.runner.progress import Progress
from cash_core._running.runner.runner import Runner
from cash_core._running.workers.base import Workers

# Simulated time between looks at the clock, when no job ends sooner.
TICK = 20.0


class Simulated(Workers):
    """A job takes as long as it costs, or ten times that if it is one of the slow ones."""

    def __init__(self, problem, count, slow):
        self.problem, self.count, self.slow = problem, count, slow
        self.rng, self.time, self.running = np.random.default_rng(problem.seed), 0.0, []
        self.spend = self.busy = 0.0
        arms = np.arange(len(problem.value))
        self.first_scores = problem.scores(arms, 0 * arms, 0 * arms).tolist()

    def slots(self):
        return self.count

    def now(self):
        return self.time

    def submit(self, job, route):
        cost = self.problem.unit_cost[job.arm] * (job.fidelity - job.start)
        seconds = cost * (10 if self.rng.random() < self.slow else 1)
        self.spend += cost
        heapq.heappush(self.running, (self.time + seconds, job.id, job, seconds))

    def wait(self, seconds):
        until = min(self.running[0][0], self.time + seconds)
        self.busy += len(self.running) * (until - self.time)
        self.time = until
        if self.running[0][0] > until:
            return []
        _, _, job, took = heapq.heappop(self.running)
        first = job.rung == job.seed == 0
        return [
            (job, Attempt(self.first_scores[job.arm] if first else self.problem(job), seconds=took))
        ]


def simulate(arms, count, slow, seed, backups=True):
    """(share of time busy, spend of every job started, time to the certificate)."""
    problem = synthetic.make("mixed", arms, seed)
    el, workers = problem.eliminator(), Simulated(problem, count, slow)
    Runner(
        el,
        workers,
        Progress(False),
        least_backup_seconds=0 if backups else np.inf,
        tick=TICK * (count > 1) or np.inf,
    ).run()
    assert el.result().certified
    return workers.busy / (count * workers.time), workers.spend, workers.time


def plot(counts, rows, path):
    import matplotlib.pyplot as plt

    figure, axes = plt.subplots(1, 3, figsize=(11, 3.4), layout="constrained")
    titles = "Share of time busy", "Spend, over the serial spend", "Speed-up over one worker"
    for at, (axis, title) in enumerate(zip(axes, titles, strict=True)):
        for slow, label in ((0.0, "even jobs"), (0.05, "5% of jobs ten times slower")):
            axis.plot(counts, [rows[slow, count][at] for count in counts], "o-", label=label)
        axis.set(title=title, xlabel="workers", xscale="log", xticks=counts, xticklabels=counts)
        axis.minorticks_off()
        axis.grid(alpha=0.3)
    axes[0].set_ylim(0, 1.03)
    axes[0].legend()
    axes[2].plot(counts, counts, ":", color="grey")
    axes[2].set_yscale("log")
    figure.savefig(path, dpi=90)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--arms", type=int, default=100_000)
    parser.add_argument("--pools", type=int, default=50, help="for 64 workers")
    parser.add_argument("--plot-pools", type=int, default=6, help="for each point of the plot")
    parser.add_argument("--plot", type=Path, default=Path("docs/workers.png"))
    options = parser.parse_args()
    with ProcessPoolExecutor(mp_context=get_context("spawn")) as pool:
        runs = {}

        def measure(count, slow, pools):
            keys = [(n, s, seed) for n, s in ((1, 0.0), (count, slow)) for seed in range(pools)]
            for key in keys:
                runs[key] = runs.get(key) or pool.submit(simulate, options.arms, *key)
            serial, these = np.reshape([runs[key].result() for key in keys], (2, pools, 3))
            row = these[:, 0].mean(), *(these / serial)[:, 1:].mean(axis=0) ** [1, -1]
            print(f"{count} workers, {slow:.0%} slow, {pools} pools: {row[0]:.1%} busy, ", end="")
            print(f"{row[1]:.2f} of the serial spend, {row[2]:.1f} times as fast", flush=True)
            return row

        for slow in (0.0, 0.05):
            measure(64, slow, options.pools)
        bare = [
            pool.submit(simulate, options.arms, 64, 0.05, seed, False)
            for seed in range(options.pools)
        ]
        print(f"the same without backups: {np.mean([run.result()[0] for run in bare]):.1%} busy")
        if options.plot_pools:
            counts = [1, 4, 16, 64, 256, 1024]
            rows = {(s, n): measure(n, s, options.plot_pools) for s in (0.0, 0.05) for n in counts}
            plot(counts, rows, options.plot)


if __name__ == "__main__":
    main()
