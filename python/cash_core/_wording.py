"""A result in plain words."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from ._settings import Settings

if TYPE_CHECKING:
    from ._result import Result

# The most failed arms that are named.
_NAMED = 10
_WHY_NOT = {
    "running": "the search is still running",
    "budget": "the budget ran out",
    "max_seeds": "max_seeds ran out",
    "envelope_refuted": "the data refute the given envelope",
    "floor": "the bias that is left at the top rung keeps the gap above epsilon",
    "schedule": "the schedule of rounds ended with the gap above epsilon",
    "all_failed": "every arm failed",
}


def assumptions(result: Result, name: Callable[[int], str] = str) -> list[str]:
    """All that the certificate rests on."""
    settings, summary = result._settings, result._summary
    said = [_envelope(settings), _noise(settings)]
    if summary["unequal_noise"]:
        said.append("The data refute equal noise across arms, so the bounds were widened.")
    if settings.monotone_from is not None:
        start = max(settings.monotone_from, settings.fidelities[0])
        said.append(f"From fidelity {start:g} on, training never makes an arm's mean score worse.")
    if settings.target is not None:
        said.append(
            f"An arm's value is its mean score at fidelity {settings.target:g}: the envelope "
            "holds that far, and training past the top rung never makes the score worse."
        )
    if settings.earlier is not None:
        said.append("This pool's curves are like those of the search that fitted the envelope.")
    if summary["failed"]:
        failed = result.arms["arm"].filter(result.arms["status"] == "failed").head(_NAMED)
        listed = ", ".join(map(name, failed)) + (", ..." if summary["failed"] > len(failed) else "")
        said.append(f"Failed arms are not covered ({summary['failed']:,}: {listed}).")
    if summary["violations"]:
        arm, rung, bound, score = summary["violations"][0]
        outcome = "is refuted" if summary["basis"] == "given" else "was refitted to cover them"
        said.append(
            f"The audit found {len(summary['violations']):,} arm(s) that beat their earlier bound, "
            f"so the envelope {outcome}: arm {name(arm)} was bounded by {bound:.6g} at fidelity "
            f"{settings.fidelities[rung]:g} and ended at {score:.6g}."
        )
    return said


def _envelope(settings: Settings) -> str:
    if settings.calibration is not None:
        return (
            "The calibrated envelope holds for the best arm: it rises no more than the calibrated "
            "arms of its size or smaller allow. This is fitted, not proved."
        )
    if settings.guessed:
        return (
            "The heuristic envelope holds for the best arm: its bias is in proportion to capacity "
            f"and falls like f^-{settings.alpha:g}. This is a rule of thumb, not proved."
        )
    if settings.g is None:
        return (
            "The learned envelope holds for the best arm: its curve is like those of the arms "
            "that were trained further. This is fitted, not proved."
        )
    return (
        "The given envelope holds for the best arm: at fidelity f its mean is at most "
        f"g * f^-{settings.alpha:g} short of its final one."
    )


def _noise(settings: Settings) -> str:
    if settings.sigma is None:
        return (
            "Noise is Gaussian, equal across arms and independent across seeds; sigma is estimated."
        )
    if not settings.noisy:
        return "There is no noise: an arm's value is the final score of its one run (seed 0)."
    low, high = min(settings.sigma), max(settings.sigma)
    sigma = f"{low:g}" if low == high else f"{low:g} to {high:g}, by rung"
    return f"Seeds are independent, and their noise is sub-Gaussian with sigma = {sigma}."


def describe(result: Result, names: Sequence[Any] | None = None) -> str:
    """The whole verdict. With `names`, arms are called by those and not by their rows."""
    settings, summary, lines = result._settings, result._summary, []
    name = str if names is None else lambda arm: str(names[arm])
    if result.best is not None:
        seeds = summary["best_row"][2]
        mean = f", mean of {seeds} seeds" if seeds > 1 else ""
        lines.append(
            f"{'Best' if result.certified else 'Best guess'}: arm {name(result.best)}, "
            f"score {result.score:.6g} at fidelity {result.fidelity:g}{mean}."
        )
    if result.certified:
        lines.append(
            f"Certified: within {settings.epsilon:g} of the best of {len(settings.capacity):,} "
            f"arms, with probability {1 - settings.delta:.6g} "
            f"({'proved' if result.proved else 'not proved'}; {result.basis} envelope)."
        )
    else:
        lines.append(f"Not certified: {_WHY_NOT[result.stop_reason]}.")
    lines.append(
        f"Gap {result.gap:.3g}. Cost {amount(result.cost)} in {summary['jobs']:,} jobs; "
        f"{summary['audited']:,} parked arm(s) audited."
    )
    if result.expected_remaining:
        lines.append(f"Expected remaining spend: about {amount(result.expected_remaining)}.")
    if len(result.lost):
        lost = amount(float(result.lost["cost"].sum()))
        lines.append(f"{len(result.lost):,} lost attempt(s) cost up to {lost} more.")
    return "\n".join([*lines, "Assumptions:", *(f"- {line}" for line in assumptions(result, name))])


def amount(cost: float) -> str:
    return f"{cost:,.0f}" if cost >= 100 else f"{cost:.3g}"


def progress_line(result: Result) -> str:
    budget, remaining = result._settings.budget, result.expected_remaining
    spend = f"spend {amount(result.cost)}"
    spend += "" if budget is None else f" of {amount(budget)}"
    spend += f" (about {amount(remaining)} to go)" if remaining else ""
    leader = "none" if result.best is None else f"arm {result.best} ({result.score:.4g})"
    racing = result._summary["racing"]
    return f"{spend} | {racing:,} in the race | leader {leader} | gap {result.gap:.3g}"
