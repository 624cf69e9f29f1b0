"""A result in plain words."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from ._settings import Settings

if TYPE_CHECKING:
    from ._result import Result

_WHY_NOT = {
    "running": "the search is still running",
    "budget": "the budget ran out",
    "max_seeds": "max_seeds ran out",
    "envelope_refuted": "the data refute the given envelope",
    "all_failed": "every arm failed",
}


def assumptions(settings: Settings, summary: dict[str, Any], failed: list[int]) -> list[str]:
    """All that the certificate rests on. `failed` holds the first few arms that failed."""
    said = [_envelope(settings), _noise(settings)]
    if summary["unequal_noise"]:
        said.append("The data refute equal noise across arms, so the bounds were widened.")
    if settings.monotone_from is not None:
        start = max(settings.monotone_from, settings.fidelities[0])
        said.append(f"From fidelity {start:g} on, training never makes an arm's mean score worse.")
    if summary["failed"]:
        listed = ", ".join(map(str, failed)) + (", ..." if summary["failed"] > len(failed) else "")
        said.append(f"Failed arms are not covered ({summary['failed']:,}: {listed}).")
    if summary["violations"]:
        arm, rung, bound, score = summary["violations"][0]
        outcome = "is refuted" if summary["basis"] == "given" else "was refitted to cover them"
        said.append(
            f"The audit found {len(summary['violations']):,} arm(s) that beat their earlier bound, "
            f"so the envelope {outcome}: arm {arm} was bounded by {bound:.6g} at fidelity "
            f"{settings.fidelities[rung]:g} and ended at {score:.6g}."
        )
    return said


def _envelope(settings: Settings) -> str:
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
        return "Noise is Gaussian, equal across arms and independent across seeds; sigma is estimated."
    if not settings.noisy:
        return "There is no noise: an arm's value is the final score of its one run (seed 0)."
    low, high = min(settings.sigma), max(settings.sigma)
    sigma = f"{low:g}" if low == high else f"{low:g} to {high:g}, by rung"
    return f"Seeds are independent, and their noise is sub-Gaussian with sigma = {sigma}."


def describe(result: Result, settings: Settings, summary: dict[str, Any]) -> str:
    lines = []
    if result.best is not None:
        _, rung, seeds = summary["best_row"]
        mean = f", mean of {seeds} seeds" if seeds > 1 else ""
        lines.append(
            f"{'Best' if result.certified else 'Best guess'}: arm {result.best}, "
            f"score {result.score:.6g} at fidelity {settings.fidelities[rung]:g}{mean}."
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
        f"Gap {result.gap:.3g}. Cost {result.cost:,.10g} in {summary['jobs']:,} jobs; "
        f"{summary['audited']:,} parked arm(s) audited."
    )
    return "\n".join([*lines, "Assumptions:", *(f"- {line}" for line in result.assumptions)])
