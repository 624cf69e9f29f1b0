"""An oracle that runs any training script, and reads the score from what it prints."""

from __future__ import annotations

import collections
import json
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

from ..._io.table_cells import TableFile
from ..._results.result import Result
from ..._spec.jobs import Job
from ...checkpoints import CheckpointStore, MissingCheckpointError
from ..calls.attempt import NoScoreError, Sourced
from ..calls.killing import kill_group, kill_tree, tied_to_this_process
from .printed import read_numbers

_OF_THE_JOB = ("fidelity", "start", "final_fidelity", "checkpoint", "seed", "random_seed", "arm")
# With summary="mean", the job's examples.
_ORDER = "order"
_OF_A_VECTOR = ("", "start_", "final_")
# Only a plain name is a placeholder, so that JSON or code in an argument can keep its braces.
_PLACEHOLDER = re.compile(r"\{\{([\w .\-/]+)\}\}|\{(\w[\w .\-/]*)\}")
_OPTIONAL = re.compile(r"(-{0,2}[\w.+-]+=)?\{[^{}]+\}")
_SLURM_JOB = re.compile(
    r"SLURM_(JOB_?ID|JOB_NAME|NTASKS.*|NPROCS|PROCID|LOCALID|NODEID|ARRAY_.*|RESTART_COUNT)"
)
_TAIL_LINES = 20
# In a checkpoint's folder: what the script saved, and the numbers that it printed.
_SAVED, _PRINTED = "checkpoint", "printed.json"


class ScriptError(RuntimeError):
    """The training script exited with an error."""


class Scripts:
    """Runs scripts, keeps their output, and reads the score from it."""

    def __init__(self, metric: str, logs: Path, remote: bool, timeout: float | None) -> None:
        """On a cluster it kills a script itself after `timeout`, as a worker cannot be stopped."""
        self.metric, self._logs, self._folder = metric, logs.absolute(), Path.cwd()
        self._remote, self._timeout = remote, timeout if remote else None

    def log_of(self, job: Job) -> Path:
        self._logs.mkdir(parents=True, exist_ok=True)
        return self._logs / f"arm{job.arm}-job{job.id}.log"

    def run(
        self,
        job: Job,
        words: list[str],
        environment: Mapping[str, str],
        logged: Callable[[], Sourced | None] = lambda: None,
    ) -> dict[str, float]:
        """What it printed counts only if it `logged` no score."""
        log = self.log_of(job)
        with _opened(log) as output, _opened(log.with_suffix(".err")) as errors:
            code = self._wait(words, environment, output, errors)
            stream = errors if code and _tail(errors) else output
            if code != 0:
                outcome = (
                    f"was killed after {self._timeout:g} s"
                    if code is None
                    else f"exited with {code}"
                )
                raise ScriptError(
                    f"{words[0]} {outcome}:\n{_tail(stream)}\nIts output is in {stream.name}"
                )
            errors.seek(0)
            output.seek(0)
            try:
                return logged() or read_numbers(output, self.metric, errors)
            except NoScoreError as error:
                raise NoScoreError(f"{error}. Its output is in {log}") from None

    def _wait(
        self, words: list[str], environment: Mapping[str, str], output: IO[str], errors: IO[str]
    ) -> int | None:
        """The script's exit code, or None if it timed out. Nothing that it started outlives it."""
        # An ASCII locale could not pass a name with an accent.
        ascii_only = sys.getfilesystemencoding() == "ascii"
        process = subprocess.Popen(
            [word.encode(errors="surrogateescape") for word in words] if ascii_only else words,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=errors,
            cwd=self._folder if self._folder.is_dir() else None,
            env={**(_without_slurm_job() if self._remote else os.environ), **environment},
            start_new_session=True,
        )
        try:
            with tied_to_this_process(process.pid), suppress(subprocess.TimeoutExpired):
                return process.wait(self._timeout)
            return None
        finally:
            (kill_tree if process.returncode is None else kill_group)(process.pid)
            process.wait()


class ScriptOracle:
    """Each attempt gets a path of its own for {checkpoint}, which starts as a copy of the one to
    resume from. So a script that dies half-way through saving spoils nothing."""

    def __init__(
        self,
        command: Sequence[str],
        pool: TableFile,
        store: CheckpointStore,
        dimensions: Sequence[str],
        scripts: Scripts,
        mean: bool = False,
    ) -> None:
        own = [*_OF_THE_JOB, *(prefix + name for name in dimensions for prefix in _OF_A_VECTOR)]
        own, self._mean = own + [_ORDER] * mean, mean
        self._command, self.checkpoints, self._scripts = list(command), store, scripts
        names = {match[2] for word in command for match in _PLACEHOLDER.finditer(word) if match[2]}
        for name in sorted(names):
            if name in own and name != "arm" and name in pool.frame.columns:
                raise ValueError(
                    f"{{{name}}} is both the job's and a column of {pool.name}: rename it"
                )
            if name not in own and pool.find(name) is None:
                known = [*pool.frame.columns, *own]
                raise ValueError(f"the command has {{{name}}}, which is none of {known}")
        for name in set(dimensions or [_ORDER if mean else "fidelity"]) - names:
            raise ValueError(f"the command needs {{{name}}}, to tell the script how far to train")

        self._columns = {
            name: pool.column(name).name
            for name in names
            if name not in own or name in pool.frame.columns
        }
        self._spellings = {column: pool.plain_numbers(column) for column in self._columns.values()}
        self.saves = "checkpoint" in names
        self.resumes = (
            mean or self.saves or not names.isdisjoint(n for n in own if n.startswith("start"))
        )

    def __call__(self, job: Job) -> Mapping[str, Any]:
        numbers: dict[str, Any] = self._numbers(job)
        if self._mean:
            # The script prints the mean of its examples.
            numbers[self._scripts.metric] = [numbers[self._scripts.metric]] * int(
                job.fidelity - job.start
            )
        return numbers

    def _numbers(self, job: Job) -> dict[str, float]:
        if not self.saves:
            return self._scripts.run(job, self._words(job, None), {})
        printed: list[dict[str, float]] = []
        folder = self.checkpoints.saved(job) or self.checkpoints.save(
            job, lambda folder: printed.append(self._run_in(job, folder))
        )
        # Another attempt may have saved first. Its numbers are those that go with the checkpoint.
        saved = dict(json.loads((folder / _PRINTED).read_text()))
        return printed[0] if printed == [saved] else saved

    def best_checkpoint(self, result: Result) -> Path | None:
        try:
            path = self.checkpoints.best(result) / _SAVED
        except MissingCheckpointError:
            return None
        return path if path.exists() else None

    def _run_in(self, job: Job, folder: Path) -> dict[str, float]:
        start = self.checkpoints.start(job)
        if start is None:
            folder.mkdir()
        else:
            shutil.copytree(start, folder, symlinks=True)
        numbers = self._scripts.run(job, self._words(job, folder / _SAVED), {})
        (folder / _PRINTED).write_text(json.dumps(numbers))
        return numbers

    def _words(self, job: Job, checkpoint: Path | None) -> list[str]:
        values = {name: getattr(job, name, checkpoint) for name in _OF_THE_JOB}
        if self._mean:
            values[_ORDER] = ",".join(map(str, job.order[int(job.start) : int(job.fidelity)]))
        for prefix in _OF_A_VECTOR:
            vector = getattr(job, f"{prefix}vector") or {}
            values |= {prefix + name: vector.get(name, 0) for name in job.vector or ()}
        for name, column in self._columns.items():
            cell = job.config[column]
            values[name] = (
                self._spellings[column].get(cell, cell) if isinstance(cell, str) else cell
            )

        def fill(match: re.Match[str]) -> str:
            if match[1]:
                return f"{{{match[1]}}}"
            return "" if values[match[2]] is None else str(values[match[2]])

        def empty(word: str) -> bool:
            return any(
                match[2] and values[match[2]] is None for match in _PLACEHOLDER.finditer(word)
            )

        # An empty cell leaves out a word that is only it, or an option such as
        # --momentum={momentum}.
        optional = [empty(w) and bool(_OPTIONAL.fullmatch(w)) for w in self._command]
        words = [
            _PLACEHOLDER.sub(fill, w)
            for w, gone in zip(self._command, optional, strict=True)
            if not gone
        ]
        # Windows looks beside its own Python before it looks in PATH, and so leaves the venv.
        words[0] = shutil.which(words[0]) or words[0]
        if sys.platform == "win32" and words[0].lower().endswith((".bat", ".cmd")):
            raise ValueError("a batch file would pass the pool's values through a shell")
        return words


def _without_slurm_job() -> dict[str, str]:
    """The job is the worker's. Lightning would take itself for one of its ranks, and every arm on
    that worker would log to the folder that is named for it."""
    return {name: value for name, value in os.environ.items() if not _SLURM_JOB.fullmatch(name)}


def _opened(path: Path) -> IO[str]:
    return path.open("w+", encoding="utf-8", errors="replace")


def _tail(stream: IO[str]) -> str:
    stream.seek(0)
    return "".join(collections.deque(stream, _TAIL_LINES)).strip()[-1200:]
