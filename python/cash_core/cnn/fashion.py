"""Fashion-MNIST from its IDX files, and an oracle that trains the CNN space on it."""

from __future__ import annotations

import gzip
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from ..checkpoints import CheckpointStore
from ..torch import TorchOracle
from . import build

__all__ = ["FOLDER", "load", "oracle"]

# Where Debian's package dataset-fashion-mnist puts it.
FOLDER = Path("/usr/share/datasets/fashion-mnist")


@dataclass
class Batches:
    """Images that are all in memory. For tiny networks a DataLoader would take most of the time."""

    images: NDArray[Any]
    labels: NDArray[Any]
    size: int
    shuffle: bool

    def __len__(self) -> int:
        return -(-len(self.labels) // self.size)

    def __iter__(self) -> Iterator[tuple[torch.Tensor, torch.Tensor]]:
        order = torch.randperm(len(self.labels)) if self.shuffle else torch.arange(len(self.labels))
        images, labels = torch.from_numpy(self.images), torch.from_numpy(self.labels)
        return ((images[rows], labels[rows]) for rows in torch.split(order, self.size))


def _read_idx(folder: Path, name: str, header: int) -> NDArray[np.uint8]:
    if (folder / name).exists():
        return np.frombuffer((folder / name).read_bytes(), np.uint8, offset=header)
    if (folder / f"{name}.gz").exists():
        return np.frombuffer(
            gzip.decompress((folder / f"{name}.gz").read_bytes()), np.uint8, offset=header
        )
    raise FileNotFoundError(f"{folder} has no {name}.gz: install Debian's dataset-fashion-mnist")


def load(
    folder: Path = FOLDER,
    train: int = 2000,
    validation: int = 1000,
    side: int = 14,
    batch: int = 100,
) -> tuple[Batches, Batches]:
    """The first training images train, and the last ones validate. The test set is not touched."""
    images = _read_idx(folder, "train-images-idx3-ubyte", 16).reshape(-1, 1, 28, 28)
    labels = _read_idx(folder, "train-labels-idx1-ubyte", 8).astype(np.int64)
    if train + validation > len(labels):
        raise ValueError(f"train and validation may add up to {len(labels)} at most")

    def part(rows: slice, size: int, shuffle: bool) -> Batches:
        pixels = torch.from_numpy(images[rows] / np.float32(255))
        pixels = torch.nn.functional.adaptive_avg_pool2d(pixels, side)
        return Batches((pixels.numpy() - 0.29) / 0.35, labels[rows], size, shuffle)

    return part(slice(train), batch, True), part(slice(-validation, None), 500, False)


def _optimizer(model: torch.nn.Module, config: dict[str, Any]) -> torch.optim.Optimizer:
    return torch.optim.AdamW(model.parameters(), lr=0.01, weight_decay=0.01, fused=True)


def oracle(train: Batches, validation: Batches, checkpoints: CheckpointStore | str) -> TorchOracle:
    """AdamW with a cosine schedule, scored by validation accuracy."""
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR
    return TorchOracle(
        build, train, validation, optimizer=_optimizer, schedule=schedule, checkpoints=checkpoints
    )
