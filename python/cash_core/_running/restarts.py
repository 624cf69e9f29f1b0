"""Spots an oracle that ignores `job.start`, and so trains more than it is charged for."""

from __future__ import annotations

import warnings

from .._spec.jobs import Job

# Shorter jobs say more of the machine than of the training.
_LEAST_SECONDS = 0.005
# A job tells only if starting again would take this many times as long as going on.
_CLEAR = 1.3
# The jobs that it takes, and the part of them that must look as if they had started again.
_ENOUGH, _MOST = 5, 0.8


class Restarts:
    def __init__(self) -> None:
        # For each arm, the length and the seconds of its longest job from scratch.
        self._fresh: dict[int, tuple[float, float]] = {}
        self._votes: list[bool] = []

    def note(self, job: Job, seconds: float) -> None:
        if seconds < _LEAST_SECONDS or len(self._votes) >= 2 * _ENOUGH:
            return
        if not job.start:
            self._fresh[job.arm] = max(self._fresh.get(job.arm, (0, 0)), (job.fidelity, seconds))
        elif job.arm in self._fresh:
            length, took = self._fresh[job.arm]
            # Its overhead is in that pace too, so this errs long.
            going_on = took / length * max(length, job.fidelity - job.start)
            again = took / length * job.fidelity
            if again >= _CLEAR * going_on:
                self._votes.append((going_on + again) / 2 < seconds < _CLEAR * again)
                if len(self._votes) >= _ENOUGH and sum(self._votes) >= _MOST * len(self._votes):
                    self._votes *= 2
                    warnings.warn(
                        "jobs that resume take as long as training from scratch. If the oracle "
                        "ignores job.start, the search spends more than it is charged: resume from "
                        "a checkpoint, write the loop as a generator, or pass resume=False",
                        stacklevel=6,
                    )
