"""Other tools' stores, made by those tools; packed files; and how runs end."""

import gzip
import json
import zipfile

import cash_core as cc
import numpy as np
import optuna
import pandas as pd
import polars as pl
import pytest
from cash_core.cli import main
from cash_core.tables import CurveTable

WIDTHS = [16, 32, 64]
CURVES = [[0.25, 0.5, 0.625], [0.125, 0.75, 0.875], [0.375, 0.5, 0.75]]
LONG = pl.DataFrame(
    [
        (f"net{at}", WIDTHS[at], epoch, score)
        for at, curve in enumerate(CURVES)
        for epoch, score in enumerate(curve)
    ],
    ["run", "width", "epoch", "val_acc"],
    orient="row",
)


def check(source, settings=True, **hints):
    table = CurveTable(source, **{"direction": "maximize"} | hints)
    arms = np.arange(3)
    assert table.fidelities == [1, 2, 3]
    assert (
        np.transpose([table.scores(arms, 0 * arms, 0 * arms + k) for k in range(3)]).tolist()
        == CURVES
    )
    result = table.replay(epsilon=0.01)
    assert result.best == 1
    assert not settings or result.arms["width"].to_list() == WIDTHS
    return table.names


def contents(folder):
    return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}


def test_event_files_with_their_settings_and_a_resumed_run(tmp_path):
    from torch.utils.tensorboard import SummaryWriter

    for at, curve in enumerate(CURVES):
        for part, epochs in enumerate([(0, 1), (2,)]):
            with SummaryWriter(tmp_path / f"net{at}", filename_suffix=f".{part}") as writer:
                for epoch in epochs:
                    writer.add_scalar("val/acc", curve[epoch], epoch, new_style=at == 1)
                    writer.add_scalar("train/loss", 1.0, epoch)
                if part:
                    writer.add_hparams({"width": WIDTHS[at]}, {"best": max(curve)})
    assert check(tmp_path) == ["net0", "net1", "net2"]


def test_training_and_validation_folders_are_one_run_and_a_rerun_is_another(tmp_path):
    from torch.utils.tensorboard import SummaryWriter

    for at, curve in enumerate(CURVES):
        for half, scores in (("train", [1, 1, 1]), ("validation", curve)):
            with SummaryWriter(
                tmp_path / f"net{min(at, 1)}" / half, filename_suffix=f".{at}"
            ) as writer:
                for epoch, score in enumerate(scores):
                    writer.add_scalar("epoch_accuracy", score + (half == "train") * at, epoch)
    assert check(tmp_path, settings=False) == ["net0", "net1", "net1 (2)"]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("logger", ["CSVLogger", "TensorBoardLogger"])
def test_a_validation_after_lightning_has_trained_is_no_epoch(tmp_path, logger):
    import frameworks
    import lightning
    from lightning.pytorch import loggers

    for lr in (0.01, 0.1):
        module = frameworks.lightning_module(lr, 4)
        trainer = frameworks.fit_lightning(
            module, 3, lightning.Callback(), getattr(loggers, logger)(tmp_path)
        )
        trainer.validate(module, trainer.val_dataloaders, verbose=False)
    assert cc.read_curves(tmp_path)["fidelity"].to_list() == [1, 2, 3] * 2


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("kind", ["folder", "database"])
def test_the_stores_of_mlflow_are_read_and_not_changed(tmp_path, kind):
    from mlflow import MlflowClient

    path = tmp_path / "mlruns"
    client = MlflowClient(path.as_uri() if kind == "folder" else f"sqlite:///{path}")
    experiment = client.create_experiment("sweep")
    for at, curve in enumerate([*CURVES, [9, 9, 9]]):
        run = client.create_run(experiment, run_name=f"net{at}").info.run_id
        client.log_param(run, "width", [*WIDTHS, 0][at])
        for epoch, score in enumerate(curve):
            client.log_metric(run, "val/acc", score, step=epoch)
            client.log_metric(run, "train_loss", 1, step=epoch)
        client.set_terminated(run)
    client.delete_run(run)
    before = contents(tmp_path)
    assert check(path) == ["net0", "net1", "net2"]
    assert contents(tmp_path) == before
    client.log_metric(
        client.create_run(client.create_experiment("other")).info.run_id, "val/acc", 1
    )
    with pytest.raises(ValueError, match=r"\['other', 'sweep'\]: choose one with study="):
        cc.read_curves(path)
    check(path, study="sweep")


def optuna_study(storage, curves, pruned=()):
    study = optuna.create_study(storage=storage, direction="maximize")
    for at, curve in enumerate(curves):
        study.enqueue_trial({"width": 16 << at})
        trial = study.ask()
        trial.suggest_int("width", 1, 1024)
        for epoch, score in enumerate(curve):
            trial.report(score, epoch)
        study.tell(trial, state=optuna.trial.TrialState.PRUNED) if at in pruned else study.tell(
            trial, score
        )
    return study


def test_the_journal_of_optuna(tmp_path):
    from optuna.storages.journal import JournalFileBackend, JournalStorage

    optuna_study(JournalStorage(JournalFileBackend(str(tmp_path / "journal.log"))), CURVES)
    before = contents(tmp_path)
    assert check(tmp_path / "journal.log") == [0, 1, 2]
    assert contents(tmp_path) == before


@pytest.mark.parametrize("name", ["log.xlsx", "log.csv.zip", "log.csv.gz"])
def test_workbooks_and_packed_tables(tmp_path, name):
    frame = pd.DataFrame(LONG.to_dict(as_series=False))
    if name.endswith("xlsx"):
        with pd.ExcelWriter(tmp_path / name) as book:
            pd.DataFrame({"notes": ["my sweep"]}).to_excel(book, sheet_name="About")
            frame.to_excel(book, index=False, startrow=2, startcol=1)
    else:
        frame.to_csv(tmp_path / name, index=False)
    check(tmp_path / name)


def test_the_limit_on_size_holds_for_what_is_unpacked(tmp_path, monkeypatch):
    monkeypatch.setattr("cash_core._io.table_files.MAX_BYTES", 10_000)
    (tmp_path / "log.gz").write_bytes(gzip.compress(b" " * 20_000))
    with zipfile.ZipFile(tmp_path / "log.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("log.csv", b" " * 20_000)
    for file in tmp_path.iterdir():
        with pytest.raises(ValueError, match="unpacks to more bytes than the limit"):
            cc.read_curves(file)


@pytest.mark.parametrize(
    "listed",
    [
        lambda curve: {"val_acc": curve, "layers": [8, 8]},
        lambda curve: {"epoch": [0, 1, 2], "val_acc": curve},
        lambda curve: {"curves": {"val_acc": list(enumerate(curve))}},
        lambda curve: {
            "history": [{"epoch": at, "loss": 1, "val_acc": s} for at, s in enumerate(curve)]
        },
    ],
)
def test_a_line_for_each_run_with_its_curve_as_a_list(tmp_path, listed):
    records = [
        {"width": width} | listed(curve) for width, curve in zip(WIDTHS, CURVES, strict=True)
    ]
    for text in ("\n".join(map(json.dumps, records)), json.dumps(records, indent=2)):
        (tmp_path / "log.json").write_text(text)
        check(tmp_path / "log.json")


@pytest.mark.parametrize("index", [True, False])
def test_the_history_of_keras_has_an_epoch_for_each_row(tmp_path, index):
    for at, curve in enumerate(CURVES):
        pd.DataFrame({"loss": [3, 2, 1], "val_accuracy": curve}).to_csv(
            tmp_path / f"history_{at}.csv", index=index
        )
    check(tmp_path, settings=False)


def test_a_project_of_keras_tuner_is_named(tmp_path):
    (tmp_path / "trial_00").mkdir()
    (tmp_path / "trial_00" / "trial.json").write_text("{}")
    with pytest.raises(ValueError, match=r"KerasTuner project.*TensorBoard callback"):
        cc.read_curves(tmp_path)


def test_the_null_of_ray_has_diverged(tmp_path):
    (tmp_path / "t").mkdir()
    rows = [{"training_iteration": 1, "acc": 0.5}, {"training_iteration": 2, "acc": "null"}]
    (tmp_path / "t" / "result.json").write_text("".join(json.dumps(row) + "\n" for row in rows))
    assert cc.read_curves(tmp_path)["score"].is_nan().to_list() == [False, True]


def test_downloads_that_are_named_for_metrics_are_one_run(tmp_path):
    for name, value in (("val_loss", 1), ("bitrate", 2)):
        (tmp_path / f"{name}.csv").write_text(f"Wall time,Step,Value\n1,1,{value}\n2,2,{value}\n")
    assert cc.read_curves(tmp_path, metric="val_loss")["score"].to_list() == [1, 1]


def test_two_trainings_of_transformers_in_one_folder_are_two(tmp_path):
    for step, curve in ((1, CURVES[0][:1]), (2, CURVES[1][:2]), (3, CURVES[0])):
        (folder := tmp_path / f"checkpoint-{step}").mkdir()
        history = [{"epoch": at + 1, "eval_accuracy": score} for at, score in enumerate(curve)]
        (folder / "trainer_state.json").write_text(json.dumps({"log_history": history}))
    assert sorted(cc.read_curves(tmp_path).group_by("arm").len()["len"]) == [2, 3]


def test_each_run_counts_from_0_or_from_1():
    check(LONG.with_columns(pl.col("epoch") + (pl.col("run") == "net1")))


@pytest.mark.parametrize(
    ("name", "direction"),
    [
        ("metrics/mAP50-95(B)", "maximize"),
        ("eval_top1", "maximize"),
        ("val_dice", "maximize"),
        ("dice_loss", "minimize"),
        ("top1_error", "minimize"),
        ("neg_log_loss", "maximize"),
    ],
)
def test_a_name_gives_the_direction(name, direction):
    assert CurveTable(LONG.rename({"val_acc": name})).direction == direction


def test_a_replay_reads_settings_and_no_outcome():
    outcomes = {
        name: pl.max("val_acc").over("run") for name in ("best_val_acc", "duration", "final")
    }
    result = CurveTable(LONG.with_columns(**outcomes), metric="val_acc").replay(epsilon=0.01)
    assert "The forecast reads the columns width." in result.assumptions


ENDED = [[0.5, 0.9], [0.4, 0.6, 0.7], [0.3, 0.4, 0.5, 0.55], [0.2, 0.3]]


def replayed(path, capsys, *options):
    assert main(["replay", str(path), "--epsilon", "0.005", *options]) == 0
    return capsys.readouterr().out


def test_a_finished_run_keeps_its_last_score_and_a_pruned_one_is_not_covered(tmp_path, capsys):
    optuna_study(f"sqlite:///{tmp_path}/study.db", ENDED, pruned=[3])
    out = replayed(tmp_path / "study.db", capsys)
    assert "Would it have found your winner? Yes: 0." in out
    assert "last score is final: 0, 1." in out
    assert "how they end is not known: 3." in out


def test_short_runs_that_beat_the_long_one_stopped_by_themselves(tmp_path, capsys):
    rows = [
        (f"net{at}", epoch, s) for at, curve in enumerate(ENDED) for epoch, s in enumerate(curve)
    ]
    log = pl.DataFrame(rows, ["run", "epoch", "val_acc"], orient="row")
    log.write_csv(tmp_path / "log.csv")
    assert "your winner? Yes: net0." in replayed(tmp_path / "log.csv", capsys)
    log.with_columns(state=pl.lit("running")).write_csv(tmp_path / "log.csv")
    assert "already scored better than it: net0, net1." in replayed(tmp_path / "log.csv", capsys)


def test_a_replay_that_knows_its_certificate_is_wrong_says_so_first(tmp_path, capsys):
    (tmp_path / "log.csv").write_text("run,epoch,acc\na,1,0.5\na,2,0.5\nb,1,0.1\nb,2,0.9\n")
    out = replayed(tmp_path / "log.csv", capsys, "--power-law", "0,1")
    assert out.startswith("This certificate is wrong: in your log, 1 run(s)")
