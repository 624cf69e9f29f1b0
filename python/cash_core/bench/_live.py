"""The study that trains real CNNs, and goes by the wall clock."""

from __future__ import annotations

import tempfile
import time
import uuid

import numpy as np
import polars as pl
import torch

from .. import cnn
from .._spec.arguments import Floats, Integers
from .._spec.jobs import Job
from .._spec.ladder import ladder
from ..cnn import fashion
from ..torch import TorchOracle, count
from ._meter import Meter
from ._methods import read_method
from ._tasks import Task
from ._trials import Bench, Rows

_METHODS = ("cash", "halving", "low_rung", "top_rung")
_FRESH_SEEDS = range(1, 6)


class _Trainer:
    def __init__(self, oracle: TorchOracle, pool: pl.DataFrame, rungs: list[float]) -> None:
        self._oracle, self._pool, self._rungs = oracle, pool, rungs
        self._name = uuid.uuid4().hex
        self._saved: dict[tuple[int, int], float] = {}

    def __call__(self, arm: Integers, seed: Integers, rung: Integers) -> Floats:
        return np.array(list(map(self._train, arm.tolist(), seed.tolist(), rung.tolist())))

    def _train(self, arm: int, seed: int, rung: int) -> float:
        start, self._saved[arm, seed] = self._saved.get((arm, seed), 0), self._rungs[rung]
        config, top = self._pool.row(arm, named=True), self._rungs[-1]
        return float(
            self._oracle(
                Job(0, arm, seed, seed, rung, start, self._rungs[rung], top, config, self._name)
            )
        )


def _search(method: str, arms: int, images: int, epochs: int) -> Rows:
    torch.set_num_threads(1)
    pool, rungs = cnn.Space().sample(arms), ladder(1, epochs, 1.6)
    params = np.array([count(cnn.build, row).params for row in pool.iter_rows(named=True)], float)
    with tempfile.TemporaryDirectory() as folder:
        oracle = fashion.oracle(*fashion.load(train=images, validation=images // 2), folder)
        train, unknown = _Trainer(oracle, pool, rungs), np.zeros(arms)
        task = Task(
            {"capacity": params},
            rungs,
            list(range(len(rungs))),
            train,
            unknown,
            unknown + 1,
            0.005,
            unknown,
        )
        meter, started = Meter(task), time.perf_counter()
        read_method(method)(meter, 0)
        seconds, seeds = time.perf_counter() - started, np.array(_FRESH_SEEDS)
        fresh = train(np.full_like(seeds, meter.held), seeds, np.full_like(seeds, len(rungs) - 1))
    cost, error = meter.spent / task.full_cost, fresh.std(ddof=1) / len(fresh) ** 0.5
    found = {
        "winner": meter.held,
        "params": int(params[meter.held]),
        "accuracy": fresh.mean(),
        "error": error,
    }
    return [{"method": method, "seconds": seconds, "cost": cost, **found}]


def live(bench: Bench) -> None:
    sizes = bench.size(150, 6), bench.size(2000, 200), bench.size(12, 2)
    runs = bench.map(_search, ((method, *sizes) for method in _METHODS))
    summary = pl.DataFrame(
        {
            "Method": f"`{row['method']}`",
            "Wall clock": f"{row['seconds']:.0f} s",
            "Share of all epochs": f"{row['cost']:.0%}",
            "Winner": f"arm {row['winner']}, {row['params']:,} parameters",
            "On fresh seeds": f"{row['accuracy']:.3f} ± {row['error']:.3f}",
        }
        for row in runs.iter_rows(named=True)
    )
    bench.save(runs, summary)
