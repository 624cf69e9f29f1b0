"""The options of the subcommands that read a sweep's log."""

from __future__ import annotations

import argparse
from dataclasses import fields
from pathlib import Path

from .._io.logs.log import Hints
from .._io.logs.sweep import FORMATS, REPEATS
from .._results.wording import listed
from ..tables import CurveTable
from . import _options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("curves", metavar="LOG", help="a file, or a folder of runs")
    add = parser.add_argument_group("reading the log").add_argument
    add("--metric", help="the score (default: the only metric, or the only one of validation)")
    add("--capacity", metavar="COLUMN", help="such as params (default: all capacities are equal)")
    add("--arms", metavar="FILE", help="a second table, with a row of settings for each run")
    add("--format", choices=FORMATS, help="default: found by itself")
    add("--run", metavar="COLUMN", help="the column that names the runs")
    add("--step", metavar="COLUMN", help="the column of epochs or steps")
    add("--repeats", choices=REPEATS, help="what to make of a step that has two scores")
    add("--study", help="which Optuna study, or MLflow experiment")
    parser.add_argument("--report", metavar="FILE", type=Path, help="write a report, as .html")
    parser.add_argument("--explain", action="append", default=[], metavar="RUN", help="say why")
    _options.add_search(parser)


def read(arguments: argparse.Namespace) -> CurveTable:
    _options.check_report(arguments.report)
    table = CurveTable(
        arguments.curves,
        arguments.arms,
        capacity=arguments.capacity,
        fidelities=getattr(arguments, "fidelities", None),
        direction=arguments.direction,
        **{field.name: getattr(arguments, field.name) for field in fields(Hints)},
    )
    explained(arguments, table)
    return table


def explained(arguments: argparse.Namespace, table: CurveTable) -> list[int]:
    names = list(map(str, table.names))
    for name in arguments.explain:
        if name not in names:
            raise ValueError(f"--explain names {name!r}, and the runs are like {names[:5]}")
    return [names.index(name) for name in arguments.explain]


def reading(table: CurveTable) -> str:
    better = "lower" if table.direction == "minimize" else "higher"
    said = f"Read {len(table):,} runs from {table._sweep.reading}; {better} is better."
    if left_out := table._sweep.left_out():
        some = listed(left_out)
        said += f" {len(left_out):,} more have no score that counts, and are left out: {some}."
    return said
