"""An arm's files, under `ROOT/SEARCH/ARM`. Whatever a job saves is written under a hidden name, and
takes the name of its score in one step.

- `SEED-FIDELITY` is what `CheckpointStore.save` wrote. If that is a part of a file that
  several arms share, `SEED-FIDELITY@OFFSET` is the same file.
- `SEED` is the folder under ask and tell, where every job of that seed gets the same one.
- `SEED.work` is the one that a job of `run` is writing to.
- `SEED-FIDELITY.folder` is a snapshot of that, as it was at the score told for this fidelity.
- `SEED-FIDELITY.json` says how far a loop had come at that snapshot.
- `SEED-FIDELITY.best` is a snapshot at a loop's best score so far, which it gave at this fidelity.
"""

from __future__ import annotations

import os
import re
import shutil
import uuid
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

SNAPSHOT, PROGRESS, BEST = ".folder", ".json", ".best"
_NAME = re.compile(r"(\d+)-(\d+(?:\.\d+)?(?:e[+-]\d+)?)(\.folder|\.json|\.best|@\d+)?")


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


def saved_as(arm: Path, seed: int, fidelity: float, suffix: str = "") -> Path:
    return arm / f"{seed}-{fidelity:.17g}{suffix}"


def _saved(arm: Path, seed: int) -> list[tuple[float, str, str]]:
    """The fidelity, suffix and name of all that this seed has saved."""
    with suppress(FileNotFoundError, NotADirectoryError):
        found = filter(None, map(_NAME.fullmatch, os.listdir(arm)))
        return [(float(own[2]), own[3] or "", own[0]) for own in found if int(own[1]) == seed]
    return []


def snapshots(arm: Path, seed: int, suffix: str = SNAPSHOT) -> dict[float, Path]:
    """By fidelity."""
    return {at: arm / name for at, own, name in _saved(arm, seed) if own == suffix}


def shared_part(path: Path) -> tuple[Path, int]:
    """The file that holds this checkpoint among others, and where its part begins."""
    for name in os.listdir(path.parent):
        if name.startswith(f"{path.name}@"):
            return path.with_name(name), int(name.partition("@")[2])
    raise FileNotFoundError(f"{path} is part of a shared file, and does not say which")


def copy_arm(source: Path, target: Path) -> None:
    """A file that several arms share stays shared."""

    def copy(file: str, to: str) -> None:
        (os.link if os.stat(file).st_nlink > 1 else shutil.copy2)(file, to)

    shutil.copytree(source, target, symlinks=True, copy_function=copy)


def remove_saved(arm: Path, seed: int, unwanted: Callable[[float, str], bool]) -> None:
    """By fidelity and suffix. A loop's progress goes before the snapshot that it speaks of."""
    for at, suffix, name in sorted(_saved(arm, seed), reverse=True):
        if unwanted(at, suffix):
            remove(arm / name)


def latest_snapshot(arm: Path, seed: int, fidelity: float) -> Path | None:
    """The last one up to this fidelity. A job that did not use its folder left none."""
    reached = {at: path for at, path in snapshots(arm, seed).items() if at <= fidelity}
    return reached[max(reached)] if reached else None


def partial_in(arm: Path) -> Path:
    """A new name for something that is still being written."""
    return arm / f".{uuid.uuid4().hex}"


def remove_partial(home: Path) -> None:
    """Removes what workers that were killed had begun to write for a search."""
    for arm, name in entries(home):
        if re.fullmatch(r"\.[0-9a-f]{32}", name):
            remove(home / str(arm) / name)


def entries(home: Path) -> list[tuple[int, str]]:
    """Each arm of a search's folder, with each name in its own. There may be too many for
    `glob`."""
    found = []
    for arm in filter(str.isdecimal, os.listdir(home) if home.is_dir() else ()):
        with suppress(FileNotFoundError, NotADirectoryError):
            found += [(int(arm), name) for name in os.listdir(f"{home}/{arm}")]
    return found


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
