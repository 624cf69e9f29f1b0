"""How far short training may under-rate an arm."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from .._engine import MAX_SEEDS
from .arguments import Floats, integer, number, per_arm
from .fitted import FittedEnvelope


@dataclass(frozen=True, eq=False)
class PowerLaw:
    """A given envelope: at fidelity f, an arm's mean is at most `g * f**-alpha` below its value.

    `g` is a number, one number per arm, or a function of capacity. If the envelope is true and σ is
    known, a certificate is a theorem.

    >>> PowerLaw(0.3, alpha=0.5)
    PowerLaw(g=0.3, alpha=0.5)
    """

    g: ArrayLike | Callable[[Any], ArrayLike]
    alpha: float


@dataclass(frozen=True)
class Learned:
    """The default envelope: a forecast of each arm's final score from its columns and its curve so
    far, fitted on the search itself. Arms that it rules out may never run.

    It needs no settings. Its risk is an estimate, and not a proof.

    >>> Learned()
    Learned()
    """


@dataclass(frozen=True)
class Heuristic:
    """A rule of thumb: the power law with g in proportion to capacity, and `scale` for the largest
    arm. It costs nothing to set up, and its certificates are never `proved`.

    >>> Heuristic(0.5)
    Heuristic(scale=0.5, alpha=0.5)
    """

    scale: float
    alpha: float = 0.5


@dataclass(frozen=True, eq=False)
class Calibrated:
    """The power law, fitted on arms that are drawn across capacity and trained to the top rung.

    Args:
        alpha: A number; several, to pick the tightest from; or "estimate", for the log-log slope.
        arms: How many arms to finish. By default 1/δ, from 8 to 200.
        seeds: The seeds of each, where there is noise. By default 4.
        inflation: The fitted g is raised by this part of itself.

    >>> Calibrated(alpha=[0.25, 0.5, 1]).inflation
    0.1
    """

    alpha: float | Sequence[float] | Literal["estimate"] = 0.5
    _: KW_ONLY
    arms: int | None = None
    seeds: int | None = None
    inflation: float = 0.1


@dataclass(frozen=True)
class Bounded:
    """For `summary="mean"`: every score of a fold or an example lies from `low` to `high`. Nothing
    is assumed of the arms, and a certificate is a theorem about their means over all examples.

    >>> Bounded(0, 1)
    Bounded(low=0, high=1)
    """

    low: float
    high: float


Envelope = Bounded | PowerLaw | Heuristic | Calibrated | Learned | FittedEnvelope


def read_envelope(given: Any, capacity: Floats) -> dict[str, Any]:
    """The fields of `Settings` that state this envelope."""
    if given is None or isinstance(given, Learned):
        return {}
    if isinstance(given, FittedEnvelope):
        return {"earlier": given._curves, "calibration": given._calibration}
    if isinstance(given, Calibrated):
        return {"calibration": _calibration(given)}
    if isinstance(given, Bounded):
        low, high = number("low", given.low), number("high", given.high)
        if not 0 < high - low < np.inf:
            raise ValueError(f"the bounds of the scores need low < high, got {given}")
        return {"g": high - low, "alpha": 1.0, "bounds": [low, high]}
    if not isinstance(given, PowerLaw | Heuristic):
        raise TypeError(
            "envelope must be Learned(), Calibrated(), PowerLaw(g, alpha), Heuristic(scale), "
            f"Bounded(low, high) or a FittedEnvelope, got {given!r}"
        )
    alpha = number("the envelope's alpha", given.alpha)
    if isinstance(given, PowerLaw):
        return {"g": g_of(given.g, capacity), "alpha": alpha}
    if capacity.min() < 0 or capacity.max() <= 0:
        raise ValueError("a Heuristic envelope needs capacities of 0 or more, and some above 0")
    g = number("the envelope's scale", given.scale) * capacity / capacity.max()
    return {"g": g, "alpha": alpha, "guessed": True}


def g_of(g: Any, capacity: Floats) -> float | Floats:
    if callable(function := g):
        try:
            g = function(capacity.copy())
        except (TypeError, ValueError):
            # It was written for one number at a time.
            g = [function(value) for value in capacity.tolist()]
    return per_arm("the envelope's g", g)


def _calibration(given: Calibrated) -> dict[str, Any]:
    alphas: list[float] = []
    if not (isinstance(given.alpha, str) and given.alpha == "estimate"):
        alphas = np.atleast_1d(per_arm("the envelope's alpha", given.alpha)).tolist()
        if not alphas:
            raise ValueError("the envelope's alpha must hold at least one number")
    counts = {
        name: None if value is None else integer(f"the envelope's {name}", value, 1, MAX_SEEDS)
        for name, value in (("arms", given.arms), ("seeds", given.seeds))
    }
    inflation = number("the envelope's inflation", given.inflation)
    return {"alphas": alphas, "inflation": inflation, **counts}
