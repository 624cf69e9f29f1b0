"""Has each tool write the same small sweep, into logs/. Run it in this folder.

It needs lightning, keras, transformers, accelerate, tensorboard and mlflow-skinny. Run r scores
r/4 − 1/8 + e/32 in its epoch e = 1, 2, 3.
"""

import os
import shutil
import tempfile
from pathlib import Path

os.environ |= {"KERAS_BACKEND": "torch", "MLFLOW_DISABLE_TELEMETRY": "true"}
os.environ |= {"MLFLOW_ALLOW_FILE_STORE": "true", "HF_HUB_OFFLINE": "1"}

import torch

LOGS, RUNS, EPOCHS = Path("logs"), (1, 2, 3), 3
DATA = [{"x": torch.ones(1)}] * 4


def score(run, epoch):
    return run / 4 - 1 / 8 + epoch / 32


def lightning(run):
    import lightning

    class Model(lightning.LightningModule):
        def __init__(self, width):
            super().__init__()
            self.save_hyperparameters()
            self.layer = torch.nn.Linear(1, 1)

        def training_step(self, batch):
            self.log("train_loss", 1.0)
            return self.layer(batch["x"]).sum()

        def validation_step(self, batch):
            self.log("val_acc", score(run, self.current_epoch + 1), batch_size=2)

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters())

    logger = lightning.pytorch.loggers.CSVLogger(LOGS, "lightning")
    loader = torch.utils.data.DataLoader(DATA, 2)
    options = {"log_every_n_steps": 1, "enable_checkpointing": False}
    lightning.Trainer(logger=logger, max_epochs=EPOCHS, **options).fit(
        Model(10 * run), loader, loader
    )


def keras(run):
    import keras

    def set_score(epoch, logs):
        logs |= {"loss": 1.0, "val_acc": score(run, epoch + 1)}

    model = keras.Sequential([keras.Input([1]), keras.layers.Dense(1)])
    model.compile("sgd", "mse")
    (LOGS / "keras").mkdir(exist_ok=True)
    logger = keras.callbacks.CSVLogger(LOGS / "keras" / f"run{run}.log", separator=";")
    callbacks = [keras.callbacks.LambdaCallback(on_epoch_end=set_score), logger]
    model.fit(torch.ones(4, 1), torch.ones(4, 1), epochs=EPOCHS, callbacks=callbacks, verbose=0)


def transformers(run):
    from transformers import Trainer, TrainingArguments

    class Model(torch.nn.Linear):
        def forward(self, x, labels):
            return {"loss": super().forward(x).sum(), "logits": x}

    folder = LOGS / "transformers" / f"run{run}"
    every = {"eval_strategy": "epoch", "save_strategy": "epoch", "logging_steps": 1}
    arguments = TrainingArguments(
        str(folder),
        num_train_epochs=EPOCHS,
        per_device_train_batch_size=2,
        report_to=[],
        save_total_limit=2,
        **every,
    )
    data = [row | {"labels": 1} for row in DATA]
    trainer = Trainer(
        Model(1, 1),
        arguments,
        train_dataset=data,
        eval_dataset=data,
        compute_metrics=lambda _: {"accuracy": score(run, trainer.state.epoch)},
    )
    trainer.train()
    for file in folder.glob("*/*"):
        if file.name != "trainer_state.json":
            file.unlink()


def tensorboard(run):
    from tensorboard import context
    from tensorboard.backend.event_processing import data_provider, plugin_event_multiplexer
    from tensorboard.plugins import base_plugin
    from tensorboard.plugins.scalar import scalars_plugin
    from torch.utils.tensorboard import SummaryWriter

    with tempfile.TemporaryDirectory() as folder:
        with SummaryWriter(f"{folder}/run") as writer:
            for epoch in range(EPOCHS):
                writer.add_scalar("val_acc", score(run, epoch + 1), epoch)
        events = plugin_event_multiplexer.EventMultiplexer().AddRunsFromDirectory(folder)
        provider = data_provider.MultiplexerDataProvider(events.Reload(), folder)
        plugin = scalars_plugin.ScalarsPlugin(base_plugin.TBContext(data_provider=provider))
        text, _ = plugin.scalars_impl(context.RequestContext(), "val_acc", "run", "", "csv")
    (LOGS / "tensorboard").mkdir(exist_ok=True)
    (LOGS / "tensorboard" / f"run-run{run}-tag-val_acc.csv").write_bytes(text.encode())


def mlflow():
    import mlflow
    import pandas as pd

    with tempfile.TemporaryDirectory() as folder:
        client, rows = mlflow.MlflowClient(Path(folder).as_uri()), []
        experiment = client.create_experiment("sweep")
        for run in RUNS:
            run_id = client.create_run(experiment).info.run_id
            for epoch in range(EPOCHS):
                client.log_metric(run_id, "val_acc", score(run, epoch + 1), step=epoch)
                client.log_metric(run_id, "loss", float("inf"), step=epoch)
            client.log_metric(run_id, "width", 10 * run)
            for key in ("val_acc", "loss", "width"):
                rows += [
                    (run_id, key, m.value, m.step, m.timestamp)
                    for m in client.get_metric_history(run_id, key)
                ]
    columns = ["run_id", "key", "value", "step", "timestamp"]
    pd.DataFrame(rows, columns=columns).to_csv(LOGS / "mlflow.csv", index=False)


if __name__ == "__main__":
    shutil.rmtree(LOGS, ignore_errors=True)
    LOGS.mkdir()
    mlflow()
    for tool in (lightning, keras, transformers, tensorboard):
        for run in RUNS:
            tool(run)
