"""Why one arm stands where it does."""

from __future__ import annotations

import math
from typing import Any

import polars as pl

from .facts import Facts, inside
from .wording import amount

_HEADLINES = {
    "best": "leads",
    "chosen": "is part of the answer",
    "racing": "is still in the race",
    "parked": "is parked",
    "failed": "failed",
    "excluded": "is excluded",
    "untried": "never ran",
}
# With more rungs than this, only the last are listed.
_LISTED = 8


def _scores(result: Facts, arm: int) -> str:
    log = result.log.filter(pl.col("arm") == arm, pl.col("score").is_finite())
    if not inside(result).settings.noisy:
        log = log.filter(seed=0)
    means = log.group_by("fidelity").agg(pl.mean("score"), pl.len()).sort("fidelity")
    listed = [
        f"{score:.6g} at {fidelity:g}" + (f" ({seeds} seeds)" if seeds > 1 else "")
        for fidelity, score, seeds in means.tail(_LISTED).rows()
    ]
    return f"Scores by fidelity: {', '.join(listed)}." if listed else "It has no score."


def _against(result: Facts, row: dict[str, Any]) -> str:
    settings, guard = inside(result).settings, row["guard"]
    if not math.isfinite(row["optimistic"]) or guard is None:
        return "Nothing rules it out yet: it has no bound, or no finished arm to be held against."
    finished = row["fidelity"] == settings.fidelities[-1] and settings.target is None
    basis = "allowing for noise" if finished else f"by the {result.basis} envelope"
    own = f"Its bound, {basis}, is {row['optimistic']:.6g}: were it the best arm, "
    own += "it would end no better."
    own = f"It ended at {row['score']:.6g}." if finished and not settings.noisy else own
    assured = result.arms["assured"][guard]
    rival = f"arm {inside(result).name(guard)}, which is assured of {assured:.6g}"
    lead = (row["optimistic"] - assured) * (-1 if settings.minimize else 1)
    if row["status"] == "racing":
        return f"{own} That does not yet rule it out against {rival}."
    if lead > settings.epsilon:
        # A paired test cleared it, or its last results came after the certificate.
        return f"{own} Its seeds were enough to show it within {settings.epsilon:g} of {rival}."
    margin = f"{abs(lead):.3g} {'behind' if lead < 0 else 'ahead'}"
    return f"{own} It lost to {rival}: that is {margin}, and epsilon is {settings.epsilon:g}."


def _untried(result: Facts, row: dict[str, Any]) -> str:
    if row["forecast"] is not None:
        return f"Its columns forecast {row['forecast']:.6g}. {_against(result, row)}"
    if inside(result).summary["left_out"]:
        return "within_top needs only a sample of the pool, and may have left it out."
    return "Nothing rules it out yet."


def _above_limits(result: Facts, row: dict[str, Any]) -> str:
    values = (
        (m, row.get(f"{m['name']}_metric", row.get(m["name"])))
        for m in inside(result).settings.metrics or ()
    )
    return " ".join(
        f"Its {metric['name']} is {value:.6g}, above the limit of {metric['limit']:g}."
        for metric, value in values
        if None not in (value, metric["limit"]) and value > metric["limit"]
    )


def explain(result: Facts, arm: int) -> str:
    row = result.arms.row(arm, named=True)
    status, epsilon = row["status"], inside(result).settings.epsilon
    headline = "won" if status == "best" and result.certified else _HEADLINES[status]
    lines = [
        f"Arm {inside(result).name(arm)} {headline}, at a cost of {amount(row['cost'])}.",
        _scores(result, arm),
    ]
    if status == "failed":
        lines.append(f"Reason: {row['reason']}. The certificate does not cover it.")
    elif status == "excluded":
        lines.append(_above_limits(result, row))
    elif status == "untried":
        lines[1] = _untried(result, row)
    elif status in ("best", "chosen") and math.isfinite(row["assured"]):
        parked = result.arms.filter(guard=arm, status="parked")
        lines.append(
            f"It is assured of {row['assured']:.6g}, which parks {len(parked):,} arm(s). "
            f"The gap is {result.gap:.3g}, and epsilon is {epsilon:g}."
        )
    elif status == "best":
        lines.append("No arm is finished. It has the best score at the highest rung reached.")
    else:
        lines.append(_against(result, row))
    if arm in inside(result).summary["audited"]:
        lines.append("It was parked, and then drawn at random for the audit.")
    return "\n".join(lines)
