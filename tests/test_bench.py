"""The benchmark's accounting, its baselines, its readers, and its quick form."""

import bz2
import os
import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import polars as pl
import pytest
from cash_core import synthetic
from cash_core.bench import read_jahs_bench, read_nats_bench
from cash_core.bench._meter import Meter
from cash_core.bench._methods import METHODS, read_method
from cash_core.bench._protocol import trial
from cash_core.bench._sources import Family, Table, tables
from cash_core.bench._studies import STUDIES
from cash_core.bench._tasks import Task, task_of
from cash_core.cli import main
from cash_core.tables import CurveTable
from driving import finish


def run(method, task):
    meter = Meter(task, traced=True)
    read_method(method)(meter, 0)
    return meter


def steady(arms=27):
    """No curves cross, so every sound pruner finds the last arm."""
    values, ones = np.arange(float(arms)), np.ones(arms)

    def scores(arm, seed, point):
        return values[arm] - 1 / (1 + point)

    return Task(
        {"capacity": values}, [1, 3, 9, 27], [0, 1, 2, 3], scores, values, ones, 0.1, 3 * ones
    )


@pytest.mark.parametrize("resume", [True, False])
def test_the_meter_charges_what_the_engine_does(resume):
    problem = synthetic.make("mixed", 200)
    meter = run(f"cash:envelope=true,resume={str(resume).lower()}", task_of(problem))
    assert meter.spent == pytest.approx(
        finish(problem.eliminator(resume=resume), problem.train).cost
    )


@pytest.mark.parametrize("source", [Table(None), Family("optimisers", 200)], ids=str)
def test_the_meter_sees_the_search_of_the_protocol(source):
    metered, plain = run("cash", source.task(0)).row(), trial(source, 0)
    assert (metered["cost"], metered["wrong"]) == (pytest.approx(plain["cost"]), plain["wrong"])


def test_a_table_that_cannot_resume_charges_baselines_for_each_start():
    task = replace(steady(), resume=False)
    assert run("halving", task).spent == 27 + 9 * 3 + 3 * 9 + 27
    meter = Meter(task)
    meter.climb(0, 1), meter.climb(0, 2)
    assert meter.spent == 3 + 9


@pytest.mark.parametrize(
    ("method", "cost"),
    [
        ("halving", 27 + 9 * 2 + 3 * 6 + 18),
        ("halving:start=0.33", 27 * 9 + 9 * 18),
        ("top_few:keep=2", 27 + 2 * 26),
        ("random:share=0.33", 9 * 27),
        ("low_rung", 27),
        ("top_rung", 27 * 27),
    ],
)
def test_baselines_cost_what_they_should(method, cost):
    assert run(method, steady()).spent == cost


@pytest.mark.parametrize("method", sorted(set(METHODS) - {"random", "clairvoyant", "top_rung"}))
def test_every_pruner_saves_and_finds_a_steady_winner(method):
    row = run(method, steady(243)).row()
    assert row["regret"] == 0
    assert row["first_good"] <= row["cost"] < 0.7


def test_asha_promotes_at_least_what_halving_does():
    reached = run("asha", steady(81)).reached
    assert all((reached[-81 // 3**k :] >= k).all() for k in range(4))


def test_a_run_that_never_holds_a_good_arm_counts_as_training_all():
    meter = Meter(steady())
    meter.train([0, 1], 3)
    meter.hold_furthest([0, 1])
    assert (meter.row()["first_good"], meter.row()["regret"]) == (1, 25)


def test_the_default_holds_a_good_arm_no_later_than_asha(real_tables):
    def first_good(method, table):
        return np.median([run(method, table.task(seed)).row()["first_good"] for seed in range(15)])

    ratios = [first_good("cash", t) / first_good("asha", t) for t in tables(real_tables)]
    assert np.prod(ratios) <= 1


@pytest.mark.parametrize("study", STUDIES)
def test_the_quick_form_runs(study, tmp_path, capsys):
    assert main(["bench", study, "--quick", "--workers", "1", "--output", str(tmp_path)]) == 0
    assert len(pl.read_parquet(tmp_path / f"{study}.parquet")) > 1
    assert (tmp_path / f"{study}.md").read_text(encoding="utf-8") in capsys.readouterr().out


def test_a_misspelt_method_is_named(tmp_path, capsys):
    assert main(["bench", "--methods", "halving:ata=2", "--output", str(tmp_path)]) == 2
    assert "['eta', 'start'], got 'ata'" in capsys.readouterr().err


def test_nats_bench_is_read_as_its_own_package_reads_it(tmp_path):
    from nats_bench import api_utils as nats
    from nats_bench import create

    rng, records = np.random.default_rng(0), {}
    (tmp_path / "simple").mkdir()
    for arm in range(3):
        results = nats.ArchResults(arm, f"|cell{arm}|")
        for dataset, split in (("cifar10-valid", "x-valid"), ("cifar100", "ori-test")):
            for seed in (777, 888):
                ones = dict.fromkeys(range(12), 1.0)
                run = nats.ResultsCount(
                    dataset, None, ones, ones, 0.5 + arm, 7.0, {}, seed, 12, [0.1]
                )
                run.update_train_info(ones, None, ones, dict.fromkeys(range(12), 2.5))
                scores = {f"{split}@{epoch}": 100 * rng.random() for epoch in range(12)}
                run.update_eval(scores, scores, scores)
                results.update(dataset, seed, run)
        records[arm] = {"12": results.state_dict()}
        nats.pickle_save(records[arm], str(tmp_path / "simple" / f"{arm:06d}.pickle"))
    whole = {
        "meta_archs": [f"|cell{a}|" for a in records],
        "arch2infos": records,
        "evaluated_indexes": set(records),
    }
    nats.pickle_save(whole, str(tmp_path / "whole.pickle"))
    api = create(str(tmp_path / "whole.pickle.pbz2"), "tss", fast_mode=False, verbose=False)
    for path in ("simple", "whole.pickle.pbz2"):
        for dataset, name in (("cifar10-valid", "valid"), ("cifar100", "valtest")):
            curves, arms = read_nats_bench(tmp_path / path, dataset, 12)
            theirs = api.get_more_info(2, dataset, iepoch=4, hp="12", is_random=888)
            ours = curves.filter(arm=2, seed=888, fidelity=5).row(0, named=True)
            assert 100 * ours["score"] == pytest.approx(theirs[f"{name}-accuracy"])
            assert ours["cost"] == theirs["train-all-time"]
            assert CurveTable(curves, arms, capacity="params").capacity.tolist() == [
                5e5,
                15e5,
                25e5,
            ]
    with pytest.raises(ValueError, match=r"epochs must be one of \[12\]"):
        read_nats_bench(tmp_path / "simple")


def test_a_nats_file_that_holds_code_is_refused(tmp_path):
    (tmp_path / "000000.pickle.pbz2").write_bytes(bz2.compress(pickle.dumps(os.getcwd)))
    with pytest.raises(ValueError, match="not plain data"):
        read_nats_bench(tmp_path)


def test_jahs_bench_is_read_from_its_three_files(tmp_path):
    for task, (name, width) in enumerate([("train", 4), ("valid", 16), ("test", 4)]):
        parts = {
            "sampling_index": {"taskid": task, "model_idx": [1, 1]},
            "features": {"W": width, "Activation": "ReLU", "epoch": [1, 2]},
            "labels": {
                "valid-acc": [10.0 + task, 50.0],
                "runtime": [3.0, 6.0],
                "size_MB": width / 8,
                "FLOPS": 1.0,
            },
        }
        frame = pd.concat({part: pd.DataFrame(columns) for part, columns in parts.items()}, axis=1)
        frame.to_pickle(tmp_path / f"{name}_set.pkl.gz")
    curves, arms = read_jahs_bench(tmp_path)
    table = CurveTable(curves, arms, capacity="size_MB")
    assert (table.seeds.tolist(), table.capacity.tolist(), arms["W"].to_list()) == (
        [2, 1],
        [0.5, 2],
        [4, 16],
    )
    assert curves.filter(fidelity=1)["score"].to_list() == [0.1, 0.11, 0.12]
