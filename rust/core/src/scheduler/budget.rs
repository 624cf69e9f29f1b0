//! Holds steps to the budget, and keeps enough of it back to finish one arm.

use super::{Purpose, Step, furthest, progress};
use crate::certify::state::State;

#[derive(Debug, Clone, Default)]
pub(super) struct BudgetGuard {
    /// The best arm at the highest rung reached, among those that the budget can finish.
    front: Option<u32>,
    /// Whether some step has been refused since the last rebuild.
    pub short: bool,
}

impl BudgetGuard {
    /// Takes in an arm's new score.
    #[inline]
    pub fn note(&mut self, state: &State, arm: u32) {
        let replaces = |front| {
            progress(state, front) < progress(state, arm)
                && (within_reach(state, arm) || !within_reach(state, front))
        };
        if state.setup().budget.is_some() && self.front.is_none_or(replaces) {
            self.front = Some(arm);
        }
    }

    pub fn drop_failed(&mut self, state: &State, arm: u32) {
        if self.front == Some(arm) {
            self.front = furthest(state);
        }
    }

    /// Whether the step's first job fits.
    #[inline]
    pub fn fits(&mut self, state: &State, step: &Step) -> bool {
        let Some(budget) = state.setup().budget else {
            return state.affords(0.0);
        };
        let seed = step.next_seed(state);
        let price = state.price(&state.job(step.arm, seed, step.rung));
        let reserve = match self.front {
            Some(front) if front != step.arm => to_finish(state, front, state.arms().aim(front)),
            _ => to_finish(state, step.arm, step.rung),
        };
        // A reserve that cannot be met anyway is not kept.
        let kept = self.front.map_or(reserve + price <= budget, |front| {
            within_reach(state, front)
        });
        let fits = state.affords(price + if kept { reserve } else { 0.0 });
        self.short |= !fits;
        fits
    }

    /// The step that spends the reserve, once nothing else can be paid for.
    pub fn last_step(&self, state: &State) -> Option<Step> {
        let open = |&arm: &u32| state.arms()[arm].idle() && state.finish(arm).is_none();
        let arm = self.front.filter(open)?;
        (self.short && state.log().count_out() == 0).then_some(Step::new(
            arm,
            state.ladder().top(),
            1,
            Purpose::Promise,
        ))
    }
}

fn within_reach(state: &State, arm: u32) -> bool {
    state.affords(to_finish(state, arm, state.arms().aim(arm)))
}

/// The price of taking one seed of an arm from `rung` to the top.
fn to_finish(state: &State, arm: u32, rung: u8) -> f64 {
    let top = state.ladder().top();
    let start = (state.ladder().resumes(rung, top) || rung == top).then_some(rung);
    state.spend().unit_cost(arm) * state.ladder().span(start, top)
}
