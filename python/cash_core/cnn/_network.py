"""From a row of the space to a PyTorch module."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from torch import Tensor, channels_last, nn

from ._space import Architecture


def _conv(inputs: int, outputs: int, kernel: int, stride: int = 1) -> nn.Module:
    conv = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(outputs), nn.ReLU())


_OPERATORS: dict[str, Callable[[int], nn.Module]] = {
    "conv3": lambda width: _conv(width, width, 3),
    "conv1": lambda width: _conv(width, width, 1),
    "sep3": lambda width: nn.Sequential(
        nn.Conv2d(width, width, 3, padding=1, groups=width, bias=False), _conv(width, width, 1)
    ),
    "avg3": lambda _: nn.AvgPool2d(3, 1, 1),
    "max3": lambda _: nn.MaxPool2d(3, 1, 1),
    "skip": lambda _: nn.Identity(),
}


class _Cell(nn.Module):
    def __init__(self, width: int, first: str, second: str, side: str) -> None:
        super().__init__()
        self.main = nn.Sequential(_OPERATORS[first](width), _OPERATORS[second](width))
        self.side = None if side == "none" else _OPERATORS[side](width)

    def forward(self, x: Tensor) -> Tensor:
        main: Tensor = self.main(x)
        return main if self.side is None else main + self.side(x)


def _downsampling(kind: str, inputs: int, outputs: int) -> nn.Module:
    if kind == "stride":
        return _conv(inputs, outputs, 3, stride=2)
    pool = nn.MaxPool2d if kind == "max" else nn.AvgPool2d
    return nn.Sequential(pool(2, ceil_mode=True), _conv(inputs, outputs, 1))


def network(config: Mapping[str, Any], channels: int, classes: int) -> nn.Module:
    widths, depths, downsampling, cell = Architecture.of(config)
    layers = [_conv(channels, widths[0], 3, stride=2)]
    for stage, (width, depth) in enumerate(zip(widths, depths, strict=True)):
        if stage:
            layers.append(_downsampling(downsampling[stage - 1], widths[stage - 1], width))
        layers += [_Cell(width, *cell) for _ in range(depth)]
    head = nn.AdaptiveAvgPool2d(2), nn.Flatten(), nn.Linear(4 * widths[-1], classes)
    # About twice as fast on a CPU, and what tensor cores want too.
    return nn.Sequential(*layers, *head).to(memory_format=channels_last)
