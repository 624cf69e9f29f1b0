"""Say which runs of a sweep that is under way to continue and how far, and which to stop.

LOG is read as by `cash-core replay`. Run it again whenever the log has grown.
"""

from __future__ import annotations

import argparse
import copy
from typing import Any

import numpy as np
import polars as pl

from .._results.facts import inside
from .._results.result import Result
from ..tables import CurveTable
from . import _curves, _options

# The most runs that are named in a line.
_NAMED = 50


def add_arguments(parser: argparse.ArgumentParser) -> None:
    _curves.add_arguments(parser)
    parser.add_argument(
        "--final",
        type=float,
        required=True,
        metavar="STEP",
        help="the length of a full run, counted from 1",
    )


def _at_rungs(table: CurveTable, rungs: list[float]) -> pl.DataFrame:
    """Each run's score at the rungs that it has passed. Where it logged none there, the better of
    the scores on either side stands in, so that no run is stopped for a stale one."""
    grid, sign = copy.copy(table._grid), -1 if table.direction == "minimize" else 1
    # In a sweep that is under way, only the log's own word says that a run has ended.
    grid.final = np.zeros(len(grid.ends), bool)
    before, exact = grid.rows_at(rungs), grid.exact_rows_at(rungs) >= 0
    after = np.where(exact | (before < 0), before, before + 1)
    scores = sign * np.maximum(
        sign * grid.cells("score", before), sign * grid.cells("score", after)
    )
    scores[:, -1] = grid.cells("score", after[:, -1])
    known, short = before >= 0, grid.ends < rungs[-1]
    for state, score in (("finished", grid.cells("score", grid.last_rows())), ("failed", np.nan)):
        ended = short & table._states.eq_missing(state).to_numpy()
        scores[:, -1], known[:, -1] = np.where(ended, score, scores[:, -1]), known[:, -1] | ended
    run, rung = np.nonzero(known)
    points = grid.runs()[run].select("arm", "seed")
    return points.with_columns(
        fidelity=pl.Series(np.array(rungs)[rung]), score=pl.Series(scores[run, rung])
    )


def _advise(
    table: CurveTable, final: float, settings: dict[str, Any]
) -> tuple[Result, dict[str, Any]]:
    rungs = table._grid.default_rungs(final)
    search = table.eliminator(fidelities=rungs, **settings)
    search.observe(_at_rungs(table, rungs))
    result = search.result()
    arms, last = result.arms, inside(result).settings.fidelities[-1]
    finished = arms["fidelity"] == last
    unfitted = result.basis == "learned" and result.envelope is None
    going = {job.arm: job.fidelity for job in search.ask(len(table))} if not unfitted else {}
    if unfitted:
        # With nothing to forecast from, the leaders and a few others are finished first.
        wanted = max(1, inside(result).summary["finishers_wanted"])
        open_ = arms.filter(~finished, ~pl.col("status").is_in(["failed", "excluded"]))
        ranked = open_.sort(
            "fidelity", "score", descending=[True, table.direction == "maximize"], nulls_last=True
        )["arm"]
        leaders = ranked.head(wanted - wanted // 3)
        others = ranked.slice(len(leaders)).shuffle(settings["seed"]).head(wanted // 3)
        going = dict.fromkeys([*leaders, *others], last)
    advice: dict[str, Any] = {
        "continue": [{"run": table.names[a], "to": to} for a, to in going.items()]
    }
    advice |= {"wait": [], "stop": [], "finished": [], "failed": []}
    for arm, (status, done) in enumerate(zip(arms["status"], finished, strict=True)):
        if arm not in going:
            advice[_kind(status, done)].append(table.names[arm])
    return result, advice


def _kind(status: str, finished: bool) -> str:
    """The advice for a run that has no job."""
    if status == "failed":
        return "failed"
    if finished:
        return "finished"
    return "stop" if status in ("parked", "excluded") else "wait"


def _listed(label: str, runs: list[Any]) -> str:
    more = ", ... (--json lists all)" if len(runs) > _NAMED else ""
    return f"{label} ({len(runs):,}): {', '.join(map(str, runs[:_NAMED]))}{more}"


def main(arguments: argparse.Namespace) -> None:
    if not 0 < arguments.final < float("inf"):
        raise ValueError(f"--final must be positive and finite, got {arguments.final}")
    table = _curves.read(arguments)
    result, advice = _advise(table, arguments.final, _options.search_arguments(arguments))
    groups = {
        f"Continue to {to:g}": [job["run"] for job in advice["continue"] if job["to"] == to]
        for to in sorted({job["to"] for job in advice["continue"]}, reverse=True)
    }
    groups["May pause until those report"] = advice["wait"]
    groups["Stop, but keep their checkpoints"] = advice["stop"]
    groups |= {"Finished": advice["finished"], "Failed": advice["failed"]}
    lines = [_listed(label, runs) for label, runs in groups.items() if runs]
    _options.save_envelope(arguments, result)
    _options.write_report(arguments.report, result, [_curves.reading(table), *lines])
    if arguments.json:
        best = None if result.best is None else table.names[result.best]
        named = {
            "top": [table.names[a] for a in result.top],
            "front": result.front and [table.names[a] for a in result.front],
        }
        _options.print_json(_options.verdict(result) | {"best": best} | named | advice)
    else:
        explained = map(result.explain, _curves.explained(arguments, table))
        print(_curves.reading(table), "\n".join(lines), result, *explained, sep="\n\n")
