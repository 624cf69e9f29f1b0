//! A model applied to the pool: each arm's chance of ending above its bar, and from those its U.
//!
//! The arms with the lowest chances are parked, for as long as those sum to the ledger's share. Each
//! arm's U is the score that it passes with the chance at which parking ends. So the gap is within ε
//! just when the chances of all arms fit the share.

use super::cases::Subject;
use super::curve::{Belief, Point};
use super::ladder::Levels;

use super::model::{Model, forecast};
use crate::envelope::{Evidence, Prospect};
use crate::store::features::Column;

/// What an arm is held against.
#[derive(Debug, Clone, Copy)]
pub(super) struct Target {
    /// The score that its heights are measured from: its guard's.
    pub centre: f64,
    /// The highest U that parks it. −∞ without a guard.
    pub bar: f64,
}

impl Target {
    /// `unguarded` is the centre of an arm with no guard.
    #[inline]
    pub fn of(arm: u32, evidence: &Evidence, unguarded: f64) -> Self {
        let Some(guard) = evidence.standings.guard(arm, evidence.terms) else {
            return Self {
                centre: unguarded,
                bar: f64::NEG_INFINITY,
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

/// A fitted model, and the chance at which parking ends.
#[derive(Debug, Clone)]
pub(super) struct Judge {
    pub model: Model,
    pub unguarded: f64,
    optimism: f32,
    cut: f32,
    /// For each level, the t that has that chance.
    quantiles: Vec<f32>,
}

impl Judge {
    /// It parks nothing until it has a cut.
    pub fn new(model: Model, unguarded: f64, optimism: f32) -> Self {
        Self {
            model,
            unguarded,
            optimism,
            cut: 0.0,
            quantiles: Vec::new(),
        }
    }

    pub fn set_cut(&mut self, cut: f32) {
        let levels = self.model.levels.iter();
        let quantiles =
            levels.map(|l| l.as_ref().map_or(0.0, |l| l.luck.tail.quantile(cut.into())));
        (self.cut, self.quantiles) = (cut, quantiles.collect());
    }

    /// The point of an arm below the top.
    #[inline]
    pub fn point(
        &self,
        arm: u32,
        centre: f64,
        columns: &[Column],
        levels: &Levels,
        evidence: &Evidence,
    ) -> Point {
        let record = &evidence.arms[arm];
        let (level, warp) = (levels.of(record.rung()), self.model.warp);
        let height = if level == 0 {
            0.0
        } else {
            warp.height(record.score - centre)
        };
        let earlier = (level > 1).then(|| {
            let mut tallies = evidence.arms.tallies(arm, evidence.log);
            tallies.find(|tally| levels.of(Some(tally.rung)) < level)
        });
        Point {
            height,
            previous: earlier
                .flatten()
                .map_or(height, |tally| warp.height(tally.mean - centre)),
            columns: self.model.places(Subject::Arm(arm), columns, &[]),
        }
    }

    #[inline]
    pub fn prospect(&self, level: u8, point: &Point, target: Target) -> Prospect {
        let Some(fit) = &self.model.levels[level as usize] else {
            return Prospect::UNKNOWN;
        };
        let Belief {
            mean,
            luck,
            ignorance,
            ..
        } = forecast(fit, point);
        let (lift, spread) = (self.optimism * ignorance.sqrt(), luck.sqrt());
        let spreads = [spread, fit.luck.even_spread(mean, spread)];
        let chance_above = |bar: f32| fit.luck.chance(mean + lift, bar, spreads);
        let (chance, need) = match target.bar - target.centre {
            f64::NEG_INFINITY => (1.0, chance_above(0.0).max(0.05)),
            ahead => {
                let chance = chance_above(self.model.warp.height(ahead));
                (
                    chance,
                    if ahead < 0.0 {
                        chance_above(0.0)
                    } else {
                        chance
                    },
                )
            }
        };
        Prospect {
            mean,
            lift,
            spread,
            chance,
            need,
        }
    }

    /// The height that an arm passes with the cut's chance.
    #[inline]
    pub fn reach(&self, level: u8, prospect: &Prospect) -> Option<f32> {
        let fit = self.model.levels[level as usize]
            .as_ref()
            .filter(|_| prospect.spread > 0.0)?;
        let spreads = [
            prospect.spread,
            fit.luck.even_spread(prospect.mean, prospect.spread),
        ];
        Some(fit.luck.reach(
            prospect.mean + prospect.lift,
            self.quantiles[level as usize],
            spreads,
        ))
    }

    #[inline]
    pub fn upper(&self, level: u8, prospect: &Prospect, target: Target) -> f64 {
        let Some(reach) = self.reach(level, prospect) else {
            return f64::INFINITY;
        };
        let upper = target.centre + self.model.warp.ahead(reach);
        // The chance decides, so that rounding cannot park an arm that the union bound left out.
        match prospect.chance < self.cut {
            true => upper.min(target.bar),
            false => upper.max(
                (target.bar + 1e-6 * self.model.warp.unit)
                    .next_up()
                    .next_up(),
            ),
        }
    }
}
