//! Jobs that train side by side, as one batched model. A stack of n arms takes about as long as
//! 1 + n / `free` of them alone, so arms that the schedule would serve much later, or never, are worth
//! taking along.

use super::agenda::free;
use crate::certify::state::State;
use crate::store::log::Job;

// These three were chosen on 17 real tables, with a simulated clock, `free` at 32, and one shape or three.
// Half or twice each changes the time by about a tenth.
/// An arm joins if its need for its time is at least the neediest's, until the needs left at its rung are
/// this part of the odds allowed.
const LEFT: f64 = 0.1;
/// Each stack teaches the forecast, so it holds at most this many times the arms that have got as far.
const GROWTH: usize = 4;
/// It is filled to this part of `free` in any case, which saves later stacks.
const FILL: f64 = 0.5;

/// What is known of the stack that a job leads.
#[derive(Debug, Clone, Copy)]
pub struct Stack<'a> {
    /// How many more arms would double its time.
    pub free: f64,
    /// The most jobs that may join it.
    pub most: usize,
    /// By arm: only equal shapes train together. 0, or no entry, is not known yet.
    pub shapes: &'a [u32],
}

/// Whether the arm can train from where `lead` starts to where it ends.
pub(super) fn can_join(state: &State, lead: &Job, arm: u32) -> bool {
    let record = &state.arms()[arm];
    free(state, arm)
        && !record.repeated()
        && record.rung() < Some(lead.rung)
        && record.rung() == state.arms()[lead.arm].rung()
        && state.job(arm, 0, lead.rung).start() == lead.start()
}

/// The arms that are worth their time in the stack, the neediest first.
pub(crate) fn companions(state: &State, lead: &Job, stack: Stack) -> Vec<u32> {
    let shape = |arm: u32| stack.shapes.get(arm as usize).copied().unwrap_or(0);
    let alike = |arm| shape(arm) == shape(lead.arm) || shape(arm).min(shape(lead.arm)) == 0;
    let need = |arm: u32| f64::from(state.predictions()[arm as usize].need);
    let mut arms = state.forecast().arms.to_vec();
    arms.retain(|&arm| lead.seed == 0 && alike(arm) && can_join(state, lead, arm));
    arms.sort_by(|&a, &b| need(b).total_cmp(&need(a)));
    let highest = arms
        .first()
        .map_or(0.0, |&arm| need(arm))
        .max(need(lead.arm));
    let mut left: f64 = arms.iter().map(|&arm| need(arm)).sum();
    let pays = |&&arm: &&u32| {
        let needed = left > LEFT * state.allowed_odds();
        left -= need(arm);
        needed && need(arm) * stack.free >= highest
    };
    let beyond: usize = state.arms().at_rung()[lead.rung as usize..].iter().sum();
    let count = arms.iter().take_while(pays).count().min(GROWTH * beyond);
    let count = count
        .max((FILL * stack.free) as usize)
        .min(stack.most)
        .min(arms.len());
    // The last few are drawn at random, to test the forecast.
    let drawn = (state.policy().explore * count as f32).round() as usize;
    let mut rng = fastrand::Rng::with_seed(state.setup().seed ^ state.log().jobs.len() as u64);
    for at in count - drawn..count {
        let other = rng.usize(at..arms.len());
        arms.swap(at, other);
    }
    arms.truncate(count);
    arms
}
