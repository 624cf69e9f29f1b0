"""Wrong certificates on every synthetic family, with results delayed and reordered."""

import argparse
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np
from cash_core import synthetic

MODES = {
    "given, known sigma": lambda problem: {},
    "given, estimated sigma": lambda problem: {"sigma": "estimate"},
    "learned, known sigma": lambda problem: {"envelope": None},
    "radius a fifth of the true one": lambda problem: {"sigma": problem.sigma / 5},
}


def trial(family, mode, arms, seed):
    """Up to four batches are out. They return in random order, high scores before low ones."""
    problem, rng = synthetic.make(family, arms, seed), np.random.default_rng(seed)
    el, out = problem.eliminator(**MODES[mode](problem)), []
    while not el.done:
        if len(out) < 4 and len(jobs := el.ask(64)):
            scores = problem.train(jobs)
            early, late = np.array_split(np.argsort(-scores), 2)
            el.tell(jobs[early], scores[early])
            out.append((jobs[late], scores[late]))
        elif out:
            el.tell(*out.pop(rng.integers(len(out))))
    result = el.result()
    wrong = problem.regret(result) > problem.epsilon
    return result.certified and wrong, not result.certified, result.cost / problem.full_cost


def cell(family, mode, arms, runs):
    wrong, withheld, cost = np.mean([trial(family, mode, arms, s) for s in range(runs)], axis=0)
    return f"{wrong:.1%}" + (f" ({withheld:.1%} withheld)" if withheld else "") + f", {cost:.2f}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=1000)
    parser.add_argument("--arms", type=int, default=100)
    parser.add_argument("--learned-only", action="store_true")
    options = parser.parse_args()
    modes = [mode for mode in MODES if mode.startswith("learned") or not options.learned_only]
    print("Each cell: wrong certificates, and cost over that of training all once.")
    print("| family |", " | ".join(modes), "|")
    with ProcessPoolExecutor(mp_context=get_context("spawn")) as pool:
        for family in synthetic.FAMILIES:
            cells = [pool.submit(cell, family, mode, options.arms, options.runs) for mode in modes]
            print(f"| `{family}` |", " | ".join(c.result() for c in cells), "|", flush=True)


if __name__ == "__main__":
    main()
