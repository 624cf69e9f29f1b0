//! The bounds and the stop rule, on scores that no scheduler chose.

use super::state::State;
use crate::config::setup::{EnvelopeSetup, PerArm, Setup, Sigma};
use crate::stats::radius::Radius;
use crate::store::log::Fate;

/// Three arms, with B = 0.4 at the first rung and 0.1 at the second.
fn state(sigma: f64) -> State {
    State::new(Setup {
        envelope: EnvelopeSetup::PowerLaw {
            g: PerArm::Same(0.4),
            alpha: 1.0,
            guessed: false,
        },
        sigma: Sigma::Known(vec![sigma; 3]),
        ..Setup::new([1.0; 3], vec![1.0, 4.0, 16.0], 0.01)
    })
}

fn score(state: &mut State, arm: u32, seed: u32, rung: u8, score: f64) {
    let (id, job) = (state.log().jobs.len() as u32, state.job(arm, seed, rung));
    state.issue(job, state.price(&job), true);
    state.note_score(id, score, None);
    state.settle(id, Fate::Scored);
    state.record(id);
    state.elect();
}

fn assert_close(a: f64, b: f64) {
    assert!((a - b).abs() < 1e-12, "{a} is not {b}");
}

#[test]
fn u_is_the_least_over_the_rungs() {
    let mut state = state(0.0);
    assert_eq!(state.upper(0), f64::INFINITY);
    for (arm, second, upper) in [(0, 0.6, 0.7), (1, 0.85, 0.9)] {
        score(&mut state, arm, 0, 0, 0.5);
        score(&mut state, arm, 0, 1, second);
        assert_close(state.arms()[arm].upper, upper);
        assert_close(state.upper(arm), upper);
        assert_eq!(state.lower(arm), f64::NEG_INFINITY);
    }
}

#[test]
fn u_pays_for_the_rungs_and_l_for_the_arms() {
    let mut state = state(0.1);
    for (seed, value) in (0..).zip([0.4, 0.5, 0.6, 0.7]) {
        score(&mut state, 0, seed, 2, value);
    }
    let side = 0.45 * 0.05;
    assert_close(
        state.upper(0),
        0.55 + 0.1 * Radius::new(0.75 * side / 3.0).of(4),
    );
    assert_close(state.lower(0), 0.55 - 0.1 * Radius::new(side / 3.0).of(4));
}

#[test]
fn a_failure_widens_u() {
    let mut state = state(0.1);
    score(&mut state, 0, 0, 2, 0.5);
    let before = state.upper(0);
    state.fail(1);
    assert!(state.stale() && state.upper(0) > before);
}

#[test]
fn a_certificate_waits_for_the_last_arm() {
    let mut state = state(0.0);
    score(&mut state, 0, 0, 2, 0.8);
    score(&mut state, 1, 0, 0, 0.405);
    assert!(state.certificate().is_none(), "arm 2 has no score");
    score(&mut state, 2, 0, 0, 0.42);
    assert_close(state.gap(), 0.02);
    assert!(state.certificate().is_none());
    score(&mut state, 2, 0, 1, 0.5);
    let certificate = state.certificate().unwrap();
    assert_eq!(certificate.answer, [0]);
    assert_close(certificate.gap, 0.005);
}

#[test]
fn stale_bounds_certify_nothing() {
    let mut state = state(0.001);
    score(&mut state, 0, 0, 2, 0.8);
    score(&mut state, 1, 0, 0, 0.1);
    state.fail(2);
    assert!(state.gap() == 0.0 && state.certificate().is_none());
    state.refresh();
    assert!(state.certificate().is_some());
}

#[test]
fn an_arm_that_ends_above_its_bound_refutes_a_given_envelope() {
    let mut state = state(0.0);
    for (arm, last, refuted) in [(0, 0.5, false), (1, 0.51, true)] {
        score(&mut state, arm, 0, 0, 0.1);
        score(&mut state, arm, 0, 2, last);
        assert_eq!(state.refuted(), refuted);
    }
}
