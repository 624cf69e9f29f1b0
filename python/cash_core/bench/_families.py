"""The 11 families: synthetic sweeps of the usual settings, in which early rank misleads.

The forecast is trained on them, among much else. `_unseen_sweeps.py` has those that it never sees.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from .._spec.arguments import Floats
from ._unseen_sweeps import Made, Rng

_EPOCHS = np.array([1, 2, 3, 4, 7, 10, 17, 27, 43, 69, 100])
_T, _CHANCE = _EPOCHS.astype(float), 0.1


class _Arms:
    """Each has a size on 0..1, which the pool shows, and a standard normal `luck`, which it
    hides."""

    def __init__(self, count: int, rng: Rng) -> None:
        self.rng, self.size, self.luck = rng, rng.random((count, 1)), rng.normal(size=(count, 1))

    def setting(self, low: float = 0, high: float = 1) -> Floats:
        return self.rng.uniform(low, high, self.size.shape)

    def pool(self, **columns: Any) -> pl.DataFrame:
        return pl.DataFrame({k: v[:, 0] for k, v in ({"params": self.size} | columns).items()})

    def accuracies(self, means: Floats, noise: Any = 0.002, **columns: Any) -> Made:
        means += noise * self.rng.standard_normal(means.shape)
        return _EPOCHS, means.clip(0, 1, out=means), self.pool(**columns)


def _control(arms: _Arms) -> Made:
    """Power laws, on which large models lag."""
    limit = 0.8 + 0.08 * arms.size + 0.02 * arms.luck
    return arms.accuracies(limit - (0.1 + 0.3 * arms.size) / np.sqrt(_T))


def _learning_rates(arms: _Arms, one_model: bool = False, diverge: bool = False) -> Made:
    """The best rate, about 3e-4, starts slowly. Those over 1e-2 lead, and may `diverge` later."""
    exponent, size = arms.setting(-5, -1), 0.5 if one_model else arms.size
    limit = 0.88 + 0.04 * size + 0.01 * arms.luck - 0.04 * (exponent + 3.5).clip(0) ** 1.5
    means = _CHANCE - (limit - _CHANCE) * np.expm1(-(10 ** (0.8 * exponent + 1.6)) * _T)
    if diverge:
        means[(exponent > -2) & (100 ** arms.setting() < _T)] = _CHANCE
    shown = np.ones_like(arms.size) if one_model else arms.size
    return arms.accuracies(means, params=shown, lr=10**exponent)


def _warm_up(arms: _Arms) -> Made:
    """A long warm-up delays the start, and ends a little better."""
    epochs = arms.rng.choice([0, 1, 5, 10], arms.size.shape)
    ramp = np.minimum(_T, epochs)
    learnt = _T - ramp + ramp**2 / (2 * epochs.clip(1))
    limit = 0.85 + 0.04 * arms.size + 0.01 * arms.luck + 0.002 * epochs
    return arms.accuracies(_CHANCE + (limit - _CHANCE) * learnt / (learnt + 0.7), warm_up=epochs)


def _cosine(arms: _Arms) -> Made:
    """A high rate ends best, but scores low and noisily until its schedule has decayed."""
    peak = arms.setting()
    rate = peak * np.cos(np.pi * _T / 200) ** 2
    limit = 0.88 + 0.03 * arms.size + 0.008 * arms.luck + 0.03 * peak
    return arms.accuracies(limit - 0.12 * rate - 0.3 / _T**0.8, 0.002 + 0.01 * rate, lr=peak)


def _regularised(arms: _Arms) -> Made:
    """Strong regularisation lags, and weak regularisation overfits after 10 epochs."""
    strength = arms.setting()
    lost = (0.15 + 0.3 * strength) / _T**0.6 + 0.06 * (1 - strength) * np.log10(_T / 10).clip(0)
    return arms.accuracies(0.9 + 0.03 * arms.size + 0.008 * arms.luck - lost, strength=strength)


def _slow_kind(arms: _Arms, share: float) -> Made:
    """This share of the arms is of a kind that lags from the start, and ends 0.05 ahead."""
    slow = arms.rng.permutation(len(arms.size))[:, None] < max(1, round(share * len(arms.size)))
    curve = np.where(slow, 0.93 - 0.5 / _T**0.6, 0.85 - 0.2 / _T**0.8)
    return arms.accuracies(curve + 0.03 * arms.size + 0.005 * arms.luck, slow=slow)


def _late_take_off(arms: _Arms) -> Made:
    """Each stays at chance for up to 8 epochs, which says nothing of its end."""
    since = (_T - 2 ** arms.setting(-1, 3)).clip(0)
    gain = 0.75 + 0.05 * arms.size + 0.02 * arms.luck
    return arms.accuracies(_CHANCE + gain * since / (since + 1))


def _blow_up(arms: _Arms) -> Made:
    """Losses. A tenth of the arms lead at first, and then reach 1e3 to 1e30."""
    unstable = arms.setting() < 0.1
    lag = (1.5 + arms.size - unstable) / np.sqrt(_T)
    losses = 3.6 - 0.5 * arms.size + 0.15 * arms.luck + lag + arms.rng.normal(0, 0.005, lag.shape)
    blown = unstable & (10 ** arms.setting(0.5, 2) < _T)
    return _EPOCHS, np.where(blown, 10 ** arms.setting(3, 30), losses), arms.pool()


def _family(make: Callable[[_Arms], Made], **meta: Any) -> tuple[Any, dict[str, Any]]:
    return lambda n, rng: make(_Arms(n, rng)), {"direction": "maximize", "epsilon": 0.005} | meta


FAMILIES = {
    "control": _family(_control),
    "lr_sweep": _family(_learning_rates),
    "lr_sweep_one_model": _family(partial(_learning_rates, one_model=True)),
    "lr_all_hot_diverge": _family(partial(_learning_rates, diverge=True)),
    "warm_up": _family(_warm_up),
    "cosine": _family(_cosine),
    "regularised": _family(_regularised),
    "rare_family": _family(partial(_slow_kind, share=0.02)),
    "even_families": _family(partial(_slow_kind, share=0.5)),
    "late_take_off": _family(_late_take_off),
    "best_losses_blow_up": _family(_blow_up, direction="minimize", epsilon=0.02),
}
