"""Spaces, proposers, and the search that alternates them with elimination."""

import math

import numpy as np
import pytest
from cash_core import cnn, proposer
from cash_core.proposer import Continuous, GradientProposer, Integer, RandomProposer, Space

SPACE = Space(
    {"width": Integer(1, 500, log=True), "rate": Continuous(0, 1), "act": ["a", "b", None]}
)
SETTINGS = {"capacity": "width", "fidelities": [1, 3, 9], "epsilon": 0.01, "batch": 16}


def loss(job):
    row = job.config
    if row["act"] is None:
        return math.nan
    return (row["rate"] - 0.3) ** 2 + (row["act"] == "a") + 0.1 / job.fidelity


def test_draws_cover_the_space_and_keep_to_it():
    space = Space({"n": Integer(2, 4), "act": ["a", "b"]})
    drawn = RandomProposer(space).propose(100, [])
    assert sorted((row["n"], row["act"]) for row in drawn) == [
        (n, a) for n in (2, 3, 4) for a in "ab"
    ]
    assert (space.size, SPACE.size) == (6, math.inf)


def test_the_proposer_beats_four_times_as_many_random_trainings():
    """Sixteen operators of five kinds, of which neighbours interact."""
    space, slots = Space({f"op{slot}": range(5) for slot in range(16)}), np.arange(16)
    rng = np.random.default_rng(0)
    own, pairs = rng.normal(0, 0.004, (16, 5)), rng.normal(0, 0.003, (15, 5, 5))

    def value(row):
        ops = np.array([row[f"op{slot}"] for slot in slots])
        return own[slots, ops].sum() + pairs[slots[:-1], ops[:-1], ops[1:]].sum()

    for seed in range(2):
        result = proposer.search(
            space,
            lambda job: value(job.config) - 0.1 / job.fidelity,
            proposer=GradientProposer(space, seed),
            **{"budget": 100 * 81, "fidelities": [1, 3, 9, 27, 81], "epsilon": 0.005, "batch": 48},
        )
        assert value(result.config) > max(map(value, RandomProposer(space, seed).propose(400, [])))


def test_it_minimises_past_failures_within_the_budget_and_goes_on_from_a_journal(tmp_path):
    def search(budget):
        path = tmp_path / "journal"
        return proposer.search(
            SPACE, loss, budget=budget, direction="minimize", journal=path, **SETTINGS
        )

    first, second = search(300), search(700)
    assert 200 < first.cost <= 300 < second.cost <= 700
    assert second.log.head(len(first.log)).equals(first.log)
    assert (second.config["act"], second.config["rate"]) == ("b", pytest.approx(0.3, abs=0.05))


def test_it_learns_from_low_rungs_alone():
    rows = RandomProposer(SPACE).propose(100, [])
    tried = [proposer.Tried(row, {1: row["rate"]}) for row in rows]
    assert np.mean([row["rate"] for row in GradientProposer(SPACE).propose(30, tried)]) < 0.3


def test_a_users_own_proposer_sees_every_loss_and_may_end_the_search():
    class Three:
        def propose(self, count, tried):
            self.tried = tried
            return [{"width": 1 + len(tried), "rate": 0.3, "act": "b"}] if len(tried) < 3 else []

    own = Three()
    result = proposer.search(
        SPACE, loss, budget=1000, proposer=own, direction="maximize", **SETTINGS
    )
    assert (len(result.arms), result.certified) == (3, True)
    assert own.tried[0].losses == pytest.approx({1: -0.1, 3: -0.1 / 3, 9: -0.1 / 9})


def test_the_cnn_space_can_be_proposed_from():
    result = proposer.search(
        cnn.Space().choices(),
        lambda job: math.log(job.config["params"]),
        budget=150,
        **SETTINGS | {"capacity": "params", "within_top": 0.05},
    )
    assert len(result.arms) > 8
    assert sum(p.numel() for p in cnn.build(result.config).parameters()) == result.config["params"]


@pytest.mark.parametrize(
    "bad",
    [lambda: Continuous(0, 1, log=True), lambda: Integer(1, 2.5), lambda: Space({"act": "relu"})],
)
def test_bad_spaces_are_refused(bad):
    with pytest.raises((TypeError, ValueError), match=r"low|high|act"):
        bad()
