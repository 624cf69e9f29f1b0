"""Find the best of many candidate networks at the least training cost, and say how sure it is."""

from ._eliminator import Eliminator
from ._engine import __version__
from ._envelopes import Learned, PowerLaw
from ._jobs import Job, Jobs
from ._journal.file import JournalError
from ._journal.loading import read_journal
from ._ladder import ladder
from ._result import Result

__all__ = [
    "Eliminator",
    "Job",
    "Jobs",
    "JournalError",
    "Learned",
    "PowerLaw",
    "Result",
    "__version__",
    "ladder",
    "read_journal",
]
