"""What Lightning's loggers write."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import polars as pl
import yaml

from ..table_files import from_records, read_table, read_text
from .log import Hints, Log, Part
from .runs import names_of


def read_yaml(file: Path) -> dict[str, Any]:
    """Lightning tags Python objects. `BaseLoader` builds none of them, and keeps values as text."""
    try:
        settings = yaml.load(read_text(file), yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError) as error:
        raise ValueError(f"{file} is not YAML: {error}") from error
    rows = settings.items() if isinstance(settings, dict) else ()
    return {name: value for name, value in rows if isinstance(value, str) and value != "null"}


def read_hparams(folder: Path) -> dict[str, Any]:
    return read_yaml(file) if (file := folder / "hparams.yaml").exists() else {}


def without_extra_validation(part: Part) -> Part:
    """`trainer.validate()` and `trainer.test()` log a row of their own, before the first step or
    after the last. No training comes with it, so it is no epoch.
    """
    table = part.table
    if table.find("epoch") is None or table.find("step") is None:
        return part
    rows = pl.DataFrame({"epoch": table.numbers("epoch"), "step": table.numbers("step")})
    ends = rows.drop_nulls().group_by("epoch").agg(pl.max("step")).sort("epoch")
    # With one step an epoch, such a row cannot be told from training.
    if ends.is_empty() or ends["step"][0] == 0:
        return part
    extra = rows["step"] == 0
    if len(ends) > 1 and ends["step"][-1] - ends["step"][-2] <= 1:
        extra |= rows["epoch"] == ends["epoch"][-1]
    kept = (~extra).fill_null(True).arg_true()
    return Part(table.having(table.frame[kept], kept), part.run)


def csv_logs(files: Sequence[Path], hints: Hints) -> Log | None:
    found = [file for file in files if file.name == "metrics.csv"]
    folders = [file.parent for file in found]
    if not found or not (
        hints.format or all(folder.name.startswith("version_") for folder in folders)
    ):
        return None
    named = list(zip(found, names_of(folders), strict=True))
    parts = [Part(read_table(file, hints.steps), run) for file, run in named if file.stat().st_size]
    settings = [
        Part(from_records(str(file.with_name("hparams.yaml")), [cells]), run)
        for file, run in named
        if (cells := read_hparams(file.parent))
    ]
    return Log(
        "Lightning logs",
        list(map(without_extra_validation, parts)),
        from_zero=True,
        settings=settings,
    )
