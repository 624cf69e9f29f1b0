"""A model's size, without allocating its weights."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import nn
from torch.utils.flop_counter import FlopCounterMode


class Size(NamedTuple):
    params: int
    flops: int | None
    depth: int


def count(
    model: Callable[[Any], nn.Module],
    config: Any,
    example: torch.Tensor | Sequence[int] | None = None,
) -> Size:
    """The parameters of `model(config)`, and the FLOPs of a forward pass on `example`: a batch, or
    the shape of one. A multiply-add is two FLOPs. Depth counts the layers that own a weight matrix
    or kernel.

    >>> count(lambda width: nn.Linear(width, width), 1_000_000, [1, 1_000_000])
    Size(params=1000001000000, flops=2000000000000, depth=1)
    """
    with torch.device("meta"):
        network, flops = model(config).eval(), None
        if example is not None:
            batch = (
                example.to("meta") if isinstance(example, torch.Tensor) else torch.empty(example)
            )
            with FlopCounterMode(display=False) as counter:
                network(batch)
            flops = counter.get_total_flops()
    layers = (layer.parameters(recurse=False) for layer in network.modules())
    depth = sum(any(weight.ndim > 1 for weight in layer) for layer in layers)
    return Size(sum(parameter.numel() for parameter in network.parameters()), flops, depth)
