"""What a log knows of each run before it starts: the columns that a forecast may read."""

from __future__ import annotations

from collections.abc import Sequence

import polars as pl

from ..table_cells import key_of
from .log import RUNS, STEPS, Hints, Part
from .metrics import is_outcome
from .points import arms_of

# What the tools put before the name of a setting.
PREFIXES = ("params_", "config/", "params.", "config_", "hparams/")
# What they put before a number that a run recorded, which it may have done at its end.
RECORDED = ("user_attrs_", "metrics.")
_ARM = "\0arm"


def _bare(name: str) -> str:
    return next((name.removeprefix(p) for p in (*PREFIXES, *RECORDED) if name.startswith(p)), name)


def _steady(
    part: Part, hints: Hints, unwanted: set[str], named: Sequence[str]
) -> tuple[pl.DataFrame, list[str]]:
    """A row for each run, of the columns that never change in it; and the other columns."""
    table = part.table
    marked = any(name.startswith(PREFIXES) for name in table.frame.columns)
    names = [
        name
        for name in table.frame.columns
        if _bare(name) in named
        or name.startswith(PREFIXES)
        or not (marked or name.startswith(RECORDED) or key_of(name) in unwanted or is_outcome(name))
    ]
    cells = table.frame.select(
        table.frame[name] for name in names if not table.frame[name].dtype.is_object()
    )
    if not cells.width:
        return pl.DataFrame(), []
    by_run = cells.with_columns(arms_of(part, hints).cast(pl.String).alias(_ARM)).group_by(_ARM)
    counts = by_run.agg(pl.all().drop_nulls().n_unique())
    varying = [name for name in cells.columns if counts[name].gt(1).any()]
    firsts = by_run.agg(pl.all().drop_nulls().first()).drop(varying)
    own = table.having(firsts, pl.repeat(0, len(firsts), eager=True))
    typed = {_bare(name): own.typed(name) for name in firsts.columns if name != _ARM}
    return pl.DataFrame({_ARM: firsts[_ARM], **typed}), list(map(_bare, varying))


def settings_of(
    parts: Sequence[Part],
    hints: Hints,
    arms: pl.Series,
    others: Sequence[str],
    named: Sequence[str],
) -> pl.DataFrame:
    """A row for each of these arms. `others` are no settings, and the `named` are.

    A column that may be an outcome, such as a duration or a best score, is left out: a replay that
    read it would know how runs end. So is one that is the same for all, such as a token.
    """
    unwanted = set(
        map(key_of, (*RUNS, *STEPS, *hints.runs, *hints.steps, "seed", "number", *others))
    )
    read = [_steady(part, hints, unwanted, named) for part in parts]
    frames = [frame for frame, _ in read if frame.width > 1]
    if not frames:
        return pl.DataFrame()
    varying = {name for _, names in read for name in names}
    merged = pl.concat(frames, how="diagonal_relaxed").drop(varying, strict=False)
    merged = merged.group_by(_ARM).agg(pl.all().drop_nulls().first())
    wanted = arms.cast(pl.String).alias(_ARM).to_frame()
    rows = wanted.join(merged, _ARM, "left", maintain_order="left").drop(_ARM)
    return rows.select(cells for cells in rows if cells.n_unique() > 1 or cells.name in named)
