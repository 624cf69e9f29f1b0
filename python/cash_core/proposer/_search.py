"""Proposing and eliminating in turn."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from typing import Any

import polars as pl

from .._eliminator import Eliminator
from .._journal.file import JournalFile
from .._journal.loading import load
from .._results.facts import inside
from .._results.result import Result
from .._spec.arguments import integer, number
from .._spec.jobs import Job
from .._spec.spaces.space import Space
from ._gradient import GradientProposer
from ._proposers import Proposer, Tried

# A batch is sized to need at most this part of the budget left, so that the last one is certified.
_PART = 0.5
# A batch that is excluded, or looks hopeless, costs nothing. The search ends after this many in
# a row, or after ten times as many if it has yet to train any arm.
_MOST_FREE = 10


def _tried(result: Result) -> list[Tried]:
    configs, sign = inside(result).configs, 1 if inside(result).settings.minimize else -1
    tried = [Tried(configs[arm], {}) for arm in range(len(configs))]
    means = result.log.group_by("arm", "fidelity").agg(pl.mean("score")).sort("arm", "fidelity")
    for arm, fidelity, score in means.iter_rows():
        tried[arm].losses[fidelity] = sign * score if math.isfinite(score) else math.nan
    return tried


def _began_with_a_pool(journal: Any) -> bool:
    """Up to 0.1 the default was a `GradientProposer`, and its journals go on with that."""
    loaded = journal is not None and load(JournalFile(journal))
    return bool(loaded and loaded[0].settings.of_space is None)


def search(
    space: Space,
    oracle: Callable[[Job], Any],
    *,
    budget: float,
    proposer: Proposer | None = None,
    batch: int = 48,
    run: Mapping[str, Any] | None = None,
    **arguments: Any,
) -> Result:
    """Proposes a batch of arms, searches until the pool so far is certified, and repeats until the
    budget is spent, or new batches no longer look worth training. The certificate covers the arms
    proposed, not the whole space.

    Args:
        space: The space. Each arm's `config` is its choices, and what the space's `row` adds.
        oracle: As for `Eliminator.run`.
        budget: A cap on the cost.
        proposer: With none, this is `Eliminator(space, budget=budget).run(oracle)`. With a journal,
            its first batch must be the same each time.
        batch: The arms proposed at a time.
        run: Further arguments of `Eliminator.run`, such as `workers`.
        arguments: Those of `Eliminator`. The forecast reads the choices, and what `row` adds.
    """
    if not number("budget", budget) < math.inf:
        raise ValueError(f"budget must be finite, as the space may never run out; got {budget}")
    count = batch = integer("batch", batch, 1)
    if proposer is None and _began_with_a_pool(arguments.get("journal")):
        proposer = GradientProposer(space, arguments.get("seed", 0))
    if proposer is None:
        with Eliminator(space, budget=budget, **arguments) as eliminator:
            return eliminator.run(oracle, **(run or {}))
    pool = [space.row(choices) for choices in proposer.propose(batch, [])]
    with Eliminator(pool, budget=budget, **arguments) as eliminator:
        spent, free = 0.0, 0
        while (result := eliminator.run(oracle, **(run or {}))).stop_reason != "budget":
            free = free + 1 if result.cost == spent else 0
            per_arm, spent = (result.cost - spent) / count, result.cost
            per_arm = max(per_arm, spent / len(inside(result).configs))
            wanted = min(batch, int(_PART * (budget - spent) / per_arm)) if per_arm else batch
            proposed = proposer.propose(wanted, _tried(result)) if wanted > 0 else []
            count = len(proposed)
            if not count or free > _MOST_FREE * (1 if spent else 10):
                break
            eliminator.add([space.row(choices) for choices in proposed])
    return result
