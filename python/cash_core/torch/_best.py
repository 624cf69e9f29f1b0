"""With summary="best": the score and the weights of a run's best epoch so far."""

from __future__ import annotations

import copy
import math
from typing import Any

from torch import nn

from .._running.calls.attempt import read
from .._spec.summary import BEST_FIDELITY, Summary
from ._files import plain

Score = float | dict[str, float]


class Best:
    def __init__(self, summary: Summary, saved: dict[str, Any] | None) -> None:
        self._summary, self._best = summary, saved

    def note(self, score: Score, fidelity: float, model: nn.Module) -> None:
        metric = self._summary.metric
        so_far = self._best["score"][metric] if self._best else math.nan
        if self._summary.beats(read(score, metric).score, so_far):
            scores = score if isinstance(score, dict) else {metric: score}
            weights = copy.deepcopy(plain(model.state_dict()))
            self._best = {"score": scores | {BEST_FIDELITY: float(fidelity)}, "model": weights}

    def state(self, last: Score) -> dict[str, Any]:
        """Its part of a checkpoint."""
        return {"score": self._best["score"] if self._best else last, "best": self._best}
