"""Checkpoints on disk. One run's is a file of `torch.save`. Those of a stack share one *pack*, as a
file each would take longer to write than small networks take to train.

A pack is `_MAGIC`, and then a record for each run: a pickle of plain data, in which a tensor is the
persistent id (dtype, shape, bytes). The run's path is a link to the pack. So is `PATH@OFFSET`,
whose name says where its record begins.
"""

from __future__ import annotations

import copy
import io
import pickle
import zipfile
from collections import Counter, OrderedDict
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import torch

from .._spec.folders import shared_part
from ..checkpoints import MissingCheckpointError

State = dict[str, Any]
_MAGIC = b"cash-core pack 1\n"
_CLASSES = {("collections", own.__name__): own for own in (Counter, OrderedDict)}


def plain(state: Any) -> Any:
    """A copy that a load of weights alone accepts. No tensor in it is a view of a stack."""
    if isinstance(state, torch.Tensor):
        return state.clone() if state.nbytes < state.untyped_storage().nbytes() else state
    if isinstance(state, np.generic | np.ndarray):
        return state.tolist()
    if isinstance(state, dict):
        # A copy keeps the kind of dict, and the versions that a model's state carries.
        own = copy.copy(state)
        own.clear()
        for name, value in state.items():
            own[plain(name)] = plain(value)
        return own
    return type(state)(map(plain, state)) if type(state) in (list, tuple) else state


def save(state: State, path: Path) -> None:
    with path.open("wb") as file:
        try:
            torch.save(plain(state), file)
        except RuntimeError as error:
            # PyTorch's writer hides the OSError that says the disk is full.
            raise error.__context__ if isinstance(error.__context__, OSError) else error from None


def bytes_of(tensor: torch.Tensor) -> memoryview:
    """A tensor's cells in row order, even if NumPy lacks its dtype."""
    return tensor.detach().cpu().contiguous().view(-1).view(torch.uint8).numpy().data


class _Writer(pickle.Pickler):
    def persistent_id(self, value: Any) -> Any:
        if type(value) is torch.Tensor:
            return str(value.dtype), tuple(value.shape), bytearray(bytes_of(value))
        return (value.tolist(),) if isinstance(value, np.generic) else None

    def reducer_override(self, value: Any) -> Any:
        if (value if isinstance(value, type) else type(value)) not in _CLASSES.values():
            raise pickle.PicklingError(f"a pack cannot hold {type(value)}")
        return NotImplemented


class _Reader(pickle.Unpickler):
    def persistent_load(self, stored: Any) -> Any:
        if len(stored) == 1:
            return stored[0]
        dtype, shape, cells = getattr(torch, stored[0].removeprefix("torch.")), stored[1], stored[2]
        made = torch.frombuffer(cells, dtype=dtype) if cells else torch.empty(0, dtype=dtype)
        return made.view(shape)

    def find_class(self, module: str, name: str) -> Any:
        return _CLASSES[module, name]


def pack(states: Iterable[State]) -> list[bytes]:
    """The pieces of the file: its header, and each record. It raises `PicklingError` if some state
    is not plain."""

    def record(state: State) -> bytes:
        _Writer(buffer := io.BytesIO(), 5).dump(state)
        return buffer.getvalue()

    return [_MAGIC, *map(record, states)]


def load(path: Path, lazily: bool = False) -> State:
    try:
        with path.open("rb") as file:
            packed = file.read(len(_MAGIC)) == _MAGIC
        if packed:
            shared, offset = shared_part(path)
            with shared.open("rb") as file:
                file.seek(offset)
                return dict(_Reader(file).load())
        return dict(torch.load(path, map_location="cpu", weights_only=True, mmap=lazily))
    except (pickle.UnpicklingError, RuntimeError, EOFError, KeyError, FileNotFoundError) as error:
        if "Unsupported global" in str(error):
            raise TypeError(
                "the model, optimiser or schedule keeps an object that weights-only loads refuse; "
                f"use plain numbers, or torch.serialization.add_safe_globals. {error}"
            ) from error
        if _is_sound(path):
            # Some file systems cannot map a file. Any other error is the machine's, and may pass.
            if lazily:
                return load(path)
            raise
        path.unlink(missing_ok=True)
        raise MissingCheckpointError(f"the checkpoint {path} is unreadable: {error}") from error


def _is_sound(path: Path) -> bool:
    """Whether a file of `torch.save` is all there. An error of the system in reading it is
    raised."""
    try:
        with zipfile.ZipFile(path) as archive:
            return archive.testzip() is None
    except (FileNotFoundError, zipfile.BadZipFile, EOFError):
        return False
