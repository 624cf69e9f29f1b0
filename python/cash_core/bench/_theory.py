"""The studies that hold the method to its theory: the hard instance, and the law of cost."""

from __future__ import annotations

import itertools
from dataclasses import dataclass
from functools import partial

import numpy as np
import polars as pl

from .._spec.arguments import Floats, Integers
from .._spec.envelopes import PowerLaw
from ..synthetic import Problem
from . import _plots
from ._tasks import Task, task_of
from ._trials import Bench, Rows, by_source, shown

_RULES = {
    "low_rung": "First rung only",
    "top_rung": "Top rung only",
    "cash:envelope=true": "By capacity",
}
_SMALL, _BIG = 200, 10


def _bias(scale: Floats, alpha: float, arm: Integers, fidelity: Floats) -> Floats:
    return np.asarray(scale[arm] * fidelity**-alpha)


@dataclass(frozen=True)
class Hard:
    """Small arms end at ½ and have no bias. One big arm ends at ½ + 2ε, with `ratio` times that
    lead for its bias at the first rung. The other big arms look the same there, and end at ½."""

    epsilon: float
    ratio: float

    @property
    def name(self) -> str:
        return f"ε = {self.epsilon:g}, ratio {self.ratio:g}"

    def task(self, seed: int) -> Task:
        big = np.where(np.random.default_rng(seed).permutation(_SMALL + _BIG) < _BIG, 1.0, 0.0)
        lead = 2 * self.epsilon * (np.arange(len(big)) == big.argmax())
        g = 2 * self.epsilon * self.ratio * big
        bias = partial(_bias, g - 2 * self.epsilon * big + lead, 0.5)
        costs = np.ones(len(big))
        return task_of(Problem(big, 0.5 + lead, g, costs, bias, seed, epsilon=self.epsilon))


def hard(bench: Bench) -> None:
    """The hard instance, over ε and the bias ratio."""
    cases = [Hard(*case) for case in itertools.product((0.005, 0.01, 0.02, 0.04), (2, 4, 8))]
    cases = cases[bench.size(0, 9) :]
    trials = bench.trials(cases, list(_RULES), 20)
    about = pl.DataFrame([{"source": case.name, **vars(case)} for case in cases])
    summary = by_source(trials).join(about, on="source", maintain_order="left")
    with _plots.panels(bench.path(".png"), 1, 2, (5.0, 3.6)) as (wrong, cost):
        for (method, ratio), rows in summary.group_by("method", "ratio", maintain_order=True):
            rule = list(_RULES).index(method)
            style = {
                "color": f"C{rule}",
                "marker": "os^"[rule],
                "linestyle": {2: "-", 4: "--", 8: ":"}[ratio],
            }
            wrong.plot(rows["epsilon"], rows["wrong"] / rows["trials"], fillstyle="none", **style)
            cost.errorbar(
                rows["epsilon"],
                rows["cost"],
                rows["error"],
                label=f"{_RULES[method]}, ratio {ratio}",
                **style,
            )
        wrong.set(ylabel="Answers more than ε behind the best")
        cost.set(yscale="log", ylabel=_plots.COST)
        for panel in (wrong, cost):
            panel.set(xscale="log", xlabel="ε (σ is 0.01)")
            panel.set_xticks(ticks := about["epsilon"].unique().to_list(), map(str, ticks))
            panel.minorticks_off()
        _plots.in_percent(wrong.yaxis, cost.yaxis)
        cost.figure.legend(loc="outside right center", frameon=False, fontsize=8)
    bench.save(trials, shown(summary))


def _stops(alpha: float, sigma: float, arms: int, seed: int) -> Rows:
    """Where each parked arm stopped, on a ladder long enough that few reach its top."""
    rng, rungs, epsilon = np.random.default_rng(seed), tuple(2**k for k in range(25)), 0.002
    value, g = 0.8 - 10 ** rng.uniform(-2, -1, arms), 10 ** rng.uniform(-0.5, 0.3, arms)
    value[0] = 0.8
    bias = partial(_bias, g * rng.uniform(0.4, 0.6, arms), alpha)
    problem = Problem(g, value, g, np.ones(arms), bias, seed, rungs, sigma, epsilon)
    search = problem.eliminator(envelope=PowerLaw(g, alpha))
    while not search.done:
        jobs = search.ask(64)
        search.tell(jobs, problem.train(jobs))
    stopped = search.result().arms.select("fidelity", ratio=g / (0.8 - value + epsilon))
    # Those at the top are the winner and the audited.
    return (
        stopped.filter(pl.col("fidelity") < rungs[-1])
        .with_columns(alpha=alpha, sigma=sigma)
        .to_dicts()
    )


def law(bench: Bench) -> None:
    """Whether an arm's stopping fidelity grows like (g/gap)^(1/α)."""
    alphas, sigmas = (1.0, 0.5, 0.35), (0.0, 0.002)
    stops = bench.map(
        _stops, itertools.product(alphas, sigmas, [bench.size(1000, 60)], range(bench.count(5)))
    )
    slopes = []
    with _plots.panels(bench.path(".png"), 1, len(sigmas), (4.8, 3.6)) as axes:
        for (alpha, sigma), rows in stops.group_by("alpha", "sigma", maintain_order=True):
            ratio, fidelity = rows["ratio"].to_numpy(), rows["fidelity"].to_numpy()
            line, spread = np.polyfit(np.log(ratio), np.log(fidelity), 1, cov=True)
            slopes.append(
                (alpha, sigma, f"{1 / alpha:.2f}", f"{line[0]:.2f} ± {spread[0, 0] ** 0.5:.2f}")
            )
            panel, colour = axes[sigmas.index(sigma)], f"C{alphas.index(alpha)}"
            panel.loglog(ratio[:600], fidelity[:600], ".", color=colour, alpha=0.2)
            ends = np.array([ratio.min(), ratio.max()])
            label = f"α = {alpha:g}: slope {line[0]:.2f}, theory {1 / alpha:.2f}"
            panel.loglog(ends, np.exp(np.polyval(line, np.log(ends))), color=colour, label=label)
            panel.set(
                title=f"σ = {sigma:g}",
                xlabel="g / (gap + ε)",
                ylabel="Fidelity at which the arm stopped",
            )
            panel.legend(frameon=False, fontsize=8)
    bench.save(stops, pl.DataFrame(slopes, ["α", "σ", "1/α", "Slope"], orient="row"))
