//! A forecast applied to the pool: each arm's odds against the answer, and from those its U.
//!
//! The arms with the lowest odds are parked, for as long as those sum to the ledger's share. An arm's
//! U is within its bar just when it is parked. So the gap is within ε just when all odds fit the share.

use std::sync::Arc;

use super::novelty::Novelty;
use super::sampling::Sampling;
use crate::base::transcendental::ln;
use crate::config::curve::{Curve, Stop};
use crate::config::setup::Question;
use crate::envelope::{Evidence, Predictive};
use crate::forecast::{Forecaster, Goal, Levels, MOST_ODDS, Prediction, Query, Tile};
use crate::store::features::Columns;

/// The odds of an arm that no finished one stands against. It cannot be parked.
const UNGUARDED_ODDS: f32 = 1.0;
/// Its need on a front, where it must be trained however poor it looks. Without it, a front costs 3% more.
const UNGUARDED_NEED: f32 = 0.05;
/// An arm's least odds are a reason to doubt the answer, and little to hope for a better one. Under
/// a low budget they count this much in its need: enough to give it a turn when no other arm has a chance.
const DOUBT_AS_HOPE: f32 = 0.03;
/// The curves of this many arms are fetched into cache at once.
const FETCHED: usize = 64;
/// With an exponential tail, the chance falls by e to this power from the median to the 90% quantile.
const TAIL_RATE: f32 = 1.609;

/// Call it `at` each of these arms in turn. Now and then, it fetches the curves of the next into cache.
#[inline]
pub(super) fn fetch(arms: &[u32], at: usize, columns: &Columns, evidence: &Evidence) {
    if at.is_multiple_of(FETCHED) {
        let soon = &arms[at..arms.len().min(at + FETCHED)];
        soon.iter().for_each(|&arm| columns.prefetch(arm));
        evidence.arms.fetch_scores(soon, evidence.log);
    }
}

/// The odds of an arm that nothing tells apart from so many `others`. It is then as likely to be the best
/// as any of them. With an exponential tail, one such record in k is by more than ε, where k
/// arms have ended within ε of the `best`. Each member of a wider answer is a record to beat.
fn exchangeable_odds(others: usize, best: f64, evidence: &Evidence) -> f32 {
    let arms = evidence.arms;
    let ties =
        |&&arm: &&u32| !arms[arm].failed() && arms[arm].score >= best - evidence.terms.epsilon;
    let tied = arms.finished().iter().filter(ties).count();
    let members = evidence.standings.members().len().max(1);
    members as f32 / (others.max(1) as f32 * tied.max(1) as f32)
}

/// What an arm is held against.
#[derive(Debug, Clone, Copy)]
pub(super) struct Target {
    /// The score that its own are measured from: its guard's.
    pub centre: f64,
    /// The highest U that parks it. −∞ without a guard.
    pub bar: f64,
}

impl Target {
    /// Of an arm that has not been forecast.
    pub const NONE: Self = Self {
        centre: 0.0,
        bar: f64::NEG_INFINITY,
    };

    /// `unguarded` is the centre of an arm with no guard.
    #[inline]
    pub fn of(arm: u32, evidence: &Evidence, unguarded: f64) -> Self {
        let Some(guard) = evidence.standings.guard(arm, evidence.terms) else {
            return Self {
                centre: unguarded,
                ..Self::NONE
            };
        };
        let bar = guard.lower + evidence.terms.epsilon;
        Self {
            centre: evidence.arms[guard.arm].score,
            bar: if bar - guard.lower > evidence.terms.epsilon {
                bar.next_down()
            } else {
                bar
            },
        }
    }
}

/// A forecast, and the odds at which parking ends.
#[derive(Debug, Clone)]
pub(super) struct RiskModel {
    pub forecaster: Arc<Forecaster>,
    pub columns: Arc<Columns>,
    levels: Levels,
    /// The target of every arm, if they have the same.
    pub common: Option<Target>,
    /// Its bar, warped.
    common_bar: Option<f32>,
    /// The best final score.
    best: f64,
    unguarded: f64,
    /// A factor on the head's odds.
    caution: f32,
    /// The odds of an untried arm, were the columns to know nothing.
    of_untried: f32,
    /// The least odds of an arm that no other was ahead of at its level.
    of_ahead: f32,
    novelty: Novelty,
    of_novelty: f32,
    sampling: Sampling,
    low_budget: bool,
    /// It parks nothing until it has one.
    pub cut: f32,
}

impl RiskModel {
    pub fn new(
        forecaster: Forecaster,
        columns: Arc<Columns>,
        levels: Levels,
        (novelty, sampling): (Novelty, Sampling),
        (best, unguarded): (f64, f64),
        evidence: &Evidence,
    ) -> Self {
        let common = (evidence.standings.one_guard()).then(|| Target::of(0, evidence, unguarded));
        let (arms, tuning) = (evidence.arms, &evidence.setup.tuning);
        let tried = arms.at_rung().iter().sum::<usize>() + arms.failed;
        let among = |others| exchangeable_odds(others, best, evidence);
        let caution = match evidence.large() {
            true => tuning.guided.caution_when_large,
            false => tuning.guided.caution,
        };
        Self {
            caution: caution * common.map_or(tuning.guided.caution_for_sets, |_| 1.0),
            of_untried: tuning.evidence.floor * among(tried),
            of_ahead: tuning.evidence.floor_when_ahead * among(arms.finished().len()),
            novelty,
            sampling,
            low_budget: evidence.low_budget,
            of_novelty: tuning.evidence.floor,
            common_bar: common.map(|target| forecaster.warp.apply(target.bar - target.centre)),
            forecaster: Arc::new(forecaster),
            columns,
            levels,
            common,
            best,
            unguarded,
            cut: 0.0,
        }
    }

    /// Until the next fit, one guard stays as it was at this one.
    #[inline]
    pub fn target(&self, arm: u32, evidence: &Evidence) -> Target {
        self.common
            .unwrap_or_else(|| Target::of(arm, evidence, self.unguarded))
    }

    /// Forecasts arms below the top. An answer's id is its arm's place among them.
    #[inline]
    pub fn tiles(
        &self,
        arms: &[u32],
        target: impl Fn(u32) -> Target,
        evidence: &Evidence,
        each: impl FnMut(&Tile),
    ) {
        let query = |(id, &arm): (u32, &u32)| {
            fetch(arms, id as usize, &self.columns, evidence);
            let (target, record) = (target(arm), &evidence.arms[arm]);
            let ahead = |rung, score: f64| (self.levels.of(Some(rung)), score - target.centre);
            match record.rung() {
                // Most of a large pool stands here, and needs no look at the log.
                rung @ (None | Some(0)) => self.query(
                    id,
                    rung.map(|rung| ahead(rung, record.score)).into_iter(),
                    target,
                ),
                _ => {
                    let without = |latest| {
                        let tallies = evidence.arms.tallies(arm, evidence.log).skip(latest);
                        self.query(id, tallies.map(|t| ahead(t.rung, t.mean)), target)
                    };
                    Some(without(0))
                        .filter(|query| !query.collapsed(evidence.setup.tuning.guided.collapse))
                        .unwrap_or_else(|| without(1))
                }
            }
        };
        let place = |column, id: u32| self.columns.place(column, arms[id as usize]);
        self.forecaster
            .predict((0..).zip(arms).map(query), place, each);
    }

    /// `None` until an arm has finished, and for a curve that has.
    pub fn chance_of(&self, curve: &Curve) -> Option<f64> {
        let target = self.common.filter(|target| target.bar.is_finite())?;
        let of = |stop: &Stop| (self.levels.of(Some(stop.rung)), stop.score - target.centre);
        (curve.stops.last().map_or(0, |stop| of(stop).0) < self.levels.top()).then(|| {
            let query = self.query(0, curve.stops.iter().rev().map(of), target);
            let place = |column: usize| self.columns.all[column].place_of(curve);
            self.forecaster.predict_one(query, place).chance.into()
        })
    }

    #[inline(always)]
    fn query(&self, id: u32, scores: impl Iterator<Item = (u8, f64)>, target: Target) -> Query {
        let (warp, guarded) = (self.forecaster.warp, target.bar > f64::NEG_INFINITY);
        let goal = Goal {
            bar: if guarded {
                warp.units(target.bar - target.centre)
            } else {
                0.0
            },
            depth: warp.units((self.best - target.centre).max(0.0)),
            guarded: guarded.into(),
        };
        Query::new(id, scores, goal, (warp, &self.levels))
    }

    /// The arm's odds and its need, as the risk counts them.
    #[inline]
    pub fn cautious(&self, said: &Prediction, arm: u32, level: u8) -> [f32; 2] {
        let least = match level {
            0 => (self.of_untried * said.unexcluded)
                .max(self.of_novelty * self.novelty.odds(&self.columns, arm)),
            _ => self.of_ahead * said.unexcluded,
        };
        let weight = if self.low_budget { DOUBT_AS_HOPE } else { 1.0 };
        let need = said.raised_odds.max(weight * least);
        [said.odds.max(least), need].map(|odds| (odds * self.caution).min(MOST_ODDS))
    }

    /// What the head `said` of an arm at this `level`, as the scheduler reads it.
    #[inline]
    pub fn predictive(
        &self,
        said: Prediction,
        (arm, level): (u32, u8),
        target: Target,
        evidence: &Evidence,
    ) -> Predictive {
        let [mut odds, mut need] = self.cautious(&said, arm, level);
        if self.sampling.doubts(arm, target, evidence) {
            // No search stops at odds as high as these.
            let least = (evidence.setup.delta / (1.0 - evidence.setup.delta)) as f32;
            odds = odds.max(least);
            need = need.max(least * if self.low_budget { DOUBT_AS_HOPE } else { 1.0 });
        }
        let (guarded, [_, median, high]) = (target.bar > f64::NEG_INFINITY, said.quantiles);
        let must_train = !guarded
            && matches!(
                evidence.setup.question,
                Question::Front | Question::Smallest
            )
            && evidence.standings.leader().is_some();
        Predictive {
            median,
            spread: high - median,
            chance: said.chance,
            odds: if guarded { odds } else { UNGUARDED_ODDS },
            need: if must_train {
                need.max(UNGUARDED_NEED)
            } else {
                need
            },
        }
    }

    /// About the score that the arm passes with the cut's odds. The odds decide on which side of the
    /// bar that lies, so that no arm is parked which the sum left out.
    #[inline]
    pub fn upper(&self, own: &Predictive, target: Target) -> f64 {
        if !own.known() || target.bar == f64::NEG_INFINITY {
            return f64::INFINITY;
        }
        let warp = self.forecaster.warp;
        let beyond = own.spread * ln(own.odds / self.cut.max(f32::MIN_POSITIVE)) / TAIL_RATE;
        let bar = (self.common_bar).unwrap_or_else(|| warp.apply(target.bar - target.centre));
        let reach = (bar + beyond).max(own.median + own.spread);
        let upper = target.centre + warp.invert(reach.min(16.0));
        match own.odds < self.cut {
            true => upper.min(target.bar),
            false => upper.max((target.bar + 1e-6 * warp.unit).next_up().next_up()),
        }
    }
}
