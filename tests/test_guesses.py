"""What a log's names suggest holds only if its values agree."""

from pathlib import Path

import cash_core as cc
import polars as pl
import pytest
from cash_core.cli import main

RUNS = [
    {"run": f"r{run}", "epoch": step, "lr": run / 100}
    for run in range(1, 7)
    for step in range(1, 6)
]


def test_a_column_that_is_constant_in_each_run_is_no_step():
    log = pl.DataFrame(RUNS).rename({"epoch": "Iteration"})
    curves = cc.read_curves(log.with_columns(epochs=25, val_loss=1 / pl.col("Iteration")))
    assert curves["fidelity"].max() == 5


@pytest.mark.parametrize("clock", [3.1 * pl.col("epoch"), 1.7e9 + pl.col("epoch") ** 2])
def test_a_column_that_rises_with_the_clock_is_no_score(clock):
    log = pl.DataFrame(RUNS).with_columns(eval_wall=clock)
    assert cc.read_curves(log.with_columns(kappa=1 - 1 / pl.col("epoch")))["score"].max() == 0.8
    with pytest.raises(ValueError, match="metric="):
        cc.read_curves(log.drop("lr"))


@pytest.mark.parametrize(
    "first", [{"filters": [32, 64] * 3}, {"lr": [0.3, 0.1, 0.2, 0.5, 0.4, 0.6]}]
)
def test_a_table_with_a_row_for_each_run_needs_no_names(first):
    curves = cc.read_curves(pl.DataFrame(first | {"acc_1": [0.1] * 6, "acc_2": [0.2] * 6}))
    assert curves["arm"].unique().sort().to_list() == list(range(6))


def test_a_table_of_runs_in_a_folder_is_no_curve():
    Path("logs").mkdir()
    for name in "ab":
        pl.DataFrame({"lr": [1, 3, 4, 2, 1, 0], "val_acc": range(6)}).write_csv(f"logs/{name}.csv")
    assert cc.read_curves("logs")["arm"].n_unique() == 2
    pl.DataFrame({"batch": [8, 16] * 3, "val_acc": range(6)}).write_csv("logs/results.csv")
    with pytest.raises(ValueError, match="batch changes from row to row"):
        cc.read_curves("logs")


def test_curves_overrule_the_direction_of_a_name(capsys):
    pl.DataFrame(RUNS).with_columns(error_drop=1 - 1 / pl.col("epoch")).write_csv("log.csv")
    assert main(["replay", "log.csv", "--epsilon", "0.01"]) == 2
    assert "its curves the other" in capsys.readouterr().err
    pl.DataFrame({"x": range(30)}).write_csv("pool.csv")
    options = ["--fidelities", "1,3,9", "--epsilon", "0.01", "--metric", "error_drop", "--quiet"]
    assert main(["run", "pool.csv", *options, "--", "echo", "error_drop: {fidelity}.{x}"]) == 2
    assert "the score rose with training" in capsys.readouterr().err
