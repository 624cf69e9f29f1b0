"""The bounds and the stop rule for a given envelope and a known sigma, the slow, plain way."""

import functools
import math
from collections import defaultdict

from scipy.optimize import brentq
from scipy.special import logsumexp


@functools.cache
def radius(n, chance, tuned_for):
    weights = [1 / ((j + 1) * (j + 2)) for j in range(26)]
    tilts = [math.sqrt(2 * math.log(1 / (w * tuned_for)) / 2**j) for j, w in enumerate(weights)]

    def excess(mean):
        terms = [tilt * n * mean - tilt**2 * n / 2 for tilt in tilts]
        return logsumexp(terms, b=weights) + math.log(chance)

    return brentq(excess, 0, 100, xtol=1e-14)


def rank_weight(rank):
    if rank == 1:
        return 3 / 4
    doublings = math.ceil(math.log2(rank))
    return 1 / (4 * doublings * (doublings + 1)) / 2 ** (doublings - 1)


class Reference:
    def __init__(self, g, fidelities, sigma, delta, monotone):
        self.g, self.fidelities, self.sigma, self.monotone = g, fidelities, sigma, monotone
        self.side = 0.9 * delta / 2
        self.scores = defaultdict(dict)
        self.failed = set()

    def tell(self, job, score):
        """The first result for a piece of work counts. Returns whether this was the first."""
        if job.seed in self.scores[job.arm, job.rung]:
            return False
        self.scores[job.arm, job.rung][job.seed] = score
        if not math.isfinite(score):
            self.failed.add(job.arm)
        return True

    def means(self, arm):
        """(rung, n, mean) over each rung's unbroken prefix of seeds."""
        for rung in range(len(self.fidelities)):
            seen, n = self.scores[arm, rung], 0
            while n in seen:
                n += 1
            if n:
                yield rung, n, sum(seen[seed] for seed in range(n)) / n

    def upper(self, arm):
        top, share = len(self.fidelities) - 1, self.side / len(self.fidelities)
        chance = share * rank_weight(len(self.failed) + 1)
        bounds = [math.inf]
        for rung, n, mean in self.means(arm):
            margin = self.sigma * radius(n, chance, share * rank_weight(1))
            if rung == top and mean - margin > min(bounds):
                return mean + margin
            bounds.append(
                mean + margin + (rung < top) * self.g[arm] * self.fidelities[rung] ** -0.5
            )
        return min(bounds)

    def lower(self, arm):
        rungs = len(self.fidelities) if self.monotone else 1
        chance = self.side / rungs / len(self.g)
        bounds = [
            mean - self.sigma * radius(n, chance, chance)
            for rung, n, mean in self.means(arm)
            if rung >= len(self.fidelities) - rungs
        ]
        return max(bounds, default=-math.inf)

    def leader_and_gap(self):
        alive = [arm for arm in range(len(self.g)) if arm not in self.failed]
        leader = max(alive, key=self.lower, default=None)
        if leader is None or self.lower(leader) == -math.inf:
            return None, math.inf
        highest = max((self.upper(arm) for arm in alive if arm != leader), default=-math.inf)
        return leader, max(0.0, highest - self.lower(leader))
