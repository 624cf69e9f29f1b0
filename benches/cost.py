"""Training cost on `mixed`, beside a clairvoyant that knows every mean, and successive halving."""

import numpy as np
from cash_core import synthetic
from cash_core._halving import successive_halving

DELTA = 0.05


def radius(seeds, chance, sigma):
    return sigma * np.sqrt(2 * np.log(seeds * (seeds + 1) / chance) / seeds)


def clairvoyant(problem):
    """Picks the best arm's seed count, a power of two, and for every other arm the cheapest (rung,
    seeds) whose noiseless U meets the stop rule. It uses the plain union-bound radius, with
    δ/(2K) for U and δ/(2KN) for L."""
    arms, rungs = len(problem.value), len(problem.fidelities)
    best, rows = problem.value.argmax(), np.arange(arms)
    radii = radius(np.arange(1.0, 2**16), DELTA / (2 * rungs), problem.sigma)
    ceilings = [
        problem.mean(rows, np.full(arms, rung)) + (rung < rungs - 1) * problem.g * fidelity**-0.5
        for rung, fidelity in enumerate(problem.fidelities)
    ]
    totals = []
    for seeds in 2.0 ** np.arange(12):
        lower = problem.value[best] - radius(seeds, DELTA / (2 * rungs * arms), problem.sigma)
        cheapest = np.full(arms, np.inf)
        for ceiling, fidelity in zip(ceilings, problem.fidelities, strict=True):
            needed = np.searchsorted(-radii, ceiling - lower - problem.epsilon) + 1.0
            cheapest = np.minimum(
                cheapest, np.where(needed > len(radii), np.inf, needed * fidelity)
            )
        cheapest[best] = seeds * problem.fidelities[-1]
        totals.append(cheapest @ problem.unit_cost)
    return min(totals)


def main(arms=100_000, pools=50):
    rows = []
    for seed in range(pools):
        problem = synthetic.make("mixed", arms, seed)
        el = problem.eliminator()
        while not el.done:
            jobs = el.ask(256)
            el.tell(jobs, problem.train(jobs))
        result = el.result()
        pick, halving = successive_halving(problem.scores, problem.unit_cost, problem.fidelities, 4)
        costs = np.array([result.cost, clairvoyant(problem), halving]) / problem.unit_cost.sum()
        regrets = np.array([problem.regret(result), 0, problem.value.max() - problem.value[pick]])
        rows.append([costs, regrets > problem.epsilon])
    costs, wrong = np.mean(rows, axis=0)
    for at, name in enumerate(["cash-core", "clairvoyant", "successive halving, eta = 4"]):
        print(f"{name}: {costs[at]:.2f} epochs per arm, wrong in {wrong[at]:.0%} of {pools} pools")
    print(f"cash-core over clairvoyant: {costs[0] / costs[1]:.2f}")


if __name__ == "__main__":
    main()
