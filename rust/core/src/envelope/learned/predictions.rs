//! Every arm's forecast and U.
//!
//! In a large pool a fit forecasts a weighted sample, in which each arm stands for those passed over.
//! Once that says the search may stop, it forecasts every arm: only such a fit can certify.

use std::hint::black_box;
use std::ops::Range;

use super::odds::OddsBySize;
use super::risk_model::{RiskModel, Target};
use super::screen::Screen;
use crate::base::parallel::for_arms;
use crate::base::prefetch::prefetch;
use crate::envelope::{Evidence, Predictions, Predictive};
use crate::store::arms::{Arm, Arms};

/// A thread is worth starting for this many forecasts.
const LEAST_PART: usize = 4096;
/// What this many arms are forecast from is fetched into cache at once.
const TILE: usize = 64;
/// A sample must be this part below the allowed odds, so that the whole pool is forecast only once.
const MARGIN: f64 = 0.15;

#[derive(Debug, Clone, Default)]
pub(super) struct PoolPredictions {
    /// By arm, once there is a fit.
    by_arm: Vec<Predictive>,
    /// What each forecast was held against, unless all arms have the same.
    targets: Vec<Target>,
    /// The arms that the last fit forecast.
    arms: Vec<u32>,
    /// What they come to, with the arms that they stand for.
    totals: Option<Totals>,
    fits: u64,
}

#[derive(Debug, Clone, Copy, Default)]
struct Totals {
    odds: f64,
    /// The needs of the arms that were forecast, and of those passed over.
    needs: [f64; 2],
    /// The needs of the arms that had never been forecast, and their number.
    of_unseen: [f64; 2],
    whole: bool,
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
            odds: (self.totals.filter(|all| all.whole)).map_or(f64::INFINITY, |all| all.odds),
            estimate: self.totals.map_or(f64::INFINITY, |all| all.odds),
            passed_over: self.totals.map_or(0.0, |all| all.needs[1]),
        }
    }

    pub fn grow(&mut self, arms: usize) {
        self.by_arm.resize(arms, Predictive::UNSEEN);
    }

    /// Forecasts arms that have joined since the fit.
    pub fn admit(&mut self, arms: Range<u32>, model: &RiskModel, evidence: &Evidence) {
        for arm in arms.filter(|&arm| open(arm, evidence)) {
            self.update(arm, model, evidence);
            self.arms.push(arm);
            if let Some(totals) = &mut self.totals {
                totals.odds += f64::from(self.by_arm[arm as usize].odds);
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
    }

    pub fn note_failed(&mut self, arm: u32) {
        if let Some(own) = self.by_arm.get_mut(arm as usize) {
            *own = Predictive::SETTLED;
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
        if self.by_arm.is_empty() {
            let first = |(_, record): (u32, &Arm)| match record.failed() {
                true => Predictive::SETTLED,
                false => Predictive {
                    need: f32::from(record.started()),
                    ..Predictive::UNSEEN
                },
            };
            self.by_arm = evidence.arms.iter().map(first).collect();
            self.targets = vec![Target::NONE; if model.common.is_some() { 0 } else { size }];
        }
        let options = &evidence.setup.tuning.guided;
        let wanted = options.window as f64 + options.window_growth * evidence.log.jobs.len() as f64;
        let of_unseen = self.totals.map_or([1.0; 2], |all| all.of_unseen);
        self.fits += 1;
        let sampled = (field as f64 > 2.0 * wanted).then(|| {
            let usual = (of_unseen[0] / of_unseen[1].max(1.0)) as f32;
            let screen = Screen::new(&self.by_arm, usual, wanted, self.fits, evidence);
            let (odds, mut all) = self.forecast(&screen, model, evidence);
            all.needs[1] += MARGIN * share;
            (odds, all)
        });
        let (odds, totals) = sampled
            .filter(|(_, all)| all.needs[0] + all.needs[1] > share)
            .unwrap_or_else(|| self.forecast(&Screen::NONE, model, evidence));
        model.cut = odds.cut(share);
        self.totals = Some(totals);
    }

    /// Forecasts the arms that the screen lets through.
    fn forecast(
        &mut self,
        screen: &Screen,
        model: &RiskModel,
        evidence: &Evidence,
    ) -> (OddsBySize, Totals) {
        let passes = |&arm: &u32| screen.passes(arm, &self.by_arm[arm as usize]);
        self.arms.clear();
        (self.arms).extend(
            evidence
                .field()
                .filter(passes)
                .filter(|&arm| open(arm, evidence)),
        );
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
            self.forecast_part(arms, first, part, screen, model, evidence)
        });
        self.by_arm = by_arm;
        let (mut odds, mut all) = (OddsBySize::new(), Totals::default());
        for (own_odds, own) in parts {
            odds = odds.merge(own_odds);
            all.needs = [0, 1].map(|k| all.needs[k] + own.needs[k]);
            all.of_unseen = [0, 1].map(|k| all.of_unseen[k] + own.of_unseen[k]);
        }
        (all.odds, all.whole) = (odds.total(), *screen == Screen::NONE);
        (odds, all)
    }

    /// `part` holds the forecasts from arm `first` on.
    fn forecast_part(
        &self,
        arms: &[u32],
        first: usize,
        part: &mut [Predictive],
        screen: &Screen,
        model: &RiskModel,
        evidence: &Evidence,
    ) -> (OddsBySize, Totals) {
        let (mut odds, mut totals) = (OddsBySize::new(), Totals::default());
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
                let before = std::mem::replace(&mut part[arm as usize - first], predictive);
                let stands_for = 1.0 / f64::from(screen.chance(&before));
                let need = f64::from(predictive.need);
                totals.needs[0] += need;
                totals.needs[1] += need * (stands_for - 1.0);
                if before.unseen() && before.need == 0.0 {
                    totals.of_unseen = [totals.of_unseen[0] + need, totals.of_unseen[1] + 1.0];
                }
                if Some(arm) != leader {
                    odds.add(predictive.odds, stands_for);
                }
            }
        }
        (odds, totals)
    }
}
