"""Turns what users pass into the plain types that the engine takes, or says why it cannot."""

from __future__ import annotations

import numbers
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]


def number(name: str, value: Any) -> float:
    if isinstance(value, np.ndarray) and value.ndim == 0:
        value = value.item()
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise TypeError(f"{name} must be a number, got {value!r}")
    return float(value)


def integer(name: str, value: Any, least: int, most: int | None = None) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise TypeError(f"{name} must be an integer, got {value!r}")
    whole = int(value)
    if whole < least:
        raise ValueError(f"{name} must be at least {least}, got {whole}")
    if most is not None and whole > most:
        raise ValueError(f"{name} must be at most {most}, got {whole}")
    return whole


def flag(name: str, value: Any) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise TypeError(f"{name} must be True or False, got {value!r}")
    return bool(value)


def vector(name: str, values: Any) -> NDArray[Any]:
    """A 1-D array of any dtype. One value counts as an array of one."""
    if isinstance(values, Iterator):
        values = list(values)
    if isinstance(values, np.ma.MaskedArray):
        values = values.tolist()
    try:
        array = np.asarray(values)
    except (ValueError, TypeError, RuntimeError):
        # Ragged lists and GPU tensors land here. Each item is then judged by itself.
        items = list(values) if getattr(values, "ndim", 1) else [values]
        array = np.fromiter(items, dtype=object, count=len(items))
    if array.dtype.kind in "US" and array.ndim == 1:
        # One string turns a whole list into text, and would hide which item is to blame.
        array = np.array(list(values), dtype=object)
    if array.ndim > 1:
        raise ValueError(f"{name} must have one dimension, got the shape {array.shape}")
    return array if array.ndim else array.reshape(1)


def floats(name: str, values: Any) -> Floats:
    """A contiguous float64 vector, without a copy where it is one already. None becomes NaN."""
    array = vector(name, values)
    if array.dtype.kind in "fiub":
        return np.require(array, np.float64, ["C", "A"]) if _unusual(array) else array
    return np.array([_float(name, value, at) for at, value in enumerate(array.tolist())], float)


def _unusual(array: NDArray[Any]) -> bool:
    return array.dtype != np.float64 or not (array.flags.c_contiguous and array.flags.aligned)


def _float(name: str, value: Any, at: int) -> float:
    if value is None or type(value).__name__ == "NAType":
        return np.nan
    if not isinstance(value, str | bytes | complex):
        try:
            return float(value)
        except (TypeError, ValueError, OverflowError, RuntimeError):
            pass
    raise TypeError(f"{name} must hold numbers, got {value!r} at position {at}")


def per_arm(name: str, values: Any) -> float | Floats:
    """One number for the whole pool, or a vector."""
    if isinstance(values, str) or not hasattr(values, "__iter__") or not getattr(values, "ndim", 1):
        return number(name, values)
    return floats(name, values)


def indices(name: str, values: Any) -> Integers:
    array = vector(name, list(values) if isinstance(values, set | frozenset) else values)
    if array.size and array.dtype.kind not in "iu":
        raise TypeError(f"{name} must hold integers, got {array.tolist()[0]!r}")
    return array.astype(np.int64)


class Guessed(str):
    """A direction that was read from a score's name. The curves may yet refute it."""


def check_direction(direction: object) -> None:
    if direction not in ("maximize", "minimize", None):
        raise ValueError(f"direction must be 'maximize' or 'minimize', got {direction!r}")
