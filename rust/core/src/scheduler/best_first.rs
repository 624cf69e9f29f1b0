//! Best-first scheduling: serve the arm with the highest U, and raise the bar on the side.
//!
//! Every started arm that waits for no result is in one place: the queue of rivals, the probes, or
//! set aside. Entries are not removed when an arm moves on; they are checked when they surface.

use std::ops::Range;

use super::budget::BudgetGuard;
use super::incumbent::{self, Incumbent};
use super::probes::Probes;
use super::sweep::Sweep;
use super::{Action, HOPE, PURPOSES, Purpose, Scheduler, Step, step};
use crate::base::listed::Listed;
use crate::base::queue::Queue;
use crate::certify::state::State;
use crate::certify::stop::StopReason;

/// Where `next` goes on, after it has asked for something other than a step.
#[derive(Debug, Clone, Copy)]
enum Resume {
    Rivals,
    Bench(usize),
}

#[derive(Debug, Clone)]
pub(crate) struct BestFirst {
    sweep: Sweep,
    probes: Probes,
    /// By U.
    rivals: Queue,
    /// By expected value: the arms that look better than the leader.
    hopefuls: Queue,
    /// Whether another scheduler serves the arms below the top rung.
    finished_only: bool,
    incumbent: Incumbent,
    /// The hopeful that was served last, and its expected value then.
    favourite: Option<(f64, u32)>,
    /// Rivals that came up and could not be served: out of seeds or of budget.
    bench: Vec<u32>,
    /// Rivals that the seeds out look set to park, and the jobs counted when that was so. Holding them
    /// back saves about 5% on a front.
    deferred: (Vec<u32>, usize),
    budget: BudgetGuard,
    spent: [f64; PURPOSES],
    resume: Option<Resume>,
    /// Rivals to serve before the next look at the other purposes.
    turn: usize,
}

impl BestFirst {
    pub fn new(state: &State) -> Self {
        Self::serving(state, false)
    }

    /// One that buys seeds at the top rung, and runs the audit.
    pub fn for_finished_arms(state: &State) -> Self {
        Self::serving(state, true)
    }

    /// Whether it is taking this arm to the top.
    #[inline]
    pub fn probes(&self, arm: u32) -> bool {
        self.probes.holds(arm)
    }

    /// Counts the price of an arm that goes along with an audited one.
    pub fn count_as_audit(&mut self, price: f64) {
        self.probes.audit_spend += price;
    }

    fn serving(state: &State, finished_only: bool) -> Self {
        let mut rng = fastrand::Rng::with_seed(state.setup().seed);
        let mut scheduler = Self {
            sweep: if finished_only {
                Sweep::empty()
            } else {
                Sweep::new(state, &mut rng, false)
            },
            probes: Probes::new(rng, finished_only),
            rivals: Queue::with_capacity(if finished_only {
                0
            } else {
                state.arms().len() * 5 / 4
            }),
            hopefuls: Queue::with_capacity(0),
            finished_only,
            incumbent: Incumbent::new(state),
            favourite: None,
            bench: Vec::new(),
            deferred: (Vec::new(), 0),
            budget: BudgetGuard::default(),
            spent: [0.0; PURPOSES],
            resume: None,
            turn: 0,
        };
        scheduler.take_limits(state);
        scheduler
    }

    #[inline(always)]
    fn enqueue(&mut self, state: &State, arm: u32) {
        let upper = state.arms()[arm].upper;
        if self.finished_only && state.arms()[arm].rung() != Some(state.ladder().top())
            || !state.standings().one_guard() && state.parks(arm)
        {
            return;
        }
        self.rivals.push(upper, arm);

        let mean = self.incumbent.mean_for(state, arm);
        if upper > mean {
            let expected = state.expected(arm, HOPE);
            if expected > mean {
                self.hopefuls.push(expected, arm);
            }
        }
    }

    /// A parked arm is let go, unless it shows that all below it are parked too.
    #[inline(always)]
    fn top_rival(&mut self, state: &State) -> Option<(f64, u32)> {
        loop {
            let (upper, arm) = self.rivals.peek(|upper, arm| {
                let record = &state.arms()[arm];
                record.idle() && record.upper == upper && !state.leads(arm) && !state.cleared(arm)
            })?;
            if state.standings().speaks_for_the_rest(arm) || !state.parks(arm) {
                return Some((upper, arm));
            }
            self.pop_rival(state);
        }
    }

    /// The arms with jobs out, and the rivals that are set aside.
    #[inline]
    fn outside_queue(&self, state: &State) -> impl Iterator<Item = u32> {
        let out = state
            .log()
            .out()
            .map(|id| state.log().jobs[id as usize].arm);
        out.chain(self.bench.iter().chain(&self.deferred.0).copied())
    }

    #[inline(always)]
    fn pop_rival(&mut self, state: &State) {
        self.rivals.pop();
        for soon in self.rivals.upcoming() {
            state.touch(soon);
        }
    }

    /// The next arm of the sweep, with a look at the other purposes between its blocks.
    #[inline]
    fn sweep_or_aside(&mut self, state: &State) -> Option<Step> {
        loop {
            while let Some(arm) = self.sweep.within_block() {
                let step = Step::new(arm, 0, 1, Purpose::Sweep);
                if !state.arms()[arm].started() && self.budget.fits(state, &step) {
                    return Some(step);
                }
            }
            if self.turn == 0
                && let Some(step) = self.aside(state)
            {
                return Some(step);
            }
            if !self.sweep.begin_block() {
                return None;
            }
        }
    }

    /// Steps that go before the sweep and the rivals, each within its share.
    fn aside(&mut self, state: &State) -> Option<Step> {
        self.incumbent.update(state);
        if !self.finished_only {
            self.probes.calibrate(state, self.sweep.over());
        }
        while let Some(step) = self.probes.next(state) {
            if self.budget.fits(state, &step) {
                return Some(step);
            }
            self.probes.abandon(step.arm);
            self.enqueue(state, step.arm);
        }
        let committed = state.spend().committed;
        let closing = |budget: f64| committed > state.setup().tuning.best_first.closing * budget;
        if (self.spent[Purpose::Exploit as usize]
            < state.setup().tuning.best_first.exploit_share * committed
            || state.budget().is_some_and(closing))
            && let Some(step) = self.exploit(state)
        {
            return Some(step);
        }
        let beyond_sweep = committed - self.spent[Purpose::Sweep as usize];
        if self.spent[Purpose::Lead as usize] < state.setup().tuning.seeds.lead_share * beyond_sweep
            && self.face_top_rival(state)
            && let Some(step) = self.lead(state, self.incumbent.safe_to_repeat(state))
        {
            return Some(step);
        }
        let auditing = state.leader().is_some() && !self.budget.short;
        auditing.then(|| self.probes.audit(state)).flatten()
    }

    /// Returns whether seeds for the incumbent could help against that rival.
    fn face_top_rival(&mut self, state: &State) -> bool {
        if state.standings().one_guard() {
            return true;
        }
        self.sweep.over()
            && self.top_rival(state).is_some_and(|(upper, arm)| {
                self.incumbent.face(state, arm);
                upper <= self.incumbent.mean + state.setup().epsilon
            })
    }

    /// Advances the arm with the best expected value, if that beats the incumbent's mean.
    fn exploit(&mut self, state: &State) -> Option<Step> {
        loop {
            let (expected, arm) = self.hopefuls.peek(|expected, arm| {
                let record = &state.arms()[arm];
                record.idle() && state.expected(arm, HOPE) == expected
            })?;
            self.incumbent.face(state, arm);
            let outclassed =
                expected <= self.incumbent.mean && !state.standings().speaks_for_the_rest(arm);
            if outclassed || state.parks(arm) {
                self.hopefuls.pop();
                for soon in self.hopefuls.upcoming() {
                    state.touch(soon);
                }
                continue;
            }
            if expected <= self.incumbent.mean
                || expected < self.hope(state) - self.doubt(state, arm)
            {
                return None;
            }
            self.hopefuls.pop();
            let step = match state.finish(arm) {
                Some(_) => step::reduce_risk(state, arm, self.incumbent.mean),
                None => {
                    step::measure(state, arm).or(Some(step::climb(state, arm, Purpose::Exploit)))
                }
            };
            if let Some(mut step) = step.filter(|step| self.budget.fits(state, step)) {
                step.purpose = Purpose::Exploit;
                if expected > self.hope(state) && state.standings().one_guard() {
                    self.favourite = Some((expected, arm));
                }
                return Some(step);
            }
        }
    }

    /// How far an arm may look behind the favourite and still be served beside it. With none, a large
    /// pool is longer without a finished arm.
    fn doubt(&self, state: &State, arm: u32) -> f64 {
        0.5 * (state.arms()[arm].upper - state.expected(arm, HOPE))
    }

    /// The expected value of the favourite, while its job is out. Arms below it wait: with many workers,
    /// serving them too spends a third more, and is no faster.
    #[inline]
    fn hope(&self, state: &State) -> f64 {
        let out = self
            .favourite
            .filter(|&(_, arm)| state.arms()[arm].busy() && state.finish(arm).is_none());
        out.map_or(f64::NEG_INFINITY, |(expected, _)| expected)
    }

    /// The step, if there is one and the budget allows it.
    #[inline]
    fn paid(&mut self, state: &State, step: Option<Step>) -> Option<Step> {
        step.filter(|step| self.budget.fits(state, step))
    }

    fn lead(&mut self, state: &State, arm: Option<u32>) -> Option<Step> {
        self.paid(state, incumbent::one_more(state, arm?, Purpose::Lead))
    }

    /// Serves the rival with the highest U, unless the jobs that are out look set to park it.
    #[inline]
    fn reduce_risk(&mut self, state: &State) -> Option<Action> {
        if self.deferred.1 != state.log().counted.len() {
            self.deferred.1 = state.log().counted.len();
            for arm in self.deferred.0.drain(..) {
                self.rivals.push(state.arms()[arm].upper, arm);
            }
        }
        loop {
            let (upper, arm) = self.top_rival(state)?;
            if state.pair_is_due(arm) {
                self.resume = Some(Resume::Rivals);
                return Some(Action::Pair(arm));
            }
            if state.standings().speaks_for_the_rest(arm) && state.parks(arm) {
                return None;
            }
            self.incumbent.face(state, arm);
            if state.log().count_out() > 0 {
                let unfitted = upper == f64::INFINITY && !self.probes.none();
                if unfitted || upper <= self.hope(state) {
                    return None;
                }
                if state.standings().speaks_for_the_rest(arm) {
                    if self.incumbent.will_park(state, upper) {
                        return None;
                    }
                } else if upper <= self.incumbent.bar_to_come(state) {
                    // Lower rivals have other guards, and need not wait.
                    if self.deferred.0.len() >= state.setup().tuning.seeds.most_out {
                        return None;
                    }
                    self.pop_rival(state);
                    self.deferred.0.push(arm);
                    continue;
                }
            }
            if let Some(step) = self.paid(state, incumbent::before_rival(state, arm)) {
                return Some(Action::Run(step));
            }
            self.pop_rival(state);
            if state.stale() && !state.bounds().noise().known() {
                let fresh = state.upper(arm);
                if fresh < upper {
                    self.rivals.push(fresh, arm);
                    self.resume = Some(Resume::Rivals);
                    return Some(Action::BoundAgain(arm));
                }
            }
            let impatient = !state.standings().speaks_for_the_rest(arm)
                && state
                    .arms()
                    .highest(arm)
                    .is_some_and(|tally| tally.n > state.setup().tuning.seeds.patience);
            let target = match impatient {
                true => self.incumbent.bar_to_come(state),
                false => self.incumbent.mean.max(state.bar(arm)),
            };
            match step::reduce_risk(state, arm, target).filter(|step| self.budget.fits(state, step))
            {
                Some(step) => return Some(Action::Run(step)),
                None => self.bench.push(arm),
            }
        }
    }

    /// What is left when no rival can be served.
    fn when_idle(&mut self, state: &State) -> Option<Action> {
        self.turn = 0;
        let aside = self.aside(state).map(Action::Run);
        aside.or_else(|| self.serve_bench(state, 0))
    }

    /// Buys seeds for the guards of the rivals on the bench, from this place on.
    fn serve_bench(&mut self, state: &State, from: usize) -> Option<Action> {
        for at in from..self.bench.len() {
            let arm = self.bench[at];
            if state.pair_is_due(arm) {
                self.resume = Some(Resume::Bench(at));
                return Some(Action::Pair(arm));
            }
            self.incumbent.face(state, arm);
            if state.arms()[arm].upper > self.incumbent.bar_to_come(state)
                && !state.leads(arm)
                && !state.cleared(arm)
                && !step::floored(state, arm, self.incumbent.mean)
            {
                let guard = state.guard(arm).map(|guard| guard.arm);
                let step = self
                    .lead(state, self.incumbent.arm)
                    .or_else(|| self.lead(state, guard));
                if step.is_some() {
                    return step.map(Action::Run);
                } else if state.standings().one_guard() || self.budget.short {
                    break;
                }
            }
        }
        self.fill(state).map(Action::Run)
    }

    /// Work for a worker that would be idle.
    fn fill(&mut self, state: &State) -> Option<Step> {
        let waiting = self.top_rival(state).map(|(upper, _)| upper);
        if waiting == Some(f64::INFINITY) && !self.probes.none() {
            return None;
        }
        let spare = self.spent[Purpose::Spare as usize]
            < state.setup().tuning.seeds.spare_share * state.spend().committed;
        let ahead = spare.then(|| self.incumbent.speculate(state, waiting));
        self.paid(state, ahead.flatten())
            .or_else(|| self.paid(state, self.budget.last_step(state)))
    }
}

impl Scheduler for BestFirst {
    fn take_limits(&mut self, state: &State) {
        if !self.finished_only {
            self.sweep = Sweep::new(
                state,
                &mut fastrand::Rng::with_seed(state.setup().seed),
                false,
            );
        }
    }

    fn halted(&self) -> Option<StopReason> {
        self.budget.short.then_some(StopReason::Budget)
    }

    fn charge(&mut self, purpose: Purpose, price: f64) {
        self.spent[purpose as usize] += price;
    }

    #[inline(always)]
    fn take_back(&mut self, state: &State, arm: u32) {
        if !self.probes.take_back(state, arm) {
            self.enqueue(state, arm);
        }
        self.budget.note(state, arm);
    }

    fn note_finished(&mut self, state: &State, arm: u32) {
        self.incumbent.note_score(state, arm);
    }

    fn take_back_leader(&mut self, state: &State, arm: u32) {
        if state.arms()[arm].idle() {
            self.enqueue(state, arm);
        }
    }

    fn drop_failed(&mut self, state: &State, arm: u32) {
        self.probes.abandon(arm);
        self.incumbent.note_failed(state, arm);
        self.budget.drop_failed(state, arm);
    }

    fn rebuild(&mut self, state: &State) {
        self.rivals.clear();
        self.hopefuls.clear();
        self.bench.clear();
        self.deferred.0.clear();
        self.probes.rebuild();
        self.favourite = None;

        self.incumbent.rebuild(state);
        if std::mem::take(&mut self.budget.short) && state.arms().started < state.arms().len() {
            self.sweep.restart();
        }
        let finished = self.finished_only.then(|| state.arms().finished());
        for arm in finished.map_or(state.arms().entrants(), |arms| Listed::new(Some(arms), 0)) {
            if state.arms()[arm].idle() {
                self.enqueue(state, arm);
                self.budget.note(state, arm);
            }
        }
    }

    fn looks_settled(&mut self, state: &State) -> bool {
        let parked = |arm: u32| state.leads(arm) || state.parks(arm);
        state.leader().is_some()
            && (self.finished_only || state.arms().started == state.arms().len())
            && self.probes.none()
            && self.outside_queue(state).all(parked)
            && self
                .top_rival(state)
                .is_none_or(|(_, arm)| state.parks(arm))
    }

    fn owes_audit(&mut self, state: &State) -> bool {
        !self.budget.short && self.probes.due(state).is_some()
    }

    /// Most of a large pool's jobs go out this way.
    fn sweep_run(&mut self, state: &State, most: usize) -> Range<u32> {
        let most = if state.log().has_ids_for(state.arms().len()) {
            most
        } else {
            0
        };
        let mut fits = self.budget.first_jobs(state);
        self.sweep
            .take(most, |arm| !state.arms()[arm].started() && fits(arm))
    }

    fn next(&mut self, state: &State) -> Option<Action> {
        match self.resume.take() {
            Some(Resume::Bench(at)) => return self.serve_bench(state, at),
            Some(Resume::Rivals) => {}
            None => {
                if let Some(step) = self.sweep_or_aside(state) {
                    return Some(Action::Run(step));
                }
                let turns = state.arms().len() / state.setup().tuning.best_first.turns;
                self.turn = self.turn.checked_sub(1).unwrap_or(turns);
            }
        }
        self.reduce_risk(state).or_else(|| self.when_idle(state))
    }
}
