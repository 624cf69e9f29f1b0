"""Show how the search in a journal stands. It may be running."""

from __future__ import annotations

import argparse
import sys
import time

from .._journal.loading import read_journal
from .._results.facts import inside
from .._results.result import Result
from .._results.wording import progress_line, settings_of_best
from . import _options

# The most running jobs that are listed.
_LISTED = 20
_CLEAR = "\x1b[H\x1b[2J"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("journal", metavar="JOURNAL")
    parser.add_argument(
        "--explain", action="append", default=[], type=int, metavar="ARM", help="say why"
    )
    parser.add_argument(
        "--watch",
        nargs="?",
        const=2.0,
        type=float,
        metavar="SECONDS",
        help="show it again and again, until it stops",
    )
    _options.add_json(parser)


def _duration(seconds: float) -> str:
    for unit, length in (("days", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * length:
            return f"{seconds / length:.0f} {unit}"
    return f"{seconds:.0f} s"


def _time_left(result: Result, pace: float) -> str:
    """`pace` is the cost per second, while it has been watched."""
    ends, budget = result.expected_remaining_range, inside(result).settings.budget
    most = float("inf") if budget is None else max(0.0, budget - result.cost)
    if not pace or (ends is None and budget is None):
        return "not known yet"
    low, high = (_duration(min(cost, most) / pace) for cost in ends or (most, most))
    return f"about {low}" if low == high else f"{low} to {high}"


def _screen(result: Result, pace: float) -> str:
    jobs = result._jobs_out()
    lines = [progress_line(result), f"Leader's settings: {settings_of_best(result) or 'none'}"]
    lines += [f"Time left: {_time_left(result, pace)}", f"Running ({len(jobs):,}):"]
    lines += [
        f"  arm {job.arm}, seed {job.seed}: from {job.start:g} to {job.fidelity:g}"
        for job in jobs[:_LISTED]
    ]
    return "\n".join(lines)


def _watch(arguments: argparse.Namespace) -> Result:
    if not 0 < arguments.watch < float("inf"):
        raise ValueError(f"--watch must be a positive number of seconds, got {arguments.watch}")
    result, began = read_journal(arguments.journal), time.monotonic()
    spent = result.cost
    while result.stop_reason == "running" and not inside(result).abandoned:
        pace = (result.cost - spent) / max(time.monotonic() - began, 1e-9)
        if arguments.json:
            _show(arguments, result)
        else:
            print(
                _CLEAR if sys.stdout.isatty() else "",
                _screen(result, pace),
                sep="",
                end="\n\n",
                flush=True,
            )
        time.sleep(arguments.watch)
        result = read_journal(arguments.journal)
    return result


def _show(arguments: argparse.Namespace, result: Result) -> None:
    out = inside(result).summary["jobs_out"]
    if arguments.json:
        more = {
            name: inside(result).summary[name] for name in ("jobs", "racing", "failed", "untried")
        }
        more |= {"jobs_out": out, "expected_remaining": result.expected_remaining}
        more |= {"abandoned": inside(result).abandoned}
        _options.print_json(_options.verdict(result) | {"config": result.config} | more)
        return
    print(f"{progress_line(result)} | {out:,} job(s) out")
    print(result)
    if shown := inside(result).shown:
        print(f"Its row: {shown}")
    for arm in arguments.explain:
        print(f"\n{result.explain(arm)}")


def main(arguments: argparse.Namespace) -> None:
    _show(
        arguments, read_journal(arguments.journal) if arguments.watch is None else _watch(arguments)
    )
