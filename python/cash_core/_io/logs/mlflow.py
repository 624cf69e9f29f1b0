"""MLflow's stores: the folder `mlruns`, and the SQLite file.

They are read as files, since MLflow's own client writes to a store when it opens one.
"""

from __future__ import annotations

import sqlite3
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from ..._spec.errors import Argument, NeedsArgumentError
from ..table_cells import TableFile, key_of
from ..table_files import from_records, read_text
from .lightning import read_yaml, without_extra_validation
from .log import Hints, Log, Part
from .metrics import choose_metric

_STATUSES = {"1": "running", "2": "scheduled", "3": "finished", "4": "failed", "5": "killed"}


class _Run(NamedTuple):
    id: str
    name: str
    experiment: str
    status: str
    params: dict[str, Any]
    metrics: Sequence[str]


def _log(
    where: str, runs: list[_Run], points: Callable[[_Run, str], list[Any]], hints: Hints
) -> Log:
    """`points` gives a metric's (step, value) pairs, in the order of their time."""
    runs = [run for run in runs if run.metrics]
    experiments = sorted({run.experiment for run in runs})
    if hints.study not in experiments and (hints.study or len(experiments) > 1):
        raise NeedsArgumentError(
            f"{where} holds the experiments {experiments}: choose one with ", Argument("study")
        )
    runs = [run for run in runs if hints.study in (None, run.experiment)]
    names = sorted({name for run in runs for name in run.metrics})
    metric = choose_metric([name for name in names if name != "epoch"], hints, where)
    axis = None if key_of(hints.step or "") == "step" else hints.step or "epoch"
    # Names are easier to read than ids, but need not be distinct.
    uses = Counter(run.name for run in runs)
    parts, settings = [], []
    for run in runs:
        name = run.name if run.name and uses[run.name] == 1 else run.id
        if metric in run.metrics:
            along = dict(points(run, axis)) if axis is not None and axis in run.metrics else {}
            frame = _curve(points(run, metric), metric, axis or "", along)
            parts.append(Part(TableFile(f"{where}, run {name}", frame), name))
        settings.append(
            {f"params.{key}": v for key, v in run.params.items()}
            | {hints.runs[0]: name, "status": run.status}
        )
    # Lightning and Transformers log the epoch as a metric beside each score.
    along_axis = all(axis in part.table.frame.columns for part in parts)
    if hints.step and axis and not along_axis:
        raise ValueError(
            f"{where} has no metric {axis!r} with one value for each {metric}. Its metrics are "
            f"{names[:40]}, and its own count is 'step'"
        )
    parts = list(map(without_extra_validation, parts)) if along_axis else parts
    known = [Part(from_records(where, settings))]
    return Log("an MLflow store", parts, axis if along_axis else "step", settings=known)


def _curve(pairs: list[Any], metric: str, axis: str, along: dict[int, float]) -> pl.DataFrame:
    steps = [step for step, _ in pairs]
    # A metric that is logged with no step has step 0 every time.
    unnumbered = len(pairs) > 1 and not any(steps)
    columns: dict[str, Any] = {
        "step": pl.Series(range(len(pairs)) if unnumbered else steps, dtype=pl.Int64),
        metric: pl.Series([value for _, value in pairs], dtype=pl.Float64),
    }
    places = [along.get(step) for step in steps]
    if not unnumbered and None not in places and len(set(places)) == len(set(steps)):
        columns[axis] = pl.Series(places, dtype=pl.Float64)
    return pl.DataFrame(columns)


def _files_under(folder: Path) -> dict[str, Path]:
    """A name with slashes is a path."""
    return {
        file.relative_to(folder).as_posix(): file
        for file in sorted(folder.rglob("[!.]*"))
        if file.is_file()
    }


def _lines(run: _Run, metric: str, folder: Path) -> list[Any]:
    file = folder / "metrics" / metric
    try:
        # A last line without its end is still being written.
        rows = [[*line.split(), "0"] for line in read_text(file).split("\n")[:-1] if line.strip()]
        return [(int(row[2]), float(row[1])) for row in rows]
    except (ValueError, IndexError) as error:
        raise ValueError(
            f"{file} must have lines of a time, a value and a step: {error}"
        ) from error


def folder_store(files: Sequence[Path], hints: Hints) -> Log | None:
    runs, folders = [], {}
    for file in files:
        folder = file.parent
        if (
            file.name == "meta.yaml"
            and (folder / "metrics").is_dir()
            and ".trash" not in folder.parts
        ):
            meta, above = read_yaml(file), folder.parent / "meta.yaml"
            if meta.get("lifecycle_stage") != "deleted" and (
                "run_id" in meta or "run_uuid" in meta
            ):
                folders[folder.name] = folder
                experiment = read_yaml(above).get("name") if above.exists() else None
                params = {
                    name: read_text(own) for name, own in _files_under(folder / "params").items()
                }
                status = _STATUSES.get(meta.get("status", ""), meta.get("status", ""))
                metrics = list(_files_under(folder / "metrics"))
                runs.append(
                    _Run(
                        folder.name,
                        meta.get("run_name", ""),
                        experiment or folder.parent.name,
                        status,
                        params,
                        metrics,
                    )
                )
    if not runs:
        return None
    return _log(
        "the MLflow folder", runs, lambda run, metric: _lines(run, metric, folders[run.id]), hints
    )


def database_store(database: sqlite3.Connection, name: str, hints: Hints) -> Log:
    listed = database.execute(
        "SELECT run_uuid, runs.name, experiments.name, status FROM runs JOIN "
        "experiments USING (experiment_id) "
        "WHERE runs.lifecycle_stage = 'active' AND experiments.lifecycle_stage "
        "= 'active' ORDER BY start_time"
    ).fetchall()

    def run(id_: str, own_name: str, experiment: str, status: str) -> _Run:
        params = dict(database.execute("SELECT key, value FROM params WHERE run_uuid = ?", [id_]))
        keys = database.execute("SELECT key FROM latest_metrics WHERE run_uuid = ?", [id_])
        return _Run(id_, own_name, experiment, status, params, [key for (key,) in keys])

    def points(run: _Run, metric: str) -> list[Any]:
        # The plus keeps SQLite on the index of runs, and off that of all runs' keys.
        query = (
            "SELECT step, value, is_nan FROM metrics WHERE run_uuid = ? AND +key = ? "
            "ORDER BY timestamp, rowid"
        )
        return [
            (step, float("nan") if nan else value)
            for step, value, nan in database.execute(query, [run.id, metric])
        ]

    return _log(name, [run(*row) for row in listed], points, hints)
