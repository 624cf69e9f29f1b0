"""SIGTERM, as a cluster sends before it pre-empts a job, stops a run as Ctrl-C does."""

from __future__ import annotations

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager


class Terminated(KeyboardInterrupt):
    """The process was asked to end."""


def _raise(*_: object) -> None:
    raise Terminated("stopped by SIGTERM. Nothing told is lost")


@contextmanager
def stopping_on_sigterm() -> Iterator[None]:
    """A handler of the user's own is left alone."""
    main = threading.current_thread() is threading.main_thread()
    if not main or signal.getsignal(signal.SIGTERM) != signal.SIG_DFL:
        yield
        return
    signal.signal(signal.SIGTERM, _raise)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
