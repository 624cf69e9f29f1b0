"""Oracles that misbehave. They have a module of their own, for other processes to load."""

import multiprocessing
import os
import signal
import time
from dataclasses import dataclass
from pathlib import Path

from driving import curve

AT_IMPORT = dict(os.environ)
POISON = []


def plain(job):
    return curve(job.arm, job.fidelity)


def gpu(job):
    time.sleep(0.01)
    return {"score": plain(job), "gpu": int(os.environ["CUDA_VISIBLE_DEVICES"]), "pid": os.getpid()}


@dataclass
class Mishap:
    """The first attempt at the best arm's top rung dies or hangs. The mark holds its process id."""

    mark: Path
    kind: str

    def __call__(self, job):
        if (job.arm, job.fidelity) == (39, 27) and not self.mark.exists():
            self.mark.write_text(str(os.getpid()))
            if self.kind == "dies":
                os.kill(os.getpid(), signal.SIGKILL)
            time.sleep(60)
        return plain(job)


def always_dies_on_arm_39(job):
    if job.arm == 39:
        os._exit(1)
    return plain(job)


def broken_on_gpu_1(job):
    if os.environ["CUDA_VISIBLE_DEVICES"] == "1":
        raise RuntimeError("cuDNN error: CUDNN_STATUS_NOT_INITIALIZED")
    time.sleep(0.02)
    return plain(job)


def poisoned_by_arm_39(job):
    if job.arm == 39:
        POISON.append(job)
    if POISON:
        raise RuntimeError("the context is corrupt")
    return plain(job)


def environment(job):
    return {
        "score": plain(job),
        "gpus": int(AT_IMPORT["CUDA_VISIBLE_DEVICES"].replace(",", "")),
        "threads": int(AT_IMPORT["OMP_NUM_THREADS"]),
        "default_start": multiprocessing.get_start_method()
        == multiprocessing.get_all_start_methods()[0],
    }


def loop(job):
    for epoch in range(1, job.fidelity + 1):
        yield curve(job.arm, epoch)
