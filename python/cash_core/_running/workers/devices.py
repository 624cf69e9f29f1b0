"""Each local worker's share of the machine, as its environment."""

from __future__ import annotations

import os
import re
import shutil
import subprocess

_THREADS = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS")
GPUS = "CUDA_VISIBLE_DEVICES"


def _usable(listing: str) -> list[str]:
    """A GPU that is cut into MIG slices lists them below itself, and only they can be used."""
    found = re.findall(r"UUID: ((?:GPU|MIG)-[^)\s]+)", listing)
    pairs = zip(found, [*found[1:], ""], strict=False)
    return [own for own, after in pairs if own.startswith("MIG") or not after.startswith("MIG")]


def visible_gpus() -> list[str]:
    """The GPUs that this process may use, found without starting CUDA."""
    if GPUS in os.environ:
        listed = [gpu.strip() for gpu in os.environ[GPUS].split(",")]
    elif shutil.which("nvidia-smi"):
        answer = subprocess.run(["nvidia-smi", "-L"], capture_output=True, text=True, check=False)
        listed = _usable(answer.stdout) if answer.returncode == 0 else []
    else:
        listed = []
    return [gpu for gpu in listed if gpu not in ("", "-1")]


def environments(count: int, gpus_per_job: int | None) -> list[dict[str, str]]:
    """Workers take the GPUs in turn: one each by default, and a lone worker all of them."""
    cores = (
        len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    )
    threads = {name: str(max(1, cores // count)) for name in _THREADS if name not in os.environ}
    threads = threads if _THREADS[0] in threads else {}
    gpus = visible_gpus()
    if gpus_per_job is None and (count == 1 or not gpus):
        return [threads] * count
    each = 1 if gpus_per_job is None else gpus_per_job
    if each > len(gpus):
        raise ValueError(f"gpus_per_job is {each}, but {len(gpus)} GPU(s) are visible")
    shares = (
        [gpus[at * each : (at + 1) * each] for at in range(len(gpus) // each)] if each else [[]]
    )
    return [threads | {GPUS: ",".join(shares[slot % len(shares)])} for slot in range(count)]
