"""With no `sigma`, `run` measures the noise between seeds before it ends."""

import cash_core as cc
import numpy as np
import pytest

STATED = {"fidelities": 9, "epsilon": 0.01, "direction": "maximize"}


def noisy(means, sigma, calls=None):
    def train(job):
        if calls is not None:
            calls.append(job)
        luck = sigma * np.random.default_rng(job.random_seed).normal()
        return means[job.arm] + luck - 0.1 / job.fidelity + 0.1 / 9

    return train


MEANS = np.random.default_rng(0).normal(0, 0.01, 60)


def test_noise_is_measured_once_and_never_on_the_winner():
    calls = []
    for _ in range(2):
        with cc.Eliminator(np.ones(60), **STATED, journal="j.db") as el:
            result = el.run(noisy(MEANS, 0.02, calls))
    repeats = [job for job in calls if job.seed]
    assert len(repeats) == 3
    assert result.best not in [job.arm for job in repeats]
    assert result.cost == sum(job.fidelity - job.start for job in calls)
    assert result.log.select("arm", "seed").rows() == [(job.arm, job.seed) for job in calls]
    assert result.retrain_score < result.score
    assert "Probably best run:" in str(result)
    assert str(cc.read_journal("j.db")) == str(result)


def test_without_noise_it_takes_one_training():
    calls = []
    result = cc.Eliminator(np.ones(60), **STATED).run(noisy(MEANS, 0, calls))
    assert sum(job.seed for job in calls) == 1
    assert result.retrain_score == result.score
    assert "Probably best:" in str(result)


def test_a_stated_sigma_and_a_tight_budget_run_no_repeats():
    exact = cc.Eliminator(np.ones(60), **STATED, sigma=0).run(noisy(MEANS, 0.02))
    assert exact.retrain_score is None
    for budget in range(int(exact.cost), int(exact.cost) + 30, 9):
        result = cc.Eliminator(np.ones(60), **STATED, budget=budget).run(noisy(MEANS, 0.02))
        assert result.cost <= budget


def test_an_oracle_with_one_seed_only_leaves_it_unmeasured():
    table = MEANS[:, None]
    result = cc.Eliminator(np.ones(60), **STATED).run(lambda job: table[job.arm, job.seed])
    assert (result.certified, result.retrain_score) == (True, None)


def test_repeats_leave_no_files():
    def train(job):
        (job.folder / "model").write_text(str(job.seed))
        return noisy(MEANS, 0.02)(job)

    result = cc.Eliminator(np.ones(60), **STATED, journal="j.db").run(train)
    assert {path.read_text() for path in result.folder.parents[1].rglob("model")} == {"0"}


@pytest.mark.parametrize("spread", [0.3, 1, 3, 10])
def test_the_estimates_are_about_right_whatever_the_noise(spread):
    rows = []
    for seed in range(60):
        means = np.random.default_rng(seed).normal(0, 0.02 * spread, 60)
        result = cc.Eliminator(np.ones(60), **STATED, seed=seed).run(noisy(means, 0.02))
        true = means[result.best]
        rows.append([result.retrain_score - true, result._noise.risk, means.max() - true > 0.01])
    bias, risk, wrong = np.mean(rows, 0)
    assert abs(bias) < 0.8 * 0.02
    assert abs(risk - wrong) < 0.25
