"""The head of `rust/core/src/forecast/head.rs` in PyTorch, and its losses."""

import numpy as np
import torch
from torch import nn
from torch.nn import functional

_INPUTS, _CONTEXT, _SUMMARY, _WIDTHS = 25, 47, 32, (48, 32, 8)
_QUANTILES = torch.tensor([0.1, 0.5, 0.9])
_BATCH = 256
# States with lower odds than these decide when a search stops, and count this many times.
_NEAR_THE_STOP, _NEAR_WEIGHT = 0.5, 2.0
# At still lower odds, a wrong answer counts this many times. New sources surprise more often than
# those that it is trained on, and a search stops just where the head is most hopeful.
_AT_THE_STOP, CAUTION = 0.15, 1.7


class Head(nn.Module):
    def __init__(self, states: dict[str, np.ndarray]) -> None:
        """It standardises what it reads as these states have it."""
        super().__init__()
        real = states["stands_for"][:20_000] > 0
        contexts = np.take_along_axis(
            states["contexts"][:20_000], states["levels"][:20_000, :, None].astype(int), 1
        )
        for name, values in (("input", states["inputs"][:20_000]), ("context", contexts)):
            values = torch.tensor(values[real]).float()
            self.register_buffer(f"{name}_mean", values.mean(0))
            self.register_buffer(f"{name}_scale", values.std(0).clamp(min=0.1))
        self.summary, self.biases = nn.Linear(_CONTEXT, _SUMMARY), nn.Linear(_SUMMARY, sum(_WIDTHS))
        sizes = [*zip((_INPUTS, *_WIDTHS), _WIDTHS, strict=False), (_INPUTS, _WIDTHS[-1])]
        self.layers = nn.ModuleList(nn.Linear(*size, bias=False) for size in sizes)

    def forward(self, inputs: torch.Tensor, contexts: torch.Tensor, levels: torch.Tensor):
        """`inputs` are by state and arm, and `contexts` by state and level."""
        inputs = (inputs - self.input_mean) / self.input_scale
        summary = self.summary((contexts - self.context_mean) / self.context_scale).relu()
        own = summary.gather(1, levels[..., None].expand(-1, -1, _SUMMARY))
        biases = self.biases(own).split(_WIDTHS, 2)
        first = (self.layers[0](inputs) + biases[0]).relu()
        second = (self.layers[1](first) + biases[1]).relu()
        return self.layers[2](second) + self.layers[3](inputs) + biases[2]

    @torch.no_grad()
    def export(self) -> np.ndarray:
        """The weights as the crate reads them, with the standardising folded in."""
        summary = self.summary.weight / self.context_scale
        parts = [summary.T, self.summary.bias - summary @ self.context_mean]
        first, skip = (self.layers[at].weight / self.input_scale for at in (0, 3))
        shifts = (first @ self.input_mean, 0, skip @ self.input_mean)
        of_context = zip(
            self.biases.weight.split(_WIDTHS), self.biases.bias.split(_WIDTHS), strict=True
        )
        for (weight, bias), shift in zip(of_context, shifts, strict=True):
            parts += [weight.T, bias - shift]
        parts += [first.T, self.layers[1].weight.T, self.layers[2].weight.T, skip.T]
        return torch.cat([part.flatten() for part in parts]).numpy()

    def losses(self, batch: dict[str, torch.Tensor]) -> torch.Tensor:
        """Proper scores of: which arm wins, whether any does, whether each does, and quantiles."""
        out = self(batch["inputs"].float(), batch["contexts"].float(), batch["levels"].long())
        log_odds, weight, share = out[..., 0], batch["weight"].float(), batch["share"]
        total = (log_odds + batch["stands_for"].log()).logsumexp(1)
        which = functional.softplus(total) - (share * log_odds).sum(1)
        risk = functional.binary_cross_entropy_with_logits(total, share.sum(1), reduction="none")
        chance = functional.binary_cross_entropy_with_logits(
            out[..., 1], batch["wins"].float(), weight, reduction="none"
        )
        misses = batch["final"].float()[..., None] - out[..., 2:5]
        pinball = torch.maximum(_QUANTILES * misses, (_QUANTILES - 1) * misses).sum(2) * weight
        near = torch.where(batch["odds"] < _NEAR_THE_STOP, _NEAR_WEIGHT, 1.0)
        near = near * torch.where((batch["odds"] < _AT_THE_STOP) & (share.sum(1) > 0), CAUTION, 1.0)
        terms = [near * which, near * risk, 4 * chance.mean(1), 2 * pinball.mean(1)]
        return torch.stack(terms).mean(1)


def untrained() -> np.ndarray:
    """Weights that go by the Gaussian processes alone, for the first searches."""
    of_context = (_CONTEXT + 1) * _SUMMARY + (_SUMMARY + 1) * sum(_WIDTHS)
    layers = _INPUTS * _WIDTHS[0] + _WIDTHS[0] * _WIDTHS[1] + _WIDTHS[1] * _WIDTHS[2]
    weights, skip = np.zeros(of_context + layers), np.zeros((_INPUTS, _WIDTHS[2]))
    weights[of_context - 8 : of_context - 3] = [-1, 0, -0.5, 0, 0.5]
    skip[0, :2], skip[1, 2:5] = [-3, -2], 1
    return np.concatenate([weights, skip.ravel()]).astype(np.float32)


def fit(head: Head, states: dict[str, np.ndarray], steps: int, rate: float) -> np.ndarray:
    """States are drawn by their "frequency". Returns the mean losses of the last steps."""
    data = {name: torch.from_numpy(values) for name, values in states.items()}
    optimiser = torch.optim.AdamW(
        head.parameters(), rate, (0.9, 0.99), weight_decay=0.02, fused=True
    )
    # It divides by zero if the warm-up is one step long.
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, rate, max(steps, 40), pct_start=0.05)
    seen = []
    frequency = data.pop("frequency")
    for rows in frequency.multinomial(steps * _BATCH, True).view(steps, _BATCH):
        losses = head.losses({name: values[rows] for name, values in data.items()})
        optimiser.zero_grad()
        losses.sum().backward()
        nn.utils.clip_grad_norm_(head.parameters(), 2.0)
        optimiser.step()
        schedule.step()
        seen.append(losses.detach())
    return torch.stack(seen[-500:]).mean(0).numpy()
