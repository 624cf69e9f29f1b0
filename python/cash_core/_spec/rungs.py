"""Fidelities with several dimensions."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from .arguments import number

Vector = Mapping[str, float]
PerRung = Sequence[float] | Callable[[Vector], float] | None


@dataclass(frozen=True, eq=False)
class Rungs:
    """For `fidelities`: rungs such as epochs × resolution × share of the data.

    A rung is dropped if another has no more cost and no more bias. The one with the least bias is
    the top. Jobs carry their rung as `job.vector`, and `job.fidelity` is its cost.

    Args:
        vectors: The rungs, in any order.
        cost: Each one's cost: a list, or a function of a vector. By default the product.
        bias: Each one's ψ, likewise. A power law is then g·ψ^α. By default 1/cost.
        resume_along: The dimensions in which a run may go on from a checkpoint, while the others
            stay the same. It is then charged the difference in cost.

    >>> Rungs([{"epochs": 1, "side": 7}, {"epochs": 9, "side": 28}], resume_along=["epochs"])
    Rungs(vectors=[{'epochs': 1, 'side': 7}, {'epochs': 9, 'side': 28}], cost=None, bias=None, \
resume_along=['epochs'])
    """

    vectors: Sequence[Vector]
    _: KW_ONLY
    cost: PerRung = None
    bias: PerRung = None
    resume_along: Sequence[str] = ()


def _per_rung(
    name: str, given: PerRung, vectors: list[dict[str, float]], default: list[float]
) -> list[float]:
    values = default if given is None else list(map(given, vectors) if callable(given) else given)
    if len(values) != len(vectors):
        raise ValueError(f"the rungs' {name} has length {len(values)}, for {len(vectors)} vectors")
    for value in values:
        if not 0 <= number(f"the rungs' {name}", value) < math.inf or (name, value) == ("cost", 0):
            raise ValueError(f"the rungs' {name} must be positive and finite, got {value}")
    return values


def read_rungs(given: Rungs) -> tuple[list[float], dict[str, Any]]:
    """The costs of the rungs that are kept, rising, and the field `vectors` of `Settings`."""
    if not given.vectors or not all(isinstance(vector, Mapping) for vector in given.vectors):
        raise TypeError(f"the rungs' vectors must be a list of dicts, got {given.vectors!r}")
    vectors = [
        {str(name): np.asarray(value).item() for name, value in vector.items()}
        for vector in given.vectors
    ]
    names = set(vectors[0])
    along = {given.resume_along} if isinstance(given.resume_along, str) else set(given.resume_along)
    for vector in vectors:
        if set(vector) != names or not along <= names:
            raise ValueError(f"each rung needs the dimensions {sorted(names | along)}: {vector}")
    products = [math.prod(number(f"the rungs' {n}", v[n]) for n in v) for v in vectors]
    costs = _per_rung("cost", given.cost, vectors, products)
    biases = _per_rung("bias", given.bias, vectors, [1 / cost for cost in costs])
    kept: list[int] = []
    for at in sorted(range(len(vectors)), key=lambda at: (costs[at], biases[at])):
        if not kept or biases[at] < biases[kept[-1]]:
            kept.append(at)

    def resumes(low: int, high: int) -> bool:
        old, new = vectors[low], vectors[high]
        same = all(old[name] == new[name] for name in names - along)
        return costs[low] < costs[high] and same and all(old[n] <= new[n] for n in along)

    return [costs[at] for at in kept], {
        "vectors": [vectors[at] for at in kept],
        "progress": [1 / biases[at] if biases[at] else math.inf for at in kept],
        "resumes": [[bool(along) and resumes(low, high) for high in kept] for low in kept],
    }
