"""Lightning, Transformers, LightGBM and XGBoost as oracles that pause and resume.

Each trains in one unbroken call, laid out for the full run, and reports from a callback. That call
returns when the search wants more. Run one with `python examples/frameworks.py lightgbm`.
"""

import sys
import tempfile

import cash_core as cc
import numpy as np
from cash_core.loops import lightning_callback, reporting
from cash_core.proposer import Continuous, Integer, Space

RNG = np.random.default_rng(0)
X = RNG.standard_normal((512, 8)).astype(np.float32)
Y = (X[:, 0] * X[:, 1] + X[:, 2] > 0).astype(np.int64)
TRAIN, VALID = slice(0, 384), slice(384, None)
SPACE = Space({"lr": Continuous(0.003, 0.3, log=True), "size": Integer(2, 32)})


@reporting
def lightgbm(job, report):
    import lightgbm as lgb

    settings = {"learning_rate": job.config["lr"], "num_leaves": job.config["size"]}
    lgb.train(
        settings
        | {"objective": "binary", "seed": job.random_seed, "verbose": -1, "num_threads": 1},
        lgb.Dataset(X[TRAIN], Y[TRAIN]),
        num_boost_round=job.final_fidelity,
        valid_sets=[lgb.Dataset(X[VALID], Y[VALID])],
        callbacks=[lambda env: report(env.evaluation_result_list[0][2])],
    )


@reporting
def xgboost(job, report):
    import xgboost as xgb

    class Report(xgb.callback.TrainingCallback):
        def after_iteration(self, model, epoch, evals_log):
            report(evals_log["valid"]["logloss"][-1])
            return False

    settings = {"eta": job.config["lr"], "max_leaves": job.config["size"]}
    xgb.train(
        settings | {"objective": "binary:logistic", "seed": job.random_seed, "nthread": 1},
        xgb.DMatrix(X[TRAIN], Y[TRAIN]),
        num_boost_round=job.final_fidelity,
        evals=[(xgb.DMatrix(X[VALID], Y[VALID]), "valid")],
        callbacks=[Report()],
        verbose_eval=False,
    )


def network(size):
    from torch import nn

    return nn.Sequential(nn.Linear(8, size), nn.Tanh(), nn.Dropout(0.1), nn.Linear(size, 2))


def lightning_module(lr, size):
    import lightning as pl
    import torch

    class Module(pl.LightningModule):
        def __init__(self):
            super().__init__()
            self.net = network(size)

        def training_step(self, batch):
            return torch.nn.functional.cross_entropy(self.net(batch[0]), batch[1])

        def validation_step(self, batch):
            self.log("val_loss", self.training_step(batch))

        def configure_optimizers(self):
            optimizer = torch.optim.AdamW(self.parameters(), lr)
            cosine = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, self.trainer.max_epochs)
            return [optimizer], [cosine]

    return Module()


def fit_lightning(module, epochs, callback, logger=False, start=None):
    import lightning as pl
    from torch.utils.data import DataLoader

    quiet = {
        "enable_checkpointing": False,
        "enable_progress_bar": False,
        "enable_model_summary": False,
    }
    trainer = pl.Trainer(
        max_epochs=epochs,
        devices=1,
        callbacks=[callback],
        logger=logger,
        log_every_n_steps=1,
        **quiet,
    )
    trainer.fit(
        module,
        *(DataLoader(list(zip(X[p], Y[p], strict=True)), 128) for p in (TRAIN, VALID)),
        ckpt_path=start,
    )
    return trainer


@reporting
def lightning(job, report, logger=False):
    import torch

    torch.manual_seed(job.random_seed)
    module = lightning_module(**job.config)
    fit_lightning(module, job.final_fidelity, lightning_callback(report, "val_loss"), logger)


def transformers_trainer(folder, epochs, lr=0.01, size=8, seed=0, callbacks=(), save_strategy="no"):
    import torch
    import transformers as hf

    class Model(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.net = network(size)

        def forward(self, x, labels):
            return {"loss": torch.nn.functional.cross_entropy(self.net(x), labels)}

    arguments = hf.TrainingArguments(
        folder,
        learning_rate=lr,
        lr_scheduler_type="cosine",
        num_train_epochs=epochs,
        per_device_train_batch_size=128,
        per_device_eval_batch_size=128,
        eval_strategy="epoch",
        save_strategy=save_strategy,
        save_total_limit=1,
        report_to="none",
        disable_tqdm=True,
        dataloader_pin_memory=False,
        seed=seed,
    )
    train, valid = (
        [{"x": x, "labels": y} for x, y in zip(X[p], Y[p], strict=True)] for p in (TRAIN, VALID)
    )
    return hf.Trainer(
        model_init=lambda: Model(),
        args=arguments,
        train_dataset=train,
        eval_dataset=valid,
        callbacks=list(callbacks),
    )


@reporting
def transformers(job, report):
    import transformers as hf

    class Report(hf.TrainerCallback):
        def on_evaluate(self, args, state, control, metrics, **_):
            report(metrics["eval_loss"], state.epoch)

    with tempfile.TemporaryDirectory() as folder:
        transformers_trainer(
            folder, job.final_fidelity, seed=job.random_seed, callbacks=[Report()], **job.config
        ).train()


if __name__ == "__main__":
    oracle = {
        "lightgbm": lightgbm,
        "xgboost": xgboost,
        "lightning": lightning,
        "transformers": transformers,
    }[sys.argv[1]]
    search = cc.Eliminator(SPACE.sample(100), fidelities=30, epsilon=0.01, direction="minimize")
    print(search.run(oracle))
