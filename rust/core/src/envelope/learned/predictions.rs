//! Every arm's forecast and U.
//!
//! While a large pool has work enough in hand, a fit passes over the arms that can wait: most of the
//! untried, and those that had next to no chance. Only a fit that passes over none can certify.

use std::hint::black_box;
use std::ops::Range;

use super::odds::OddsBySize;
use super::risk_model::{RiskModel, Target};
use crate::base::bits::Bits;
use crate::base::draw::draw;
use crate::base::parallel::for_arms;
use crate::base::prefetch::prefetch;
use crate::envelope::{Evidence, Predictions, Predictive};
use crate::store::arms::Arms;

/// A thread is worth starting for this many forecasts.
const LEAST_PART: usize = 4096;
/// What this many arms are forecast from is fetched into cache at once.
const TILE: usize = 64;
/// Untried arms are looked at in blocks of this many neighbours, while there are very many.
const BLOCK: u32 = 8;

#[derive(Debug, Clone, Default)]
pub(super) struct PoolPredictions {
    /// By arm, once there is a fit.
    by_arm: Vec<Predictive>,
    /// What each forecast was held against, unless all arms have the same.
    targets: Vec<Target>,
    /// The arms that the last fit forecast.
    arms: Vec<u32>,
    /// The arms that the next fit may not pass over, as their odds are above the `least`.
    pressing: Bits,
    least: f32,
    /// The share of the blocks whose untried arms have been looked at.
    seen: f32,
    /// The sum of the odds, in which the untried arms that were looked at stand for all; and whether
    /// that was every arm.
    odds: Option<(f64, bool)>,
}

/// Whether the arm's final score is in doubt, and matters.
#[inline]
pub(super) fn open(arm: u32, evidence: &Evidence) -> bool {
    let record = &evidence.arms[arm];
    !record.failed() && record.rung() != Some(evidence.ladder.top())
}

impl PoolPredictions {
    pub fn view(&self) -> Predictions<'_> {
        Predictions {
            by_arm: &self.by_arm,
            arms: &self.arms,
            odds: (self.odds.filter(|odds| odds.1)).map_or(f64::INFINITY, |odds| odds.0),
            estimate: self.odds.map_or(f64::INFINITY, |odds| odds.0),
        }
    }

    pub fn grow(&mut self, arms: usize) {
        self.by_arm.resize(arms, Predictive::UNSEEN);
        self.pressing.grow(arms);
    }

    /// Forecasts arms that have joined since the fit.
    pub fn admit(&mut self, arms: Range<u32>, model: &RiskModel, evidence: &Evidence) {
        for arm in arms.filter(|&arm| open(arm, evidence)) {
            self.update(arm, model, evidence);
            self.arms.push(arm);
            if let Some((odds, _)) = &mut self.odds {
                *odds += f64::from(self.by_arm[arm as usize].odds);
            }
        }
    }

    #[inline]
    pub fn prefetch(&self, arm: u32) {
        if let Some(predictive) = self.by_arm.get(arm as usize) {
            prefetch(predictive);
        }
    }

    /// Takes in an arm's new score.
    #[inline(always)]
    pub fn update(&mut self, arm: u32, model: &RiskModel, evidence: &Evidence) {
        let predictive = if open(arm, evidence) {
            let target = model.target(arm, evidence);
            if let Some(kept) = self.targets.get_mut(arm as usize) {
                *kept = target;
            }
            model.predict(arm, target, evidence)
        } else {
            Predictive::SETTLED
        };
        self.by_arm[arm as usize] = predictive;
        self.pressing.set(arm, predictive.odds > self.least);
    }

    pub fn note_failed(&mut self, arm: u32) {
        if !self.by_arm.is_empty() {
            self.pressing.set(arm, false);
        }
    }

    #[inline(always)]
    fn target(&self, arm: u32, model: &RiskModel) -> Target {
        model.common.unwrap_or_else(|| self.targets[arm as usize])
    }

    #[inline(always)]
    pub fn upper(&self, arm: u32, model: &RiskModel) -> f64 {
        model.upper(&self.by_arm[arm as usize], self.target(arm, model))
    }

    /// Sets the U of the arms that the last fit forecast.
    pub fn write_uppers(&self, arms: &mut Arms, model: &RiskModel) {
        arms.set_uppers(&self.arms, |arm, _| self.upper(arm, model));
    }

    /// Forecasts the pool with a new fit, and gives the fit its cut.
    pub fn take(&mut self, model: &mut RiskModel, share: f64, evidence: &Evidence) {
        let (size, field) = (evidence.arms.len(), evidence.field().len());
        let fresh = self.by_arm.is_empty();
        if fresh {
            (self.by_arm, self.pressing) = (vec![Predictive::UNSEEN; size], Bits::new(size));
            self.targets = vec![Target::NONE; if model.common.is_some() { 0 } else { size }];
        }
        self.least = (0.1 * share / field as f64) as f32;
        let partial = (field > 2 * evidence.setup.tuning.guided.window).then(|| {
            self.choose(fresh, evidence);
            self.forecast(model, evidence)
        });
        // The untried arms that were looked at stand for those that were not.
        let (seen, unsure) = (
            f64::from(self.seen.min(1.0)),
            if self.seen < 1.0 { 2.0 } else { 1.0 },
        );
        let partial = partial.filter(|sums| sums.needs[0] / seen + sums.needs[1] > unsure * share);
        let whole = partial.is_none();
        let sums = partial.unwrap_or_else(|| {
            self.arms.clear();
            (self.arms).extend(evidence.field().filter(|&arm| open(arm, evidence)));
            self.seen = 1.0;
            self.forecast(model, evidence)
        });
        model.cut = sums.odds.cut(share);
        let unseen = sums.needs[0] * (1.0 / f64::from(self.seen.min(1.0)) - 1.0);
        self.odds = Some((sums.odds.total() + unseen, whole));
    }

    /// Lists the arms that may be worth a step before the next fit.
    fn choose(&mut self, fresh: bool, evidence: &Evidence) {
        let (arms, field) = (evidence.arms, evidence.field().len());
        let mut keep = |arm: u32| self.pressing.set(arm, open(arm, evidence));
        let started = arms.at_rung().iter().sum::<usize>() + evidence.log.count_out();
        let window = evidence.setup.tuning.guided.window + 3 * started;
        let unseen = self.seen..self.seen.max(window as f32 / field as f32);
        if !unseen.is_empty() && unseen.start < 1.0 {
            let due = |arm: u32| unseen.contains(&draw(!evidence.setup.seed, arm / BLOCK));
            if field == arms.len() {
                let firsts = (0..field as u32).step_by(BLOCK as usize);
                let block = |first: u32| first..(first + BLOCK).min(field as u32);
                (firsts.filter(|&arm| due(arm)).flat_map(block)).for_each(&mut keep);
            } else {
                (evidence.field().filter(|&arm| due(arm))).for_each(&mut keep);
            }
        }
        if fresh {
            (evidence.field().filter(|&arm| arms[arm].started())).for_each(keep);
        }
        self.seen = unseen.end;
        self.pressing.list(&mut self.arms);
    }

    /// Forecasts the listed arms.
    fn forecast(&mut self, model: &RiskModel, evidence: &Evidence) -> Sums {
        if model.common.is_none() {
            for_arms(
                LEAST_PART,
                &self.arms,
                &mut self.targets,
                |arms, first, part| {
                    for &arm in arms {
                        part[arm as usize - first] = model.target(arm, evidence);
                    }
                },
            );
        }
        let mut by_arm = std::mem::take(&mut self.by_arm);
        let parts = for_arms(LEAST_PART, &self.arms, &mut by_arm, |arms, first, part| {
            self.forecast_part(arms, first, part, model, evidence)
        });
        self.by_arm = by_arm;
        let mut all = Sums::new(self.by_arm.len());
        for sums in parts {
            all.odds = all.odds.merge(sums.odds);
            all.needs = [0, 1].map(|k| all.needs[k] + sums.needs[k]);
            all.pressing.add(&sums.pressing);
        }
        std::mem::swap(&mut self.pressing, &mut all.pressing);
        all
    }

    /// `part` holds the forecasts from arm `first` on.
    fn forecast_part(
        &self,
        arms: &[u32],
        first: usize,
        part: &mut [Predictive],
        model: &RiskModel,
        evidence: &Evidence,
    ) -> Sums {
        let mut sums = Sums::new(evidence.arms.len());
        let leader = evidence.standings.leader().map(|leader| leader.arm);
        for tile in arms.chunks(TILE) {
            for &arm in tile {
                prefetch(&part[arm as usize - first]);
                prefetch(&evidence.arms[arm]);
            }
            for &arm in tile {
                if evidence.arms[arm].rung() > Some(0) {
                    black_box(
                        evidence
                            .arms
                            .tallies(arm, evidence.log)
                            .nth(1)
                            .map(|t| t.mean),
                    );
                }
            }
            for &arm in tile {
                let predictive = model.predict(arm, self.target(arm, model), evidence);
                part[arm as usize - first] = predictive;
                sums.needs[usize::from(evidence.arms[arm].started())] += f64::from(predictive.need);
                sums.pressing.set(arm, predictive.odds > self.least);
                if Some(arm) != leader {
                    sums.odds.add(predictive.odds);
                }
            }
        }
        sums
    }
}

/// What the forecasts of some arms come to.
struct Sums {
    odds: OddsBySize,
    /// Of the untried, and of the others.
    needs: [f64; 2],
    pressing: Bits,
}

impl Sums {
    fn new(arms: usize) -> Self {
        Self {
            odds: OddsBySize::new(),
            needs: [0.0; 2],
            pressing: Bits::new(arms),
        }
    }
}
