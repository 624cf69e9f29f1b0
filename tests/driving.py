"""Small pools, and a loop that runs a search to its end."""

import cash_core as cc
import numpy as np

RUNGS = [1, 3, 9, 27]
SIZES = np.linspace(0.1, 1.0, 40)
ENVELOPES = [cc.Learned(), cc.PowerLaw(lambda size: 0.5 * size, 1.0)]


def curve(arm, fidelity):
    """Arm 39 ends best, and large arms start slowly."""
    return SIZES[arm] * (1 - 0.5 / fidelity)


def train(jobs):
    return curve(jobs.arm, jobs.fidelity)


def search(**changes):
    stated = {"pool": SIZES, "fidelities": RUNGS, "epsilon": 0.001, "sigma": 0}
    return cc.Eliminator(**stated | changes)


def finish(el, train=train, batch=8):
    for _ in range(200_000):
        if el.done:
            return el.result()
        jobs = el.ask(batch)
        assert 0 < len(jobs) <= batch
        el.tell(jobs, train(jobs))
    raise AssertionError("the search did not end")


def work(result):
    return result.log.select("arm", "seed", "start", "fidelity").rows()
