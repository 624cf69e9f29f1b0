"""Observed scores count once, and at the fidelity at which they were logged."""

import cash_core as cc
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

RUNGS = [1, 3, 9]


def noisy(**more):
    return cc.Eliminator(
        [1.0, 2.0], fidelities=RUNGS, epsilon=0.01, sigma=5.0, envelope=cc.PowerLaw(1, 1), **more
    )


def frame(rows):
    """Each score says whose it is."""
    points = [(arm, label, step, 1000 * label + 100 * arm + step) for arm, label, step in rows]
    return pl.DataFrame(points, ["arm", "seed", "fidelity", "score"], orient="row")


POINTS = st.tuples(st.integers(0, 1), st.sampled_from([42, 7, 0, 1234]), st.integers(1, 10))


@settings(max_examples=60)
@given(st.lists(st.sets(POINTS, min_size=1, max_size=12), min_size=1, max_size=4), st.booleans())
def test_any_pieces_count_each_score_once_and_at_its_own_fidelity(
    tmp_path_factory, pieces, growing
):
    path, seen = tmp_path_factory.mktemp("observe") / "journal", set()
    for piece in pieces:
        seen |= piece
        with noisy(journal=path) as el:
            el.observe(frame(seen if growing else piece))
    log = cc.read_journal(path).log.with_columns(label=pl.col("score") // 1000)
    assert log["score"].is_unique().all()
    assert (log["score"] % 1000 == 100 * log["arm"] + log["fidelity"]).all()
    runs = log.select("arm", "seed", "label").unique()
    assert len(runs) == runs.n_unique(["arm", "seed"]) == runs.n_unique(["arm", "label"])


@settings(max_examples=30)
@given(st.permutations([(label, rung) for label in (42, 7, 0) for rung in RUNGS]))
def test_runs_that_grow_in_any_order_lose_no_score(order):
    el, reached = noisy(), dict.fromkeys((42, 7, 0), 0)
    for label, _ in order:
        el.observe(frame([(0, label, RUNGS[reached[label]])]))
        reached[label] += 1
    assert el.result().log["score"].n_unique() == 9


def test_a_stale_score_cannot_make_a_proof_false():
    def score(arm, epoch):
        return [0.8, 0.9][arm] - 0.5 * arm * (1 / epoch - 1 / 27)

    el = cc.Eliminator(
        [1.0, 2.0], fidelities=[1, 3, 9, 27], epsilon=0.005, envelope=cc.PowerLaw(0.5, 1)
    )
    rows = [(arm, epoch, score(arm, epoch)) for arm in (0, 1) for epoch in (1, 10, 27)[: 3 - arm]]
    el.observe(pl.DataFrame(rows, ["arm", "epoch", "score"], orient="row"))
    result = el.run(lambda job: score(job.arm, job.fidelity))
    assert (result.best, result.proved) == (1, True)


def test_a_later_piece_counts_its_epochs_as_the_first_did():
    def piece(epochs):
        return pl.DataFrame({"arm": 0, "epoch": epochs, "score": [epoch + 1.0 for epoch in epochs]})

    el = noisy()
    el.observe(piece([0, 1]))
    el.observe(piece(range(2, 10)))
    assert el.result().log.select("fidelity", "score").rows() == [(1, 1), (3, 3), (9, 9)]
    (el := noisy()).observe(piece(range(2, 10)))
    with pytest.raises(ValueError, match="now has a step 0"):
        el.observe(piece([0, 1]))


def test_a_run_that_has_finished_early_counts_as_final():
    el = noisy()
    el.observe(
        frame([(0, 0, 1), (0, 0, 2), (1, 0, 1)]).with_columns(
            state=pl.Series(["COMPLETE", "COMPLETE", "PRUNED"])
        )
    )
    assert el.result().arms["fidelity"].to_list() == [9, 1]
