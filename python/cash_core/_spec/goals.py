"""What is asked for beyond the one best arm: several, a front, or limits on other metrics."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._engine import MAX_ARMS
from .arguments import floats, integer, number
from .pool import Pool


@dataclass(frozen=True)
class Measured:
    """A metric that jobs measure with noise, such as latency. It must not depend on the fidelity.

    Args:
        sigma: The sub-Gaussian scale of one reading.
        tolerance: How far an answer may truly be above its limit, or above an arm that it stands
            for on a front. No number of readings places an arm that lies just on a line.

    >>> Measured(sigma=0.2, tolerance=0.5)
    Measured(sigma=0.2, tolerance=0.5)
    """

    sigma: float
    tolerance: float


def _names(argument: str, given: Any) -> list[str]:
    names = [given] if isinstance(given, str) else given
    if not isinstance(names, Sequence | Mapping) or not all(isinstance(n, str) for n in names):
        raise TypeError(f"{argument} must hold the names of columns or metrics, got {given!r}")
    if not names:
        raise ValueError(f"{argument} is empty: it needs at least one name")
    return list(names)


def _mapping(argument: str, given: Any, example: str) -> Mapping[str, Any]:
    if not isinstance(given, Mapping | None):
        raise TypeError(f"{argument} must be like {{'latency_ms': {example}}}, got {given!r}")
    return {name: given[name] for name in _names(argument, given)} if given else {}


def read_goal(pool: Pool, given: Mapping[str, Any]) -> dict[str, Any]:
    """The fields of `Settings` that state the question."""
    asked = [name for name in ("top_k", "pareto", "smallest") if given[name] is not None]
    if len(asked) > 1:
        raise ValueError(f"{asked[0]} and {asked[1]} are different questions: ask one of them")
    question = {"pareto": "front", "smallest": "smallest"}.get("".join(asked), "top")
    compared = [] if question == "top" else _names(asked[0], given[asked[0]])
    if question == "smallest" and len(compared) > 1:
        raise ValueError(f"smallest must be one name, got {compared}")
    limits = _mapping("constraints", given["constraints"], "5.0")
    noise = _mapping("metrics", given["metrics"], "Measured(0.2, 0.5)")
    for name in noise.keys() - {*compared, *limits}:
        raise ValueError(f"metrics describes {name!r}, which no constraint or question names")
    metrics, columns = [], []
    for name in dict.fromkeys([*compared, *limits]):
        known = name not in noise and name in pool.names()
        columns += [pool.column("the metric", name)] if known else []
        metrics.append(
            {
                "name": name,
                "measured": None if known else _noise(name, noise.get(name, Measured(0, 0))),
                "limit": number(f"the limit on {name}", limits[name]) if name in limits else None,
                "compared": name in compared,
            }
        )
    prior = given["prior"]
    if prior is not None:
        prior = pool.column("prior", prior) if isinstance(prior, str) else floats("prior", prior)
    return {
        "question": question,
        "top_k": 1 if given["top_k"] is None else integer("top_k", given["top_k"], 1, MAX_ARMS),
        "metrics": metrics or None,
        "metric_values": np.concatenate(columns) if columns else None,
        "prior": None if prior is None else prior.copy(),
    }


def _noise(name: str, given: Any) -> list[float]:
    if not isinstance(given, Measured):
        raise TypeError(f"metrics[{name!r}] must be Measured(sigma, tolerance), got {given!r}")
    sigma = number(f"the sigma of {name}", given.sigma)
    return [sigma, number(f"the tolerance of {name}", given.tolerance)]


def named_columns(given: Mapping[str, Any]) -> list[str]:
    """The names in these arguments of `Eliminator` that may be columns of the pool."""
    stated = [given.get(name) for name in ("pareto", "smallest", "constraints", "prior")]
    return [
        name
        for names in stated
        if isinstance(names, str | list | tuple | Mapping)
        for name in ([names] if isinstance(names, str) else names)
        if isinstance(name, str) and name not in (given.get("metrics") or {})
    ]
