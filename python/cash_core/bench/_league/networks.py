"""Small networks. Each loop yields a validation loss after every epoch."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from . import datasets
from .datasets import Split

Config = dict[str, Any]
Loss = Callable[[Tensor, Tensor], Tensor]
_ACTIVATIONS = {"relu": nn.ReLU, "tanh": nn.Tanh, "gelu": nn.GELU}


def _mlp(inputs: int, outputs: int, config: Config) -> nn.Sequential:
    layers: list[nn.Module] = []
    for _ in range(config.get("layers", 1)):
        layers += [nn.Linear(inputs, inputs := config["width"])]
        layers += [_ACTIVATIONS[config.get("activation", "relu")]()]
        layers += [nn.Dropout(config["dropout"])] if "dropout" in config else []
    return nn.Sequential(*layers, nn.Linear(inputs, outputs))


def _epochs(
    model: nn.Module,
    data: Split,
    config: Config,
    steps: int,
    losses: tuple[Loss, Loss],
    rows: int | None = None,
) -> Iterator[float]:
    """By SGD if there is a momentum, and on a cosine if there is a warm-up. An epoch has so many
    `rows`, or all. The `losses` are those of training and of validation."""
    x, y, valid_x, valid_y = map(torch.tensor, data)
    options = {"lr": config["lr"], "weight_decay": config.get("decay", 0.0)}
    optimizer = (
        torch.optim.SGD(model.parameters(), momentum=1 - config["friction"], **options)
        if "friction" in config
        else torch.optim.AdamW(model.parameters(), fused=True, **options)
    )
    for epoch in range(steps):
        if "warmup" in config:
            rise = min(1, (epoch + 1) / (1 + config["warmup"] * steps))
            factor = rise * (1 + math.cos(math.pi * epoch / steps)) / 2
            optimizer.param_groups[0]["lr"] = config["lr"] * factor
        model.train()
        for batch in torch.split(torch.randperm(len(x))[:rows], config["batch"]):
            optimizer.zero_grad()
            torch.autograd.backward(losses[0](model(x[batch]), y[batch]))
            optimizer.step()
        with torch.no_grad():
            loss = float(losses[1](model.eval()(valid_x), valid_y))
        yield loss


def _error_rate(logits: Tensor, labels: Tensor) -> Tensor:
    return (logits.argmax(1) != labels).float().mean()


_CLASSES, _SQUARES = (functional.cross_entropy,) * 2, (functional.mse_loss,) * 2


def classifier(config: Config, steps: int) -> Iterator[float]:
    return _epochs(_mlp(64, 10, config), datasets.digits(), config, steps, _CLASSES)


def mislabelled(config: Config, steps: int) -> Iterator[float]:
    loss = nn.CrossEntropyLoss(label_smoothing=config["smoothing"])
    return _epochs(_mlp(64, 10, config), datasets.digits(0.3), config, steps, (loss, _error_rate))


def convolutional(config: Config, steps: int) -> Iterator[float]:
    channels = config["channels"]
    model = nn.Sequential(
        nn.Unflatten(1, (1, 8, 8)),
        nn.Conv2d(1, channels, 3, stride=2, padding=1),
        nn.BatchNorm2d(channels) if config["norm"] else nn.Identity(),
        nn.ReLU(),
        nn.Flatten(),
        _mlp(16 * channels, 10, config),
    )
    return _epochs(model, datasets.digits(), config, steps, _CLASSES)


def language(config: Config, steps: int) -> Iterator[float]:
    size, context = config["embedding"], config["context"]
    model = nn.Sequential(nn.Embedding(64, size), nn.Flatten(), _mlp(size * context, 64, config))
    return _epochs(model, datasets.text(context), config, steps, _CLASSES, rows=1500)


class _Fourier(nn.Module):
    def __init__(self, count: int, scale: float) -> None:
        super().__init__()
        self.frequencies = scale * torch.randn(2, count)

    def forward(self, places: Tensor) -> Tensor:
        angles = places @ self.frequencies
        return torch.cat([angles.sin(), angles.cos()], 1)


def image(config: Config, steps: int) -> Iterator[float]:
    count = config["frequencies"]
    model = nn.Sequential(_Fourier(count, config["scale"]), _mlp(2 * count, 3, config))
    return _epochs(model, datasets.photograph(), config, steps, _SQUARES, rows=1000)


def autoencoder(config: Config, steps: int) -> Iterator[float]:
    patches = datasets.patches()
    model = nn.Sequential(_mlp(36, 8, config), _mlp(8, 36, config))
    data = Split(patches.x, patches.x, patches.valid_x[:1000], patches.valid_x[:1000])
    return _epochs(model, data, config, steps, _SQUARES, rows=600)


def survey(config: Config, steps: int) -> Iterator[float]:
    """Scikit-learn's own network."""
    from sklearn.neural_network import MLPClassifier

    own, data = dict(config), datasets.affairs()
    sizes, momentum = (own.pop("width"),) * own.pop("layers"), 1 - own.pop("friction")
    model = MLPClassifier(sizes, solver="sgd", momentum=momentum, random_state=0, **own)
    for _ in range(steps):
        try:
            model.partial_fit(data.x, data.y, classes=[False, True])
        except ValueError:
            # It refuses weights that are not finite.
            yield math.nan
        else:
            yield float(((model.predict_proba(data.valid_x)[:, 1] - data.valid_y) ** 2).mean())
