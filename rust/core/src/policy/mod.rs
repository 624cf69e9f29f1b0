//! The order of work. The stop rule holds whatever the order, so nothing here can make a
//! certificate wrong: it can only make one dear.

mod best_first;
mod champion;
mod probes;
mod purse;
mod step;
mod stopgap;
mod sweep;

pub(crate) use best_first::BestFirst;

use crate::state::State;

/// Why a step is taken. Each purpose has its own share of the spend.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Purpose {
    /// Give an arm its first score.
    Sweep,
    /// Lower the highest U.
    Narrow,
    /// Finish an arm that looks better than the leader.
    Promise,
    /// Raise the leader's L.
    Lead,
    /// Buy seeds ahead of need, for workers that would be idle.
    Spare,
    /// Finish an arm for the envelope's fit or for the audit.
    Probe,
}

/// Run one arm at one rung until `seeds` seeds have been issued there.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Step {
    pub arm: u32,
    pub rung: u8,
    pub seeds: u32,
    pub purpose: Purpose,
}

/// Orders arms by how far they have got, and then by their score there.
#[inline]
fn progress(state: &State, arm: u32) -> (Option<u8>, f64) {
    (state.arms[arm].rung(), state.arms[arm].score)
}

/// The best arm at the highest rung reached. Scans the pool.
pub(crate) fn furthest(state: &State) -> Option<u32> {
    let arms = state.arms.iter();
    arms.filter(|(_, record)| !record.failed() && record.rung().is_some())
        .map(|(arm, _)| arm)
        .reduce(|a, b| match progress(state, b) > progress(state, a) {
            true => b,
            false => a,
        })
}
