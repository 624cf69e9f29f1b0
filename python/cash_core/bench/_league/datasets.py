"""Small data sets that installed packages ship, each split into training and validation rows."""

from __future__ import annotations

from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn import datasets

Array = NDArray[Any]


class Split(NamedTuple):
    x: Array
    y: Array
    valid_x: Array
    valid_y: Array


def _split(x: Array, y: Array, train: int, valid: int) -> Split:
    rows = np.random.default_rng(0).permutation(len(x))
    first, second = rows[:train], rows[train : train + valid]
    return Split(x[first], y[first], x[second], y[second])


def _standard(values: Array) -> Array:
    return np.asarray((values - values.mean(0)) / (values.std(0) + 1e-6), np.float32)


@cache
def digits(mislabelled: float = 0.0) -> Split:
    x, y = datasets.load_digits(return_X_y=True)
    split, rng = _split((x / 16).astype(np.float32), y, 900, 897), np.random.default_rng(1)
    wrong = rng.random(len(split.y)) < mislabelled
    return split._replace(y=np.where(wrong, rng.integers(10, size=len(wrong)), split.y))


@cache
def cancer() -> Split:
    x, y = datasets.load_breast_cancer(return_X_y=True)
    return _split(_standard(x), y, 300, 269)


@cache
def doctor_visits() -> Split:
    """The RAND health insurance experiment."""
    from statsmodels.datasets import randhie

    data = randhie.load_pandas()
    return _split(_standard(data.exog.to_numpy()), data.endog.to_numpy(), 9000, 6000)


@cache
def affairs() -> Split:
    """Fair's survey of 1978."""
    from statsmodels.datasets import fair

    data = fair.load_pandas()
    return _split(_standard(data.exog.to_numpy()), data.endog.to_numpy() > 0, 1500, 3000)


def _by_position(image: Array, train: int) -> Split:
    places = np.indices(image.shape[:2]).reshape(2, -1).T
    return _split(_standard(places), _standard(image.reshape(len(places), -1)), train, 3000)


@cache
def terrain() -> Split:
    """Heights around the Jacksboro fault, by position."""
    from matplotlib.cbook import get_sample_data

    sample: Any = get_sample_data("jacksboro_fault_dem.npz")
    return _by_position(sample["elevation"], 6000)


@cache
def photograph() -> Split:
    """Colours, by position."""
    return _by_position(datasets.load_sample_image("flower.jpg")[::4, ::4], 2000)


@cache
def patches() -> Split:
    """Grey squares of 6 pixels from two photographs, each less its mean, and which it is from."""
    from sklearn.feature_extraction.image import extract_patches_2d

    greys = [image.mean(2) / 64 for image in datasets.load_sample_images().images]
    x = np.vstack([extract_patches_2d(g, (6, 6), max_patches=3000, random_state=0) for g in greys])
    x = x.reshape(len(x), -1).astype(np.float32)
    return _split(x - x.mean(1, keepdims=True), np.arange(len(x)) // 3000, 3000, 3000)


@cache
def text(context: int) -> Split:
    """Each letter of Python's own help, after those before it. There are 64 kinds."""
    from pydoc_data.topics import topics

    words = " ".join(" ".join(topics[name] for name in sorted(topics)).upper().split())
    codes = (np.frombuffer(words.encode("ascii", "ignore"), np.uint8).astype(np.int64) - 32) % 64
    windows = np.lib.stride_tricks.sliding_window_view(codes, context + 1)
    return _split(windows[:, :-1], windows[:, -1], 40_000, 1500)
