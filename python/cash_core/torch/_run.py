"""One job's training, from its checkpoint to its score: alone, or in a stack with others."""

from __future__ import annotations

import pickle
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy
from torch.utils._pytree import tree_flatten, tree_unflatten

from .._engine import first_seed, later_seed
from .._spec.jobs import Job
from ..checkpoints import CheckpointStore
from . import _files, _randomness
from ._best import Best, Score
from ._stack import Stack, cross_entropies, forward
from ._training import Loss, Training, batches_in, to_device

Config = dict[str, Any]
Data = Iterable[Any] | Callable[[Config], Iterable[Any]]


def for_row(data: Data, config: Config) -> Iterable[Any]:
    return data if isinstance(data, Iterable) else data(config)


@dataclass
class Run:
    job: Job
    training: Training
    data: Iterable[Any]
    # A loader may serve only once.
    validation: Callable[[], Iterable[Any]]
    # Where it is to stop, as a fidelity and in steps.
    fidelity: float
    steps: int
    best: Best | None
    score: Score = float("nan")
    seconds: float = 0.0

    def state(self) -> _files.State:
        own = self.best.state(self.score) if self.best else {"score": self.score}
        return self.training.state() | own


@dataclass(frozen=True)
class Recipe:
    """The arguments of a `TorchOracle`, as they hold on this worker."""

    model: Callable[[Config], nn.Module]
    optimizer: Callable[[nn.Module, Config], torch.optim.Optimizer]
    schedule: Callable[[torch.optim.Optimizer, int], Any] | None
    # For training, and for validation.
    data: tuple[Data, Data]
    loss: Loss
    metric: Callable[[Any, Any], Any]
    evaluate: Callable[[nn.Module, Iterable[Any]], Any] | None
    unit: str
    store: CheckpointStore
    device: torch.device
    precision: torch.dtype | None
    stacks: bool

    def order(self, job: Job) -> int:
        """The seed of its data. Stacks share their batches: those of a search with
        `shared_seeds`."""
        shared = later_seed(first_seed(job._summary.seed, 0), job.seed)
        return shared if self.stacks else job.random_seed

    def steps(self, fidelity: float, data: Iterable[Any]) -> int:
        per_unit = 1 if self.unit == "steps" else batches_in(data)
        if per_unit is None:
            raise TypeError("train_data has no length, so it has no epochs: use unit='steps'")
        return max(1, round(fidelity * per_unit))

    def build(self, config: Config, seed: int, order: int, steps: int) -> Training:
        _randomness.seed_all(seed, 0, self.device)
        model = self.model(config).to(self.device)
        optimizer = self.optimizer(model, config)
        schedule = None if self.schedule is None else self.schedule(optimizer, steps)
        return Training(model, optimizer, schedule, self.device, self.precision, seed, order)

    def _lengths(self, job: Job) -> tuple[float, float]:
        """How long this job's run is so far, and how long it may become."""
        if job.vector is None or job.final_vector is None:
            return job.fidelity, job.final_fidelity
        if self.unit not in job.vector:
            raise ValueError(f"the rungs need the dimension {self.unit!r}, got {job.vector}")
        if any(job.final_vector[n] != job.vector[n] for n in job.vector if n != self.unit):
            raise ValueError(f"TorchOracle can resume only along {self.unit!r}")
        return job.vector[self.unit], job.final_vector[self.unit]

    def row(self, job: Job) -> dict[str, Any]:
        """What a function that makes this job's loader is given."""
        return {**job.config, **(job.vector or {})}

    def alone(self, job: Job) -> Any:
        """Trains from `job.start` to `job.fidelity`, and gives the score of the checkpoint
        saved."""
        if (saved := self.store.saved(job)) is not None:
            return _files.load(saved, lazily=True)["score"]
        _randomness.seed_all(self.order(job), 0, self.device)
        row = self.row(job)
        run = self.begin(job, for_row(self.data[0], row), partial(for_row, self.data[1], row))
        self.train([run], None)
        return self.save([run])[0]

    def begin(self, job: Job, data: Iterable[Any], validation: Callable[[], Iterable[Any]]) -> Run:
        start, (fidelity, final) = self.store.start(job), self._lengths(job)
        training = self.build(job.config, job.random_seed, self.order(job), self.steps(final, data))
        saved = {} if start is None else _files.load(start)
        if saved:
            training.restore(saved)
        if training.watches_scores and not batches_in(data):
            raise TypeError(
                "ReduceLROnPlateau is stepped after each epoch, and train_data has no length"
            )
        best = Best(job._summary, saved.get("best")) if job._summary.kind == "best" else None
        return Run(job, training, data, validation, fidelity, self.steps(fidelity, data), best)

    def train(self, runs: Sequence[Run], stack: Stack | None) -> None:
        """Takes one run to its end and scores it; or several, which are those of the `stack`."""
        first = runs[0]
        training, steps = first.training, first.steps
        every = batches_in(first.data) if first.best or training.watches_scores else None
        ends = range(every * (training.steps // every + 1), steps + 1, every) if every else ()
        for end in dict.fromkeys([*ends, steps]):
            (stack or training).advance(first.data, end, self.loss)
            for run, score in zip(runs, self._scores(runs, stack), strict=True):
                run.score = score
                if training.watches_scores and end in ends:
                    # Of several scores, it watches the first.
                    watched = next(iter(score.values())) if isinstance(score, dict) else score
                    run.training.schedule.step(watched)
                if run.best:
                    reached = run.fidelity if end == steps else end / self.steps(1, first.data)
                    run.best.note(score, reached, run.training.model)

    @torch.no_grad()
    def _scores(self, runs: Sequence[Run], stack: Stack | None) -> list[Score]:
        training = runs[0].training
        if self.evaluate is not None:
            return [self._evaluated(run, self.evaluate) for run in runs]
        model, totals, examples = training.model.eval(), torch.zeros(len(runs)).double(), 0
        for inputs, targets in (to_device(own, self.device) for own in runs[0].validation()):
            with training.autocast():
                if stack is None:
                    scores = torch.tensor(
                        [self._metric(model(inputs), targets)], dtype=torch.double
                    )
                else:
                    scores = self._metrics(stack.call(forward, inputs, False), targets)
            totals, examples = totals + scores * len(targets), examples + len(targets)
        if not examples:
            raise ValueError("validation_data gave no batch: it must be iterable again and again")
        return (totals / examples).tolist()

    def _evaluated(self, run: Run, evaluate: Callable[[nn.Module, Iterable[Any]], Any]) -> Score:
        with run.training.autocast():
            batches = (to_device(own, self.device) for own in run.validation())
            score = evaluate(run.training.model.eval(), batches)
        named = isinstance(score, Mapping)
        return {name: float(value) for name, value in score.items()} if named else float(score)

    def _metric(self, outputs: Any, targets: Any) -> float:
        # The argmax of NaN is a class, so accuracy would hide that the model has diverged.
        if isinstance(outputs, Tensor) and outputs.isnan().any():
            return float("nan")
        return float(self.metric(outputs, targets))

    def _metrics(self, outputs: Any, targets: Any) -> Tensor:
        """Those of a stack. A metric may be any code, such as scikit-learn's."""
        try:
            if self.metric is cross_entropy and targets.ndim == 1 and targets.min() >= 0:
                return cross_entropies(outputs, targets, "none").mean(0).cpu().double()
            scores = torch.vmap(self.metric, (0, None))(outputs, targets).cpu().double().flatten()
            if isinstance(outputs, Tensor):
                scores[outputs.flatten(1).amax(1).isnan().cpu()] = float("nan")
            return torch.as_tensor(scores)
        except (RuntimeError, ValueError, TypeError):
            leaves, form = tree_flatten(outputs)
            each = (tree_unflatten(list(row), form) for row in zip(*leaves, strict=True))
            return torch.tensor([self._metric(own, targets) for own in each], dtype=torch.double)

    def save(self, runs: Sequence[Run]) -> list[Any]:
        """Returns each run's score. If another attempt at the same work saved first, that is its
        score, which goes with the weights."""
        store, states = self.store, [run.state() for run in runs]
        jobs, packed = [run.job for run in runs], [False] * len(runs)
        # A finished run has a file of its own, which `torch.load` reads.
        if len(runs) > 1 and jobs[0].fidelity < jobs[0].final_fidelity:
            with suppress(pickle.PicklingError):
                pieces = _files.pack(states)
                packed = store._save_shared(jobs, pieces)
        scores = []
        for job, state, done in zip(jobs, states, packed, strict=True):
            if not done:
                path = store.save(job, partial(_files.save, state))
                state = _files.load(path, lazily=True)
            scores.append(state["score"])
        return scores
