"""Jobs: train one seed of one arm up to a fidelity."""

from __future__ import annotations

import inspect
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, overload

import numpy as np
from numpy.typing import NDArray

from .._engine import Job as Job
from .._engine import jobs_of
from .arguments import Integers
from .folders import Root
from .pool import Pool
from .rungs import Vector
from .settings import Settings
from .summary import Summary


class Origin(NamedTuple):
    """What the jobs of one search have in common."""

    search: str
    configs: Pool | Mapping[int, dict[str, Any]]
    final_fidelity: float
    folders: Root
    summary: Summary
    # With `Rungs`, by fidelity: the vector, and that of the furthest rung that it can go on to.
    vectors: Mapping[float, tuple[Vector, Vector]] | None = None

    @classmethod
    def of(cls, search: str, pool: Pool, settings: Settings, folders: Root) -> Origin:
        fidelities, rungs = settings.fidelities, settings.vectors
        summary = Summary(settings.summary, -1 if settings.minimize else 1, settings.seed)
        plain = cls(search, pool, fidelities[-1], folders, summary)
        if rungs is None:
            return plain
        ends = [max([k, *np.flatnonzero(row)]) for k, row in enumerate(rungs["resumes"])]
        pairs = [
            (own, rungs["vectors"][end]) for own, end in zip(rungs["vectors"], ends, strict=True)
        ]
        return plain._replace(vectors=dict(zip(fidelities, pairs, strict=True)))

    def fields(self, *numbers: Any) -> tuple[Any, ...]:
        """All of a job's, from its first seven."""
        _, arm, *_, start, fidelity = numbers
        vectors: tuple[Any, ...] = (None, None, None)
        if self.vectors is not None:
            now, end = map(dict, self.vectors[fidelity])
            vectors = (now, dict(self.vectors[start][0]) if start else None, end)
        own = self.final_fidelity, self.configs[arm], self.search
        return (*numbers, *own, *vectors, self.summary, self.folders)

    @property
    def whole_fidelities(self) -> bool:
        return isinstance(self.final_fidelity, int)


@dataclass(frozen=True, slots=True)
class JobFields:
    """The fields of `Job`, which is native and describes them."""

    id: int
    arm: int
    seed: int
    random_seed: int
    rung: int
    start: float
    fidelity: float
    final_fidelity: float
    config: dict[str, Any] = field(hash=False)
    _search: str = field(default="no-search", repr=False)
    vector: Vector | None = field(default=None, hash=False, repr=False)
    start_vector: Vector | None = field(default=None, hash=False, repr=False)
    final_vector: Vector | None = field(default=None, hash=False, repr=False)
    _summary: Any = field(default=Summary(), repr=False)
    _folder: Any = field(default_factory=lambda: Root.beside(None), compare=False, repr=False)

    def values(self) -> tuple[Any, ...]:
        return tuple(getattr(self, name) for name in self.__dataclass_fields__)


# With these, `dataclasses.replace` and its like take a job, and so does `match`.
for _name in ("__dataclass_fields__", "__dataclass_params__", "__match_args__"):
    setattr(Job, _name, getattr(JobFields, _name))
Job.__signature__ = inspect.signature(JobFields)


class Jobs:
    """A batch of jobs as read-only NumPy columns, named as the fields of `Job` are.

    An index or iteration gives a `Job`; a slice, a mask or a list of positions gives `Jobs`.

    >>> import cash_core as cc
    >>> jobs = cc.Eliminator([1.0, 2.0, 3.0], fidelities=[1, 9], epsilon=0.01).ask(8)
    >>> jobs.fidelity.tolist(), jobs[jobs.arm == 2][0].config
    ([1, 1, 1], {'capacity': 3.0})
    """

    __slots__ = ("_held", "_origin")

    def __init__(self, origin: Origin, block: Integers | tuple[Job, ...]) -> None:
        """A job at a time comes as an object, and has columns only if they are asked for."""
        self._origin = origin
        self._held = block

    @property
    def _block(self) -> Integers:
        if isinstance(self._held, tuple):
            kind = np.int64 if self._origin.whole_fidelities else np.float64
            block = np.empty((7, len(self._held)), np.int64)
            for at, job in enumerate(self._held):
                block[:5, at] = job.id, job.arm, job.seed, job.random_seed, job.rung
                block.view(kind)[5:, at] = job.start, job.fidelity
            block.flags.writeable = False
            self._held = block
        return self._held

    @property
    def id(self) -> Integers:
        return self._block[0]  # type: ignore[no-any-return]

    @property
    def arm(self) -> Integers:
        return self._block[1]  # type: ignore[no-any-return]

    @property
    def seed(self) -> Integers:
        return self._block[2]  # type: ignore[no-any-return]

    @property
    def random_seed(self) -> Integers:
        return self._block[3]  # type: ignore[no-any-return]

    @property
    def rung(self) -> Integers:
        return self._block[4]  # type: ignore[no-any-return]

    @property
    def start(self) -> NDArray[Any]:
        return self._fidelities(self._block[5])

    @property
    def fidelity(self) -> NDArray[Any]:
        return self._fidelities(self._block[6])

    @property
    def vector(self) -> dict[str, NDArray[Any]]:
        """With `Rungs`, a column for each dimension."""
        rungs = [vector for vector, _ in (self._origin.vectors or {}).values()] or [{}]
        return {name: np.array([rung[name] for rung in rungs])[self.rung] for name in rungs[0]}

    @property
    def order(self) -> Integers:
        """With `summary="mean"`, the order of the examples. It is the same for every job."""
        return self._origin.summary.order(self._origin.final_fidelity)

    def _fidelities(self, cells: Integers) -> NDArray[Any]:
        return cells if self._origin.whole_fidelities else cells.view(np.float64)

    def __len__(self) -> int:
        return len(self._held if isinstance(self._held, tuple) else self._held[0])

    def __iter__(self) -> Iterator[Job]:
        if type(self._held) is tuple:
            return iter(self._held)
        return iter(jobs_of(self._block, self._origin.whole_fidelities, self._origin))

    @overload
    def __getitem__(self, at: int | np.integer[Any]) -> Job: ...
    @overload
    def __getitem__(self, at: slice | Sequence[int] | NDArray[Any]) -> Jobs: ...
    def __getitem__(self, at: Any) -> Job | Jobs:
        if type(at) is int and type(self._held) is tuple:
            return self._held[at]
        if isinstance(at, int | np.integer):
            return jobs_of(
                self._block[:, np.array([at])], self._origin.whole_fidelities, self._origin
            )[0]
        block = self._block[:, at]
        if block.ndim != 2:
            raise TypeError(f"jobs takes an index, a slice, a mask or positions, got {at!r}")
        block = np.ascontiguousarray(block)
        block.flags.writeable = False
        return Jobs(self._origin, block)

    def __reduce__(self) -> tuple[type[Jobs], tuple[Origin, Integers]]:
        # Only these jobs' rows travel, not the whole pool.
        configs = {arm: self._origin.configs[arm] for arm in self.arm.tolist()}
        return Jobs, (self._origin._replace(configs=configs), self._block)

    def __repr__(self) -> str:
        return f"Jobs(arm={self.arm}, seed={self.seed}, fidelity={self.fidelity})"


AnyJobs = Jobs | Job | Iterable[Jobs | Job]


def one_by_one(jobs: AnyJobs) -> list[Job]:
    if isinstance(jobs, Job):
        return [jobs]
    if not isinstance(jobs, Iterable) or isinstance(jobs, str | bytes):
        raise TypeError(f"jobs must be what ask() gave, or part of it, got {jobs!r}")
    return [job for own in jobs for job in one_by_one(own)]


def job_ids(jobs: AnyJobs, search: str) -> Integers:
    """The ids of jobs, which must all come from this search."""
    if isinstance(jobs, Jobs):
        origin, ids = jobs._origin.search, jobs._block[0]
    elif isinstance(jobs, Job):
        origin, ids = jobs._search, np.array([jobs.id], np.int64)
    elif isinstance(jobs, Iterable) and not isinstance(jobs, str | bytes):
        return np.concatenate([np.empty(0, np.int64), *(job_ids(job, search) for job in jobs)])
    else:
        raise TypeError(f"jobs must be what ask() gave, or part of it, got {jobs!r}")
    if origin != search and len(ids):
        raise ValueError(
            f"jobs must come from this search, but job {ids[0]} is from another search"
        )
    return ids  # type: ignore[no-any-return]
