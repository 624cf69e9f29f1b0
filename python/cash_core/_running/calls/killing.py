"""Ends a process and whatever it started: data loaders, scripts, and their own children."""

from __future__ import annotations

import os
import signal
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import psutil


def kill_tree(pid: int) -> None:
    """`pid` leads a process group of its own, where the system has those. It is killed last."""
    family = []
    with suppress(psutil.Error):
        leader = psutil.Process(pid)
        family = [*leader.children(recursive=True), leader]
    for process in family:
        kill_group(process.pid)
        with suppress(psutil.Error):
            process.kill()
    kill_group(pid)


def kill_group(pid: int) -> None:
    """A group also holds the processes whose parents have ended."""
    if sys.platform != "win32":
        with suppress(OSError):
            os.killpg(pid, signal.SIGKILL)


@contextmanager
def tied_to_this_process(group: int) -> Iterator[None]:
    """Has a process group killed if this process dies meanwhile, however it does: a shell waits on
    a pipe, which the system then closes."""
    if sys.platform == "win32":
        yield
        return
    watch = ["/bin/sh", "-c", f"read line || kill -s KILL -- -{group}"]
    with subprocess.Popen(
        watch,
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    ) as watcher:
        try:
            yield
        finally:
            watcher.kill()
