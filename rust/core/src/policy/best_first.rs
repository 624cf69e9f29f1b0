//! Best-first scheduling: serve the arm with the highest U, and raise the bar on the side.
//!
//! Every started arm that waits for no result is in one place: the queue of rivals, the probes, or
//! the bench. Entries are not removed when an arm moves on; they are checked when they surface.

use std::ops::Range;

use super::probes::Probes;
use super::sweep::Sweep;
use super::{Purpose, Step, progress, step};
use crate::queue::Queue;
use crate::state::State;

/// The share of the spend for arms that look better than the leader.
const PROMISE_SHARE: f64 = 0.15;
/// The same, under a budget too small to certify with: then a good answer is all that can be had.
const PROMISE_SHARE_WHEN_PRESSED: f64 = 0.5;
/// Past this part of the budget, such arms always come first.
const CLOSING: f64 = 0.7;
/// The share of the spend beyond the sweep that buys seeds for the leader.
const LEAD_SHARE: f64 = 0.12;
/// Steps that have a share of their own are looked for once per this part of the pool.
const TURNS: usize = 4096;

#[derive(Debug, Clone)]
pub(crate) struct BestFirst {
    sweep: Sweep,
    probes: Probes,
    /// By U.
    rivals: Queue,
    /// By expected value: the arms that look better than the leader.
    hopefuls: Queue,
    /// The hopeful that was served last, and its expected value then.
    favourite: Option<(f64, u32)>,
    /// Rivals that came up and could not be served: out of seeds or of budget.
    bench: Vec<u32>,
    /// The best arm at the highest rung reached. The budget keeps enough back to finish it.
    front: Option<u32>,
    spent: [f64; 5],
    promise_share: f64,
    short_of_budget: bool,
    /// Rivals to serve before the next look at the other purposes.
    turn: usize,
    /// The leader's mean, which a hopeful must look better than.
    to_beat: f64,
}

impl BestFirst {
    pub fn new(state: &State) -> Self {
        let mut rng = fastrand::Rng::with_seed(state.setup.seed);
        let mut policy = Self {
            sweep: Sweep::new(state.arms.len(), &mut rng),
            probes: Probes::new(rng),
            rivals: Queue::with_capacity(state.arms.len() * 5 / 4),
            hopefuls: Queue::with_capacity(0),
            favourite: None,
            bench: Vec::new(),
            front: None,
            spent: [0.0; 5],
            promise_share: PROMISE_SHARE,
            short_of_budget: false,
            turn: 0,
            to_beat: f64::NEG_INFINITY,
        };
        policy.take_budget(state);
        policy
    }

    /// Fits the shares to a new budget.
    pub fn take_budget(&mut self, state: &State) {
        let pressed = state.setup.budget.is_some_and(|budget| {
            let arms = 0..state.arms.len() as u32;
            let unit_costs: f64 = arms.map(|arm| state.spend.unit_cost(arm)).sum();
            budget < 2.0 * unit_costs * state.ladder.fidelity(0)
        });
        self.promise_share = match pressed {
            true => PROMISE_SHARE_WHEN_PRESSED,
            false => PROMISE_SHARE,
        };
        self.sweep.restart();
    }

    /// Whether some step has been refused for its price since the last rebuild.
    pub fn short_of_budget(&self) -> bool {
        self.short_of_budget
    }

    #[inline]
    pub fn charge(&mut self, purpose: Purpose, price: f64) {
        self.spent[purpose as usize] += price;
    }

    /// Takes back an arm whose jobs have all returned.
    #[inline]
    pub fn take_back(&mut self, state: &State, arm: u32) {
        if !self.probes.take_back(state, arm) {
            self.enqueue(state, arm);
        }
        self.advance_front(state, arm);
    }

    /// The same for the arms of these jobs, each of which gave its arm a first score.
    pub fn take_back_firsts(&mut self, state: &State, ids: &[u32]) {
        for &id in ids {
            let arm = state.log.jobs[id as usize].arm;
            self.enqueue(state, arm);
            self.advance_front(state, arm);
        }
    }

    #[inline(always)]
    fn enqueue(&mut self, state: &State, arm: u32) {
        let upper = state.arms[arm].upper;
        self.rivals.push(upper, arm);
        if upper > self.to_beat {
            let expected = state.expected(arm);
            if expected > self.to_beat {
                self.hopefuls.push(expected, arm);
            }
        }
    }

    #[inline]
    fn advance_front(&mut self, state: &State, arm: u32) {
        let behind = |front| progress(state, front) < progress(state, arm);
        let within_reach = |arm| state.affords(to_finish(state, arm, state.arms.aim(arm)));
        if state.setup.budget.is_some()
            && self
                .front
                .is_none_or(|front| behind(front) && (within_reach(arm) || !within_reach(front)))
        {
            self.front = Some(arm);
        }
    }

    /// Puts an arm that has lost the lead back among the rivals.
    pub fn depose(&mut self, state: &State, arm: u32) {
        if state.arms[arm].idle() {
            self.enqueue(state, arm);
        }
    }

    pub fn drop_failed(&mut self, state: &mut State, arm: u32) {
        self.probes.abandon(arm);
        if self.front == Some(arm) {
            self.front = super::furthest(state);
        }
    }

    /// Queues every idle arm again, after bounds or limits have changed. Scans the pool.
    pub fn rebuild(&mut self, state: &State) {
        self.rivals.clear();
        self.hopefuls.clear();
        self.bench.clear();
        self.probes.rebuild();
        self.favourite = None;
        self.to_beat = leader_mean(state);
        if std::mem::take(&mut self.short_of_budget) && state.arms.started < state.arms.len() {
            self.sweep.restart();
        }
        for (arm, record) in state.arms.iter() {
            if record.idle() {
                self.enqueue(state, arm);
                self.advance_front(state, arm);
            }
        }
    }

    /// Whether, as far as the queues know, every arm but the leader is parked.
    pub fn looks_settled(&mut self, state: &State) -> bool {
        let parked = |arm: u32| state.leads(arm) || state.parks(state.arms[arm].upper);
        state.leader.is_some()
            && state.arms.started == state.arms.len()
            && self.probes.none()
            && state
                .log
                .out()
                .all(|id| parked(state.log.jobs[id as usize].arm))
            && self.bench.iter().all(|&arm| parked(arm))
            && self
                .top_rival(state)
                .is_none_or(|(upper, _)| state.parks(upper))
    }

    #[inline]
    fn top_rival(&mut self, state: &State) -> Option<(f64, u32)> {
        self.rivals.peek(|upper, arm| {
            let record = &state.arms[arm];
            record.idle() && record.upper == upper && !state.leads(arm)
        })
    }

    /// Up to `most` neighbouring arms whose first jobs are the next steps.
    /// Most of a large pool's jobs go out this way, unless a budget has to be asked about each.
    #[inline]
    pub fn sweep_run(&mut self, state: &State, most: usize) -> Range<u32> {
        let unchecked = state.setup.budget.is_none() && state.log.has_ids_for(state.arms.len());
        let most = if unchecked { most } else { 0 };
        self.sweep.take(most, |arm| !state.arms[arm].started())
    }

    /// The next step, whose first job fits the budget. `None` when any would be waste.
    #[inline]
    pub fn next(&mut self, state: &mut State) -> Option<Step> {
        loop {
            while let Some(arm) = self.sweep.within_block() {
                let step = Step {
                    arm,
                    rung: 0,
                    seeds: 1,
                    purpose: Purpose::Sweep,
                };
                if !state.arms[arm].started() && self.fits(state, &step) {
                    return Some(step);
                }
            }
            if self.turn == 0
                && let Some(step) = self.aside(state)
            {
                return Some(step);
            }
            if !self.sweep.begin_block() {
                break;
            }
        }
        self.turn = self.turn.checked_sub(1).unwrap_or(state.arms.len() / TURNS);
        self.narrow(state).or_else(|| self.when_idle(state))
    }

    /// Steps that go before the sweep and the rivals, each within its share.
    fn aside(&mut self, state: &mut State) -> Option<Step> {
        self.to_beat = leader_mean(state);
        self.probes.calibrate(state, self.sweep.over());
        while let Some(step) = self.probes.next(state) {
            if self.fits(state, &step) {
                return Some(step);
            }
            self.probes.abandon(step.arm);
            self.enqueue(state, step.arm);
        }
        let committed = state.spend.committed;
        let closing = |budget: f64| committed > CLOSING * budget;
        if (self.spent[Purpose::Promise as usize] < self.promise_share * committed
            || state.setup.budget.is_some_and(closing))
            && let Some(step) = self.promise(state)
        {
            return Some(step);
        }
        let beyond_sweep = committed - self.spent[Purpose::Sweep as usize];
        if self.spent[Purpose::Lead as usize] < LEAD_SHARE * beyond_sweep
            && let Some(step) = self.lead(state)
        {
            return Some(step);
        }
        let auditing = self.sweep.over() && state.leader.is_some() && !self.short_of_budget;
        auditing.then(|| self.probes.audit(state)).flatten()
    }

    /// Advances the arm with the best expected value, if that beats the leader's mean.
    fn promise(&mut self, state: &State) -> Option<Step> {
        loop {
            let (expected, arm) = self.hopefuls.peek(|expected, arm| {
                let record = &state.arms[arm];
                record.idle() && state.expected(arm) == expected && !state.parks(record.upper)
            })?;
            if expected <= self.to_beat || expected < self.hope(state) - self.doubt(state, arm) {
                return None;
            }
            self.hopefuls.pop();
            let step = match state.finish(arm) {
                Some(_) => step::narrow(state, arm, self.to_beat),
                None => Some(step::climb(state, arm, Purpose::Promise)),
            };
            if let Some(mut step) = step.filter(|step| self.fits(state, step)) {
                step.purpose = Purpose::Promise;
                if expected > self.hope(state) {
                    self.favourite = Some((expected, arm));
                }
                return Some(step);
            }
        }
    }

    /// How far an arm may look behind the favourite and still be served beside it.
    fn doubt(&self, state: &State, arm: u32) -> f64 {
        0.5 * (state.arms[arm].upper - state.expected(arm))
    }

    /// The expected value of the favourite, while its job is out.
    #[inline]
    fn hope(&self, state: &State) -> f64 {
        let out = self.favourite.filter(|&(_, arm)| state.arms[arm].busy());
        out.map_or(f64::NEG_INFINITY, |(expected, _)| expected)
    }

    /// One more seed for the leader, or its next rung if it is not finished.
    fn lead(&mut self, state: &State) -> Option<Step> {
        let arm = state.leader?.arm;
        let step = match state.finish(arm) {
            None if state.arms[arm].idle() => step::climb(state, arm, Purpose::Lead),
            None => return None,
            Some(tally) => {
                let most = state.max_seeds().min(4 * tally.n + 4);
                if state.bounds.noise.of(&tally) == 0.0 || tally.issued >= most {
                    return None;
                }
                Step {
                    arm,
                    rung: tally.rung,
                    seeds: tally.issued + 1,
                    purpose: Purpose::Lead,
                }
            }
        };
        self.fits(state, &step).then_some(step)
    }

    /// Serves the rival with the highest U, unless the jobs that are out look set to park it.
    #[inline]
    fn narrow(&mut self, state: &mut State) -> Option<Step> {
        loop {
            let (upper, arm) = self.top_rival(state)?;
            if state.parks(upper) {
                return None;
            }
            if state.log.count_out() > 0 {
                let unfitted = upper == f64::INFINITY && !self.probes.none();
                if unfitted
                    || upper <= self.to_beat + state.setup.epsilon && upper <= bar_to_come(state)
                    || upper <= self.hope(state)
                {
                    return None;
                }
            }
            if self.leader_lags(state, arm)
                && let Some(step) = self.lead(state)
            {
                return Some(step);
            }
            self.rivals.pop();
            self.rivals.upcoming().for_each(|soon| state.prefetch(soon));
            if state.stale && !state.bounds.noise.known() {
                let fresh = state.upper(arm);
                if fresh < upper {
                    state.arms.set_upper(arm, fresh);
                    self.rivals.push(fresh, arm);
                    continue;
                }
            }
            let target = self.to_beat.max(state.bar());
            match step::narrow(state, arm, target).filter(|step| self.fits(state, step)) {
                Some(step) => return Some(step),
                None => self.bench.push(arm),
            }
        }
    }

    /// Whether a seed for the leader narrows the gap more, for its cost, than one for this finished
    /// rival. A radius falls like n^−½, so a seed is worth radius/n.
    #[inline]
    fn leader_lags(&self, state: &State, rival: u32) -> bool {
        if state.arms[rival].rung() != Some(state.ladder.top()) {
            return false;
        }
        let worth = |arm: u32, radius: &crate::radius::Radius| {
            let seeds = state.arms.issued(arm, state.ladder.top()).max(1);
            radius.of(seeds) / f64::from(seeds) / state.spend.unit_cost(arm)
        };
        let bounds = &state.bounds;
        state.leader.is_some_and(|leader| {
            worth(leader.arm, &bounds.lower_radius) > worth(rival, &bounds.upper_radius)
        })
    }

    /// What is left when no rival can be served.
    fn when_idle(&mut self, state: &mut State) -> Option<Step> {
        self.turn = 0;
        if let Some(step) = self.aside(state) {
            return Some(step);
        }
        let bar = bar_to_come(state);
        let holds_gap = |&arm: &u32| state.arms[arm].upper > bar && !state.leads(arm);
        if self.bench.iter().any(holds_gap)
            && let Some(step) = self.lead(state)
        {
            return Some(step);
        }
        let arm = self.unfinished_front(state)?;
        let step = Step {
            arm,
            rung: state.ladder.top(),
            seeds: 1,
            purpose: Purpose::Promise,
        };
        let due = self.short_of_budget && state.log.count_out() == 0 && state.arms[arm].idle();
        (due && self.fits(state, &step)).then_some(step)
    }

    fn unfinished_front(&self, state: &State) -> Option<u32> {
        self.front.filter(|&arm| state.finish(arm).is_none())
    }

    /// Whether the step's first job fits the budget, with enough left to finish one arm.
    #[inline]
    fn fits(&mut self, state: &State, step: &Step) -> bool {
        let Some(budget) = state.setup.budget else {
            return state.affords(0.0);
        };
        let seed = state.arms.issued(step.arm, step.rung);
        let price = state.price(&state.job(step.arm, seed, step.rung));
        let reserve = match self.front {
            Some(front) if front != step.arm => to_finish(state, front, state.arms.aim(front)),
            _ => to_finish(state, step.arm, step.rung),
        };
        // A reserve that could never have been met is not kept.
        let kept = match self.front {
            Some(front) => state.affords(to_finish(state, front, state.arms.aim(front))),
            None => reserve + price <= budget,
        };
        let fits = state.affords(price + if kept { reserve } else { 0.0 });
        self.short_of_budget |= !fits;
        fits
    }
}

/// The price of taking one seed of an arm from `rung` to the top.
fn to_finish(state: &State, arm: u32, rung: u8) -> f64 {
    let top = state.ladder.top();
    let start = (state.setup.resume || rung == top).then_some(rung);
    state.spend.unit_cost(arm) * state.ladder.span(start, top)
}

/// The leader's mean at the top rung, or its L while it is unfinished.
fn leader_mean(state: &State) -> f64 {
    state.leader.map_or(f64::NEG_INFINITY, |leader| {
        state
            .finish(leader.arm)
            .map_or(leader.lower, |tally| tally.mean)
    })
}

/// Where the bar will be if the leader's seeds that are out leave its mean as it is.
#[inline]
fn bar_to_come(state: &State) -> f64 {
    let awaited = state.leader.and_then(|leader| state.finish(leader.arm));
    awaited
        .filter(|tally| tally.issued > tally.n)
        .map_or(state.bar(), |tally| {
            let radius = state.bounds.lower_radius.of(tally.issued);
            tally.mean - state.bounds.noise.of(&tally) * radius + state.setup.epsilon
        })
}
