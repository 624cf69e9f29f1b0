"""The tuners, each written as its manual shows, on a clock that only training moves."""

from __future__ import annotations

import itertools
import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any
from unittest import mock

from ..._eliminator import Eliminator
from ..._spec.jobs import Job
from ..._spec.spaces.ranges import Continuous, Integer
from ..._spec.spaces.space import Space
from .. import _peers
from .tasks import Config, Task

Runner = Callable[[Config], Iterator[tuple[float, float]]]


class Match:
    """One tuner's turn at a task. A step that runs again is charged again."""

    def __init__(self, task: Task, run: Runner, seconds: float, seed: int) -> None:
        self.task, self.seconds, self.seed, self._run = task, seconds, seed, run
        self.now, self.best, self.finished = 0.0, math.inf, 0
        self._runs: dict[str, tuple[Iterator[tuple[float, float]], list[tuple[float, float]]]] = {}

    @property
    def arms(self) -> int:
        return len(self._runs)

    def losses(self, config: Config, start: int = 0) -> Iterator[float]:
        """Those of the steps after `start`. Only a run that finishes in time counts."""
        if (key := repr(sorted(config.items()))) not in self._runs:
            self._runs[key] = self._run(config), []
        steps, known = self._runs[key]
        for at in range(start, self.task.steps):
            known += itertools.islice(steps, max(0, at + 1 - len(known)))
            loss, seconds = known[at]
            self.now += seconds
            if at + 1 == self.task.steps and self.now <= self.seconds and not math.isnan(loss):
                self.best, self.finished = min(self.best, loss), self.finished + 1
            yield loss

    @contextmanager
    def as_the_clock(self) -> Iterator[None]:
        with mock.patch.multiple(time, monotonic=lambda: self.now, perf_counter=lambda: self.now):
            yield


def _eliminator(match: Match, oracle: Callable[[Job], Any]) -> None:
    task = match.task
    search = Eliminator(
        Space(task.ranges), fidelities=task.steps, direction="minimize", seed=match.seed
    )
    with match.as_the_clock():
        search.run(oracle, deadline=match.seconds, progress=False)


def _loop(match: Match) -> None:
    def train(job: Job) -> Iterator[float]:
        yield from match.losses(job.config)

    _eliminator(match, train)


def _resuming(match: Match) -> None:
    def train(job: Job) -> float:
        steps = int(job.fidelity - job.start)
        return [*itertools.islice(match.losses(job.config, int(job.start)), steps)][-1]

    _eliminator(match, train)


def _optuna(sampler: str, pruner: str, match: Match, epsilon: float = 0.0) -> None:
    import optuna

    def suggested(trial: Any, name: str, own: Any) -> Any:
        if not isinstance(own, Continuous):
            return trial.suggest_categorical(name, own)
        suggest = trial.suggest_int if isinstance(own, Integer) else trial.suggest_float
        return suggest(name, own.low, own.high, log=own.log)

    def objective(trial: Any) -> float:
        config = {name: suggested(trial, name, own) for name, own in match.task.ranges.items()}
        for step, loss in enumerate(match.losses(config), 1):
            trial.report(-loss, step)
            if match.now > match.seconds:
                trial.study.stop()
            last = step == match.task.steps
            if math.isnan(loss) or match.now > match.seconds or (not last and trial.should_prune()):
                raise optuna.TrialPruned
        return -loss

    _peers.study(sampler, pruner, match.task.steps, match.seed, epsilon).optimize(objective)


def _blend_search(match: Match) -> None:
    """FLAML's own loop, with the scheduler that needs no Ray: it chooses each trial's length."""
    from flaml import BlendSearch, tune

    def domain(own: Any) -> Any:
        if not isinstance(own, Continuous):
            return tune.choice(own)
        if isinstance(own, Integer):
            return (tune.lograndint if own.log else tune.randint)(own.low, own.high + 1)
        return (tune.loguniform if own.log else tune.uniform)(own.low, own.high)

    steps = match.task.steps
    with match.as_the_clock(), mock.patch.object(time, "time", time.monotonic):
        search = BlendSearch(
            "loss",
            "min",
            {name: domain(own) for name, own in match.task.ranges.items()},
            resource_attr="steps",
            min_resource=max(1, steps // 9),
            max_resource=steps,
            reduction_factor=3,
            time_budget_s=match.seconds,
            seed=match.seed,
        )
        for trial in map(str, range(100_000)):
            if match.now > match.seconds:
                return
            if (config := search.suggest(trial)) is None:
                continue
            began, own = match.now, {name: config[name] for name in match.task.ranges}
            loss = [*itertools.islice(match.losses(own), round(config["steps"]))][-1]
            result = {"loss": loss, "time_total_s": match.now - began, "config": config}
            result |= {f"config/{name}": value for name, value in config.items()}
            with suppress(ValueError):
                search.on_trial_complete(trial, result, error=math.isnan(loss))


REFERENCE = "tpe_hyperband"
TUNERS: dict[str, Callable[[Match], None]] = {
    "cash_loop": _loop,
    "cash_resuming": _resuming,
    "cash_optuna": partial(_optuna, "cash", "cash"),
    REFERENCE: partial(_optuna, "tpe", "hyperband"),
    "tpe_median": partial(_optuna, "tpe", "median"),
    "blend_search": _blend_search,
}
