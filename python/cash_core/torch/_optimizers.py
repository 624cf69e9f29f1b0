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
        for place, weight in enumerate(weights):
            states = [
                own.state.get(own.param_groups[at]["params"][place], {}) for own in optimizers
            ]
            names = {n for own in states for n in own if n != "step" and own[n] is not None}
            zeros = torch.zeros_like(weight[0])
            self._states.append(
                {n: torch.stack([own.get(n, zeros) for own in states]) for n in names}
            )
            self._steps.append(int(states[0].get("step", bool(names))))

    def settings(self, arm: int) -> tuple[float, ...]:
        return settings_of(self._optimizers[arm].param_groups[self._at])

    def step(self, gradients: Sequence[Tensor | None], settings: NDArray[np.float64]) -> None:
        """`settings` has a row of `settings_of` for each arm."""
        factors: dict[int, list[Setting]] = {}
        for place, (weight, gradient) in enumerate(zip(self.weights, gradients, strict=True)):
            if gradient is None:
                continue
            self._steps[place] = step = self._steps[place] + 1
            if step not in factors:
                factors[step] = _columns(self._factors(step, *settings.T), weight)
            shape = (-1,) + (1,) * (weight.ndim - 1)
            own = [f.view(shape) if isinstance(f, Tensor) else f for f in factors[step]]
            gradient = -gradient if self._first["maximize"] else gradient
            (self._adam_step if self._adam else self._sgd_step)(
                weight, gradient, self._states[place], *own
            )

    def _factors(self, step: int, lr: Any, decay: Any, first: Any, second: Any, eps: Any) -> Any:
        if not self._adam:
            return -lr, decay, first, 1 - second * (first != 0) * (step > 1)
        root = np.sqrt(1 - second**step)
        size, decay = -lr * root / (1 - first**step), -lr * decay if self._decoupled else decay
        return size, decay, 1 - first, 1 - second, eps * root

    def _sgd_step(self, weight: Tensor, gradient: Tensor, state: Any, *factors: Setting) -> None:
        size, decay, momentum, kept = factors
        if isinstance(decay, Tensor) or decay:
            gradient = _times(gradient.clone(), weight, decay)
        if isinstance(momentum, Tensor) or momentum:
            buffer = _times(_slot(state, "momentum_buffer", weight).mul_(momentum), gradient, kept)
            nesterov = self._first["nesterov"]
            gradient = _times(gradient.clone(), buffer, momentum) if nesterov else buffer
        _times(weight, gradient, size)

    def _adam_step(self, weight: Tensor, gradient: Tensor, state: Any, *factors: Setting) -> None:
        size, decay, first, second, eps = factors
        if self._decoupled:
            _times(weight, weight, decay)
        elif isinstance(decay, Tensor) or decay:
            gradient = _times(gradient.clone(), weight, decay)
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
            for own, *rows in zip(self._optimizers, *state.values(), strict=True):
                if rows:
                    weight = own.param_groups[self._at]["params"][place]
                    own.state[weight] = count | dict(zip(state, rows, strict=True))


def _slot(state: dict[str, Tensor], name: str, like: Tensor) -> Tensor:
    if name not in state:
        state[name] = torch.zeros_like(like, requires_grad=False)
    return state[name]


def _columns(rows: Sequence[NDArray[np.float64]], like: Tensor) -> list[Setting]:
    """A number makes a faster step than a tensor."""
    return [
        float(row[0])
        if (row == row[0]).all()
        else torch.as_tensor(row, dtype=like.dtype, device=like.device)
        for row in rows
    ]
