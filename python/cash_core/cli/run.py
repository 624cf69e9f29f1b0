"""Search a pool by running a training script, given after `--`.

In the command, {COLUMN} stands for that cell of the arm's row of POOL, and {fidelity}, {start},
{final_fidelity}, {checkpoint}, {seed}, {random_seed} and {arm} for the job's. No shell is involved.
The script prints its score as `score: 0.93`, as JSON, or alone on its last line.
"""

from __future__ import annotations

import argparse
import sys
import tempfile
from contextlib import ExitStack
from typing import Any

from .._arguments import floats
from .._eliminator import Eliminator
from .._pool import Pool
from .._script import ScriptOracle
from .._table_files import read_table
from ..checkpoints import CheckpointStore
from . import _options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s POOL --fidelities F,F,... --epsilon E [options] -- COMMAND ..."
    add = parser.add_argument
    add("pool", metavar="POOL", help="CSV or Parquet, with a row per arm")
    add("--fidelities", type=_options.numbers, required=True, help="rungs, such as 1,3,9,27")
    add("--capacity", metavar="COLUMN", help="such as params (default: all capacities are equal)")
    _options.add_search(parser)
    add("--max-seeds", type=int, help="cap on the seeds of any one arm")
    add(
        "--unit-cost", metavar="COLUMN", help="cost per unit of fidelity, or 'measured' for seconds"
    )
    add("--metric", default="score", help="the name that the script gives its score")
    add("--workers", type=int, default=1, help="scripts to run at once (default: 1)")
    add("--timeout", type=float, help="seconds after which a script is killed and tried again")
    add("--retries", type=int, default=2, help="further tries before an arm fails (default: 2)")
    add("--journal", metavar="FILE", help="keeps the search, so that the same command goes on")
    add("--checkpoints", metavar="FOLDER", help="default: FILE.checkpoints, or a temporary folder")
    add("--max-checkpoint-bytes", type=float, metavar="BYTES", help="cap on the checkpoints' size")
    add("--quiet", action="store_true", help="show no progress")


def main(arguments: argparse.Namespace) -> None:
    if not arguments.command:
        raise ValueError("give the training command after --, such as: -- python train.py {width}")
    capacity, unit_cost = arguments.capacity, arguments.unit_cost
    table = read_table(arguments.pool, [capacity] if capacity else [])
    rows = table.frame.to_dicts()
    if not rows:
        raise ValueError(f"{table.name} has no rows: a pool needs at least one arm")
    # The engine's numbers go beside the cells, which reach the script as they were written.
    capacities = table.finite_numbers(capacity) if capacity else [0.0] * len(rows)
    if unit_cost not in (None, "measured"):
        unit_cost = table.finite_numbers(unit_cost)
    with ExitStack() as stack:
        folder = arguments.checkpoints or (arguments.journal and f"{arguments.journal}.checkpoints")
        store = CheckpointStore(
            folder or stack.enter_context(tempfile.TemporaryDirectory(prefix="cash-core-")),
            arguments.max_checkpoint_bytes,
        )
        oracle = ScriptOracle(arguments.command, table, store, arguments.metric)
        settings = _options.search_arguments(arguments)
        settings["resume"] &= oracle.resumes
        if not oracle.resumes and not arguments.no_resume and not arguments.quiet:
            print(
                "The command has no {checkpoint}, so each job is charged in full.", file=sys.stderr
            )
        search = Eliminator(
            Pool.of(floats("capacity", capacities), rows),
            fidelities=arguments.fidelities,
            unit_cost=unit_cost,
            max_seeds=arguments.max_seeds,
            journal=arguments.journal,
            **settings,
        )
        result = stack.enter_context(search).run(
            oracle,
            workers=arguments.workers,
            metric=arguments.metric,
            timeout=arguments.timeout,
            retries=arguments.retries,
            progress=not arguments.quiet,
        )
        more: dict[str, Any] = {"config": None, "checkpoint": None}
        if result.best is not None:
            more["config"] = rows[result.best]
            more["checkpoint"] = oracle.best_checkpoint(result) if folder else None
    if arguments.json:
        _options.print_json(_options.verdict(result) | more)
        return
    print(result)
    for label, value in (("Its row", more["config"]), ("Its checkpoint", more["checkpoint"])):
        if value is not None:
            print(f"{label}: {value}")
