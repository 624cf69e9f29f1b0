"""The benchmarks' pictures."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, NullFormatter

from ._meter import SHARES, TOP
from ._trials import interval, percent

COST = "Cost, as a share of training all"


@contextmanager
def panels(
    path: Path, rows: int, columns: int, size: tuple[float, float] = (4.2, 3.4)
) -> Iterator[Any]:
    """A flat array of axes, saved on leaving."""
    figure = Figure(figsize=(size[0] * columns, size[1] * rows), layout="constrained")
    axes = figure.subplots(rows, columns, squeeze=False).ravel()
    for panel in axes:
        panel.grid(alpha=0.25)
        panel.spines[["top", "right"]].set_visible(False)
    yield axes
    figure.savefig(path, dpi=110)


def in_percent(*axes: Any) -> None:
    for axis in axes:
        axis.set_major_formatter(FuncFormatter(lambda share, _: percent(share)))
        axis.set_minor_formatter(NullFormatter())


def cost_and_errors(
    path: Path, summary: pl.DataFrame, labels: Mapping[str, str], title: str
) -> None:
    """A point for each method and setting. The first method stands out."""
    with panels(path, 1, 1, (8.5, 4.8)) as (panel,):
        kinds = summary.with_columns(kind=pl.col("method").str.extract("^([^:]*)"))
        for at, ((kind,), rows) in enumerate(kinds.group_by("kind", maintain_order=True)):
            style = {"marker": "osD^v<>Ph"[at % 9], "s": 34, "alpha": 0.8}
            style = style if at else {"marker": "*", "s": 330, "color": "black", "zorder": 3}
            rate = rows["wrong"] / rows["trials"]
            panel.scatter(rows["cost"], rate, label=labels.get(kind, kind), **style)
        panel.axhline(0.05, color="grey", linestyle="--", linewidth=1, label="δ = 5%")
        panel.set(
            xscale="log", xlabel=COST, ylabel="Answers more than ε behind the best", title=title
        )
        panel.set_yscale(
            "function", functions=(lambda y: np.sign(y) * abs(y) ** 0.5, lambda y: y * abs(y))
        )
        panel.set(ylim=(-0.001, 1), yticks=[0, 0.01, 0.05, 0.1, 0.25, 0.5, 1])
        panel.set_xticks(
            [t for t in (0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1) if t >= panel.get_xlim()[0]]
        )
        in_percent(panel.xaxis, panel.yaxis)
        panel.figure.legend(loc="outside right center", frameon=False)


def progress(path: Path, trials: pl.DataFrame, taus: pl.DataFrame) -> None:
    """What each method knew by each cost, as a mean and standard error over all trials."""
    traces = {
        "regret_at": "Regret of the arm held: ln(1 + regret/ε)",
        "spearman_at": "Spearman's ρ with the true ranking",
        "overlap_at": f"Overlap with the true top {TOP}",
    }
    methods = trials.partition_by("method", maintain_order=True)
    with panels(path, 2, 3) as axes:
        for at, rows in enumerate(methods):
            name, colour = rows["method"][0], f"C{at}"
            for panel, (column, label) in zip(axes, traces.items(), strict=False):
                values = np.array(rows[column].to_list())
                if column == "regret_at":
                    values = np.log1p(values / rows.select("epsilon").to_numpy())
                known = np.isfinite(values).all(axis=0)
                mean, error = (
                    values[:, known].mean(axis=0),
                    values[:, known].std(axis=0) / len(rows) ** 0.5,
                )
                panel.plot(SHARES[known], mean, color=colour, label=name)
                panel.fill_between(
                    SHARES[known], mean - error, mean + error, color=colour, alpha=0.2
                )
                panel.set(xscale="log", xlabel=COST, ylabel=label)
            if spends := list(filter(None, rows["spend_by_quarter"].to_list())):
                axes[3].plot([1, 2, 3, 4], np.mean(spends, axis=0), "o-", color=colour)
        axes[0].set_ylim(bottom=0)
        axes[3].set(
            xticks=[1, 2, 3, 4],
            xlabel="Quarter of capacity, smallest first",
            ylabel="Share of the spend",
        )
        few = taus["source"].n_unique() <= 10
        for (source,), rows in taus.group_by("source", maintain_order=True):
            if few:
                axes[4].errorbar(*rows["share", "tau", "error"], label=source, linestyle="--")
            else:
                axes[4].plot(*rows["share", "tau"], color="grey", alpha=0.4, linewidth=0.8)
        axes[4].set(
            xscale="log",
            xlabel="Rung, as a share of the top one",
            ylabel="Kendall's τ with the top rung",
        )
        in_percent(*(axes[at].xaxis for at in (0, 1, 2, 4)), axes[3].yaxis)
        axes[5].axis("off")
        for panel, place, title in (
            (axes[0], "upper left", "Methods"),
            (axes[4], "lower right", "Sources (τ)"),
        )[: 1 + few]:
            legend = axes[5].legend(
                *panel.get_legend_handles_labels(),
                loc=place,
                title=title,
                frameon=False,
                fontsize=8,
            )
            axes[5].add_artist(legend)


def promised_and_observed(path: Path, rates: pl.DataFrame) -> None:
    bases = rates.partition_by("basis", maintain_order=True)
    with panels(path, 1, len(bases)) as axes:
        for panel, rows in zip(axes, bases, strict=True):
            panel.plot([0, 0.21], [0, 0.21], "--", color="grey", label="promised")
            for at, ((source,), line) in enumerate(rows.group_by("source", maintain_order=True)):
                rate = (line["wrong"] / line["trials"]).to_numpy()
                bounds = np.transpose([interval(*row) for row in line["wrong", "trials"].rows()])
                shifted = line["delta"] + 0.0015 * at
                panel.errorbar(
                    shifted, rate, np.abs(bounds - rate), fmt="o-", markersize=4, label=source
                )
            panel.set(
                title=rows["basis"][0],
                xlabel="δ promised",
                ylabel="Wrong certificates, with 95% intervals",
            )
            in_percent(panel.xaxis, panel.yaxis)
            panel.legend(frameon=False, fontsize=8)
