"""Search a pool by running a training script, given after `--`.

In the command, {COLUMN} stands for that cell of the arm's row of POOL, and {fidelity}, {start},
{final_fidelity}, {checkpoint}, {seed}, {random_seed} and {arm} for the job's. With --rungs, so do
{NAME}, {start_NAME} and {final_NAME} for each dimension. With --summary mean, {order}
is the job's examples, such as 7,0,3, and the script prints its mean on those. No shell is involved.
The script prints its score as `score: 0.93`, as JSON, or alone on its last line. An empty cell
leaves its word out. POOL may instead be a W&B sweep file, which holds the command too.
"""

from __future__ import annotations

import argparse
import hashlib
import json
import shutil
import sys
import tempfile
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from .._eliminator import Eliminator
from .._io.logs.metrics import direction_of
from .._io.matching import Matcher, from_text, nested
from .._io.sweep_file import SweepFile
from .._io.table_cells import TableFile
from .._io.table_files import read_table
from .._results.facts import inside
from .._running.runner.snapshots import remove_losers
from .._running.scripts.script import ScriptOracle, Scripts
from .._running.scripts.sweep_script import SweepOracle
from .._running.signals import stopping_on_sigterm
from .._search.baselines import find
from .._spec.arguments import Guessed, floats
from .._spec.cells import as_text
from .._spec.errors import Argument, NeedsArgumentError
from .._spec.folders import Root
from .._spec.goals import named_columns
from .._spec.pool import Pool
from .._spec.rungs import Rungs
from .._spec.summary import KINDS
from ..checkpoints import CheckpointStore
from . import _clusters, _options

# A setting that is the same in this many members of a space is a constant.
_ENOUGH_FOR_CONSTANTS = 64


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s POOL --fidelities F,F,... --epsilon E [options] -- COMMAND ..."
    add = parser.add_argument
    add("pool", metavar="POOL", help="CSV or Parquet, with a row per arm; or a W&B sweep.yaml")
    ladder = parser.add_mutually_exclusive_group().add_argument
    ladder("--fidelities", type=_options.numbers, help="rungs, such as 1,3,9,27")
    ladder("--rungs", metavar="FILE", help="a row per rung: its dimensions, maybe cost and bias")
    add("--resume-along", action="append", default=[], metavar="NAME", help="a dimension of those")
    add(
        "--add",
        action="append",
        default=[],
        metavar="POOL",
        help="more arms, for a journal's search",
    )
    add("--capacity", metavar="COLUMN", help="such as params (default: all capacities are equal)")
    _options.add_search(parser, needs_epsilon=False)
    add("--deadline", type=_deadline, help="how long the run may take, such as 8h")
    _options.add_measured(parser)
    add("--max-seeds", type=int, help="cap on the seeds of any one arm")
    add(
        "--unit-cost", metavar="COLUMN", help="cost per unit of fidelity, or 'measured' for seconds"
    )
    add("--metric", help="the name that the script gives its score (default: score)")
    add("--length", metavar="NAME", help="a sweep file's parameter that short jobs cut, or none")
    add("--program", metavar="FILE", help="in place of a sweep file's")
    _clusters.add_arguments(parser)
    add("--timeout", type=float, help="seconds after which a script is killed and tried again")
    add("--retries", type=int, default=2, help="further tries before an arm fails (default: 2)")
    add("--journal", metavar="FILE", help="keeps the search, so that the same command goes on")
    add(
        "--checkpoints",
        metavar="FOLDER",
        help="default: FILE.checkpoints, or ./cash-core-checkpoints",
    )
    add("--max-checkpoint-bytes", type=float, metavar="BYTES", help="cap on the checkpoints' size")
    add("--logs", metavar="FOLDER", type=Path, help="for each job's output (default: FILE.logs)")
    add("--accept-changes", action="store_true", help="go on with an edited search")
    add("--was", type=_settings, metavar="A=1,B=2", help="what earlier arms had for new settings")
    add("--same-schedule", action="store_true", help="a longer training begins as the old one did")
    add(
        "--baseline",
        action="append",
        type=_settings,
        metavar="A=1,B=2",
        help="settings to finish first, in this form or as JSON",
    )
    add(
        "--summary",
        choices=KINDS,
        default="last",
        help="an arm's value: its last score, its best, or its mean over examples",
    )
    add("--quiet", action="store_true", help="show no progress")


def _settings(text: str) -> dict[str, Any]:
    """Values stay text, until it is known what they are for."""
    if text.lstrip().startswith("{"):
        return dict(json.loads(text))
    pairs = [part.partition("=") for part in text.split(",")]
    if not all(equals for _, equals, _ in pairs):
        raise argparse.ArgumentTypeError(f"{text!r} is not of the form NAME=VALUE,NAME=VALUE")
    return {name.strip(): value.strip() for name, _, value in pairs}


def _as_cells(own: dict[str, Any]) -> dict[str, Any]:
    return {name: None if value in (None, "") else as_text(value) for name, value in own.items()}


def _pool(file: TableFile, capacity: str | None, settings: dict[str, Any]) -> Pool:
    """The engine's numbers go beside the cells, which reach the script as they were written."""
    if file.frame.is_empty():
        raise ValueError(f"{file.name} has no rows: a pool needs at least one arm")
    names = [name for name in named_columns(settings) if file.find(name) is not None]
    names += [] if settings["unit_cost"] in (None, "measured") else [settings["unit_cost"]]
    capacities = file.finite_numbers(capacity) if capacity else [0.0] * len(file.frame)
    columns = {name: floats(name, file.finite_numbers(name)) for name in names}
    pool = Pool.of(floats("capacity", capacities), file.frame.to_dicts(), columns)
    pool.described = pl.DataFrame([file.typed(name) for name in file.frame.columns])
    pool.capacity_names = [file.column(capacity).name] if capacity else []
    return pool


def _rungs(path: str, resume_along: list[str]) -> Rungs:
    file = read_table(path, ["cost", "bias"])
    columns: dict[str, Any] = {
        name: [int(value) if value.is_integer() else value for value in file.finite_numbers(name)]
        for name in file.frame.columns
    }
    cost, bias = (
        columns.pop(getattr(file.find(name), "name", name), None) for name in ("cost", "bias")
    )
    vectors = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    return Rungs(vectors, cost=cost, bias=bias, resume_along=resume_along)


def _deadline(text: str) -> float | str:
    return float(text) if text.replace(".", "", 1).isdecimal() else text


def _named_direction(metric: str) -> str | None:
    """Any number may be called "score", so that name leaves it to the curves."""
    found = None if metric == "score" else direction_of(metric)
    return found and Guessed(found)


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()


class _Plan(NamedTuple):
    """What to search. The pools beyond the first are added to it."""

    pools: list[Any]
    fidelities: Any
    command: list[str]
    oracle: Callable[[CheckpointStore, Scripts], ScriptOracle | SweepOracle]


def _of_sweep_file(arguments: argparse.Namespace, settings: dict[str, Any]) -> _Plan:
    """The file's metric, direction and cap on runs go into the `arguments` and the `settings`."""
    if arguments.command or arguments.rungs or arguments.add or arguments.capacity:
        raise ValueError("a sweep file goes with no command, --rungs, --add or --capacity")
    sweep = SweepFile(Path(arguments.pool), arguments.length)
    sweep.program = arguments.program or sweep.program
    arguments.metric = metric = arguments.metric or sweep.metric
    if metric is None:
        raise NeedsArgumentError(f"{arguments.pool} names no metric: give ", Argument("metric"))
    if arguments.fidelities and sweep.length_name is None:
        raise NeedsArgumentError(
            "--fidelities needs a parameter to cut, with one value: name it with ",
            Argument("length"),
        )
    sweep.call(sweep.settings(sweep.space.sample(1)[0], 1), Path(), Path)
    # The file's goal is that of the file's metric.
    goal = sweep.direction if sweep.metric in (None, metric) else None
    settings["direction"] = arguments.direction or goal or _named_direction(metric)
    ladder = arguments.fidelities or sweep.length
    if settings["budget"] is None and sweep.trainings is not None:
        settings["budget"] = sweep.trainings * np.max(ladder)
    if arguments.summary == "mean":
        raise ValueError("--summary mean needs a command with {order}, and a sweep file has none")

    def typed(own: dict[str, Any]) -> dict[str, Any]:
        values = {
            name: from_text(value) for name, value in own.items() if name != sweep.length_name
        }
        return nested(values, list(sweep.space.choices))

    settings["was"] = typed(arguments.was or {})
    pool = Matcher(Pool(sweep.space.sample(_ENOUGH_FOR_CONSTANTS), None))
    settings["baseline"] = [pool.with_constants(typed(own)) for own in arguments.baseline or ()]
    print(sweep.cutting(), file=sys.stderr)
    command = [str(sweep.program), *sweep.command]
    return _Plan([sweep.space], ladder, command, partial(SweepOracle, sweep, metric))


def _of_table(arguments: argparse.Namespace, settings: dict[str, Any]) -> _Plan:
    if arguments.length or arguments.program:
        raise ValueError("--length and --program go with a sweep file")
    arguments.metric = arguments.metric or "score"
    if not arguments.command:
        raise ValueError("give the training command after --, such as: -- python train.py {width}")
    if not (arguments.fidelities or arguments.rungs):
        raise ValueError("give the length of a training with --fidelities, or else --rungs")
    settings["direction"] = arguments.direction or _named_direction(arguments.metric)
    files = [
        read_table(path, [arguments.capacity] if arguments.capacity else [])
        for path in (arguments.pool, *arguments.add)
    ]
    pools = [_pool(file, arguments.capacity, settings) for file in files]
    for file in files[1:]:
        if set(file.frame.columns) != set(files[0].frame.columns):
            raise ValueError(f"{file.name} must have the columns {files[0].frame.columns}")
    settings["was"] = _as_cells(arguments.was or {})
    settings["baseline"] = list(map(_as_cells, arguments.baseline or ()))
    for own in settings["baseline"] if arguments.capacity else ():
        if isinstance(find(own, pools[0]), dict):
            raise ValueError(f"with --capacity, the baseline needs a row in {files[0].name}")
    ladder = arguments.fidelities or _rungs(arguments.rungs, arguments.resume_along)
    dimensions = list(ladder.vectors[0]) if isinstance(ladder, Rungs) else []
    command = arguments.command
    if "{" not in command[0] and not arguments.scheduler and shutil.which(command[0]) is None:
        raise FileNotFoundError(f"the command {command[0]!r} was not found")

    def oracle(store: CheckpointStore, scripts: Scripts) -> ScriptOracle:
        return ScriptOracle(
            command, files[0], store, dimensions, scripts, arguments.summary == "mean"
        )

    return _Plan(pools, ladder, command, oracle)


def main(arguments: argparse.Namespace) -> None:
    settings = _options.search_arguments(arguments)
    for name in ("unit_cost", "summary", "accept_changes", "same_schedule"):
        settings[name] = getattr(arguments, name)
    sweep_file = arguments.pool.lower().endswith((".yaml", ".yml"))
    plan = (_of_sweep_file if sweep_file else _of_table)(arguments, settings)
    if settings["epsilon"] is None and settings["budget"] is None and arguments.deadline is None:
        raise ValueError("say when to stop, with --epsilon, --budget or --deadline")
    if isinstance(guess := settings["direction"], Guessed) and not arguments.quiet:
        better = "lower" if guess == "minimize" else "higher"
        print(f"By its name, a {better} {arguments.metric} is taken to be better.", file=sys.stderr)
    remote = _clusters.remote(arguments)
    kept = arguments.logs or (arguments.journal and Path(f"{arguments.journal}.logs"))
    # A cluster's nodes do not share this machine's temporary folder.
    logs = kept or Path(tempfile.mkdtemp(prefix="cash-core-logs-", dir="." if remote else None))
    with stopping_on_sigterm(), ExitStack() as stack:
        stack.callback(_remove_if_empty, logs)
        folder = arguments.checkpoints or (arguments.journal and f"{arguments.journal}.checkpoints")
        store = CheckpointStore(
            folder or Root.beside(None).directory, arguments.max_checkpoint_bytes
        )
        oracle = plan.oracle(store, Scripts(arguments.metric, logs, remote, arguments.timeout))
        settings["resume"] &= oracle.resumes
        if not (oracle.resumes or sweep_file or arguments.no_resume or arguments.quiet):
            print(
                "The command has no {checkpoint}, so each job is charged in full.", file=sys.stderr
            )
        search = Eliminator(
            plan.pools[0],
            fidelities=plan.fidelities,
            max_seeds=arguments.max_seeds,
            journal=arguments.journal,
            **settings,
        )
        stack.enter_context(search)
        for pool in plan.pools[1:]:
            search.add(pool)
        # A digest, as a command may hold a secret.
        command = hashlib.sha256(json.dumps(plan.command).encode()).hexdigest()
        search._check_same("command", command, arguments.accept_changes)
        if not folder:
            # With no journal the search cannot go on, so only its answer is of any use.
            stack.callback(_remove_if_empty, store.directory)
            stack.callback(remove_losers, search, goes_on=False, stored=True)
        result = search.run(
            oracle,
            **_clusters.run_arguments(arguments, stack),
            metric=arguments.metric,
            retries=arguments.retries,
            progress=not arguments.quiet,
            deadline=arguments.deadline,
            accept_changes=arguments.accept_changes,
        )
        saved = (
            oracle.best_checkpoint(result) if isinstance(oracle, ScriptOracle) else result.folder
        )
    if not kept and result.lost.is_empty() and not inside(result).summary["failed"]:
        shutil.rmtree(logs, ignore_errors=True)
    _options.save_envelope(arguments, result)
    if arguments.json:
        _options.print_json(
            _options.verdict(result) | {"config": result.config, "checkpoint": saved}
        )
        return
    print(result)
    if saved is not None:
        print(f"Its checkpoint: {saved}")
    if logs.exists():
        print(f"Each job's output: {logs}")
