//! Every way in which the state changes. Each takes in facts, and none takes a bound from its caller.

use std::ops::Range;

use super::state::{State, evidence};
use crate::base::prefetch::LOOK_AHEAD;
use crate::config::setup::{Question, Scores, Setup, Source};
use crate::envelope::{Envelope, Event, Evidence};
use crate::goal::Terms;
use crate::goal::sample::sample;
use crate::goal::shortlist::{FIRST_STAGE, Shortlist};
use crate::store::arms::Arm;
use crate::store::log::{Fate, Job};
use crate::store::metrics::Finding;

impl State {
    /// Logs a job, at this price. It is `fresh` unless it repeats lost work.
    #[inline]
    pub fn issue(&mut self, job: Job, price: f64, fresh: bool) {
        if fresh {
            self.arms.issue(&job, &self.log);
            let first = job.seed == 0;
            (self.bounds.noise).note_issued(job.rung, u32::from(first), u32::from(!first));
        }
        self.spend.commit(price);
        if let Some(clock) = &mut self.clock {
            clock.other.commit(clock.other.price(&job, &self.ladder));
        }
        self.log.issue(job);
    }

    /// Writes down what job `id` returned, whether or not it will count.
    #[inline]
    pub fn note_score(&mut self, id: u32, score: f64, cost: Option<f64>) {
        self.log.jobs[id as usize].score = score;
        let (costs, _, log, ladder, setup) = self.accounts();
        match cost {
            Some(cost) => costs.report(id, cost, log, ladder, setup),
            None => costs.undo_refund(id, log, ladder),
        }
    }

    pub fn suspect(&mut self, ids: &[u32]) {
        self.suspected.extend(ids);
        (self.suspected).retain(|&id| self.log.jobs[id as usize].fate == Fate::Out);
    }

    pub fn refund(&mut self, id: u32) {
        if self.log.jobs[id as usize].fate == Fate::Out {
            let (costs, seconds, log, ladder, _) = self.accounts();
            (seconds.into_iter().chain([costs])).for_each(|own| own.recharge(id, 0.0, log, ladder));
        }
    }

    #[inline(always)]
    pub fn settle(&mut self, id: u32, fate: Fate) {
        self.log.settle(id, fate);
        if !matches!(fate, Fate::Lost | Fate::Late) {
            self.spend.count(id, &self.log, &self.ladder);
            if let Some(clock) = &mut self.clock {
                clock.other.count(id, &self.log, &self.ladder);
            }
        }
    }

    /// Prices the jobs that are out by the latest timings.
    pub fn reprice(&mut self) {
        let (costs, _, log, ladder, _) = self.accounts();
        costs.reprice(log, ladder);
        if self.usual_cost == 0.0 || self.log.counted.len() < 64 {
            self.note_usual_cost();
        }
    }

    pub fn tidy(&mut self) {
        self.log.tidy();
    }

    pub fn forget(&mut self, arm: u32) {
        self.arms.forget(arm);
    }

    /// Has the audit hold a parked arm to the U that it has now.
    pub fn note_drawn(&mut self, arm: u32) {
        let record = &self.arms[arm];
        self.audit
            .note_drawn(arm, record.rung().unwrap_or(0), record.upper);
    }

    /// Computes one arm's U again.
    pub fn bound_again(&mut self, arm: u32) {
        self.arms.set_upper(arm, self.upper(arm));
    }

    /// Returns whether a certificate that is within the new ε still holds.
    pub fn set_limits(
        &mut self,
        epsilon: f64,
        budget: Option<f64>,
        max_seeds: Option<u32>,
    ) -> bool {
        let (setup, shortlist) = (&mut self.setup, &mut self.shortlist);
        // Another ε changes which arm is the smallest good one, and which members are needless.
        let holds = epsilon == setup.epsilon || matches!(setup.question, Question::Top(_));
        shortlist.stage = shortlist.stage.filter(|_| budget.is_some());
        shortlist.certified = shortlist.certified.filter(|_| epsilon >= setup.epsilon);
        (setup.epsilon, setup.budget, setup.max_seeds) = (epsilon, budget, max_seeds);
        self.choose_account();
        holds
    }

    /// Takes in the arms that `setup` has beyond the present one, as batches that have these `ends`.
    /// Returns whether they have their bounds already, so that no refresh is needed.
    pub fn grow(&mut self, setup: Setup, ends: &[usize]) -> bool {
        let (before, arms) = (self.arms.len(), setup.capacity.len());
        self.arms.grow(arms);
        self.metrics.cover(&setup.metrics, arms);
        self.spend.grow(&setup);
        if let Some(clock) = &mut self.clock {
            clock.other.grow(&setup);
        }
        let starts = std::iter::once(&before).chain(ends);
        let batches: Vec<Range<usize>> =
            starts.zip(ends).map(|(&start, &end)| start..end).collect();
        for batch in &batches {
            self.bounds.add_batch(&setup, &self.ledger, batch.clone());
        }
        self.audit.grow(&setup, self.bounds.batch(arms as u32));
        self.shortlist = Shortlist::new(&setup, true);
        self.with_evidence(|envelope, seen| envelope.model_mut().grow(&setup, seen));
        self.setup = setup;
        self.mask(before);
        batches
            .into_iter()
            .for_each(|batch| self.draw_sample(batch));
        let new = before as u32..arms as u32;
        let kept = self.with_evidence(|envelope, seen| match envelope {
            Envelope::Forecast(own) => own.admit(new.clone(), seen),
            Envelope::Bound(_) => false,
        });
        new.filter(|_| kept).for_each(|arm| self.bound_again(arm));
        kept
    }

    /// Under `within_top`, leaves out all but a sample of this batch of arms, and a prior's favourites.
    pub(super) fn draw_sample(&mut self, arms: Range<usize>) {
        let (first, ids) = (arms.start as u32, arms.start as u32..arms.end as u32);
        let Some(share) = self.setup.within_top.filter(|_| !self.setup.sampled) else {
            return;
        };
        let eligible = ids.filter(|&arm| !self.arms[arm].failed());
        let batch = self.bounds.batch(first);
        let chance = self.ledger.sample_of_batch(batch);
        let mut kept = sample(
            eligible.collect(),
            share,
            chance,
            self.setup.seed.wrapping_add(batch as u64),
        );
        kept.extend(self.shortlist.order.iter().take(FIRST_STAGE));
        self.arms.keep_only(arms, kept);
        self.see(Event::Sampled(first));
    }

    /// Lets in an arm that `within_top` left out, as it has run after all.
    pub fn admit(&mut self, arm: u32) {
        self.arms.admit(arm);
    }

    pub(super) fn note_usual_cost(&mut self) {
        self.usual_cost = self.spend.usual(self.arms.len());
        let trainings = self.budget.map_or(1.0, |budget| budget / self.training());
        let (policy, horizon) = (self.policy(), self.setup.tuning.guided.horizon);
        let scale = (trainings.min(horizon) as f32).powf(policy.openers_exponent);
        self.openers = if self.plans() {
            self.setup.tuning.value.openers.round() as usize
        } else {
            ((policy.openers * scale).round() as usize).max(2)
        };
    }

    /// Excludes the arms from `first` on that are known to be above a limit.
    pub(super) fn mask(&mut self, first: usize) {
        for metric in self.setup.metrics.clone() {
            if let (Source::Known(values), Some(limit)) = (metric.source, metric.limit) {
                let above = (first..values.len()).filter(|&arm| values[arm] > limit);
                above.for_each(|arm| self.exclude(arm as u32));
            }
        }
    }

    pub fn retire(&mut self, arm: u32) {
        self.arms.admit(arm);
        self.exclude(arm);
        self.stale = true;
    }

    pub fn spend_aside(&mut self, cost: f64) {
        self.accounts().0.add(cost);
    }

    fn exclude(&mut self, arm: u32) {
        if !self.arms[arm].failed() {
            self.see(Event::Failed(arm));
            self.arms.exclude(arm);
        }
    }

    /// Issues seed 0 at the first rung for these arms, none of which has started. Returns the cost.
    pub fn start(&mut self, arms: Range<u32>) -> f64 {
        let before = self.spend.committed;
        self.arms.start(arms.clone());
        self.log
            .issue_all(arms.clone().map(|arm| Job::new(arm, 0, None, 0)));
        self.bounds.noise.note_issued(0, arms.len() as u32, 0);
        if let Some(clock) = &mut self.clock {
            clock
                .other
                .commit_all(arms.clone(), self.ladder.fidelity(0));
        }
        self.spend.commit_all(arms, self.ladder.fidelity(0));
        self.spend.committed - before
    }

    /// Takes in the leading scores of a batch, for as long as each takes an arm's one seed to a rung
    /// that gives no L, and lists those arms in `climbed`. This is `record` with all that cannot happen
    /// to such a score left out, and with the forecasts made together.
    ///
    /// `admits` sees each such job, with its arm as it was, and may end the run before it.
    #[inline]
    pub fn record_climbs(
        &mut self,
        (ids, scores, costs): (&[u32], &[f64], Option<&[f64]>),
        climbed: &mut Vec<u32>,
        mut admits: impl FnMut(&Job, &Arm, f64) -> bool,
    ) {
        climbed.clear();
        for (at, (&id, &score)) in ids.iter().zip(scores).enumerate() {
            if let Some(&soon) = ids.get(at + LOOK_AHEAD) {
                self.prefetch(self.log.jobs[soon as usize].arm);
            }
            let job = &self.log.jobs[id as usize];
            let record = &self.arms[job.arm];
            if job.rung >= self.bounds.lower_from
                || job.fate != Fate::Out
                || !score.is_finite()
                || !record.climbs()
                || !admits(job, record, self.arms.sign * score)
            {
                break;
            }
            climbed.push(job.arm);
            self.note_score(id, score, costs.map(|costs| costs[at]));
            self.settle(id, Fate::Scored);
            self.arms.record(id, &mut self.log, |_, _| {});
        }
        if !climbed.is_empty() {
            self.see(Event::Scored(climbed));
        }
        for &arm in climbed.iter() {
            self.arms
                .set_upper(arm, self.bounds.upper_after(arm, &self.arms[arm]));
        }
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
        let climbed_from = before.rung().filter(|&from| from < rung && seed == 0);
        self.see(Event::Scored(&[arm]));
        self.bound_again(arm);
        if rung >= self.bounds.lower_from {
            self.raise(arm, climbed_from.map(|from| (from, before.upper)));
        }
    }

    /// Takes in the metrics that a seed measured at the first rung.
    pub fn read(&mut self, arm: u32, seed: u32, values: Vec<f64>) -> Finding {
        let finding = self
            .metrics
            .read(arm, seed, values, &self.bounds.radii(arm).metric);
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
        self.see(Event::Finished(arm));
        if !self.learns() {
            let tallies = self.arms.tallies(arm, &self.log);
            if self.setup.scores != Scores::SampleMean {
                self.audit.check_given(arm, lower, tallies, &self.bounds);
            }
        } else if let Some(before) = before {
            self.audit.check_fitted(arm, lower, finish.mean, before);
            self.stale |= self.audit.violations.contains_key(&arm);
        }
    }

    pub fn fail(&mut self, arm: u32) {
        if !self.arms[arm].failed() {
            self.see(Event::Failed(arm));
        }
        self.arms.fail(arm);
        self.stale |= self.bounds.note_failures(self.arms.failed) || self.standings.holds(arm);
    }

    #[inline]
    fn see(&mut self, event: Event) {
        self.stale |= self.with_evidence(|envelope, seen| envelope.model_mut().see(event, seen));
    }

    fn with_evidence<T>(&mut self, change: impl FnOnce(&mut Envelope, &Evidence) -> T) -> T {
        let evidence = evidence!(self);
        change(&mut self.bounds.envelope, &evidence)
    }

    /// The arms with a score at this rung or above. Below the top, it scans the pool.
    fn arms_from(&self, rung: u8) -> Vec<u32> {
        let mut arms: Vec<u32> = match rung == self.ladder.top() {
            true => self.arms.finished().to_vec(),
            false => self
                .arms
                .entrants()
                .filter(|&arm| self.arms[arm].rung() >= Some(rung))
                .collect(),
        };
        arms.sort_unstable();
        arms
    }

    /// Refits the envelope, and computes every bound again. Scans the pool.
    pub fn refresh(&mut self) {
        self.note_usual_cost();
        if !self.bounds.noise.known() || self.standings.forgets() {
            self.standings.clear();
            for arm in self.arms_from(self.bounds.lower_from) {
                self.raise(arm, None);
            }
            self.elect();
        }
        self.with_evidence(|envelope, seen| envelope.model_mut().refit(seen));
        let forecast = self.bounds.envelope.forecast();
        forecast.inspect(|own| own.write_uppers(&mut self.arms));
        for arm in self.arms_from(forecast.map_or(0, |_| self.ladder.top())) {
            self.arms.set_upper(arm, self.upper(arm));
        }
        if let Some(pairs) = &mut self.pairs {
            pairs.restart();
            self.arms_from(self.ladder.top())
                .into_iter()
                .for_each(|arm| self.pair(arm));
        }
        self.stale = false;
    }
}
