"""A search's arguments, in the one form that a journal stores."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sized
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from .._engine import MAX_RUNGS, MAX_SEEDS
from . import tuning
from .arguments import (
    Floats,
    Guessed,
    check_direction,
    flag,
    floats,
    integer,
    number,
    per_arm,
    vector,
)
from .envelopes import Calibrated, read_envelope
from .errors import EITHER_DIRECTION, NeedsArgumentError
from .features import feature_names, read_features
from .fitted import FittedEnvelope
from .goals import read_goal
from .ladder import FACTOR, RANGE, ladder
from .pool import Pool
from .rounds import read_policy
from .rungs import Rungs, read_rungs
from .summary import KINDS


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
    unit_cost: float | Floats | None
    measured: bool
    budget: float | None
    max_seeds: int | None
    minimize: bool
    resume: bool
    seed: int
    # A journal that lacks one of the fields below opens with its default.
    g: float | Floats | None = None  # None: a fitted envelope
    alpha: float = 0.0
    guessed: bool = False
    calibration: dict[str, Any] | None = None
    earlier: list[dict[str, Any]] | None = None  # the curves of a saved envelope
    signals: Floats | None = None  # the columns of a mix, end to end
    signal_names: list[str] | None = None
    target: float | None = None
    rounds: dict[str, list[float]] | None = None
    vectors: dict[str, Any] | None = None
    question: str = "top"  # or "front", or "smallest"
    top_k: int = 1
    metrics: list[dict[str, Any]] | None = None
    metric_values: Floats | None = None  # the columns of the known metrics, end to end
    prior: Floats | None = None
    named_features: list[str] | None = None  # the argument
    feature_kinds: list[list[Any]] | None = None  # each one's name, and whether it holds choices
    features: list[Floats] | None = None  # their columns, which may be the pool's own memory
    within_top: float | None = None
    # If not, the direction holds only for as long as training makes the scores better.
    direction_stated: bool = True
    # Of a space: whether the pool is a uniform "sample" of it, or the "whole".
    of_space: str | None = None
    # Of a sample: the surrogate's axes, and each arm's coordinates in turn. Those of arms that a
    # journal has yet to add may follow.
    axes: list[dict[str, Any]] | None = None
    points: Floats | None = None
    spends_budget: bool = False
    # The fits of earlier sweeps, and their two predictions for each arm, end to end.
    like: list[dict[str, Any]] | None = None
    hints: Floats | None = None
    summary: str = "last"
    # The least and the greatest score of an example, if the envelope rests on those.
    bounds: list[float] | None = None
    # Of a space, for each feature with an order: the values up to which, and from which, it lies at
    # an edge of its range.
    edges: dict[str, list[float]] | None = None
    # After an edit: the arms of a space that keep their numbers from before, and those of them that
    # lie outside it; and each tried arm with its first random seed.
    carried: list[int] | None = None
    retired: list[int] | None = None
    kept_seeds: list[list[int]] | None = None
    # Whether the rungs were chosen from one number. It is not stored.
    laid_out: bool = False
    # The engine's constants that a benchmark varies. They are not stored.
    tuning: Mapping[str, Any] = field(default_factory=tuning.current)

    @cached_property
    def measured_metrics(self) -> list[str]:
        return [metric["name"] for metric in self.metrics or () if metric["measured"]]

    def known_metrics(self) -> dict[str, Floats]:
        names = [metric["name"] for metric in self.metrics or () if not metric["measured"]]
        columns = [] if self.metric_values is None else np.split(self.metric_values, len(names))
        return dict(zip(names, columns, strict=True))

    def feature_columns(self) -> list[tuple[str, bool, Floats]]:
        """Each one's name, whether it holds choices, and its values."""
        kinds, columns = self.feature_kinds or [], self.features or []
        return [(name, choices, own) for (name, choices), own in zip(kinds, columns, strict=True)]

    @property
    def feature_names(self) -> list[str]:
        return [name for name, _ in self.feature_kinds or ()]

    @property
    def direction(self) -> str:
        return "minimize" if self.minimize else "maximize"

    @property
    def noisy(self) -> bool:
        return self.sigma is None or any(self.sigma)

    @property
    def basis(self) -> str:
        if self.g is not None:
            return "given"
        return "learned" if self.calibration is None else "calibrated"

    def check_budget(self) -> None:
        """Refuses one that could finish no arm, as when it was meant to count trainings."""
        least = float(np.min(1 if self.unit_cost is None else self.unit_cost)) * self.fidelities[-1]
        if self.budget is not None and self.budget < least and not self.measured:
            raise ValueError(
                f"the budget, {self.budget:g}, is less than one full training, {least:g}. It "
                f"counts cost: for {self.budget:g} trainings, pass {self.budget * least:g}"
            )

    def fitted(self, fit: dict[str, Any]) -> FittedEnvelope:
        """The envelope that the engine has fitted under these settings."""
        return FittedEnvelope(
            self.basis,
            self.fidelities,
            self.direction,
            dict(zip(self.signal_names or ["capacity"], fit["weights"], strict=True)),
            fit["alpha"],
            [list(cell) for cell in fit["reach"]],
            [
                c | {"features": dict(zip(self.feature_names, c["features"], strict=True))}
                for c in fit["curves"]
            ],
            self.calibration and self.calibration | {"alphas": [fit["alpha"]]},
        )


def read_settings(pool: Pool, given: dict[str, Any]) -> Settings:
    """Reads the keyword arguments of `Eliminator`."""
    rungs, vectors = given["fidelities"], None
    if isinstance(rungs, Rungs):
        rungs, vectors = read_rungs(rungs)
    # One sigma in a list is for one rung.
    laid_out = np.isscalar(rungs) and np.shape(given["sigma"]) != (1,)
    fidelities = _rungs_up_to(rungs) if laid_out else _fidelities(rungs)
    direction, unit_cost = given["direction"], given["unit_cost"]
    check_direction(direction)
    measured = isinstance(unit_cost, str) and unit_cost == "measured"
    if isinstance(unit_cost, str):
        unit_cost = None if measured else pool.column("unit_cost", unit_cost)
    budget, max_seeds = given["budget"], given["max_seeds"]
    if max_seeds is not None:
        max_seeds = min(integer("max_seeds", max_seeds, 1), MAX_SEEDS)
    envelope, rounds = given["envelope"], read_policy(given["policy"])
    target = None if given["target"] is None else number("target", given["target"])
    target = None if [target] == fidelities[-1:] else target
    if vectors is not None and target not in (None, np.inf):
        raise ValueError(f"with Rungs, target can only be math.inf, got {target}")
    monotone_from = _monotone_from(given["monotone"])
    if rounds is not None and monotone_from is None:
        monotone_from = 0.0
    if envelope is None and (rounds is not None or target is not None):
        envelope = Calibrated()
    if (
        pool.table is not None
        and not pool.capacity_names
        and callable(getattr(envelope, "g", None))
    ):
        raise ValueError(
            "the envelope's g is a function of capacity, so capacity must name a column "
            f"of the pool: one of {pool.names()}"
        )
    within_top = given["within_top"]
    settings = Settings(
        **read_envelope(envelope, pool.capacity),
        **read_goal(pool, given),
        vectors=vectors,
        summary=given["summary"],
        laid_out=laid_out,
        within_top=None if within_top is None else number("within_top", within_top),
        signals=None if pool.mix is None else np.concatenate(list(pool.mix.values())),
        signal_names=None if pool.mix is None else list(pool.mix),
        target=target,
        rounds=rounds,
        capacity=pool.capacity,
        fidelities=fidelities,
        whole_fidelities=all(isinstance(fidelity, int) for fidelity in fidelities),
        epsilon=0.0 if given["epsilon"] is None else number("epsilon", given["epsilon"]),
        delta=number("delta", given["delta"]),
        sigma=_sigma(given["sigma"], len(fidelities)),
        monotone_from=monotone_from,
        shared_seeds=flag("shared_seeds", given["shared_seeds"]),
        unit_cost=None if unit_cost is None else per_arm("unit_cost", unit_cost),
        measured=measured,
        budget=None if budget is None else number("budget", budget),
        max_seeds=max_seeds,
        minimize=direction == "minimize",
        direction_stated=direction is not None
        and (given["summary"] != "last" or not isinstance(direction, Guessed)),
        resume=flag("resume", given["resume"])
        and (not vectors or bool(np.any(vectors["resumes"]))),
        seed=integer("seed", given["seed"], 0, 2**64 - 1),
    )
    _check_summary(settings)
    if isinstance(envelope, FittedEnvelope):
        _check_fitted(envelope, settings)
    if pool.mix is not None and settings.g is not None:
        raise ValueError("capacity names several columns, and only a fitted envelope can mix them")
    if settings.summary != "last" and direction is None:
        raise NeedsArgumentError(
            f"with summary={settings.summary!r} the curves cannot show what is better: pass ",
            *EITHER_DIRECTION,
        )
    named = feature_names(given["features"])
    if named and settings.basis != "learned":
        raise ValueError(
            f"features are read by the learned envelope, and this one is {settings.basis}"
        )
    return (
        replace(settings, **read_features(pool, named)) if settings.basis == "learned" else settings
    )


def _check_summary(settings: Settings) -> None:
    kind = settings.summary
    if kind not in KINDS:
        raise ValueError(f"summary must be 'last', 'best' or 'mean', got {kind!r}")
    if kind != "last" and (settings.vectors or settings.target is not None):
        raise ValueError(f"summary={kind!r} goes with plain fidelities, and no target")
    if kind == "mean" and not settings.whole_fidelities:
        raise ValueError("with summary='mean', fidelities count folds or examples, in integers")
    if kind == "mean" and (settings.monotone_from is not None or not settings.resume):
        raise ValueError("a mean over examples is not monotone, and can always resume")
    if settings.bounds and (kind != "mean" or settings.noisy or settings.measured_metrics):
        raise ValueError("Bounded needs summary='mean', no sigma and no measured metrics")


def _check_fitted(envelope: FittedEnvelope, settings: Settings) -> None:
    """Refuses a search that its curves say nothing about."""
    for name, fitted, wanted in (
        ("fidelities", envelope.fidelities, settings.fidelities),
        ("direction", envelope.direction, settings.direction),
        ("capacity columns", list(envelope.weights), settings.signal_names or ["capacity"]),
    ):
        if fitted != wanted:
            raise ValueError(f"envelope was fitted with the {name} {fitted}, not {wanted}")


def _rungs_up_to(last: Any) -> list[float]:
    if not 1 < number("fidelities", last) < math.inf:
        return _fidelities(last)
    first = max(1, last / RANGE)
    whole = last == int(last)
    return ladder(math.ceil(first), int(last), FACTOR) if whole else ladder(first, last, FACTOR)


def _fidelities(given: Any) -> list[float]:
    if isinstance(given, Sized) and getattr(given, "ndim", None) != 0 and len(given) > MAX_RUNGS:
        raise ValueError(f"fidelities has {len(given)} rungs; the limit is {MAX_RUNGS}")
    array = vector("fidelities", given)
    values = floats("fidelities", array)
    whole = array.dtype.kind in "iu" and bool(np.all(values < 2**53))
    return list((array if whole else values).tolist())


def _sigma(given: Any, rungs: int) -> list[float] | None:
    if given is None:
        return [0.0] * rungs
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
