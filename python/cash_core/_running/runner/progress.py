"""One line that says how a run is going."""

from __future__ import annotations

import math
import sys
import time

from tqdm import tqdm

from ..._results.wording import progress_line
from ..._search.ask_tell import AskTell

# Seconds between updates: on a terminal or in a notebook, and in a file.
_LIVE, _LOGGED = 0.2, 10.0
# Reading a result scans the pool. It may take at most one part in this many of the run.
_THRIFT = 200


class _Line(tqdm):  # type: ignore[misc]
    # Its thread would only redraw a line that has not changed.
    monitor_interval = 0


class Progress:
    def __init__(self, wanted: bool | None) -> None:
        self._live = (sys.stderr is not None and sys.stderr.isatty()) or "ipykernel" in sys.modules
        on = self._live if wanted is None else wanted
        self._line = _Line(bar_format="{desc}") if on and self._live else None
        self._next = -math.inf if on else math.inf
        self._source_shown = not on

    def show(self, search: AskTell) -> None:
        if (started := time.monotonic()) >= self._next:
            self._draw(search)
            now = time.monotonic()
            self._next = now + max(_LIVE if self._live else _LOGGED, _THRIFT * (now - started))

    def show_source(self, source: str, search: AskTell) -> None:
        """Says where the first score was read, so that a misreading shows at once."""
        if not self._source_shown:
            self._source_shown = True
            better = "Lower" if search._settings.minimize else "Higher"
            tqdm.write(f"{source} {better} is better.", sys.stderr)

    def close(self, search: AskTell) -> None:
        if self._next < math.inf:
            self._draw(search)
        if self._line is not None:
            self._line.close()

    def _draw(self, search: AskTell) -> None:
        text = progress_line(search._glance())
        if self._line is None:
            tqdm.write(text, sys.stderr)
        else:
            self._line.set_description_str(text)
