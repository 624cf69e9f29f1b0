"""How each run ended: by the log's own word, or else by how its curve looks."""

from __future__ import annotations

import numpy as np
import polars as pl
from numpy.typing import NDArray

from .log import STATES, Hints, Log
from .points import arms_of

# Where this share of the runs reach the end, the others are taken to have been cut short.
_NEARLY_ALL = 0.9
# Stopping by patience shows in this share of the short runs, and in this many at least.
_MOST, _FEWEST = 0.8, 3


def stated(log: Log, hints: Hints) -> pl.DataFrame:
    """The columns arm (as text), seed (as text, or null for all) and state."""
    frames = [pl.DataFrame(schema=dict.fromkeys(("arm", "seed", "state"), pl.String))]
    for part in (*log.parts, *log.settings):
        name = part.table.first_of(["state", "status"])
        if name is not None and part.table.frame[name].dtype in (
            pl.String,
            pl.Categorical,
            pl.Enum,
        ):
            words = (
                part.table.frame[name].cast(pl.String).str.to_lowercase().str.replace(r"^.*\.", "")
            )
            seeded = part.run is None and part.table.find("seed") is not None
            frame = pl.DataFrame({"arm": arms_of(part, hints).cast(pl.String)}).with_columns(
                seed=part.table.labels("seed").cast(pl.String)
                if seeded
                else pl.lit(None, pl.String),
                state=words.str.replace_all(r"[ -]", "_").replace_strict(
                    STATES, default=None, return_dtype=pl.String
                ),
            )
            frames.append(frame.drop_nulls("state").unique(["arm", "seed"], keep="last"))
    return pl.concat(frames).unique(["arm", "seed"], keep="last")


def of_runs(runs: pl.DataFrame, states: pl.DataFrame) -> pl.Series:
    """The state of each row of `runs`, which has the columns arm and label."""
    keys = runs.select(pl.col("arm").cast(pl.String), seed=pl.col("label").cast(pl.String))
    own = keys.join(states, ["arm", "seed"], "left", maintain_order="left")["state"]
    whole = states.filter(pl.col("seed").is_null())
    return own.fill_null(keys.join(whole, "arm", "left", maintain_order="left")["state"])


def self_stopped(points: pl.DataFrame, top: float, sign: int) -> NDArray[np.bool_]:
    """For each run, whether it is short and looks to have ended by its own early stopping: it did
    better than each of the few full runs, which no pruner would drop; or it ended, as most short
    runs did, a fixed number of steps after its best.
    """
    score = (sign * pl.col("score")).fill_nan(-np.inf)
    runs = points.group_by("run", maintain_order=True).agg(
        short=pl.max("fidelity") < top, last=score.last(), patience=pl.len() - 1 - score.arg_max()
    )
    short, last, patience = (runs[name].to_numpy() for name in ("short", "last", "patience"))
    if 1 - short.mean() >= _NEARLY_ALL or short.all():
        return np.zeros(len(runs), bool)
    usual = np.bincount(patience[short]).argmax()
    patient = short & (patience == usual)
    clear = usual > 0 and patient.sum() >= max(_FEWEST, _MOST * short.sum())
    ahead = short & (last > last[~short].max()) & (short.mean() > 0.5)
    return np.asarray(ahead | patient & clear & np.isfinite(last))
