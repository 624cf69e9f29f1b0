"""Locks that survive a copy of the journal's folder.

A process loses its POSIX locks on a file when it closes any handle to that file, as a backup made
from inside the searching process does. SQLite's locks are of that kind. These belong to a handle.
"""

from __future__ import annotations

import os
import struct
import sys
import time
import weakref
from contextlib import suppress
from pathlib import Path

if sys.platform != "win32":
    import fcntl

# The bytes that SQLite locks to read a database, and to say that its shared memory is in use.
_READING, _IN_USE = (0x40000002, 510), (128, 1)


class Locks:
    """Windows needs none of them, as its locks belong to handles already."""

    def __init__(self) -> None:
        self._handles: list[int] = []
        _ALL.add(self)

    def exclude_others(self, path: Path) -> bool:
        """Returns whether no one else had this lock."""
        if sys.platform != "win32":
            self._handles.append(os.open(path, os.O_RDWR | os.O_CREAT, 0o666))
            try:
                try:
                    fcntl.flock(self._handles[-1], fcntl.LOCK_EX | fcntl.LOCK_NB)
                except BlockingIOError:
                    # `is_held` takes the lock for an instant.
                    time.sleep(0.05)
                    fcntl.flock(self._handles[-1], fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                self.release()
                return False
            except OSError:
                # Some cluster file systems have no such locks. SQLite's own remains.
                pass
        return True

    def keep_in_use(self, database: Path) -> None:
        """Keeps a reader that closes from taking itself for the last, and deleting the log that is
        being written. Only Linux has such locks; elsewhere the writer notices at its next write."""
        if sys.platform == "linux":
            for path, (start, length) in ((database, _READING), (Path(f"{database}-shm"), _IN_USE)):
                with suppress(OSError):
                    self._handles.append(os.open(path, os.O_RDONLY))
                    lock = struct.pack("hhqqi4x", fcntl.F_RDLCK, os.SEEK_SET, start, length, 0)
                    fcntl.fcntl(self._handles[-1], fcntl.F_OFD_SETLK, lock)

    def release(self) -> None:
        while self._handles:
            os.close(self._handles.pop())

    def __del__(self) -> None:
        self.release()


def is_held(path: Path) -> bool | None:
    """Whether someone excludes others from this file. None if that cannot be told."""
    if sys.platform == "win32":
        return None
    try:
        with path.open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    except OSError as error:
        return False if isinstance(error, FileNotFoundError) else None
    return False


_ALL: weakref.WeakSet[Locks] = weakref.WeakSet()


def _let_go_in_child() -> None:
    """A forked child shares the handles, and would keep their locks after its parent's death."""
    for locks in _ALL:
        locks.release()


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_let_go_in_child)
