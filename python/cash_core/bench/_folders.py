"""A table as every benchmark takes it: a folder, which docs/tables.md describes."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

import polars as pl

# The protocol reads these tables at every third epoch only.
_EVERY_THIRD_EPOCH = ("naap440",)


def read_folder(folder: Path) -> tuple[pl.DataFrame, pl.DataFrame, dict[str, Any]]:
    """The curves, the arms, and what meta.json says if there is one."""
    curves, meta = pl.read_parquet(folder / "curves.parquet"), folder / "meta.json"
    if folder.name in _EVERY_THIRD_EPOCH:
        curves = curves.filter(pl.col("fidelity") % 3 == 0)
    stated = json.loads(meta.read_bytes()) if meta.exists() else {}
    return curves, pl.read_parquet(folder / "arms.parquet"), stated
