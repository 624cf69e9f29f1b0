"""Find the best of many candidate networks at the least training cost, and say how sure it is."""

from ._eliminator import Eliminator
from ._engine import __version__
from ._envelopes import Calibrated, Heuristic, Learned, PowerLaw
from ._fitted import FittedEnvelope
from ._jobs import Job, Jobs
from ._journal.file import JournalError
from ._journal.loading import read_journal
from ._ladder import ladder
from ._result import Result
from ._rounds import Rounds

__all__ = [
    "Calibrated",
    "Eliminator",
    "FittedEnvelope",
    "Heuristic",
    "Job",
    "Jobs",
    "JournalError",
    "Learned",
    "PowerLaw",
    "Result",
    "Rounds",
    "__version__",
    "ladder",
    "read_journal",
]
