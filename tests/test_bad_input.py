import math

import cash_core as cc
import numpy as np
import pandas as pd
import polars as pl
import pytest
from driving import RUNGS, SIZES, finish, search, train, work


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"pool": []}, "pool is empty"),
        ({"pool": pl.DataFrame({"a": []}), "capacity": "a"}, "pool is empty"),
        ({"pool": [1.0, math.nan]}, "capacity must be finite, got NaN at position 1"),
        ({"pool": [1.0, None]}, "capacity must be finite"),
        ({"pool": [1.0, "big"]}, "pool must hold numbers, got 'big' at position 1"),
        ({"pool": np.ones((2, 2))}, "pool must have one dimension"),
        ({"pool": range(10**12)}, "the limit is 100000000"),
        ({"pool": "pool.csv"}, "pool must be"),
        ({"pool": [{"a": 1}], "features": ["b"]}, r"features names the column 'b'.*\['a'\]"),
        ({"within_top": 1}, "within_top must be a share"),
        ({"within_top": 0.1, "top_k": 2}, "within_top asks for one good arm"),
        (
            {"pool": [{"a": 1}], "envelope": cc.PowerLaw(abs, 1)},
            r"capacity must name a column.*\['a'\]",
        ),
        ({"pool": [{"params": 1}], "capacity": "parms"}, r"'parms'.*\['params'\]"),
        ({"capacity": "params"}, "pool is no table"),
        ({"fidelities": []}, "fidelities is empty"),
        ({"fidelities": [3, 1]}, "fidelities must be sorted.*1 after 3"),
        ({"fidelities": [1, 3, 3]}, "fidelities must not repeat, got 3"),
        ({"fidelities": [0, 1]}, "fidelities must be positive.*got 0"),
        ({"fidelities": [1, math.inf]}, "fidelities must be positive and finite"),
        ({"fidelities": range(1, 10**12)}, "the limit is 255"),
        ({"epsilon": -0.1}, "epsilon must be.*-0.1"),
        ({"epsilon": math.nan}, "epsilon must be"),
        ({"epsilon": "0.1"}, "epsilon must be a number"),
        ({"epsilon": 0, "sigma": 0.1}, "epsilon must be above 0"),
        ({"epsilon": 0, "sigma": "estimate"}, "epsilon must be above 0"),
        *[({"delta": delta}, "delta must lie") for delta in (0, 1, -1, 2, math.nan)],
        ({"sigma": -1}, "sigma must be.*-1"),
        ({"sigma": [0.1, 0.1]}, "sigma has length 2"),
        ({"sigma": "guess"}, "sigma must be.*'guess'"),
        ({"unit_cost": 0}, "unit_cost must be positive"),
        ({"unit_cost": [1, 2]}, "unit_cost has length 2"),
        ({"unit_cost": -SIZES}, "unit_cost must be positive.*position 0"),
        ({"budget": 0}, "budget must be positive"),
        ({"budget": math.nan}, "budget must be positive"),
        ({"max_seeds": 0}, "max_seeds must be at least 1"),
        ({"max_seeds": 1.5}, "max_seeds must be an integer"),
        ({"direction": "up"}, "direction must be"),
        ({"resume": "no"}, "resume must be True or False"),
        ({"monotone": 0}, "monotone must be"),
        ({"seed": -1}, "seed must be at least 0"),
        ({"envelope": "learned"}, "envelope must be"),
        ({"envelope": cc.PowerLaw([1, 2], 0.5)}, "g has length 2"),
        ({"envelope": cc.PowerLaw(-1, 0.5)}, "g must be"),
        ({"envelope": cc.PowerLaw(1, -0.5)}, "alpha must be"),
        ({"journal": 3}, "journal must be a path"),
    ],
)
def test_a_bad_argument_is_named(changes, message):
    with pytest.raises((ValueError, TypeError), match=message):
        search(**changes)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda el, jobs: el.tell(jobs, [0.1]), "scores has length 1, but jobs has length 4"),
        (lambda el, jobs: el.tell(jobs, [1, 2, 3, "x"]), "scores must hold numbers, got 'x'"),
        (lambda el, jobs: el.tell(jobs, train(jobs), cost=[1, 1, 1, 0]), "cost must be positive"),
        (lambda el, jobs: el.tell(jobs, train(jobs), cost=[1]), "cost has length 1"),
        (lambda el, jobs: el.tell(jobs, train(jobs), metrics={"t": [1]}), "'t'.* has length 1"),
        (lambda el, jobs: el.tell([*jobs, jobs[0]], [1, 2, 3, 4, 5]), "already told the score 1"),
        (lambda el, jobs: el.tell([jobs[0], search().ask(1)], [1, 2]), "another search"),
        (lambda el, jobs: el.fail(search().ask(1), "gone"), "another search"),
        (lambda el, jobs: el.tell(jobs.id, train(jobs)), "jobs must be what ask"),
        (lambda el, jobs: el.forget([0, 40]), "arms must be rows of the pool"),
        (lambda el, jobs: el.forget([-1]), "arm -1 does not exist"),
        (lambda el, jobs: el.ask(-1), "n must be at least 0"),
        (lambda el, jobs: el.ask(1.5), "n must be an integer"),
        (lambda el, jobs: el.run(train, timeout=1), "timeout needs workers"),
        (lambda el, jobs: el.run(train, executor=2), "executor must be"),
        (lambda el, jobs: el.run(None), "oracle must be"),
    ],
)
def test_a_bad_call_changes_nothing(call, message):
    results = []
    for bad in (True, False):
        el = search()
        jobs = el.ask(4)
        if bad:
            with pytest.raises((ValueError, TypeError), match=message):
                call(el, jobs)
            assert el.result().cost == 0
        el.tell(jobs, train(jobs))
        results.append(finish(el).log)
    assert results[0].equals(results[1])


RANKS = np.arange(40)


@pytest.mark.parametrize(
    "changes",
    [
        {"pool": RANKS},
        {"pool": RANKS.tolist()},
        {"pool": range(40)},
        {"pool": RANKS.astype(np.float32)},
        {"pool": RANKS.astype(">f8")},
        {"pool": np.repeat(SIZES, 2)[::2]},
        {"pool": pl.Series(RANKS)},
        {"pool": pd.Series(SIZES, index=RANKS[::-1])},
        {"pool": pl.DataFrame({"p": RANKS}), "capacity": "p"},
        {"pool": pd.DataFrame({"p": RANKS}), "capacity": "p"},
        {"pool": pd.DataFrame({"p": pd.array(RANKS, "Int64"), "name": "net"}), "capacity": "p"},
        {"pool": [{"p": rank, "act": math.tanh} for rank in RANKS], "capacity": "p"},
        {"fidelities": np.array(RUNGS, np.float32)},
        {"fidelities": pl.Series(RUNGS)},
        {"fidelities": iter(RUNGS), "epsilon": np.float64(0.001), "unit_cost": np.int32(1)},
    ],
)
def test_any_kind_of_column_gives_the_same_search(changes):
    assert work(finish(search(**changes))) == work(finish(search()))


@pytest.mark.parametrize("kind", [list, tuple, pl.Series, pd.Series, lambda s: s.repeat(2)[::2]])
def test_scores_may_come_in_any_kind_of_column(kind):
    assert finish(search(), lambda jobs: kind(train(jobs))).log.equals(finish(search()).log)


@pytest.mark.parametrize("size", [1e308, 1e-320])
@pytest.mark.parametrize("sigma", [0.0, "estimate"])
def test_scores_at_the_float_limits_never_certify_a_wrong_arm(size, sigma):
    el = search(sigma=sigma, epsilon=size / 1000, max_seeds=30)
    result = finish(el, lambda jobs: (2 * train(jobs) - 1) * size)
    assert result.best == 39


@pytest.mark.parametrize(
    ("arguments", "rungs"),
    [
        ((1, 243, 3), [1, 3, 9, 27, 81, 243]),
        ((1, 2, 3), [1, 2]),
        ((5, 5, 2), [5]),
        ((1, 5, 1.2), [1, 2, 3, 4, 5]),
    ],
)
def test_a_ladder_keeps_both_ends(arguments, rungs):
    assert cc.ladder(*arguments) == rungs


@pytest.mark.parametrize("arguments", [(0, 9, 3), (9, 1, 3), (1, 9, 1), (1, 1e9, 1.001)])
def test_a_bad_ladder_is_refused(arguments):
    with pytest.raises(ValueError, match=r"first|factor"):
        cc.ladder(*arguments)
