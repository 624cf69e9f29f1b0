"""Find the best of many candidate networks at the least training cost, and say how sure it is."""

from ._eliminator import Eliminator
from ._engine import __version__
from ._envelopes import Learned, PowerLaw
from ._jobs import Job, Jobs
from ._ladder import ladder
from ._result import Result

__all__ = [
    "Eliminator",
    "Job",
    "Jobs",
    "Learned",
    "PowerLaw",
    "Result",
    "__version__",
    "ladder",
]
