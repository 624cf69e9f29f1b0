"""A search's arguments, in the one form that the engine reads."""

from __future__ import annotations

from collections.abc import Sized
from dataclasses import dataclass
from typing import Any

import numpy as np

from ._arguments import Floats, flag, floats, integer, number, per_arm, vector
from ._engine import MAX_RUNGS, MAX_SEEDS
from ._envelopes import Learned, PowerLaw
from ._pool import Pool


@dataclass(frozen=True, eq=False)
class Settings:
    """Types are checked here; values are checked by the engine."""

    capacity: Floats
    fidelities: list[float]
    whole_fidelities: bool
    epsilon: float
    delta: float
    sigma: list[float] | None  # None: estimated
    monotone_from: float | None
    shared_seeds: bool
    g: float | Floats | None  # None: a learned envelope
    alpha: float
    unit_cost: float | Floats | None
    measured: bool
    budget: float | None
    max_seeds: int | None
    minimize: bool
    resume: bool
    seed: int
    fitting: tuple[int, float, float] | None = None

    @property
    def noisy(self) -> bool:
        return self.sigma is None or any(self.sigma)


def read_settings(pool: Pool, given: dict[str, Any]) -> Settings:
    """Reads the keyword arguments of `Eliminator`."""
    fidelities = _fidelities(given["fidelities"])
    direction, unit_cost = given["direction"], given["unit_cost"]
    if direction not in ("maximize", "minimize"):
        raise ValueError(f"direction must be 'maximize' or 'minimize', got {direction!r}")
    measured = isinstance(unit_cost, str) and unit_cost == "measured"
    if isinstance(unit_cost, str):
        unit_cost = None if measured else pool.column("unit_cost", unit_cost)
    budget, max_seeds = given["budget"], given["max_seeds"]
    if max_seeds is not None:
        max_seeds = min(integer("max_seeds", max_seeds, 1), MAX_SEEDS)
    g, alpha = _envelope(given["envelope"], pool.capacity)
    return Settings(
        capacity=pool.capacity,
        fidelities=fidelities,
        whole_fidelities=all(isinstance(fidelity, int) for fidelity in fidelities),
        epsilon=number("epsilon", given["epsilon"]),
        delta=number("delta", given["delta"]),
        sigma=_sigma(given["sigma"], len(fidelities)),
        monotone_from=_monotone_from(given["monotone"]),
        shared_seeds=flag("shared_seeds", given["shared_seeds"]),
        g=g,
        alpha=alpha,
        unit_cost=None if unit_cost is None else per_arm("unit_cost", unit_cost),
        measured=measured,
        budget=None if budget is None else number("budget", budget),
        max_seeds=max_seeds,
        minimize=direction == "minimize",
        resume=flag("resume", given["resume"]),
        seed=integer("seed", given["seed"], 0, 2**64 - 1),
        fitting=getattr(given["envelope"], "_fitting", None),
    )


def _fidelities(given: Any) -> list[float]:
    if isinstance(given, Sized) and getattr(given, "ndim", None) != 0 and len(given) > MAX_RUNGS:
        raise ValueError(f"fidelities has {len(given)} rungs; the limit is {MAX_RUNGS}")
    array = vector("fidelities", given)
    values = floats("fidelities", array)
    whole = array.dtype.kind in "iu" and bool(np.all(values < 2**53))
    return list((array if whole else values).tolist())


def _sigma(given: Any, rungs: int) -> list[float] | None:
    if isinstance(given, str):
        if given != "estimate":
            raise ValueError(f"sigma must be a number, one per rung or 'estimate', got {given!r}")
        return None
    sigma = per_arm("sigma", given)
    return [sigma] * rungs if isinstance(sigma, float) else list(sigma.tolist())


def _monotone_from(given: Any) -> float | None:
    if isinstance(given, bool | np.bool_):
        return 0.0 if given else None
    if not number("monotone", given) > 0:
        raise ValueError(f"monotone must be True, False or a positive fidelity, got {given}")
    return float(given)


def _envelope(given: Any, capacity: Floats) -> tuple[float | Floats | None, float]:
    if given is None or isinstance(given, Learned):
        return None, 0.0
    if not isinstance(given, PowerLaw):
        raise TypeError(f"envelope must be Learned() or PowerLaw(g, alpha), got {given!r}")
    g: Any = given.g
    if callable(function := g):
        try:
            g = function(capacity.copy())
        except (TypeError, ValueError):
            # It was written for one number at a time.
            g = [function(value) for value in capacity.tolist()]
    return per_arm("the envelope's g", g), number("the envelope's alpha", given.alpha)
