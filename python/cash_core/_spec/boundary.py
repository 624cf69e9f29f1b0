"""Settings as the engine takes them.

A plain field crosses as it is, under its name. Each choice crosses as a dict with a "kind".
"""

from __future__ import annotations

from typing import Any

import numpy as np

from .._engine import SAMPLE_SHARE
from . import tuning
from .settings import Settings
from .summary import sampling_radii


def _envelope(settings: Settings) -> dict[str, Any]:
    law = {"g": settings.g, "alpha": settings.alpha, "guessed": settings.guessed}
    fields = {"given": law, "calibrated": settings.calibration, "learned": None}[settings.basis]
    return {"kind": settings.basis} | (fields or {})


def _unit_cost(settings: Settings) -> dict[str, Any]:
    if settings.unit_cost is not None:
        return {"kind": "known", "values": settings.unit_cost}
    return {"kind": "measured" if settings.measured else "unstated"}


def _metrics(settings: Settings) -> list[dict[str, Any]]:
    known = settings.known_metrics()

    def source(name: str, noise: list[float] | None) -> dict[str, Any]:
        if noise is None:
            return {"kind": "known", "values": known[name]}
        return {"kind": "measured", "sigma": noise[0], "tolerance": noise[1]}

    return [m | {"source": source(m["name"], m["measured"])} for m in settings.metrics or ()]


def _earlier(settings: Settings) -> list[dict[str, Any]]:
    return [
        curve | {"features": list(map(curve.get("features", {}).get, settings.feature_names))}
        for curve in settings.earlier or ()
    ]


def _domain(settings: Settings) -> tuple[Any, ...] | None:
    if not settings.axes or settings.points is None:
        return None
    points = settings.points[: len(settings.capacity) * len(settings.axes)]
    return settings.axes, np.require(points, requirements=["C", "A"]), settings.spends_budget


def _progress(settings: Settings) -> list[float]:
    """One over each rung's bias, where that is not a power of its fidelity."""
    if settings.bounds is None:
        return (settings.vectors or {}).get("progress", [])  # type: ignore[no-any-return]
    # Only the arms of a true answer need their bounds to hold.
    covered = settings.top_k if settings.question == "top" else len(settings.capacity)
    chance = settings.delta * (1 - SAMPLE_SHARE * (settings.within_top is not None)) / covered
    return [*(1 / sampling_radii(settings.fidelities, chance)[:-1]), np.inf]


def setup_of(settings: Settings) -> dict[str, Any]:
    names, vectors, signals = settings.signal_names or (), settings.vectors or {}, settings.signals
    return vars(settings) | {
        "signals": [] if signals is None else np.split(signals, len(names)),
        "hints": [] if settings.hints is None else np.split(settings.hints, 2),
        "sampled": settings.of_space == "sample",
        "domain": _domain(settings),
        "progress": _progress(settings),
        "resumes": vectors.get("resumes", []),
        "question": {"kind": settings.question, "k": settings.top_k},
        "metrics": _metrics(settings),
        "sigma": {
            "kind": "estimate" if settings.sigma is None else "known",
            "values": settings.sigma,
        },
        "envelope": _envelope(settings),
        "earlier": _earlier(settings),
        "features": [(values, choices) for _, choices, values in settings.feature_columns()],
        "policy": {"kind": "rounds" if settings.rounds else "best_first"} | (settings.rounds or {}),
        "unit_cost": _unit_cost(settings),
        "tuning": tuning.numbers(settings.tuning),
        "weights": settings.tuning.get("weights"),
    }
