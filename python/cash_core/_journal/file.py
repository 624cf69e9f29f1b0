"""The SQLite file: checksummed rows, appended by one writer at a time."""

from __future__ import annotations

import os
import sqlite3
import time
import weakref
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from .._io.sqlite import uri_of
from .._spec.errors import Argument, NeedsArgumentError
from .locks import Locks

FORMAT_VERSION = 3
# "CASH", where SQLite keeps a file's kind.
_APPLICATION_ID = 0x43415348
# SQLite's smallest page.
_LEAST_DATABASE = 512
# A write this many seconds after the last flush to the disk is flushed too. Flushing every one
# would cap a search at a few hundred calls a second.
_FLUSH_SECONDS = 1.0
# Rows are read this many at a time.
_CHUNK = 512

# (kind, header as JSON, columns as bytes)
Row = tuple[str, str, bytes | memoryview]


class JournalError(OSError, ValueError):
    """The journal cannot be used. It is both kinds of error, as the cause may lie with the disk or
    with the arguments; the message says which."""


class ChangedError(NeedsArgumentError, JournalError):
    """The call is not the one that the search began with."""

    def __init__(self, *parts: str | Argument) -> None:
        # An OSError would keep only the first two.
        self.args = parts


class EditedError(ChangedError):
    """The call differs in a way that the search can go on with."""


def is_journal(path: str | os.PathLike[str]) -> bool:
    path = Path(path).expanduser()
    if not path.is_file():
        return False
    with closing(sqlite3.connect(uri_of(path.resolve(), "ro"), uri=True)) as database:
        with suppress(sqlite3.DatabaseError):
            return bool(database.execute("PRAGMA application_id").fetchone()[0] == _APPLICATION_ID)
        return False


def _checksum(seq: int, kind: str, header: str, body: bytes | memoryview) -> int:
    return zlib.crc32(body, zlib.crc32(f"{seq} {kind} {header}".encode()))


class Snapshot:
    """The rows as they stood at one moment. Each is checked as it is read."""

    def __init__(self, reader: sqlite3.Connection, damaged: Callable[[str], JournalError]) -> None:
        self._reader, self._damaged = reader, damaged
        stated = reader.execute("SELECT rows FROM length").fetchone()
        self.count, lowest, highest = reader.execute(
            "SELECT (SELECT count(*) FROM events), (SELECT min(seq) FROM events), "
            "(SELECT max(seq) FROM events)"
        ).fetchone()
        if stated != (self.count,) or (self.count and (lowest, highest + 1) != (0, self.count)):
            raise damaged("rows are missing")

    def _where(self, condition: str, *values: object) -> list[Row]:
        rows: list[Row] = []
        query = f"SELECT * FROM events WHERE {condition} ORDER BY seq"
        for seq, kind, header, body, checksum in self._reader.execute(query, values):
            if type(body) is not bytes or checksum != _checksum(seq, kind, header, body):
                raise self._damaged(f"row {seq} does not match its checksum")
            rows.append((kind, header, body))
        return rows

    def of_kinds(self, kinds: Sequence[str]) -> list[Row]:
        return self._where(f"kind IN ({', '.join('?' * len(kinds))})", *kinds)

    def last(self, kind: str, header: str) -> int | None:
        """The number of the last such row."""
        query = "SELECT max(seq) FROM events WHERE kind = ? AND header = ?"
        found: int | None = self._reader.execute(query, (kind, header)).fetchone()[0]
        return found

    def chunks(self, first: int) -> Iterator[tuple[int, list[Row]]]:
        """The rows from this one on, a few at a time, with the number of the first of those."""
        while first < self.count:
            rows = self._where("seq >= ? AND seq < ?", first, first + _CHUNK)
            if len(rows) != min(_CHUNK, self.count - first):
                raise self._damaged("rows are missing")
            yield first, rows
            first += len(rows)


def _identity(name: str) -> int:
    try:
        return os.stat(name).st_ino
    except FileNotFoundError:
        return -1


def _close(writer: sqlite3.Connection, locks: Locks) -> None:
    locks.release()
    writer.close()


class JournalFile:
    def __init__(self, path: str | os.PathLike[str]) -> None:
        if not isinstance(path, str | os.PathLike):
            raise TypeError(f"journal must be a path, got {path!r}")
        self.path = Path(path).expanduser().resolve()
        # For a new journal.
        self.page_size = 1024
        # The number of rows that this process has read or written.
        self._rows = 0
        self._writer: sqlite3.Connection | None = None
        self._lock: sqlite3.Connection | None = None
        self._sole, self._in_use = Locks(), Locks()
        # The files that the writer has open, and which files those names stood for then.
        self._files: list[tuple[str, int]] = []
        self._flushed = time.monotonic()

    def _error(self, problem: str) -> JournalError:
        return JournalError(f"the journal {self.path} {problem}")

    def _foreign(self) -> JournalError:
        return self._error("is not a cash-core journal, or is damaged. It was not changed")

    def damaged(self, detail: object) -> JournalError:
        return self._error(f"is damaged ({detail}). It was not changed")

    @contextmanager
    def _explained(self, verb: str) -> Iterator[None]:
        try:
            yield
        except sqlite3.OperationalError as error:
            if "no such" in str(error) or "decode" in str(error):
                raise self.damaged(error) from error
            hint = ". Is the disk full?" if "disk" in str(error) else "."
            raise self._error(
                f"cannot be {verb}: {error}{hint} What it holds is safe, and the call did nothing"
            ) from error
        except (sqlite3.DatabaseError, UnicodeDecodeError) as error:
            raise self.damaged(error) from error

    def _connect(self, mode: str) -> sqlite3.Connection:
        uri = uri_of(self.path, mode)
        return sqlite3.connect(uri, uri=True, isolation_level=None, check_same_thread=False)

    @contextmanager
    def read(self) -> Iterator[Snapshot | None]:
        """None if the journal is new. It needs no lock, and never writes."""
        if self.path.is_dir():
            raise self._error("is a folder, not a file")
        if not self.path.exists() or self.path.stat().st_size == 0:
            yield None
            return
        if self.path.stat().st_size < _LEAST_DATABASE:
            # SQLite would take a file of one byte for a new database, and overwrite it.
            raise self._foreign()
        # SQLite needs to make files beside a journal to read it, unless told that no one writes.
        archived = (
            not os.access(self.path.parent, os.W_OK) and not Path(f"{self.path}-wal").exists()
        )
        mode = "ro&immutable=1" if archived else "ro"
        with self._explained("read"), closing(self._connect(mode)) as reader:
            try:
                reader.execute("BEGIN")
                kind, version, tables = reader.execute(
                    "SELECT *, (SELECT count(*) FROM sqlite_master) "
                    "FROM pragma_application_id, pragma_user_version"
                ).fetchone()
            except sqlite3.DatabaseError as error:
                if "not a database" in str(error):
                    raise self._foreign() from error
                raise
            if (kind, version, tables) == (0, 0, 0):
                yield None
                return
            if kind != _APPLICATION_ID:
                raise self._foreign()
            if version > FORMAT_VERSION:
                raise self._error(
                    f"has format {version}, and this version reads up to {FORMAT_VERSION}: upgrade"
                )
            rows = Snapshot(reader, self.damaged)
            yield rows if rows.count else None
        self._rows = rows.count

    def is_new(self) -> bool:
        with self.read() as rows:
            return rows is None

    def lock(self) -> None:
        """Takes the right to write. The system gives it back if this process dies."""
        if self._lock is not None:
            return
        with self._explained("locked"):
            self.path.parent.mkdir(parents=True, exist_ok=True)
            # SQLite's own locks work on every system, and between threads as between processes.
            lock = sqlite3.connect(f"{self.path}.lock", timeout=0, check_same_thread=False)
            try:
                lock.execute("PRAGMA journal_mode = OFF")
                lock.execute("BEGIN EXCLUSIVE")
                free = self._sole.exclude_others(Path(f"{self.path}.writer"))
            except sqlite3.OperationalError as error:
                if "locked" not in str(error):
                    lock.close()
                    raise
                free = False
        if not free:
            lock.close()
            raise self._error(
                "is in use by another writer. Stop that process, or close() that Eliminator"
            )
        self._lock = lock

    def unlock(self) -> None:
        if self._lock is not None:
            self._lock.close()
            self._sole.release()
            self._lock = None

    def _open_writer(self) -> sqlite3.Connection:
        if self._rows and not self.path.exists():
            raise self.gone()
        writer = self._connect("rwc")
        # Closing folds the write-ahead log into the file, so it must happen even at exit.
        self._closer = weakref.finalize(self, _close, writer, self._in_use)
        # Each write rewrites two pages, so small ones suit a job at a time. A Mac's plain flush
        # stops short of the disk.
        for pragma in (
            f"page_size = {self.page_size}",
            "journal_mode = WAL",
            "wal_autocheckpoint = 0",
            "fullfsync = ON",
        ):
            writer.execute(f"PRAGMA {pragma}")
        writer.execute("PRAGMA synchronous = NORMAL")
        return writer

    def append(self, rows: Sequence[Row], replacing: bool = False) -> None:
        """Adds all of these rows or none, maybe `replacing` those that it has. Once it returns,
        they outlive the process."""
        self.lock()
        due = replacing or time.monotonic() - self._flushed > _FLUSH_SECONDS
        first = 0 if replacing else self._rows
        try:
            writer = self._writer = self._writer or self._open_writer()
            if any(_identity(name) != identity for name, identity in self._files):
                raise self.gone()
            self._commit(writer, rows, first, due)
        except sqlite3.DatabaseError:
            with self._explained("written"):
                raise
        self._rows = first + len(rows)
        if not self._files:
            self._files = [(name, _identity(name)) for name in (str(self.path), f"{self.path}-wal")]
            self._in_use.keep_in_use(self.path)
        if due:
            self._flush(writer)

    def gone(self) -> JournalError:
        return self._error(
            "was deleted, moved or replaced during the search, so this call did nothing"
        )

    def _commit(
        self, writer: sqlite3.Connection, rows: Sequence[Row], first: int, flush: bool
    ) -> None:
        # A checkpoint would flush nothing while a reader holds an older snapshot.
        if flush:
            writer.execute("PRAGMA synchronous = FULL")
        try:
            writer.execute("BEGIN IMMEDIATE")
            self._insert(writer, rows, first)
            writer.execute("COMMIT")
        finally:
            if writer.in_transaction:
                writer.execute("ROLLBACK")
            if flush:
                writer.execute("PRAGMA synchronous = NORMAL")

    def _insert(self, writer: sqlite3.Connection, rows: Sequence[Row], first: int) -> None:
        if self._rows == 0 and not writer.execute("SELECT * FROM sqlite_master").fetchone():
            writer.execute(f"PRAGMA application_id = {_APPLICATION_ID}")
            writer.execute(
                "CREATE TABLE events (seq INTEGER PRIMARY KEY, kind TEXT NOT NULL, "
                "header TEXT NOT NULL, body BLOB NOT NULL, checksum INTEGER NOT NULL)"
            )
            writer.execute("CREATE TABLE length AS SELECT 0 AS rows")
        if not self._files:
            # An earlier version would skip the kinds of row that it does not know.
            writer.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
        grown = (first + len(rows), self._rows)
        if not writer.execute("UPDATE length SET rows = ? WHERE rows = ?", grown).rowcount:
            raise self._error("has been written to by another writer since. Open it again")
        if first < self._rows:
            writer.execute("DELETE FROM events")
        for seq, row in enumerate(rows, first):
            values = (seq, *row, _checksum(seq, *row))
            writer.execute("INSERT INTO events VALUES (?, ?, ?, ?, ?)", values)

    def _flush(self, writer: sqlite3.Connection) -> None:
        # The rows are committed either way: on a full disk, the next append is the one to say so.
        with suppress(sqlite3.OperationalError):
            writer.execute("PRAGMA wal_checkpoint(PASSIVE)")
        self._flushed = time.monotonic()

    def close(self) -> None:
        if self._writer is not None:
            self._closer()
            self._writer, self._files = None, []
        self.unlock()
