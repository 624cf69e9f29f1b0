"""From a journal's file to the search that it holds."""

from __future__ import annotations

import os

from .._results.result import Result
from .._spec.jobs import Origin
from .._spec.pool import Pool
from .events import Replayed, replay
from .file import JournalError, JournalFile
from .rows import decode
from .setup_rows import StoredSetup, read_setup


def load(file: JournalFile) -> tuple[StoredSetup, Replayed] | None:
    """None if the journal is new."""
    rows = file.read()
    if not rows:
        return None
    try:
        events = [decode(row) for row in rows]
        stored = read_setup(events)
        return stored, replay(stored.settings, events)
    except (ValueError, KeyError, TypeError) as error:
        raise file.damaged(f"its rows do not add up to a search: {error}") from error


def read_journal(path: str | os.PathLike[str]) -> Result:
    """The result of the search in a journal, as it stands. It may be running meanwhile."""
    file = JournalFile(path)
    loaded = load(file)
    if loaded is None:
        raise JournalError(f"the journal {file.path} does not exist, or holds no search yet")
    (search, first, table), (engine, settings, notes, batches) = loaded
    pool = Pool.of(first.capacity, table).joined(*(batch.pool for batch in batches))
    origin = Origin.of(search, pool, settings)
    return Result(engine.snapshot(True), origin, settings, notes)
