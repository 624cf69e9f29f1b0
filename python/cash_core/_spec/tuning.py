"""The engine's tuned constants, varied by benchmarks. `config/tuning.rs` explains them."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

_CHANGES: ContextVar[Mapping[str, Any]] = ContextVar("tuning")


def current() -> Mapping[str, Any]:
    return _CHANGES.get({})


def numbers(changes: Mapping[str, Any] | None = None) -> list[tuple[str, float]]:
    """As the engine takes them."""
    return [
        own for own in (current() if changes is None else changes).items() if own[0] != "weights"
    ]


@contextmanager
def tuned(changes: Mapping[str, Any]) -> Iterator[None]:
    """Searches made in this block have these constants, such as {"pace.growth": 1.1}.
    Under "weights" it may hold those of the forecast's two heads, one after the other."""
    token = _CHANGES.set(dict(changes))
    try:
        yield
    finally:
        _CHANGES.reset(token)
