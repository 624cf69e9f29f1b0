"""Peak memory per arm, beside Optuna's per trial. Linux only: it reads /proc."""

import re
import subprocess
import sys
from pathlib import Path

from cash_core import synthetic


def status(field):
    return 1024 * int(re.search(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[1])


def peak_of(work):
    """The most that resident memory grows during `work`, after a small run has loaded all code."""
    work(synthetic.make("mixed", 100))
    problem = synthetic.make("mixed", int(sys.argv[2]))
    Path("/proc/self/clear_refs").write_text("5")
    before = status("VmRSS")
    work(problem)
    return (status("VmHWM") - before) / len(problem.value)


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


CASES = {
    "given envelope": (search, 10**6),
    "given envelope, with result.log built": (lambda p: search(p, frame=True), 10**6),
    "learned envelope": (lambda p: search(p, envelope=None), 10**6),
    "Optuna, one report a trial": (optuna_study, 10**4),
}

if __name__ == "__main__":
    if len(sys.argv) > 1:
        print(f"{sys.argv[1]}: {peak_of(CASES[sys.argv[1]][0]):,.0f} bytes per arm")
    else:
        for name, (_, arms) in CASES.items():
            subprocess.run([sys.executable, __file__, name, str(arms)], check=True)
