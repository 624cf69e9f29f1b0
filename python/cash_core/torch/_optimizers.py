"""The steps of SGD, Adam and AdamW on stacked weights, where each arm has its own settings.

The formulas are those in PyTorch's docs. The settings are read from each arm's own optimiser.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.optim import SGD, Adam, AdamW, Optimizer

STACKABLE = (SGD, Adam, AdamW)
# The arms of a stack agree on these.
SWITCHES = ("nesterov", "amsgrad", "maximize", "decoupled_weight_decay")
# A number for all arms, or a tensor with one for each.
Setting = float | Tensor


def settings_of(group: dict[str, Any]) -> tuple[float, ...]:
    """The numbers of a parameter group, which its schedule may change at each step."""
    if "betas" in group:
        return float(group["lr"]), group["weight_decay"], *group["betas"], group["eps"]
    return float(group["lr"]), group["weight_decay"], group["momentum"], group["dampening"], 0.0


def _times(tensor: Tensor, other: Tensor, factor: Setting) -> Tensor:
    """Adds `other` times `factor` to a tensor."""
    if isinstance(factor, Tensor):
        return tensor.addcmul_(other, factor)
    return tensor.add_(other, alpha=factor) if factor else tensor


class StackedGroup:
    """One parameter group of every arm. The arms' own optimisers hold views of its state."""

    def __init__(self, optimizers: Sequence[Optimizer], at: int, weights: Sequence[Tensor]) -> None:
        self._optimizers, self._at, self.weights = optimizers, at, weights
        self._first, self._adam = optimizers[0].param_groups[at], type(optimizers[0]) is not SGD
        self._decoupled = type(optimizers[0]) is AdamW or self._first.get("decoupled_weight_decay")
        self._states: list[dict[str, Tensor]] = []
        self._steps: list[int] = []
        self._rows = [_rows(weight.detach()) for weight in weights]
        for place, weight in enumerate(weights):
            states = [
                own.state.get(own.param_groups[at]["params"][place], {}) for own in optimizers
            ]
            names = {n for own in states for n in own if n != "step" and own[n] is not None}
            zeros = weight.new_zeros(weight.shape[1:])
            self._states.append(
                {n: _rows(torch.stack([own.get(n, zeros) for own in states])) for n in names}
            )
            self._steps.append(int(states[0].get("step", bool(names))))

    def plan(self, settings: NDArray[np.float64]) -> None:
        """Takes `settings_of` for the next steps, by step and arm."""
        self._settings, self._taken = settings, 0
        # By the steps that a weight has had before these: the factors of each.
        self._planned: dict[int, list[tuple[Setting, ...]]] = {}

    def step(self, gradients: Sequence[Tensor | None]) -> None:
        update = self._adam_step if self._adam else self._sgd_step
        for place, (weight, gradient) in enumerate(zip(self._rows, gradients, strict=True)):
            if gradient is None:
                continue
            if (before := self._steps[place] - self._taken) not in self._planned:
                counts = np.maximum(before + 1 + np.arange(len(self._settings)), 1)[:, None]
                factors = self._factors(counts, *self._settings.transpose(2, 0, 1))
                self._planned[before] = list(
                    zip(*(_by_step(f, weight) for f in factors), strict=True)
                )
            self._steps[place] += 1
            gradient = gradient.reshape(weight.shape)
            gradient = -gradient if self._first["maximize"] else gradient
            decay, *others = self._planned[before][self._taken]
            if self._decoupled:
                _times(weight, weight, decay)
            elif isinstance(decay, Tensor) or decay:
                gradient = _times(gradient.clone(), weight, decay)
            update(weight, gradient, self._states[place], *others)
        self._taken += 1

    def _factors(self, step: Any, lr: Any, decay: Any, first: Any, second: Any, eps: Any) -> Any:
        if not self._adam:
            return decay, -lr, first, 1 - second * (first != 0) * (step > 1)
        root = np.sqrt(1 - second**step)
        size, decay = -lr * root / (1 - first**step), -lr * decay if self._decoupled else decay
        return decay, size, 1 - first, 1 - second, eps * root

    def _sgd_step(self, weight: Tensor, gradient: Tensor, state: Any, *factors: Setting) -> None:
        size, momentum, kept = factors
        if isinstance(momentum, Tensor) or momentum:
            buffer = _times(_slot(state, "momentum_buffer", weight).mul_(momentum), gradient, kept)
            nesterov = self._first["nesterov"]
            gradient = _times(gradient.clone(), buffer, momentum) if nesterov else buffer
        _times(weight, gradient, size)

    def _adam_step(self, weight: Tensor, gradient: Tensor, state: Any, *factors: Setting) -> None:
        size, first, second, eps = factors
        mean = _slot(state, "exp_avg", weight).lerp_(gradient, first)
        scratch = gradient * gradient
        square = _slot(state, "exp_avg_sq", weight).lerp_(scratch, second)
        if self._first["amsgrad"]:
            square = torch.maximum(top := _slot(state, "max_exp_avg_sq", weight), square, out=top)
        _times(
            weight, torch.div(mean, torch.sqrt(square, out=scratch).add_(eps), out=scratch), size
        )

    def hand_back(self) -> None:
        """Gives each arm's optimiser its state."""
        for place, (state, steps) in enumerate(zip(self._states, self._steps, strict=True)):
            count = {"step": torch.tensor(float(steps))} if self._adam else {}
            shaped = (own.view(self.weights[place].shape) for own in state.values())
            for own, *rows in zip(self._optimizers, *shaped, strict=True):
                if rows:
                    weight = own.param_groups[self._at]["params"][place]
                    own.state[weight] = count | dict(zip(state, rows, strict=True))


def _slot(state: dict[str, Tensor], name: str, like: Tensor) -> Tensor:
    if name not in state:
        state[name] = torch.zeros_like(like)
    return state[name]


def _rows(stack: Tensor) -> Tensor:
    return stack.view(len(stack), -1)


def _by_step(factor: NDArray[np.float64], like: Tensor) -> Sequence[Setting]:
    """A number makes a faster step than a column."""
    if (factor == factor[:, :1]).all():
        return factor[:, 0].tolist()  # type: ignore[no-any-return]
    return torch.tensor(factor[..., None], dtype=like.dtype, device=like.device).unbind()
