"""An oracle that runs any training script, and reads the score from what it prints."""

from __future__ import annotations

import collections
import json
import re
import shutil
import subprocess
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO

from .._io.table_cells import TableFile
from .._results.result import Result
from .._spec.jobs import Job
from ..checkpoints import CheckpointStore, MissingCheckpointError
from .attempt import NoScoreError

_OF_THE_JOB = ("fidelity", "start", "final_fidelity", "checkpoint", "seed", "random_seed", "arm")
_OF_A_VECTOR = ("", "start_", "final_")
# Only a plain name is a placeholder, so that JSON or code in an argument can keep its braces.
_PLACEHOLDER = re.compile(r"\{\{([\w .\-/]+)\}\}|\{(\w[\w .\-/]*)\}")
_NUMBER = r"[+-]?(?:(?:\d+\.?\d*|\.\d+)(?:e[+-]?\d+)?|nan|inf(?:inity)?)"
_PAIR = re.compile(
    rf"""(?<![\w./@-])([a-z_][\w./@-]*)["']?\s*[:=]\s*(?:(?:tensor|np\.float\d+)\()?({_NUMBER})"""
    r"(?![\w:/]|[.,]\d)",
    re.IGNORECASE,
)
_TAIL_LINES = 20
# In a checkpoint's folder: what the script saved, and the numbers that it printed.
_SAVED, _PRINTED = "checkpoint", "printed.json"


class ScriptError(RuntimeError):
    """The training script exited with an error."""


def read_numbers(lines: Iterable[str], metric: str) -> dict[str, float]:
    """The last value printed under each name. A bare number on the last line is the `metric`, if
    nothing was printed under that name."""
    numbers: dict[str, float] = {}
    last = ""
    for line in lines:
        numbers |= {name: float(value) for name, value in _PAIR.findall(line)}
        last = line.strip() or last
    if metric not in numbers and re.fullmatch(_NUMBER, last, re.IGNORECASE):
        numbers[metric] = float(last)
    return numbers


class ScriptOracle:
    """Each attempt gets a path of its own for {checkpoint}, which starts as a copy of the one to
    resume from. So a script that dies half-way through saving spoils nothing."""

    def __init__(
        self,
        command: Sequence[str],
        pool: TableFile,
        store: CheckpointStore,
        metric: str,
        dimensions: Sequence[str] = (),
    ) -> None:
        own = [*_OF_THE_JOB, *(prefix + name for name in dimensions for prefix in _OF_A_VECTOR)]
        self._command, self.checkpoints, self._metric = list(command), store, metric
        names = {match[2] for word in command for match in _PLACEHOLDER.finditer(word) if match[2]}
        for name in sorted(names):
            if name in own and name != "arm" and name in pool.frame.columns:
                raise ValueError(
                    f"{{{name}}} is both the job's and a column of {pool.name}: rename it"
                )
            if name not in own and pool.find(name) is None:
                known = [*pool.frame.columns, *own]
                raise ValueError(f"the command has {{{name}}}, which is none of {known}")
        for name in set(dimensions or ["fidelity"]) - names:
            raise ValueError(f"the command needs {{{name}}}, to tell the script how far to train")
        if not _PLACEHOLDER.search(command[0]) and shutil.which(command[0]) is None:
            raise FileNotFoundError(f"the command {command[0]!r} was not found")
        self._columns = {
            name: pool.column(name).name
            for name in names
            if name not in own or name in pool.frame.columns
        }
        self._saves = "checkpoint" in names
        self.resumes = self._saves or not names.isdisjoint(n for n in own if n.startswith("start"))

    def __call__(self, job: Job) -> dict[str, float]:
        if not self._saves:
            return self._run(job, None)
        folder = self.checkpoints.saved(job) or self.checkpoints.save(
            job, lambda folder: self._run_in(job, folder)
        )
        return dict(json.loads((folder / _PRINTED).read_text()))

    def best_checkpoint(self, result: Result) -> Path | None:
        try:
            path = self.checkpoints.best(result) / _SAVED
        except MissingCheckpointError:
            return None
        return path if path.exists() else None

    def _run_in(self, job: Job, folder: Path) -> None:
        start = self.checkpoints.start(job)
        if start is None:
            folder.mkdir()
        else:
            shutil.copytree(start, folder, symlinks=True)
        (folder / _PRINTED).write_text(json.dumps(self._run(job, folder / _SAVED)))

    def _run(self, job: Job, checkpoint: Path | None) -> dict[str, float]:
        values = {name: getattr(job, name, checkpoint) for name in _OF_THE_JOB}
        for prefix in _OF_A_VECTOR:
            vector = getattr(job, f"{prefix}vector") or {}
            values |= {prefix + name: vector.get(name, 0) for name in job.vector or ()}
        values |= {name: job.config[column] for name, column in self._columns.items()}

        def fill(match: re.Match[str]) -> str:
            if match[1]:
                return f"{{{match[1]}}}"
            return "" if values[match[2]] is None else str(values[match[2]])

        words = [_PLACEHOLDER.sub(fill, word) for word in self._command]
        if sys.platform == "win32" and words[0].lower().endswith((".bat", ".cmd")):
            raise ValueError("a batch file would pass the pool's values through a shell")
        with _spool() as output, _spool() as errors:
            process = subprocess.run(
                words, stdin=subprocess.DEVNULL, stdout=output, stderr=errors, check=False
            )
            if process.returncode:
                said = _tail(errors) or _tail(output)
                raise ScriptError(f"{words} exited with {process.returncode}:\n{said}")
            # Loggers write to standard error. Where both streams name a number, the output wins.
            errors.seek(0)
            output.seek(0)
            numbers = read_numbers(errors, "") | read_numbers(output, self._metric)
        if self._metric not in numbers:
            raise NoScoreError(
                f"the script printed no {self._metric!r}; the names seen are {list(numbers)}. "
                "Name one with --metric"
            )
        # A script that prints "cost" most often means its loss.
        kept = {name: value for name, value in numbers.items() if name not in ("", "cost")}
        return kept | {self._metric: numbers[self._metric]}


def _spool() -> IO[str]:
    return TemporaryFile("w+", encoding="utf-8", errors="replace")


def _tail(stream: IO[str]) -> str:
    stream.seek(0)
    return "".join(collections.deque(stream, _TAIL_LINES)).strip()[-1200:]
