"""The report's pictures. Each draws a bounded number of points, whatever the size of the pool."""

from __future__ import annotations

import io
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import polars as pl
from matplotlib import colormaps, rc_context
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter

from ..facts import Facts, inside
from ..frames import OWN_COLUMNS

_CURVES, _POINTS = 240, 1500
_SETTINGS, _CHOICES = 4, 12
_COLOURS = colormaps["viridis"]
_QUARTERS = ("Smallest quarter", "Second", "Third", "Largest quarter")
_LEADER = "#d62728"


def _ranked(result: Facts) -> pl.DataFrame:
    """The arms, each with the share of the pool that is smaller."""
    arms = result._arms_to_show.select("arm", "capacity", "status", "fidelity", "score")
    return arms.with_columns(rank=(pl.col("capacity").rank() - 0.5) / pl.len())


def _sample(arms: pl.DataFrame, most: int) -> pl.DataFrame:
    """As many arms from each rung as from any other, as far as they go."""
    place = pl.int_range(pl.len()).shuffle(0).over("fidelity")
    return arms.with_columns(place=place).bottom_k(most, by=["place", "arm"])


def _means(result: Facts, arms: pl.DataFrame) -> pl.DataFrame:
    log = result.log.join(arms.select("arm"), "arm", "semi").filter(pl.col("score").is_finite())
    return log.group_by("arm", "fidelity").agg(pl.mean("score")).sort("arm", "fidelity")


def _rungs(panel: Any, result: Facts) -> None:
    rungs = inside(result).settings.fidelities
    ticks = rungs[:: -(-len(rungs) // 10)]
    panel.set(xscale="log", xlabel="Fidelity")
    panel.set_xticks(ticks, [f"{tick:.3g}" if tick % 1 else f"{tick:g}" for tick in ticks])
    panel.xaxis.set_minor_formatter(NullFormatter())


def _without_outliers(panel: Any, scores: Any, minimize: bool) -> None:
    """A few runs that diverge would flatten all others."""
    low, high = np.quantile(scores, [0, 0.97] if minimize else [0.03, 1])
    if high > low:
        panel.set_ylim(low - 0.05 * (high - low), high + 0.05 * (high - low))


def _progress(figure: Figure, result: Facts, arms: pl.DataFrame) -> str | None:
    now = (result.cost, result.score if np.isfinite(result.gap) else np.nan, result.gap)
    cost, score, gap = np.array([*inside(result).summary["trace"], now], float).T
    top, bottom = figure.subplots(2, 1, sharex=True)
    top.step(cost, score, ".-", where="post", color=_LEADER, markevery=[-1])
    bottom.step(cost, np.where(np.isfinite(gap), gap, np.nan), ".-", where="post", markevery=[-1])
    bottom.axhline(inside(result).settings.epsilon, color="grey", linestyle="--", label="epsilon")
    top.set(ylabel="Leader's score")
    bottom.set(ylabel="Gap", xlabel="Spend", xlim=(0, 1.02 * result.cost), ylim=(0, None))
    bottom.legend(frameon=False)
    return "The gap is how much better another arm might still be, once every arm has a bound."


def _curves(figure: Figure, result: Facts, arms: pl.DataFrame) -> str | None:
    shown = pl.concat(
        [_sample(arms.drop_nulls("score"), _CURVES).drop("place"), arms.filter(status="best")]
    ).unique("arm")
    means = _means(result, shown)
    if means.is_empty():
        return None
    lines = (
        means.group_by("arm", maintain_order=True)
        .agg("fidelity", "score")
        .join(arms.select("arm", "rank"), "arm")
    )
    paths = [np.column_stack(line) for line in lines["fidelity", "score"].rows()]
    panel, ranks = figure.subplots(), lines["rank"].to_numpy()
    ends = np.array([path[-1] for path in paths])
    panel.add_collection(LineCollection(paths, colors=_COLOURS(ranks), linewidths=0.7, alpha=0.5))
    dots = panel.scatter(
        ends[:, 0], ends[:, 1], c=ranks, s=14, cmap=_COLOURS, vmin=0, vmax=1, zorder=3
    )
    if result.best is not None:
        panel.plot(
            *means.filter(arm=result.best)["fidelity", "score"],
            color=_LEADER,
            linewidth=2,
            zorder=4,
        )
    if arms["capacity"].n_unique() > 1:
        figure.colorbar(dots, label="Share of the pool that is smaller")
    _rungs(panel, result)
    _without_outliers(panel, means["score"].to_numpy(), inside(result).settings.minimize)
    panel.set(ylabel="Score")
    return f"{len(paths):,} of {len(arms):,} arms. Each stopped at its dot. The leader is red."


def _bounds(result: Facts, arms: pl.DataFrame) -> Iterator[tuple[float, Any, Any]]:
    """For each quarter of capacity: its middle, some fidelities, and the bound at each."""
    settings = inside(result).settings
    if result.envelope is not None:
        for (rank,), rows in result.envelope.table.sort("capacity_rank", "fidelity").group_by(
            "capacity_rank", maintain_order=True
        ):
            yield rank, rows["fidelity"], rows["bound"]
    elif settings.g is not None:
        progress = np.array(
            settings.vectors["progress"] if settings.vectors else settings.fidelities, float
        )
        quarters = (4 * arms["rank"].to_numpy()).astype(int)
        for quarter in np.unique(quarters):
            g = np.broadcast_to(settings.g, len(arms))[quarters == quarter].max()
            yield (
                (quarter + 0.5) / 4,
                settings.fidelities[:-1],
                g * progress[:-1] ** -settings.alpha,
            )


def _envelope(figure: Figure, result: Facts, arms: pl.DataFrame) -> str | None:
    settings, summary, bounds = (
        inside(result).settings,
        inside(result).summary,
        list(_bounds(result, arms)),
    )
    if not bounds or len(settings.fidelities) == 1:
        return None
    panel, sign = figure.subplots(), -1 if settings.minimize else 1
    sized = arms["capacity"].n_unique() > 1
    for rank, fidelities, bound in bounds if sized else bounds[1:2] or bounds:
        label = _QUARTERS[int(4 * rank)] if sized else "Bound"
        panel.plot(fidelities, bound, color=_COLOURS(rank), label=label)
    finished = arms.filter(fidelity=settings.fidelities[-1]).select("arm", final="score")
    groups = (
        (
            "Finished",
            finished["arm"].head(_CURVES).to_list(),
            {"color": "grey", "s": 8, "alpha": 0.4},
        ),
        ("Audited", summary["audited"][:_CURVES], {"color": "black", "s": 22, "marker": "D"}),
        (
            "Beat its bound",
            [v[0] for v in summary["violations"][:_CURVES]],
            {"color": _LEADER, "marker": "x"},
        ),
    )
    for label, members, style in groups:
        chosen = finished.filter(pl.col("arm").is_in(members))
        rises = (
            _means(result, chosen)
            .join(chosen, "arm")
            .filter(pl.col("fidelity") < settings.fidelities[-1])
        )
        if len(rises):
            panel.scatter(
                rises["fidelity"], sign * (rises["final"] - rises["score"]), label=label, **style
            )
    _rungs(panel, result)
    panel.set(ylabel="Gain from this rung to the top")
    panel.legend(frameon=False, fontsize=8)
    said = f"Lines: what the {result.basis} envelope allows. Points: what finished arms gained."
    if result.basis == "learned":
        said += " A learned bound also depends on the score: the lines are those of a middling arm."
    return said


def _spend(figure: Figure, result: Facts, arms: pl.DataFrame) -> str | None:
    rungs, log = inside(result).settings.fidelities, result.log
    quarters = (4 * arms["rank"].to_numpy()).astype(int)[log["arm"].to_numpy()]
    cells = quarters * len(rungs) + log["rung"].to_numpy()
    spend = np.bincount(cells, log["cost"].to_numpy(), 4 * len(rungs)).reshape(4, -1)
    panel, places, sized = figure.subplots(), np.arange(len(rungs)), arms["capacity"].n_unique() > 1
    for quarter in np.flatnonzero(spend.any(axis=1)):
        panel.bar(
            places,
            spend[quarter],
            bottom=spend[:quarter].sum(axis=0),
            color=_COLOURS((quarter + 0.5) / 4),
            label=_QUARTERS[quarter],
        )
    stride = -(-len(rungs) // 12)
    panel.set_xticks(places[::stride], [f"{rung:.4g}" for rung in rungs[::stride]])
    panel.set(xlabel="Fidelity that the jobs ran to", ylabel="Spend")
    if sized:
        panel.legend(frameon=False, fontsize=8)
    return "Where the spend went, by rung" + (" and by quarter of capacity." if sized else ".")


def _front(figure: Figure, result: Facts, arms: pl.DataFrame) -> str | None:
    names = [
        metric["name"] for metric in inside(result).settings.metrics or () if metric["compared"]
    ][:3]
    if not result.front:
        return None
    others = _sample(arms.drop_nulls("score"), _POINTS)
    finished = others["fidelity"] == inside(result).settings.fidelities[-1]
    for panel, name in zip(
        figure.subplots(1, len(names), sharey=True, squeeze=False)[0], names, strict=True
    ):
        column = f"{name}_metric" if f"{name}_metric" in result._arms_to_show.columns else name
        x = result._arms_to_show[column]
        for rows, colour, label in (
            (others.filter(~finished), "lightgrey", "Stopped early"),
            (others.filter(finished), "grey", "Finished"),
        ):
            panel.scatter(x.gather(rows["arm"]), rows["score"], s=8, color=colour, label=label)
        members = pl.DataFrame({"x": x, "y": arms["score"]})[result.front].sort("x")
        panel.step(
            *members,
            "o-" if len(names) == 1 else "o",
            where="post",
            color=_LEADER,
            markersize=4,
            label="Front",
        )
        panel.set(xlabel=_printable(name), ylabel="Score")
        panel.label_outer()
    panel.legend(frameon=False, fontsize=8)
    return "Arms that stopped early are shown at their last score."


def _printable(text: str) -> str:
    return "".join(filter(str.isprintable, text[:40]))


def _importance(figure: Figure, result: Facts, arms: pl.DataFrame) -> str | None:
    shares = result.importance.head(_CHOICES).reverse()
    if len(shares) < 2 or not shares["importance"].sum():
        return None
    panel = figure.subplots()
    panel.barh(range(len(shares)), 100 * shares["importance"], color=_COLOURS(0.35))
    panel.set_yticks(range(len(shares)), list(map(_printable, shares["setting"])))
    panel.set(xlabel="Share of the variance in final rank, in %")
    return "What each setting explains alone. Arms that are not finished count as forecast."


def _forecasts(figure: Figure, result: Facts, arms: pl.DataFrame) -> str | None:
    minimize = inside(result).settings.minimize
    hope = "forecast_low" if minimize else "forecast_high"
    rows = result._arms_to_show.drop_nulls("forecast").top_k(_CHOICES, by=hope, reverse=minimize)
    if rows.is_empty() or result.score is None:
        return None
    rows, panel = rows.sort(hope, descending=minimize), figure.subplots()
    places = range(len(rows))
    panel.hlines(places, rows["forecast_low"], rows["forecast_high"], color=_COLOURS(0.35))
    panel.scatter(rows["forecast"], places, color=_COLOURS(0.35))
    panel.axvline(result.score, color=_LEADER)
    labels = [
        f"arm {_printable(inside(result).name(arm))}, {f'stopped at {at:g}' if at else 'untried'}"
        for arm, at in rows.select("arm", "fidelity").rows()
    ]
    panel.set_yticks(places, labels)
    panel.set(xlabel="Final score")
    return "The unfinished arms that might end best, with 80% intervals. The leader's score is red."


def _settings(figure: Figure, result: Facts, arms: pl.DataFrame) -> str | None:
    if "forecast" not in result._arms_to_show.columns:
        return None
    rows = result._arms_to_show.with_columns(end=pl.coalesce("forecast", "score")).drop_nulls("end")
    rows = _sample(rows, _POINTS).filter(pl.col("end").is_finite())
    telling = result.importance.filter(pl.col("importance") > 0)["setting"]
    names = [name for name in telling if name in rows.columns and name not in OWN_COLUMNS]
    few = (
        name for name in names if rows[name].dtype.is_numeric() or rows[name].n_unique() <= _CHOICES
    )
    names = [name for name in few if rows[name].n_unique() > 1][:_SETTINGS]
    if not names:
        return None
    settings, untried = inside(result).settings, rows["status"] == "untried"
    finished = rows["fidelity"] == settings.fidelities[-1]
    groups = (
        (untried, "Untried: forecast", {"color": "#9ecae1", "marker": "+"}),
        (~untried & ~finished, "Stopped early", {"color": "lightgrey"}),
        (finished, "Finished", {"color": "#404040"}),
        (rows["status"] == "best", "Leader", {"color": _LEADER, "s": 36}),
    )
    panels = figure.subplots(
        -(-len(names) // 2), min(2, len(names)), sharey=True, squeeze=False
    ).ravel()
    for panel, name in zip(panels, names, strict=False):
        x: Any = rows[name].fill_nan(None) if rows[name].dtype.is_float() else rows[name]
        if not x.dtype.is_numeric():
            x = (
                x.cast(pl.String)
                .fill_null("none")
                .str.replace_all(r"[[:cntrl:]]", " ")
                .str.head(16)
            )
            panel.tick_params("x", labelrotation=20)
        elif x.min() > 0 and x.max() > 8 * x.median():
            panel.set(xscale="log")
            # The usual labels of a log axis are formulas, which are off so that names stay text.
            panel.xaxis.set(major_formatter="{x:g}", minor_formatter=NullFormatter())
            panel.xaxis.set_major_locator(LogLocator(numticks=4))
        for chosen, label, style in groups:
            if chosen.any():
                panel.scatter(
                    x.filter(chosen).to_numpy(),
                    rows["end"].filter(chosen),
                    label=label,
                    **{"s": 9} | style,
                )
        panel.set(xlabel=_printable(name))
    for panel in panels[len(names) :]:
        panel.remove()
    _without_outliers(panels[0], rows["end"].to_numpy(), settings.minimize)
    panels[0].set(ylabel="Final score")
    figure.legend(
        *panels[0].get_legend_handles_labels(),
        frameon=False,
        fontsize=8,
        ncols=4,
        loc="outside upper center",
    )
    said = "its forecast" if result.basis == "learned" else "its last score"
    return f"The settings that matter most. An arm that is not finished is shown at {said}."


Plots = dict[str, Callable[[Figure, Facts, pl.DataFrame], str | None]]
FINDINGS: Plots = {
    "The front": _front,
    "Learning curves": _curves,
    "What matters": _importance,
    "Score by setting": _settings,
    "The closest unfinished arms": _forecasts,
}
BOOKKEEPING: Plots = {
    "Leader and gap": _progress,
    "The envelope and its audit": _envelope,
    "Spend": _spend,
}
_STYLE: Any = {
    "text.parse_math": False,
    "svg.fonttype": "none",
    "axes.spines.top": False,
    "axes.spines.right": False,
}


def plots(result: Facts, kinds: Plots) -> list[tuple[str, str, bytes]]:
    """The title, caption and SVG of each picture that has something to show."""
    if not result.cost:
        return []
    arms, drawn = _ranked(result), []
    with rc_context(_STYLE):
        for title, draw in kinds.items():
            figure = Figure(figsize=(6.2, 3.9), layout="constrained")
            if caption := draw(figure, result, arms):
                figure.savefig(svg := io.BytesIO(), format="svg", metadata={"Date": None})
                drawn.append((title, caption, svg.getvalue()))
    return drawn
