"""The two tables of a replay: curves in long form, and a row per arm."""

from __future__ import annotations

import polars as pl

from ._arguments import Floats
from ._table_files import Source, read_table


def read_curves(source: Source) -> pl.DataFrame:
    """The columns arm, seed, fidelity, score and cost, with one row for each point of each run."""
    table = read_table(source, ("arm", "fidelity", "score"))
    arm, fidelity, score = table.labels("arm"), table.numbers("fidelity"), table.numbers("score")
    table.require("fidelity", fidelity.is_finite() & (fidelity >= 0), "a number, 0 or more")
    frame = pl.DataFrame({"arm": arm, "fidelity": fidelity, "score": score}).with_columns(
        seed=pl.lit(0) if table.find("seed") is None else table.labels("seed"),
        cost=pl.lit(None, pl.Float64) if table.find("cost") is None else table.numbers("cost"),
    )
    # An untrained network, or a step with no evaluation, is no rung.
    frame = frame.with_row_index().filter(pl.col("fidelity") > 0, pl.col("score").is_not_null())
    if frame.is_empty():
        raise ValueError(f"{table.name} has no row with a score and a fidelity above 0")
    point = ["arm", "seed", "fidelity"]
    frame = frame.unique([*point, "score"], keep="first", maintain_order=True)
    repeats = frame.filter(~pl.struct(point).is_first_distinct())
    if len(repeats):
        row = repeats.row(0, named=True)
        raise ValueError(
            f"{table.place(row['index'])}: arm {row['arm']!r} has a second score at fidelity "
            f"{row['fidelity']:g}. If these are separate runs, tell them apart in a column 'seed'"
        )
    return frame.drop("index")


def read_arms(source: Source, capacity: str, names: pl.Series) -> Floats:
    """The `capacity` column, in the order of the arms' `names`."""
    table = read_table(source, ("arm", capacity))
    arm, values = table.labels("arm"), table.numbers(capacity)
    if not (arm.dtype.is_numeric() and names.dtype.is_numeric()):
        arm, names = arm.cast(pl.String), names.cast(pl.String)
    listed: dict[object, float] = {}
    wanted = set(names)
    table.require(capacity, values.is_finite() | ~arm.cast(names.dtype).is_in(wanted), "a number")
    for row, (name, value) in enumerate(zip(arm, values, strict=True)):
        if name in wanted and listed.setdefault(name, value) != value:
            raise ValueError(f"{table.place(row)}: arm {name!r} has a second {capacity}, {value:g}")
    for name in names:
        if name not in listed:
            raise ValueError(f"{table.name} has no row for arm {name!r}, which has a curve")
    return pl.Series([listed[name] for name in names]).to_numpy()
