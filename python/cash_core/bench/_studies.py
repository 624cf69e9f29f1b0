"""The studies by name. Each writes NAME.parquet, NAME.md and maybe NAME.png."""

from __future__ import annotations

from collections.abc import Callable

from . import (
    _certificates,
    _comparisons,
    _forecast,
    _like,
    _proposing,
    _repeating,
    _theory,
    _tuners,
    _wider,
)
from ._trials import Bench


def live(bench: Bench) -> None:
    """Regret on real training at equal time, beside Optuna and FLAML. It needs PyTorch."""
    from ._league.study import league

    league(bench, real=True)


def standins(bench: Bench) -> None:
    """The same on stand-ins that are fitted to real runs of those tasks, which is far quicker."""
    from ._league.study import league

    league(bench, real=False)


def sklearn(bench: Bench) -> None:
    """`CashSearchCV` beside scikit-learn's own searches. It needs scikit-learn."""
    from . import _grids

    _grids.sklearn(bench)


STUDIES: dict[str, Callable[[Bench], None]] = {
    study.__name__: study
    for study in (
        *(_forecast.forecast, _forecast.recast, _forecast.budgets, _forecast.within_top),
        *(_forecast.direction, _forecast.regret, _forecast.remaining),
        *(_tuners.tuners, _tuners.pruners, _tuners.samplers),
        _like.like,
        _comparisons.compare,
        _comparisons.peers,
        _comparisons.mixed,
        _comparisons.ablations,
        _certificates.delta,
        _certificates.truth,
        _theory.hard,
        _theory.law,
        _wider.questions,
        _wider.front,
        _wider.loops,
        _wider.pairs,
        _proposing.proposals,
        _proposing.no_epochs,
        _repeating.examples,
        _repeating.seeds,
        sklearn,
        live,
        standins,
    )
}
