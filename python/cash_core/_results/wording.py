"""A result in plain words."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import polars as pl

from .._spec.cells import as_text
from .._spec.notes import ENDED
from .._spec.settings import Settings
from .facts import Facts, inside
from .remarks import remarks

# The most items of a list that are named.
_NAMED = 10
# The most settings that are shown, and the most letters of each.
_SHOWN, _LETTERS = 12, 40
_ABANDONED = "the search is unfinished, and no process runs it. The same call goes on with it"
_CUT_SHORT = ("running", "budget", "deadline")
_WHY_NOT = {
    "running": "the search is still running",
    "budget": "the budget ran out",
    "deadline": "the time ran out",
    "max_seeds": "max_seeds ran out",
    "envelope_refuted": "the data refute the given envelope",
    "floor": "the bias that is left at the top rung keeps the gap above epsilon",
    "schedule": "the schedule of rounds ended with the gap above epsilon",
    "infeasible": "no arm keeps to the constraints",
    "direction": "training makes the score worse, and no direction was given",
    "most_failed": "most of the arms that were tried have failed, and they are not covered",
    "all_failed": "every arm failed",
}


def assumptions(result: Facts) -> list[str]:
    """All that the certificate rests on."""
    settings, summary, name = inside(result).settings, inside(result).summary, inside(result).name
    whom = "the best arm" if settings.question == "top" else "every arm"
    whom = whom if settings.top_k == 1 else f"the {settings.top_k} best arms"
    said = [_envelope(settings).format(whom), _noise(settings)]
    if read := settings.feature_names:
        sized = settings.signals is not None or settings.capacity.min() < settings.capacity.max()
        others = ["capacity"] * int(sized) + ["prior"] * (settings.prior is not None)
        besides = f", besides each arm's {' and '.join(others)}" if others else ""
        columns = listed(read)
        said.insert(1, f"The forecast reads the columns {columns}{besides}.")
    if settings.of_space == "sample":
        said.append(
            "A uniform sample stands for the space, and is large enough to hold a point from its "
            f"top {100 * (settings.within_top or 0):.3g}%. Points near the best arms were added."
        )
    if summary["left_out"]:
        said.append(
            f"A uniform sample stands for the pool, and {summary['left_out']:,} arms were left "
            "out of it. It is drawn so as to hold an arm from the top share."
        )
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
    for metric in settings.metrics or ():
        if metric["measured"]:
            said.append(_measuring(metric["name"], *metric["measured"]))
    if inside(result).observed:
        said.append(
            "No observed run was left out, renumbered or picked from several tries for its scores. "
            "Stopping runs for the scores that they had logged is allowed."
        )
    if settings.kept_seeds and settings.noisy:
        said.append("No arm was added or dropped, in an edit, for the luck of the seeds so far.")
    if settings.like:
        said.append(
            f"{len(settings.like)} earlier sweep(s) chose the first arms, and the forecast reads "
            "their predictions as columns. Their scores do not count."
        )
    if settings.earlier is not None:
        said.append("This pool's curves are like those of the search that fitted the envelope.")
    if ended := inside(result).log_ended:
        said.append(f"Arms whose logs end too soon are not covered ({ended:,}).")
    if summary["failed"] > ended:
        rows = result.arms.filter(pl.col("reason").ne_missing(ENDED), status="failed")
        failed = rows["arm"].head(_NAMED + 1).to_list()
        some = listed(failed, name)
        said.append(f"Failed arms are not covered ({len(rows):,}: {some}).")
        reason = " ".join(str(result.arms["reason"][failed[0]]).split())
        reason = reason if len(reason) < 400 else f"{reason[:100]} ... {reason[-300:]}"
        said.append(f"Arm {name(failed[0])} failed with: {reason}")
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
    if settings.bounds is not None:
        return (
            f"Every score lies from {settings.bounds[0]:g} to {settings.bounds[1]:g}, and does not "
            "depend on the order of the examples. An arm that fails on any is not covered."
        )
    if settings.calibration is not None:
        return (
            "The calibrated envelope holds for {}: it rises no more than the calibrated "
            "arms of its size or smaller allow. This is fitted, not proved."
        )
    if settings.guessed:
        return (
            "The heuristic envelope holds for {}: its bias is in proportion to capacity "
            f"and falls like {_decay(settings)}. This is a rule of thumb, not proved."
        )
    if settings.g is None:
        return (
            "The forecast holds for {}: it ends as do the arms that are like it, in "
            "columns and in curve, and that were trained further. This is fitted, not proved."
        )
    return (
        "The given envelope holds for {}: at fidelity f its mean is at most "
        f"g * {_decay(settings)} short of its final one."
    )


def _decay(settings: Settings) -> str:
    return f"{'psi(f)^' if settings.vectors else 'f^-'}{settings.alpha:g}"


def _measuring(name: str, sigma: float, tolerance: float) -> str:
    if sigma == 0:
        return f"One reading of {name}, at the first rung, is its true value."
    return (
        f"Readings of {name} are independent across seeds, and sub-Gaussian with sigma = "
        f"{sigma:g}. An answer's true value may be {tolerance:g} above what is claimed."
    )


def _noise(settings: Settings) -> str:
    if settings.noisy and settings.basis == "learned" and settings.rounds is None:
        known = "estimated" if settings.sigma is None else f"at most {max(settings.sigma):g}"
        return (
            f"Noise is Gaussian and independent across seeds; sigma is {known}. Finished arms are "
            "compared by standard errors, which are no bounds."
        )
    if settings.sigma is None:
        return (
            "Noise is Gaussian, equal across arms and independent across seeds; sigma is estimated."
        )
    if not settings.noisy:
        value = {"last": "final", "best": "best", "mean": "mean"}[settings.summary]
        return f"An arm's value is the {value} score of its one run (seed 0), with no noise."
    low, high = min(settings.sigma), max(settings.sigma)
    sigma = f"{low:g}" if low == high else f"{low:g} to {high:g}, by rung"
    return f"Seeds are independent, and their noise is sub-Gaussian with sigma = {sigma}."


def listed(items: Sequence[Any], name: Callable[[Any], str] = str) -> str:
    return ", ".join(map(name, items[:_NAMED])) + (" and more" if len(items) > _NAMED else "")


def _claim(result: Facts) -> str:
    settings, summary = inside(result).settings, inside(result).summary
    metrics, epsilon = settings.metrics or [], f"{settings.epsilon:g}"
    compared = " and ".join(metric["name"] for metric in metrics if metric["compared"])
    limits = [f"{m['name']} <= {m['limit']:g}" for m in metrics if m["limit"] is not None]
    arms = f"{inside(result).size - summary['failed'] - summary['excluded']:,} arms" + (
        f" (those with {', '.join(limits)})" if limits else ""
    )
    if settings.of_space == "sample" and settings.question == "top" and settings.top_k == 1:
        share = f"{100 * (settings.within_top or 0):.3g}% of the space"
        keeps = "".join(f" has {each} and" for each in limits)
        return f"at most {share}{keeps} ends more than {epsilon} better"
    if settings.question == "front":
        return f"each of {arms} has one here within {epsilon} and no higher in {compared}"
    if settings.top_k > 1:
        return f"no other of {arms} beats any of these by more than {epsilon}"
    if settings.within_top is not None:
        return f"at most {100 * settings.within_top:.3g}% of {arms} end more than {epsilon} better"
    claim = f"within {epsilon} of the best of {arms}"
    if settings.question == "smallest":
        near = settings.epsilon / (2 if settings.noisy else 1)
        return f"{claim}, and none with less {compared} is within {near:g}"
    return claim


def _setting(value: object) -> str:
    text = f"{value:.6g}" if isinstance(value, float) else " ".join(as_text(value).split())
    return text if len(text) <= _LETTERS else f"{text[: _LETTERS - 3]}..."


def settings_of_best(result: Facts) -> str:
    shown = [(name, v) for name, v in inside(result).shown.items() if v is not None]
    listed = ", ".join(f"{name}={_setting(value)}" for name, value in shown[:_SHOWN])
    return listed + (", ..." if len(shown) > _SHOWN else "")


def percent(chance: float) -> str:
    if chance < 0.001:
        return "under 0.1%"
    return f"{chance:.0%}" if chance >= 0.1 else f"{chance:.1%}"


def _is_theorem(result: Facts) -> bool:
    settings = inside(result).settings
    return result.basis == "given" and not settings.guessed and settings.sigma is not None


def _terms(result: Facts) -> str:
    """Only a theorem is stated with a probability."""
    if _is_theorem(result):
        delta = inside(result).settings.delta
        return f"with probability {1 - delta:.6g} (proved; given envelope; risk {percent(delta)})."
    if result.basis == "learned":
        return f"at an estimated risk of {percent(result.risk)} (a forecast, not a proof)."
    kind = "heuristic" if inside(result).settings.guessed else result.basis
    fitted = "the estimate of the noise" if kind == "given" else f"the {kind} envelope"
    return f"if {fitted} holds. The risk that it does not is unknown (not proved)."


def _risk(result: Facts) -> str:
    """Of a search that has not stopped at its δ."""
    if result.basis != "learned" or result.stop_reason in ("direction", "most_failed"):
        return "Its risk is unknown, and counts as 100%."
    return f"The estimated risk is {percent(result.risk)}."


def _coverage(result: Facts) -> list[str]:
    summary, ended = inside(result).summary, inside(result).log_ended
    kinds = {kind: summary[kind] for kind in ("untried", "failed", "excluded")}
    kinds |= {"failed": summary["failed"] - ended, "past the end of their logs": ended}
    counts = [f"{count:,} {kind}" for kind, count in kinds.items() if count]
    lines = [f"Of {inside(result).size:,} arms: {', '.join(counts)}."] if counts else []
    if result.restarts:
        lines.append(f"{result.restarts:,} restart(s): an arm was trained again from the start.")
    return lines


def _spend(result: Facts) -> str:
    settings, summary = inside(result).settings, inside(result).summary
    plain = settings.unit_cost is None and not settings.measured and not settings.vectors
    unit = "evaluations" if settings.summary == "mean" else "units of fidelity"
    unit = unit if plain and summary["unit_costs"] == inside(result).size else ""
    unit = "s" if result._timed else unit
    whole = summary["unit_costs"] * settings.fidelities[-1]
    share = f", {100 * result.cost / whole:.3g}% of training every arm once" if whole else ""
    if settings.of_space == "sample" and whole:
        share = f", as much as {result.cost / whole * inside(result).size:.3g} full trainings"
    return (
        f"Used {amount(result.cost)} {unit or 'units of cost'} in {summary['jobs']:,} jobs{share}."
    )


def remaining(result: Facts) -> str:
    """Empty if there is no guess."""
    guess, ends = result.expected_remaining, result.expected_remaining_range
    return (
        f"about {amount(guess)} ({amount(ends[0])} to {amount(ends[1])})" if guess and ends else ""
    )


def _outlook(result: Facts) -> list[str]:
    """What a search that is not yet sure may be missing, and what more budget would buy."""
    if result.certified:
        return []
    lines, delta = [], percent(inside(result).settings.delta)
    if result.basis != "learned" and math.isfinite(result.gap):
        lines.append(f"Another arm may still be up to {result.gap:.3g} better.")
    elif result.stop_reason in _CUT_SHORT and result.regret is not None:
        lines.append(f"The best arm is expected to end about {result.regret:.2g} better than this.")
    if left := remaining(result):
        lines.append(f"To bring the risk down to {delta} should cost {left} more.")
    return lines


def _when(result: Facts) -> str:
    summary = inside(result).settings.summary
    if summary == "mean":
        total = inside(result).settings.fidelities[-1]
        return f"as its mean over {result.fidelity:,} of {total:,} examples"
    trained = f", its best of {result._reached:g}" if summary == "best" else ""
    return f"at fidelity {result.fidelity:g}{trained}"


def verdict(result: Facts) -> list[str]:
    """The answer, and how sure it is, in sentences."""
    settings, summary, lines = inside(result).settings, inside(result).summary, []
    name = inside(result).name
    if result.best is not None:
        seeds = summary["best_row"][2]
        mean = f", mean of {seeds} seeds" if seeds > 1 else ""
        title = "Best" if result.certified else "Best guess"
        lines.append(
            f"{title}: arm {name(result.best)}, "
            f"score {result.score:.6g} {_when(result)}{mean}; "
            f"{'lower' if settings.minimize else 'higher'} is better."
        )
    if shown := settings_of_best(result):
        lines.append(f"Its settings: {shown}.")
    if len(summary["answer"]) > 1:
        kind = "Top" if result.front is None else "Front"
        some = listed(summary["answer"], name)
        lines.append(f"{kind} of {len(summary['answer']):,}: arms {some}.")
    if summary["runners_up"] and result.front is None:
        others = (f"arm {name(arm)} ({score:.6g})" for arm, score in summary["runners_up"])
        lines.append(f"Runners-up: {', '.join(others)}.")
    if result.certified:
        title = "Certified:" if result.proved else "Probably best:"
        title = f"{title[:-1]} run:" if result._noise and result._noise.sigma else title
        lines.append(f"{title} {_claim(result)}, {_terms(result)}")
    else:
        idle = inside(result).abandoned and result.stop_reason == "running"
        why = _ABANDONED if idle else _WHY_NOT[result.stop_reason]
        if result.stop_reason == "most_failed" and inside(result).log_ended:
            why = "the logs of most arms that it tried end too soon"
        lines.append(f"Not certified: {why}. {_risk(result)}")
    if result.certified_top and not result.certified:
        terms = _terms(result) if _is_theorem(result) else "by estimate (not proved)."
        lines.append(
            f"It is within {settings.epsilon:g} of the best of the prior's first "
            f"{result.certified_top:,} arms, {terms}"
        )
    lines += [*remarks(result, percent), _spend(result), *_coverage(result)]
    if audited := len(summary["audited"]):
        lines.append(f"As a check, {audited:,} arm(s) that had been set aside were trained on.")
    lines += _outlook(result)
    if len(result.lost):
        lost = amount(float(result.lost["cost"].sum()))
        lines.append(f"{len(result.lost):,} lost attempt(s) cost up to {lost} more.")
    return lines


def worsening(result: Facts) -> str:
    """What training did to the scores, in a search that doubts its direction."""
    score, rose = pl.col("score").sort_by("fidelity"), inside(result).settings.minimize
    scored = result.log.filter(pl.col("score").is_finite(), seed=0).group_by("arm")
    arms = scored.agg(first=score.first(), last=score.last(), jobs=pl.len()).filter(
        pl.col("jobs") > 1
    )
    worse = arms.filter((pl.col("last") - pl.col("first")) * (1 if rose else -1) > 0)
    first, last = worse.select(pl.median("first"), pl.median("last")).row(0)
    return (
        f"the score {'rose' if rose else 'fell'} with training in {len(worse)} of {len(arms)} "
        f"arms, typically from {first:.4g} to {last:.4g}, as "
        f"{'an accuracy' if rose else 'a loss'} would"
    )


def describe(result: Facts) -> str:
    listed = (f"- {line}" for line in assumptions(result))
    return "\n".join([*verdict(result), "Assumptions:", *listed])


def amount(cost: float) -> str:
    return f"{cost:,.0f}" if cost >= 100 else f"{cost:.3g}"


def progress_line(result: Facts) -> str:
    budget, left = inside(result).settings.budget, result.expected_remaining
    spend = f"spend {amount(result.cost)}"
    spend += "" if budget is None else f" of {amount(budget)}"
    spend += f" (about {amount(left)} to go)" if left else ""
    leader = "none" if result.best is None else f"arm {result.best} ({result.score:.4g})"
    racing = inside(result).summary["racing"]
    doubt = f"estimated risk {percent(result.risk)}"
    doubt = doubt if result.basis == "learned" else f"gap {result.gap:.3g}"
    return f"{spend} | {racing:,} in the race | leader {leader} | {doubt}"
