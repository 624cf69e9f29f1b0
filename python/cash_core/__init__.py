"""Find the best of many candidate networks at the least training cost, and say how sure it is."""

from ._eliminator import Eliminator
from ._engine import __version__
from ._io.logs.sweep import read_curves
from ._journal.file import JournalError
from ._journal.loading import read_journal
from ._results.result import Result
from ._spec.envelopes import Calibrated, Heuristic, Learned, PowerLaw
from ._spec.fitted import FittedEnvelope
from ._spec.goals import Measured
from ._spec.jobs import Job, Jobs
from ._spec.ladder import ladder
from ._spec.rounds import Rounds
from ._spec.rungs import Rungs

__all__ = [
    "Calibrated",
    "Eliminator",
    "FittedEnvelope",
    "Heuristic",
    "Job",
    "Jobs",
    "JournalError",
    "Learned",
    "Measured",
    "PowerLaw",
    "Result",
    "Rounds",
    "Rungs",
    "__version__",
    "ladder",
    "read_curves",
    "read_journal",
]
