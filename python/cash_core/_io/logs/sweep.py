"""Finds a log's layout, and reads its curves and what else it knows of each run."""

from __future__ import annotations

import os
import sqlite3
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import polars as pl

from ..._spec.arguments import Floats
from ..._spec.errors import Argument, NeedsArgumentError
from ..sqlite import uri_of
from ..table_files import head_of, read_table
from . import folders, mlflow, sheets, states, studies
from .guesses import refutes
from .log import RUNS, STUDY, Hints, Log, Part
from .metrics import direction_of
from .points import arms_of, metric_of, points_of
from .settings import PREFIXES, RECORDED, settings_of

FORMATS = tuple(sheets.LAYOUTS | folders.LAYOUTS)
REPEATS = ("last", "first", "continue")
_PREFIXES = ("", *RECORDED, *PREFIXES)


@dataclass(frozen=True)
class Sweep:
    points: pl.DataFrame
    metric: str
    # How the log was read, in a sentence.
    reading: str
    _log: Log
    _hints: Hints
    # The arms and seeds to whose steps 1 was added, and whether only a step 0 could show that.
    shifted: pl.DataFrame
    guessed_start: bool

    @cached_property
    def states(self) -> pl.DataFrame:
        return states.stated(self._log, self._hints)

    @property
    def only_finals(self) -> bool:
        return self._log.only_finals

    @property
    def tuned(self) -> list[str]:
        """The settings that Optuna drew. Such a run's number says nothing of what it trained."""
        names = (
            name
            for part in (*self._log.settings, *self._log.parts)
            for name in part.table.frame.columns
        )
        return [name.removeprefix("params_") for name in names if name.startswith("params_")]

    def left_out(self) -> list[str]:
        """The runs that the log names, and that have no score: or, in a study, are infeasible."""
        named = [part.run for part in self._log.parts if part.run is not None]
        for part in self._log.settings:
            named.extend(arms_of(part, self._hints).cast(pl.String).unique(maintain_order=True))
        scored = set(self.points["arm"].unique().cast(pl.String))
        return [run for run in dict.fromkeys([*named, *self._log.unread]) if run not in scored]

    def check_curves(self) -> None:
        """A table of runs has a column of epochs too, but says only where each run ended."""
        if self.only_finals:
            raise ValueError("the study has no curves: its trials must call trial.report")
        runs, ours = self.points.n_unique(["arm", "seed"]), self.reading.endswith("by fidelity")
        if 2 < runs == len(self.points) and not ours and self._log.layout == "a long table":
            raise ValueError(
                f"the table has one score for each of its {runs} runs, and so holds no curves. "
                "Export each run's history, with a row for each epoch"
            )

    def direction(self) -> str:
        found = self._log.direction or direction_of(self.metric)
        refuted = found and not self._log.direction and refutes(self.points, found)
        if found is None or refuted:
            why = ", as its name says one thing and its curves the other" if refuted else ""
            raise NeedsArgumentError(
                f"it is not clear whether {self.metric!r} is better high or low{why}: say ",
                Argument("direction", "maximize"),
                " or ",
                Argument("direction", "minimize"),
            )
        return found

    def _parts(self, source: Any, names: Sequence[str]) -> tuple[Hints, list[Part]]:
        if source is None:
            return self._hints, [*self._log.settings, *self._log.parts]
        table = read_table(source, (*RUNS, *names))
        run = table.first_of([*self._hints.runs, "number", *RUNS]) or table.frame.columns[0]
        return Hints(run=run), [Part(table)]

    def settings(
        self, arms: pl.Series, source: Any = None, named: Sequence[str] = ()
    ) -> pl.DataFrame:
        """A row for each of these arms, from the log, and from a second table if there is one."""
        columns: dict[str, pl.Series] = {}
        for hints, parts in [
            self._parts(None, named),
            *([self._parts(source, named)] if source is not None else []),
        ]:
            columns |= settings_of(
                parts, hints, arms, [self.metric, self._log.step or ""], named
            ).to_dict()
        return pl.DataFrame(columns)

    def column(self, name: str, arms: pl.Series, source: Any = None) -> Floats:
        """A number for each of these arms, from a second table if there is that `source`."""
        hints, parts = self._parts(source, [name])
        found = [(p, n) for p in parts if (n := p.table.first_of(x + name for x in _PREFIXES))]
        where = parts[0].table.name if len(parts) == 1 else "the log"
        if not found:
            names = list(dict.fromkeys(n for part in parts for n in part.table.frame.columns))
            raise NeedsArgumentError(
                f"{where} has no column {name!r}, only {names[:40]}. Name a table that has with ",
                Argument("arms"),
            )
        listed = pl.concat(
            pl.DataFrame(
                {"arm": arms_of(part, hints).cast(pl.String), "value": part.table.numbers(n)}
            )
            for part, n in found
        )
        wanted = arms.cast(pl.String).alias("arm").to_frame()
        listed = listed.drop_nulls().unique(maintain_order=True).join(wanted, "arm", "semi")
        for arm, value in listed.filter(~pl.col("arm").is_first_distinct()).head(1).rows():
            raise ValueError(f"in {where}, arm {arm!r} has a second {name}, {value:g}")
        values = wanted.join(listed, "arm", "left", maintain_order="left")["value"]
        for arm in arms.filter(~values.is_finite().fill_null(False)).head(1):
            raise ValueError(f"{where} has no row for arm {arm!r} with a finite {name}")
        return values.to_numpy()


def _in_files(path: Path, hints: Hints) -> Log:
    files = folders.files_in(path)
    readers = [folders.LAYOUTS[hints.format]] if hints.format else folders.IN_TURN
    for read in readers:
        if (log := read(files, hints)) and log.parts:
            read_from = {piece for part in log.parts for piece in (part.run or "").split("/")}
            inside = {
                file.relative_to(path).parts[0] for file in files if path in file.parent.parents
            }
            return log._replace(unread=sorted(inside - read_from) if inside & read_from else ())
    kinds = list(dict.fromkeys(file.suffix or file.name for file in files))[:8]
    raise ValueError(
        f"{path} holds no logs of {hints.format or ', '.join(folders.LAYOUTS)}"
        + (
            f", only files like {kinds}. Save a CSV file for each run, with a row for each epoch"
            if kinds
            else ": it is empty"
        )
    )


def _in_database(path: Path, hints: Hints) -> Log:
    try:
        with closing(sqlite3.connect(uri_of(path.resolve(), "ro"), uri=True)) as database:
            tables = [
                name
                for (name,) in database.execute(
                    "SELECT name FROM sqlite_master WHERE type = 'table'"
                )
            ]
            if "latest_metrics" in tables:
                return mlflow.database_store(database, str(path), hints)
            if "studies" in tables:
                return studies.of_database(database, str(path), hints)
    except sqlite3.Error as error:
        raise ValueError(f"{path} is a database that cannot be read: {error}") from error
    raise ValueError(
        f"{path} is a database, but not Optuna's or MLflow's: it has the tables {tables[:10]}"
    )


def _find(source: Any, hints: Hints) -> Log:
    if hasattr(source, "get_trials"):
        return studies.of_study(source, hints)
    source = source.removeprefix("sqlite:///") if isinstance(source, str) else source
    path = Path(source) if isinstance(source, str | os.PathLike) else None
    if path and path.is_dir() and (path / "curves.parquet").exists():
        arms = [Part(read_table(file, ())) for file in path.glob("arms.parquet")]
        return _find(path / "curves.parquet", hints)._replace(settings=arms)
    one_run = path and (path.name == "trainer_state.json" or "tfevents" in path.name)
    if path and (
        path.is_dir() or one_run or hints.format in folders.LAYOUTS.keys() - sheets.LAYOUTS.keys()
    ):
        if hints.format not in (None, *folders.LAYOUTS):
            raise ValueError(f"the format {hints.format} is that of a file, and {path} is a folder")
        return _in_files(path, hints)
    if path and head_of(path).startswith(b"SQLite format 3"):
        return _in_database(path, hints)
    if path and head_of(path).startswith(b'{"op_code":'):
        return studies.of_journal(path, hints)
    expected = (*hints.runs, *hints.steps, "score", "value", "number")
    table = read_table(source, expected, labels=(*hints.runs, "seed", "number", "key", "metric"))
    layout = hints.format or sheets.layout_of(table, hints)
    if layout not in sheets.LAYOUTS:
        raise NeedsArgumentError(
            f"{table.name} looks like the log of one run. Give the folder that holds all runs; or "
            "name its column of runs with ",
            Argument("run"),
            "; or, if each column is a run, say ",
            Argument("format", "wide"),
        )
    return sheets.LAYOUTS[layout](table, hints)


def read_sweep(source: Any, hints: Hints) -> Sweep:
    for name, allowed in (("format", FORMATS), ("repeats", REPEATS)):
        if getattr(hints, name) not in (None, *allowed):
            raise ValueError(
                f"{name} must be one of {', '.join(allowed)}; got {getattr(hints, name)!r}"
            )
    log = _find(source, hints)
    if not log.parts:
        raise ValueError(f"{source} holds no run")
    metric = metric_of(
        log, hints, os.fspath(source) if isinstance(source, str | os.PathLike) else "the table"
    )
    points, step, shifted = points_of(log, metric, hints)
    reading = f"{log.layout}, with {metric} by {step}{' (counted from 1)' if len(shifted) else ''}"
    guessed = log.from_zero is None and step.lower() != "fidelity"
    return Sweep(points, metric, reading, log, hints, shifted, guessed)


def read_curves(
    source: Any,
    *,
    metric: str | None = None,
    capacity: str | None = None,
    arms: Any = None,
    format: str | None = None,
    run: str | None = None,
    step: str | None = None,
    repeats: Literal["last", "first", "continue"] | None = None,
    study: str | None = None,
) -> pl.DataFrame:
    """Reads a sweep's learning curves, as the columns arm, seed, fidelity, score and cost.

    The trials of an Optuna study have their parameters too, each as `params_NAME`. The layout is
    found by itself. Where something is in doubt, the error names the argument that settles it.

    Args:
        source: A file, a folder of runs, a frame, or an Optuna study.
        metric: The score. By default the only metric, or the only one of validation.
        capacity: A column or setting of each run, to add as the column capacity.
        arms: A second table, with a row for each run, that has that column.
        format: long, wide, lists, wandb, mlflow, optuna, ray, lightning, keras, tensorboard or
            transformers.
        run: The column that names the runs.
        step: The column of epochs or steps. Where they start at 0, 1 is added.
        repeats: Which score counts where a step has two: the "last" or the "first". Or "continue",
            if a run went on but counted from the start again.
        study: Which study of an Optuna store, or which experiment of an MLflow store.

    >>> import polars as pl
    >>> read_curves(pl.DataFrame({"run": "a", "epoch": [0, 1], "val_acc": [0.5, 0.7]})).rows()
    [('a', 0, 1.0, 0.5, None), ('a', 0, 2.0, 0.7, None)]
    """
    sweep = read_sweep(source, Hints(format, metric, run, step, repeats, study))
    if sweep.only_finals or sweep.points["fidelity"].n_unique() > 1:
        sweep.check_curves()
    names, more = sweep.points["arm"].unique(), {}
    if capacity is not None:
        more["capacity"] = pl.Series(sweep.column(capacity, names, arms))
    if sweep._log.layout == STUDY:
        settings = sweep.settings(names, named=sweep.tuned)
        more |= {f"params_{name}": settings[name] for name in sweep.tuned if name in settings}
    known = pl.DataFrame({"arm": names} | more)
    return sweep.points.join(known, "arm", maintain_order="left") if more else sweep.points
