//! Scheduling by a forecast of every arm. After a few random arms, most of the spend goes where it buys
//! most risk, some to the arms that may raise the bar, and some at random, to test the forecast.
//!
//! Finished arms, their seeds and the audit are left to [`BestFirst`].

use super::agenda::{Agenda, free};
use super::best_first::BestFirst;
use super::budget::BudgetGuard;
use super::planner::Planner;
use super::sweep::Sweep;
use super::{Action, PURPOSES, Purpose, Scheduler, Step, incumbent, remaining, stacking, step};
use crate::base::listed::Listed;
use crate::certify::state::State;
use crate::certify::stop::StopReason;
use crate::store::log::Job;

/// The search as it stood at the last fit.
#[derive(Debug, Clone, Copy, Default)]
struct Plan {
    cost: f64,
    jobs: usize,
    /// Of the arms that it forecast, and of those that it did not.
    need: f64,
    passed_over: f64,
    /// The sum of the members' scores.
    scores: f64,
    /// The highest rung with a score, and the number of members.
    reached: (Option<usize>, usize),
    /// The cost of a full training.
    training: f64,
}

#[derive(Debug, Clone)]
pub(crate) struct Guided {
    /// Whether there is no forecast yet.
    opening: bool,
    /// While checkpoints seldom last: the arms that came back lately, and may still have theirs.
    paused: Vec<u32>,
    agenda: Agenda,
    /// Made once the surrogate is of use.
    planner: Option<Planner>,
    /// The arm of its last step.
    improving: Option<u32>,
    sweep: Sweep,
    finished: BestFirst,
    budget: BudgetGuard,
    /// Whether the step in hand is one of `finished`, and what those have cost.
    delegated: (bool, f64),
    /// `finished` had no step with this many jobs counted, and can wait until this many are issued.
    rests: (usize, usize),
    spent: [f64; PURPOSES],
    /// That of the last job, and whether any arm has gone along with one.
    purpose: Purpose,
    stacks: bool,
    plan: Plan,
    /// Needy arms to serve before the next look at the other purposes.
    turn: usize,
}

/// Whether a fit forecasts so few arms that it is cheap.
fn few_forecasts(state: &State) -> bool {
    state.forecast().arms.len() <= state.setup().tuning.pace.small_pool
}

fn members_scores(state: &State) -> f64 {
    state
        .standings()
        .members()
        .iter()
        .map(|member| state.arms()[member.arm].score)
        .sum()
}

fn reached(state: &State) -> (Option<usize>, usize) {
    let rung = state.arms().at_rung().iter().rposition(|&count| count > 0);
    (rung, state.standings().members().len())
}

impl Guided {
    pub fn new(state: &State) -> Self {
        let mut rng = fastrand::Rng::with_seed(state.setup().seed);
        let mut scheduler = Self {
            opening: true,
            paused: Vec::new(),
            agenda: Agenda::new(state),
            planner: None,
            improving: None,
            sweep: Sweep::new(state, &mut rng, true),
            finished: BestFirst::for_finished_arms(state),
            budget: BudgetGuard::default(),
            delegated: (false, 0.0),
            rests: (0, 0),
            spent: [0.0; PURPOSES],
            purpose: Purpose::Sweep,
            stacks: false,
            plan: Plan::default(),
            turn: 0,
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
            let arm = self.new_arm(state, |_| true)?;
            let step = match state.plans() {
                true => step::toward_the_top(state, arm, Purpose::Sweep),
                false => Step::new(arm, 0, 1, Purpose::Sweep),
            };
            if self.budget.fits(state, &step) {
                return Some(step);
            }
        }
    }

    /// The arm's next step, if the budget allows it.
    fn serve(&mut self, state: &State, mut arm: u32, purpose: Purpose) -> Option<Step> {
        if state.setup().prior.is_some()
            && !state.arms()[arm].started()
            && purpose == Purpose::ReduceRisk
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
        let step = step::measure(state, arm).unwrap_or_else(|| step::leap(state, arm, purpose));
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
            if state.budget().is_some() && !state.affords(step::to_the_top(state, arm)) {
                // The budget cannot finish it. `close` may still find a step of it worth while.
                self.budget.short = true;
            } else if let Some(step) = self.serve(state, arm, purpose) {
                return Some(step);
            }
        }
    }

    /// A refit is due when no more needs than these wait.
    #[inline]
    fn refit_at(&self, state: &State) -> f64 {
        let (plan, options) = (&self.plan, &state.setup().tuning.guided);
        let early = plan.passed_over > 0.0
            && (state.log().jobs.len() as f64)
                < (1.0 + options.least_job_growth) * plan.jobs as f64
            && state.spend().committed < (1.0 + options.least_spend_growth) * plan.cost
            && self.agenda.left + plan.passed_over > state.allowed_odds()
            && !state.low_budget();
        plan.need
            * if early {
                options.refit_early_at
            } else {
                options.refit_at
            }
    }

    /// The needs that may be left waiting until the next fit.
    #[inline]
    fn risk_allowance(&self, state: &State) -> f64 {
        let options = &state.setup().tuning.guided;
        let half = self.refit_at(state);
        let aim = options.risk_allowance * state.allowed_odds();
        let least = match state.setup().noisy() {
            _ if !few_forecasts(state) => state.allowed_odds(),
            true => aim,
            false => options.least_risk * state.allowed_odds(),
        };
        let far = state.low_budget() && state.forecast().odds > state.allowed_odds();
        match self.plan.passed_over > 0.0 || far && self.plan.need <= least {
            true => half,
            false if self.plan.need <= least => least,
            false => half.min(aim),
        }
    }

    /// Many workers would take every arm a step further, where half of the odds may settle the rest.
    fn enough_out(&self, state: &State) -> bool {
        let options = &state.setup().tuning.guided;
        self.agenda.left <= options.refit_at * self.plan.need
            && state.log().count_out() >= options.least_out
            && few_forecasts(state)
    }

    /// The planner, if the next step is its to choose: always under a low budget, and otherwise for a share
    /// of the spend, or while it stays with a loop.
    fn planner_in_turn(&self, state: &State) -> Option<&Planner> {
        let planner = self.planner.as_ref().filter(|_| !self.opening)?;
        let (share, spend) = (self.agenda.policy.exploit, self.spent.iter().sum::<f64>());
        let owed = self.spent[Purpose::Improve as usize] < f64::from(share) * spend
            && self.paused.iter().all(|&arm| Some(arm) == self.improving);
        let stays = || {
            self.agenda.volatile
                && self
                    .improving
                    .is_some_and(|arm| state.resumes(arm) && planner.best(state) == Some(arm))
        };
        let sure = state.forecast().odds <= state.allowed_odds();
        (state.plans() || !sure && (owed || stays())).then_some(planner)
    }

    fn improve(&mut self, state: &State) -> Option<Step> {
        let sure = state.forecast().odds <= state.allowed_odds();
        let planner = self.planner_in_turn(state)?;
        if sure && !(state.spends_budget() && planner.hopes(state)) {
            return None;
        }
        let Some(arm) = planner.best(state) else {
            self.budget.short |= state.budget().is_some();
            return None;
        };
        self.agenda.note_sent(state, arm);
        self.improving = Some(arm);
        Some(step::toward_the_top(state, arm, Purpose::Improve))
    }

    /// A step of an unfinished arm, while the needs of those that wait are more than is allowed.
    fn advance(&mut self, state: &State) -> Option<Step> {
        let settled = state.log().count_out() == 0 && state.forecast().odds <= state.allowed_odds();
        if self.agenda.left <= self.risk_allowance(state)
            || settled && !state.stale()
            || self.enough_out(state)
        {
            return None;
        }
        // Shares are of its own steps: runs that were observed are no debt to them.
        let (policy, spend) = (self.agenda.policy, self.spent.iter().sum::<f64>());
        let owed =
            |share: f32, purpose: Purpose| self.spent[purpose as usize] < f64::from(share) * spend;
        let closing = state
            .trainings_left()
            .is_some_and(|left| left < policy.closing.into())
            || state.leader().is_none()
                && state
                    .share_left()
                    .is_some_and(|left| left < state.setup().tuning.guided.finish_by);
        // Stacks take the hopeful arms along, and some at random, so those need no steps of their own.
        let stacked = self.stacks && state.leader().is_some() && !state.low_budget();
        let explore = !closing && !self.stacks && owed(policy.explore, Purpose::Explore);
        let exploit =
            closing || self.planner.is_none() && !stacked && owed(policy.exploit, Purpose::Exploit);
        self.stay(state)
            .or_else(|| explore.then(|| self.first_of(state, Purpose::Explore, Agenda::drawn))?)
            .or_else(|| {
                exploit.then(|| self.first_of(state, Purpose::Exploit, Agenda::most_promising))?
            })
            .or_else(|| {
                self.turn = state.log().jobs.len() / state.setup().tuning.guided.turns;
                self.first_of(state, Purpose::ReduceRisk, Agenda::neediest)
            })
    }

    /// The next step of a paused arm, if it is worth taking before the arm must start again.
    fn stay(&mut self, state: &State) -> Option<Step> {
        while let Some(arm) = self.paused.pop() {
            if free(state, arm) && state.resumes(arm) && state.affords(step::to_the_top(state, arm))
            {
                let purpose = match self.agenda.stays(state, arm) {
                    [_, true] => Purpose::Exploit,
                    [true, _] => Purpose::ReduceRisk,
                    _ => continue,
                };
                if let Some(step) = self.serve(state, arm, purpose) {
                    return Some(step);
                }
            }
        }
        None
    }

    /// With nothing else to do or to wait for: whatever still stands between here and a certificate.
    fn close(&mut self, state: &State) -> Option<Step> {
        if state.log().count_out() > 0
            || state.stale()
            || state.forecast().odds <= state.allowed_odds()
        {
            return None;
        }
        let reachable = state.forecast().arms.iter().copied();
        let mut open: Vec<u32> = reachable
            .filter(|&arm| free(state, arm) && !state.parks(arm) && !state.leads(arm))
            .collect();
        let need = |arm: &u32| state.predictions()[*arm as usize].need;
        open.sort_by(|a, b| need(b).total_cmp(&need(a)));
        open.into_iter().find_map(|arm| {
            // The bar may be low only because the guard has few seeds. No seeds raise one that the
            // question sets below the guard's score, so the test is of its own L.
            let guard = state.guard(arm).map(|guard| guard.arm);
            let lags = guard.filter(|&guard| {
                state.lower(guard) + state.setup().epsilon < state.arms()[guard].score
            });
            let more = lags.and_then(|guard| incumbent::one_more(state, guard, Purpose::Lead));
            let more = more.map(|step| Step {
                seeds: (step.seeds * 5 / 4).min(state.max_seeds()).max(step.seeds),
                ..step
            });
            more.filter(|step| self.budget.fits(state, step))
                .or_else(|| self.serve(state, arm, Purpose::ReduceRisk))
        })
    }

    fn last_step(&mut self, state: &State) -> Option<Step> {
        self.budget
            .last_step(state)
            .filter(|step| self.budget.fits(state, step))
            .or_else(|| step::in_hope_of_finishing(state))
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
        if self.opening {
            let step = self.start(state).or_else(|| self.last_step(state));
            return (step.map(Action::Run))
                .or_else(|| (state.log().count_out() == 0).then(|| self.delegate(state))?);
        }
        // In a large pool, the shares are looked at only now and then.
        if let Some(turn) = self.turn.checked_sub(1)
            && self.agenda.left > self.risk_allowance(state)
            && self.paused.is_empty()
            && self.planner.is_none()
            && !self.enough_out(state)
        {
            self.turn = turn;
            if let Some(step) = self.first_of(state, Purpose::ReduceRisk, Agenda::neediest) {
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
        if let Some(step) = self.improve(state) {
            return Some(Action::Run(step));
        }
        self.improving = None;
        (self.advance(state).map(Action::Run))
            .or_else(|| self.delegate(state))
            .or_else(|| {
                self.close(state)
                    .or_else(|| self.last_step(state))
                    .map(Action::Run)
            })
    }

    fn take_along(&mut self, state: &State, lead: &Job, arm: u32) -> Option<Step> {
        let step = Step::new(arm, lead.rung, 1, self.purpose);
        let open =
            !self.opening && stacking::can_join(state, lead, arm) && !self.finished.probes(arm);
        // A refusal is no sign that the budget is short for the steps that matter.
        (open && self.budget.clone().fits(state, &step)).then(|| {
            self.agenda.note_sent(state, arm);
            self.stacks = true;
            if matches!(step.purpose, Purpose::Audit | Purpose::Probe) {
                self.finished
                    .count_as_audit(state.price(&state.job(arm, 0, step.rung)));
            }
            step
        })
    }

    fn charge(&mut self, purpose: Purpose, price: f64) {
        self.purpose = purpose;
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
        if !self.opening && free(state, arm) && !self.finished.probes(arm) {
            self.agenda.add(state, arm);
            self.paused.extend(self.agenda.volatile.then_some(arm));
        }
    }

    fn take_growth(&mut self, state: &State) {
        self.planner.iter_mut().for_each(|own| own.grow(state));
        // A space's own points are the planner's to open.
        if self.opening || self.planner.is_none() {
            self.take_limits(state);
        }
    }

    fn update(&mut self, state: &State) {
        if state.can_plan() && !self.opening {
            self.planner
                .get_or_insert_with(|| Planner::new(state))
                .update(state);
        } else {
            self.planner = None;
        }
    }

    fn proposal(&self, state: &State, in_hand: Option<Step>) -> Option<Vec<f64>> {
        let planner = match in_hand {
            Some(step) => self
                .planner
                .as_ref()
                .filter(|_| step.purpose == Purpose::Improve),
            None => self.planner_in_turn(state),
        };
        planner?.proposal(state)
    }

    fn take_new(&mut self, state: &State, arm: u32) {
        self.agenda.add(state, arm);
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
    }

    fn take_limits(&mut self, state: &State) {
        self.sweep = Sweep::new(
            state,
            &mut fastrand::Rng::with_seed(state.setup().seed),
            true,
        );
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
        self.opening = state.predictions().is_empty();
        if !self.opening {
            self.agenda.rebuild(state);
        }
        let finished = state.arms().finished();
        let all = (!finished.is_empty()).then(|| Listed::new(Some(finished), 0));
        if state.budget().is_some() {
            let idle = all
                .unwrap_or(state.arms().entrants())
                .filter(|&arm| state.arms()[arm].idle());
            idle.for_each(|arm| self.budget.note(state, arm));
        }
        self.plan = Plan {
            cost: state.spend().counted(),
            jobs: state.log().counted.len(),
            need: self.agenda.left,
            passed_over: state.forecast().passed_over,
            scores: members_scores(state),
            reached: reached(state),
            training: state.training(),
        };
    }

    fn wants_refresh(&self, state: &State) -> Option<bool> {
        let (plan, options) = (&self.plan, &state.setup().tuning.guided);
        if self.opening {
            return Some(true);
        }
        let spent = state.spend().counted() - plan.cost;
        if state.plans() {
            // The forecast then only says when to stop.
            return Some(spent >= (options.refit_growth_when_large * plan.cost).max(plan.training));
        }
        let jobs = state.log().counted.len() - plan.jobs;
        let news = spent
            >= (options.refit_growth * plan.cost).max(options.refit_after * plan.training)
            || reached(state) != plan.reached
            || (members_scores(state) - plan.scores).abs() > state.setup().epsilon
            || self.agenda.left <= self.refit_at(state) && jobs >= state.log().count_out();
        // A fit forecasts many arms in a large pool, so it waits for more.
        let scanned = state.forecast().arms.len();
        let worth_it = plan.passed_over == 0.0 && few_forecasts(state)
            || state.low_budget() && spent >= plan.training / 2.0
            || jobs as f64 >= options.jobs_per_forecast * scanned as f64
            || spent >= options.refit_growth_when_large * plan.cost;
        Some(news && worth_it)
    }

    fn looks_settled(&mut self, state: &State) -> bool {
        let likely = match (self.opening, state.stale()) {
            (true, _) => self.sweep.over() && state.log().count_out() == 0,
            (false, true) => self.agenda.left + self.plan.passed_over <= state.allowed_odds(),
            (false, false) => state.forecast().odds <= state.allowed_odds(),
        };
        let hopes =
            || state.spends_budget() && self.planner.as_ref().is_some_and(|own| own.hopes(state));
        likely && !hopes() && self.finished.looks_settled(state)
    }

    fn remaining(&self, state: &State) -> Option<f64> {
        let finished = state.arms().finished();
        let seeds = remaining::by_bounds(state, Listed::new(Some(finished), 0))?;
        (!state.predictions().is_empty()).then(|| seeds + remaining::by_chances(state))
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
