"""Every layout of log gives the same curves. samples/make_logs.py had the tools write theirs."""

import json
from pathlib import Path

import cash_core as cc
import numpy as np
import optuna
import polars as pl
import pytest
from cash_core._io import table_files as _table_files
from cash_core.tables import CurveTable

LOGS = Path(__file__).parent / "samples" / "logs"
CURVES = {run: [run / 4 - 1 / 8 + epoch / 32 for epoch in (1, 2, 3)] for run in (1, 2, 3)}
ROWS = [(run, epoch, score) for run, curve in CURVES.items() for epoch, score in enumerate(curve)]
LONG = pl.DataFrame(
    [(f"r{r}", e, s, 10 * r) for r, e, s in ROWS],
    ["Run", "Epoch", "val_acc", "width"],
    orient="row",
)


def check(source, **hints):
    curves = (
        cc.read_curves(source, **hints)
        .sort("fidelity")
        .group_by("arm")
        .agg(pl.all())
        .sort(pl.col("score").list.first())
    )
    assert curves["fidelity"].to_list() == [[1, 2, 3]] * 3
    assert curves["score"].to_list() == list(CURVES.values())
    if "capacity" in hints:
        assert curves["capacity"].list.first().to_list() == [10, 20, 30]
    return curves["arm"].to_list()


@pytest.fixture
def saved(tmp_path):
    def saved(text, name="log.csv"):
        (tmp_path / name).parent.mkdir(exist_ok=True, parents=True)
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return tmp_path / name

    return saved


def test_logs_that_the_tools_wrote():
    assert check(LOGS / "lightning", capacity="width") == [f"version_{n}" for n in range(3)]
    assert check(LOGS / "keras") == check(LOGS / "tensorboard") == ["run1", "run2", "run3"]
    assert check(LOGS / "transformers", metric="eval_accuracy") == ["run1", "run2", "run3"]
    check(LOGS / "mlflow.csv", capacity="width")
    assert cc.read_curves(LOGS / "mlflow.csv", metric="loss")["score"].is_infinite().all()


def test_optuna_as_a_study_a_database_and_a_frame(tmp_path):
    def objective(trial):
        run = trial.suggest_categorical("width", [30, 20, 10]) // 10
        for epoch, score in enumerate(CURVES[run]):
            trial.report(score, epoch)
        raise optuna.TrialPruned

    database, storage = tmp_path / "a b?.db", f"sqlite:///{tmp_path}/study.db"
    study = optuna.create_study(storage=storage, study_name="one", direction="maximize")
    for width in (10, 20, 30):
        study.enqueue_trial({"width": width})
    study.optimize(objective, 3)
    frame = study.trials_dataframe(
        attrs=("number", "value", "state", "params", "intermediate_values")
    )
    frame.to_csv(tmp_path / "frame.csv")
    database.write_bytes((tmp_path / "study.db").read_bytes())
    for source in (study, database, frame, tmp_path / "frame.csv"):
        assert check(source, capacity="width") == [0, 1, 2]
    assert CurveTable(database).direction == "maximize"
    with pytest.raises(ValueError, match=r"without curves.*intermediate_values"):
        cc.read_curves(study.trials_dataframe())
    optuna.create_study(storage=storage, study_name="two")
    with pytest.raises(ValueError, match="choose one with study="):
        cc.read_curves(tmp_path / "study.db")
    check(tmp_path / "study.db", study="one")


@pytest.mark.parametrize("axis", ["Step", "epoch"])
def test_a_wandb_chart(saved, axis):
    columns = {axis: [0, 1, 1, 2]}
    for run, (a, b, c) in CURVES.items():
        own = {"val/acc": [a, b, None, c] if run % 2 else [a, None, b, c]}
        own |= {"_step": [5, 6, 7, 8]} if axis == "epoch" else {}
        columns |= {
            f"big - {run} - {name}{end}": cells
            for name, cells in own.items()
            for end in ("", "__MIN", "__MAX")
        }
    chart = saved(pl.DataFrame(columns).write_csv(quote_style="always"))
    widths = saved(
        "Name,State,width\n" + "".join(f"big - {r},finished,{r}0\n" for r in CURVES), "runs.csv"
    )
    assert check(chart, capacity="width", arms=widths)[0] == "big - 1"


def test_an_mlflow_chart(saved):
    rows = "".join(f"same,id{run},reward,{epoch},17,'{-score}\n" for run, epoch, score in ROWS)
    curves = cc.read_curves(saved("Run,Run ID,metric,step,timestamp,value\n" + rows))
    assert curves["arm", "score"].rows() == [(f"id{run}", -score) for run, _, score in ROWS]


def test_ray_tune_with_a_restart_and_a_line_half_written(saved, tmp_path):
    for run, curve in CURVES.items():
        reports = [
            {
                "acc": score,
                "training_iteration": 1 + epoch % 2,
                "trial_id": "x",
                "time_total_s": 2.0 + epoch,
                "done": False,
                "config": {"width": 10 * run},
            }
            for epoch, score in enumerate(curve)
        ]
        saved(
            "".join(json.dumps(report) + "\n" for report in reports) + '{"acc": 0.',
            f"t{run}/result.json",
        )
        saved("training_iteration,trial_id\n1,x\n", f"t{run}/progress.csv")
    with pytest.raises(ValueError, match=r"result.json, line 3: .*repeats='continue'"):
        cc.read_curves(tmp_path)
    assert check(tmp_path, repeats="continue", capacity="width") == ["t1", "t2", "t3"]
    assert cc.read_curves(tmp_path, repeats="last").filter(fidelity=1)["score"][0] == CURVES[1][2]


def test_keras_with_skipped_validation_and_an_appended_run(saved, tmp_path):
    saved("epoch|loss|val_loss\n0|3|NA\n1|2|2.5\n0|1.5|NA\n1|1|nan\n", "a.csv")
    saved("epoch|loss|val_loss\n0|3|NA\n1|2|2.25\n", "b.csv")
    curves = cc.read_curves(tmp_path, repeats="continue")
    assert curves["fidelity"].to_list() == [2, 4, 2]
    assert curves["score"].is_nan().to_list() == [False, True, False]


BY_RUN = LONG.pivot("Epoch", index=["Run", "width"], values="val_acc")
TABLES = {
    "long": LONG,
    "a row per run": BY_RUN,
    "a row per run, named": BY_RUN.rename({str(e): f"val_acc_{e}" for e in range(3)}),
    "a column per run": LONG.pivot("Run", index="Epoch", values="val_acc"),
}


@pytest.mark.parametrize("layout", TABLES)
def test_plain_tables_as_people_save_them(saved, tmp_path, layout):
    table = TABLES[layout]
    table.write_parquet(tmp_path / "log.parquet")
    spreadsheet = "My sweep\r\n\r\n" + table.write_csv(
        separator=";", decimal_comma=True, line_terminator="\r\n"
    )
    hints = {"capacity": "width"} if "width" in table.columns else {}
    for text in (table.write_csv(), table.write_ndjson(), spreadsheet.encode("utf-16")):
        assert check(saved(text), **hints) == ["r1", "r2", "r3"]
    check(tmp_path / "log.parquet", **hints)


@pytest.mark.parametrize(
    ("table", "said"),
    [
        (
            LONG.with_columns(val_loss="val_acc"),
            r"\['val_acc', 'val_loss'\]: choose one with metric=",
        ),
        (LONG.rename({"Run": "who"}), "the log of one run.*run="),
        (LONG.rename({"Epoch": "when"}), "metric=|step="),
        (LONG.rename({"val_acc": "val_quality"}), "direction='maximize'"),
        (pl.concat([BY_RUN, BY_RUN]), "line 5: Run must be different in each row"),
    ],
)
def test_doubt_names_the_argument(saved, table, said):
    with pytest.raises(ValueError, match=said):
        CurveTable(saved(table.write_csv()))


@pytest.mark.parametrize(
    "last", ["", "007,1,0.5%\n", "8,1,0,5\n", " 7 ,99,0.5\n", "7,1,0.25\n", "\n\n", "Total,1,1\n"]
)
def test_a_long_file_reads_as_a_short_one_does(saved, monkeypatch, last):
    rows = "".join(f"{run},{epoch},0.{run}\n" for run in range(200) for epoch in (1, 2, 3))
    path = saved("run,epoch,score\n" + rows + last)

    def read():
        try:
            return cc.read_curves(path).rows()
        except ValueError as error:
            return str(error)

    careful = read()
    monkeypatch.setattr(_table_files, "_HEAD", 2048)
    assert read() == careful


def test_a_file_past_the_limit_is_refused_unread(tmp_path):
    with (tmp_path / "huge.csv").open("wb") as file:
        file.truncate(_table_files.MAX_BYTES + 1)
    with pytest.raises(ValueError, match="the limit is"):
        cc.read_curves(tmp_path / "huge.csv")


def test_runs_that_log_at_their_own_steps_share_rungs_without_looking_ahead():
    rng = np.random.default_rng(0)
    rows = [
        (run, int(step), float(step))
        for run in range(12)
        for step in np.cumsum(rng.integers(5, 15, 40))
    ]
    table = CurveTable(pl.DataFrame(rows, ["run", "step", "acc"], orient="row"))
    arms = np.arange(12)
    assert len(table.fidelities) > 5
    for rung, fidelity in enumerate(table.fidelities):
        scores = table.scores(arms, 0 * arms, 0 * arms + rung)
        assert 0 <= np.nanmin(fidelity - scores) <= np.nanmax(fidelity - scores) < 15


@pytest.mark.parametrize("mark", [".", "\N{NO-BREAK SPACE}"])
def test_thousands_marks_beside_decimal_commas(saved, mark):
    rows = f"run;epoch;acc;params\na;1;0,5;282{mark}804\nb;1;0,25;950\n"
    assert cc.read_curves(saved(rows), metric="acc", capacity="params")["capacity"].to_list() == [
        282804,
        950,
    ]


@pytest.mark.parametrize(
    ("separator", "score", "size"),
    [(",", "0.51", 1200), (";", "0.51", 1200), (",", '"0,51"', 1.2), (";", "51", 1.2)],
)
def test_the_rest_of_a_file_says_what_a_comma_means(tmp_path, separator, score, size):
    rows = [["run", "epoch", "acc", "size"], ["a", "1", score, '"1,200"']]
    (tmp_path / "log.csv").write_text("\n".join(map(separator.join, rows)))
    assert (
        cc.read_curves(tmp_path / "log.csv", metric="acc", capacity="size")["capacity"][0] == size
    )


@pytest.mark.parametrize("text", ['run,epoch,acc\na,"1,200",51.125', "run;epoch;acc\na;1.200;51"])
def test_a_mark_that_nothing_explains_is_refused(tmp_path, text):
    (tmp_path / "log.csv").write_text(text)
    with pytest.raises(ValueError, match="line 2: epoch must be a number with one clear decimal"):
        cc.read_curves(tmp_path / "log.csv")


@pytest.mark.parametrize("runs", [2, 60_000])
def test_points_beside_decimal_commas_mark_thousands_in_a_wide_file_of_any_size(tmp_path, runs):
    rows = (f"net{run};1.200;0,25;0,5" for run in range(runs))
    (tmp_path / "log.csv").write_text("\n".join(["run;params;acc_1;acc_2", *rows]))
    curves = cc.read_curves(tmp_path / "log.csv", capacity="params")
    assert set(curves["score", "capacity"].rows()) == {(0.25, 1200), (0.5, 1200)}


def test_an_optuna_frame_may_have_its_header_in_capitals(tmp_path):
    text = "NUMBER,STATE,INTERMEDIATE_VALUES_0,INTERMEDIATE_VALUES_1\n4,COMPLETE,0.5,0.75\n"
    (tmp_path / "log.csv").write_text(text)
    curves = cc.read_curves(tmp_path / "log.csv")
    assert curves["arm", "fidelity", "score"].rows() == [(4, 1, 0.5), (4, 2, 0.75)]
