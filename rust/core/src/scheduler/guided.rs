//! Scheduling by a forecast of every arm. After the opening, most of the spend goes where it buys
//! most risk, some to the arms that may raise the bar, and some at random, to test the forecast.
//!
//! Finished arms, their seeds and the audit are left to [`BestFirst`].

use super::agenda::{Agenda, free};
use super::best_first::BestFirst;
use super::budget::BudgetGuard;
use super::halving::Halving;
use super::opening::{Opening, Want};
use super::sweep::Sweep;
use super::{Action, PURPOSES, Purpose, Scheduler, Step, champion, step};
use crate::certify::state::State;
use crate::certify::stop::StopReason;

/// The search as it stood at the last fit.
#[derive(Debug, Clone, Copy, Default)]
struct Plan {
    cost: f64,
    jobs: usize,
    need: f64,
    /// The sum of the members' scores.
    scores: f64,
    /// The cost of a full training.
    training: f64,
}

#[derive(Debug, Clone)]
pub(crate) struct Guided {
    /// Until there is a forecast.
    opening: Option<(Opening, Halving)>,
    agenda: Agenda,
    sweep: Sweep,
    finished: BestFirst,
    budget: BudgetGuard,
    /// Whether the step in hand is one of `finished`, and what those have cost.
    delegated: (bool, f64),
    /// `finished` had no step with this many jobs counted, and can wait until this many are issued.
    rests: (usize, usize),
    spent: [f64; PURPOSES],
    plan: Plan,
    /// Needy arms to serve before the next look at the other purposes.
    turn: usize,
    rng: fastrand::Rng,
}

fn members_scores(state: &State) -> f64 {
    state
        .standings()
        .members()
        .iter()
        .map(|member| state.arms()[member.arm].score)
        .sum()
}

impl Guided {
    pub fn new(state: &State) -> Self {
        let mut rng = fastrand::Rng::with_seed(state.setup().seed);
        let mut scheduler = Self {
            opening: None,
            agenda: Agenda::new(state),
            sweep: Sweep::new(state, &mut rng),
            finished: BestFirst::for_finished_arms(state),
            budget: BudgetGuard::default(),
            delegated: (false, 0.0),
            rests: (0, 0),
            spent: [0.0; PURPOSES],
            plan: Plan::default(),
            turn: 0,
            rng,
        };
        scheduler.rebuild(state);
        scheduler
    }

    /// The next arm of the sweep that is `wanted`.
    fn new_arm(&mut self, state: &State, wanted: impl Fn(u32) -> bool) -> Option<u32> {
        loop {
            while let Some(arm) = self.sweep.within_block() {
                if !state.arms()[arm].started() && wanted(arm) {
                    return Some(arm);
                }
            }
            if !self.sweep.begin_block() {
                return None;
            }
        }
    }

    fn start(&mut self, state: &State) -> Option<Step> {
        loop {
            let step = Step::new(self.new_arm(state, |_| true)?, 0, 1, Purpose::Sweep);
            if self.budget.fits(state, &step) {
                return Some(step);
            }
        }
    }

    /// A step of the bracket, or else work for a worker that would be idle.
    fn open(&mut self, state: &State) -> Option<Step> {
        let step = loop {
            let untried = !self.sweep.over();
            let step = match self.opening.as_mut()?.0.next(state, untried, &mut self.rng) {
                Some(Want::NewArm) => self.start(state),
                Some(Want::Climb(step)) => Some(step).filter(|step| self.budget.fits(state, step)),
                None => break self.fill(state)?,
            };
            if let Some(step) = step {
                break step;
            }
        };
        self.opening.as_mut()?.0.note_sent(step.rung, 1);
        Some(step)
    }

    fn fill(&mut self, state: &State) -> Option<Step> {
        let climb = |own: &mut Self| {
            let step = own.opening.as_mut()?.1.next(state);
            step.filter(|step| own.budget.fits(state, step))
        };
        let step = match state.setup().budget {
            Some(_) => climb(self).or_else(|| self.start(state)),
            None => self.start(state).or_else(|| climb(self)),
        };
        step.or_else(|| {
            self.budget
                .last_step(state)
                .filter(|s| self.budget.fits(state, s))
        })
    }

    /// The arm's next step, if the budget allows it.
    fn serve(&mut self, state: &State, mut arm: u32, purpose: Purpose) -> Option<Step> {
        if state.setup().prior.is_some()
            && !state.arms()[arm].started()
            && purpose == Purpose::Narrow
        {
            // The forecast says when to try a new arm, and the prior says which.
            if let Some(first) = self
                .new_arm(state, |arm| !state.parks(arm))
                .filter(|&a| a != arm)
            {
                self.agenda.note_sent(state, arm);
                self.agenda.add(state, std::mem::replace(&mut arm, first));
            }
        }
        let step = step::measure(state, arm).unwrap_or_else(|| step::climb(state, arm, purpose));
        self.agenda.note_sent(state, arm);
        self.budget
            .fits(state, &step)
            .then_some(Step { purpose, ..step })
    }

    /// The first step that can be paid for, among those of the arms that `pick` gives.
    fn first_of(
        &mut self,
        state: &State,
        purpose: Purpose,
        pick: fn(&mut Agenda, &State) -> Option<u32>,
    ) -> Option<Step> {
        loop {
            let arm = pick(&mut self.agenda, state)?;
            if state.setup().budget.is_some() && !state.affords(step::to_the_top(state, arm)) {
                // The budget cannot finish it. `close` may still find a step of it worth while.
                self.budget.short = true;
            } else if let Some(step) = self.serve(state, arm, purpose) {
                return Some(step);
            }
        }
    }

    /// The needs that may be left waiting until the next fit.
    #[inline]
    fn borne(&self, state: &State) -> f64 {
        let options = &state.setup().tuning.guided;
        (options.borne * state.ledger().envelope).min(options.refit_at * self.plan.need)
    }

    /// A step of an unfinished arm, while the needs of those that wait are more than can be borne.
    fn advance(&mut self, state: &State) -> Option<Step> {
        let options = &state.setup().tuning.guided;
        let settled = state.log().count_out() == 0 && self.plan.need <= state.ledger().envelope;
        if self.agenda.left <= self.borne(state) || settled && !state.stale() {
            return None;
        }
        let shares = match state.pressed() {
            true => [options.explore_when_pressed, options.promise_when_pressed],
            false => [options.explore, options.promise],
        };
        let spend = state.spend().committed - self.delegated.1;
        let owed = |at: usize, purpose: Purpose| self.spent[purpose as usize] < shares[at] * spend;
        let (explore, promise) = (owed(0, Purpose::Explore), owed(1, Purpose::Promise));
        (explore
            .then(|| self.first_of(state, Purpose::Explore, Agenda::drawn))
            .flatten())
        .or_else(|| {
            promise.then(|| self.first_of(state, Purpose::Promise, Agenda::most_hopeful))?
        })
        .or_else(|| {
            self.turn = state.log().jobs.len() / options.turns;
            self.first_of(state, Purpose::Narrow, Agenda::neediest)
        })
    }

    /// With nothing else to do or to wait for: whatever still stands between here and a certificate.
    fn close(&mut self, state: &State) -> Option<Step> {
        if state.log().count_out() > 0 || state.stale() || state.risk() <= state.ledger().envelope {
            return None;
        }
        let reachable = state.forecast_arms().iter().copied();
        let mut open: Vec<u32> = reachable
            .filter(|&arm| free(state, arm) && !state.parks(arm) && !state.leads(arm))
            .collect();
        let chance = |arm: &u32| state.prospects()[*arm as usize].chance;
        open.sort_by(|a, b| chance(b).total_cmp(&chance(a)));
        open.into_iter().find_map(|arm| {
            // The bar may be low only because the guard has few seeds.
            let guard = state.guard(arm).map(|guard| guard.arm);
            let lags = guard.filter(|&guard| state.bar(arm) < state.arms()[guard].score);
            let more = lags.and_then(|guard| champion::one_more(state, guard, Purpose::Lead));
            let more = more.map(|step| Step {
                seeds: (step.seeds * 5 / 4).min(state.max_seeds()).max(step.seeds),
                ..step
            });
            more.filter(|step| self.budget.fits(state, step))
                .or_else(|| self.serve(state, arm, Purpose::Narrow))
        })
    }

    fn delegate(&mut self, state: &State) -> Option<Action> {
        let action = self.finished.next(state);
        self.delegated.0 = action.is_some();
        if action.is_none() {
            let (issued, turns) = (state.log().jobs.len(), state.setup().tuning.guided.turns);
            self.rests = (state.log().counted.len(), issued + issued / turns);
        }
        action
    }
}

impl Scheduler for Guided {
    fn next(&mut self, state: &State) -> Option<Action> {
        self.delegated.0 = false;
        if self.opening.is_some() {
            return self
                .open(state)
                .map(Action::Run)
                .or_else(|| (state.log().count_out() == 0).then(|| self.delegate(state))?);
        }
        // In a large pool, the shares are looked at only now and then.
        if let Some(turn) = self.turn.checked_sub(1)
            && self.agenda.left > self.borne(state)
        {
            self.turn = turn;
            if let Some(step) = self.first_of(state, Purpose::Narrow, Agenda::neediest) {
                return Some(Action::Run(step));
            }
        }
        self.turn = 0;
        let share = state.setup().tuning.guided.seeds * state.spend().committed;
        let rests =
            self.rests.0 == state.log().counted.len() && state.log().jobs.len() < self.rests.1;
        if (self.delegated.1 < share || state.leader().is_none())
            && !rests
            && let Some(action) = self.delegate(state)
        {
            return Some(action);
        }
        (self.advance(state).map(Action::Run))
            .or_else(|| self.delegate(state))
            .or_else(|| self.close(state).map(Action::Run))
    }

    fn charge(&mut self, purpose: Purpose, price: f64) {
        if self.delegated.0 {
            self.delegated.1 += price;
            self.finished.charge(purpose, price);
        } else {
            self.spent[purpose as usize] += price;
        }
    }

    #[inline]
    fn take_back(&mut self, state: &State, arm: u32) {
        self.budget.note(state, arm);
        self.finished.take_back(state, arm);
        match &mut self.opening {
            Some((opening, halving)) => {
                opening.take_back(state, arm);
                halving.note(state, arm);
            }
            None if free(state, arm) && !self.finished.probes(arm) => self.agenda.add(state, arm),
            None => {}
        }
    }

    fn take_back_firsts(&mut self, state: &State, ids: &[u32]) {
        for &id in ids {
            self.take_back(state, state.log().jobs[id as usize].arm);
        }
    }

    fn note_finished(&mut self, state: &State, arm: u32) {
        self.finished.note_finished(state, arm);
    }

    fn take_back_leader(&mut self, state: &State, arm: u32) {
        self.finished.take_back_leader(state, arm);
    }

    fn drop_failed(&mut self, state: &State, arm: u32) {
        self.finished.drop_failed(state, arm);
        self.budget.drop_failed(state, arm);
        if let Some((opening, _)) = &mut self.opening {
            opening.drop_failed(state, arm);
        }
    }

    fn take_limits(&mut self, state: &State) {
        self.sweep = Sweep::new(state, &mut fastrand::Rng::with_seed(state.setup().seed));
        self.finished.take_limits(state);
    }

    fn rebuild(&mut self, state: &State) {
        self.finished.rebuild(state);
        self.rests = (0, 0);
        // The new fit may leave nothing to do but the audit.
        self.turn = 0;
        if std::mem::take(&mut self.budget.short) {
            self.sweep.restart();
        }
        let idle = || {
            state
                .arms()
                .entrants()
                .filter(|&arm| state.arms()[arm].idle())
        };
        self.opening = state.prospects().is_empty().then(|| {
            let mut halving = Halving::new(state);
            for arm in idle() {
                halving.note(state, arm);
                self.budget.note(state, arm);
            }
            (Opening::new(state), halving)
        });
        if self.opening.is_none() {
            self.agenda.rebuild(state);
            state
                .arms()
                .finished()
                .iter()
                .filter(|&&arm| state.arms()[arm].idle())
                .for_each(|&arm| self.budget.note(state, arm));
        }
        self.plan = Plan {
            cost: state.spend().counted(),
            jobs: state.log().counted.len(),
            need: self.agenda.left,
            scores: members_scores(state),
            training: state.training(),
        };
    }

    fn wants_refresh(&self, state: &State) -> Option<bool> {
        let (plan, options) = (&self.plan, &state.setup().tuning.guided);
        if self.opening.is_some() {
            return Some(state.finishers_wanted() == 0);
        }
        let spent = state.spend().counted() - plan.cost;
        let jobs = state.log().counted.len() - plan.jobs;
        let (growth, least) = match state.pressed() {
            true => (
                options.refit_growth_when_pressed,
                options.refit_after_when_pressed,
            ),
            false => (options.refit_growth, options.refit_after),
        };
        let news = spent >= (growth * plan.cost).max(least * plan.training)
            || (members_scores(state) - plan.scores).abs() > state.setup().epsilon
            || self.agenda.left <= options.refit_at * plan.need && jobs >= state.log().count_out();
        // A fit forecasts many arms in a large pool, so it waits for more.
        let scanned = state.forecast_arms().len();
        let worth_it = scanned <= state.setup().tuning.pace.small_pool
            || jobs >= scanned / 4
            || spent >= options.refit_growth_when_large * plan.cost;
        Some(news && worth_it)
    }

    fn looks_settled(&mut self, state: &State) -> bool {
        let likely = match (&self.opening, state.stale()) {
            (Some(_), _) => self.sweep.over() && state.log().count_out() == 0,
            (None, true) => self.agenda.left <= state.ledger().envelope,
            (None, false) => state.risk() <= state.ledger().envelope,
        };
        likely && self.finished.looks_settled(state)
    }

    fn owes_audit(&mut self, state: &State) -> bool {
        self.finished.owes_audit(state)
    }

    fn halted(&self) -> Option<StopReason> {
        self.budget
            .short
            .then_some(StopReason::Budget)
            .or(self.finished.halted())
    }
}
