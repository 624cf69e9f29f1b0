"""Generators as oracles."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import cash_core as cc
import pytest
from cash_core.loops import reporting
from driving import curve, search


def counting(epochs, alive):
    def train(job):
        alive.add(job.arm)
        try:
            for epoch in range(1, job.fidelity + 1):
                epochs[job.arm] += 1
                yield curve(job.arm, epoch)
        finally:
            alive.discard(job.arm)

    return train


@pytest.mark.parametrize("most", [0, 1, 100])
@pytest.mark.parametrize("threads", [0, 3])
def test_the_cost_is_the_training_that_ran(most, threads):
    epochs, alive, peak = Counter(), set(), []
    with ThreadPoolExecutor(3) as executor:
        result = search().run(
            counting(epochs, alive),
            executor=executor if threads else None,
            max_paused=most,
            callbacks=[lambda *_: peak.append(len(alive))],
        )
    assert (result.best, result.certified, alive) == (39, True, set())
    assert result.cost == epochs.total()
    # A thread runs one loop, and may still be unwinding another that has made room.
    assert max(peak) <= most + (max(1, 2 * threads) if most else 1)
    assert (result.restarts == 0) == (result.cost == result.arms["fidelity"].sum()) == (most == 100)


def test_a_second_run_pays_for_the_loops_that_the_first_let_go(tmp_path):
    epochs = Counter()
    for budget in (100, 200):
        with search(budget=budget, epsilon=0, journal=tmp_path / "j") as el:
            result = el.run(counting(epochs, set()), max_paused=100)
        assert result.cost == epochs.total() <= budget


def test_pairs_mappings_and_loops_that_end_early():
    def train(config):
        for step in range(5, 28, 5) if config["capacity"] < 1 else (5, 10):
            yield step, {"score": config["capacity"] * (1 - 0.05 / step), "lr": 0.1}

    result = search(fidelities=[5, 10, 25], epsilon=0).run(lambda job: train(job.config))
    assert (result.best, result.score, result.fidelity) == (39, 0.995, 25)
    assert result.arms["cost"][39] == pytest.approx(10)
    assert set(result.log["lr"]) == {0.1}


def test_an_error_ends_a_loop_and_its_retry_starts_again():
    failed = []

    def train(job):
        for epoch in range(1, 28):
            if (job.arm, epoch) == (39, 20) and not failed:
                failed.append(epoch)
                raise OSError("hiccup")
            yield curve(job.arm, epoch)

    result = search().run(train)
    assert (result.best, result.score, failed) == (39, curve(39, 27), [20])


def test_pausing_inside_no_grad_leaves_the_others_their_gradients():
    import torch

    def train(job):
        for epoch in range(1, 28):
            assert torch.is_grad_enabled()
            with torch.no_grad():
                yield curve(job.arm, epoch)
                assert not torch.is_grad_enabled()

    result = search().run(train, retries=0, max_paused=40)
    assert (result.best, len(result.lost), torch.is_grad_enabled()) == (39, 0, True)
    assert "failed" not in result.arms["status"]


def test_a_fit_that_reports_is_paused_and_runs_on_after_its_last_report():
    epochs, ended = Counter(), []

    @reporting
    def train(job, report):
        for epoch in range(1, job.final_fidelity + 1):
            epochs[job.arm] += 1
            report(curve(job.arm, epoch))
        ended.append(job.arm)

    result = search().run(train)
    assert (result.best, result.cost) == (39, epochs.total())
    assert sorted(ended) == result.arms.filter(fidelity=27)["arm"].to_list()


@pytest.mark.parametrize(("last", "first"), [(27, 1), (100, 1), (100_000, 391), (2.5, 1), (1, 1)])
def test_one_number_gives_a_ladder(last, first):
    log = cc.Eliminator([1.0], fidelities=last, epsilon=0.1).run(lambda job: 1.0).log
    assert (log["fidelity"][0], log["fidelity"][-1]) == (first, last)
    assert len(log) <= 13


def test_a_journal_of_one_rung_still_opens_with_one_number(tmp_path):
    search(fidelities=[27], journal=tmp_path / "j").close()
    assert search(fidelities=27, journal=tmp_path / "j").ask(1)[0].fidelity == 27
