"""From a journal's file to the search that it holds."""

from __future__ import annotations

import os
from dataclasses import replace
from pathlib import Path

from .._results.result import Result
from .._spec.folders import Root
from .._spec.jobs import Origin
from .._spec.pool import Pool
from .events import Replayed, replay
from .file import JournalError, JournalFile
from .locks import is_held
from .rows import decode
from .setup_rows import AMENDMENTS, LADDER, SETUP_KINDS, StoredSetup, read_setup


def load(file: JournalFile) -> tuple[StoredSetup, Replayed] | None:
    """None if the journal is new."""
    with file.read() as rows:
        if rows is None:
            return None
        try:
            events = list(map(decode, rows.of_kinds(SETUP_KINDS)))
            stored, first = read_setup(events), sum(own.kind not in AMENDMENTS for own in events)
            replayed = replay(stored.settings, rows, first)
        except JournalError:
            raise
        except (ValueError, LookupError, TypeError) as error:
            raise file.damaged(f"its rows do not add up to a search: {error}") from error
    ladder = {name: getattr(replayed.settings, name) for name in LADDER}
    return stored._replace(settings=replace(stored.settings, **ladder)), replayed


def is_early(path: str | os.PathLike[str]) -> bool:
    """Whether the journal began in format 2 or earlier."""
    with JournalFile(path).read() as rows:
        return bool(rows and "objects" not in decode(next(iter(rows.of_kinds(["setup"])))).values)


def stored_setup(path: str | os.PathLike[str]) -> StoredSetup | None:
    with JournalFile(path).read() as rows:
        return read_setup(list(map(decode, rows.of_kinds(SETUP_KINDS)))) if rows else None


def read_journal(path: str | os.PathLike[str]) -> Result:
    """The result of the search in a journal, as it stands. It may be running meanwhile."""
    file = JournalFile(path)
    loaded = load(file)
    if loaded is None:
        raise JournalError(f"the journal {file.path} does not exist, or holds no search yet")
    (search, first, table, _), (engine, settings, notes, batches, _) = loaded
    pool = Pool.of(first.capacity, table).joined(*(batch.pool for batch in batches))
    origin = Origin.of(search, pool, settings, notes.folders(Root.beside(file.path)))
    result = Result(engine.snapshot(True), origin, settings, notes)
    result._inside.abandoned = not engine.done and is_held(Path(f"{file.path}.writer")) is False
    return result
