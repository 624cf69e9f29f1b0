"""Where each arm's folder lies, beside its checkpoints, under `ROOT/SEARCH/ARM`.

- `SEED` is the folder under ask and tell, where every job of that seed gets the same one.
- `SEED.work` is the one that a job of `run` is writing to.
- `SEED-FIDELITY.folder` is a snapshot of that, as it was at the score told for this fidelity.
- `SEED-FIDELITY.json` says how far a loop had come at that snapshot.
- `SEED-FIDELITY.best` is a snapshot at a loop's best score so far, which it gave at this fidelity.
"""

from __future__ import annotations

import os
import shutil
import uuid
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

SNAPSHOT, BEST = ".folder", ".best"


class Root(NamedTuple):
    """The directory that holds the folders of searches."""

    directory: str
    # Whether jobs resume from their folders, so that one without it must start again.
    needed: bool = False

    @classmethod
    def beside(cls, journal: Path | None) -> Root:
        default = f"{journal}.checkpoints" if journal else "cash-core-checkpoints"
        return cls(os.path.abspath(default))

    def of_arm(self, search: str, arm: int) -> Path:
        return Path(self.directory, search, str(arm))

    def open(self, search: str, arm: int, seed: int) -> Path:
        """What `job.folder` gives under ask and tell."""
        path = self.of_arm(search, arm) / str(seed)
        path.mkdir(parents=True, exist_ok=True)
        return path


def snapshots(arm: Path, seed: int, suffix: str = SNAPSHOT) -> dict[float, Path]:
    """By fidelity."""
    found = {}
    with suppress(FileNotFoundError, NotADirectoryError):
        for name in os.listdir(arm):
            if name.startswith(f"{seed}-") and name.endswith(suffix):
                found[float(name.removesuffix(suffix).partition("-")[2])] = arm / name
    return found


def latest_snapshot(arm: Path, seed: int, fidelity: float) -> Path | None:
    """The last one up to this fidelity. A job that did not use its folder left none."""
    reached = {at: path for at, path in snapshots(arm, seed).items() if at <= fidelity}
    return reached[max(reached)] if reached else None


def partial_in(arm: Path) -> Path:
    """A new name for something that is still being written."""
    return arm / f".{uuid.uuid4().hex}"


def remove_partial(home: Path) -> None:
    """Removes what workers that were killed had begun to write for a search."""
    for partial in home.glob(f"*/.{'[0-9a-f]' * 32}"):
        remove(partial)


def files_in(path: Path) -> list[Path]:
    return [file for file in [path, *path.rglob("*")] if file.is_file() and not file.is_symlink()]


def flush(path: Path) -> None:
    for file in files_in(path):
        # Windows flushes only a file that is open for writing, which a read-only one cannot be.
        with suppress(PermissionError), file.open("rb+") as handle:
            os.fsync(handle.fileno())


def remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path, ignore_errors=True)
    else:
        path.unlink(missing_ok=True)
