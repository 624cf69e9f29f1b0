"""Show how the search in a journal stands. It may be running."""

from __future__ import annotations

import argparse

from .._journal.loading import read_journal
from .._results.facts import inside
from .._results.wording import progress_line
from . import _options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("journal", metavar="JOURNAL")
    parser.add_argument(
        "--explain", action="append", default=[], type=int, metavar="ARM", help="say why"
    )
    _options.add_json(parser)


def main(arguments: argparse.Namespace) -> None:
    result = read_journal(arguments.journal)
    out = inside(result).summary["jobs_out"]
    if arguments.json:
        more = {name: inside(result).summary[name] for name in ("jobs", "racing", "failed")}
        more |= {"jobs_out": out, "expected_remaining": result.expected_remaining}
        _options.print_json(_options.verdict(result) | {"config": result.config} | more)
        return
    print(f"{progress_line(result)} | {out:,} job(s) out")
    print(result)
    if result.config is not None:
        print(f"Its row: {result.config}")
    for arm in arguments.explain:
        print(f"\n{result.explain(arm)}")
