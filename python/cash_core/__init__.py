"""Find the best of many candidate networks at the least training cost, and say how sure it is."""

from typing import TYPE_CHECKING, Any

from ._eliminator import Eliminator
from ._engine import __version__
from ._journal.file import JournalError
from ._journal.loading import read_journal
from ._results.result import Result
from ._spec.envelopes import Bounded, Calibrated, Heuristic, Learned, PowerLaw
from ._spec.fitted import FittedEnvelope
from ._spec.goals import Measured
from ._spec.jobs import Job, Jobs
from ._spec.ladder import ladder
from ._spec.rounds import Rounds
from ._spec.rungs import Rungs
from ._spec.spaces.ranges import Continuous, Integer
from ._spec.spaces.space import Space

if TYPE_CHECKING:
    from ._io.logs.sweep import read_curves

__all__ = [
    "Bounded",
    "Calibrated",
    "Continuous",
    "Eliminator",
    "FittedEnvelope",
    "Heuristic",
    "Integer",
    "Job",
    "Jobs",
    "JournalError",
    "Learned",
    "Measured",
    "PowerLaw",
    "Result",
    "Rounds",
    "Rungs",
    "Space",
    "__version__",
    "ladder",
    "read_curves",
    "read_journal",
]


def __getattr__(name: str) -> Any:
    """The readers of logs take longer to import than all the rest."""
    if name != "read_curves":
        raise AttributeError(f"module 'cash_core' has no attribute {name!r}")
    from ._io.logs.sweep import read_curves

    return read_curves
