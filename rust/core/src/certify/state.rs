//! What a search knows, whatever order it works in: scores, bounds, the leader and the spend.

use super::audit::Audit;
use super::bounds::Bounds;
use super::clock::Clock;
use crate::base::prefetch::prefetch;
use crate::config::fitted::Policy;
use crate::config::ladder::Ladder;
use crate::config::setup::{MAX_SEEDS, Question, Setup};
use crate::envelope::{Bound, Evidence, Forecast, Predictions, Predictive};
use crate::goal::shortlist::Shortlist;
use crate::goal::{Leader, Standings, Terms};
use crate::stats::ledger::Ledger;
use crate::stats::pairs::Pairs;
use crate::stats::tally::Tally;
use crate::store::arms::Arms;
use crate::store::log::{Job, Log};
use crate::store::metrics::Metrics;
use crate::store::spend::Spend;

/// Outside this layer it is read through its methods, and changed only by those of `changes`.
#[derive(Debug, Clone)]
pub(crate) struct State {
    pub(super) setup: Setup,
    pub(super) ladder: Ladder,
    pub(super) ledger: Ledger,
    pub(super) arms: Arms,
    pub(super) log: Log,
    pub(super) bounds: Bounds,
    pub(super) audit: Audit,
    /// The one that decisions go by: in units of cost, or in seconds while a deadline is the tighter limit.
    pub(super) spend: Spend,
    pub(super) budget: Option<f64>,
    pub(super) clock: Option<Clock>,
    pub(super) metrics: Metrics,
    pub(super) pairs: Option<Pairs>,
    pub(super) shortlist: Shortlist,
    /// By L.
    pub(super) standings: Standings,
    /// Whether the stored U's are out of date, so that only a `refresh` may certify.
    pub(super) stale: bool,
    /// The mean unit cost of a sample of the arms, as of the last refresh.
    pub(super) usual_cost: f64,
    /// How many arms start before a forecast is first fitted.
    pub(super) openers: usize,
    /// The jobs that have gone wrong, and stay out until it is known whether their arms are to blame.
    pub(super) suspected: Vec<u32>,
}

/// Methods that lend fields to the other layers, to read.
macro_rules! readers {
    ($($name:ident: $kind:ty,)*) => { $(#[inline] pub fn $name(&self) -> &$kind { &self.$name })* };
}

/// It borrows field by field, so that the envelope may change meanwhile.
macro_rules! evidence {
    ($state:ident) => {
        Evidence {
            setup: &$state.setup,
            stage: $state.shortlist.arms(),
            openers: $state.openers,
            low_budget: $state.low_budget(),
            arms: &$state.arms,
            log: &$state.log,
            ladder: &$state.ladder,
            noise: &$state.bounds.noise,
            violations: &$state.audit.violations,
            standings: &$state.standings,
            terms: Terms::new(&$state.metrics, &$state.setup),
        }
    };
}
pub(super) use evidence;

impl State {
    pub fn new(setup: Setup) -> Self {
        let arms = setup.capacity.len();
        let ladder = Ladder::new(&setup);
        let ledger = Ledger::new(&setup);
        let bounds = Bounds::new(&setup, &ladder, &ledger);
        let mut state = Self {
            arms: Arms::new(&setup, bounds.round_seeds.clone()),
            // Untouched pages cost nothing, and growing a long log would.
            log: Log::with_capacity(2 * arms),
            standings: Standings::new(&setup, bounds.noise.known()),
            bounds,
            audit: Audit::new(&setup),
            spend: Spend::new(&setup),
            budget: setup.budget,
            clock: None,
            metrics: Metrics::default(),
            pairs: setup.paired().then(Pairs::default),
            shortlist: Shortlist::new(&setup, false),
            stale: false,
            usual_cost: 0.0,
            openers: 0,
            suspected: Vec::new(),
            setup,
            ladder,
            ledger,
        };
        state.metrics.cover(&state.setup.metrics, arms);
        state.mask(0);
        state.draw_sample(0..arms);
        state.note_usual_cost();
        state
    }

    readers! {
        setup: Setup, ladder: Ladder, ledger: Ledger, arms: Arms, log: Log, bounds: Bounds, audit: Audit,
        spend: Spend, metrics: Metrics, shortlist: Shortlist, standings: Standings, suspected: [u32],
    }

    #[inline]
    pub fn leader(&self) -> Option<Leader> {
        self.standings.leader()
    }

    #[inline]
    pub fn stale(&self) -> bool {
        self.stale
    }

    /// What the last fit says of the pool. It is empty without a forecast.
    #[inline]
    pub fn forecast(&self) -> Predictions<'_> {
        (self.bounds.envelope.forecast()).map_or(Predictions::NONE, Forecast::predictions)
    }

    /// By arm.
    #[inline]
    pub fn predictions(&self) -> &[Predictive] {
        self.forecast().by_arm
    }

    /// The sum at which the search stops.
    #[inline]
    pub fn allowed_odds(&self) -> f64 {
        self.ledger.allowed_odds()
    }

    /// Whether the arm's next stop can be reached from a checkpoint, or is its first.
    #[inline]
    pub fn resumes(&self, arm: u32) -> bool {
        let resumes = |from| self.job(arm, 0, self.ladder.next(from)).start().is_some();
        self.arms[arm].rung().is_none_or(resumes)
    }

    /// How many more arms the envelope needs finished before it bounds any, and with how many seeds.
    pub fn probes_wanted(&self) -> (usize, u32) {
        let none_finished = self.arms.at_rung()[self.ladder.top() as usize] == 0;
        (self.bounds.envelope.bound()).map_or((none_finished.into(), 1), Bound::probes_wanted)
    }

    /// The cost of a usual arm's full training. 0 until one has been measured.
    pub fn training(&self) -> f64 {
        self.usual_cost * self.ladder.fidelity(self.ladder.top())
    }

    /// How many of those the rest of the budget would pay for.
    pub fn trainings_left(&self) -> Option<f64> {
        Some((self.budget? - self.spend.committed) / self.training())
    }

    /// The limit on the [`spend`](State::spend).
    #[inline]
    pub fn budget(&self) -> Option<f64> {
        self.budget
    }

    /// The part of it that is left.
    pub fn share_left(&self) -> Option<f64> {
        Some((1.0 - self.spend.committed / self.budget?).clamp(0.0, 1.0))
    }

    /// Whether the budget is too small to count on a certificate.
    #[inline]
    pub fn low_budget(&self) -> bool {
        self.trainings_left()
            .is_some_and(|left| left < self.setup.tuning.guided.horizon)
    }

    /// Whether the surrogate says which steps would better the answer. In a pool the forecast does: it
    /// knows more of curves, and there is no slope to follow beyond the arms.
    pub fn can_plan(&self) -> bool {
        let setup = &self.setup;
        setup.question == Question::Top(1)
            && setup.metrics.is_empty()
            && setup.prior.is_none()
            && setup.domain.is_some()
    }

    /// Whether all steps are for a better answer, and none for a lower risk.
    pub fn plans(&self) -> bool {
        self.can_plan() && (self.low_budget() || self.spends_budget())
    }

    /// Whether it goes on for as long as its budget lasts, however sure it is.
    pub fn spends_budget(&self) -> bool {
        self.budget.is_some()
            && self
                .setup
                .domain
                .as_ref()
                .is_some_and(|own| own.spends_budget)
    }

    #[inline]
    pub fn policy(&self) -> &Policy {
        match self.low_budget() {
            true => &self.setup.tuning.low_budget,
            false => &self.setup.tuning.certifying,
        }
    }

    /// Hints that `arm` will soon be told.
    #[inline]
    pub fn prefetch(&self, arm: u32) {
        prefetch(&self.arms[arm]);
        self.bounds.envelope.model().prefetch(arm);
        self.spend.prefetch(arm);
        for column in self.metrics.positions() {
            prefetch(&column[arm as usize]);
        }
    }

    /// Reads what a step of `arm` is planned from. Unlike a hint, a read is never dropped by a busy
    /// processor, and those made in a group wait together.
    #[inline(always)]
    pub fn touch(&self, arm: u32) {
        std::hint::black_box((self.arms[arm], self.spend.unit_cost(arm)));
        for column in self.metrics.positions() {
            std::hint::black_box(column[arm as usize]);
        }
        self.bounds.envelope.model().prefetch(arm);
    }

    pub fn max_seeds(&self) -> u32 {
        let stated = self.setup.max_seeds.map_or(MAX_SEEDS, |n| n.min(MAX_SEEDS));
        if self.setup.target.is_none() {
            return stated;
        }
        // A bias left at the top rung can hold the gap at ε however small the radii get.
        let room = self.setup.tuning.seeds.finest * self.setup.epsilon
            / self.bounds.noise.at(self.ladder.top());
        stated.min(
            self.bounds
                .radii(self.arms.len() as u32 - 1)
                .lower
                .seeds_for(room)
                .max(self.setup.tuning.seeds.least_cap),
        )
    }

    /// The job that takes this seed to `rung`, from its checkpoint where it has one.
    #[inline]
    pub fn job(&self, arm: u32, seed: u32, rung: u8) -> Job {
        let saved = self.arms.checkpoint(arm, seed, rung);
        Job::new(
            arm,
            seed,
            saved.filter(|&from| self.ladder.resumes(from, rung)),
            rung,
        )
    }

    #[inline]
    pub fn price(&self, job: &Job) -> f64 {
        self.spend.price(job, &self.ladder)
    }

    /// Whether one more job, at this price, fits the budget.
    #[inline]
    pub fn affords(&self, price: f64) -> bool {
        let within = |budget| self.spend.committed + price <= budget;
        self.budget.is_none_or(within) && self.log.has_ids_for(1)
    }

    /// U from the arm's scores and the bounds as they now stand.
    #[inline]
    pub fn upper(&self, arm: u32) -> f64 {
        match self.arms[arm].failed() {
            true => f64::NEG_INFINITY,
            false => self.bounds.upper(arm, self.arms.tallies(arm, &self.log)),
        }
    }

    /// A guess at the arm's value, to order work by: its score and this `part` of B. −∞ when there is none.
    #[inline]
    pub fn expected(&self, arm: u32, part: f64) -> f64 {
        let record = &self.arms[arm];
        let rise = match record.rung() {
            Some(rung) if rung == self.ladder.top() => 0.0,
            rung => rung.map_or(f64::INFINITY, |rung| self.bounds.rise(arm, rung)),
        };
        if rise.is_finite() {
            record.score + part * rise
        } else {
            f64::NEG_INFINITY
        }
    }

    /// The arm's tally at the top rung.
    pub fn finish(&self, arm: u32) -> Option<Tally> {
        let highest = self.arms.highest(arm);
        highest.filter(|tally| tally.rung == self.ladder.top())
    }

    pub fn evidence(&self) -> Evidence<'_> {
        evidence!(self)
    }
}
