"""Ends a process and whatever it started: data loaders, scripts, and their own children."""

from __future__ import annotations

import os
import signal
import sys
from contextlib import suppress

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
