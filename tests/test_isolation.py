"""A loop scores in a search what it scores alone, bit for bit, with real libraries."""

import dataclasses
import os
import threading
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from functools import partial
from multiprocessing import get_context

import cash_core as cc
import frameworks
import pytest
import real_loops
import resuming
from cash_core.loops import reporting
from driving import curve, search

pytestmark = pytest.mark.filterwarnings("ignore")
LOOPS = {
    "autocast": real_loops.dropout_in_autocast,
    "shared_dataset": real_loops.shared_dataset,
    **{name: getattr(frameworks, name) for name in ("xgboost", "lightning", "transformers")},
    **{
        f"resuming_{name}": getattr(resuming, name)
        for name in ("pytorch", "lightning", "transformers")
    },
}


def searched(oracle, tmp_path, **where):
    jobs = {}
    pool, journal = frameworks.SPACE.sample(5), tmp_path / "j"
    with cc.Eliminator(
        pool, fidelities=[1, 2, 4], epsilon=0, sigma=0, direction="minimize", journal=journal
    ) as el:
        remember = [lambda _, job, score: jobs.update({job.arm: job})]
        return el.run(oracle, retries=0, callbacks=remember, **where), jobs


def alone(oracle, job, folder):
    fresh = dataclasses.replace(job, start=0, _folder=job._folder._replace(directory=str(folder)))
    values = enumerate(oracle(fresh), 1)
    return dict(value if isinstance(value, tuple) else (at, value) for at, value in values)


def assert_as_alone(oracle, tmp_path, **where):
    result, jobs = searched(oracle, tmp_path, **where)
    assert result.certified
    assert "failed" not in result.arms["status"]
    # The search may end while the second worker's job is out.
    assert len(result.lost) <= bool(where)
    for arm, job in jobs.items():
        own, seen = alone(oracle, job, tmp_path / "alone"), result.log.filter(arm=arm)
        assert seen["score"].to_list() == [own[fidelity] for fidelity in seen["fidelity"]]
    return result


@pytest.mark.parametrize("name", LOOPS)
def test_in_this_process(name, tmp_path):
    result = assert_as_alone(LOOPS[name], tmp_path)
    if name.startswith("resuming"):
        assert (result.cost, result.restarts) == (result.arms["fidelity"].sum(), 0)
        assert any(result.folder.iterdir())
    else:
        assert result.restarts > 0


@pytest.mark.parametrize(
    "name", ["autocast", "shared_dataset", "xgboost", "lightning", "resuming_transformers"]
)
def test_on_workers(name, tmp_path):
    assert_as_alone(LOOPS[name], tmp_path, workers=2)


@pytest.mark.parametrize(
    "name", ["autocast", "shared_dataset", "xgboost", "resuming_lightning", "transformers"]
)
def test_on_dask(name, tmp_path, client):
    assert_as_alone(LOOPS[name], tmp_path, executor=client)


@pytest.mark.parametrize(
    "kind", [ThreadPoolExecutor, partial(ProcessPoolExecutor, mp_context=get_context("spawn"))]
)
def test_on_an_executor(kind, tmp_path):
    with kind(2) as executor:
        assert_as_alone(LOOPS["autocast"], tmp_path, executor=executor)


@pytest.mark.parametrize("where", ["here", "workers", "dask"])
def test_each_start_is_one_run_of_mlflow_and_none_fails(where, tmp_path, request):
    import mlflow

    more = {"here": {}, "workers": {"workers": 2}}.get(where)
    more = {"executor": request.getfixturevalue("client")} if more is None else more
    uri = (tmp_path / "mlruns").as_uri()
    client = mlflow.MlflowClient(uri)
    experiment = client.create_experiment("e")
    result, _ = searched(
        partial(real_loops.tracked, uri=uri, experiment=experiment), tmp_path, **more
    )
    runs = client.search_runs([experiment])
    assert len(runs) == result.log["arm"].n_unique() + result.restarts
    for run in runs:
        steps = client.get_metric_history(run.info.run_id, "arm")
        assert {point.value for point in steps} == {float(run.data.params["arm"])}
        assert run.info.status == ("FINISHED" if len(steps) == 4 else "KILLED")


def test_a_dropped_fit_is_no_failure_to_the_loggers_of_lightning(tmp_path):
    from lightning.pytorch.loggers import CSVLogger

    statuses = []

    class Logger(CSVLogger):
        def finalize(self, status):
            statuses.append(status)

    oracle = reporting(
        lambda job, report: frameworks.lightning.__wrapped__(job, report, Logger(tmp_path))
    )
    result, _ = searched(oracle, tmp_path)
    assert statuses == ["success"] * (result.log["arm"].n_unique() + result.restarts)


def test_a_lock_and_the_working_folder_are_one_loops_at_a_time(tmp_path, monkeypatch):
    lock = threading.Lock()
    monkeypatch.chdir(tmp_path)

    def train(job):
        assert lock.acquire(blocking=False)
        try:
            (own := tmp_path / str(job.arm)).mkdir(exist_ok=True)
            os.chdir(own)
            for epoch in range(1, 28):
                assert os.getcwd() == str(own)
                yield curve(job.arm, epoch)
        finally:
            lock.release()

    result = search().run(train, retries=0)
    assert (result.best, result.arms["reason"].null_count(), lock.locked()) == (39, 40, False)


def test_a_fit_sees_its_callers_settings_and_may_be_a_method_or_a_partial():
    import sklearn

    class Experiment:
        @reporting
        def fit(self, job, report, scale=1):
            assert sklearn.get_config()["working_memory"] == 7
            for epoch in range(1, 28):
                report(scale * curve(job.arm, epoch))

    with sklearn.config_context(working_memory=7):
        scores = [
            search().run(fit).score
            for fit in (Experiment().fit, partial(Experiment().fit, scale=2))
        ]
    assert scores == [curve(39, 27), 2 * curve(39, 27)]


def test_workers_unwind_their_loops_at_the_end(tmp_path):
    search().run(partial(real_loops.in_a_temporary_folder, parent=tmp_path), workers=2)
    assert list(tmp_path.iterdir()) == []
