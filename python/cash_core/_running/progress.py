"""One line that says how a run is going."""

from __future__ import annotations

import math
import shutil
import sys
import time
from typing import TYPE_CHECKING

from .._wording import progress_line

if TYPE_CHECKING:
    from .._eliminator import Eliminator

# Seconds between lines: rewritten in place on a terminal or in a notebook, appended in a file.
_LIVE, _LOGGED = 0.2, 10.0
# Reading a result scans the pool. It may take at most one part in this many of the run.
_THRIFT = 200


class Progress:
    def __init__(self, wanted: bool | None) -> None:
        terminal = sys.stderr is not None and sys.stderr.isatty()
        self._live = terminal or "ipykernel" in sys.modules
        self._width = shutil.get_terminal_size().columns - 1 if terminal else 110
        self._on = self._live if wanted is None else wanted
        self._next = -math.inf

    def show(self, search: Eliminator) -> None:
        if self._on and (started := time.monotonic()) >= self._next:
            self._write(search)
            now = time.monotonic()
            self._next = now + max(_LIVE if self._live else _LOGGED, _THRIFT * (now - started))

    def close(self, search: Eliminator) -> None:
        if self._on:
            self._write(search)
            if self._live:
                sys.stderr.write("\n")

    def _write(self, search: Eliminator) -> None:
        line = progress_line(search.result())
        sys.stderr.write(f"\r{line:<{self._width}.{self._width}}" if self._live else f"{line}\n")
        sys.stderr.flush()
