"""The examples for other libraries, against those libraries."""

from unittest import mock

import cash_core as cc
import frameworks
import optuna
import pytest
import watching
from cash_core.optuna import CashPruner
from driving import search
from oracles import plain

pytestmark = pytest.mark.filterwarnings("ignore")


def test_an_arm_is_one_run_of_lightning(tmp_path):
    from cash_core.loops import reporting
    from lightning.pytorch.loggers import CSVLogger

    def fit(job, report):
        frameworks.lightning.__wrapped__(job, report, CSVLogger(tmp_path, version=job.arm))

    el = cc.Eliminator(
        frameworks.SPACE.sample(2), fidelities=[1, 2, 4], epsilon=0, direction="minimize"
    )
    result = el.run(reporting(fit))
    curves = cc.read_curves(tmp_path).filter(arm=f"version_{result.best}")
    assert curves["fidelity"].to_list() == [1, 2, 3, 4]
    assert curves["score"][-1] == pytest.approx(result.score)


def study():
    sampler, pruner = optuna.samplers.RandomSampler(0), CashPruner(epsilon=0.05, max_resource=6)
    return optuna.create_study(sampler=sampler, pruner=pruner)


def states(study):
    return {trial.state.name for trial in study.trials}


def test_the_pruner_under_the_lightning_callback_of_optuna():
    from optuna_integration import PyTorchLightningPruningCallback

    def objective(trial):
        module = frameworks.lightning_module(trial.suggest_categorical("lr", [1e-6, 0.1]), 8)
        trainer = frameworks.fit_lightning(
            module, 6, PyTorchLightningPruningCallback(trial, "val_loss")
        )
        return float(trainer.callback_metrics["val_loss"])

    (tried := study()).optimize(objective, n_trials=16)
    assert (tried.best_params, states(tried)) == ({"lr": 0.1}, {"COMPLETE", "PRUNED"})


def test_the_pruner_under_the_search_of_transformers(tmp_path):
    storage = optuna.storages.InMemoryStorage()
    best = frameworks.transformers_trainer(tmp_path, 6).hyperparameter_search(
        lambda trial: {"learning_rate": trial.suggest_categorical("learning_rate", [1e-6, 0.1])},
        n_trials=16,
        backend="optuna",
        # Transformers reports by step, and an epoch is three.
        pruner=CashPruner(epsilon=0.05, max_resource=18),
        sampler=optuna.samplers.RandomSampler(0),
        storage=storage,
        study_name="s",
    )
    assert best.hyperparameters == {"learning_rate": 0.1}
    assert states(optuna.load_study(study_name="s", storage=storage)) == {"COMPLETE", "PRUNED"}


@pytest.mark.parametrize("tool", ["tensorboard", "mlflow"])
def test_a_search_can_be_watched(tool, tmp_path):
    path = tmp_path / "runs"
    callback = (
        watching.tensorboard(path)
        if tool == "tensorboard"
        else watching.mlflow(f"sqlite:///{path}", "e")
    )
    result = search(pool=[0.1] * 6).run(plain, callbacks=[callback])
    curves = cc.read_curves(path, metric="score")
    assert len(curves) == len(result.log)
    assert curves.filter(arm="arm5-seed0", fidelity=27)["score"][0] == pytest.approx(result.score)
    assert cc.read_curves(path, metric="risk")["arm"].unique().to_list() == ["search"]


@pytest.mark.parametrize("shipped", [False, True])
def test_a_validation_beside_fit_is_no_epoch(shipped):
    import lightning as pl
    import torch
    from cash_core.loops import lightning_callback, reporting

    def score(validates):
        @reporting
        def train(job, report):
            class Report(pl.Callback):
                def on_validation_end(self, trainer, module):
                    if not trainer.sanity_checking:
                        report(float(trainer.callback_metrics["val_loss"]))

            class Validate(pl.Trainer):
                def fit(self, module, train, valid, **more):
                    if validates:
                        self.validate(module, train)
                    torch.manual_seed(0)
                    super().fit(module, train, valid)
                    if validates:
                        self.validate(module, train)

            torch.manual_seed(0)
            with mock.patch.object(pl, "Trainer", Validate):
                callback = lightning_callback(report, "val_loss") if shipped else Report()
                frameworks.fit_lightning(frameworks.lightning_module(0.01, 4), 3, callback)

        el = cc.Eliminator([1.0], fidelities=3, epsilon=0.1, direction="minimize")
        return el.run(train).score

    assert score(validates=True) == score(validates=False)
