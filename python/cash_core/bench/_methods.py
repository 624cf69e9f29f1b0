"""Methods by name. `halving:eta=2,start=0.1` is a method with options."""

from __future__ import annotations

import inspect
import json
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from .._eliminator import Eliminator
from .._spec.envelopes import Calibrated, Envelope, Heuristic, Learned, PowerLaw
from .._spec.rounds import Rounds
from . import _baselines, _peers
from ._meter import Meter
from ._tasks import Task

# A heuristic envelope gives the largest arm this g, in the unit of accuracy.
_HEURISTIC_SCALE = 0.5


class NotApplicableError(ValueError):
    """The task lacks what this method needs."""


def _signals(task: Task, capacity: str, seed: int) -> dict[str, Any]:
    own = task.signals["capacity"]
    if capacity == "mix" and len(task.signals) > 1:
        return task.signals
    others = {
        "own": own,
        "none": 0 * own + 1,
        "shuffled": np.random.default_rng(seed).permutation(own),
    }
    if capacity not in (*others, "flops", "depth", "mix"):
        raise ValueError(f"capacity must be own, flops, depth, mix, shuffled or none: {capacity!r}")
    if capacity not in (signals := task.signals | others):
        raise NotApplicableError(f"it has no signal {capacity!r}")
    return {"capacity": signals[capacity]}


def _envelope(task: Task, name: str, alpha: Any, blind: bool) -> Envelope:
    alpha = task.alpha if alpha is None else alpha
    envelopes: dict[str, Envelope] = {
        "learned": Learned(),
        "true": PowerLaw(task.g.max() if blind else task.g, alpha),
        "calibrated": Calibrated([0.25, 0.5, 1.0] if alpha == "grid" else alpha),
        "heuristic": Heuristic(_HEURISTIC_SCALE, alpha),
    }
    if name not in envelopes:
        raise ValueError(f"envelope must be one of {list(envelopes)}, got {name!r}")
    return envelopes[name]


def cash(
    meter: Meter,
    seed: int,
    envelope: str = "learned",
    alpha: float | str | None = None,
    capacity: str = "own",
    columns: bool = True,
    only: str | None = None,
    rounds: float | None = None,
    resume: bool = True,
    shared_seeds: bool = False,
    delta: float = 0.05,
) -> None:
    """cash-core, through ask and tell. `only` keeps the "first" or the "top" rung alone. `rounds`
    turns to CASH rounds, whose seeds then grow by that factor a round. It reads a table's `columns`
    unless it is given another `capacity`."""
    task = meter.task
    if only not in (None, "first", "top"):
        raise ValueError(f"only must be first or top, got {only!r}")
    points = np.array({"first": task.rungs[:1], "top": task.rungs[-1:]}.get(only or "", task.rungs))
    pool = pl.DataFrame(_signals(task, capacity, seed))
    names: list[str] | None = pool.columns
    if columns and capacity == "own" and task.columns is not None:
        pool, names = task.columns, ["params"] if "params" in task.columns else None
    meter.resume &= resume
    schedule = Rounds(seeds=lambda r: int(min((rounds or 1) ** (r - 1), 2**24)))
    search = Eliminator(
        pool,
        capacity=names,
        fidelities=[task.grid[point] for point in points],
        epsilon=task.epsilon,
        direction="maximize",
        delta=delta,
        sigma=task.sigma,
        shared_seeds=shared_seeds,
        # With one rung there is no bias, and every arm is tried.
        envelope=PowerLaw(0, 1) if only else _envelope(task, envelope, alpha, capacity == "none"),
        policy="best_first" if rounds is None else schedule,
        unit_cost=task.unit_cost,
        resume=meter.resume,
        seed=seed,
    )
    if shared_seeds and task.shared_scores is not None:
        meter.scores = task.shared_scores
    batch = 8 if len(task) < 10_000 else 256
    while not search.done:
        jobs = search.ask(batch)
        search.tell(jobs, meter.train(jobs.arm, points[jobs.rung], jobs.seed))
        meter.hold(search._search.engine.best())
    meter.certified = search.result().certified


METHODS: dict[str, Callable[..., None]] = {
    "cash": cash,
    "rounds": partial(cash, envelope="true", rounds=2),
    "low_rung": partial(cash, only="first"),
    "top_rung": partial(cash, only="top"),
    "one_envelope": partial(cash, capacity="none"),
    "halving": _baselines.halving,
    "asha": _baselines.asha,
    "hyperband": _baselines.hyperband,
    "top_few": _baselines.top_few,
    "random": _baselines.random_search,
    "clairvoyant": _baselines.clairvoyant,
    "optuna_halving": _peers.optuna_halving,
    "optuna_hyperband": _peers.optuna_hyperband,
    "syne_tune_asha": _peers.syne_tune_asha,
}


def read_method(text: str) -> Callable[[Meter, int], None]:
    name, _, listed = text.partition(":")
    if name not in METHODS:
        raise ValueError(f"a method must be one of {', '.join(METHODS)}; got {name!r}")
    known = list(inspect.signature(METHODS[name]).parameters)[2:]
    options = {}
    for key, _, value in (option.partition("=") for option in listed.split(",") if option):
        if key not in known or not value:
            raise ValueError(f"{name} takes NAME=VALUE with the names {known}, got {key!r}")
        # "true" also names an envelope.
        plain = value[0].isdigit() or (key != "envelope" and value in ("true", "false"))
        options[key] = json.loads(value) if plain else value
    return partial(METHODS[name], **options)
