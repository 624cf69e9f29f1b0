"""What the small Gaussian processes of `hints` and `surface` share."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from .arguments import Floats

# The step, and the prior variance, of a hyperparameter's logarithm.
_RATE, _PRIOR_VARIANCE = 0.25, 4.0


def squared_distances(a: Floats, b: Floats) -> Floats:
    return np.asarray(((a * a).sum(1)[:, None] + (b * b).sum(1) - 2 * a @ b.T).clip(0))


def kernel(squares: Floats) -> Floats:
    """A rational quadratic, whose long tail carries a trend to points unlike those seen."""
    return 1 / (1 + squares)


def ascend(slope_at: Callable[[Floats], Floats], start: Floats, steps: int) -> Floats:
    """Hyperparameters, by Adam from the centre of their prior. `slope_at` takes some, and gives the
    slope of the log marginal likelihood along their logarithms."""
    centre = np.log(start)
    logs, first, second = centre.copy(), 0 * centre, 0 * centre
    for step in range(1, steps + 1):
        slope = slope_at(np.exp(logs)) - (logs - centre) / _PRIOR_VARIANCE
        first, second = 0.7 * first + 0.3 * slope, second + (slope**2 - second) / step
        logs += _RATE * first / (np.sqrt(second) + 1e-9)
    return np.asarray(np.exp(logs))
