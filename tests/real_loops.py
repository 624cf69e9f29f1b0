"""Loops that keep state in their process. Workers load them from here."""

import tempfile
from functools import cache

import frameworks
from cash_core.loops import reporting
from driving import curve
from frameworks import TRAIN, VALID, X, Y


def dropout_in_autocast(job):
    import torch

    torch.manual_seed(job.random_seed)
    model, x, y = frameworks.network(job.config["size"]), torch.as_tensor(X), torch.as_tensor(Y)
    optimizer = torch.optim.SGD(model.parameters(), job.config["lr"])
    for _ in range(job.final_fidelity):
        with torch.autocast("cpu"):
            loss = torch.nn.functional.cross_entropy(model(x), y)
            yield loss.item()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()


@cache
def _datasets():
    import lightgbm

    train = lightgbm.Dataset(X[TRAIN], Y[TRAIN], free_raw_data=False, params={"verbose": -1})
    return train, lightgbm.Dataset(X[VALID], Y[VALID], reference=train, free_raw_data=False)


@reporting
def shared_dataset(job, report):
    import lightgbm

    settings = {"learning_rate": job.config["lr"], "num_leaves": job.config["size"]}
    lightgbm.train(
        settings | {"objective": "binary", "verbose": -1, "num_threads": 1},
        _datasets()[0],
        job.final_fidelity,
        [_datasets()[1]],
        callbacks=[lambda env: report(env.evaluation_result_list[0][2])],
    )


def tracked(job, uri, experiment):
    import mlflow

    mlflow.set_tracking_uri(uri)
    with mlflow.start_run(experiment_id=experiment):
        mlflow.log_param("arm", job.arm)
        for epoch in range(1, job.final_fidelity + 1):
            mlflow.log_metric("arm", job.arm, epoch)
            yield job.config["lr"] + 1 / epoch


def in_a_temporary_folder(job, parent):
    with tempfile.TemporaryDirectory(dir=parent):
        yield from (curve(job.arm, epoch) for epoch in range(1, 28))


def counting_in_its_folder(job):
    path = job.folder / "epochs"
    for epoch in range(int(path.read_text()) + 1 if path.exists() else 1, 28):
        path.write_text(str(epoch))
        yield epoch, curve(job.arm, epoch)
