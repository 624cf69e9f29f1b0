//! The order of work. A scheduler reads the state and returns steps. It writes no bound, so it can
//! make a proof expensive but never wrong. A fitted envelope is only as good as the curves that it is
//! shown, which is why some steps are drawn at random.

mod agenda;
mod best_first;
mod budget;
mod earlier_sweeps;
mod guided;
mod incumbent;
mod planner;
mod probes;
mod remaining;
mod rounds;
mod stacking;
mod step;
mod sweep;
#[cfg(test)]
mod tests;

use std::fmt::Debug;
use std::ops::Range;

use dyn_clone::DynClone;

use crate::certify::state::State;
use crate::certify::stop::StopReason;
use crate::store::log::Job;
pub use stacking::Stack;
pub(crate) use stacking::companions;

/// Steps are planned for an arm that rises by this part of what a bound allows. Arms are ranked as if by a
/// larger part, so that large ones get their turn early: with one part for both, regret under a budget is 1.3 times.
const MIDDLE: f64 = 0.5;
const HOPE: f64 = 0.75;

pub(crate) trait Scheduler: Debug + DynClone + Send + Sync {
    /// The next step, whose first job fits the budget. `None` when any would be waste.
    fn next(&mut self, state: &State) -> Option<Action>;

    /// Up to `most` neighbouring arms whose first jobs are the next steps.
    fn sweep_run(&mut self, _state: &State, _most: usize) -> Range<u32> {
        0..0
    }

    /// The step with which an arm goes along with the job that was last chosen, if it may.
    fn take_along(&mut self, _state: &State, _lead: &Job, _arm: u32) -> Option<Step> {
        None
    }

    /// Sees a job of this purpose go out.
    fn charge(&mut self, _purpose: Purpose, _price: f64) {}

    /// Takes back an arm whose jobs have all returned.
    fn take_back(&mut self, state: &State, arm: u32);

    fn take_back_all(&mut self, state: &State, arms: &[u32]) {
        arms.iter().for_each(|&arm| self.take_back(state, arm));
    }

    /// Takes in a score at the top rung.
    fn note_finished(&mut self, _state: &State, _arm: u32) {}

    /// Takes back an arm that has lost the lead.
    fn take_back_leader(&mut self, _state: &State, _arm: u32) {}

    fn drop_failed(&mut self, state: &State, arm: u32);

    /// Sees that the limits have changed, or the arms that may run.
    fn take_limits(&mut self, _state: &State) {}

    /// Sees that the pool has grown.
    fn take_growth(&mut self, state: &State) {
        self.take_limits(state);
    }

    /// Sees that anything has changed.
    fn update(&mut self, _state: &State) {}

    /// A new point that is worth more than the next step, which may be `in_hand` already.
    fn proposal(&self, _state: &State, _in_hand: Option<Step>) -> Option<Vec<f64>> {
        None
    }

    /// Plans again, after bounds or limits have changed. It may scan the pool.
    fn rebuild(&mut self, state: &State);

    /// Sees an arm that has joined the pool with a forecast, and with no refit.
    fn take_new(&mut self, _state: &State, _arm: u32) {}

    /// Whether stale bounds should be refreshed now. `None` leaves that to the engine.
    fn wants_refresh(&self, _state: &State) -> Option<bool> {
        None
    }

    /// Whether a scan for a certificate is worth its time.
    fn looks_settled(&mut self, state: &State) -> bool;

    /// Whether the audit has yet to spend its share.
    fn owes_audit(&mut self, _state: &State) -> bool {
        false
    }

    /// A guess at the cost from here to a certificate.
    fn remaining(&self, state: &State) -> Option<f64> {
        remaining::by_bounds(state, state.arms().entrants())
    }

    /// Why it has no step to give, if it knows.
    fn halted(&self) -> Option<StopReason>;
}

dyn_clone::clone_trait_object!(Scheduler);

pub(crate) fn build(state: &State) -> Box<dyn Scheduler> {
    match &state.setup().rounds {
        Some(rounds) => Box::new(rounds::InRounds::new(state, rounds)),
        None if state.bounds().envelope().forecast().is_some() => {
            Box::new(guided::Guided::new(state))
        }
        None => Box::new(best_first::BestFirst::new(state)),
    }
}

/// What the scheduler wants next. After any but a step, it is asked again at once.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Action {
    Run(Step),
    /// Bring this arm's paired test up to date.
    Pair(u32),
    /// Compute this arm's U again, as σ has changed.
    BoundAgain(u32),
}

/// Why a step is taken. Each purpose has its own share of the spend.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Purpose {
    /// Give an arm its first score.
    Sweep,
    /// Lower the highest U.
    ReduceRisk,
    /// Finish an arm that looks better than the leader.
    Exploit,
    /// Better the answer, by the surrogate.
    Improve,
    /// Raise the leader's L.
    Lead,
    /// Buy seeds ahead of need, for workers that would be idle.
    Spare,
    /// Finish an arm for the envelope's fit, or one that the audit has drawn.
    Probe,
    /// The first step of an arm that is drawn from the parked.
    Audit,
    /// One step of an arm that is drawn at random, to test a forecast.
    Explore,
}

const PURPOSES: usize = Purpose::Explore as usize + 1;

/// Run one arm at one rung, with the seeds from `first` up to `seeds` that it has not run there.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Step {
    pub arm: u32,
    pub rung: u8,
    pub first: u32,
    pub seeds: u32,
    pub purpose: Purpose,
}

impl Step {
    #[inline]
    pub fn new(arm: u32, rung: u8, seeds: u32, purpose: Purpose) -> Self {
        Self {
            arm,
            rung,
            first: 0,
            seeds,
            purpose,
        }
    }

    #[inline]
    pub fn next_seed(&self, state: &State) -> u32 {
        state.arms().issued(self.arm, self.rung).max(self.first)
    }
}

/// Orders arms by how far they have got, and then by their score there.
#[inline]
fn progress(state: &State, arm: u32) -> (Option<u8>, f64) {
    (state.arms()[arm].rung(), state.arms()[arm].score)
}

/// The best arm at the highest rung reached. Scans the pool.
pub(crate) fn furthest(state: &State) -> Option<u32> {
    let arms = state.arms().iter();
    arms.filter(|(_, record)| !record.failed() && record.rung().is_some())
        .map(|(arm, _)| arm)
        .reduce(|a, b| match progress(state, b) > progress(state, a) {
            true => b,
            false => a,
        })
}
