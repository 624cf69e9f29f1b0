//! A forecast applied to the pool: each arm's odds against the answer, and from those its U.
//!
//! The arms with the lowest odds are parked, for as long as those sum to the ledger's share. An arm's
//! U is within its bar just when it is parked. So the gap is within ε just when all odds fit the share.

use std::sync::Arc;

use crate::config::curve::{Curve, Stop};
use crate::config::setup::Question;
use crate::envelope::{Evidence, Predictive};
use crate::forecast::{Forecaster, Goal, Levels, MOST_ODDS, Point, Prediction};
use crate::store::features::Column;

/// The odds of an arm that no finished one stands against. It cannot be parked.
const UNGUARDED_ODDS: f32 = 1.0;
/// Its need on a front, where it must be trained however poor it looks.
const UNGUARDED_NEED: f32 = 0.05;
/// The head's odds count this many times on a front, whose many guards each have few arms like them:
/// as they are, it was wrong in 6.5% of trials on real tables. In pools larger than any that it was
/// trained on, the factor rises to this as the root of their size.
const CAUTION: f32 = 2.5;
const LARGEST_TRAINED_ON: f32 = 25_000.0;
/// With an exponential tail, the chance falls by e to this power from the median to the 90% quantile.
const TAIL_RATE: f32 = 1.609;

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
    pub columns: Arc<[Column]>,
    levels: Levels,
    /// The target of every arm, if they have the same.
    pub common: Option<Target>,
    /// The best final score.
    best: f64,
    unguarded: f64,
    /// A factor on the head's odds.
    caution: f32,
    /// It parks nothing until it has one.
    pub cut: f32,
}

impl RiskModel {
    pub fn new(
        forecaster: Forecaster,
        columns: Arc<[Column]>,
        levels: Levels,
        (best, unguarded): (f64, f64),
        evidence: &Evidence,
    ) -> Self {
        let common = (evidence.standings.one_guard()).then(|| Target::of(0, evidence, unguarded));
        let front = evidence.setup.question == Question::Front;
        let beyond = evidence.field().len() as f32 / LARGEST_TRAINED_ON;
        Self {
            caution: beyond
                .sqrt()
                .clamp(if front { CAUTION } else { 1.0 }, CAUTION),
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

    /// An arm below the top as the forecaster reads it.
    #[inline]
    pub fn query(&self, arm: u32, target: Target, evidence: &Evidence) -> (u8, Point, Goal) {
        let level = self.levels.of(evidence.arms[arm].rung());
        let place = |column: usize| self.columns[column].place(self.columns[column].code(arm));
        let point = match level {
            // Most of a large pool stands here, and needs no look at the log.
            0 | 1 => {
                let score = (level, evidence.arms[arm].score - target.centre);
                self.forecaster
                    .point((level > 0).then_some(score).into_iter(), place)
            }
            _ => {
                let tallies = evidence.arms.tallies(arm, evidence.log);
                let mut scores: Vec<(u8, f64)> = (tallies
                    .map(|t| (self.levels.of(Some(t.rung)), t.mean - target.centre)))
                .collect();
                scores.dedup_by_key(|score| score.0);
                self.forecaster.point(scores.into_iter().rev(), place)
            }
        };
        (level, point, self.goal(target))
    }

    /// `None` until an arm has finished, and for a curve that has.
    pub fn chance_of(&self, curve: &Curve) -> Option<f64> {
        let target = self.common.filter(|target| target.bar.is_finite())?;
        let of = |stop: &Stop| (self.levels.of(Some(stop.rung)), stop.score - target.centre);
        let level = curve.stops.last().map_or(0, |stop| of(stop).0);
        let place = |column: usize| self.columns[column].place_of(curve);
        let point = self.forecaster.point(curve.stops.iter().map(of), place);
        let said = || self.forecaster.predict(level, &point, self.goal(target));
        (level < self.levels.top()).then(|| said().chance.into())
    }

    #[inline]
    fn goal(&self, target: Target) -> Goal {
        let (warp, guarded) = (self.forecaster.warp, target.bar > f64::NEG_INFINITY);
        Goal {
            bar: if guarded {
                warp.apply(target.bar - target.centre)
            } else {
                0.0
            },
            depth: if self.best > target.centre {
                warp.apply(self.best - target.centre)
            } else {
                0.0
            },
            guarded,
        }
    }

    #[inline]
    pub fn predict(&self, arm: u32, target: Target, evidence: &Evidence) -> Predictive {
        let (level, point, goal) = self.query(arm, target, evidence);
        let Prediction {
            odds,
            chance,
            quantiles,
        } = self.forecaster.predict(level, &point, goal);
        let odds = (odds * self.caution).min(MOST_ODDS);
        let need = match evidence.setup.question {
            _ if goal.bar < 0.0 => {
                self.forecaster
                    .predict(level, &point, Goal { bar: 0.0, ..goal })
                    .odds
            }
            Question::Front | Question::Smallest
                if !goal.guarded && evidence.standings.leader().is_some() =>
            {
                odds.max(UNGUARDED_NEED)
            }
            _ => odds,
        };
        Predictive {
            median: quantiles[1],
            spread: quantiles[2] - quantiles[1],
            chance,
            odds: if goal.guarded { odds } else { UNGUARDED_ODDS },
            need,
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
        let beyond = own.spread * (own.odds / self.cut.max(f32::MIN_POSITIVE)).ln() / TAIL_RATE;
        let reach = (warp.apply(target.bar - target.centre) + beyond).max(own.median + own.spread);
        let upper = target.centre + warp.invert(reach.min(16.0));
        match own.odds < self.cut {
            true => upper.min(target.bar),
            false => upper.max((target.bar + 1e-6 * warp.unit).next_up().next_up()),
        }
    }
}
