"""Say which runs of a sweep that is under way to continue and how far, and which to stop.

LOG is read as by `cash-core replay`. Run it again whenever the log has grown.
"""

from __future__ import annotations

import argparse
from typing import Any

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


def _advise(
    table: CurveTable, final: float, settings: dict[str, Any]
) -> tuple[Result, dict[str, Any]]:
    search = table.eliminator(fidelities=table._grid.default_rungs(final), **settings)
    search.observe(table._sweep.points)
    result = search.result()
    arms, last = result.arms, inside(result).settings.fidelities[-1]
    finished = arms["fidelity"] == last
    unfitted = result.basis == "learned" and result.envelope is None
    jobs = search.ask(
        max(1, inside(result).summary["finishers_wanted"]) if unfitted else len(table)
    )
    going = {job.arm: last if unfitted else job.fidelity for job in jobs}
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
