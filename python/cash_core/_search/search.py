"""An engine and its journal, kept in step: a change is in both, or in neither."""

from __future__ import annotations

import os
import threading
import uuid
from collections.abc import Callable, Mapping
from contextlib import closing
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from .._engine import Engine
from .._journal import events
from .._journal.file import ChangedError, EditedError, JournalError, JournalFile, Row
from .._journal.loading import load
from .._journal.rows import Event, encode
from .._journal.setup_rows import LADDER, differences, lasting, same_numbers, same_rows, setup_rows
from .._spec.arguments import Integers
from .._spec.batches import Batch, grow
from .._spec.boundary import setup_of
from .._spec.errors import Argument
from .._spec.fingerprint import fingerprints
from .._spec.folders import Root
from .._spec.jobs import Origin
from .._spec.notes import Notes
from .._spec.pool import Pool
from .._spec.settings import Settings
from .adding import check

Outcome = TypeVar("Outcome")
# A pool of more arms is searched in batches, whose rows fill large pages.
_LARGE_POOL, _LARGE_PAGE = 200_000, 16384


class Search:
    """It has no lock: `AskTell` holds one around every call."""

    def __init__(
        self,
        pool: Pool,
        settings: Settings,
        path: str | os.PathLike[str] | None,
        like: Any = None,
        accept_changes: bool = False,
    ) -> None:
        self._journal = None if path is None else JournalFile(path)
        if like is not None and (self._journal is None or self._journal.is_new()):
            from .earlier_sweeps import with_earlier

            settings = with_earlier(settings, pool, like)
        self._engine, self.settings, self._notes = Engine(setup_of(settings)), settings, Notes()
        self._folders = Root.beside(self._journal.path if self._journal else None)
        self.pool, self.origin = pool, Origin.of(uuid.uuid4().hex, pool, settings, self._folders)
        # As the search began, before any arms were added.
        self.first = settings
        # The journal's batches that the program has yet to add again.
        self._expected: list[Batch] = []
        # Whether the engine holds something that the journal does not.
        self._ahead = False
        # Rows that wait to be written with the next one, and the thread whose next row may wait.
        self._held: list[Row] = []
        self._holder: int | None = None
        # Batches that are in the journal, and join the engine together when it is next used.
        self._waiting: list[Batch] = []
        self._size = len(pool)
        # Whether the last change was an `ask` that got nothing. Polling then adds no journal row.
        self.exhausted = False
        # The engine, while calls may go straight to it.
        self.unjournaled = self._engine if path is None and not settings.measured_metrics else None
        if self._journal is not None:
            try:
                self._open(self._journal, pool, accept_changes)
            except BaseException:
                self._journal.close()
                raise

    def _open(self, journal: JournalFile, pool: Pool, accept_changes: bool) -> None:
        wanted, loaded = self.settings, load(journal)
        journal.lock()
        if loaded is None:
            journal.page_size = _LARGE_PAGE if len(pool) > _LARGE_POOL else journal.page_size
            ledger = self._engine.summary()["ledger"]
            journal.append(list(setup_rows(self.origin.search, wanted, pool, ledger)))
            return
        stored, replayed = loaded
        # What the search has stopped to ask about may change.
        mended: tuple[str, ...] = LADDER if replayed.notes.facts.get("misused") else ()
        directed = wanted.direction_stated and not stored.settings.direction_stated
        mended += ("minimize",) * directed
        allowed = replace(stored.settings, **{name: getattr(wanted, name) for name in mended})
        if found := differences(stored._replace(settings=allowed), wanted, pool):
            fixed = lasting(found, wanted)
            said = (
                f"the journal {journal.path} holds a search with {[*fixed, *found.values()][0]}. "
                "Make the same call as before, or give another path"
            )
            if fixed:
                raise JournalError(said)
            raise EditedError(
                f"{said}. To go on with this edit, pass ", Argument("accept_changes", True)
            )
        known = replayed.notes.facts.get("objects", stored.objects)
        objects = fingerprints(pool.table) if known else known
        for name in [name for name, own in known.items() if not own or own != objects.get(name)]:
            if not accept_changes:
                doubt = "are not as they were" if known[name] else "cannot be compared with these"
                raise ChangedError(
                    f"the objects that the journal {journal.path} had for {name!r} {doubt}. Give "
                    "another path; or, if its scores still hold for them, pass ",
                    Argument("accept_changes", True),
                )
        # A direction holds from the first job on: every score is read again.
        stated = {"minimize": wanted.minimize, "direction_stated": True}
        rows = [encode("direction", stated)] * directed
        rows += [encode("note", {"objects": objects})] * (objects != known)
        rows += [events.reset_row(wanted)] * ("fidelities" in mended)
        if rows:
            # The engine checks the settings before they are written.
            Engine(setup_of(allowed))
            journal.append(rows)
            stored, replayed = load(journal) or loaded
        self._engine, self.settings, self._notes, self._expected, adopted = replayed
        unchanged = events.limits(wanted) == events.limits(self.settings)
        if adopted and not (self._engine.done and unchanged):
            journal.append([events.TAKEOVER])
        self.first = stored.settings
        self.pool = pool.joined(*(batch.pool for batch in self._expected))
        self._size = len(self.pool)
        folders = self.notes.folders(self._folders)
        self.origin = Origin.of(stored.search, self.pool, self.settings, folders)
        self.set_limits(wanted)
        if self._engine.deadline_binds is not None:
            self.time({}, None)
        if self._engine.done:
            journal.unlock()

    def _wind_back(self) -> None:
        """Returns to what the journal holds, if a write to that failed."""
        if self._ahead and self._journal is not None:
            if self._held:
                self._write(self._journal)
            loaded = load(self._journal)
            if loaded is None:
                raise self._journal.gone()
            self._engine, self.settings, self._notes, *_ = loaded[1]
            self._ahead = False

    @property
    def engine(self) -> Engine:
        self._wind_back()
        return self.grown()._engine

    @property
    def notes(self) -> Notes:
        self._wind_back()
        return self._notes

    def grown(self) -> Search:
        """Itself, with all the arms that were added."""
        if self._waiting:
            self.settings = grow(self._engine, self.settings, self._waiting)
            self.pool, self._waiting = self.pool.joined(*(b.pool for b in self._waiting)), []
            self.origin = self.origin._replace(configs=self.pool)
            plain = self._journal is None and not self.settings.measured_metrics
            self.unjournaled = self._engine if plain else None
        return self

    def apply(self, change: Callable[[Engine], Outcome], row: Callable[[Outcome], Row]) -> Outcome:
        """Changes the engine, and journals the change."""
        engine, self.exhausted = self.engine, False
        if self._journal is None:
            return change(engine)
        self._journal.lock()
        self._ahead = True
        try:
            outcome = change(engine)
        except (ValueError, MemoryError):
            # The engine checks its input before it changes anything.
            self._ahead = False
            raise
        self._held.append(row(outcome))
        holder, self._holder, done = self._holder, None, engine.done
        if done or holder != threading.get_ident():
            self._write(self._journal)
        self._ahead = False
        if done:
            # A finished search should not keep the same call, made again, from opening it.
            self._journal.unlock()
        return outcome

    def record(self, kind: str, values: dict[str, Any], /, **columns: NDArray[Any]) -> None:
        """Takes in a fact: see `events.apply`."""
        event = Event(kind, values, columns)
        self.apply(
            lambda engine: events.apply(event, engine, self._notes, self.settings),
            lambda _: encode(kind, values, **columns),
        )

    def issue(self, kind: str, values: dict[str, Any], jobs: Callable[[Engine], Any]) -> Integers:
        """Has the engine give these `jobs`, as a block."""
        return np.asarray(
            self.apply(jobs, lambda own: events.issued_row(kind, values, own, self.settings))
        )

    def set_limits(self, wanted: Settings) -> None:
        if (limits := events.limits(wanted)) != events.limits(self.settings):
            self.record("limits", limits)
            self.settings = replace(self.settings, **limits)

    def time(self, told: Mapping[int, float], left: float | None) -> None:
        """By id, the seconds of jobs that are about to be told; and those left to the deadline."""
        ids, seconds = np.fromiter(told, np.int64), np.fromiter(told.values(), np.float64)
        self.record("time", {"left": left}, seconds=seconds, id=ids)

    def finish(self, arms: list[int]) -> None:
        """Issues the jobs that finish these arms, if they need any."""
        rows = np.array(arms, np.int64)
        if arms and self.engine.snapshot(False).finish(rows).size:
            self.issue("finish", {}, lambda engine: engine.finish(rows))

    def take_domain(self, settings: Settings) -> None:
        """Gives a journal of format 2 the coordinates of all its arms."""
        assert self._journal is not None
        values = {"axes": settings.axes, "spends_budget": settings.spends_budget}
        self._journal.append([encode("domain", values, points=np.asarray(settings.points))])
        self._ahead = True
        self.apply(lambda _: None, lambda _: events.TAKEOVER)

    def note(self, facts: dict[str, Any]) -> None:
        self.record("note", facts)
        if (folders := self.notes.folders(self._folders)) != self.origin.folders:
            self.origin = self.origin._replace(folders=folders)

    def reset(self) -> None:
        """Sets every job aside, as the oracle did not train what they asked for."""
        engine, notes = events.reset(self.engine, self.settings, self.notes, self.settings)
        self.apply(lambda _: None, lambda _: events.reset_row(self.settings))
        self._engine, self._notes = engine, notes
        self.unjournaled = self.unjournaled and engine
        self.origin = self.origin._replace(folders=notes.folders(self._folders))

    def hold(self) -> None:
        """Lets this thread's next change wait for the one after it, or for `commit`: two rows take
        little longer to write than one."""
        self._holder = threading.get_ident()

    def commit(self) -> None:
        self._holder = None
        if self._held and self._journal is not None:
            self._write(self._journal)

    def _write(self, journal: JournalFile) -> None:
        ahead, self._ahead = self._ahead, True
        rows, self._held = self._held, []
        journal.append(rows)
        self._ahead = ahead

    def add(self, batch: Batch) -> range:
        """Returns the batch's rows. One that the journal already holds is not added twice."""
        size, self.exhausted = len(batch.pool), False
        # `observe` may have added some of the journal's batches, which no call adds again.
        for at, known in enumerate(self._expected):
            if same_numbers(known.pool.capacity, batch.pool.capacity) and same_rows(
                known.table, batch.table
            ):
                start = self._size - sum(len(own.pool) for own in self._expected[at:])
                del self._expected[: at + 1]
                return range(start, start + size)
        check(self.first, batch, self._size)
        if self._journal is not None:
            self._wind_back()
            self.commit()
            self._journal.append([events.add_row(batch)])
        self._waiting.append(batch)
        self._size, self._expected, self.unjournaled = self._size + size, [], None
        return range(self._size - size, self._size)

    def close(self) -> None:
        if self._journal is not None:
            with closing(self._journal):
                self.commit()
