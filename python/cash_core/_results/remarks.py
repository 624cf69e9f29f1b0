"""What a result says beside its verdict: of the baseline, the ranges, earlier epochs and seeds."""

from __future__ import annotations

from collections.abc import Callable

import polars as pl

from .facts import Facts, inside


def remarks(result: Facts, percent: Callable[[float], str]) -> list[str]:
    if result.best is None:
        return []
    said = _baseline(result), _edges(result), _epochs(result), _seeds(result, percent)
    return list(filter(None, said))


def _baseline(result: Facts) -> str:
    if not result.baselines:
        return ""
    if result._baseline is None or result.gain is None:
        failed = (result.arms[result.baselines]["status"] == "failed").all()
        return f"The baseline has {'failed' if failed else 'not finished'}, so no gain is known."
    arm, score = result._baseline
    if arm == result.best:
        return "That is the baseline: the tuning has gained nothing."
    change = f"{'gained' if result.gain >= 0 else 'gave up'} {abs(result.gain):.3g}"
    return f"The baseline, arm {inside(result).name(arm)}, scored {score:.6g}: the tuning {change}."


def _edges(result: Facts) -> str:
    ends = ", ".join(f"{name} ({end})" for name, end in result.at_edge.items())
    return (
        ends and f"It lies at an edge of the range of {ends}. A wider range may hold a better one."
    )


def _epochs(result: Facts) -> str:
    settings = inside(result).settings
    if settings.summary == "best":
        arm = result._origin.folders.of_arm(result._origin.search, result.best or 0)
        late = result.folder is not None and result._folder_then(arm) is None
        return "Its folder holds what it saved last: none was kept from its best score." * late
    plain = settings.question == "top" and not (
        settings.metrics or settings.noisy or settings.vectors
    )
    if settings.summary != "last" or not plain or result.fidelity != settings.fidelities[-1]:
        return ""
    lead = (pl.col("score") - result.score) * (-1 if settings.minimize else 1)
    better = result.log.filter(pl.col("score").is_finite(), lead > settings.epsilon, seed=0).top_k(
        1, by=lead
    )
    for arm, score, fidelity in better.select("arm", "score", "fidelity").iter_rows():
        return (
            f"Arm {inside(result).name(arm)} scored {score:.6g} at fidelity {fidelity:g}, which is "
            "better. If you would stop early, search with summary='best'."
        )
    return ""


def _seeds(result: Facts, percent: Callable[[float], str]) -> str:
    if (noise := result._noise) is None:
        failed = bool(inside(result).repeats) and not inside(result).settings.noisy
        return "A repeat on a fresh seed failed, so the noise is not known." * failed
    count = f"{len(inside(result).repeats)} repeat(s) of the runners-up on fresh seeds"
    if not noise.sigma:
        return f"{count} gave the same scores."
    return (
        f"{count} differed, with a sigma of about {noise.sigma:.2g}. So that claim is about this "
        f"run, and not about its settings. Trained again, they should score about "
        f"{noise.retrain_score:.4g}, and the risk that other settings are more than "
        f"{inside(result).settings.epsilon:g} better on average is roughly {percent(noise.risk)}. "
        "To search for the best settings, pass sigma='estimate'."
    )
