"""The oracle that trains, scores and checkpoints a model for each job."""

from __future__ import annotations

import copy
import os
import pickle
import time
import zipfile
from collections.abc import Callable, Iterable, Mapping
from dataclasses import KW_ONLY, dataclass, replace
from pathlib import Path
from typing import Any, ClassVar, Literal

import numpy as np
import torch
from torch import Tensor, nn

from .._results.result import Result
from .._running.attempt import NoScoreError
from .._spec.jobs import Job
from ..checkpoints import CheckpointStore, MissingCheckpointError
from . import _randomness
from ._best import Best
from ._training import Training, batches_in, to_device

Config = dict[str, Any]
Data = Iterable[Any] | Callable[[Config], Iterable[Any]]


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
        self._store = self.checkpoints

    def __repr__(self) -> str:
        return f"TorchOracle({self.model!r})"

    def __call__(self, job: Job) -> Any:
        """Trains from `job.start` to `job.fidelity`, and scores the checkpoint saved."""
        if self._store.saved(job) is None:
            with _randomness.borrowed(self._device()):
                self._train(job)
        # Another attempt at the same work may have saved first. Then its score is the one that
        # goes with the weights.
        return _load(self._store._of(job), lazily=True)["score"]

    def best_model(self, result: Result, seed: int = 0) -> nn.Module:
        """The result's network with the weights that gave its score, on the CPU, in evaluation
        mode. If its checkpoint is gone, it is trained again."""
        if result.config is None:
            raise ValueError("no arm has a score, so there is no best model")
        try:
            state = _load(self._store.best(result, seed))
        except MissingCheckpointError:
            job = result._best_job(seed)
            self(replace(job, start=0, _summary=job._summary._replace(metric=result._metric)))
            state = _load(self._store.best(result, seed))
        network = self.model(result.config).cpu()
        network.load_state_dict((state.get("best") or state)["model"])
        return network.eval()

    def unit_cost(self, config: Config) -> float:
        """Seconds per unit of fidelity for this row, from the time of one batch after a warm-up."""
        with _randomness.borrowed(self._device()):
            data = _for(self.train_data, config)
            training, batch = self._begin(config, seed=0, steps=100), [next(iter(data))]
            for steps in (1, 2):
                started = time.perf_counter()
                training.advance(batch, steps, self._loss)
                torch.get_device_module(training.device).synchronize()
            return (time.perf_counter() - started) * self._steps(1, data)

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

    def _steps(self, fidelity: float, data: Iterable[Any]) -> int:
        per_unit = 1 if self.unit == "steps" else batches_in(data)
        if per_unit is None:
            raise TypeError("train_data has no length, so it has no epochs: use unit='steps'")
        return max(1, round(fidelity * per_unit))

    def _begin(self, config: Config, seed: int, steps: int) -> Training:
        device = self._device()
        _randomness.seed_all(seed, 0)
        model = self.model(config).to(device)
        optimizer = self.optimizer(model, config)
        schedule = None if self.schedule is None else self.schedule(optimizer, steps)
        return Training(model, optimizer, schedule, device, self._precision(device), seed)

    def _lengths(self, job: Job) -> tuple[float, float]:
        """How long this job's run is so far, and how long it may become."""
        if job.vector is None or job.final_vector is None:
            return job.fidelity, job.final_fidelity
        if self.unit not in job.vector:
            raise ValueError(f"the rungs need the dimension {self.unit!r}, got {job.vector}")
        if any(job.final_vector[n] != job.vector[n] for n in job.vector if n != self.unit):
            raise ValueError(f"TorchOracle can resume only along {self.unit!r}")
        return job.vector[self.unit], job.final_vector[self.unit]

    def _train(self, job: Job) -> None:
        start = self._store.start(job)
        _randomness.seed_all(job.random_seed, 0)
        fidelity, final = self._lengths(job)
        row = {**job.config, **(job.vector or {})}
        data = _for(self.train_data, row)
        training = self._begin(job.config, job.random_seed, self._steps(final, data))
        saved = {} if start is None else _load(start)
        if saved:
            training.restore(saved)
        best = Best(job._summary, saved.get("best")) if job._summary.kind == "best" else None
        # It is a second copy of the model and the optimiser.
        del saved
        steps, epoch = self._steps(fidelity, data), batches_in(data)
        if training.watches_scores and not epoch:
            raise TypeError(
                "ReduceLROnPlateau is stepped after each epoch, and train_data has no length"
            )
        every = epoch if best or training.watches_scores else None
        ends = range(every * (training.steps // every + 1), steps + 1, every) if every else ()
        for end in dict.fromkeys([*ends, steps]):
            training.advance(data, end, self._loss)
            score = self._score(training, row)
            if training.watches_scores and end in ends:
                # Of several scores, it watches the first.
                training.schedule.step(
                    next(iter(score.values())) if isinstance(score, dict) else score
                )
            if best:
                best.note(
                    score, fidelity if end == steps else end / self._steps(1, data), training.model
                )
        state = _plain(training.state()) | (best.state(score) if best else {"score": score})
        self._store.save(job, lambda path: _save(state, path))

    def _loss(self, model: nn.Module, batch: Any) -> Tensor:
        if self.train_step is not None:
            return self.train_step(model, batch)
        inputs, targets = batch
        return self.loss(model(inputs), targets)

    def _score(self, training: Training, config: Config) -> float | dict[str, float]:
        model = training.model.eval()
        batches = (to_device(b, training.device) for b in _for(self.validation_data, config))
        with torch.no_grad(), training.autocast():
            if self.evaluate is not None:
                score = self.evaluate(model, batches)
                named = isinstance(score, Mapping)
                return {name: float(v) for name, v in score.items()} if named else float(score)
            total, examples = 0.0, 0
            for inputs, targets in batches:
                outputs = model(inputs)
                # The argmax of NaN is a class, so accuracy would hide that the model has diverged.
                if isinstance(outputs, Tensor) and outputs.isnan().any():
                    return float("nan")
                total += float(self.metric(outputs, targets)) * len(targets)
                examples += len(targets)
        if not examples:
            raise ValueError("validation_data gave no batch: it must be iterable again and again")
        return total / examples


def _for(data: Data, config: Config) -> Iterable[Any]:
    return data if isinstance(data, Iterable) else data(config)


def _plain(state: Any) -> Any:
    """NumPy's numbers become Python's, as a load of weights alone would refuse them."""
    if isinstance(state, np.generic) or (isinstance(state, np.ndarray) and not state.ndim):
        return state.item()
    if isinstance(state, np.ndarray):
        return state.tolist()
    if isinstance(state, dict):
        # A copy keeps the kind of dict, and the versions that a model's state carries.
        own = copy.copy(state)
        own.clear()
        for name, value in state.items():
            own[_plain(name)] = _plain(value)
        return own
    return type(state)(map(_plain, state)) if type(state) in (list, tuple) else state


def _save(state: dict[str, Any], path: Path) -> None:
    with path.open("wb") as file:
        try:
            torch.save(state, file)
        except RuntimeError as error:
            # PyTorch's writer hides the OSError that says the disk is full.
            raise error.__context__ if isinstance(error.__context__, OSError) else error from None


def _load(path: Path, lazily: bool = False) -> dict[str, Any]:
    try:
        return dict(torch.load(path, map_location="cpu", weights_only=True, mmap=lazily))
    except (pickle.UnpicklingError, RuntimeError, EOFError, FileNotFoundError) as error:
        if "Unsupported global" in str(error):
            raise TypeError(
                "the model, optimiser or schedule keeps an object that weights-only loads refuse; "
                f"use plain numbers, or torch.serialization.add_safe_globals. {error}"
            ) from error
        if _is_sound(path):
            # Some file systems cannot map a file. Any other error is the machine's, and may pass.
            if lazily:
                return _load(path)
            raise
        path.unlink(missing_ok=True)
        raise MissingCheckpointError(f"the checkpoint {path} is unreadable: {error}") from error


def _is_sound(path: Path) -> bool:
    """Whether the file is all there. An error of the system in reading it is raised."""
    try:
        with zipfile.ZipFile(path) as archive:
            return archive.testzip() is None
    except (FileNotFoundError, zipfile.BadZipFile, EOFError):
        return False
