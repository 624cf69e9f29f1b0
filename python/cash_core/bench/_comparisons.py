"""The studies that set methods side by side on the same pools."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import polars as pl
from scipy.stats import kendalltau

from . import _plots
from ._meter import SHARES
from ._sources import Family, Source
from ._trials import Bench, Rows, by_source, over_sources, percent, shown

_USUAL = ("cash", "halving", "asha", "hyperband", "top_few", "random")
_LABELS = {
    "cash": "cash-core, as it comes",
    "halving": "Successive halving",
    "asha": "ASHA",
    "hyperband": "Hyperband",
    "top_few": "One epoch, finish the best",
    "random": "Random search",
    "optuna_halving": "Optuna's halving",
    "optuna_hyperband": "Optuna's Hyperband",
    "syne_tune_asha": "Syne Tune's ASHA",
    "low_rung": "Elimination, first rung",
    "top_rung": "Elimination, top rung",
}
_STARTS = (0, 0.06, 0.12, 0.25)
_ABLATIONS = (
    *("cash", "cash:columns=false", "low_rung", "top_rung", "one_envelope"),
    *(f"cash:capacity={signal}" for signal in ("shuffled", "flops", "depth", "mix")),
    "cash:resume=false",
    *(f"cash:envelope={name}" for name in ("true", "calibrated", "heuristic")),
    *(f"cash:envelope=true,alpha={alpha}" for alpha in (0.25, 1)),
    *(f"cash:envelope=calibrated,alpha={alpha}" for alpha in (0.25, 1, "estimate", "grid")),
)


def _taus(source: Source, seed: int) -> Rows:
    task = source.task(seed)
    arms = np.arange(len(task))
    seen = [task.scores(arms, 0 * arms, 0 * arms + point) for point in task.rungs]
    return [
        {
            "source": source.name,
            "share": task.grid[point] / task.grid[-1],
            "tau": kendalltau(scores, seen[-1], nan_policy="omit").statistic,
        }
        for point, scores in zip(task.rungs, seen, strict=True)
    ]


def _compare(bench: Bench, sources: Sequence[Source], methods: Sequence[str], seeds: int) -> None:
    trials = bench.trials(sources, methods, seeds, traced=True)
    taus = bench.each(_taus, sources, seeds)
    taus = taus.group_by("source", "share", maintain_order=True).agg(
        pl.mean("tau"), error=(pl.std("tau") / pl.len().sqrt()).fill_null(0)
    )
    taus.write_parquet(bench.path("-tau.parquet"))
    _plots.progress(bench.path(".png"), trials, taus)
    bench.save(
        trials, shown(over_sources(trials)), _along_the_way(trials), shown(by_source(trials))
    )


def _along_the_way(trials: pl.DataFrame) -> pl.DataFrame:
    """Means over all trials at three costs. A method that has stopped keeps what it had."""
    cells = {}
    for share in (0.03, 0.1, 0.3):
        at = int(np.abs(SHARES - share).argmin())
        good = pl.col("first_good") <= SHARES[at]
        cells[f"Has held a good arm by {percent(SHARES[at], 2)}"] = good.mean().round(2)
        rho = pl.col("spearman_at").list.get(at)
        cells[f"Spearman's ρ at {percent(SHARES[at], 2)}"] = rho.mean().round(2)
    return trials.group_by("method", maintain_order=True).agg(**cells)


def compare(bench: Bench) -> None:
    """--methods on --family or --tables, with every metric."""
    _compare(bench, bench.families or bench.tables, bench.methods or _USUAL, 20)


def peers(bench: Bench) -> None:
    """The default against every baseline and peer, each at many settings, on the tables."""
    own = [(eta, start) for eta in (2, 3, 4) for start in _STARTS]
    theirs = [(3, 0), (2, 0.06), (2, 0.12), (3, 0.12), (3, 0.25)]
    settings = dict.fromkeys(("halving", "asha", "hyperband"), own)
    settings |= dict.fromkeys(("optuna_halving", "optuna_hyperband", "syne_tune_asha"), theirs)
    methods = [
        "cash",
        *(
            f"{name}:eta={eta},start={start}"
            for name, listed in settings.items()
            for eta, start in listed[: bench.size(len(listed), 1)]
        ),
        *(f"top_few:keep={keep}" for keep in (3, 0.1, 0.25, 0.5, 0.75)),
        *(f"random:share={share}" for share in (0.25, 0.5, 0.9)),
        *("low_rung", "top_rung"),
    ]
    trials = bench.trials(bench.tables, methods, 50)
    summary = over_sources(trials)
    title = f"{len(bench.tables)} table(s) of real curves; a point for each setting"
    _plots.cost_and_errors(bench.path(".png"), summary, _LABELS, title)
    bench.save(trials, shown(summary.sort("cost")))


def mixed(bench: Bench) -> None:
    """Best first against CASH rounds, and against itself without capacity, on a large pool."""
    pool = [Family("mixed", bench.size(100_000, 300))]
    methods = ["cash:envelope=true", "one_envelope:envelope=true", "cash", "one_envelope"]
    others = ["rounds", "rounds:rounds=1.5", "top_rung", "clairvoyant", "halving:eta=4"]
    trials = bench.trials(pool, [*methods, *others], 20)
    bench.save(trials, shown(by_source(trials)))


def ablations(bench: Bench) -> None:
    """One part changed at a time, on `mixed` and on the tables."""
    shared = "cash:envelope=true,shared_seeds=true"
    made = bench.trials([Family("mixed", bench.size(10_000, 100))], [*_ABLATIONS, shared], 10)
    real = bench.trials(bench.tables, _ABLATIONS, 20)
    with_signals = real.filter(pl.col("method").str.contains("^cash$|capacity|one_envelope"))
    trials = pl.concat([made, real], how="vertical_relaxed")
    bench.save(
        trials, shown(by_source(made)), shown(over_sources(real)), shown(by_source(with_signals))
    )
