"""Find the best of many candidate networks at the least training cost, and say how sure it is."""

from ._eliminator import Eliminator
from ._engine import __version__
from ._envelopes import Calibrated, Heuristic, Learned, PowerLaw
from ._fitted import FittedEnvelope
from ._goals import Measured
from ._jobs import Job, Jobs
from ._journal.file import JournalError
from ._journal.loading import read_journal
from ._ladder import ladder
from ._logs.sweep import read_curves
from ._result import Result
from ._rounds import Rounds
from ._rungs import Rungs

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
