"""The layouts that have a file for each run."""

from __future__ import annotations

import itertools
import json
import os
import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import polars as pl

from ..._spec.errors import Argument, NeedsArgumentError
from ..table_files import from_records, head_of, read_table, read_text
from .events import event_files
from .guesses import check_one_run, step_of
from .lightning import csv_logs, read_yaml
from .log import Hints, Log, Part
from .metrics import direction_of, may_be_metric
from .mlflow import folder_store
from .runs import halves_of, names_of

MAX_FILES = 1_000_000
_TAGGED = re.compile(r"run-(.*)-tag-(.*)")
_TABLES = (".csv", ".tsv", ".log", ".jsonl", ".ndjson", ".parquet", ".xlsx")


def files_in(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    walk = (
        Path(folder, name)
        for folder, _, names in os.walk(path)
        for name in names
        if name[0] not in ".~"
    )
    files = list(itertools.islice(walk, MAX_FILES + 1))
    if len(files) > MAX_FILES:
        raise ValueError(f"{path} holds more files than the limit of {MAX_FILES:,}")
    return sorted(files)


def _parts(files: Sequence[Path], runs: Sequence[Path], hints: Hints) -> list[Part]:
    """A run that has written nothing yet is left out."""
    named = zip(files, names_of(runs), strict=True)
    return [Part(read_table(file, hints.steps), run) for file, run in named if file.stat().st_size]


def _ray(files: Sequence[Path], hints: Hints) -> Log | None:
    # The CSV's columns are fixed by the first report, so the JSON is read where there is one.
    found = {
        f.parent: f for name in ("progress.csv", "result.json") for f in files if f.name == name
    }
    parts = list(map(_unquoted_nulls, _parts(list(found.values()), list(found), hints)))
    return Log("Ray Tune results", parts, hints.step or "training_iteration") if found else None


def _unquoted_nulls(part: Part) -> Part:
    """Ray writes a NaN of single precision as the text "null". A true null is a missing cell."""
    texts = pl.col(pl.String)
    return part._replace(
        table=part.table.having(part.table.frame.with_columns(texts.replace("null", "nan")))
    )


def _transformers(files: Sequence[Path], hints: Hints) -> Log | None:
    folders: dict[Path, list[tuple[Path, list[dict[str, Any]]]]] = defaultdict(list)
    for file in (file for file in files if file.name == "trainer_state.json"):
        try:
            history = [dict(entry) for entry in json.loads(read_text(file))["log_history"]]
        except (ValueError, KeyError, TypeError) as error:
            raise ValueError(f"{file} is not JSON with a log_history: {error}") from error
        folders[
            file.parent.parent if file.parent.name.startswith("checkpoint-") else file.parent
        ].append((file, history))
    if not folders:
        return None
    parts = []
    for name, states in zip(names_of(list(folders)), folders.values(), strict=True):
        runs: list[tuple[Path, list[dict[str, Any]]]] = []
        # Each checkpoint repeats its run's history, so one that does not is of another run.
        for file, history in sorted(states, key=lambda state: -len(state[1])):
            if not any(repr(longer[: len(history)]) == repr(history) for _, longer in runs):
                runs.append((file, history))
        for file, history in runs:
            run = name if len(runs) == 1 else f"{name}/{file.parent.name}"
            parts.append(Part(from_records(f"{file}'s log_history", _until_trained(history)), run))
    return Log("Transformers logs", parts, from_zero=False)


def _until_trained(history: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Training ends with a summary. A later score is of the best checkpoint, or of other data."""
    end = next(
        (at for at, entry in reversed(list(enumerate(history))) if "train_runtime" in entry), None
    )
    if end is None or any("loss" in entry for entry in history[end:]):
        return history
    scored = any(name.startswith("eval_") for entry in history[:end] for name in entry)
    return [*history[:end], {"state": "finished"}] if scored else history


def _downloads(parts: list[Part], hints: Hints) -> Log:
    """TensorBoard's downloads. A file is named for its run and its tag, or for one of them."""
    names = [part.run or "" for part in parts]
    stems = [name.rpartition("/")[2] for name in names]
    # Runs that are named for their one metric, such as a_loss and b_loss, all point the same way.
    by_tag = hints.metric in stems or len(set(map(direction_of, stems))) > 1
    pairs = [
        tagged.groups()
        if (tagged := _TAGGED.fullmatch(name))
        else (name.rpartition("/")[0] or "run", stem)
        if by_tag
        else (name, hints.metric or "value")
        for name, stem in zip(names, stems, strict=True)
    ]
    halves = halves_of([run for run, _ in pairs])
    renamed = [
        Part(table.having(table.frame.rename({table.column("value").name: prefix + metric})), run)
        for (table, _), (_, metric), (run, prefix) in zip(parts, pairs, halves, strict=True)
    ]
    return Log("TensorBoard downloads", renamed)


def _numbered(part: Part, hints: Hints) -> Part:
    """Keras's `history` has a row for each epoch, and no column that says so."""
    table = part.table
    if hints.step or step_of(table, hints):
        return part
    return part._replace(
        table=table.having(table.frame.with_columns(epoch=pl.int_range(1, pl.len() + 1)))
    )


def _files(files: Sequence[Path], hints: Hints) -> Log | None:
    """Keras's CSVLogger and history, TensorBoard's downloads, and any other table of one run."""
    found = [
        file
        for file in files
        if file.name.lower().removesuffix(".gz").endswith(_TABLES)
        or (file.suffix == ".txt" and head_of(file).lstrip(b"\xef\xbb\xbf").startswith(b"{"))
        or len(files) == 1
    ]
    if not found:
        return None
    parts = _parts(
        found, [Path(str(file).removesuffix(".gz")).with_suffix("") for file in found], hints
    )
    if all(part.table.find("Wall time") is not None for part in parts):
        return _downloads(parts, hints)
    unnumbered = not any(step_of(part.table, hints) for part in parts)
    halves = halves_of([part.run or "" for part in parts])
    for at, (part, (run, prefix)) in enumerate(zip(parts, halves, strict=True)):
        check_one_run(part.table, hints)
        table = (_numbered(part, hints) if unnumbered else part).table
        metrics = [
            name for name in table.frame.columns if may_be_metric(name) and name != hints.step
        ]
        # Halves that name their metrics apart need no prefix.
        bare = [name for name in metrics if not re.search("(?i)train|val|test", name)]
        parts[at] = Part(
            table.having(table.frame.rename({name: prefix + name for name in bare})), run
        )
    return Log(
        "a file per run",
        parts,
        from_zero=True if hints.format == "keras" and not unnumbered else None,
        settings=[own for part in parts for own in _ultralytics_settings(part)],
    )


def _ultralytics_settings(part: Part) -> list[Part]:
    """Its `args.yaml` lies beside `results.csv`, and says how many epochs were to run."""
    results = Path(part.table.name)
    if results.name != "results.csv" or not (file := results.with_name("args.yaml")).exists():
        return []
    cells = read_yaml(file)
    if cells.get("epochs", "").isdecimal() and len(part.table.frame) >= int(cells["epochs"]):
        cells["state"] = "finished"
    return [Part(from_records(str(file), [cells]), part.run)] if cells else []


def _tensorboard(files: Sequence[Path], hints: Hints) -> Log | None:
    return event_files(files, hints) or _files(files, hints)


def _without_curves(files: Sequence[Path], hints: Hints) -> Log | None:
    """Folders that people try, and that hold no curves to read."""
    for file in files:
        if file.name == "trial.json" and file.parent.name.startswith("trial_"):
            raise ValueError(
                f"{file.parent.parent} is a KerasTuner project, which keeps "
                "one score of each trial and "
                "no curve. Give the search a TensorBoard callback, and name "
                "that callback's folder here"
            )
        if file.suffix == ".wandb":
            raise ValueError(
                f"{file.parent} is W&B's own record of a run. Export a chart "
                "of the sweep as CSV, or "
                "save each run's scan_history() as a file (history() is only a sample)"
            )
    return None


def _any(files: Sequence[Path], hints: Hints) -> Log | None:
    """A table beside each run's event file is read in its place, as that needs no extra."""
    events = {file.parent for file in files if "tfevents" in file.name}
    tables = [file for file in files if file.suffix == ".csv"]
    if not events:
        return _without_curves(files, hints) or _files(files, hints)
    homes = {folder.parent for folder in events}
    tables = [file for file in tables if file.parent in events or file.parent.parent in homes]
    folders = [file.parent for file in tables]
    if len(set(folders)) < len(folders) or set(folders) < events:
        return event_files(files, hints) or _files(tables, hints)
    return _with_event_runs(_files(tables, hints), folders, files, hints)


def _lightning(files: Sequence[Path], hints: Hints) -> Log | None:
    folders = [file.parent for file in files if file.name == "metrics.csv"]
    log = csv_logs(files, hints)
    return log and _with_event_runs(log, folders, files, hints)


def _with_event_runs(
    log: Log | None, folders: Sequence[Path], files: Sequence[Path], hints: Hints
) -> Log | None:
    """A tool that logs to tables writes event files instead, once TensorBoard is installed."""
    others = [file for file in files if "tfevents" in file.name and file.parent not in folders]
    more = event_files(others, hints)
    if log is None or more is None or not more.parts:
        return log or more
    runs = [part.run for part in (*log.parts, *more.parts)]
    by_epoch = all(part.table.find("epoch") is not None for part in log.parts)
    if more.step != "epoch" or not by_epoch or len(set(runs)) < len(runs):
        raise NeedsArgumentError(
            f"the runs {[part.run for part in more.parts][:10]} have event files where others have "
            "tables, and their steps may be in other units. Move one kind away, or read only the "
            "event files with ",
            Argument("format", "tensorboard"),
        )
    return log._replace(
        parts=[*log.parts, *more.parts], settings=[*log.settings, *more.settings], step="epoch"
    )


Reader = Callable[[Sequence[Path], Hints], Log | None]
LAYOUTS: dict[str, Reader] = {
    "ray": _ray,
    "transformers": _transformers,
    "lightning": csv_logs,
    "mlflow": folder_store,
    "keras": _files,
    "tensorboard": _tensorboard,
}
# Where no format is named.
IN_TURN: tuple[Reader, ...] = (folder_store, _ray, _transformers, _lightning, _any)
