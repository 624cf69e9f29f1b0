"""Peak memory per arm, beside Optuna's per trial. Linux only: it reads /proc."""

import re
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import cash_core as cc
import numpy as np
import polars as pl
from cash_core import synthetic


def status(field):
    return 1024 * int(re.search(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[1])


def peak_of(prepare, arms):
    """The most that resident memory grows in the work that is prepared, once all code is loaded."""
    prepare(synthetic.make("mixed", 100))()
    work = prepare(synthetic.make("mixed", arms))
    Path("/proc/self/clear_refs").write_text("5")
    before = status("VmRSS")
    work()
    return (status("VmHWM") - before) / arms


def search(problem, frame=False, **changes):
    el = problem.eliminator(**changes)
    while not el.done:
        jobs = el.ask(4096)
        el.tell(jobs, problem.train(jobs))
    return el.result().log if frame else el.result()


def optuna_study(problem):
    import optuna

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    study = optuna.create_study(sampler=optuna.samplers.RandomSampler(0))
    for value in problem.value.tolist():
        trial = study.ask()
        trial.report(value, 1)
        study.tell(trial, state=optuna.trial.TrialState.PRUNED)


def with_columns(problem, columns, dtype):
    """Until the first fit has been made."""
    rng, arms = np.random.default_rng(0), len(problem.value)
    pool = pl.DataFrame({f"x{at}": rng.random(arms, dtype) for at in range(columns)})

    def work():
        el = cc.Eliminator(pool, fidelities=problem.fidelities, epsilon=0.01, direction="maximize")
        for _ in range(20):
            el.tell(jobs := el.ask(256), problem.train(jobs))

    return work


def opening(problem):
    """A journal of about 1.1 jobs an arm, told one at a time."""
    path = Path(FOLDER.name, f"{len(problem.value)}.db")
    with problem.eliminator(journal=path) as el:
        while not el.done:
            el.tell(jobs := el.ask(1), problem.train(jobs))
    return partial(cc.read_journal, path)


def later(work, **arguments):
    return lambda problem: partial(work, problem, **arguments)


FOLDER = tempfile.TemporaryDirectory()
CASES = {
    "given envelope": (later(search), 10**6),
    "given envelope, with result.log built": (later(search, frame=True), 10**6),
    "learned envelope": (later(search, envelope=None), 10**6),
    "10 columns": (partial(with_columns, columns=10, dtype="float64"), 10**6),
    "100 columns": (partial(with_columns, columns=100, dtype="float64"), 10**6),
    "100 columns of float32": (partial(with_columns, columns=100, dtype="float32"), 10**6),
    "opening a journal": (opening, 900_000),
    "Optuna, one report a trial": (later(optuna_study), 10**4),
}

if __name__ == "__main__":
    if len(sys.argv) > 1:
        print(f"{sys.argv[1]}: {peak_of(*CASES[sys.argv[1]]):,.0f} bytes per arm")
    else:
        for name in CASES:
            subprocess.run([sys.executable, __file__, name], check=True)
