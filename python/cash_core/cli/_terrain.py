"""The demo's real task: a small network, in NumPy, that learns a map of heights from samples."""

from __future__ import annotations

import importlib.util
import itertools
from collections.abc import Iterator, Mapping
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from .._spec.spaces.ranges import Continuous, Integer
from .._spec.spaces.space import Space

EPOCHS = 27
SPACE = Space(
    {
        "lr": Continuous(1e-4, 1, log=True),
        "width": Integer(8, 64, log=True),
        "frequency": Continuous(0.3, 30, log=True),
        "decay": Continuous(1e-4, 1, log=True),
    }
)
DEFAULTS = {"lr": 0.001, "width": 32, "frequency": 1.0, "decay": 0.01}
_TRAIN, _VALID, _BATCH, _FEATURES = 2048, 1024, 128, 16


@cache
def _data() -> tuple[Any, Any]:
    """Places and their heights in metres, from the survey that Matplotlib ships."""
    spec: Any = importlib.util.find_spec("matplotlib")
    path = Path(spec.origin).parent / "mpl-data/sample_data/jacksboro_fault_dem.npz"
    with np.load(path) as file:
        heights = file["elevation"]
    places = np.random.default_rng(0).integers(heights.shape, size=(_TRAIN + _VALID, 2))
    return (places / heights.shape).astype(np.float32), heights[tuple(places.T)].astype(np.float32)


def errors(config: Mapping[str, Any], seed: int) -> Iterator[float]:
    """Trains with AdamW and a cosine schedule, and yields the validation error after each epoch."""
    (places, heights), rng, width = _data(), np.random.default_rng(seed), config["width"]
    waves = rng.normal(0, config["frequency"], (2, _FEATURES)).astype(np.float32)
    shapes = [(2 * _FEATURES, width), (width,)]
    weights = [rng.normal(0, own[0] ** -0.5, own).astype(np.float32) for own in shapes]
    means, squares = ([np.zeros_like(own) for own in weights] for _ in range(2))
    steps, last = itertools.count(1), EPOCHS * _TRAIN // _BATCH

    def epoch() -> float:
        x = np.hstack([np.sin(places @ waves), np.cos(places @ waves)])
        y = (heights - heights.mean()) / heights.std()
        for rows, step in zip(rng.permutation(_TRAIN).reshape(-1, _BATCH), steps, strict=False):
            hidden = np.maximum(x[rows] @ weights[0], 0)
            miss = (hidden @ weights[1] - y[rows]) / _BATCH
            slopes = x[rows].T @ (np.outer(miss, weights[1]) * (hidden > 0)), hidden.T @ miss
            rate = config["lr"] * float(1 + np.cos(np.pi * step / last)) / 2
            for own, slope, mean, square in zip(weights, slopes, means, squares, strict=True):
                mean += 0.1 * (slope - mean)
                square += 0.01 * (slope**2 - square)
                scale = (np.sqrt(square / (1 - 0.99**step)) + 1e-8) * (1 - 0.9**step)
                own -= rate * (mean / scale + config["decay"] * own)
        miss = np.maximum(x[_TRAIN:] @ weights[0], 0) @ weights[1] - y[_TRAIN:]
        return float(np.sqrt(np.mean(miss**2)) * heights.std())

    for _ in range(EPOCHS):
        yield epoch()
