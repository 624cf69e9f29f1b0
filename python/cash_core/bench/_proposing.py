"""The study of the proposer, beside random proposals, Optuna's TPE and largest-first."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl

from .. import proposer
from . import _plots
from ._spaces import Chain, Choices, Listed, Truth
from ._tasks import Table
from ._trials import Bench, Rows

_TANGLES = (0.7, 2.0)
_VARIANTS: dict[str, dict[str, Any]] = {
    "Gradient proposer": {},
    "… without weights": {"weighted": False},
    "… without shrinking": {"shrink": math.inf},
}


@dataclass
class _Counted:
    """Notes how many samples had been drawn, and how many proposed, after each batch."""

    inner: proposer.GradientProposer
    counts: list[tuple[int, int]] = field(default_factory=list)

    def propose(self, count: int, tried: Sequence[proposer.Tried]) -> list[Choices]:
        fresh = self.inner.propose(count, tried)
        self.counts.append((self.inner.drawn, len(tried) + len(fresh)))
        return fresh


class _Tpe:
    """Optuna's TPE, told the final score of every trial."""

    def __init__(self, space: proposer.Space, seed: int) -> None:
        import optuna
        from optuna import distributions as kinds

        optuna.logging.set_verbosity(optuna.logging.ERROR)
        self._study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=seed))
        self._kinds: dict[str, Any] = {
            own.name: kinds.CategoricalDistribution(own.options) for own in space._options
        }
        for name, span in space._ranges:
            kind: Any = (
                kinds.IntDistribution
                if isinstance(span, proposer.Integer)
                else kinds.FloatDistribution
            )
            self._kinds[name] = kind(span.low, span.high, log=span.log)

    def propose(self, count: int, tried: Sequence[proposer.Tried]) -> list[Choices]:
        if tried:
            self._study.tell(len(tried) - 1, min(tried[-1].losses.values()))
        return [self._study.ask(self._kinds).params]


def _in_full(truth: Truth, source: proposer.Proposer, trainings: int, batch: int) -> float:
    source = truth.snapped(source)
    tried: list[proposer.Tried] = []
    while len(tried) < trainings and (fresh := source.propose(batch, tried)):
        tried += [proposer.Tried(row, {1: -truth.value(row)}) for row in fresh]
    return max(truth.value(arm.row) for arm in tried)


def _eliminating(truth: Truth, source: proposer.Proposer, trainings: int, batch: int) -> float:
    result = proposer.search(
        truth.space,
        truth,
        budget=trainings * truth.fidelities[-1],
        proposer=truth.snapped(source),
        batch=batch,
        capacity="capacity",
        fidelities=truth.fidelities,
        epsilon=0.005,
        direction="maximize",
    )
    return truth.value(result.config or {})


def _methods(where: float | Table, trainings: int, seed: int) -> Rows:
    import torch

    torch.set_num_threads(1)
    truth: Truth = Listed(where, seed) if isinstance(where, Table) else Chain(where, seed)
    batch = 16 if isinstance(where, Table) else min(48, trainings)
    random = proposer.RandomProposer(truth.space, seed)
    # The slow comparisons are left out on the more tangled space.
    thorough = where != _TANGLES[-1]
    counted = {
        name: _Counted(proposer.GradientProposer(truth.space, seed, **options))
        for name, options in _VARIANTS.items()
        if thorough or not options
    }
    found = {
        (name, trainings): _eliminating(truth, source, trainings, batch)
        for name, source in counted.items()
    }
    found["Random proposals, in full", 4 * trainings] = _in_full(
        truth, random, 4 * trainings, 4 * trainings
    )
    found["Random proposals, eliminated", trainings] = _eliminating(
        truth, random, trainings, 2 * trainings
    )
    if thorough:
        found["Optuna's TPE, in full", trainings] = _in_full(
            truth, _Tpe(truth.space, seed), trainings, 1
        )
    found["Largest first, in full", trainings] = max(truth.largest(trainings))
    space = where.name if isinstance(where, Table) else f"chain, tangle {where:g}"
    return [
        {
            "space": space,
            "method": name,
            "trainings": budget,
            "seed": seed,
            "regret": truth.best - value,
        }
        | {"counts": [list(pair) for pair in counted[name].counts] if name in counted else []}
        for (name, budget), value in found.items()
    ]


def proposals(bench: Bench) -> None:
    """Regret for a budget of full trainings, on synthetic spaces, and on naap440 if it is given."""
    spaces: list[tuple[Any, int]] = [(tangle, bench.size(250, 12)) for tangle in _TANGLES]
    listed = [table for table in bench.tables if table.name == "naap440"]
    spaces += itertools.product(listed, (16, 40))
    calls = itertools.product(spaces, range(bench.count(30)))
    trials = bench.map(_methods, ((*space, seed) for space, seed in calls))
    regrets, growth = [], []
    with _plots.panels(bench.path(".png"), 1, 1, (6.5, 4.0)) as (panel,):
        for (space, method, budget), rows in trials.group_by(
            "space", "method", "trainings", maintain_order=True
        ):
            regret = rows["regret"].to_numpy()
            regrets.append(
                (
                    space,
                    method,
                    budget,
                    f"{regret.mean():.4f} ± {regret.std() / len(rows) ** 0.5:.4f}",
                )
            )
            counts = np.array([pair for pairs in rows["counts"].to_list() for pair in pairs])
            if len(counts) > len(rows) and "weights" not in method:
                slope = np.polyfit(np.log(counts[:, 0]), np.log(counts[:, 1]), 1)[0]
                growth.append((space, method, budget, f"{slope:.2f}"))
                label = f"{space}, {budget} trainings: {method}, slope {slope:.2f}"
                panel.loglog(*counts.T, ".", alpha=0.3, label=label)
        panel.set(xlabel="Samples drawn", ylabel="Samples evaluated")
        panel.legend(frameon=False, fontsize=7)
    heads = ["Space", "Method", "Full trainings"]
    bench.save(
        trials,
        pl.DataFrame(regrets, [*heads, "Regret"], orient="row"),
        pl.DataFrame(growth, [*heads, "Exponent of evaluations in samples"], orient="row"),
    )
