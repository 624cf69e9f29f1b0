//! Reading a search: the verdict, and a row for each arm and job.

use std::ops::Range;

use crate::certify::stop::StopReason;
use crate::config::curve::Curve;
use crate::config::setup::{Basis, Question, Scores};
use crate::engine::Engine;
use crate::engine::trace::Moment;
use crate::envelope::{Fitted, Forecast, Statistics, Violation};
use crate::scheduler::furthest;
use crate::stats::ledger::Ledger;

/// One for each of the repeats that measure noise after a stop.
const RUNNERS_UP: usize = 3;

/// The verdict so far. Scores are in the user's own sign.
#[derive(Debug, Clone)]
pub struct Summary {
    /// The leader; without one, the arm that has got furthest with the best score.
    pub best: Option<u32>,
    /// The top arms, the front or the smallest good arm, by falling L.
    pub answer: Vec<u32>,
    /// The best few finished arms outside that, each with its score.
    pub runners_up: Vec<(u32, f64)>,
    /// `best` is certified against this many arms from the top of the prior ranking.
    pub certified_top: usize,
    /// Why the search has stopped, or `None` while it runs.
    pub stop_reason: Option<StopReason>,
    /// Whether the certificate is a theorem: a given envelope and a known σ.
    pub proved: bool,
    /// The highest U among the other arms, less the leader's L. Infinite without a leader.
    pub gap: f64,
    /// The chance that the answer is not what was asked for: a bound if `proved`, or else an estimate.
    pub risk: f64,
    /// The cost of the work that counts.
    pub cost: f64,
    /// Where the envelope comes from.
    pub basis: Basis,
    /// How many more arms it needs finished before it bounds any.
    pub finishers_wanted: usize,
    /// How δ was shared out.
    pub ledger: Ledger,
    /// The arms that are neither parked nor failed, the leader included.
    pub racing: usize,
    /// The arms that failed.
    pub failed: usize,
    /// The arms that are above some limit.
    pub excluded: usize,
    /// The arms that never ran, and are not excluded.
    pub untried: usize,
    /// Of those, the ones that `within_top` left out of its sample.
    pub left_out: usize,
    /// The parked arms drawn for the audit.
    pub audited: Vec<u32>,
    /// The arms that ended above their earlier bound.
    pub violations: Vec<Violation>,
    /// σ for each rung, or its upper bound.
    pub sigma: Vec<f64>,
    /// Whether the data refute that noise is equal across arms.
    pub unequal_noise: bool,
}

/// Where an arm stands.
#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::VariantNames)]
#[strum(serialize_all = "snake_case")]
pub enum Status {
    /// The answer.
    Best,
    /// It may still be more than ε better than the leader.
    Racing,
    /// It gets no jobs, unless the envelope widens or the leader falls.
    Parked,
    /// It diverged or failed for good.
    Failed,
    /// It is above some limit.
    Excluded,
    /// Part of the answer, beside the best.
    Chosen,
    /// It never ran.
    Untried,
}

/// One arm. Scores and bounds are in the user's own sign.
#[derive(Debug, Clone, Copy)]
pub struct ArmRow {
    /// Where it stands.
    pub status: Status,
    /// The highest rung with a counted score.
    pub rung: Option<u8>,
    /// The seeds counted there.
    pub seeds: u32,
    /// Their mean.
    pub score: f64,
    /// U: the best that it could be, if it is the best arm. No confidence bound for other arms.
    pub optimistic: f64,
    /// L: a bound that holds for all arms at once.
    pub assured: f64,
    /// The final score that a learned envelope expects of it. NaN if it is finished, or has no forecast.
    pub forecast: f64,
    /// The 10% and 90% quantiles of that score, the lower number first.
    pub interval: [f64; 2],
    /// Its estimated chance of ending more than ε above its guard; 1 without a forecast.
    pub chance: f64,
}

impl Engine {
    /// A copy with every bound up to date, if some are stale. Reading never changes a decision.
    pub fn refreshed(&self) -> Option<Self> {
        let mut copy = (self.state.stale() && self.certificate.is_none()).then(|| self.clone())?;
        copy.state.refresh();
        Some(copy)
    }

    /// The arm that would be returned now.
    pub fn best(&self) -> Option<u32> {
        let certified = self.certificate.as_ref().map(|held| held.best);
        self.ahead_unfinished()
            .or(certified)
            .or(self.shortlisted().map(|(_, arm)| arm))
            .or(self.state.leader().map(|leader| leader.arm))
            .or_else(|| furthest(&self.state).filter(|&arm| self.state.metrics().eligible(arm)))
    }

    /// Where scores are the best so far, an unfinished arm that is already ahead of the leader. What is
    /// claimed of the leader holds for it too. Scans the pool.
    fn ahead_unfinished(&self) -> Option<u32> {
        let (state, setup) = (&self.state, self.setup());
        if setup.scores != Scores::BestSoFar || setup.noisy() || setup.question != Question::Top(1)
        {
            return None;
        }
        let score = |arm: &u32| state.arms()[*arm].score;
        let bar = state
            .leader()
            .map_or(f64::NEG_INFINITY, |leader| score(&leader.arm));
        let ahead = |arm: &u32| {
            score(arm) > bar && !state.arms()[*arm].failed() && state.metrics().eligible(*arm)
        };
        (state.arms().entrants().filter(ahead)).max_by(|a, b| score(a).total_cmp(&score(b)))
    }

    /// The last certified stage of a shortlist, and the best arm that its certificate holds for.
    fn shortlisted(&self) -> Option<(usize, u32)> {
        let state = &self.state;
        let (arms, then) = state.shortlist().certified?;

        // A paired test speaks of the leader that it was made against, and of no later one.
        let now = state
            .leader()
            .filter(|now| now.lower >= then.lower && !state.setup().paired())
            .unwrap_or(then);
        (!state.arms()[now.arm].failed() && !state.refuted()).then_some((arms, now.arm))
    }

    /// The arms that answer the question so far.
    pub fn answer(&self) -> Vec<u32> {
        if let Some(arm) = self.ahead_unfinished() {
            return vec![arm];
        }
        match &self.certificate {
            Some(held) => held.answer.clone(),
            None if self.state.standings().one_guard() => self.best().into_iter().collect(),
            None => self.state.answer(),
        }
    }

    /// The member whose L an arm is held against.
    pub fn guard(&self, arm: u32) -> Option<u32> {
        self.state.guard(arm).map(|guard| guard.arm)
    }

    /// The arm's mean on each measured metric.
    pub fn readings(&self, arm: u32) -> impl Iterator<Item = f64> {
        self.state.metrics().means(arm)
    }

    /// The verdict, from the bounds as last computed: see [`Engine::refreshed`]. Scans the pool.
    pub fn summary(&self) -> Summary {
        let state = &self.state;
        let noise = state.bounds().noise();
        let best = self.best();
        let signed = |violation: &Violation| Violation {
            bound: state.arms().sign * violation.bound,
            score: state.arms().sign * violation.score,
            ..*violation
        };
        let racing = match self.certificate {
            Some(_) => 1,
            None => state
                .arms()
                .entrants()
                .filter(|&arm| best == Some(arm) || !state.parks(arm))
                .count(),
        };
        let certified = self.stop_reason() == Some(StopReason::Certified);
        Summary {
            best,
            answer: self.answer(),
            runners_up: self.runners_up(),
            certified_top: match certified {
                true => state.arms().len(),
                false => self.shortlisted().map_or(0, |(arms, _)| arms),
            },
            stop_reason: self.stop_reason(),
            proved: certified && state.proves(),
            gap: self
                .certificate
                .as_ref()
                .map_or_else(|| state.gap(), |held| held.gap),
            risk: self.risk(),
            cost: self.cost(),
            basis: self.setup().basis(),
            finishers_wanted: state.probes_wanted().0,
            ledger: *state.ledger(),
            racing,
            failed: state.arms().failed,
            excluded: state.arms().excluded,
            untried: self.untried(),
            left_out: state.arms().left_out,
            audited: state.audit().drawn().collect(),
            violations: state.audit().violations.values().map(signed).collect(),
            sigma: (0..=state.ladder().top()).map(|k| noise.at(k)).collect(),
            unequal_noise: noise.unequal(),
        }
    }

    /// The chance that the answer is not what was asked for. It is at most δ with a certificate. Without
    /// one it is 1, unless there is a forecast.
    pub fn risk(&self) -> f64 {
        match self.stop_reason() {
            Some(StopReason::Certified) => self.state.risk().min(self.setup().delta),
            Some(StopReason::Direction) => 1.0,
            _ if self.most_failed() => 1.0,
            _ => self.state.risk(),
        }
    }

    /// The expected cost from here to a certificate, if arms go on as forecast. It is 0 only with one, and
    /// `None` until some arm is finished and the envelope bounds the others, or if none can be had.
    pub fn expected_remaining(&self) -> Option<f64> {
        if self.state.timed() {
            let mut lifted = self.clone();
            lifted.state.time(&[], &[], None);
            return lifted.expected_remaining();
        }
        match self.stop_reason() {
            Some(StopReason::Certified) => return Some(0.0),
            None | Some(StopReason::Budget) => {}
            Some(_) => return None,
        }
        let out: f64 = self.jobs_out().map(|id| self.charge(id)).sum();
        let least = out.max(self.state.training() / 2.0);
        Some(self.scheduler.remaining(&self.state)?.max(least)).filter(|&cost| cost > 0.0)
    }

    fn forecast(&self) -> Option<&dyn Forecast> {
        self.state.bounds().envelope().forecast()
    }

    /// Two sums of the same jobs may round differently, and only the other is held to the budget.
    fn cost(&self) -> f64 {
        let (costs, budget) = (self.state.costs(), self.setup().budget);
        let kept = budget.filter(|&budget| costs.committed <= budget);
        costs.counted().min(kept.unwrap_or(f64::INFINITY))
    }

    fn runners_up(&self) -> Vec<(u32, f64)> {
        let (state, mut answer) = (&self.state, self.answer());
        answer.sort_unstable();
        let counts = |arm: &u32| {
            !state.arms()[*arm].failed()
                && state.metrics().eligible(*arm)
                && answer.binary_search(arm).is_err()
        };
        let score = |arm: &u32| state.arms()[*arm].score;
        let mut arms: Vec<u32> = state
            .arms()
            .finished()
            .iter()
            .copied()
            .filter(counts)
            .collect();
        arms.sort_by(|a, b| score(b).total_cmp(&score(a)));
        let best = arms.iter().take(RUNNERS_UP);
        best.map(|arm| (*arm, state.arms().sign * score(arm)))
            .collect()
    }

    pub(super) fn untried(&self) -> usize {
        let arms = self.state.arms();
        arms.len() - arms.started + arms.left_out
    }

    #[inline]
    fn status(&self, arm: u32, best: Option<u32>) -> Status {
        let record = &self.state.arms()[arm];
        if record.excluded() {
            Status::Excluded
        } else if record.left_out() || !record.started() {
            Status::Untried
        } else if record.failed() {
            Status::Failed
        } else if best == Some(arm) {
            Status::Best
        } else if self.certificate.is_some() || self.state.parks(arm) {
            Status::Parked
        } else {
            Status::Racing
        }
    }

    /// The rows of these arms of the pool, given the [`best`](Engine::best) arm. It is for the caller
    /// to mark the rest of the [`answer`](Engine::answer) as chosen.
    pub fn arm_rows(&self, arms: Range<u32>, best: Option<u32>) -> Vec<ArmRow> {
        let of = |own: &dyn Forecast| own.quantiles(arms.clone(), &self.state.evidence());
        let quantiles = self.forecast().map(of).unwrap_or_default();
        arms.zip(quantiles.into_iter().chain(std::iter::repeat(None)))
            .map(|(arm, own)| self.arm_row(arm, own, best))
            .collect()
    }

    fn arm_row(&self, arm: u32, quantiles: Option<[f64; 3]>, best: Option<u32>) -> ArmRow {
        let state = &self.state;
        let (record, sign) = (&state.arms()[arm], state.arms().sign);
        let member = || {
            state
                .standings()
                .members()
                .iter()
                .find(|member| member.arm == arm)
        };
        let assured = match record.rung() >= Some(state.bounds().lower_from) {
            true => member().map_or(state.lower(arm), |member| member.lower),
            false => f64::NEG_INFINITY,
        };
        let [low, median, high] = quantiles.unwrap_or([f64::NAN; 3]).map(|score| sign * score);
        ArmRow {
            status: self.status(arm, best),
            rung: record.rung(),
            seeds: state.arms().highest(arm).map_or(0, |tally| tally.n),
            score: sign * record.score,
            optimistic: sign
                * if record.left_out() {
                    f64::INFINITY
                } else {
                    record.upper
                },
            // Swanson's rule gives the mean of a skewed distribution from these three.
            forecast: 0.3 * low + 0.4 * median + 0.3 * high,
            interval: [low.min(high), high.max(low)],
            assured: sign * assured,
            chance: match state.predictions().get(arm as usize) {
                _ if record.failed() || state.finish(arm).is_some() => 0.0,
                own => own.map_or(1.0, |p| p.chance.into()),
            },
        }
    }

    /// The envelope as it was last fitted. `None` if it is given, or has no fit yet.
    pub fn envelope(&self) -> Option<Fitted> {
        self.state
            .bounds()
            .envelope()
            .model()
            .fitted(&self.state.evidence())
    }

    /// What the forecast's head reads and says of each open arm, as last fitted. With a list of arms to
    /// `sample_with`, a large pool gives only those and a weighted sample of the rest.
    pub fn statistics(&self, sample_with: Option<&[u32]>) -> Option<Statistics> {
        self.forecast()?
            .statistics(sample_with, &self.state.evidence())
    }

    /// The chance that an arm outside the pool, with this curve so far, would end more than ε above
    /// the leader, as last fitted. `None` without a leader or a forecast.
    pub fn chance_of(&self, curve: &Curve) -> Option<f64> {
        let top = self.state.ladder().top();
        (curve.stops.iter().all(|stop| stop.rung <= top))
            .then(|| self.forecast()?.chance_of(curve))?
    }

    /// Moments of the search so far, spaced by the growth of its spend.
    pub fn trace(&self) -> &[Moment] {
        &self.trace
    }

    /// The ids of the jobs that count, in the order that their outcomes came.
    pub fn counted(&self) -> &[u32] {
        &self.state.log().counted
    }

    /// What one unit of fidelity of an arm of the pool is now taken to cost.
    pub fn unit_cost(&self, arm: u32) -> f64 {
        self.state.costs().unit_cost(arm)
    }

    /// The cost of the work that counts, and that of a usual arm's full training.
    pub fn spend(&self) -> (f64, f64) {
        let (costs, ladder) = (self.state.costs(), self.state.ladder());
        (
            costs.counted(),
            costs.usual(self.state.arms().len()) * ladder.fidelity(ladder.top()),
        )
    }

    /// The cost reported for an issued job, or else its price.
    pub fn charge(&self, id: u32) -> f64 {
        let state = &self.state;
        state.costs().charge(id, state.log(), state.ladder())
    }
}
