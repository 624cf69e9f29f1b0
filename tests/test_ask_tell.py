"""The contract of ask, tell, fail, forget and result."""

import math
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import cash_core as cc
import numpy as np
import polars as pl
import pytest
from cash_core import synthetic
from driving import ENVELOPES, SIZES, curve, finish, search, train, work


def test_jobs_index_slice_mask_and_pickle():
    el = search(pool=pl.DataFrame({"p": SIZES, "name": list(map(str, range(40)))}), capacity="p")
    jobs = el.ask(6)
    assert jobs.fidelity.dtype == jobs.start.dtype == np.int64
    assert [job.config["name"] for job in jobs] == list(map(str, jobs.arm))
    assert jobs[-1] == list(jobs)[5]
    assert (type(jobs[0].fidelity), jobs[0].final_fidelity) == (int, 27)
    assert jobs[::2].id.tolist() == jobs[jobs.id % 2 == 0].id.tolist() == [0, 2, 4]
    with pytest.raises(ValueError, match="read-only"):
        jobs.id[0] = 3
    copy = pickle.loads(pickle.dumps(jobs[1:3]))
    assert list(copy) == list(jobs[1:3])
    el.tell(copy, train(copy))
    assert el.result().log["id"].to_list() == [1, 2]


def test_fractional_rungs_stay_exact():
    el = search(fidelities=[0.1, 0.3, 1.0])
    assert (el.ask(1)[0].fidelity, el.ask(1).fidelity[0]) == (0.1, 0.1)
    result = finish(search(fidelities=[0.1, 0.3, 1.0]), lambda j: curve(j.arm, 10 * j.fidelity))
    assert (result.best, set(result.log["start"])) == (39, {0.0, 0.1, 0.3})


def test_telling_again_does_nothing_unless_the_score_differs():
    el = search()
    jobs = el.ask(2)
    for _ in range(2):
        el.tell(jobs, [0.5, None])
    assert el.result().cost == 2
    with pytest.raises(ValueError, match=r"job 0 was already told the score 0\.5"):
        el.tell(jobs[0], 0.6)


@pytest.mark.parametrize("late_first", [True, False])
def test_a_job_given_up_for_dead_is_reissued_and_counted_once(late_first):
    el = search()
    (lost,) = el.ask(1)
    el.fail(lost, "the worker died")
    (again,) = el.ask(1)
    assert (again.arm, again.seed, again.random_seed) == (lost.arm, lost.seed, lost.random_seed)
    assert again.id != lost.id
    first, second = (lost, again) if late_first else (again, lost)
    el.tell(first, 0.25)
    el.tell(second, 0.75)
    result = el.result()
    assert result.log.select("id", "score").rows() == [(first.id, 0.25)]
    assert (result.cost, result.lost["id"].to_list()) == (1, [second.id])


def test_seeds_that_arrive_early_wait_for_those_before():
    el = cc.Eliminator([1, 1], fidelities=[1], epsilon=0.01, sigma=1.0)
    while True:
        jobs = el.ask(50)
        mine = jobs[jobs.arm == 0]
        if len(mine) > 1:
            break
        el.tell(jobs, np.zeros(len(jobs)))
    el.tell(mine[1:], np.full(len(mine) - 1, 9.0))
    assert el.result().arms.select("seeds", "score").row(0) == (mine.seed[0], 0.0)
    el.tell(mine[0], 9.0)
    assert el.result().arms["seeds"][0] == mine.seed[-1] + 1


def test_a_failed_leader_revives_the_parked():
    el = search(envelope=ENVELOPES[1])
    told = []
    result = finish(el, lambda jobs: told.extend(jobs) or train(jobs))
    assert (result.best, result.arms["status"][37]) == (39, "parked")
    el.fail([job for job in told if job.arm >= 38], "bad weights", retry=False)
    result = finish(el)
    assert (result.best, result.certified) == (37, True)
    assert result.arms["reason"][39] == "bad weights"
    assert "Failed arms are not covered (2: 38, 39)." in result.assumptions


def test_a_forgotten_arm_starts_again_and_pays_for_it():
    el = search()
    jobs = el.ask(40)
    el.tell(jobs, train(jobs))
    el.forget(range(40))
    jobs = el.ask(3)
    assert (jobs.start.tolist(), jobs.fidelity.tolist()) == ([0] * 3, [3] * 3)
    el.tell(jobs, train(jobs))
    assert el.result().cost == 40 + 9


def test_without_resume_each_run_is_charged_in_full():
    log = finish(search(resume=False)).log
    assert (log["start"] == 0).all()
    assert (log["cost"] == log["fidelity"]).all()


@pytest.mark.parametrize("envelope", ENVELOPES)
@pytest.mark.parametrize("budget", [30, 45, 60])
def test_a_tight_budget_still_finishes_its_best_guess(envelope, budget):
    result = finish(search(envelope=envelope, budget=budget, epsilon=0), batch=1000)
    assert result.cost <= budget
    assert (result.fidelity, result.stop_reason) == (27, "budget")
    assert result.gap > 0
    assert "Not certified: the budget ran out" in str(result)


def test_the_budget_counts_jobs_still_out():
    el = search(fidelities=[1], budget=10)
    jobs = el.ask(100)
    assert (len(jobs), len(el.ask(100)), el.done) == (10, 0, False)
    el.tell(jobs, train(jobs))
    assert el.result().stop_reason == "budget"


def test_max_seeds_stops_a_tie_uncertified():
    result = finish(search(sigma=0.1, max_seeds=3), lambda jobs: np.zeros(len(jobs)))
    assert (result.stop_reason, result.log["seed"].max()) == ("max_seeds", 2)
    assert 0.001 < result.gap < math.inf


@pytest.mark.parametrize("shared", [True, False])
def test_random_seeds_are_shared_only_when_asked(shared):
    seeds = search(shared_seeds=shared).ask(40).random_seed
    assert len(set(seeds)) == (1 if shared else 40)
    assert seeds[0] not in search(shared_seeds=shared, seed=1).ask(40).random_seed


def test_random_seeds_never_change_between_releases():
    job = cc.Eliminator([1], fidelities=[1], epsilon=0).ask(1)[0]
    assert job.random_seed == 377984099


def test_a_result_stays_as_it_was_and_reading_changes_no_decision():
    problem = synthetic.make("mixed", 300)
    el, early = problem.eliminator(envelope=None), []
    late = finish(el, lambda jobs: early.append(el.result()) or problem.train(jobs))
    assert work(late) == work(finish(problem.eliminator(envelope=None), problem.train))
    assert (len(early[3].log), early[3].arms["cost"].sum(), early[3].certified) == (
        24,
        pytest.approx(early[3].cost),
        False,
    )
    assert pickle.loads(pickle.dumps(late)).arms.equals(late.arms)


def test_late_noise_does_not_take_a_certificate_back():
    problem, stopped_with_jobs_out = synthetic.make("mixed", 200), 0
    for seed in range(10):
        el, out, rng = problem.eliminator(seed=seed), [], np.random.default_rng(seed)
        while not el.done:
            out += el.ask(32 - len(out))
            el.tell(job := out.pop(rng.integers(len(out))), problem(job))
        best = el.result().best
        el.tell(out, [problem(job) - 0.02 for job in out])
        stopped_with_jobs_out += bool(out)
        assert (el.result().certified, el.result().best) == (True, best)
    assert stopped_with_jobs_out


def test_telling_one_job_lets_more_go_out():
    el = search()
    out = list(el.ask(1000))
    assert not el.ask(8)
    for job in out:
        el.tell(job, 0.01 * job.arm)
    assert el.ask(8)


def test_metrics_and_reported_costs_reach_the_log():
    el = search()
    jobs = el.ask(3)
    el.tell(jobs[:2], [0.1, 0.2], cost=[5, 7], metrics={"latency": [1.5, 2.5]})
    el.tell(jobs[2], 0.3, cost=1)
    assert el.result().log.select("cost", "latency").rows() == [(5, 1.5), (7, 2.5), (1, None)]
    assert el.result().cost == 13


def test_workers_have_work_before_any_arm_has_finished_but_do_not_train_all():
    problem = synthetic.make("mixed", 300)
    el = problem.eliminator(envelope=None)
    el.tell(jobs := el.ask(300), problem.train(jobs))
    promoted = el.ask(300)
    assert 30 <= len(promoted) <= 200


def test_threads_can_share_a_search():
    problem = synthetic.make("mixed", 20_000)
    el = problem.eliminator()

    def work_on(batch):
        told = 0
        while not el.done:
            jobs = el.ask(batch)
            el.tell(jobs, problem.train(jobs))
            told += len(jobs)
        return told

    with ThreadPoolExecutor(4) as pool:
        told = sum(pool.map(work_on, [1, 7, 100, 500]))
    result = el.result()
    assert (result.certified, len(result.log), result.log["id"].n_unique()) == (True, told, told)
    assert problem.regret(result) <= problem.epsilon


def test_a_job_acts_as_a_frozen_dataclass():
    import dataclasses

    job = search(pool=[{"lr": 0.1}], fidelities=[0.5, 1.0]).ask(1)[0]
    same = cc.Job(**dataclasses.asdict(job))
    assert (same, hash(same), repr(same)) == (job, hash(job), repr(job))
    assert pickle.loads(pickle.dumps(job)) == job != dataclasses.replace(job, start=0.25)
    assert repr(job).startswith("Job(id=0, arm=0, seed=0, random_seed=")
    assert (job.fidelity, job.config is job.config) == (0.5, True)
    with pytest.raises(AttributeError):
        job.arm = 3


def test_one_job_at_a_time_is_the_same_as_objects_and_as_columns():
    el = search()
    while not el.done:
        for job in el.ask(1):
            el.tell(job, float(train(job)))
    assert work(el.result()) == work(finish(search(), batch=1))


def test_a_pool_too_large_for_memory_is_an_error():
    code = """
import resource, numpy as np, cash_core as cc
used = int(open("/proc/self/statm").read().split()[0]) * 4096
resource.setrlimit(resource.RLIMIT_AS, (used + 500_000_000,) * 2)
try:
    cc.Eliminator(np.broadcast_to(1.0, 10**7), fidelities=9, epsilon=0.1).ask(10**7)
except MemoryError as error:
    print(error)
"""
    assert "the system refuses" in subprocess.check_output([sys.executable, "-c", code], text=True)
