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


def searched(curve_of, value=lambda scores: scores[-1], every=1, step=1, trials=50, **pruning):
    """Returns the study, and the best value among the settings that it tried."""

    def run(trial):
        scores = curve_of(trial.suggest_float("size", 0.5, 1))
        for epoch, score in enumerate(scores, 1):
            trial.report(score, step * epoch)
            if epoch % every == 0 and trial.should_prune():
                raise optuna.TrialPruned
        return value(scores)

    pruner, sampler = CashPruner(0.005, **pruning), optuna.samplers.RandomSampler(0)
    tried = optuna.create_study(direction="maximize", pruner=pruner, sampler=sampler)
    tried.optimize(run, n_trials=trials)
    return tried, max(value(curve_of(trial.params["size"])) for trial in tried.trials)


def rising(size):
    return [size * (1 - 0.5 / epoch) for epoch in range(1, 31)]


def overfitting(size):
    return [score - 0.02 * size**4 * max(0, at - 8) for at, score in enumerate(rising(size))]


@pytest.mark.parametrize(
    "kind",
    [
        {"curve_of": overfitting, "value": max, "max_resource": 30},
        {
            "curve_of": lambda size: [-100 * s for s in rising(size)],
            "value": lambda s: -s[-1] / 100,
        },
        {"curve_of": lambda size: [np.nan if size > 0.8 else 0.2] * 2 + rising(size)[2:]},
        {"curve_of": rising, "step": 250, "max_resource": 30},
        {"curve_of": rising, "every": 7, "max_resource": 30},
    ],
    ids=["best epoch", "another scale", "early NaN", "steps past the end", "rare calls"],
)
def test_it_prunes_and_keeps_the_trial_that_optuna_would_call_best(kind):
    tried, best = searched(**kind)
    assert tried.best_value >= best - 0.005
    assert sum(trial.state.name == "PRUNED" for trial in tried.trials) > 15


def test_a_trial_that_stays_nan_is_pruned():
    tried, _ = searched(
        lambda size: rising(size)[:4] + [np.nan if size > 0.9 else size] * 26,
        lambda s: np.nan_to_num(s[-1]),
    )
    lengths = [len(t.intermediate_values) for t in tried.trials[10:] if t.params["size"] > 0.9]
    assert 0 < max(lengths) < 10


def test_it_measures_trials_against_the_feasible_best():
    def run(trial):
        size = trial.suggest_float("size", 0, 1)
        trial.set_constraint("memory", size - 0.5)
        for epoch, score in enumerate(rising(size)):
            trial.report(score, epoch)
            if trial.should_prune():
                raise optuna.TrialPruned
        return score

    (tried := study()).optimize(run, n_trials=60)
    feasible = max(t.params["size"] for t in tried.trials if t.params["size"] <= 0.5)
    assert tried.best_params["size"] >= feasible - 0.006


def test_draws_that_repeat_are_not_called_uniform():
    storage = optuna.storages.InMemoryStorage()
    for _ in range(10):
        tried = study(storage=storage, study_name="s", load_if_exists=True)
        tried.optimize(objective, n_trials=9, callbacks=[tried.pruner.stop_when_sure(0.05)])
    assert (len(tried.trials), tried.user_attrs) == (90, {})
