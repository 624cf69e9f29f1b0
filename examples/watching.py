"""Callbacks for `Eliminator.run` that show a search in TensorBoard and in MLflow.

Each arm is one run there, however many jobs it takes. A further run has the search's own risk.
"""

from pathlib import Path


def tensorboard(folder):
    from torch.utils.tensorboard import SummaryWriter

    def callback(search, job, score):
        with SummaryWriter(
            Path(folder, f"arm{job.arm}-seed{job.seed}"), filename_suffix=f".{job.id}"
        ) as writer:
            writer.add_scalar("score", score, job.fidelity)
        if job.fidelity == job.final_fidelity:
            with SummaryWriter(Path(folder, "search"), filename_suffix=f".{job.id}") as writer:
                writer.add_scalar("risk", search.result().risk, job.id)

    return callback


def mlflow(tracking_uri, experiment):
    from mlflow import MlflowClient

    client = MlflowClient(tracking_uri)
    known = client.get_experiment_by_name(experiment)
    experiment_id = known.experiment_id if known else client.create_experiment(experiment)
    runs = {}

    def run_of(name, params):
        if name not in runs:
            runs[name] = client.create_run(experiment_id, run_name=name).info.run_id
            for key, value in params.items():
                client.log_param(runs[name], key, value)
        return runs[name]

    def callback(search, job, score):
        run = run_of(f"arm{job.arm}-seed{job.seed}", job.config)
        client.log_metric(run, "score", score, step=job.fidelity)
        if job.fidelity == job.final_fidelity:
            client.set_terminated(run)
            client.log_metric(run_of("search", {}), "risk", search.result().risk, step=job.id)

    return callback
