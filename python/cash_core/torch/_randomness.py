"""The global random generators of PyTorch, NumPy and Python, seeded, saved and restored as one."""

from __future__ import annotations

import random
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch


def seed_torch(seed: int, device: torch.device) -> None:
    """Seeding the accelerators takes as long as building a small network, even if there are
    none."""
    (torch.default_generator if device.type == "cpu" else torch).manual_seed(seed)


def of_model(seed: int, epoch: int) -> int:
    """The seed of what a model draws in an epoch, such as its dropout."""
    return (seed + 0x9E3779B1 * (epoch + 1)) % 2**32


def seed_all(seed: int, stream: int, device: torch.device) -> int:
    """Seeds every generator from the pair, and returns the seed that they got."""
    mixed = int(np.random.SeedSequence([seed, stream]).generate_state(1)[0])
    seed_torch(mixed, device)
    np.random.seed(mixed)
    random.seed(mixed)
    return mixed


def get_state(device: torch.device) -> dict[str, Any]:
    """Only types that `weights_only` loads."""
    numpy_state: Any = np.random.get_state()
    state = {
        "torch": torch.get_rng_state(),
        "numpy": (numpy_state[0], numpy_state[1].tolist(), *numpy_state[2:]),
        "python": random.getstate(),
    }
    if device.type != "cpu":
        state[device.type] = torch.get_device_module(device).get_rng_state(device)
    return state


def set_state(state: dict[str, Any], device: torch.device) -> None:
    """A checkpoint may come from a stack, which keeps less, or from another kind of device."""
    setters = {
        "torch": torch.set_rng_state,
        "numpy": np.random.set_state,
        "python": random.setstate,
    }
    for name in setters.keys() & state.keys():
        setters[name](state[name])  # type: ignore[operator]
    if device.type in state:
        torch.get_device_module(device).set_rng_state(state[device.type], device)


@contextmanager
def borrowed(device: torch.device) -> Iterator[None]:
    """Leaves the caller's generators as they were."""
    state = get_state(device)
    try:
        yield
    finally:
        set_state(state, device)
