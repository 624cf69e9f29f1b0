"""The proxy loss landscape: an estimator of the final loss, and a centre that moves down it."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from .._spec.arguments import Floats

_HIDDEN = 64
_FIT_STEPS, _BATCH = 120, 256
_CENTRE_STEPS, _CENTRE_SAMPLES = 15, 64
# No option's logit leaves this range, so that each keeps some chance.
_MOST_LOGIT = 2.0
_SPREAD = 0.15


class Landscape:
    """Points are those of `Space`. All randomness comes from its own generator."""

    def __init__(self, counts: Sequence[int], ranges: int, seed: int) -> None:
        self._counts, self._generator = list(counts), torch.Generator().manual_seed(seed)
        # Options are padded to one width, so that all choices are handled at once.
        self._real = torch.arange(max(counts, default=1)) < torch.tensor(counts).reshape(-1, 1)
        self._logits = torch.zeros(self._real.shape, requires_grad=True)
        self._middle = torch.full([ranges], 0.5, requires_grad=True)
        with torch.random.fork_rng([]):
            torch.default_generator.manual_seed(seed)
            width = self._real.numel() + 2 * ranges
            # The outputs: the final loss, and how far the first rung lies above it.
            self._network = nn.Sequential(
                nn.Linear(width, _HIDDEN), nn.SiLU(), nn.Linear(_HIDDEN, 2)
            )
        self._optimizer = torch.optim.AdamW(
            self._network.parameters(), 0.01, weight_decay=0.1, fused=True
        )

    def _outputs(self, options: Tensor, units: Tensor) -> Tensor:
        centred = 4 * units - 2
        return torch.as_tensor(
            self._network(torch.cat([options.flatten(1), centred, centred**2], 1))
        )

    def _encode(self, points: Floats) -> tuple[Tensor, Tensor]:
        cells, lists = torch.from_numpy(points).float(), len(self._counts)
        options = cells[:, :lists, None] == torch.arange(self._real.shape[1])
        return options.float(), cells[:, lists:]

    def predict(self, points: Floats) -> Floats:
        with torch.no_grad():
            return np.asarray(self._outputs(*self._encode(points))[:, 0].double().numpy())

    def fit(self, points: Floats, earliness: Floats, losses: Floats, weights: Floats) -> None:
        """`earliness` runs from 1 at the first rung to 0 at the top. Drawing the rows in proportion
        to their weights is the same, on average, as weighing their errors."""
        options, units = self._encode(points)
        early, target = (torch.from_numpy(column).float() for column in (earliness, losses))
        drawn = torch.multinomial(
            torch.from_numpy(weights), _FIT_STEPS * _BATCH, True, generator=self._generator
        )
        for rows in drawn.reshape(_FIT_STEPS, _BATCH):
            final, shortfall = self._outputs(options[rows], units[rows]).unbind(1)
            error = nn.functional.huber_loss(
                final + early[rows] * shortfall, target[rows], delta=0.1
            )
            self._optimizer.zero_grad()
            torch.autograd.backward(error)
            self._optimizer.step()

    def _relaxed(self, count: int) -> tuple[Tensor, Tensor]:
        """Gumbel-softmax options, and Gaussian numbers, around the centre."""
        uniform = torch.rand(count, *self._real.shape, generator=self._generator)
        scores = (self._logits - (-uniform.clamp_min(1e-9).log()).log()).masked_fill(
            ~self._real, -torch.inf
        )
        noise = torch.randn(count, len(self._middle), generator=self._generator)
        return scores.softmax(2), (self._middle + _SPREAD * noise).clamp(0, 1)

    def move_centre(self) -> None:
        optimizer = torch.optim.Adam(
            [{"params": [self._logits], "lr": 0.04}, {"params": [self._middle], "lr": 0.006}]
        )
        for _ in range(_CENTRE_STEPS):
            soft, units = self._relaxed(_CENTRE_SAMPLES)
            # The estimator knows only whole options, so it is given those, with the soft gradient.
            hard = (soft == soft.amax(2, keepdim=True)).float() + soft - soft.detach()
            optimizer.zero_grad()
            torch.autograd.backward(self._outputs(hard, units)[:, 0].mean())
            optimizer.step()
            with torch.no_grad():
                self._logits.clamp_(-_MOST_LOGIT, _MOST_LOGIT)
                self._middle.clamp_(0, 1)

    def sample(self, count: int) -> Floats:
        with torch.no_grad():
            soft, units = self._relaxed(count)
            return np.asarray(torch.cat([soft.argmax(2), units], 1).double().numpy())
