"""Sorts the jobs of one call into stacks, and finds out which cannot be stacked."""

from __future__ import annotations

import math
import random
import time
import zlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_leaves

from .._running.calls.stack import Outcome, Shape
from .._spec.jobs import Job
from . import _randomness
from ._optimizers import STACKABLE, SWITCHES
from ._run import Data, Recipe, Run, for_row
from ._stack import Stack
from ._tracing import Trace, Watched
from ._training import to_device

# On a CPU a larger stack falls out of the cache, and is no faster. On an accelerator, it may take
# this share of the free memory.
_CPU_BYTES, _SHARE = 24 << 20, 0.4
# Where that cannot be asked, it may take these bytes.
_UNKNOWN_BYTES = 512 << 20
# Stacks that wait to be filled may hold as much as this many full ones.
_WAITING = 2
# A weight comes with its gradient, two moments, a scratch copy, and the arm's own. An activation
# comes with its gradient.
_PER_WEIGHT, _PER_ACTIVATION = 6, 2
# The size of the stack that is timed beside a stack of one.
_TIMED = 16
_MOST_SHAPES = 4096


class _Data:
    """The loader that a function gives for one row, and for all that agree on what it has read."""

    def __init__(self, source: Data, row: Watched, device: torch.device) -> None:
        self._make = partial(for_row, source, row)
        self._loader = self._make()
        # A data set may keep the row, and read it as it goes.
        self.first = to_device(next(iter(self._loader), None), device)
        self.read = {name: repr(dict.get(row, name)) for name in row.read}

    def __call__(self) -> Iterable[Any]:
        return self._make() if isinstance(self._loader, Iterator) else self._loader


@dataclass
class _Group:
    shape: tuple[Any, ...]
    data: _Data
    bytes_each: int
    runs: list[Run] = field(default_factory=list)
    rates: list[list[float]] = field(default_factory=list)

    @property
    def bytes(self) -> int:
        return len(self.runs) * self.bytes_each


def _obstacle(run: Run) -> str:
    """What a trace would not show."""
    model, optimizer = run.training.model, run.training.optimizer
    if type(optimizer) not in STACKABLE:
        return f"only SGD, Adam and AdamW can be stacked, and theirs is {type(optimizer).__name__}"
    if run.training.precision is torch.float16:
        return "float16 needs a loss scaler for each"
    weights = set(model.parameters())
    if any(nn.parameter.is_lazy(own) or own.is_complex() for own in weights):
        return "they have lazy or complex weights"
    if any(own not in weights for group in optimizer.param_groups for own in group["params"]):
        return "their optimiser holds weights that are not the model's"
    hooks = [optimizer._optimizer_step_pre_hooks, optimizer._optimizer_step_post_hooks]
    hooks += [own._backward_hooks or own._backward_pre_hooks for own in model.modules()]
    hooks += [own._backward_hooks or own._post_accumulate_grad_hooks for own in weights]
    return "they have hooks on their gradients or their optimiser" if any(hooks) else ""


class Shapes(dict[tuple[Any, ...], Shape]):
    """Those that this process has timed. They are not sent to another."""

    def __reduce__(self) -> tuple[Any, ...]:
        return Shapes, ()


def _room(device: torch.device) -> int:
    """The bytes that one stack may take."""
    if device.type == "cpu":
        return _CPU_BYTES
    own = torch.get_device_module(device)
    if not hasattr(own, "mem_get_info"):
        return _UNKNOWN_BYTES
    cached = own.memory_reserved(device) - own.memory_allocated(device)
    return int(_SHARE * (own.mem_get_info(device)[0] + cached))


class Stacking:
    def __init__(self, recipe: Recipe, shapes: Shapes) -> None:
        self._recipe, self._room, self._shapes = recipe, _room(recipe.device), shapes

    def train(self, jobs: Sequence[Job]) -> list[Outcome]:
        recipe, room, held = self._recipe, self._room, 0
        outcomes: dict[int, Outcome] = {}
        groups: dict[tuple[Any, ...], _Group] = {}
        loaders: dict[tuple[int, int], list[_Data]] = {}
        for job in jobs:
            began = time.perf_counter()
            try:
                if recipe.store.saved(job):
                    outcomes[job.id] = Outcome(recipe.alone(job))
                    continue
                data = [self._data(job, at, loaders) for at in range(2)]
                run = recipe.begin(job, data[0](), data[1])
                shape, rates, size = self._trace(run, *data)
            except Exception as error:
                outcomes[job.id] = Outcome(error, time.perf_counter() - began)
                continue
            run.seconds = time.perf_counter() - began
            key = shape, *map(id, data), run.training.steps, run.steps
            group = groups.setdefault(key, _Group(shape, data[0], size))
            group.runs.append(run)
            group.rates.append(rates)
            held += group.bytes_each
            if group.bytes + size > room or held > _WAITING * room:
                group = groups.pop(max(groups.items(), key=lambda own: own[1].bytes)[0])
                held -= group.bytes
                outcomes |= self._train(group)
        while groups:
            outcomes |= self._train(groups.popitem()[1])
        return [outcomes[job.id] for job in jobs]

    def _data(self, job: Job, at: int, known: dict[tuple[int, int], list[_Data]]) -> _Data:
        """Arms share a loader if they agree on all that its function has read."""
        row, order = Watched(self._recipe.row(job)), self._recipe.order(job)
        for data in known.setdefault((at, order), []):
            if all(repr(dict.get(row, name)) == value for name, value in data.read.items()):
                return data
        _randomness.seed_all(order, 0, self._recipe.device)
        known[at, order].append(_Data(self._recipe.data[at], row, self._recipe.device))
        return known[at, order][-1]

    def _trace(self, run: Run, data: _Data, validation: _Data) -> tuple[Any, list[float], int]:
        """The arm's shape, the rates of its dropouts, and about the bytes that it takes."""
        if obstacle := _obstacle(run):
            return (obstacle,), [], self._room
        recipe, model, optimizer = self._recipe, run.training.model, run.training.optimizer
        weights, buffers = list(model.parameters()), list(model.buffers())
        batch, times = data.first, 1.0
        held_out: Any = ()
        if recipe.evaluate is None and validation.first is not None:
            held_out = whole = validation.first[0]
            # Two examples show as much as a large batch.
            if (
                isinstance(whole, Tensor)
                and isinstance(batch, (tuple, list))
                and whole.shape[1:] == getattr(batch[0], "shape", ())[1:]
            ):
                held_out, times = whole[:2], len(whole) / 2
        inputs = [own for own in tree_leaves([batch, held_out]) if isinstance(own, Tensor)]
        trace, before = Trace(weights + buffers + inputs), [own.clone() for own in buffers]
        with torch.no_grad():
            try:
                with trace:
                    recipe.loss(model.train(), batch)
                    in_training, trace.bytes = trace.bytes, 0
                    if recipe.evaluate is None:
                        model.eval()(held_out)
            except Exception as error:
                return (f"a pass without gradients failed ({_first_line(error)})",), [], self._room
            finally:
                for own, value in zip(model.buffers(), before, strict=False):
                    own.copy_(value)
        if any(own is not was for own, was in zip(model.buffers(), buffers, strict=False)):
            return ("their forward pass replaces a buffer",), [], self._room
        places = {id(own): at for at, own in enumerate(weights)}
        groups = [
            (*map(group.get, SWITCHES), *(places[id(own)] for own in group["params"]))
            for group in optimizer.param_groups
        ]
        shape = type(optimizer), run.training.watches_scores, *groups, *trace.calls
        size = _PER_WEIGHT * sum(own.nbytes for own in weights)
        return (
            shape,
            trace.rates,
            size + max(_PER_ACTIVATION * in_training, int(times * trace.bytes)),
        )

    def _shape(self, group: _Group) -> Shape:
        """It is timed the first time that two arms have it."""
        known = self._shapes.get(group.shape)
        if known is None:
            names = [_spelling(call) for call in group.shape]
            known = Shape(zlib.crc32(repr(names).encode()) or 1)
            if len(group.shape) == 1:
                known = known._replace(free=0.0, obstacle=group.shape[0])
            elif 2 * group.bytes_each > self._room:
                known = known._replace(free=0.0, obstacle="they are too large to gain from a stack")
        if known.free is None and len(group.runs) > 1:
            known = self._timed(known, group, min(_TIMED, self._room // group.bytes_each))
        if len(self._shapes) < _MOST_SHAPES or known.free is not None:
            self._shapes[group.shape] = known
        return known

    def _timed(self, shape: Shape, group: _Group, count: int) -> Shape:
        run, rates, recipe = group.runs[0], group.rates[0], self._recipe
        batch, drawn = group.data.first, _host_randomness()
        try:
            stacks = [Stack([run.training] * size, [rates] * size) for size in (1, count)]
            one, many = (stack.seconds(batch, recipe.loss) for stack in stacks)
        except Exception as error:
            if isinstance(error, torch.OutOfMemoryError):
                raise
            said = _first_line(error)
            return shape._replace(free=0.0, obstacle=f"vmap cannot batch their step ({said})")
        if drawn != _host_randomness():
            return shape._replace(free=0.0, obstacle="their step draws from Python or NumPy")
        # A noisy clock may show no cost at all.
        each = max(
            (many - one) / (count - 1), one / 4096 + one * group.bytes_each / self._room / 16
        )
        if each > 1.5 * one:
            return shape._replace(free=0.0, obstacle="a stack of them is slower than they are")
        return shape._replace(free=one / each)

    def _train(self, group: _Group) -> dict[int, Outcome]:
        shape, runs, began = self._shape(group), group.runs, time.perf_counter()
        values: list[Any] = [None] * len(runs)
        if len(runs) > 1 and not shape.obstacle:
            try:
                self._recipe.train(runs, Stack([run.training for run in runs], group.rates))
            except Exception as error:
                if isinstance(error, torch.OutOfMemoryError | MemoryError):
                    raise
                said = _first_line(error)
                shape = shape._replace(free=0.0, obstacle=f"their stack failed ({said})")
                self._shapes[group.shape] = shape
            else:
                sound = _without_suspects(runs, group.shape)
                saved = dict(zip(map(id, sound), self._recipe.save(sound), strict=True))
                values = [saved.get(id(run)) for run in runs]
        share, outcomes = (time.perf_counter() - began) / len(runs), {}
        for run, value in zip(runs, values, strict=True):
            began = time.perf_counter()
            try:
                value = self._recipe.alone(run.job) if value is None else value
            except Exception as error:
                value = error
            seconds = run.seconds + share + time.perf_counter() - began
            outcomes[run.job.id] = Outcome(value, seconds, shape)
        return outcomes


def _without_suspects(runs: list[Run], shape: tuple[Any, ...]) -> list[Run]:
    """A stack's convolution is one with groups, and some kernels let a NaN pass between those."""

    def finite(run: Run) -> bool:
        return all(map(math.isfinite, tree_leaves(run.score)))

    convolves = any("conv" in str(_spelling(call)) for call in shape)
    sound = list(filter(finite, runs))
    return sound if convolves and len(runs) - len(sound) > 1 else runs


def _first_line(error: Exception) -> str:
    return f"{type(error).__name__}: {error}".splitlines()[0][:200]


def _spelling(call: Any) -> Any:
    """The same in every process."""
    named = isinstance(call, tuple) and callable(call[0])
    return (call[0].__name__, *call[1:]) if named else call


def _host_randomness() -> tuple[Any, ...]:
    state: Any = np.random.get_state()
    return random.getstate(), state[1].tobytes(), state[2:]
