from typing import Any, final

import numpy as np
from numpy.typing import NDArray

__all__ = [
    "FATES",
    "MAX_ARMS",
    "MAX_ROUNDS",
    "MAX_RUNGS",
    "MAX_SEEDS",
    "NO_ARM",
    "NO_RUNG",
    "STATUSES",
    "Engine",
    "__version__",
]

__version__: str
MAX_ARMS: int
MAX_ROUNDS: int
MAX_RUNGS: int
MAX_SEEDS: int
# What the numbers in the columns "fate" and "status" stand for.
FATES: list[str]
STATUSES: list[str]
# What stands for none in a column of arms, or of rungs.
NO_ARM: int
NO_RUNG: int

@final
class Engine:
    def __new__(cls, setup: dict[str, Any]) -> Engine: ...
    @property
    def done(self) -> bool: ...
    def ask(self, most: int) -> NDArray[np.int64]: ...
    def tell(
        self,
        ids: NDArray[np.int64],
        scores: NDArray[np.float64],
        costs: NDArray[np.float64] | None,
        readings: list[NDArray[np.float64]],
    ) -> None: ...
    def fail(self, ids: NDArray[np.int64], retry: bool) -> None: ...
    def forget(self, arms: NDArray[np.int64]) -> None: ...
    def adopt(
        self,
        arm: NDArray[np.int64],
        seed: NDArray[np.int64],
        rung: NDArray[np.int64],
        start: NDArray[np.int64],
    ) -> None: ...
    def observe(
        self,
        arm: NDArray[np.int64],
        seed: NDArray[np.int64],
        rung: NDArray[np.int64],
        score: NDArray[np.float64],
    ) -> None: ...
    def jobs_out(self) -> NDArray[np.int64]: ...
    def job(self, id: int) -> NDArray[np.int64]: ...
    def unit_cost(self, arm: int) -> float: ...
    def grow(self, setup: dict[str, Any]) -> None: ...
    def best(self) -> int | None: ...
    def envelope(self) -> dict[str, Any] | None: ...
    def expected_remaining(self) -> float | None: ...
    def set_limits(self, epsilon: float, budget: float | None, max_seeds: int | None) -> None: ...
    def snapshot(self, fresh: bool) -> Engine: ...
    def summary(self) -> dict[str, Any]: ...
    def arms(self) -> dict[str, NDArray[Any]]: ...
    def log(self, lost: bool) -> dict[str, NDArray[Any]]: ...
