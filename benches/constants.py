"""Turns off each mechanism that has a number in `config/tuning.rs`, and shows what that changes.

A cell is a geometric mean over that of the defaults, or the share of wrong answers. FOLDER holds
the real tables.
"""

import argparse
import math
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from multiprocessing import get_context
from pathlib import Path

import cash_core as cc
import numpy as np
import polars as pl
from cash_core import synthetic
from cash_core._spec.tuning import tuned
from cash_core.bench._sources import seed_of, tables

NEVER = 1e9
# The value at which each does nothing.
OF_BOUNDS = {
    "best_first": {"exploit_share": 0, "closing": 1},
    "seeds": {
        **dict.fromkeys(("lead_share", "spare_share", "waiting_rivals"), 0),
        **dict.fromkeys(("most_out", "most_out_when_wider", "patience"), NEVER),
        "most_ahead": 1000,
    },
}
OF_THE_FORECAST = {
    "guided": {"horizon": 0, "finish_by": 0, "seeds": 1, "risk_allowance": 1, "least_risk": 0.7}
    | {"collapse": NEVER, "least_out": NEVER, "refit_growth": NEVER, "refit_after": 0},
    "evidence": {"best_share": 0, "fewest_best": 0, "floor": 0},
    "best_first": {"audit_share": 0},
}


def _synthetic(seeds, arms, batch, **changes):
    """The cost, the rounds of so many workers, and the regret."""
    found = []
    for seed in range(seeds):
        problem, rounds = synthetic.make("mixed", arms, seed), 0
        search = problem.eliminator(**changes)
        while not search.done:
            search.tell(jobs := search.ask(batch), problem.train(jobs))
            rounds += 1
        result = search.result()
        found.append([result.cost, rounds, problem.regret(result) + problem.epsilon])
    return np.exp(np.log(found).mean(0))


def _of_bounds():
    searches = {
        "serial": _synthetic(12, 1000, 1),
        "64 workers": _synthetic(30, 3000, 64),
        "top 5": _synthetic(20, 1000, 64, top_k=5),
        "front": _synthetic(6, 300, 64, pareto="capacity"),
        "calibrated": _synthetic(8, 1000, 64, envelope=cc.Calibrated(), sigma=0),
    }
    figures = {
        f"{n} {kind}": own[at]
        for n, own in searches.items()
        for at, kind in enumerate(("cost", "rounds"))
    }
    del figures["serial rounds"]
    return figures | {"budget regret": _synthetic(80, 1000, 1, budget=6000)[2]}


@cache
def _problems(folder):
    some = [table for table in tables(folder) if 160 <= table.arms <= 3000]
    return [table.problem(seed_of(table, 0)) for table in some]


def _of_the_forecast(folder):
    problems = _problems(folder)
    stopped = [(own, own.search(seed=seed)) for own in problems for seed in range(2)]
    places = [own.place(own.search(7, seed=seed).best) for own in problems for seed in range(2)]
    return {
        "cost": math.exp(np.mean([math.log(own.share(result.cost)) for own, result in stopped])),
        "wrong": np.mean([own.place(result.best) > 1 for own, result in stopped]),
        "place at 7": math.exp(np.mean(np.log(places))),
        "noisy cost": _synthetic(8, 300, 8, envelope=None)[0],
    }


def _row(study, change):
    with tuned(change):
        return {"off": next(iter(change), "nothing")} | study()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    studies = (
        (_of_bounds, OF_BOUNDS),
        (partial(_of_the_forecast, parser.parse_args().folder), OF_THE_FORECAST),
    )
    with ProcessPoolExecutor(mp_context=get_context("spawn")) as workers:
        for study, groups in studies:
            off = [
                {f"{group}.{name}": value}
                for group, own in groups.items()
                for name, value in own.items()
            ]
            rows = pl.DataFrame(list(workers.map(partial(_row, study), [{}, *off])))
            ratios = pl.exclude("off", "wrong")
            with pl.Config(tbl_rows=-1, tbl_cols=-1, tbl_width_chars=200, float_precision=2):
                print(rows.with_columns(ratios / ratios.first()), flush=True)
