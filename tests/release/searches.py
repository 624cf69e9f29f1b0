"""One small search of each kind. The samples hold them half done, and the tests finish them."""

import math

import cash_core as cc
import numpy as np
import polars as pl

SIZES = np.linspace(0.1, 1.0, 40)
ROWS = [
    {"params": size, "depth": at % 4, "latency": size + at % 3 / 5, "kind": "ab"[at % 2]}
    for at, size in enumerate(SIZES.tolist())
]
LAW = cc.PowerLaw(lambda size: 0.5 * size, 1.0)
TABLE = {"pool": ROWS, "capacity": "params"}
VECTORS = [{"epochs": epochs, "side": side} for side in (1, 2) for epochs in (1, 3, 9)]

SEARCHES = {
    "learned": {},
    "rows": TABLE,
    "frame": {"pool": pl.DataFrame(ROWS), "capacity": "params"},
    "mix": {"pool": ROWS, "capacity": ["params", "depth"]},
    "given": {"envelope": LAW},
    "heuristic": {"envelope": cc.Heuristic(0.5, 1.0)},
    "calibrated": {"envelope": cc.Calibrated(1.0, arms=8)},
    "noisy": {"envelope": LAW, "sigma": 0.002},
    "estimated": {"sigma": "estimate"},
    "paired": {"envelope": LAW, "sigma": 0.002, "shared_seeds": True},
    "rounds": {"envelope": LAW, "policy": "rounds"},
    "target": {"envelope": LAW, "target": math.inf, "epsilon": 0.03},
    "top_k": {"top_k": 3},
    "front": TABLE | {"pareto": "latency"},
    "smallest": TABLE | {"smallest": "latency"},
    "measured": {"constraints": {"memory": 2.0}},
    "prior": {"envelope": LAW, "prior": SIZES, "budget": 2000},
    "vectors": {
        "fidelities": cc.Rungs(
            VECTORS, cost=lambda v: v["epochs"] * v["side"] ** 2, resume_along=["epochs"]
        )
    },
    "minimize": {"direction": "minimize", "resume": False},
    "timed": {"unit_cost": "measured"},
    "grown": TABLE | {"pool": ROWS[:30]},
    "observed": {},
    "faulty": {},
    "features": {"pool": ROWS, "features": ["params", "kind"]},
    "sampled": TABLE | {"within_top": 0.02},
    "one_number": {"pool": ROWS, "fidelities": 27},
}


def begin(kind, **changes):
    """The calls that a program makes before its loop."""
    stated = {"pool": SIZES, "fidelities": [1, 3, 9, 27], "epsilon": 0.01}
    el = cc.Eliminator(**stated | SEARCHES[kind] | changes)
    if kind == "grown":
        el.add(ROWS[30:])
    if kind == "observed":
        el.observe(pl.DataFrame({"arm": [3, 3], "fidelity": [1, 3], "score": [0.08, 0.14]}))
    return el


def step(kind, el):
    """Asks for some jobs, and tells them. Arm 39 ends best."""
    jobs = el.ask(4)
    scores = SIZES[jobs.arm] * (1 - 0.5 / jobs.fidelity)
    if "sigma" in SEARCHES[kind]:
        scores = scores + 0.002 * np.sin(jobs.random_seed + jobs.arm)
    if kind == "faulty":
        el.fail(jobs[jobs.id == 2], "pre-empted")
        scores = np.where(jobs.arm == 5, np.nan, scores)[jobs.id != 2]
        jobs = jobs[jobs.id != 2]
    el.tell(
        jobs,
        -scores if kind == "minimize" else scores,
        cost=(jobs.fidelity - jobs.start) * 0.5 if kind == "timed" else None,
        metrics={"memory": SIZES[jobs.arm]} if kind == "measured" else None,
    )


def train(job):
    return SIZES[job.arm] * (1 - 0.5 / job.fidelity)


# Spaces: one that is sampled, one that is searched whole, and one whose options overlap in form.
SPACES = {
    "space": {
        "rate": cc.Continuous(1e-4, 1, log=True),
        "width": cc.Integer(1, 64, log=True),
        "net": [{"kind": "a", "depth": cc.Integer(1, 4)}, {"kind": "b", "shape": (2, 2)}],
    },
    "whole_space": {"rate": [0.001, 0.01, 0.1], "width": cc.Integer(1, 16)},
    "mixed_space": {"rate": [0.001, 0.01, 0.1], "width": [cc.Integer(1, 16), 40]},
}


def begin_space(kind, **changes):
    stated = {"fidelities": 9, "epsilon": 0.01, "direction": "minimize", "within_top": 0.01}
    return cc.Eliminator(cc.Space(SPACES[kind]), **stated | changes)


def loop(job):
    """It resumes from its folder. The rate 0.01 and the width 40 end best."""
    saved = job.folder / "epoch"
    assert int(saved.read_text() if saved.exists() else 0) == job.start
    final = abs(math.log10(job.config["rate"]) + 2) / 10 + abs(job.config["width"] - 40) / 100
    for epoch in range(int(job.start) + 1, 10):
        saved.write_text(str(epoch))
        yield epoch, final + 0.3 / epoch
