"""A pickle names the modules of its classes. These names are in those of release f24676c."""

import sys

from ._results import result
from ._spec import envelopes, fitted, goals, jobs, rounds, rungs, settings

for _module in (envelopes, fitted, goals, jobs, result, rounds, rungs, settings):
    sys.modules[f"cash_core._{_module.__name__.rpartition('.')[2]}"] = _module
