"""Trains PyTorch models for a search. It needs the extra `torch`."""

try:
    import torch as _torch  # noqa: F401
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        "cash_core.torch needs PyTorch: install cash-core with its extra `torch`", name=error.name
    ) from error

from ._oracle import TorchOracle
from ._size import Size, count

__all__ = ["Size", "TorchOracle", "count"]
