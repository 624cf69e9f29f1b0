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
        if state.budget().is_some() && self.front.is_none_or(replaces) {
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
        let Some(budget) = state.budget() else {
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

    /// Says of each arm in turn whether its first job plainly fits, beside those before it.
    #[inline]
    pub fn first_jobs<'a>(&self, state: &'a State) -> impl FnMut(u32) -> bool + 'a {
        let reserve = self.front.map_or(0.0, |front| {
            to_finish(state, front, state.arms().aim(front))
        });
        let mut room = state
            .budget()
            .map(|budget| budget - state.spend().committed - reserve);
        let ladder = state.ladder();
        move |arm| {
            !state.timed()
                && room.as_mut().is_none_or(|room| {
                    let unit_cost = state.spend().unit_cost(arm);
                    *room -= unit_cost * ladder.fidelity(0);
                    *room > 2.0 * unit_cost * ladder.fidelity(ladder.top())
                })
        }
    }

    /// The step that spends the reserve, once nothing else can be paid for.
    pub fn last_step(&self, state: &State) -> Option<Step> {
        let open = |&arm: &u32| state.arms()[arm].idle() && state.finish(arm).is_none();
        let arm = self.front.filter(open)?;
        (self.short && state.log().count_out() == 0).then_some(Step::new(
            arm,
            state.ladder().top(),
            1,
            Purpose::Exploit,
        ))
    }
}

/// Whether the budget would give every arm its first job, and leave as much again.
pub(super) fn sweeps_all(state: &State) -> bool {
    state.budget().is_none_or(|budget| {
        let unit_costs: f64 = state
            .arms()
            .entrants()
            .map(|arm| state.spend().unit_cost(arm))
            .sum();
        unit_costs > 0.0 && budget >= 2.0 * unit_costs * state.ladder().fidelity(0)
    })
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
