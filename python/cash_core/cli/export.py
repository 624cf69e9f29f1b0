"""Write a journal's log, a row per job, to a .parquet or .csv file; or as an Optuna study."""

from __future__ import annotations

import argparse
from pathlib import Path

import polars as pl

from .._journal.loading import read_journal

# A spreadsheet runs a cell that starts like this as a formula.
_FORMULA = r"^([=+\-@\t\r])"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("journal", metavar="JOURNAL")
    parser.add_argument("output", metavar="OUTPUT", type=Path, nargs="?")
    parser.add_argument("--optuna", metavar="STORAGE", help="such as sqlite:///study.db")
    parser.add_argument("--force", action="store_true", help="replace OUTPUT if it exists")


def _as_text(cells: pl.Series) -> pl.Series:
    return cells.cast(pl.String).str.replace(_FORMULA, "'${1}")


def main(arguments: argparse.Namespace) -> None:
    if (arguments.output is None) == (arguments.optuna is None):
        raise ValueError("give either OUTPUT or --optuna")
    if arguments.optuna:
        from ..optuna import to_study

        if "://" not in arguments.optuna:
            raise ValueError(f"--optuna takes a URL, such as sqlite:///{arguments.optuna}")
        study = to_study(read_journal(arguments.journal), arguments.optuna)
        print(f"Wrote {len(study.trials):,} trials to the study {study.study_name}.")
        return
    output: Path = arguments.output
    kind = output.suffix.lower()
    if kind not in (".parquet", ".csv"):
        raise ValueError(f"OUTPUT must end in .parquet or .csv, got {output}")
    log = read_journal(arguments.journal).log
    if output.exists() and (not arguments.force or output.samefile(arguments.journal)):
        raise FileExistsError(f"{output} exists: give another name, or --force")
    if kind == ".parquet":
        log.write_parquet(output)
    else:
        log = log.with_columns(_as_text(log["reason"]))
        log.columns = _as_text(pl.Series(log.columns)).to_list()
        log.write_csv(output)
    print(f"Wrote {len(log):,} jobs to {output}.")
