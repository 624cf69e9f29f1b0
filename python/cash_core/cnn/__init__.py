"""A macro–micro space of small CNNs. Only `build` needs PyTorch.

>>> from cash_core import cnn
>>> space = cnn.Space()
>>> pool = space.sample(1000, seed=0)
>>> pool.columns
['widths', 'depths', 'downsampling', 'cell']
>>> space.encode(pool).shape
(1000, 44)
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from ._space import Space

if TYPE_CHECKING:
    from torch import nn

__all__ = ["Space", "build"]


def build(config: Mapping[str, Any], channels: int = 1, classes: int = 10) -> nn.Module:
    """The network for one row of a pool, for images of any size."""
    from ._network import network

    return network(config, channels, classes)
