//! Arms that are finished whatever their bounds say: to fit the envelope, or to audit it.

use std::collections::{BTreeSet, VecDeque};

use super::{Purpose, Step, step};
use crate::certify::state::State;

#[derive(Debug, Clone)]
pub(super) struct Probes {
    /// Every arm that was ever a probe.
    chosen: BTreeSet<u32>,
    climbing: BTreeSet<u32>,
    ready: VecDeque<u32>,
    /// The next arm to audit. It is kept until it is affordable, or cheap arms would be favoured.
    drawn: Option<u32>,
    pub audit_spend: f64,
    /// The number of jobs counted before the pool is searched for probes again.
    next_search: usize,
    rng: fastrand::Rng,
    /// Whether it audits a forecast, which parks untried arms too, and learns little from a rung that is
    /// paid for twice.
    of_forecast: bool,
}

impl Probes {
    pub fn new(rng: fastrand::Rng, of_forecast: bool) -> Self {
        Self {
            chosen: BTreeSet::new(),
            climbing: BTreeSet::new(),
            ready: VecDeque::new(),
            drawn: None,
            audit_spend: 0.0,
            next_search: 1,
            rng,
            of_forecast,
        }
    }

    pub fn none(&self) -> bool {
        self.climbing.is_empty()
    }

    pub fn holds(&self, arm: u32) -> bool {
        self.climbing.contains(&arm)
    }

    /// Takes back an idle arm. Returns whether it is a probe that is still climbing.
    #[inline]
    pub fn take_back(&mut self, state: &State, arm: u32) -> bool {
        if self.none() || !self.climbing.contains(&arm) {
            return false;
        }
        let seeds = state.probes_wanted().1.min(state.max_seeds());
        if state.finish(arm).is_some_and(|tally| tally.n >= seeds) {
            self.climbing.remove(&arm);
            return false;
        }
        self.ready.push_back(arm);
        true
    }

    /// Looks at every probe again, in case a step of one was dropped.
    pub fn rebuild(&mut self) {
        let dropped = self.climbing.iter().filter(|arm| !self.ready.contains(arm));
        self.ready.extend(dropped.copied().collect::<Vec<_>>());
    }

    pub fn abandon(&mut self, arm: u32) {
        self.climbing.remove(&arm);
    }

    /// The next rung of a probe.
    pub fn next(&mut self, state: &State) -> Option<Step> {
        let free = |arm: u32| !state.arms()[arm].busy() && !state.arms()[arm].failed();
        let waiting = |arm: &u32| free(*arm) && self.climbing.contains(arm);
        let arm = std::iter::from_fn(|| self.ready.pop_front()).find(waiting)?;
        let seeds = state.probes_wanted().1.min(state.max_seeds());
        Some(match state.arms().highest(arm) {
            Some(tally) if tally.n < seeds => Step::new(arm, tally.rung, seeds, Purpose::Probe),
            // The audit asks only how the arm ends.
            _ if self.of_forecast && !state.resumes(arm) && state.finish(arm).is_none() => {
                Step::new(arm, state.ladder().top(), seeds, Purpose::Probe)
            }
            _ => {
                let step = step::climb(state, arm, Purpose::Probe);
                Step {
                    seeds: step.seeds.max(seeds),
                    ..step
                }
            }
        })
    }

    /// Starts the probes that the envelope needs for its first fit.
    pub fn calibrate(&mut self, state: &State, swept: bool) {
        let (wanted, counted) = (state.probes_wanted().0, state.log().counted.len());
        let quiet = swept && state.log().count_out() == 0 || state.log().jobs.is_empty();
        if wanted <= self.climbing.len() || counted < self.next_search && !quiet {
            return;
        }
        self.next_search = counted + 1 + state.arms().len() / 16;
        let count = wanted - self.climbing.len();
        if let Some(bound) = state.bounds().envelope().bound() {
            let arms = bound.probes(count, &self.chosen, &state.evidence());
            arms.into_iter().for_each(|arm| self.start(arm));
        }
    }

    fn start(&mut self, arm: u32) {
        self.chosen.insert(arm);
        self.climbing.insert(arm);
        self.ready.push_back(arm);
    }

    /// A parked arm drawn at random, and the price of finishing it, if the audit's share covers that.
    pub fn due(&mut self, state: &State) -> Option<(u32, f64)> {
        let (top, options) = (state.ladder().top(), &state.setup().tuning.best_first);
        let forecasts = self.of_forecast;
        let parked = |arm: &u32| {
            let record = &state.arms()[*arm];
            let waits = record.idle() || !record.started() && forecasts;
            let open = waits && !self.chosen.contains(arm) && record.rung() < Some(top);
            open && state.parks(*arm)
        };
        let field = state.evidence().field();
        let draw = |_| {
            field.at(match state.shortlist().arms() {
                Some(arms) => self.rng.usize(..arms.len()),
                None => self.rng.u32(..field.len() as u32) as usize,
            })
        };
        self.drawn = self.drawn.filter(parked).or_else(|| {
            let mut drawn = (0..options.audit_draws).map(draw).filter(parked);
            // A forecast is tested where it is least sure.
            let odds = |arm: &u32| state.predictions()[*arm as usize].odds;
            match forecasts {
                true => drawn.max_by(|a, b| odds(a).total_cmp(&odds(b))),
                false => drawn.next(),
            }
        });
        let arm = self.drawn?;
        let price = state.price(&state.job(arm, 0, top));
        let least = match state.setup().earlier.is_empty() {
            true => usize::from(forecasts && state.forecast().odds <= state.allowed_odds()),
            false => options.least_audit_of_earlier,
        };
        let covered = self.audit_spend + price <= options.audit_share * state.spend().committed
            || state.audit().drawn().len() < least;
        (covered && state.affords(price)).then_some((arm, price))
    }

    /// A step toward finishing the arm that is due.
    pub fn audit(&mut self, state: &State) -> Option<Step> {
        let (arm, price) = self.due(state)?;
        self.audit_spend += price;
        if !state.learns() {
            // No fit needs the rungs between.
            return Some(Step::new(arm, state.ladder().top(), 1, Purpose::Audit));
        }
        self.start(arm);
        self.next(state).map(|step| Step {
            purpose: Purpose::Audit,
            ..step
        })
    }
}
