"""Compare cash-core with baselines and peers, and write Parquet, Markdown and plots.

It needs the extra `bench`. docs/benchmarks.md describes the studies and the methods.
"""

from __future__ import annotations

import argparse
import os
from pathlib import Path

from .._spec.arguments import integer
from ..bench._sources import sweeps, unseen_sweeps
from ..synthetic import FAMILIES


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("studies", nargs="*", metavar="STUDY", help="compare (the default), another study, or all")
    add(
        "--methods",
        nargs="+",
        default=[],
        help="for compare, such as: cash halving:eta=2,start=0.1",
    )
    add("--tuners", nargs="+", default=[], help="for tuners, pruners and proposals (default: all)")
    add(
        "--family",
        nargs="+",
        default=[],
        choices=[*FAMILIES, *(own.family for own in sweeps(1) + unseen_sweeps(1))],
        metavar="NAME",
        help="for compare, in place of tables",
    )
    add("--arms", type=int, default=10_000, help="the size of those pools (default: 10000)")
    add(
        "--tables",
        nargs="+",
        default=[],
        type=Path,
        metavar="FOLDER",
        help="a table, or a folder of tables (default: the table that ships)",
    )
    add("--sweeps", type=Path, metavar="FILE", help="a module of synthetic sweeps of your own")
    add("--capacity", metavar="COLUMN", help="of the tables (default: params)")
    add("--direction", choices=["maximize", "minimize"], help="of the tables")
    add("--epsilon", type=float, help="for the tables (default: their own, or 0.005)")
    add("--trainings", nargs="+", type=int, default=[20, 60], help="the budgets of proposals")
    add("--seeds", type=int, help="trials of each method on each source")
    add("--quick", action="store_true", help="small pools and two seeds, to see that all runs")
    add(
        "--workers", type=int, default=os.cpu_count() or 1, help="processes (default: one per core)"
    )
    add("--output", type=Path, default=Path("bench-results"), metavar="FOLDER")


def main(arguments: argparse.Namespace) -> None:
    from ..bench._sources import Family, Table, tables
    from ..bench._studies import STUDIES
    from ..bench._trials import Bench

    names = list(STUDIES) if arguments.studies == ["all"] else arguments.studies or ["compare"]
    for name in names:
        if name not in STUDIES:
            raise ValueError(f"STUDY must be all, or among {', '.join(STUDIES)}; got {name!r}")
    stated = {name: getattr(arguments, name) for name in ("capacity", "direction", "epsilon")}
    bench = Bench(
        arguments.output,
        [own for path in arguments.tables for own in tables(path, **stated)] or [Table(None)],
        arguments.quick,
        None if arguments.seeds is None else integer("--seeds", arguments.seeds, 1),
        integer("--workers", arguments.workers, 1),
        [Family(family, arguments.arms) for family in arguments.family],
        arguments.methods,
        arguments.tuners,
        arguments.sweeps,
        [integer("--trainings", count, 2) for count in arguments.trainings],
    )
    bench.folder.mkdir(parents=True, exist_ok=True)
    for bench.study in names:
        STUDIES[bench.study](bench)
    print(f"Wrote the results to {bench.folder}.")
