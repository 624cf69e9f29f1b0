"""Broken, poisoned, slow or dying workers, on a simulated clock: no arm is blamed for them."""

import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import cash_core as cc
import pytest
from cash_core._running.calls.attempt import Attempt, Fault
from cash_core._running.runner.progress import Progress
from cash_core._running.runner.runner import Runner
from cash_core._running.workers.base import Named
from driving import search
from oracles import plain

KINDS = ["sound", "broken", "gives NaN", "poisoned", "slow", "dying"]
GIVEN = cc.PowerLaw(0.5, 1.0)


class Simulated(Named):
    """Worker 0 is sound. The `bad` arms fail on every worker."""

    def __init__(self, rng, bad, renewable):
        self.kinds = {
            f"w{at}": rng.choice(KINDS) if at else "sound" for at in range(rng.randint(2, 6))
        }
        super().__init__(self.kinds)
        self.rng, self.bad, self.renewable, self.clock, self.due = rng, bad, renewable, 0.0, {}
        self.lives = {name: rng.randint(1, 8) for name in self.kinds}
        self.died_on = set()

    def now(self):
        return self.clock

    def _begin(self, worker, job):
        kind, seconds = self.kinds[worker], (job.fidelity - job.start) * self.rng.uniform(0.5, 1.5)
        self.lives[worker] -= 1
        attempt = Attempt(plain(job), seconds=seconds)
        if kind == "broken" or (kind == "poisoned" and self.lives[worker] < 0):
            attempt, seconds = Attempt(fault=Fault.RAISED, reason="RuntimeError: cuDNN"), 0.01
        elif kind == "dying" and self.lives[worker] < 0 and (job.arm, job.rung) not in self.died_on:
            self.died_on.add((job.arm, job.rung))
            attempt = Attempt(fault=Fault.DIED, reason="WorkerDied: pre-empted")
            self.lives[worker] = self.rng.randint(1, 8)
        elif kind == "gives NaN":
            attempt = Attempt(float("nan"))
        elif job.arm in self.bad:
            attempt = Attempt(fault=Fault.RAISED, reason="ValueError: bad shape")
        attempt.worker = worker
        self.due[worker] = self.clock + seconds * (20 if kind == "slow" else 1), attempt

    def wait(self, seconds):
        self._hand_out()
        worker = min(self.due, key=lambda name: self.due[name][0])
        self.clock, attempt = self.due.pop(worker)
        return [(self._busy.pop(worker), attempt)]

    def renew(self, worker):
        renewed = self.renewable and worker not in self._busy
        if renewed:
            self.lives[worker] = self.rng.randint(1, 8)
        return renewed


@pytest.mark.filterwarnings("ignore:jobs that resume")
@pytest.mark.parametrize("first", range(0, 1000, 250))
def test_a_thousand_searches_fail_no_healthy_arm(first):
    for seed in range(first, first + 250):
        rng = random.Random(seed)
        bad = set(rng.sample(range(40), rng.choice([0, 1, 5])))
        el = search(envelope=GIVEN, seed=seed)
        Runner(el, Simulated(rng, bad, seed % 2), Progress(False), retries=seed % 3).run()
        result = el.result()
        assert set(result.arms.filter(status="failed")["arm"]) == bad, seed
        assert (result.best, result.certified) == (max(set(range(40)) - bad), True), seed


def test_a_broken_thread_of_an_executor_fails_no_arm():
    def oracle(job):
        if threading.current_thread().name.endswith("_0"):
            raise RuntimeError("cuDNN error")
        time.sleep(0.002)
        return plain(job)

    with ThreadPoolExecutor(3) as executor:
        result = search(envelope=GIVEN).run(oracle, executor=executor, retries=0)
    assert (result.best, result.certified) == (39, True)
    assert "failed" not in result.arms["status"]


def test_out_of_memory_beside_a_neighbour_is_tried_again_alone():
    running = set()

    def oracle(job):
        running.add(job.id)
        try:
            time.sleep(0.002)
            if job.arm == 39 or (job.arm == 38 and (len(running) > 1 or job.id not in tried)):
                tried.add(job.id)
                raise RuntimeError("CUDA out of memory")
            return plain(job)
        finally:
            running.discard(job.id)

    tried = set()
    with ThreadPoolExecutor(3) as executor:
        result = search(envelope=GIVEN).run(oracle, executor=executor)
    assert (result.best, result.arms.filter(status="failed")["arm"].to_list()) == (38, [39])


def test_a_missing_return_stops_early_and_the_mended_oracle_goes_on(tmp_path):
    calls = []
    with search(journal=tmp_path / "j") as el, pytest.raises(RuntimeError, match="lack a return"):
        el.run(calls.append)
    assert len(calls) == 10
    result = search(journal=tmp_path / "j").run(lambda job: None if job.arm == 39 else plain(job))
    assert (result.best, result.certified) == (38, True)


@pytest.mark.parametrize("resumes", [True, False])
def test_an_oracle_that_ignores_its_start_is_charged_in_full(resumes, monkeypatch):
    clock = [0.0]
    monkeypatch.setattr("time.perf_counter", lambda: clock[0])

    def oracle(job):
        clock[0] += job.fidelity - (job.start if resumes else 0)
        return plain(job)

    result = search(envelope=cc.PowerLaw(5, 1)).run(oracle)
    assert (result.log["start"][-1] > 0) == resumes
    assert 0.9 * clock[0] < result.cost <= clock[0]


def test_a_loss_is_never_maximised_unasked():
    def oracle(job):
        return {"val_loss": -plain(job)}

    with pytest.raises(ValueError, match="direction='minimize'"):
        search().run(oracle, metric="val_loss")
    assert search(direction="minimize").run(oracle, metric="val_loss").best == 39
    assert "higher is better" in str(search(direction="maximize").run(oracle, metric="val_loss"))


def test_each_job_has_its_own_config():
    def oracle(job):
        job.config["layers"].append(10)
        return len(job.config["layers"])

    result = cc.Eliminator([{"layers": [64]}], fidelities=[1, 3, 9], epsilon=0.1).run(oracle)
    assert (result.config, set(result.log["score"])) == ({"layers": [64]}, {2})
