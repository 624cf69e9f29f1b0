import os
import sys
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

os.environ |= {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_ALLOW_FILE_STORE": "true",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "HF_HUB_OFFLINE": "1",
    "DO_NOT_TRACK": "1",
    "WANDB_ERROR_REPORTING": "false",
    "WANDB_MODE": "offline",
}
sys.path += [str(Path(__file__).parents[1] / name) for name in ("examples", "training")]

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path_factory, monkeypatch):
    """A search with no journal keeps its folders in the working one."""
    monkeypatch.chdir(tmp_path_factory.mktemp("cwd"))


@pytest.fixture(scope="session")
def real_tables():
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the third-party learning-curve tables are not beside this checkout")
    return folder


@pytest.fixture(scope="module")
def client():
    import dask
    from distributed import Client, LocalCluster

    # Unless told, Dask serves HTTP on every interface, even with the dashboard off.
    loopback = {"dashboard_address": "127.0.0.1:0", "worker_dashboard_address": None}
    with (
        dask.config.set({"distributed.scheduler.http.routes": []}),
        LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            scheduler_kwargs={"dashboard": False},
            **loopback,
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


# Each of these files takes over ten seconds, or imports a large library.
SLOW = ("agreement", "bench", "blame", "cluster_faults", "findings", "folders", "forecast")
SLOW += ("frameworks", "gpu", "isolation", "journal", "observe", "optuna", "package", "processes")
SLOW += ("proposer", "questions", "release", "report", "script", "sklearn", "slurm", "spaces")
SLOW += ("encoding", "evidence", "going_on")
SLOW += ("stack", "stores", "sweep_file", "tables", "torch", "truth")


def pytest_collection_modifyitems(items):
    for item in items:
        if item.path.stem.removeprefix("test_") in SLOW:
            item.add_marker("slow")
