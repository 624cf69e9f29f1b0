"""A folder of checkpoints for any oracle: written atomically, and kept under a disk cap.

>>> import tempfile
>>> import cash_core as cc
>>> from cash_core.checkpoints import CheckpointStore
>>> folder = tempfile.TemporaryDirectory()
>>> store = CheckpointStore(folder.name, max_bytes=10_000)
>>> def train(job):
...     start = store.start(job)
...     weight = float(start.read_text()) if start else 0.0
...     weight += job.config["capacity"] * (job.fidelity - job.start)
...     store.save(job, lambda path: path.write_text(str(weight)))
...     return weight
>>> el = cc.Eliminator([1.0, 2.0, 3.0], fidelities=[1, 2, 4], epsilon=0.1)
>>> store.best(el.run(train, checkpoints=store)).read_text()
'12.0'
>>> folder.cleanup()
"""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from itertools import accumulate
from pathlib import Path
from typing import Any

import polars as pl

from ._results.result import Result
from ._search.ask_tell import AskTell
from ._search.superseding import drop_superseded
from ._spec.arguments import number
from ._spec.folders import flush, partial_in, remove, saved_as
from ._spec.jobs import Job

__all__ = ["CheckpointStore", "MissingCheckpointError"]

# Each round of eviction frees room down to this part of the cap, so that rounds are rare.
_LOW_WATER = 0.8


class MissingCheckpointError(FileNotFoundError):
    """A checkpoint is gone or unreadable. `run` then trains the arm again from the start."""


class CheckpointStore:
    """Keeps each checkpoint, a file or a folder, at `directory/SEARCH/ARM/SEED-FIDELITY`.

    Every worker, and the process that runs the search, must see the same `directory`. `max_bytes`
    caps what one search keeps there.
    """

    def __init__(self, directory: str | os.PathLike[str], max_bytes: float | None = None) -> None:
        self.directory = Path(directory).absolute()
        self.max_bytes = None if max_bytes is None else number("max_bytes", max_bytes)
        if self.max_bytes is not None and not self.max_bytes > 0:
            raise ValueError(f"max_bytes must be positive, got {max_bytes}")
        self._search: str | None = None
        self._sizes: dict[int, int] = {}
        self._largest = 0

    def __reduce__(self) -> tuple[Any, ...]:
        return CheckpointStore, (self.directory, self.max_bytes)

    def _path(self, search: str, arm: int, seed: int, fidelity: float) -> Path:
        return saved_as(self.directory / f"{search}/{arm}", seed, fidelity)

    def _of(self, job: Job) -> Path:
        return self._path(job._search, job.arm, job.seed, job.fidelity)

    def start(self, job: Job) -> Path | None:
        """The checkpoint that a job resumes from, or None if it trains from scratch."""
        if job.start == 0:
            return None
        return _existing(self._path(job._search, job.arm, job.seed, job.start))

    def saved(self, job: Job) -> Path | None:
        """The checkpoint that an earlier attempt at this job's work left, if any did."""
        path = self._of(job)
        return path if path.exists() else None

    def best(self, result: Result, seed: int = 0) -> Path:
        """The checkpoint of the result's arm, at the fidelity of the result's score."""
        if result.best is None:
            raise MissingCheckpointError("no arm has a score, so there is no best checkpoint")
        return _existing(
            self._path(result._origin.search, result.best, seed, result._peak(seed)[0])
        )

    def save(self, job: Job, write: Callable[[Path], object]) -> Path:
        """Has `write` make a file or folder at the path that it is given, and then moves that into
        place in one step. Of several attempts at the same work, the first to save is kept."""
        path = self._of(job)
        path.parent.mkdir(parents=True, exist_ok=True)
        partial = partial_in(path.parent)
        try:
            write(partial)
            flush(partial)
            _move_unless_there(partial, path)
        finally:
            remove(partial)
        return path

    def _save_shared(self, jobs: Sequence[Job], pieces: Sequence[bytes]) -> list[bool]:
        """Writes one file of a header and a piece for each job, and links their paths to it.
        Returns whether each now has that link: another attempt may have saved first, and some file
        systems have no links."""
        paths = list(map(self._of, jobs))
        for path in paths:
            os.makedirs(path.parent, exist_ok=True)
        partial, linked = partial_in(paths[0].parent), [False] * len(jobs)
        try:
            with partial.open("wb") as file:
                file.writelines(pieces)
            flush(partial)
            for at, (path, offset) in enumerate(
                zip(paths, accumulate(map(len, pieces)), strict=False)
            ):
                try:
                    os.link(partial, f"{path}@{offset}")
                except OSError:
                    continue
                try:
                    os.link(partial, path)
                    linked[at] = True
                except OSError:
                    os.unlink(f"{path}@{offset}")
        finally:
            remove(partial)
        return linked

    def tidy(self, search: AskTell, told: Iterable[Job], writers: int = 1) -> None:
        """Call this after telling jobs; `run` does. It drops the checkpoints that they resumed
        from, and evicts arms until `writers` more checkpoints fit under the cap."""
        self._take_stock(search)
        for job in told:
            if job.rung + job.start and (path := self.saved(job)):
                drop_superseded(search, job, path.parent)
            if self.max_bytes is not None:
                sizes = _sizes(f"{self.directory}/{job._search}/{job.arm}")
                self._sizes[job.arm], self._largest = sum(sizes), max([self._largest, *sizes])
        if self.max_bytes is not None:
            room = self.max_bytes - writers * self._largest
            if sum(self._sizes.values()) > room:
                self._evict(search, _LOW_WATER * room)

    def _make_room(self, search: AskTell) -> bool:
        """The disk is full: makes what is stored now the cap. Returns whether room was freed."""
        self._search = None
        self._take_stock(search)
        stored = sum(self._sizes.values())
        self._evict(search, _LOW_WATER * stored)
        self.max_bytes = min(self.max_bytes or stored, stored) or self.max_bytes
        return sum(self._sizes.values()) < stored

    def _take_stock(self, search: AskTell) -> None:
        if self._search != search._origin.search:
            self._search = search._origin.search
            folders = (self.directory / self._search).glob("[0-9]*")
            self._sizes = {
                int(arm.name): sum(_sizes(arm)) for arm in folders if arm.name.isdecimal()
            }

    def _evict(self, search: AskTell, limit: float) -> None:
        """Failed arms go first, then parked ones, then racing ones, the least hopeful first. The
        answer stays, and so do arms with a job out."""
        spare = set(self._sizes) - set(search._jobs_out().arm.tolist())
        arms = search.result().arms.filter(
            pl.col("arm").is_in(spare), ~pl.col("status").is_in(["best", "chosen"])
        )
        low_is_good = search._settings.minimize
        order = arms.sort("status", "optimistic", "score", descending=[True, *[low_is_good] * 2])
        excess, evicted = sum(self._sizes.values()) - limit, []
        for arm in order["arm"]:
            if excess <= 0:
                break
            excess -= self._sizes.pop(arm)
            evicted.append(arm)
        if evicted:
            # The search hears first, so that a crash cannot leave it counting on a deleted file.
            search.forget(evicted)
        for arm in evicted:
            remove(self.directory / search._origin.search / str(arm))


def _existing(path: Path) -> Path:
    if not path.exists():
        raise MissingCheckpointError(f"the checkpoint {path} is gone")
    return path


def _move_unless_there(partial: Path, path: Path) -> None:
    try:
        # Unlike a rename, a link never replaces a file.
        os.link(partial, path)
    except OSError:
        # A folder, or a file system without links. A rename never replaces a folder with content.
        try:
            if not path.exists():
                partial.rename(path)
        except OSError:
            if not path.exists():
                raise


def _sizes(folder: str | Path) -> list[int]:
    """The bytes under each entry of a folder, where links share those of their file. This runs
    after every job, and pathlib is slow."""
    sizes = []
    # Workers move their partial files away at any moment.
    with suppress(FileNotFoundError), os.scandir(folder) as entries:
        for entry in entries:
            with suppress(FileNotFoundError):
                nested = entry.is_dir(follow_symlinks=False)
                stat = os.lstat(entry)
                sizes.append(sum(_sizes(entry.path)) if nested else stat.st_size // stat.st_nlink)
    return sizes
