"""How far short training may under-rate an arm."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from numpy.typing import ArrayLike


@dataclass(frozen=True, eq=False)
class PowerLaw:
    """A given envelope: at fidelity f, an arm's mean is at most `g * f**-alpha` below its value.

    `g` is a number, one number per arm, or a function of capacity. If the envelope is true and σ is
    known, a certificate is a theorem.

    >>> PowerLaw(0.3, alpha=0.5)
    PowerLaw(g=0.3, alpha=0.5)
    """

    g: ArrayLike | Callable[[Any], ArrayLike]
    alpha: float


@dataclass(frozen=True)
class Learned:
    """The default envelope, fitted rung by rung on the curves of the search itself.

    It needs no settings. Its certificates are measured to be right, not proved to be.

    >>> Learned()
    Learned()
    """


Envelope = PowerLaw | Learned
