"""Searches a space with a proposer of your choice. Only `GradientProposer` needs PyTorch.

>>> from cash_core import proposer
>>> space = proposer.Space({"width": proposer.Integer(1, 10**6), "act": ["relu", "tanh"]})
>>> result = proposer.search(
...     space,
...     lambda job: -abs(job.config["width"] / 1e6 - 0.6) - 1 / job.fidelity,
...     proposer=proposer.RandomProposer(space),
...     capacity="width",
...     fidelities=[1, 3, 9],
...     epsilon=0.01,
...     budget=1000,
... )
>>> round(result.config["width"] / 1e6, 1)
0.6
"""

from .._spec.spaces.ranges import Continuous, Integer
from .._spec.spaces.space import Space
from ._gradient import GradientProposer
from ._proposers import Proposer, RandomProposer, Tried
from ._search import search

__all__ = [
    "Continuous",
    "GradientProposer",
    "Integer",
    "Proposer",
    "RandomProposer",
    "Space",
    "Tried",
    "search",
]
