"""What a network computes, as the list of its calls to PyTorch. Arms with equal lists can be
stacked.

Equal classes and sizes would not do, as a forward pass may read any setting.
"""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from ._files import bytes_of

# For each kind of dropout that a stack draws by arm: the dimensions that its input must have, and
# how many of them its mask spans.
_DROPOUTS = {functional.dropout: (None, None), functional.dropout2d: (4, 2)}


def mask_shape(function: Any, args: Any, kwargs: dict[str, Any]) -> tuple[int, ...] | None:
    """That of the mask, if this call is such a dropout, in training."""
    if function not in _DROPOUTS or not kwargs["training"] or not 0 <= kwargs["p"] < 1:
        return None
    (dimensions, spanned), shape = _DROPOUTS[function], tuple(args[0].shape)
    if dimensions not in (None, len(shape)):
        return None
    return shape[:spanned] + (1,) * (len(shape) - len(shape[:spanned]))


class Trace(TorchFunctionMode):
    def __init__(self, known: Iterable[Tensor]) -> None:
        """The `known` tensors are the network's own, and its inputs."""
        super().__init__()
        # Each is kept, so that no other takes its id.
        self._tensors = list(known)
        self._names: dict[int, Any] = {id(own): at for at, own in enumerate(self._tensors)}
        self.calls: list[Any] = [(own.shape, own.dtype, own.requires_grad) for own in self._tensors]
        # Those of its dropouts, in order. They may differ within a stack.
        self.rates: list[float] = []
        self.bytes = 0

    def __torch_function__(
        self, function: Callable[..., Any], _: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        if mask_shape(function, args, kwargs) is not None:
            self.rates.append(float(kwargs["p"]))
            kwargs = kwargs | {"p": 0.5}
        elif function in _DROPOUTS and not kwargs["training"]:
            kwargs = kwargs | {"p": 0.0}
        self.calls.append((function, self._name(args), *kwargs, self._name([*kwargs.values()])))
        result = function(*args, **kwargs)
        for made in result if isinstance(result, tuple | list) else [result]:
            if isinstance(made, Tensor):
                self._keep(made, len(self._tensors))
                self.bytes += made.nbytes
        return result

    def _keep(self, tensor: Tensor, name: Any) -> None:
        self._tensors.append(tensor)
        self._names[id(tensor)] = name

    def _name(self, value: Any) -> Any:
        if not isinstance(value, Tensor):
            if isinstance(value, (tuple, list)):
                return tuple(map(self._name, value))
            array = isinstance(value, np.ndarray)
            return (value.shape, value.dtype.str, value.tobytes()) if array else repr(value)
        if id(value) not in self._names:
            self._keep(value, (value.shape, value.dtype, hashlib.blake2b(bytes_of(value)).digest()))
        return self._names[id(value)]


class Watched(dict[str, Any]):
    """A row that notes which of its settings are read."""

    def __init__(self, row: dict[str, Any]) -> None:
        super().__init__(row)
        self.read: set[str] = set()

    def __getitem__(self, name: str) -> Any:
        self.read.add(name)
        return super().__getitem__(name)

    def get(self, name: str, default: Any = None) -> Any:
        self.read.add(name)
        return super().get(name, default)


def _reading_all(name: str) -> Callable[..., Any]:
    def method(self: Watched, *args: Any) -> Any:
        self.read.update(dict.keys(self))
        return getattr(dict, name)(self, *args)

    return method


for _name in ("keys", "values", "items", "copy", "pop", "setdefault"):
    setattr(Watched, _name, _reading_all(_name))
for _name in ("iter", "repr", "eq", "or", "ror"):
    setattr(Watched, f"__{_name}__", _reading_all(f"__{_name}__"))
