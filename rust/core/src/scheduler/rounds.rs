//! CASH rounds, the reference policy. Each live arm runs at the lowest rung whose bias is within the
//! round's tolerance, cheapest first. A round ends when all its jobs are back.

use super::probes::Probes;
use super::{Action, Purpose, Scheduler, Step};
use crate::certify::state::State;
use crate::certify::stop::StopReason;
use crate::config::rounds::Rounds;

#[derive(Debug, Clone)]
pub(crate) struct InRounds {
    rounds: Rounds,
    probes: Probes,
    /// The rounds begun.
    begun: usize,
    /// What is left of the round in hand, dearest first.
    steps: Vec<Step>,
    /// The largest ε_r of a round that has ended. Arms that it dropped stay dropped.
    dropped_at: Vec<f64>,
    /// The default τ of the first round.
    widest: Option<f64>,
    halted: Option<StopReason>,
}

impl InRounds {
    pub fn new(state: &State, rounds: &Rounds) -> Self {
        Self {
            rounds: rounds.clone(),
            probes: Probes::new(fastrand::Rng::with_seed(state.setup().seed), false),
            begun: 0,
            steps: Vec::new(),
            dropped_at: Vec::new(),
            widest: None,
            halted: None,
        }
    }

    /// The arms that go on after the rounds so far, the leader among them.
    fn live(&mut self, state: &State) -> Vec<u32> {
        let last = self
            .begun
            .checked_sub(1)
            .and_then(|r| self.rounds.epsilon.get(r));
        let epsilon = last.copied().unwrap_or(state.setup().epsilon);
        self.dropped_at
            .resize(state.arms().len(), f64::NEG_INFINITY);
        let mut live = Vec::new();
        for (arm, _) in state.arms().iter().filter(|(_, record)| !record.failed()) {
            let (excess, dropped_at) = (state.excess(arm), &mut self.dropped_at[arm as usize]);
            if state.leads(arm) || excess > dropped_at.max(epsilon) {
                live.push(arm);
            } else if epsilon > state.setup().epsilon {
                *dropped_at = dropped_at.max(epsilon);
            }
        }
        live
    }

    /// Lays out the next round. `Err` says why there is none.
    fn begin(&mut self, state: &State) -> Result<(), StopReason> {
        let live = self.live(state);
        if live.iter().all(|&arm| state.leads(arm)) && state.gap() <= self.widest_drop(state) {
            return Err(StopReason::Schedule);
        }
        if self.begun == self.rounds.len() {
            return Err(StopReason::Schedule);
        }
        let seeds = (state.arms().round_seeds.as_ref()).map_or(0..1, |s| s.seeds(self.begun));
        if seeds.end > state.max_seeds() {
            return Err(StopReason::MaxSeeds);
        }
        let bias = |arm, rung| state.bounds().rise(arm, rung);
        let widest = *self.widest.get_or_insert_with(|| {
            let biases = live.iter().map(|&arm| bias(arm, 0));
            biases.filter(|bias| bias.is_finite()).fold(0.0, f64::max)
        });
        let top = state.ladder().top();
        let tolerance = match self.rounds.tolerance.get(self.begun) {
            Some(&stated) => stated,
            // Halving never reaches 0, and an exact tie is settled only at the top rung.
            None if self.begun + 1 == self.rounds.len() => -1.0,
            None => widest * 0.5f64.powi(self.begun as i32),
        };
        let step = |arm: u32| {
            let rung = (0..top).find(|&k| bias(arm, k) <= tolerance).unwrap_or(top);
            let reached = state.arms()[arm].rung().filter(|_| seeds.start == 0);
            let step = Step::new(
                arm,
                rung.max(reached.unwrap_or(0)),
                seeds.end,
                Purpose::ReduceRisk,
            );
            Step {
                first: seeds.start,
                ..step
            }
        };
        self.steps = live.into_iter().rev().map(step).collect();
        let price = |step: &Step| state.price(&state.job(step.arm, step.first, step.rung));
        self.steps.sort_by(|a, b| price(b).total_cmp(&price(a)));
        self.begun += 1;
        Ok(())
    }

    fn widest_drop(&self, state: &State) -> f64 {
        let so_far = self.rounds.epsilon.iter().take(self.begun);
        so_far.copied().fold(state.setup().epsilon, f64::max)
    }

    fn paid(&mut self, state: &State, step: Step) -> Option<Action> {
        let job = state.job(step.arm, step.next_seed(state), step.rung);
        let fits = state.affords(state.price(&job));
        self.halted = (!fits).then_some(StopReason::Budget);
        fits.then_some(Action::Run(step))
    }
}

impl Scheduler for InRounds {
    fn next(&mut self, state: &State) -> Option<Action> {
        self.probes.calibrate(state, true);
        if let Some(step) = self.probes.next(state) {
            return self.paid(state, step);
        }
        loop {
            while let Some(&step) = self.steps.last() {
                if step.next_seed(state) < step.seeds && !state.arms()[step.arm].failed() {
                    return self.paid(state, step);
                }
                self.steps.pop();
            }
            // Stale bounds are refreshed before the engine takes this for a dead end.
            if state.log().count_out() > 0 || state.stale() || !self.probes.none() {
                return None;
            }
            self.halted = self.begin(state).err();
            if self.halted.is_some() {
                return None;
            }
        }
    }

    fn take_back(&mut self, state: &State, arm: u32) {
        self.probes.take_back(state, arm);
    }

    fn drop_failed(&mut self, _state: &State, arm: u32) {
        self.probes.abandon(arm);
    }

    fn rebuild(&mut self, _state: &State) {
        self.probes.rebuild();
    }

    fn looks_settled(&mut self, state: &State) -> bool {
        let issued = |step: &Step| step.next_seed(state) >= step.seeds;
        state.log().count_out() == 0 && self.probes.none() && self.steps.iter().all(issued)
    }

    fn halted(&self) -> Option<StopReason> {
        self.halted
    }
}
