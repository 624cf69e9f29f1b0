"""The studies by name. Each writes NAME.parquet, NAME.md and maybe NAME.png."""

from __future__ import annotations

from collections.abc import Callable

from . import _certificates, _comparisons, _proposing, _theory, _wider
from ._trials import Bench


def live(bench: Bench) -> None:
    """The default, halving and fixed fidelities on one pool of CNNs. It needs PyTorch."""
    from . import _live

    _live.live(bench)


def sklearn(bench: Bench) -> None:
    """`CashSearchCV` beside scikit-learn's own searches. It needs scikit-learn."""
    from . import _grids

    _grids.sklearn(bench)


STUDIES: dict[str, Callable[[Bench], None]] = {
    study.__name__: study
    for study in (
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
        _wider.pairs,
        _proposing.proposals,
        sklearn,
        live,
    )
}
