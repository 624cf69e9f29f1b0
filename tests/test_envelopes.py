"""Calibrated and heuristic envelopes, targets, mixes of capacity, and saved fits."""

import math

import cash_core as cc
import numpy as np
import polars as pl
import pytest
from cash_core import synthetic
from driving import RUNGS, SIZES, finish, search


def power_law(alpha):
    return lambda jobs: SIZES[jobs.arm] * (1 - 0.5 * jobs.fidelity**-alpha)


def test_a_calibrated_envelope_is_the_inflated_majorant_of_its_curves():
    g = np.random.default_rng(0).random(40)
    el = search(envelope=cc.Calibrated(0.5, arms=12, inflation=0.2))
    fit = finish(el, lambda jobs: SIZES[jobs.arm] - g[jobs.arm] / jobs.fidelity**0.5).envelope
    arms = np.searchsorted(SIZES, fit.curves["capacity"].unique())
    highest = np.maximum.accumulate([g[arms[arms // 10 == at]].max() for at in range(4)])
    assert fit.table.filter(fidelity=3)["bound"].to_numpy() == pytest.approx(
        1.2 * highest * (3**-0.5 - 27**-0.5)
    )


@pytest.mark.parametrize("alpha", [0.3, 1.0])
@pytest.mark.parametrize("choice", ["estimate", [0.1, 0.3, 1.0, 2.0]])
def test_alpha_is_found(alpha, choice):
    result = finish(search(envelope=cc.Calibrated(choice)), power_law(alpha))
    assert result.envelope.alpha == pytest.approx(alpha, abs=0.01)
    assert (result.best, result.basis, result.certified, result.proved) == (
        39,
        "calibrated",
        True,
        False,
    )


def test_noise_and_a_smaller_delta_widen_a_calibrated_envelope():
    def bound(**changes):
        result = finish(search(envelope=cc.Calibrated(arms=40), epsilon=0.01, **changes))
        return result.envelope.table["bound"].sum()

    assert bound() < bound(sigma=0.005) < bound(sigma=0.005, delta=1e-6)


def test_a_heuristic_envelope_grows_with_capacity_and_proves_nothing():
    result = finish(search(envelope=cc.Heuristic(0.6, 1.0)))
    low = result.arms.filter(fidelity=1)
    assert (low["optimistic"] - low["score"]).to_numpy() == pytest.approx(
        0.6 * low["capacity"].to_numpy()
    )
    assert (result.best, result.certified, result.proved) == (39, True, False)


@pytest.mark.parametrize("envelope", [cc.PowerLaw(0.5 * SIZES, 1.0), cc.Calibrated(1.0)])
@pytest.mark.parametrize("sigma", [0.0, 0.001])
def test_a_target_beyond_the_top_leaves_a_floor(envelope, sigma):
    def ends(epsilon):
        el = search(
            pool=np.ones(40), envelope=envelope, target=math.inf, epsilon=epsilon, sigma=sigma
        )
        return finish(el, lambda jobs: 1 - 0.5 * SIZES[jobs.arm] / jobs.fidelity, 512)

    tight, loose = ends(0.001 if isinstance(envelope, cc.Calibrated) else 0.0002), ends(0.05)
    assert (tight.stop_reason, loose.stop_reason) == ("floor", "certified")


@pytest.mark.parametrize("envelope", [cc.Learned(), cc.Calibrated(arms=60)])
def test_a_mix_weighs_the_column_that_explains_the_rises(envelope):
    problem, rng = synthetic.make("mixed", 2000), np.random.default_rng(1)
    pool = pl.DataFrame({"noise": rng.random(2000), "flops": np.exp(9 * problem.capacity)})
    el = search(
        pool=pool, capacity=["noise", "flops"], fidelities=problem.fidelities, envelope=envelope
    )
    weights = finish(el, problem.train, 64).envelope.weights
    assert weights["flops"] > 0.8
    assert (weights["noise"] >= 0, sum(weights.values())) == (True, pytest.approx(1))


@pytest.mark.parametrize("envelope", [cc.Learned(), cc.Calibrated()])
@pytest.mark.parametrize("sigma", [0.0, "estimate"])
def test_a_saved_envelope_spares_the_next_search_its_calibration(envelope, sigma, tmp_path):
    first, second = (synthetic.make("mixed", 3000, seed) for seed in (0, 1))
    fit = finish(first.eliminator(envelope=envelope, sigma=sigma), first.train, 64).envelope
    fit.save(tmp_path / "fit.json")
    loaded = cc.FittedEnvelope.load(tmp_path / "fit.json")
    assert loaded == fit
    el = second.eliminator(envelope=loaded, sigma=sigma, journal=tmp_path / "journal")
    assert el.result().envelope is not None
    result = finish(el, second.train, 64)
    assert result.certified
    assert result._inside.summary["audited"]
    assert cc.read_journal(tmp_path / "journal").cost == result.cost


@pytest.mark.parametrize("envelope", [cc.Learned(), cc.Calibrated()])
def test_a_saved_envelope_that_does_not_fit_is_widened(envelope):
    pool, rng = np.linspace(0, 1, 3000), np.random.default_rng(0)
    early, rise = rng.random((2, 3000))
    fit = finish(search(pool=pool, envelope=envelope), lambda jobs: early[jobs.arm], 64).envelope
    el = search(pool=pool, envelope=fit)
    result = finish(el, lambda jobs: early[jobs.arm] + 2 * rise[jobs.arm] * (jobs.rung == 3), 64)
    assert result.best == np.argmax(early + 2 * rise)
    # A forecast learns from the first arms that it finishes, which had no bound to beat.
    assert envelope == cc.Learned() or "refitted to cover" in result.assumptions[-1]


def test_an_envelope_from_another_ladder_or_a_damaged_file_is_refused(tmp_path):
    fit = finish(search()).envelope
    with pytest.raises(ValueError, match="fitted with the fidelities"):
        search(fidelities=RUNGS[1:], envelope=fit)
    (tmp_path / "fit.json").write_text('{"kind": "cash-core envelope", "format": 1}')
    with pytest.raises(ValueError, match="damaged"):
        cc.FittedEnvelope.load(tmp_path / "fit.json")
