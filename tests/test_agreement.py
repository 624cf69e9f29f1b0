"""The readers agree with the tools that wrote the logs, and name what they leave out."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path, PureWindowsPath

import cash_core as cc
import optuna
import polars as pl
import pytest
from cash_core._io.sqlite import uri_of
from cash_core._io.table_files import read_table
from cash_core._running.workers.devices import _usable
from cash_core.cli import main
from cash_core.tables import CurveTable


def replay(capsys, *words):
    code = main(["replay", *map(str, words), "--epsilon", "0.005"])
    return code, "".join(capsys.readouterr())


def objective(trial):
    size = trial.suggest_int("size", 0, 6)
    trial.set_constraint("memory", size - 5)
    scores = [0.5 + size / 20 - drop for drop in (0.2, 0.0, 0.01 if size < 3 else 0.2)]
    for epoch, score in enumerate(scores, 1):
        trial.report(score, epoch)
    trial.set_user_attr("cv_mean", max(scores))
    return max(scores)


@pytest.mark.parametrize("form", ["object", "database", "database of Optuna 2"])
def test_a_study_has_the_winner_that_optuna_gives_it(form, capsys):
    study = optuna.create_study(direction="maximize", storage="sqlite:///s.db")
    for size in range(7):
        study.enqueue_trial({"size": size})
    study.optimize(objective, n_trials=7)
    if form.endswith("2"):
        with closing(sqlite3.connect("s.db")) as database:
            database.execute(
                "ALTER TABLE trial_intermediate_values DROP COLUMN intermediate_value_type"
            )
            database.execute("ALTER TABLE trial_values DROP COLUMN value_type")
    table = CurveTable(study if form == "object" else "s.db")
    assert (table.names[table.values().argmax()], table.values().max()) == (5, 0.75)
    assert "The forecast reads the columns size." in table.replay(epsilon=0.01).assumptions
    assert "are left out: 6." in replay(capsys, "s.db")[1]


def test_mlflow_is_read_by_the_epochs_that_lightning_logged(tmp_path):
    from mlflow import MlflowClient

    client = MlflowClient((tmp_path / "mlruns").as_uri())
    experiment = client.create_experiment("e")
    for name, batches in (("a", 4), ("b", 8)):
        run = client.create_run(experiment, run_name=name).info.run_id
        steps = [batches * epoch - 1 for epoch in (1, 2, 3)] + [3 * batches]
        for epoch, (step, loss) in enumerate(zip(steps, [0.5, 0.2, 0.4, 0.2], strict=True)):
            client.log_metric(run, "val_loss", loss, step=step)
            client.log_metric(run, "epoch", epoch, step=step)
    curves = cc.read_curves(tmp_path / "mlruns").filter(arm="b")
    assert curves.select("fidelity", "score").rows() == [(1, 0.5), (2, 0.2), (3, 0.4)]
    with pytest.raises(ValueError, match="no metric 'tokens'"):
        cc.read_curves(tmp_path / "mlruns", step="tokens")


def events(folder, points, epochs=False, **more):
    from torch.utils.tensorboard import SummaryWriter

    with SummaryWriter(folder, **more) as writer:
        for at, (step, score) in enumerate(points):
            writer.add_scalar("val_acc", score, step)
            if epochs:
                writer.add_scalar("epoch", at, step)


def test_event_files_are_purged_and_repeated_as_tensorboard_has_them():
    events("runs/a", [(1, 1), (2, 2), (3, 3), (4, -9), (5, -9)])
    events("runs/a", [(3, 4)], purge_step=3, filename_suffix="z")
    assert cc.read_curves("runs")["score"].to_list() == [1, 2, 4]
    events("again/a", [(1, 1), (2, 2), (1, 3), (2, 4)])
    assert cc.read_curves("again", repeats="continue")["fidelity"].to_list() == [1, 2, 3, 4]
    with pytest.raises(ValueError, match="second score"):
        cc.read_curves("again")


def write(path, text):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text)


@pytest.mark.parametrize(("run", "file"), [("version_", "metrics.csv"), ("train", "results.csv")])
def test_runs_of_two_loggers_are_all_read_or_named(run, file, capsys):
    for at in (0, 1):
        write(f"logs/{run}{at}/{file}", "epoch,step,val_acc\n0,9,0.25\n1,19,0.5\n")
    write(f"logs/{run}7/notes.md", "It never started")
    events(f"logs/{run}2", [(9, 0.5), (19, 0.75)], epochs=True)
    assert cc.read_curves("logs").filter(fidelity=2)["score"].to_list() == [0.5, 0.5, 0.75]
    assert f"left out: {run}7." in replay(capsys, "logs")[1]
    events(f"logs/{run}3", [(9, 0.5), (19, 0.9)])
    code, said = replay(capsys, "logs")
    assert (code, f"{run}3" in said) == (2, True)


def test_ultralytics_says_how_long_each_run_was_to_be_and_a_constant_stays_out_of_the_report(
    capsys,
):
    for name, epochs, top in (("a", 4, 0.5), ("b", 4, 0.6), ("c", 2, 0.7)):
        rows = "".join(f"{e},{top - 0.1 * (epochs - e):.1f}\n" for e in range(1, epochs + 1))
        write(f"detect/{name}/results.csv", f"epoch,metrics/mAP50(B)\n{rows}")
        write(f"detect/{name}/args.yaml", f"epochs: {epochs}\nlr0: {top / 100}\ntoken: hunter2\n")
    _, said = replay(capsys, "detect", "--report", "r.html")
    assert "Best: arm c, score 0.7 " in said
    assert "lr0=0.007" in said
    assert "hunter2" not in said + Path("r.html").read_text()


def test_json_lines_in_a_txt_file_and_two_curves_in_a_line():
    for name in "ab":
        write(
            f"runs/{name}/log.txt",
            "".join(json.dumps({"epoch": e, "acc": e}) + "\n" for e in (0, 1)),
        )
    assert len(cc.read_curves("runs")) == 4
    curves = {"m": [[100, 0.5], [200, 0.6]], "mm": [[100, 0.1], [200, 0.2]]}
    write("r.jsonl", "".join(json.dumps({"iteration": i, "curves": curves}) + "\n" for i in (1, 2)))
    assert cc.read_curves("r.jsonl", metric="mm")["score"].to_list() == [0.1, 0.2] * 2


def test_a_table_of_runs_is_not_curves():
    with pytest.raises(ValueError, match="one score for each of its 3 runs"):
        cc.read_curves(
            pl.DataFrame({"Name": list("abc"), "epoch": [3, 9, 9], "val_acc": [1, 2, 3]})
        )


def test_a_pruned_run_has_not_failed():
    rows = [(arm, e, arm * e / 9) for arm in range(1, 7) for e in range(1, 10 if arm < 6 else 3)]
    curves = pl.DataFrame(rows, ["arm", "fidelity", "score"], orient="row")
    states = pl.when(arm=6).then(pl.lit("crashed")).otherwise(pl.lit("finished"))
    said = str(CurveTable(curves.with_columns(state=states)).replay(epsilon=0.01))
    assert ("1 past the end of their logs" in said, "ailed" in said) == (True, False)


def test_thousands_reach_a_script_as_numbers_and_lists_as_lists():
    write("p.csv", 'lr,width,layers\n0.1,64,"64,128"\n0.2,"1,200",32\n')
    table = read_table("p.csv", [])
    assert (table.plain_numbers("width"), table.plain_numbers("layers")) == ({"1,200": "1200"}, {})


def test_a_windows_share_has_no_host_in_its_uri():
    assert (
        uri_of(PureWindowsPath(r"\\server\share\a.db"), "ro")
        == "file:////server/share/a.db?mode=ro"
    )


def test_mig_slices_stand_for_their_gpu():
    listing = (
        "GPU 0: A100 (UUID: GPU-a1)\n  MIG 3g.20gb Device 0: (UUID: MIG-b1)\n"
        "  MIG 3g.20gb Device 1: (UUID: MIG-b2)\nGPU 1: A100 (UUID: GPU-a2)\n"
    )
    assert _usable(listing) == ["MIG-b1", "MIG-b2", "GPU-a2"]
