"""A replay against the sweep that it replays: what it saves, whom it finds, and why."""

from __future__ import annotations

from typing import Any

import numpy as np
import polars as pl

from .._results.facts import inside
from .._results.result import Result
from .._results.wording import amount, listed
from .._search.halving import halve_pool
from .._spec.arguments import Floats, Integers
from .._spec.notes import ENDED
from ..tables import CurveTable

_ETA = 3
# Fewer finished runs than this say nothing about capacity.
_FEWEST = 8


def _under_rating(table: CurveTable) -> dict[str, Any] | None:
    """How the runs' places change from the first rung to the last, by their capacity."""
    sign, arms = -1 if table.direction == "minimize" else 1, np.arange(len(table))
    first = table.scores(arms, 0 * arms, 0 * arms)
    runs = pl.DataFrame(
        {"size": table.capacity, "first": sign * first, "last": sign * table.values()}
    )
    runs = runs.filter(pl.all_horizontal(pl.all().is_finite()))
    if len(runs) < _FEWEST or runs["size"].n_unique() == 1:
        return None
    size, first, last = runs.select(pl.all().rank() / pl.len()).to_numpy().T
    # A run that starts low can only climb, whatever its size, so the start is taken out of both.
    start = np.column_stack([np.ones(len(runs)), first])
    size_left, last_left = (
        ranks - start @ np.linalg.lstsq(start, ranks, rcond=None)[0] for ranks in (size, last)
    )
    spread = np.linalg.norm(size_left) * np.linalg.norm(last_left)
    correlation = float(size_left @ last_left / spread) if spread > 1e-9 else 0.0
    largest = size >= np.quantile(size, 0.75)
    return {
        "correlation": correlation,
        "clear": abs(correlation) > 2 / np.sqrt(len(runs) - 1),
        "largest_first": float(first[largest].mean()),
        "largest_last": float(last[largest].mean()),
    }


def outcome(table: CurveTable, result: Result, logged: bool = False) -> dict[str, Any]:
    sign, noisy = -1 if table.direction == "minimize" else 1, inside(result).settings.noisy
    values = np.nan_to_num(sign * table.values(noisy), nan=-np.inf, posinf=-np.inf, neginf=-np.inf)

    def signed(arm: Integers, seed: Integers, rung: Integers) -> Floats:
        scores = sign * table.scores(arm, seed, rung)
        return np.where(np.isfinite(scores), scores, np.nan)

    pick, cost = halve_pool(signed, np.ones(len(table)), table.fidelities, _ETA)
    full = table.full_cost(logged)
    ends = np.minimum(table._grid.ends[table._first_run], table.fidelities[-1])
    last = sign * table._grid.cells("score", table._grid.last_rows())[table._first_run]
    short, final = ends < table.fidelities[-1], table._grid.final[table._first_run]
    return {
        "best": None if result.best is None else table.names[result.best],
        "top": [table.names[arm] for arm in result.top],
        "front": result.front and [table.names[arm] for arm in result.front],
        "fidelities": table.fidelities,
        "full_cost": full,
        "cost_fraction": result.cost / full,
        "sweep_cost": full if logged else float(ends.sum()),
        "regret": table.regret(result.best, noisy),
        "winner": table.names[int(values.argmax())] if np.isfinite(values).any() else None,
        "cut_short": len(result.arms.filter(pl.col("reason") == ENDED)),
        "stopped_early": [table.names[arm] for arm in np.flatnonzero(short & final)],
        "unfinished": [table.names[arm] for arm in np.flatnonzero(short & ~final)],
        "unfinished_ahead": [
            table.names[arm] for arm in np.flatnonzero(short & (last > values.max()))
        ],
        "halving": {
            "best": table.names[pick],
            "regret": table.regret(pick, noisy),
            "cost_fraction": cost / table.full_cost(),
        },
        "under_rating": _under_rating(table),
    }


def refutation(table: CurveTable, result: Result) -> str:
    """What the log's final scores say against the certificate. Empty if it holds."""
    settings = inside(result).settings
    if not result.certified or result.best is None or settings.measured_metrics:
        return ""
    values = table.values(settings.noisy) * (-1 if settings.minimize else 1)
    covered = ~result.arms["status"].is_in(["failed", "excluded"]).to_numpy()
    bar = np.full(len(table), values[result.top].min())
    if result.front is not None:
        known, bar = settings.known_metrics(), np.full(len(table), -np.inf)
        compared = [known[m["name"]] for m in settings.metrics or () if m["compared"]]
        for member in result.front:
            guarded = np.all([column[member] <= column for column in compared], axis=0)
            bar[guarded] = np.maximum(bar[guarded], values[member])
    covered[result.top] = False
    lead = np.where(covered & np.isfinite(values), values - bar, -np.inf)
    ahead = int(np.sum(lead > settings.epsilon * (1 + 1e-9)))
    if ahead <= (settings.within_top or 0) * len(table):
        return ""
    return (
        f"This certificate is wrong: in your log, {ahead:,} run(s) end more than "
        f"{settings.epsilon:g} better than its answer, "
        f"{table.names[int(lead.argmax())]} by {lead.max():.3g}."
    )


def _found(pick: Any, regret: float, winner: Any, epsilon: float) -> str:
    if pick is not None and pick == winner:
        return f"Yes: {pick}"
    if not np.isfinite(regret):
        return f"Not known: the log has no final score for its pick, {pick}"
    verdict = "As good" if regret <= epsilon else "No"
    return f"{verdict}: it picks {pick}, {regret:.3g} behind your {winner}"


def _about_capacity(found: dict[str, Any] | None) -> str:
    if found is None:
        return f"Not known: that needs --capacity, and {_FEWEST} finished runs of several sizes."
    leaning = "Yes" if found["correlation"] > 0 else "No, it over-rates them"
    answer = leaning if found["clear"] else "Not clearly"
    return (
        f"{answer}. Among runs that start alike, size and final place correlate by "
        f"{found['correlation']:.2f}. The largest quarter are ahead of "
        f"{found['largest_first']:.0%} of the finished runs at the first rung, and of "
        f"{found['largest_last']:.0%} at the last."
    )


def findings(fields: dict[str, Any], result: Result) -> list[str]:
    """`outcome`, as questions and answers."""
    settings, halving, spent = inside(result).settings, fields["halving"], fields["sweep_cost"]
    saved = f"{1 - result.cost / spent:.0%}" if result.cost < spent else "Nothing"
    lines = [
        f"What would it have saved? {saved}: it spends {amount(result.cost)} where your sweep "
        f"spent {amount(spent)}. That is {fields['cost_fraction']:.1%} of training all in full."
    ]
    if early := fields["stopped_early"]:
        lines.append(
            f"{len(early):,} run(s) are taken to have ended by their own "
            "early stopping, so their last "
            f"score is final: {listed(early)}. If any was pruned, say so in a column 'state'."
        )
    if unfinished := fields["unfinished"]:
        lines.append(
            f"Not covered by the log: {len(unfinished):,} run(s) were pruned, "
            "failed or are still going, "
            f"so how they end is not known: {listed(unfinished)}. Your winner "
            "is the best of the others."
        )
    if ahead := fields["unfinished_ahead"]:
        lines.append(f"Some of those had already scored better than it: {listed(ahead)}.")
    if fields["cut_short"]:
        lines.append(
            f"It would have gone on with {fields['cut_short']:,} run(s) past the end of their "
            "logs. How they end is not known: the certificate leaves them out, and the true cost "
            "would be higher."
        )
    if settings.question == "top" and not settings.metrics:
        ours, theirs = (
            _found(found["best"], found["regret"], fields["winner"], settings.epsilon)
            for found in (fields, halving)
        )
        lines += [
            f"Would it have found your winner? {ours}.",
            f"Would successive halving (eta = {_ETA})? {theirs}, for "
            f"{halving['cost_fraction']:.1%} of training all in full.",
        ]
    capacity = _about_capacity(fields["under_rating"])
    return [*lines, f"Does short training under-rate big models here? {capacity}"]
