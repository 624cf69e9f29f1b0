//! How the leader and the gap moved with the spend, for reports.

use crate::state::State;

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
}

impl Trace {
    /// Notes a moment each time that the spend has grown by a part. Finding the gap scans the pool,
    /// so that part is larger in a large pool.
    #[inline]
    pub fn note(&mut self, state: &State) {
        let swept = state.arms.started == state.arms.len();
        let growth = if swept && state.arms.len() > 100_000 {
            1.4
        } else {
            1.03
        };
        let cost = state.spend.counted();
        if cost > self.moments.last().map_or(0.0, |last| growth * last.cost) {
            let mean = |arm| state.arms.sign * state.arms[arm].score;
            self.moments.push(Moment {
                cost,
                score: state.leader.map_or(f64::NAN, |leader| mean(leader.arm)),
                gap: if swept { state.gap() } else { f64::INFINITY },
            });
        }
    }
}
