//! A model applied to the pool: each arm's chance of ending above its bar, and from those its U.
//!
//! The arms with the lowest chances are parked, for as long as those sum to the ledger's share. Each
//! arm's U is the score that it passes with the chance at which parking ends. So the gap is within ε
//! just when the chances of all arms fit the share.

use std::sync::Arc;

use super::cases::Subject;
use super::curve::{Belief, Point};
use super::ladder::Levels;
use super::memo::{Cell, Memo};
use super::model::Model;
use super::warp::uneven;
use crate::envelope::{Evidence, Prospect};
use crate::store::arms::Arm;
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

/// What the arms of a cell share.
#[derive(Debug)]
struct Grid {
    centre: f64,
    prospects: Memo<Prospect>,
    uppers: Memo<f64>,
}

/// A fitted model, and the chance at which parking ends.
#[derive(Debug)]
pub(super) struct Judge {
    columns: Arc<[Column]>,
    levels: Levels,
    /// The target of every arm, if they have the same.
    pub common: Option<Target>,
    grid: Option<Grid>,
    pub model: Model,
    /// The best final score.
    best: f64,
    pub unguarded: f64,
    optimism: f32,
    low_guard: f32,
    cut: f32,
    /// For each level, the t that has that chance.
    quantiles: Vec<f32>,
}

impl Judge {
    /// It parks nothing until it has a cut.
    pub fn new(
        model: Model,
        columns: Arc<[Column]>,
        levels: Levels,
        (best, unguarded): (f64, f64),
        evidence: &Evidence,
    ) -> Self {
        let options = &evidence.setup.tuning.forecast;
        let common = evidence
            .standings
            .one_guard()
            .then(|| Target::of(0, evidence, unguarded));
        let gridded = columns.len() <= 1
            && columns.iter().all(Column::fine)
            && evidence.field().len() > options.gridded;
        Self {
            model,
            best,
            unguarded,
            optimism: options.optimism,
            low_guard: options.low_guard,
            cut: 0.0,
            quantiles: Vec::new(),
            columns,
            levels,
            common,
            grid: common.filter(|_| gridded).map(|target| Grid {
                centre: target.centre,
                prospects: Memo::new(),
                uppers: Memo::new(),
            }),
        }
    }

    /// Until the next fit, one guard stays as it was at this one.
    #[inline]
    pub fn target(&self, arm: u32, evidence: &Evidence) -> Target {
        self.common
            .unwrap_or_else(|| Target::of(arm, evidence, self.unguarded))
    }

    /// The grid, and the arm's cell if it is on that.
    #[inline(always)]
    fn cell(&self, arm: u32, record: &Arm, level: u8) -> Option<(&Grid, Cell)> {
        let grid = self.grid.as_ref().filter(|_| level <= 1)?;
        let gap = ((grid.centre - record.score) / self.model.warp.unit) as f32;
        let code = self.columns.first().map_or(0, |column| column.code(arm));
        Some((grid, Cell::new((level > 0).then_some(gap), code)?))
    }

    /// The prospect of an arm below the top.
    #[inline(always)]
    pub fn prospect_of(&self, arm: u32, target: Target, evidence: &Evidence) -> Prospect {
        let record = &evidence.arms[arm];
        let level = self.levels.of(record.rung());
        match self.cell(arm, record, level) {
            Some((grid, cell)) => grid.prospects.get(cell, || self.prospect_in(cell, target)),
            None => self.prospect(level, &self.point(arm, target.centre, evidence), target),
        }
    }

    fn prospect_in(&self, cell: Cell, target: Target) -> Prospect {
        let height = cell.gap().map_or(0.0, |gap| uneven(-gap));
        let mut point = Point {
            height,
            previous: height,
            ..Point::default()
        };
        point.columns[0] = (self.columns.first()).map_or(0.0, |column| column.place(cell.code()));
        self.prospect(cell.gap().is_some().into(), &point, target)
    }

    /// The U of an arm with this prospect.
    #[inline(always)]
    pub fn upper_of(&self, arm: u32, record: &Arm, prospect: &Prospect, target: Target) -> f64 {
        let level = self.levels.of(record.rung());
        match self.cell(arm, record, level) {
            Some((grid, cell)) => grid
                .uppers
                .get(cell, || self.upper(level, prospect, target)),
            None => self.upper(level, prospect, target),
        }
    }

    pub fn set_cut(&mut self, cut: f32) {
        let levels = self.model.levels.iter();
        let quantiles =
            levels.map(|l| l.as_ref().map_or(0.0, |l| l.luck.tail.quantile(cut.into())));
        (self.cut, self.quantiles) = (cut, quantiles.collect());
    }

    fn point(&self, arm: u32, centre: f64, evidence: &Evidence) -> Point {
        let (columns, levels) = (&self.columns, &self.levels);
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
        } = fit.forecast(point);
        // Most samples have high guards, and scores move more where they are low.
        let depth = match self.common {
            None => self.model.warp.height(self.best - target.centre).max(0.0),
            Some(_) => 0.0,
        };
        let lift = self.optimism * ignorance.sqrt();
        let spread = luck.sqrt() * (1.0 + self.low_guard * depth);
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
        let fit = (self.model.levels.get(level as usize)?)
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
