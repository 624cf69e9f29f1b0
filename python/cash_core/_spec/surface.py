"""Where in a space to look next, by a Gaussian process of each trial's latest score.

    score(x, f) = F(x) + g(f)·(G(x) + the trial's own lag) + noise

F is the final score, and g falls from 1 at the first rung to 0 at the top. The engine's forecast is
made to judge risk near the leader; this one is made to follow a slope beyond the points tried.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from numpy.typing import NDArray

from .arguments import Floats
from .encoding import Encoding
from .gaussian import ascend, kernel, squared_distances
from .neighbours import ELITE, neighbours

# It is fitted on this many trials at most, by this many steps up the marginal likelihood.
_MOST, _STEPS = 120, 14
# Each proposal is the best of this many candidates, and then of as many near the best of those.
_CANDIDATES = 400
# Proposals take turns to add this many standard deviations to the mean.
_BETAS = (0.0, 1.0, 0.5, 2.0)


class Surface:
    def __init__(
        self,
        space: Encoding,
        points: Floats,
        scores: Floats,
        done: Floats,
        hyperparameters: Floats | None = None,
        active: Callable[[Floats], NDArray[np.bool_]] | None = None,
    ) -> None:
        """Higher `scores` are better, and NaN is a failure. Each was seen at the part `done` of a
        full training. Of many, it reads those that got furthest and the latest. `active` says
        which settings exist at each point, if the space does not know."""
        self._active = active or space.active
        sound = np.isfinite(scores)
        scores = np.where(sound, scores, scores[sound].min())
        rows = np.lexsort((-scores, -done * sound))
        rows = np.concatenate([rows[: _MOST // 2], np.sort(rows[_MOST // 2 :])[-_MOST // 2 :]])
        self._space, self._points, self._ordered = space, points[rows], space.ordered
        lag = np.where(sound, done, 1)[rows] ** -0.5 - 1
        self._lag = lag / max(lag.max(), 1e-9)
        # About linear among the better half, so that a run that blows up flattens nothing.
        behind = scores.max() - scores[rows]
        target = -np.arcsinh(behind / (np.median(behind) or behind.max() or 1))
        self._target = (target - target.mean()) / (target.std() + 1e-9)
        self._blocks = self._encoded(self._points)
        # A weight for each setting in F and in G, and the variances of F, G, the lag and the noise.
        start = np.array([*[1.5 / len(self._blocks)] * 2 * len(self._blocks), 2.0, 0.5, 0.05, 0.02])
        if hyperparameters is None:
            squares = np.stack([squared_distances(block, block) for block in self._blocks])
            hyperparameters = ascend(partial(self._slope, squares), start, _STEPS)
        self.hyperparameters: Floats = hyperparameters
        widths, joined = [block.shape[1] for block in self._blocks], np.hstack(self._blocks)
        scales = np.repeat(np.sqrt(hyperparameters[:-4].reshape(2, -1)), widths, axis=1)
        self._scale, self._scaled = scales[0], joined * scales[0]
        alike = [kernel(squared_distances(joined * own, joined * own)) for own in scales]
        self._inverse = self._covariance(hyperparameters, alike)[1]

    def _encoded(self, points: Floats) -> list[Floats]:
        """Columns for each setting. Two choices are as far apart as half a range. One that does
        not exist at a point is in the middle of its range there, or is none of the choices."""
        sizes = [*self._space.counts, *[1] * (len(self._ordered) - len(self._space.counts))]
        points = np.where(self._active(points), points, np.where(self._ordered, 0.5, -1) * sizes)
        return [
            own[:, None] / size if ordered else (own[:, None] == np.arange(size)) / np.sqrt(8)
            for own, size, ordered in zip(points.T, sizes, self._ordered, strict=True)
        ]

    def _covariance(self, values: Floats, alike: Sequence[Floats]) -> tuple[list[Floats], Floats]:
        """From the kernels of F and G: the four terms, and the inverse of their sum. The last two
        terms are diagonals."""
        lags, (of_f, of_g, of_lag, noise) = np.outer(self._lag, self._lag), values[-4:]
        terms = [of_f * alike[0], of_g * alike[1] * lags, of_lag * self._lag**2]
        terms.append(np.full_like(self._lag, noise))
        total = terms[0] + terms[1] + 4 * lags + 1 + np.diag(terms[2] + terms[3] + 1e-5)
        return terms, np.linalg.inv(total)

    def _slope(self, squares: Floats, values: Floats) -> Floats:
        alike = kernel(np.tensordot(values[:-4].reshape(2, -1), squares, 1))
        terms, inverse = self._covariance(values, list(alike))
        solved = inverse @ self._target
        pull = (np.outer(solved, solved) - inverse) / 2
        pulls = np.array(terms[:2]) * pull
        by_weights = np.tensordot(pulls * alike, squares, ((1, 2), (1, 2)))
        by_variances = [*pulls.sum((1, 2)), *(np.array(terms[2:]) @ pull.diagonal())]
        return np.append(-values[:-4] * by_weights.ravel(), by_variances)

    def _predict(self, points: Floats) -> tuple[Floats, Floats]:
        """The mean and the standard deviation of F."""
        own, signal = np.hstack(self._encoded(points)) * self._scale, self.hyperparameters[-4]
        across = 1 + signal * kernel(squared_distances(own, self._scaled))
        weights = across @ self._inverse
        return weights @ self._target, np.sqrt((1 + signal - (weights * across).sum(1)).clip(0))

    def proposals(self, count: int, turn: int, rng: np.random.Generator) -> Floats:
        elite = self._points[np.argsort(-self._predict(self._points)[0])[:ELITE]]
        points = neighbours(self._space, elite, _CANDIDATES, rng)
        points = np.concatenate([points, self._space.draw(_CANDIDATES // 4, rng)])
        mean, spread = self._predict(points)
        chosen = []
        for at in range(turn, turn + count):
            beta = _BETAS[at % len(_BETAS)]
            best = points[np.argsort(-mean - beta * spread)[:ELITE]]
            near = np.concatenate([best, neighbours(self._space, best, _CANDIDATES // 2, rng)])
            own_mean, own_spread = self._predict(near)
            chosen.append(near[np.argmax(own_mean + beta * own_spread)])
        return np.array(chosen)
