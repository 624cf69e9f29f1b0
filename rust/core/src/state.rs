//! What a search knows, whatever order it works in: scores, bounds, the leader and the spend.

use std::ops::Range;

use crate::arms::{Arms, Tally};
use crate::audit::Audit;
use crate::bounds::Bounds;
use crate::envelope::{Basis, Envelope, Evidence};
use crate::gauges::{Finding, Gauges};
use crate::goal::{self, Leader, Standings, Terms};
use crate::ladder::Ladder;
use crate::ledger::Ledger;
use crate::log::{Fate, Job, Log};
use crate::pairs::Pairs;
use crate::prefetch::prefetch;
use crate::setup::{MAX_SEEDS, Setup, Source};
use crate::shortlist::Shortlist;
use crate::spend::Spend;

/// With a target beyond the top rung, seeds stop when a radius is this part of ε.
const FINEST: f64 = 0.125;
/// But never before there are this many, which calibrating and measuring may need.
const LEAST_CAP: u32 = 64;

#[derive(Debug, Clone)]
pub(crate) struct State {
    pub setup: Setup,
    pub ladder: Ladder,
    pub ledger: Ledger,
    pub arms: Arms,
    pub log: Log,
    pub bounds: Bounds,
    pub audit: Audit,
    pub spend: Spend,
    pub gauges: Gauges,
    pub pairs: Option<Pairs>,
    pub shortlist: Shortlist,
    /// By L.
    pub standings: Standings,
    /// Their first member.
    pub leader: Option<Leader>,
    /// Whether the stored U's are out of date, so that only a `refresh` may certify.
    pub stale: bool,
}

impl State {
    pub fn new(setup: Setup) -> Self {
        let arms = setup.capacity.len();
        let ladder = Ladder::new(&setup);
        let ledger = Ledger::new(&setup);
        let bounds = Bounds::new(&setup, &ladder, &ledger);
        let mut state = Self {
            arms: Arms::new(&setup, bounds.schedule.clone()),
            // Untouched pages cost nothing, and growing a long log would.
            log: Log::with_capacity(2 * arms),
            standings: Standings::new(goal::build(&setup), bounds.noise.known()),
            bounds,
            audit: Audit::new(&setup),
            spend: Spend::new(&setup),
            gauges: Gauges::default(),
            pairs: setup.paired().then(Pairs::default),
            shortlist: Shortlist::new(&setup, false),
            leader: None,
            stale: false,
            setup,
            ladder,
            ledger,
        };
        state.gauges.cover(&state.setup.metrics, arms);
        state.mask(0);
        state
    }

    /// Excludes the arms from `first` on that are known to be above a limit.
    pub fn mask(&mut self, first: usize) {
        for metric in self.setup.metrics.clone() {
            if let (Source::Known(values), Some(limit)) = (metric.source, metric.limit) {
                let above = (first..values.len()).filter(|&arm| values[arm] > limit);
                above.for_each(|arm| self.exclude(arm as u32));
            }
        }
    }

    fn exclude(&mut self, arm: u32) {
        if !self.arms[arm].failed() {
            self.stale |= self.bounds.envelope.note_failed(arm);
            self.arms.exclude(arm);
        }
    }

    /// Hints that `arm` will soon be told.
    #[inline]
    pub fn prefetch(&self, arm: u32) {
        prefetch(&self.arms[arm]);
        self.bounds.envelope.prefetch(arm);
        self.spend.prefetch(arm);
        for column in self.gauges.positions() {
            prefetch(&column[arm as usize]);
        }
    }

    /// Reads what a step of `arm` is planned from. Unlike a hint, a read is never dropped by a busy
    /// processor, and those made in a group wait together.
    #[inline(always)]
    pub fn touch(&self, arm: u32) {
        std::hint::black_box((self.arms[arm], self.spend.unit_cost(arm)));
        for column in self.gauges.positions() {
            std::hint::black_box(column[arm as usize]);
        }
        self.bounds.envelope.prefetch(arm);
    }

    pub fn max_seeds(&self) -> u32 {
        let stated = self.setup.max_seeds.map_or(MAX_SEEDS, |n| n.min(MAX_SEEDS));
        if self.setup.target.is_none() {
            return stated;
        }
        // A bias left at the top rung can hold the gap at ε however small the radii get.
        let room = FINEST * self.setup.epsilon / self.bounds.noise.at(self.ladder.top());
        stated.min(
            self.bounds
                .radii(self.arms.len() as u32 - 1)
                .lower
                .seeds_for(room)
                .max(LEAST_CAP),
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
        self.setup.budget.is_none_or(within) && self.log.has_ids_for(1)
    }

    /// U from the arm's scores and the bounds as they now stand.
    #[inline]
    pub fn upper(&self, arm: u32) -> f64 {
        match self.arms[arm].failed() {
            true => f64::NEG_INFINITY,
            false => self.bounds.upper(arm, self.arms.tallies(arm, &self.log)),
        }
    }

    /// A guess at the arm's value, to order work by. −∞ when there is none.
    #[inline]
    pub fn expected(&self, arm: u32) -> f64 {
        let record = &self.arms[arm];
        match record.rung() {
            None => f64::NEG_INFINITY,
            Some(rung) if rung == self.ladder.top() => record.score,
            Some(rung) => self.bounds.envelope.expected(arm, rung, record.score),
        }
    }

    /// The arm's tally at the top rung.
    pub fn finish(&self, arm: u32) -> Option<Tally> {
        let highest = self.arms.highest(arm);
        highest.filter(|tally| tally.rung == self.ladder.top())
    }

    /// Issues seed 0 at the first rung for these arms, none of which has started. Returns the cost.
    pub fn start(&mut self, arms: Range<u32>) -> f64 {
        let before = self.spend.committed;
        self.arms.start(arms.clone());
        self.log
            .issue_all(arms.clone().map(|arm| Job::new(arm, 0, None, 0)));
        self.bounds.noise.note_issued(0, arms.len() as u32, 0);
        self.spend.commit_all(arms, self.ladder.fidelity(0));
        self.spend.committed - before
    }

    /// Takes in the leading scores of a batch, for as long as each is the first of its arm, and
    /// returns how many that was. This is `record` with all that cannot happen to such a score left
    /// out: they are most of a large pool's.
    #[inline]
    pub fn record_firsts(&mut self, ids: &[u32], scores: &[f64]) -> usize {
        if self.bounds.lower_from == 0 || self.bounds.batch(self.arms.len() as u32) > 0 {
            return 0;
        }
        let mut run = 0;
        for (&id, &score) in ids.iter().zip(scores) {
            let job = &mut self.log.jobs[id as usize];
            if job.rung != 0
                || job.fate != Fate::Out
                || !score.is_finite()
                || !self.arms[job.arm].awaits_first()
            {
                break;
            }
            job.score = score;
            self.log.settle(id, Fate::Scored);
            self.arms.record(id, &mut self.log, |_, _| {});
            self.spend.count(id, &self.log, &self.ladder);
            run += 1;
        }
        if run > 0 {
            let margin = self.bounds.upper_margin(0, &Tally::single(0, 0.0));
            let jobs = &self.log.jobs;
            self.bounds
                .envelope
                .set_first_uppers(&mut self.arms, jobs, &ids[..run], margin);
        }
        run
    }

    /// Takes in the finite score of job `id`.
    #[inline(always)]
    pub fn record(&mut self, id: u32) {
        let Job {
            arm, seed, rung, ..
        } = self.log.jobs[id as usize];
        let before = self.arms[arm];
        let (noise, stale) = (&mut self.bounds.noise, &mut self.stale);
        self.arms.record(id, &mut self.log, |tally, added| {
            *stale |= noise.note_repeat(tally, added);
        });
        if before.failed() {
            return;
        }
        if let Some(pairs) = self.pairs.as_mut().filter(|_| rung == self.ladder.top()) {
            pairs.note(arm, seed, self.arms.sign * self.log.jobs[id as usize].score);
        }
        let score = self.arms[arm].score;
        let climbed_from = before.rung().filter(|&from| from < rung && seed == 0);
        if let Some(from) = climbed_from {
            let (from, to) = ((from, before.score), (rung, score));
            self.stale |= self.bounds.envelope.observe(arm, from, to, &self.ladder);
        }
        let plain = !before.repeated() && rung < self.ladder.top();
        let upper = if plain && self.bounds.basis == Basis::Learned {
            self.bounds.envelope.forecast(arm, rung, score).ceiling
        } else if plain {
            // The old U already holds the minimum over the lower rungs.
            let newest = self.bounds.upper_at(arm, &Tally::single(rung, score));
            newest.min(before.upper)
        } else {
            self.upper(arm)
        };
        self.arms.set_upper(arm, upper);
        if rung >= self.bounds.lower_from {
            self.raise(arm, climbed_from.map(|from| (from, before.upper)));
        }
    }

    /// Takes in the metrics that a seed measured at the first rung.
    pub fn read(&mut self, arm: u32, seed: u32, values: Vec<f64>) -> Finding {
        let finding = self
            .gauges
            .read(arm, seed, values, &self.bounds.radii(arm).gauge);
        match finding {
            Finding::Nothing => {}
            Finding::Eligible => self.standings.enter(self.lower(arm), arm),
            Finding::Excluded => self.exclude(arm),
        }
        finding
    }

    /// Enters the arm's new L for the lead, and audits the arm if it is finished.
    fn raise(&mut self, arm: u32, before: Option<(u8, f64)>) {
        let lower = self.lower(arm);
        self.standings.enter(lower, arm);
        let Some(finish) = self.finish(arm) else {
            return;
        };
        self.stale |= self.with_evidence(|envelope, seen| envelope.note_finished(arm, seen));
        if self.bounds.basis == Basis::Given {
            let tallies = self.arms.tallies(arm, &self.log);
            self.audit.check_given(arm, lower, tallies, &self.bounds);
        } else if let Some(before) = before {
            self.audit.check_fitted(arm, lower, finish.mean, before);
            self.stale |= self.audit.violations.contains_key(&arm);
        }
    }

    pub fn fail(&mut self, arm: u32) {
        if !self.arms[arm].failed() {
            self.stale |= self.bounds.envelope.note_failed(arm);
        }
        self.arms.fail(arm);
        self.stale |= self.bounds.note_failures(self.arms.failed) || self.standings.holds(arm);
    }

    pub fn evidence(&self) -> Evidence<'_> {
        Evidence {
            arms: &self.arms,
            log: &self.log,
            ladder: &self.ladder,
            noise: &self.bounds.noise,
            violations: &self.audit.violations,
            standings: &self.standings,
            terms: self.terms(),
        }
    }

    /// It builds the evidence field by field, as [`State::evidence`] would borrow the envelope too.
    pub fn with_evidence<T>(
        &mut self,
        change: impl FnOnce(&mut dyn Envelope, &Evidence) -> T,
    ) -> T {
        let evidence = Evidence {
            arms: &self.arms,
            log: &self.log,
            ladder: &self.ladder,
            noise: &self.bounds.noise,
            violations: &self.audit.violations,
            standings: &self.standings,
            terms: Terms {
                gauges: &self.gauges,
                epsilon: self.setup.epsilon,
            },
        };
        change(self.bounds.envelope.as_mut(), &evidence)
    }

    /// Refits the envelope, and computes every bound again. Scans the pool.
    pub fn refresh(&mut self) {
        if !self.bounds.noise.known() || !self.standings.plain() {
            self.standings.clear();
            for arm in 0..self.arms.len() as u32 {
                if self.arms[arm].rung() >= Some(self.bounds.lower_from) {
                    self.raise(arm, None);
                }
            }
            self.elect();
        }
        self.with_evidence(|envelope, seen| envelope.refit(seen));
        let mut rest_from = 0;
        if self.bounds.basis == Basis::Learned {
            rest_from = self.ladder.top();
            self.bounds.envelope.set_ceilings(&mut self.arms, rest_from);
        }
        for arm in 0..self.arms.len() as u32 {
            if self.arms[arm].rung() >= Some(rest_from) {
                self.arms.set_upper(arm, self.upper(arm));
            }
        }
        if let Some(pairs) = &mut self.pairs {
            pairs.restart();
            (0..self.arms.len() as u32).for_each(|arm| self.pair(arm));
        }
        self.stale = false;
    }
}
