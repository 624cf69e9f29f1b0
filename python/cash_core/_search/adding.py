"""Reads and checks the arms that join a search later."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from .._engine import MAX_ARMS, Engine
from .._spec.batches import Batch
from .._spec.boundary import setup_of
from .._spec.envelopes import Heuristic, PowerLaw
from .._spec.features import features_like
from .._spec.pool import Pool
from .._spec.settings import Settings, read_settings
from . import earlier_fits

# The fields of `Settings` with a value for each arm, or several such columns end to end.
_PER_ARM = ("capacity", "signals", "g", "unit_cost", "metric_values", "prior")


def read_batch(pool: Any, first: Settings, given: dict[str, Any], own: dict[str, Any]) -> Batch:
    """Reads new arms as the `first` pool was read: with the arguments `given` then, but for the
    per-arm values of their `own`."""
    arms = pool if isinstance(pool, Pool) else Pool(pool, given["capacity"])
    envelope = given["envelope"]
    stated: dict[str, Any] = {name: given[name] for name in ("unit_cost", "prior")} | {
        "g": getattr(envelope, "g", None)
    }
    for name, value in own.items():
        if value is None and np.ndim(stated[name]):
            raise ValueError(
                f"{name} was given for each arm, so add needs {name}= for the new ones"
            )
        if value is not None and getattr(first, name) is None:
            raise ValueError(f"add was given {name}, but the search was made without")
    given = given | {name: value for name, value in own.items() if value is not None}
    if isinstance(envelope, Heuristic) and own["g"] is None:
        given["g"] = envelope.scale * arms.capacity / first.capacity.max()
    if "g" in given:
        given["envelope"] = PowerLaw(given["g"], first.alpha)
    settings = read_settings(arms, given | {"features": []})
    for name in first.known_metrics().keys() ^ settings.known_metrics().keys():
        raise ValueError(f"{name!r} must be a column of both the pool and the new arms, or neither")
    columns = {name: getattr(settings, name) for name in _PER_ARM}
    if first.feature_kinds:
        columns["features"] = features_like(arms, first.feature_kinds, bool(first.named_features))
    if first.like:
        cells = earlier_fits.columns_of(arms, first.of_space is not None)
        columns["hints"] = earlier_fits.predict(first.like, cells, len(arms))
    return Batch(
        {
            name: np.full(len(arms), value) if isinstance(value, float) else value
            for name, value in columns.items()
            if value is not None
        },
        arms.table,
    )


def batch_of(arms: Pool, first: Settings, given: dict[str, Any]) -> Batch:
    return read_batch(arms, first, given, dict.fromkeys(("g", "unit_cost", "prior")))


def check(first: Settings, batch: Batch, size: int) -> None:
    """Raises what the engine would, if this batch joined a pool of this size."""
    if first.rounds is not None:
        raise ValueError("policy 'rounds' needs a fixed pool")
    if first.bounds is not None:
        raise ValueError(
            "the proof for Bounded needs a pool that is fixed before any score is seen"
        )
    if size + len(batch.pool) > MAX_ARMS:
        raise ValueError(f"pool has {size + len(batch.pool)} arms; the limit is {MAX_ARMS}")
    columns: dict[str, Any] = {
        **batch.columns,
        **dict.fromkeys(("earlier", "features", "feature_kinds", "axes")),
    }
    Engine(setup_of(replace(first, **columns)))
