"""Runs of one shape, trained as one batched model by `torch.func.vmap`.

Each keeps its own network, optimiser and schedule, whose tensors become rows of the stack's.
"""

from __future__ import annotations

import itertools
import time
import warnings
from collections.abc import Callable, Iterable, Sequence
from contextlib import nullcontext
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy
from torch.overrides import TorchFunctionMode

from . import _randomness
from ._optimizers import StackedGroup, settings_of
from ._tracing import mask_shape
from ._training import Loss, Training, to_device

# The schedules run this many steps ahead at most.
_AHEAD = 256
# The first step of a stack allocates, and any may be disturbed.
_TIMED_STEPS = 4


def forward(model: nn.Module, inputs: Any) -> Any:
    return model(inputs)


def cross_entropies(outputs: Tensor, targets: Tensor, reduction: str) -> Tensor:
    """Of a stack, with its arms as the last dimension. That is several times faster than under
    `vmap`."""
    targets = targets[..., None].expand(*targets.shape, len(outputs))
    return cross_entropy(outputs.movedim(0, -1), targets, reduction=reduction)


class _Calling(nn.Module):
    """Lets `functional_call` run any function of a network."""

    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, function: Callable[[nn.Module, Any], Any], batch: Any) -> Any:
        return function(self.model, batch)


class _Mask(torch.autograd.Function):
    """Inside `vmap`: each arm's row of what `draw` makes outside it."""

    @staticmethod
    def forward(row: Tensor, draw: Callable[[], Tensor]) -> Tensor:
        return draw()[row]

    @staticmethod
    def setup_context(*_: Any) -> None:
        pass

    @staticmethod
    def vmap(_: Any, __: Any, row: Tensor, draw: Callable[[], Tensor]) -> tuple[Tensor, int]:
        return draw(), 0


class _Dropouts(TorchFunctionMode):
    """Gives each arm its own rates. On a CPU its masks are those that it would draw alone; on an
    accelerator, a draw for each arm would take longer than the step."""

    def __init__(self, row: Tensor, rates: Iterable[Any], generators: Sequence[torch.Generator]):
        super().__init__()
        self._row, self._rates, self._generators = row, iter(rates), generators

    def __torch_function__(
        self, function: Callable[..., Any], _: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if (shape := mask_shape(function, args, kwargs)) is None:
            return function(*args, **kwargs or {})
        values, rates = args[0], next(self._rates)
        like = {"dtype": values.dtype, "device": values.device}

        def draw() -> Tensor:
            kept = torch.tensor([1 - rate for rate in rates], **like).view(-1, *[1] * len(shape))
            masks = torch.ones(len(rates), *shape, **like)
            if not self._generators:
                return masks.bernoulli_(kept.expand_as(masks)).div_(kept)
            for mask, rate, generator in zip(masks, rates, self._generators, strict=True):
                if rate:
                    mask.bernoulli_(1 - rate, generator=generator)
            return masks.div_(kept)

        mask = _Mask.apply(self._row, draw)
        return values.mul_(mask) if kwargs["inplace"] else values * mask


def _tensors(training: Training) -> list[Tensor]:
    return [*training.model.parameters(), *training.model.buffers()]


class Stack:
    def __init__(self, runs: Sequence[Training], rates: Sequence[Sequence[float]]) -> None:
        """The `runs` have the same trace and position, and `rates` has the dropouts of each. The
        stack works on copies until `advance`."""
        self._runs, self._first, self._rates = runs, runs[0], list(zip(*rates, strict=True))
        self._network, self._own = _Calling(self._first.model), list(map(_tensors, runs))
        with torch.no_grad():
            # A stack that is not contiguous could not be seen as rows.
            stacks = [torch.stack(same).contiguous() for same in zip(*self._own, strict=True)]
        self._tensors = [
            s.requires_grad_(own.requires_grad) for s, own in zip(stacks, self._own[0], strict=True)
        ]
        places = {own: at for at, own in enumerate(self._own[0])}
        # A tied weight has several names.
        kinds = self._network.named_parameters, self._network.named_buffers
        self._places = {
            name: places[own] for kind in kinds for name, own in kind(remove_duplicate=False)
        }
        optimizers = [run.optimizer for run in runs]
        self._groups = [
            StackedGroup(optimizers, at, [stacks[places[own]] for own in group["params"]])
            for at, group in enumerate(self._first.optimizer.param_groups)
        ]
        self._rows = torch.arange(len(runs), device=self._first.device)
        on_cpu = self._first.device.type == "cpu"
        self._generators = [run.generator() for run in runs if self._rates and on_cpu]

    def call(self, function: Callable[[nn.Module, Any], Any], batch: Any, training: bool) -> Any:
        """The `function` of each arm's network and the batch, with a row for each arm."""

        def of_one(row: Tensor, *tensors: Tensor) -> Any:
            named, drops = (
                {name: tensors[at] for name, at in self._places.items()},
                training and self._rates,
            )
            with _Dropouts(row, self._rates, self._generators) if drops else nullcontext():
                return torch.func.functional_call(
                    self._network, named, (function, batch), tie_weights=False
                )

        return torch.vmap(of_one, randomness="different")(self._rows, *self._tensors)

    def _step(self, batch: Any, loss: Loss) -> None:
        with self._first.autocast():
            if loss.step is None and loss.of_outputs is cross_entropy:
                total = len(self._runs) * cross_entropies(
                    self.call(forward, batch[0], True), batch[1], "mean"
                )
            else:
                total = self.call(loss.__call__, batch, True).sum()
        learnt = [own for group in self._groups for own in group.weights if own.requires_grad]
        gradients = iter(torch.autograd.grad(total, learnt, allow_unused=True))
        for group in self._groups:
            group.step([next(gradients) if own.requires_grad else None for own in group.weights])

    def _plan(self, steps: int, scheduled: bool) -> None:
        """Reads the settings of the next steps, through which the schedules go if they are
        `scheduled`."""
        tracks: list[float] = []
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Detected call of `lr_scheduler.step")
            for run in self._runs:
                for _ in range(steps if scheduled else 1):
                    for group in run.optimizer.param_groups:
                        tracks += settings_of(group)
                    if scheduled:
                        run.schedule.step()
        table = np.array(tracks, np.float64).reshape(len(self._runs), -1, len(self._groups), 5)
        for stacked, own in zip(self._groups, table.transpose(2, 1, 0, 3), strict=True):
            stacked.plan(np.broadcast_to(own, (steps, *own.shape[1:])))

    def seconds(self, batch: Any, loss: Loss) -> float:
        """Of one step, at best. The stack is spoilt by that, and its runs are not."""
        self._network.train()
        self._plan(_TIMED_STEPS, scheduled=False)
        times = []
        for _ in range(_TIMED_STEPS):
            began = time.perf_counter()
            self._step(batch, loss)
            torch.get_device_module(self._first.device).synchronize()
            times.append(time.perf_counter() - began)
        return min(times)

    def advance(self, data: Iterable[Any], steps: int, loss: Loss) -> None:
        """As `Training.advance`, for every run."""
        first = self._first
        self._network.train()
        batches = first.batches(data, steps, self._begin_epoch)
        while ahead := min(_AHEAD, max(0, steps - first.steps)):
            self._plan(ahead, first.schedule is not None and not first.watches_scores)
            for batch in itertools.islice(batches, ahead):
                self._step(to_device(batch, first.device), loss)
        for at, stack in enumerate(self._tensors):
            for own, row in zip(self._own, stack.detach(), strict=True):
                own[at].data = row
        for group in self._groups:
            group.hand_back()
        for run, generator in itertools.zip_longest(self._runs, self._generators):
            run.follow(first, generator, data)

    def _begin_epoch(self, epoch: int, resumed: bool) -> None:
        for run, generator in zip(self._runs, self._generators, strict=False):
            if not resumed:
                generator.manual_seed(_randomness.of_model(run.seed, epoch))
