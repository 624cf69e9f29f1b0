"""TensorBoard's event files, through TensorBoard's own reader. It is the extra `tensorboard`."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from ..table_cells import TableFile, key_of
from ..table_files import from_records, head_of
from .lightning import read_hparams, without_extra_validation
from .log import Hints, Log, Part
from .metrics import choose_metric
from .runs import halves_of, names_of

# For each tag, its steps and values in the order that they were written.
Scalars = dict[str, list[tuple[int, float]]]
_SETTINGS = "_hparams_/session_start_info"


class _File(NamedTuple):
    scalars: Scalars
    settings: dict[str, Any]
    # A restart has made void what earlier files hold from this step on.
    purged_from: float


def _purge(scalars: Scalars, step: float) -> None:
    for points in scalars.values():
        points[:] = [point for point in points if point[0] < step]


def _read(file: Path) -> _File:
    from google.protobuf.message import DecodeError
    from tensorboard.backend.event_processing.event_file_loader import LegacyEventFileLoader
    from tensorboard.plugins.hparams.metadata import parse_session_start_info_plugin_data
    from tensorboard.util.tensor_util import make_ndarray

    head_of(file)
    scalars: Scalars = defaultdict(list)
    settings: dict[str, Any] = {}
    purged_from = math.inf
    try:
        for event in LegacyEventFileLoader(str(file.resolve())).Load():
            if (
                event.HasField("session_log")
                and event.session_log.status == event.session_log.START
            ):
                purged_from = min(purged_from, event.step)
                _purge(scalars, event.step)
            for value in event.summary.value:
                if value.tag == _SETTINGS:
                    start = parse_session_start_info_plugin_data(value.metadata.plugin_data.content)
                    settings |= {
                        name: getattr(v, v.WhichOneof("kind") or "string_value")
                        for name, v in start.hparams.items()
                    }
                elif value.HasField("simple_value"):
                    scalars[value.tag].append((event.step, value.simple_value))
                elif (
                    value.HasField("tensor")
                    and not value.tensor.tensor_shape.dim
                    and not value.tensor.string_val
                ):
                    scalars[value.tag].append((event.step, float(make_ndarray(value.tensor))))
    except DecodeError as error:
        raise ValueError(f"{file} is a damaged event file: {error}") from error
    return _File({tag: own for tag, own in scalars.items() if own}, settings, purged_from)


def _owner(folder: Path, folders: set[Path], tags: Scalars, all_tags: dict[Path, set[str]]) -> Path:
    """`add_scalars` and `add_hparams` write to folders inside their run's."""
    inner = folder.parent in folders and (
        len(tags) <= 1 or all(len(steps) == 1 for steps in tags.values())
    )
    return (
        folder.parent
        if inner and not all_tags[folder.parent] & set(tags) - {"hp_metric"}
        else folder
    )


def _restarts(known: Scalars, more: Scalars) -> bool:
    """Whether these scalars begin a new run in the same folder, and do not go on with the last."""
    shared = [tag for tag in more if tag in known and len(more[tag]) > 1 and len(known[tag]) > 1]
    return any(
        min(more[tag])[0] <= min(known[tag])[0] and more[tag] != known[tag] for tag in shared
    )


def _part(name: str, run: str, scalars: Scalars, metric: str, hints: Hints) -> Part:
    steps, scores = zip(*scalars[metric], strict=True)
    columns = {"step": pl.Series(steps), metric: pl.Series(scores, dtype=pl.Float64)}
    # Lightning logs the epoch as a scalar beside each score.
    epochs = list(map(dict(scalars.get("epoch", ())).get, steps))
    if (
        None not in epochs
        and len(set(epochs)) == len(set(steps))
        and key_of(hints.step or "epoch") == "epoch"
    ):
        columns["epoch"] = pl.Series(epochs)
    return Part(TableFile(name, pl.DataFrame(columns)), run)


def event_files(files: Sequence[Path], hints: Hints) -> Log | None:
    found = {file: _read(file) for file in files if "tfevents" in file.name}
    if not found:
        return None
    folders = {file.parent for file in found}
    tags: dict[Path, set[str]] = defaultdict(set)
    for file, (scalars, *_) in found.items():
        tags[file.parent] |= set(scalars)
    owners = {
        file: _owner(file.parent, folders, scalars, tags) for file, (scalars, *_) in found.items()
    }
    runs: dict[str, Scalars] = defaultdict(dict)
    settings: dict[str, dict[str, Any]] = defaultdict(dict)
    tries: dict[str, int] = defaultdict(lambda: 1)
    named = halves_of(names_of(list(owners.values())))
    for (file, (scalars, known, purged_from)), (run, prefix) in zip(
        found.items(), named, strict=True
    ):
        inner = file.parent != owners[file] and any(len(steps) > 1 for steps in scalars.values())
        scalars = {file.parent.name if inner else prefix + tag: v for tag, v in scalars.items()}
        latest = run if tries[run + prefix] == 1 else f"{run} ({tries[run + prefix]})"
        _purge(
            {tag: own for tag, own in runs[latest].items() if tag.startswith(prefix)}, purged_from
        )
        if hints.repeats is None and _restarts(runs[latest], scalars):
            tries[run + prefix] += 1
            latest = f"{run} ({tries[run + prefix]})"
        for tag, points in scalars.items():
            # A later file that repeats some steps has gone back to a checkpoint.
            again = () if hints.repeats else dict(points)
            earlier = [point for point in runs[latest].get(tag, ()) if point[0] not in again]
            runs[latest][tag] = earlier + points
        settings[latest] |= read_hparams(file.parent) | known
    names = dict.fromkeys(
        tag
        for scalars in runs.values()
        for tag, steps in scalars.items()
        if len(steps) > 1 or hints.metric
    )
    if not any(runs.values()):
        return None
    where = str(next(iter(found)).parent)
    metric = choose_metric([name for name in names if name != "epoch"], hints, "the event files")
    parts = [
        _part(where, run, scalars, metric, hints)
        for run, scalars in runs.items()
        if scalars.get(metric)
    ]
    by_epoch = all("epoch" in part.table.frame.columns for part in parts)
    parts = list(map(without_extra_validation, parts)) if by_epoch else parts
    known_runs = [
        Part(from_records(where, [cells]), run) for run, cells in settings.items() if cells
    ]
    if key_of(hints.step or "step") not in ("step", "epoch" if by_epoch else "step"):
        raise ValueError(f"the event files have no {hints.step!r} for each {metric}: use 'step'")
    return Log(
        "TensorBoard's event files", parts, "epoch" if by_epoch else "step", settings=known_runs
    )
