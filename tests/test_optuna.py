"""`CashPruner`, and pools from other libraries' distributions."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import optuna
import pytest
from cash_core.optuna import CashPruner
from cash_core.proposer import Space
from optuna.storages.journal import JournalFileBackend, JournalStorage
from scipy import stats

optuna.logging.set_verbosity(optuna.logging.WARNING)


def curve(rate, epoch):
    """High rates lead early, and low ones end best."""
    return (0.9 - 0.1 * rate) * (1 - np.exp(-epoch * 10 ** (rate - 0.9)))


def objective(trial, first=0, sign=1):
    rate, _ = (
        trial.suggest_float("rate", 0, 1),
        trial.suggest_categorical("act", ["relu", "gelu", None]),
    )
    for epoch in range(1, 51):
        trial.report(sign * curve(rate, epoch), epoch - 1 + first)
        if trial.should_prune():
            raise optuna.TrialPruned
    return sign * curve(rate, 50)


def study(sampler=None, direction="maximize", **more):
    pruner, sampler = (
        CashPruner(epsilon=0.005, max_resource=50),
        sampler or optuna.samplers.RandomSampler(0),
    )
    return optuna.create_study(direction=direction, sampler=sampler, pruner=pruner, **more)


def regret(tried):
    return max(curve(trial.params["rate"], 50) for trial in tried.trials) - abs(tried.best_value)


@pytest.mark.parametrize(("first", "direction"), [(0, "maximize"), (1, "minimize")])
def test_it_keeps_the_slow_winner_and_prunes_most(first, direction):
    tried = study(direction=direction)
    tried.optimize(
        lambda trial: objective(trial, first, 1 if direction == "maximize" else -1), n_trials=120
    )
    assert regret(tried) <= 0.005
    assert sum(len(trial.intermediate_values) for trial in tried.trials) < 0.5 * 120 * 50
    assert 0 < tried.pruner.risk(tried) < 0.05


def test_it_works_with_tpe_on_threads():
    tried = study(optuna.samplers.TPESampler(seed=0))
    tried.optimize(objective, n_trials=60, n_jobs=3)
    assert regret(tried) <= 0.005
    assert any(trial.state.name == "PRUNED" for trial in tried.trials)


WORKER = """
import sys, optuna, test_optuna as t
storage = t.JournalStorage(t.JournalFileBackend(sys.argv[1]))
sampler = optuna.samplers.RandomSampler(int(sys.argv[2]))
t.study(sampler, storage=storage, study_name="s", load_if_exists=True).optimize(t.objective, 25)
"""


def test_processes_share_one_storage(tmp_path):
    path = str(tmp_path / "journal.log")
    tried = study(storage=JournalStorage(JournalFileBackend(path)), study_name="s")
    workers = [
        subprocess.Popen([sys.executable, "-c", WORKER, path, n], cwd=Path(__file__).parent)
        for n in "12"
    ]
    assert [worker.wait() for worker in workers] == [0, 0]
    assert (len(tried.trials), regret(tried) <= 0.005) == (50, True)
    assert any(trial.state.name == "PRUNED" for trial in tried.trials)


@pytest.mark.parametrize(
    ("sampler", "said"),
    [
        (optuna.samplers.RandomSampler, "at most 5% of the space"),
        (optuna.samplers.QMCSampler, "not covered"),
    ],
)
@pytest.mark.filterwarnings("ignore")
def test_the_callback_stops_the_study_and_says_what_it_covers(sampler, said):
    tried = study(sampler(seed=0))
    tried.optimize(
        objective, n_trials=500, callbacks=[tried.pruner.stop_when_sure(within_top=0.05)]
    )
    assert 72 <= len(tried.trials) < 200
    assert said in tried.user_attrs["cash_core"]


def test_a_pool_from_the_distributions_of_optuna_and_scipy():
    kinds = optuna.distributions
    pool = Space(
        {
            "lr": kinds.FloatDistribution(1e-4, 1, log=True),
            "width": kinds.IntDistribution(16, 64, step=16),
            "act": kinds.CategoricalDistribution(["relu", None]),
            "decay": stats.loguniform(1e-6, 1e-2),
            "depth": stats.randint(1, 4),
        }
    ).sample(400)
    column = {name: [row[name] for row in pool] for name in pool[0]}
    assert (set(column["width"]), set(column["act"]), set(column["depth"])) == (
        {16, 32, 48, 64},
        {"relu", None},
        {1, 2, 3},
    )
    assert np.median(np.log10([column["lr"], column["decay"]]), axis=1) == pytest.approx(
        [-2, -4], abs=0.3
    )
    assert {type(depth) for depth in column["depth"]} == {int}
