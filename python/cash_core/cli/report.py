"""Write a journal's search as one HTML file that works offline. It may be running."""

from __future__ import annotations

import argparse
from pathlib import Path

from .._journal.loading import read_journal
from . import _options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("journal", metavar="JOURNAL")
    parser.add_argument("output", metavar="OUTPUT", nargs="?", help="default: JOURNAL.html")


def main(arguments: argparse.Namespace) -> None:
    output = Path(arguments.output or f"{arguments.journal}.html")
    _options.check_report(output)
    result = read_journal(arguments.journal)
    if output.exists() and output.samefile(arguments.journal):
        raise FileExistsError(f"{output} is the journal: give another name")
    _options.write_report(output, result)
