from collections.abc import Mapping
from dataclasses import Field
from inspect import Signature
from typing import Any, ClassVar, final

import numpy as np
from numpy.typing import NDArray
from typing_extensions import Self, disjoint_base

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
    "Job",
    "__version__",
    "jobs_of",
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

@disjoint_base
class Job:
    def __new__(
        cls,
        id: int,
        arm: int,
        seed: int,
        random_seed: int,
        rung: int,
        start: float,
        fidelity: float,
        final_fidelity: float,
        config: dict[str, Any],
        _search: str = "no-search",
        vector: Mapping[str, float] | None = None,
        start_vector: Mapping[str, float] | None = None,
        final_vector: Mapping[str, float] | None = None,
    ) -> Self: ...
    def _issued_with(self, origin: object) -> bool: ...
    @property
    def id(self) -> int: ...
    @property
    def arm(self) -> int: ...
    @property
    def seed(self) -> int: ...
    @property
    def random_seed(self) -> int: ...
    @property
    def rung(self) -> int: ...
    @property
    def start(self) -> float: ...
    @property
    def fidelity(self) -> float: ...
    @property
    def final_fidelity(self) -> float: ...
    @property
    def config(self) -> dict[str, Any]: ...
    @property
    def _search(self) -> str: ...
    @property
    def vector(self) -> Mapping[str, float] | None: ...
    @property
    def start_vector(self) -> Mapping[str, float] | None: ...
    @property
    def final_vector(self) -> Mapping[str, float] | None: ...
    __dataclass_fields__: ClassVar[dict[str, Field[Any]]]
    __match_args__: ClassVar[tuple[str, ...]]
    __signature__: ClassVar[Signature]

def jobs_of(block: NDArray[np.int64], whole: bool, origin: object) -> list[Job]: ...

@final
class Engine:
    def __new__(cls, setup: dict[str, Any]) -> Engine: ...
    @property
    def done(self) -> bool: ...
    def ask(self, most: int) -> NDArray[np.int64]: ...
    def ask_one(self, origin: object) -> Job | None: ...
    def tell_one(self, job: Job, score: float, origin: object) -> bool: ...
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
    def grow(self, setup: dict[str, Any], ends: list[int]) -> None: ...
    def best(self) -> int | None: ...
    def envelope(self) -> dict[str, Any] | None: ...
    def expected_remaining(self) -> float | None: ...
    def set_limits(self, epsilon: float, budget: float | None, max_seeds: int | None) -> None: ...
    def snapshot(self, fresh: bool) -> Engine: ...
    def summary(self) -> dict[str, Any]: ...
    def arms(self) -> dict[str, NDArray[Any]]: ...
    def log(self, lost: bool) -> dict[str, NDArray[Any]]: ...
