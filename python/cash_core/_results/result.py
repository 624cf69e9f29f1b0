"""The answer of a search, as it stood at one moment."""

from __future__ import annotations

import os
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from .._spec.arguments import integer
from .._spec.jobs import Job, Jobs
from . import wording
from .explaining import explain
from .facts import Facts, inside


class Result(Facts):
    """What `Eliminator.result()` gives. It does not change as the search goes on.

    Attributes:
        best: The winner's row in the pool, or the best guess. None if no arm has a score.
        top: With `top_k`, the rows of the best arms, best first. Otherwise `best` alone.
        front: With `pareto`, the rows of the ε-Pareto set, by falling score. Otherwise None.
        score: The mean score of `best` at `fidelity`.
        fidelity: The highest fidelity that `best` has reached. With `summary="best"`, the one at
            which it had its score.
        baselines: The rows of the baselines.
        config: The pool's row for `best`.
        random_seed: The `job.random_seed` that its first seed trained with.
        certified: Whether the risk is at most δ, and so the search has stopped.
        risk: The chance that the answer is not what was asked for. It is a bound if `proved`, and
            an estimate if not. A power law gives none short of a certificate, so it is then 1.
        certified_top: With a `prior` and a budget, `best` is certified against this many arms from
            the top of that ranking.
        proved: Whether that is a theorem: certified, with a given envelope and a known σ.
        gap: How much better than `best` any other arm might still be.
        cost: The cost of the jobs in `log`.
        basis: Where the envelope comes from: "given", "calibrated" or "learned".
        stop_reason: "certified", "running", "budget", "deadline", "max_seeds", "envelope_refuted",
            "floor", "schedule", "infeasible", "direction", "most_failed" or "all_failed".
    """

    @cached_property
    def assumptions(self) -> list[str]:
        """All that the certificate rests on, and what the data said against it, in sentences."""
        return wording.assumptions(self)

    def explain(self, arm: int) -> str:
        """Why this row of the pool won, is parked or failed, in a few lines."""
        return explain(self, integer("arm", arm, 0, inside(self).size - 1))

    def report(self, path: str | os.PathLike[str]) -> None:
        """Writes the verdict, plots and a table of arms as one HTML file that works offline."""
        from .report.page import page

        Path(path).write_text(page(self), encoding="utf-8", errors="replace")

    def _repr_html_(self) -> str:
        from .report.page import card

        return card(self)

    def _jobs_out(self) -> Jobs:
        return Jobs(self._origin, self._engine.jobs_out())

    def _best_job(self, seed: int) -> Job:
        """The job that gave this seed of the best arm its score."""
        ids = self.log.filter(arm=self.best, seed=seed, fidelity=self._peak(seed)[0])["id"]
        if ids.is_empty() or self._engine is None:
            raise ValueError(f"this result holds no job for seed {seed} of arm {self.best}")
        return Jobs(self._origin, self._engine.job(ids[0]))[0]

    def _last_job(self, arm: int) -> Job:
        """The one that took the arm's first seed furthest."""
        ids = self.log.filter(arm=arm, seed=0).sort("fidelity")["id"]
        return Jobs(self._origin, self._engine.job(ids[-1]))[0]

    def __getstate__(self) -> dict[str, Any]:
        # The engine cannot be pickled, so all that would be read from it is read now.
        lazy = ["assumptions", "expected_remaining", "envelope", "arms", "log", "lost", "regret"]
        lazy += ["restarts", "_arms_to_show", "_baseline", "_noise"]
        state = vars(self) | {name: getattr(self, name) for name in lazy}
        state["_origin"] = self._origin._replace(configs={})
        state["_inside"] = replace(self._inside, configs={})
        return state | {"_engine": None, "_all_notes": None}

    def __repr__(self) -> str:
        return wording.describe(self)
