"""The oracle that trains, scores and checkpoints a model for each job."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, ClassVar, Literal

import numpy as np
import torch
from torch import Tensor, nn

from .._results.result import Result
from .._running.calls.attempt import NoScoreError
from .._running.calls.stack import Outcome
from .._spec.arguments import integer
from .._spec.jobs import Job
from ..checkpoints import CheckpointStore, MissingCheckpointError
from . import _files, _randomness
from ._run import Config, Data, Recipe, for_row
from ._stacking import Shapes, Stacking
from ._training import Loss

# The most jobs that go to a worker at once, if no cap is given.
_MOST_STACKED = 2048


def adamw(model: nn.Module, config: Config) -> torch.optim.Optimizer:
    return torch.optim.AdamW(model.parameters())


def accuracy(outputs: Tensor, targets: Tensor) -> Tensor:
    wanted = (*outputs.shape[:1], *outputs.shape[2:])
    if (
        outputs.ndim < 2
        or outputs.shape[1] < 2
        or targets.is_floating_point()
        or targets.shape != wanted
    ):
        raise NoScoreError(
            "the default metric is accuracy, which needs an output for each "
            "class, and class numbers as "
            f"targets. The outputs have the shape {tuple(outputs.shape)}, and the "
            f"targets are {targets.dtype} "
            f"of {tuple(targets.shape)}: give TorchOracle a metric="
        )
    return (outputs.argmax(dim=1) == targets).float().mean()


@dataclass(eq=False)
class TorchOracle:
    """An oracle for `Eliminator.run`. With no `unit_cost`, the search's costs are then seconds.

    Args:
        model: Builds the network from a row of the pool.
        train_data: A data loader, or a function from a row to one. With `Rungs`, the row also
            holds the job's vector, and the vector's `unit` says how long to train.
        validation_data: The same, for scoring.
        checkpoints: A folder that every worker sees, or a `CheckpointStore` with a disk cap.
        optimizer: `(model, row) -> optimizer`. By default AdamW.
        schedule: `(optimizer, steps) -> scheduler`, stepped after every batch. `steps` is the
            length of a run to the top rung, whatever rung the job stops at. A
            `ReduceLROnPlateau` is stepped after every epoch, with the score.
        loss: `(outputs, targets) -> loss`, for batches that are `(inputs, targets)`.
        metric: `(outputs, targets) -> the batch's mean score`. By default accuracy.
        train_step: `(model, batch) -> loss`, in place of `loss`, for batches of any form.
        evaluate: `(model, batches) -> score`, or a mapping of scores, in place of `metric`.
        unit: What a fidelity counts: "epochs", which may be fractional, or "steps".
        device: By default the accelerator, if the worker has one.
        mixed_precision: True for bfloat16, or float16 with loss scaling where a GPU lacks that;
            or the dtype.
        stack: Whether `run` trains arms of one shape together, as one batched model, which is much
            faster for small networks. All arms then see the same batches. A number caps a
            stack's size.
    """

    timed: ClassVar[bool] = True

    model: Callable[[Config], nn.Module]
    train_data: Data
    validation_data: Data
    _: KW_ONLY
    checkpoints: CheckpointStore | str | os.PathLike[str]
    optimizer: Callable[[nn.Module, Config], torch.optim.Optimizer] = adamw
    schedule: Callable[[torch.optim.Optimizer, int], Any] | None = None
    loss: Callable[[Any, Any], Tensor] = nn.functional.cross_entropy
    metric: Callable[[Any, Any], Any] = accuracy
    train_step: Callable[[nn.Module, Any], Tensor] | None = None
    evaluate: Callable[[nn.Module, Iterable[Any]], Any] | None = None
    unit: Literal["epochs", "steps"] = "epochs"
    device: str | torch.device | None = None
    mixed_precision: bool | torch.dtype = False
    stack: bool | int = False

    def __post_init__(self) -> None:
        if isinstance(self.model, nn.Module) or not callable(self.model):
            raise TypeError(f"model must be a function that builds a network, got {self.model!r}")
        if self.unit not in ("epochs", "steps"):
            raise ValueError(f"unit must be 'epochs' or 'steps', got {self.unit!r}")
        if self.mixed_precision not in (True, False, torch.float16, torch.bfloat16):
            raise ValueError(
                f"mixed_precision must be a bool, float16 or bfloat16, got {self.mixed_precision!r}"
            )
        for name in ("train_data", "validation_data"):
            data = getattr(self, name)
            if isinstance(data, torch.utils.data.Dataset) and not hasattr(data, "__iter__"):
                raise TypeError(f"{name} must give batches: wrap the data set in a DataLoader")
        if not isinstance(self.checkpoints, CheckpointStore):
            self.checkpoints = CheckpointStore(self.checkpoints)
        self._store, self._shapes = self.checkpoints, Shapes()
        if isinstance(self.stack, bool | np.bool_):
            self._most_stacked = _MOST_STACKED * bool(self.stack)
        else:
            self._most_stacked = integer("stack, unless it is True or False,", self.stack, 1)

    def __repr__(self) -> str:
        return f"TorchOracle({self.model!r})"

    def __call__(self, job: Job) -> Any:
        """Trains from `job.start` to `job.fidelity`, and scores the checkpoint saved."""
        recipe = self._recipe()
        with _randomness.borrowed(recipe.device):
            return recipe.alone(job)

    def _call_stack(self, jobs: Sequence[Job]) -> list[Outcome]:
        recipe = self._recipe()
        with _randomness.borrowed(recipe.device):
            return Stacking(recipe, self._shapes).train(jobs)

    def best_model(self, result: Result, seed: int = 0) -> nn.Module:
        """The result's network with the weights that gave its score, on the CPU, in evaluation
        mode. If its checkpoint is gone, it is trained again."""
        if result.config is None:
            raise ValueError("no arm has a score, so there is no best model")
        try:
            state = _files.load(self._store.best(result, seed))
        except MissingCheckpointError:
            job = result._best_job(seed)
            self(replace(job, start=0, _summary=job._summary._replace(metric=result._metric)))
            state = _files.load(self._store.best(result, seed))
        network = self.model(result.config).cpu()
        network.load_state_dict((state.get("best") or state)["model"])
        return network.eval()

    def unit_cost(self, config: Config) -> float:
        """Seconds per unit of fidelity for this row, from the time of one batch after a warm-up."""
        recipe = self._recipe()
        with _randomness.borrowed(recipe.device):
            data = for_row(self.train_data, config)
            training, batch = recipe.build(config, 0, 0, steps=100), [next(iter(data))]
            for steps in (1, 2):
                started = time.perf_counter()
                training.advance(batch, steps, recipe.loss)
                torch.get_device_module(training.device).synchronize()
            return (time.perf_counter() - started) * recipe.steps(1, data)

    def _recipe(self) -> Recipe:
        return Recipe(
            self.model,
            self.optimizer,
            self.schedule,
            (self.train_data, self.validation_data),
            Loss(self.loss, self.train_step),
            self.metric,
            self.evaluate,
            self.unit,
            self._store,
            device := self._device(),
            self._precision(device),
            bool(self.stack),
        )

    def _device(self) -> torch.device:
        if self.device is not None:
            return torch.device(self.device)
        return torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")

    def _precision(self, device: torch.device) -> torch.dtype | None:
        if isinstance(self.mixed_precision, torch.dtype):
            return self.mixed_precision
        if not self.mixed_precision:
            return None
        lacks = device.type == "cuda" and not torch.cuda.is_bf16_supported(
            including_emulation=False
        )
        return torch.float16 if lacks else torch.bfloat16
