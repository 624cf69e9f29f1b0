"""One seed of one arm in training: all that a checkpoint holds, and the loop that advances it."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import nn

from . import _randomness


class Loss(NamedTuple):
    """The oracle's `loss` and `train_step`."""

    of_outputs: Callable[[Any, Any], torch.Tensor]
    step: Callable[[nn.Module, Any], torch.Tensor] | None

    def __call__(self, model: nn.Module, batch: Any) -> torch.Tensor:
        if self.step is not None:
            return self.step(model, batch)
        inputs, targets = batch
        return self.of_outputs(model(inputs), targets)


def to_device(batch: Any, device: torch.device) -> Any:
    if isinstance(batch, torch.Tensor):
        return batch.to(device, non_blocking=device.type == "cuda")
    if isinstance(batch, Mapping):
        return {name: to_device(part, device) for name, part in batch.items()}
    if isinstance(batch, list | tuple):
        parts = [to_device(part, device) for part in batch]
        return type(batch)(*parts) if hasattr(batch, "_fields") else type(batch)(parts)
    return batch


@dataclass
class Training:
    model: nn.Module
    optimizer: torch.optim.Optimizer
    schedule: Any
    device: torch.device
    # None: full precision.
    precision: torch.dtype | None
    # The seeds of the model, and of its data.
    seed: int
    order: int

    def __post_init__(self) -> None:
        self._scaler = torch.amp.GradScaler(
            self.device.type, enabled=self.precision is torch.float16
        )
        self._step = self._epoch = self._batch = 0
        self._random: dict[str, Any] = {}

    @property
    def steps(self) -> int:
        return self._step

    @property
    def watches_scores(self) -> bool:
        return isinstance(self.schedule, torch.optim.lr_scheduler.ReduceLROnPlateau)

    def autocast(self) -> AbstractContextManager[Any]:
        return torch.autocast(self.device.type, self.precision) if self.precision else nullcontext()

    def _parts(self) -> dict[str, Any]:
        parts = {"model": self.model, "optimizer": self.optimizer, "scaler": self._scaler}
        return parts if self.schedule is None else parts | {"schedule": self.schedule}

    def state(self) -> dict[str, Any]:
        position = (self._step, self._epoch, self._batch)
        states = {name: part.state_dict() for name, part in self._parts().items()}
        return states | {"position": position, "random": self._random}

    def restore(self, state: dict[str, Any]) -> None:
        for name, part in self._parts().items():
            # A scaler that was off has no state.
            if state[name]:
                part.load_state_dict(state[name])
        self._step, self._epoch, self._batch = state["position"]
        self._random = state["random"] or {}

    def advance(self, data: Iterable[Any], steps: int, loss: Loss) -> None:
        """Trains until `steps` steps have been taken in all."""
        self.model.train()
        for batch in self.batches(data, steps, self._begin_epoch):
            self.optimizer.zero_grad(set_to_none=True)
            with self.autocast():
                value = loss(self.model, to_device(batch, self.device))
            self._scaler.scale(value).backward()  # type: ignore[no-untyped-call]
            self._scaler.step(self.optimizer)
            self._scaler.update()
            if self.schedule is not None and not self.watches_scores:
                self.schedule.step()
        self._random = _randomness.get_state(self.device)

    def _begin_epoch(self, epoch: int, resumed: bool) -> None:
        if resumed:
            _randomness.set_state(self._random, self.device)
        else:
            _randomness.seed_torch(_randomness.of_model(self.seed, epoch), self.device)

    def batches(
        self, data: Iterable[Any], steps: int, begin: Callable[[int, bool], None]
    ) -> Iterator[Any]:
        """Those up to so many `steps` in all. Each epoch is seeded afresh, so that its order does
        not depend on how much randomness the model has used. `begin` hears of each once its loader
        has begun, and whether it is resumed in the middle."""
        length = batches_in(data)
        while self._step < steps:
            if self._batch != length:
                seed = _randomness.seed_all(self.order, self._epoch + 1, self.device)
                _seed_loader(data, seed, self._epoch)
                batches, done = iter(data), self._batch
                # A loader draws its order with the first batch.
                first = list(itertools.islice(batches, done, done or 1))
                begin(self._epoch, done > 0)
                for batch in itertools.chain(first, batches):
                    self._step, self._batch = self._step + 1, self._batch + 1
                    yield batch
                    if self._step == steps:
                        return
                if not self._batch:
                    raise ValueError(
                        "train_data gave no batch: it must be iterable again and again"
                    )
            self._epoch, self._batch = self._epoch + 1, 0

    def generator(self) -> torch.Generator:
        """One of its own, for a stack, in the state that it had."""
        own = torch.Generator()
        return own.set_state(self._random["torch"]) if "torch" in self._random else own

    def follow(self, first: Training, generator: torch.Generator | None, data: Any) -> None:
        """Notes that it has trained in a stack, as far as the `first` run of that."""
        self._step, self._epoch, self._batch = first._step, first._epoch, first._batch
        needed = generator is not None and self._batch != batches_in(data)
        self._random = {"torch": generator.get_state()} if generator and needed else {}


def batches_in(data: Any) -> int | None:
    try:
        return len(data)
    except TypeError:
        return None


def _seed_loader(data: Any, seed: int, epoch: int) -> None:
    """Reaches the generators that a loader may hold beside the global ones."""
    sampler, batch_sampler = getattr(data, "sampler", None), getattr(data, "batch_sampler", None)
    for part in (data, sampler, *(getattr(s, "sampler", None) for s in (sampler, batch_sampler))):
        if isinstance(generator := getattr(part, "generator", None), torch.Generator):
            generator.manual_seed(seed)
        if callable(set_epoch := getattr(part, "set_epoch", None)):
            set_epoch(epoch)
