"""Synthetic sweeps that the forecast was not trained on. Each tries to break it."""

from __future__ import annotations

from typing import Any

import numpy as np
import polars as pl

from .._spec.arguments import Floats, Integers

Rng = np.random.Generator
# The rungs, scores[arm, rung] and the pool.
Made = tuple[Integers, Floats, pl.DataFrame]

RUNGS = np.array([1, 2, 3, 5, 8, 13, 20, 32, 50, 80])
T = RUNGS.astype(float)


def _made(rng: Rng, scores: Floats, size: Floats, noise: float = 0.002, **columns: Any) -> Made:
    pool = pl.DataFrame({name: v.ravel() for name, v in {"params": size, **columns}.items()})
    return RUNGS, scores + noise * rng.standard_normal(scores.shape), pool


def _draw(n: int, rng: Rng) -> tuple[Floats, Floats, Floats]:
    return rng.random((n, 1)), rng.random((n, 1)), rng.standard_normal((n, 1))


def step_decay(n: int, rng: Rng) -> Made:
    """High rates sit on a plateau until the rate drops at epoch 40, and then end best."""
    size, rate, other = _draw(n, rng)
    final = 0.85 + 0.03 * size + 0.04 * rate + 0.006 * other
    return _made(rng, final - 0.12 * rate * (T < 40) - 0.25 / T, size, lr=10 ** (3 * rate - 4))


def boosting(n: int, rng: Rng) -> Made:
    """Few deep trees at a high rate lead early and overfit. The best rate has just converged."""
    size, rate, other = _draw(n, rng)
    done = T * 10 ** (2 * rate - 2) * (1 + 2 * size)
    scores = 0.9 + 0.008 * other + 0.02 * size - 0.4 * np.exp(-done) - 0.015 * np.log1p(done)
    return _made(rng, scores, size, lr=10 ** (2 * rate - 2))


def sigmoid_take_off(n: int, rng: Rng) -> Made:
    """Deep networks stay near chance for up to 15 epochs, and end best."""
    size, depth, other = _draw(n, rng)
    share = 1 / (1 + (15**depth / T) ** 3)
    final = 0.8 + 0.03 * size + 0.05 * depth + 0.01 * other
    return _made(rng, 0.1 + (final - 0.1) * share, size, depth=np.round(2 + 48 * depth))


def useless_columns(n: int, rng: Rng) -> Made:
    """One column among 200 says how slow an arm is."""
    size, slow, other = _draw(n, rng)
    scores = 0.85 + 0.02 * size + 0.04 * slow + 0.008 * other - (0.1 + 0.5 * slow) * T**-0.9
    useless: dict[str, Any] = {f"x{at}": rng.random(n) for at in range(200)}
    return _made(rng, scores, size, **useless, slow=slow)


def optimisers(n: int, rng: Rng) -> Made:
    """Each optimiser has its own best rate and pace. Only one has a momentum."""
    size, rate, other = _draw(n, rng)
    kind = rng.integers(4, size=(n, 1))
    best, pace, gain = np.array([[0.8, 0.3, 0.3, 0.5], [0.6, 0.2, 0.25, 0.3], [0.03, 0, 0.01, 0]])[
        :, kind
    ]
    scores = (
        0.88
        + gain
        + 0.02 * size
        + 0.005 * other
        - 0.5 * (rate - best) ** 2
        - pace * (T**-0.7 - T[-1] ** -0.7)
    )
    names = np.array(["sgd", "adam", "adamw", "rmsprop"])[kind]
    momentum = np.where(kind == 0, rng.random((n, 1)), np.nan)
    return _made(rng, scores, size, lr=10 ** (4 * rate - 5), optimiser=names, momentum=momentum)


def random_walk(n: int, rng: Rng) -> Made:
    """Scores drift with heavy tails, so early ones say little."""
    size, _, other = _draw(n, rng)
    steps = 0.001 * np.sqrt(np.diff(T, prepend=0)) * rng.standard_t(3, (n, len(T)))
    return _made(rng, 0.7 + 0.02 * size + 0.015 * other - 0.2 / T + steps.cumsum(axis=1), size)


def restarts(n: int, rng: Rng) -> Made:
    """A cosine schedule restarts at the arm's own period, so its scores swing until the end."""
    size, period, other = _draw(n, rng)
    epochs = np.array([5, 10, 20, 40, 80])[(5 * period).astype(int)]
    rate = 0.5 + 0.5 * np.cos(np.pi * ((T - 1) % epochs + 1) / epochs)
    scores = 0.85 + 0.03 * size + 0.02 * period + 0.008 * other - 0.08 * rate - 0.2 / T
    return _made(rng, scores, size, period=epochs)


def double_descent(n: int, rng: Rng) -> Made:
    """Large models get worse in the middle of training, and then end best."""
    size, decay, other = _draw(n, rng)
    hump = 0.06 * size**2 * np.exp(-(np.log(T / 15) ** 2))
    scores = 0.8 + 0.06 * size + 0.01 * decay + 0.008 * other - 0.15 / T - hump
    return _made(rng, scores, size, decay=decay)


def ridge(n: int, rng: Rng) -> Made:
    """Only the ratio of rate to batch size matters, and large batches start slowly."""
    size, rate, other = _draw(n, rng)
    batch = rng.random((n, 1))
    final = 0.9 + 0.01 * size + 0.02 * batch + 0.004 * other - 0.4 * (rate - batch) ** 2
    scores = final - (0.05 + 0.4 * batch) * np.exp(-T / (2 + 10 * batch))
    return _made(rng, scores, size, lr=10 ** (3 * rate - 4), batch=np.round(2 ** (4 + 6 * batch)))


def augmentation(n: int, rng: Rng) -> Made:
    """Strong augmentation lags for most of the run. Without it, large models overfit."""
    size, strength, other = _draw(n, rng)
    overfit = 0.04 * size * (1 - strength) * T / 80
    scores = 0.84 + 0.05 * size + 0.007 * other - (0.1 + 0.25 * strength) * T**-0.6 - overfit
    return _made(rng, scores + 0.03 * strength, size, strength=strength)


def noisy_validation(n: int, rng: Rng) -> Made:
    """A small validation set: each epoch's score is off by twice epsilon."""
    size, _, other = _draw(n, rng)
    return _made(rng, 0.8 + 0.05 * size + 0.015 * other - 0.2 / T, size, noise=0.01)


SWEEPS = {
    family: {"direction": "maximize", "epsilon": 0.005}
    for family in (
        *(step_decay, boosting, sigmoid_take_off, useless_columns, optimisers, random_walk),
        *(restarts, double_descent, ridge, augmentation, noisy_validation),
    )
}
