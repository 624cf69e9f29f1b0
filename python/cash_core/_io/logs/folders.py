"""The layouts that have a file for each run."""

from __future__ import annotations

import itertools
import json
import os
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import yaml

from ..table_files import from_records, read_table, read_text
from .log import Hints, Log, Part

MAX_FILES = 1_000_000
_TAGGED = re.compile(r"run-(.*)-tag-(.*)")
_TABLES = (".csv", ".tsv", ".log", ".jsonl", ".ndjson", ".parquet")


def files_in(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    walk = (
        Path(folder, name) for folder, _, names in os.walk(path) for name in names if name[0] != "."
    )
    files = list(itertools.islice(walk, MAX_FILES + 1))
    if len(files) > MAX_FILES:
        raise ValueError(f"{path} holds more files than the limit of {MAX_FILES:,}")
    return sorted(files)


def _names(paths: Sequence[Path]) -> list[str]:
    """Each path, less the start and the end that all share."""
    parts = [path.resolve().parts if len(paths) == 1 else path.parts for path in paths]
    while all(len(own) > 1 for own in parts) and len({own[0] for own in parts}) == 1:
        parts = [own[1:] for own in parts]
    while all(len(own) > 1 for own in parts) and len({own[-1] for own in parts}) == 1:
        parts = [own[:-1] for own in parts]
    return ["/".join(own) for own in parts]


def _parts(files: Sequence[Path], runs: Sequence[Path], hints: Hints) -> list[Part]:
    """A run that has written nothing yet is left out."""
    named = zip(files, _names(runs), strict=True)
    return [Part(read_table(file, hints.steps), run) for file, run in named if file.stat().st_size]


def _ray(files: Sequence[Path], hints: Hints) -> Log | None:
    # The CSV's columns are fixed by the first report, so the JSON is read where there is one.
    found = {
        f.parent: f for name in ("progress.csv", "result.json") for f in files if f.name == name
    }
    parts = _parts(list(found.values()), list(found), hints)
    return Log("Ray Tune results", parts, hints.step or "training_iteration") if found else None


def _hparams(file: Path) -> dict[str, Any]:
    """Lightning tags Python objects. `BaseLoader` builds none of them, and keeps values as text."""
    try:
        settings = yaml.load(read_text(file), yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError) as error:
        raise ValueError(f"{file} is not YAML: {error}") from error
    rows = settings.items() if isinstance(settings, dict) else ()
    return {name: value for name, value in rows if isinstance(value, str) and value != "null"}


def _lightning(files: Sequence[Path], hints: Hints) -> Log | None:
    found = [file for file in files if file.name == "metrics.csv"]
    folders = [file.parent for file in found]
    if not found or not (
        hints.format or all(folder.name.startswith("version_") for folder in folders)
    ):
        return None
    settings = [
        Part(from_records(str(file), [_hparams(file)]), run)
        for folder, run in zip(folders, _names(folders), strict=True)
        if (file := folder / "hparams.yaml").exists()
    ]
    return Log("Lightning logs", _parts(found, folders, hints), from_zero=True, settings=settings)


def _transformers(files: Sequence[Path], hints: Hints) -> Log | None:
    runs: dict[Path, Part] = {}
    for file in (file for file in files if file.name == "trainer_state.json"):
        try:
            history = [dict(entry) for entry in json.loads(read_text(file))["log_history"]]
        except (ValueError, KeyError, TypeError) as error:
            raise ValueError(f"{file} is not JSON with a log_history: {error}") from error
        # Each checkpoint repeats the history, so the longest has it all.
        run = file.parent.parent if file.parent.name.startswith("checkpoint-") else file.parent
        if run not in runs or len(history) > len(runs[run].table.frame):
            runs[run] = Part(from_records(f"{file}'s log_history", history))
    if not runs:
        return None
    named = zip(runs.values(), _names(list(runs)), strict=True)
    parts = [part._replace(run=name) for part, name in named]
    return Log("Transformers logs", parts, from_zero=False)


def _files(files: Sequence[Path], hints: Hints) -> Log | None:
    """Keras's CSVLogger, TensorBoard's downloads, and any other table of one run."""
    found = [file for file in files if file.suffix.lower() in _TABLES or len(files) == 1]
    if not found:
        return None
    parts = _parts(found, [file.with_suffix("") for file in found], hints)
    if not all(part.table.find("Wall time") is not None for part in parts):
        return Log("a file per run", parts, from_zero=True if hints.format == "keras" else None)
    for at, (table, run) in enumerate(parts):
        tagged = _TAGGED.fullmatch(run or "")
        run, metric = tagged.groups() if tagged else (run, hints.metric or "value")
        parts[at] = Part(
            table.having(table.frame.rename({table.column("value").name: metric})), run
        )
    return Log("TensorBoard downloads", parts)


# In the order in which they are tried.
LAYOUTS: dict[str, Callable[[Sequence[Path], Hints], Log | None]] = {
    "ray": _ray,
    "transformers": _transformers,
    "lightning": _lightning,
    "keras": _files,
    "tensorboard": _files,
}
