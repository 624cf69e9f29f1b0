"""The folder that one attempt writes to. This part runs on the worker."""

from __future__ import annotations

import json
import shutil
from pathlib import Path
from typing import Any

from ..._spec.folders import PROGRESS, Root, files_in, flush, latest_snapshot, partial_in, remove
from ..._spec.jobs import Job
from ...checkpoints import MissingCheckpointError


class Workspace:
    """It is made when `job.folder` is first read, as a copy of the snapshot that the job starts
    from. So an attempt that dies while it saves spoils nothing, and no folder has two writers."""

    __slots__ = ("_job", "_start", "path")

    def __init__(self, job: Job, start: float) -> None:
        self._job, self._start = job, start
        self.path: Path | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        # A job that the oracle sends to another process has the same folder there.
        return Opened, (self.open(),)

    def open(self, *_: object) -> Path:
        if self.path is None:
            root: Root = self._job._folder
            arm = root.of_arm(self._job._search, self._job.arm)
            source = latest_snapshot(arm, self._job.seed, self._start) if self._start else None
            if source is None and self._start and root.needed:
                raise MissingCheckpointError(f"the folder that was saved in {arm} is gone")
            # The name stays the same if it can, as libraries store paths in their checkpoints.
            path = arm / f"{self._job.seed}.work"
            try:
                path.mkdir(parents=True)
            except FileExistsError:
                path = partial_in(arm)
                path.mkdir()
            self.path = path
            if source is not None:
                shutil.copytree(source, path, symlinks=True, dirs_exist_ok=True)
        return self.path

    def stamp(self) -> frozenset[tuple[Path, int, int]]:
        """It differs once anything has been saved."""
        stats = {file: file.stat() for file in files_in(self.path)} if self.path else {}
        return frozenset((file, stat.st_mtime_ns, stat.st_size) for file, stat in stats.items())

    def snapshot(self, last: bool) -> str:
        """Sets its content aside, for the runner to keep if the score counts. Returns where."""
        if self.path is None:
            return ""
        partial = partial_in(self.path.parent)
        try:
            if last:
                self.path.rename(partial)
                self.path = None
            else:
                shutil.copytree(self.path, partial, symlinks=True)
            flush(partial)
        except BaseException:
            remove(partial)
            raise
        return str(partial)

    def discard(self) -> None:
        if self.path is not None:
            remove(self.path)
            self.path = None


class Opened:
    def __init__(self, path: Path) -> None:
        self._path = path

    def open(self, *_: object) -> Path:
        return self._path


def saved_progress(arm: Path, seed: int, fidelity: float) -> dict[str, Any] | None:
    """How far a loop had come at its last snapshot, if it can go on from there."""
    snapshot = latest_snapshot(arm, seed, fidelity)
    if snapshot is None or not snapshot.with_suffix(PROGRESS).exists():
        return None
    return json.loads(snapshot.with_suffix(PROGRESS).read_text())  # type: ignore[no-any-return]
