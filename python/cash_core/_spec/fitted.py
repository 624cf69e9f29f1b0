"""An envelope that a search has fitted: to look at, to save, and to start the next search from."""

from __future__ import annotations

import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl

_KIND, _FORMAT = "cash-core envelope", 1


@dataclass(frozen=True, repr=False)
class FittedEnvelope:
    """What `result.envelope` gives. As the `envelope` of a search of the same family, on the same
    ladder, it takes the place of calibration. That search still audits it, and widens it at need.

    Attributes:
        basis: "calibrated" or "learned".
        fidelities: The ladder that it was fitted on.
        direction: "maximize" or "minimize".
        weights: The weight of each column of capacity. They sum to 1.
        alpha: The exponent, if it is calibrated.
    """

    basis: str
    fidelities: list[float]
    direction: str
    weights: dict[str, float]
    alpha: float | None
    _reach: list[list[float]]
    _curves: list[dict[str, Any]]
    _calibration: dict[str, Any] | None

    @property
    def table(self) -> pl.DataFrame:
        """How much an arm may still gain (`bound`), by `fidelity` and by the share of the pool that
        is smaller (`capacity_rank`). A learned bound also depends on the score: this is the one of
        a middling arm among those that went on."""
        rows = [(self.fidelities[int(rung)], rank, rise) for rung, rank, rise in self._reach]
        return pl.DataFrame(rows, ["fidelity", "capacity_rank", "bound"], orient="row")

    @property
    def curves(self) -> pl.DataFrame:
        """The curves that it was fitted on, with a row for each point."""
        sign = -1 if self.direction == "minimize" else 1
        return pl.DataFrame(
            dict(zip(self.weights, curve["capacity"], strict=True))
            | {"curve": at, "fidelity": self.fidelities[rung], "score": sign * score}
            for at, curve in enumerate(self._curves)
            for rung, score in zip(curve["rungs"], curve["scores"], strict=True)
        )

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes it as JSON."""
        fields = {name.lstrip("_"): value for name, value in vars(self).items()}
        text = json.dumps({"kind": _KIND, "format": _FORMAT} | fields)
        Path(path).write_text(text, encoding="utf-8")

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> FittedEnvelope:
        """Reads what `save` wrote."""
        data = Path(path).read_bytes()
        try:
            stored = json.loads(data)
            if stored["kind"] != _KIND:
                raise KeyError("kind")
            if stored["format"] <= _FORMAT:
                return cls(*(stored[name.lstrip("_")] for name in cls.__annotations__))
        except (ValueError, KeyError, TypeError) as error:
            raise ValueError(f"{path} is not a saved envelope, or is damaged: {error}") from error
        raise ValueError(
            f"{path} has format {stored['format']}, and this version reads up to {_FORMAT}: upgrade"
        )

    def __repr__(self) -> str:
        alpha = "" if self.alpha is None else f", alpha = {self.alpha:.3g}"
        return f"FittedEnvelope({self.basis}{alpha}, from {len(self._curves)} curves)"
