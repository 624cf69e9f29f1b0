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

/// Notes a moment each time that the spend has grown by a part. That part is larger where finding the gap
/// takes a scan of a large pool.
#[inline]
pub(super) fn note(trace: &mut Vec<Moment>, state: &State) {
    let (cost, has_gap) = (state.costs().counted(), state.has_gap());
    let large = has_gap && state.arms().entrants().len() > LARGE;
    let growth = if large { 1.5 } else { 1.03 };
    if cost > trace.last().map_or(0.0, |last| growth * last.cost) {
        let mean = |arm| state.arms().sign * state.arms()[arm].score;
        let score = state.leader().map_or(f64::NAN, |leader| mean(leader.arm));
        let gap = if has_gap { state.gap() } else { f64::INFINITY };
        trace.push(Moment { cost, score, gap });
    }
}
