//! How the leader and the gap moved with the spend, for reports.

use crate::certify::state::State;

/// A pool that is too large to scan at every moment.
const LARGE: usize = 100_000;

/// The search at one moment.
#[derive(Debug, Clone, Copy)]
pub struct Moment {
    /// The cost counted so far.
    pub cost: f64,
    /// The leader's mean, in the user's own sign. NaN without a leader.
    pub score: f64,
    /// The gap.
    pub gap: f64,
}

#[derive(Debug, Clone, Default)]
pub(crate) struct Trace {
    pub moments: Vec<Moment>,
    /// In a large pool, the arms that were not parked at the last moment.
    open: Option<Vec<u32>>,
}

impl Trace {
    /// Notes a moment each time that the spend has grown by a part. That part is larger where
    /// the gap is dear to find. `contenders` may name a few arms, of which one holds the gap open.
    #[inline]
    pub fn note(&mut self, state: &State, contenders: impl FnOnce() -> Option<Vec<u32>>) {
        let swept = state.has_gap();
        let growth = match swept && state.arms().entrants().len() > LARGE {
            false => 1.03,
            true if state.standings().one_guard() => 1.1,
            true => 2.0,
        };
        let cost = state.costs().counted();
        if cost > self.moments.last().map_or(0.0, |last| growth * last.cost) {
            let mean = |arm| state.arms().sign * state.arms()[arm].score;
            let score = state.leader().map_or(f64::NAN, |leader| mean(leader.arm));
            let gap = if swept {
                self.gap(state, contenders)
            } else {
                f64::INFINITY
            };
            self.moments.push(Moment { cost, score, gap });
        }
    }

    /// Says that parked arms may have come back.
    pub fn reopen(&mut self) {
        self.open = None;
    }

    fn gap(&mut self, state: &State, contenders: impl FnOnce() -> Option<Vec<u32>>) -> f64 {
        if !state.parking_lasts()
            || state.arms().entrants().len() <= LARGE
            || state.leader().is_none()
        {
            return state.gap();
        }
        if let Some(arms) = contenders() {
            return state.gap_among(arms.into_iter());
        }
        // Parked arms are left out of the next scan.
        let all = || (0..state.arms().len() as u32).collect();
        let mut gap: f64 = 0.0;
        self.open.get_or_insert_with(all).retain(|&arm| {
            let excess = state.excess(arm);
            gap = gap.max(if state.leads(arm) { 0.0 } else { excess });
            excess > state.setup().epsilon || state.standings().holds(arm)
        });
        gap
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Engine, EnvelopeSetup, PerArm, Setup};

    #[test]
    fn the_gap_of_a_large_pool_is_that_of_a_scan() {
        let mut rng = fastrand::Rng::with_seed(2);
        let value: Vec<f64> = (0..=LARGE).map(|_| rng.f64() + rng.f64()).collect();
        let setup = Setup::new(vec![1.0; value.len()], vec![1.0, 9.0, 81.0], 0.001);
        let envelope = EnvelopeSetup::PowerLaw {
            g: PerArm::Same(1.0),
            alpha: 0.3,
            guessed: false,
        };
        let mut engine = Engine::new(Setup { envelope, ..setup }).unwrap();
        let mut compared = 0;
        while engine.stop_reason().is_none() {
            let ids: Vec<u32> = engine.ask(512).collect();
            let score = |&id: &u32| {
                let job = engine.jobs()[id as usize];
                value[job.arm as usize] - rng.f64() / f64::from(1 + job.rung)
            };
            let scores: Vec<f64> = ids.iter().map(score).collect();
            for (ids, scores) in ids.chunks(300).zip(scores.chunks(300)) {
                let before = engine.trace().len();
                engine.tell(ids, scores, None).unwrap();
                if let Some(moment) = engine.trace().get(before).filter(|m| m.gap.is_finite()) {
                    assert_eq!(moment.gap, engine.state.gap());
                    compared += 1;
                }
            }
        }
        assert!(compared > 3, "{compared}");
    }
}
