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
    /// Under a wider goal, the arms that were not parked at the last moment.
    open: Option<Vec<u32>>,
}

impl Trace {
    /// Notes a moment each time that the spend has grown by a part. Finding the gap scans the pool,
    /// so that part is larger in a large pool.
    #[inline]
    pub fn note(&mut self, state: &State) {
        let swept = state.arms.started == state.arms.len();
        let growth = match swept && state.arms.len() > 100_000 {
            false => 1.03,
            true if state.standings.plain() => 1.4,
            true => 2.0,
        };
        let cost = state.spend.counted();
        if cost > self.moments.last().map_or(0.0, |last| growth * last.cost) {
            let mean = |arm| state.arms.sign * state.arms[arm].score;
            let score = state.leader.map_or(f64::NAN, |leader| mean(leader.arm));
            let gap = if swept {
                self.gap(state)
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

    /// Where each arm has its own guard a scan is dear, so parked arms are left out of the next.
    fn gap(&mut self, state: &State) -> f64 {
        if state.standings.plain() || state.leader.is_none() {
            return state.gap();
        }
        let all = || (0..state.arms.len() as u32).collect();
        let mut gap: f64 = 0.0;
        self.open.get_or_insert_with(all).retain(|&arm| {
            let excess = state.excess(arm);
            gap = gap.max(if state.leads(arm) { 0.0 } else { excess });
            excess > state.setup.epsilon || state.standings.holds(arm)
        });
        gap
    }
}
