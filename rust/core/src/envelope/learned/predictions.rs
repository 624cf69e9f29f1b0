//! Every arm's forecast and U.
//!
//! In a large pool a fit forecasts a weighted sample, in which each arm stands for those passed over.
//! Once that says the search may stop, it forecasts every arm: only such a fit can certify.

use std::ops::Range;

use super::odds::OddsBySize;
use super::risk_model::{RiskModel, Target};
use super::screen::{Need, Screen};
use crate::base::parallel::in_parts_of;
use crate::base::prefetch::{LOOK_AHEAD, prefetch};
use crate::envelope::{Evidence, Predictions, Predictive};
use crate::store::arms::{Arm, Arms};

/// A thread is worth starting for this many forecasts.
const LEAST_PART: usize = 1024;
/// This many are made before any is stored, and still fit the cache then.
const BATCH: usize = 1 << 15;
/// A sample must be this part below the allowed odds, so that the whole pool is forecast only once.
const MARGIN: f64 = 0.15;

#[derive(Debug, Clone, Default)]
pub(super) struct PoolPredictions {
    /// By arm, once there is a fit.
    by_arm: Vec<Predictive>,
    /// The same in brief, for the screen.
    needs: Vec<Need>,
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
        self.needs.resize(arms, Need::of(&Predictive::UNSEEN));
    }

    /// Forecasts arms that have joined since the fit.
    pub fn admit(&mut self, arms: Range<u32>, model: &RiskModel, evidence: &Evidence) {
        let (arms, mut odds): (Vec<u32>, _) =
            (arms.filter(|&arm| open(arm, evidence)).collect(), 0.0);
        self.update(&arms, model, evidence, |_, _, now| {
            odds += f64::from(now.odds)
        });
        self.arms.extend(arms);
        if let Some(totals) = &mut self.totals {
            totals.odds += odds;
        }
    }

    #[inline]
    pub fn prefetch(&self, arm: u32) {
        if let Some(predictive) = self.by_arm.get(arm as usize) {
            prefetch(predictive);
            prefetch(&self.needs[arm as usize]);
        }
    }

    /// Forecasts these arms, which are `open`. `each` sees an arm, its need until now, and its forecast.
    #[inline]
    pub fn update(
        &mut self,
        arms: &[u32],
        model: &RiskModel,
        evidence: &Evidence,
        mut each: impl FnMut(u32, Need, &Predictive),
    ) {
        for &arm in arms.iter().filter(|_| model.common.is_none()) {
            self.targets[arm as usize] = model.target(arm, evidence);
        }
        let mut made = vec![Predictive::SETTLED; arms.len().min(BATCH)];
        for arms in arms.chunks(BATCH) {
            self.predict(arms, &mut made[..arms.len()], model, evidence);
            for (at, (&arm, now)) in arms.iter().zip(&made).enumerate() {
                arms.get(at + LOOK_AHEAD)
                    .inspect(|&&soon| self.prefetch(soon));
                let before = std::mem::replace(&mut self.needs[arm as usize], Need::of(now));
                self.by_arm[arm as usize] = *now;
                each(arm, before, now);
            }
        }
    }

    fn predict(
        &self,
        arms: &[u32],
        made: &mut [Predictive],
        model: &RiskModel,
        evidence: &Evidence,
    ) {
        in_parts_of(LEAST_PART, made, |first, made| {
            let (arms, target) = (&arms[first..first + made.len()], |arm| {
                self.target(arm, model)
            });
            model.tiles(arms, target, evidence, |tile| {
                for (at, said) in tile.predictions() {
                    let arm = arms[at as usize];
                    made[at as usize] =
                        model.predictive(said, (arm, tile.level), target(arm), evidence);
                }
            });
        });
    }

    pub fn settle(&mut self, arm: u32) {
        if let Some(own) = self.by_arm.get_mut(arm as usize) {
            *own = Predictive::SETTLED;
            self.needs[arm as usize] = Need::of(own);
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
        arms.set_uppers(
            &self.arms,
            |soon| self.prefetch(soon),
            |arm, _| self.upper(arm, model),
        );
    }

    /// Forecasts the pool with a new fit, and gives the fit its cut.
    pub fn take(&mut self, model: &mut RiskModel, share: f64, evidence: &Evidence) {
        let size = evidence.arms.len();
        if self.by_arm.is_empty() {
            let first = |(_, record): (u32, &Arm)| match record.failed() {
                true => Predictive::SETTLED,
                false => Predictive {
                    need: f32::from(record.started()),
                    ..Predictive::UNSEEN
                },
            };
            self.by_arm = evidence.arms.iter().map(first).collect();
            self.needs = self.by_arm.iter().map(Need::of).collect();
            self.targets = vec![Target::NONE; if model.common.is_some() { 0 } else { size }];
        }
        let options = &evidence.setup.tuning.guided;
        let wanted = options.window as f64 + options.window_growth * evidence.log.jobs.len() as f64;
        self.fits += 1;
        let sampled = self.screen(wanted, evidence).map(|screen| {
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

    /// One that lets about `wanted` arms through. `None` if the pool has few more.
    fn screen(&self, wanted: f64, evidence: &Evidence) -> Option<Screen> {
        let of_unseen = self.totals.map_or([1.0; 2], |all| all.of_unseen);
        let usual = (of_unseen[0] / of_unseen[1].max(1.0)) as f32;
        (evidence.field().len() as f64 > 2.0 * wanted)
            .then(|| Screen::new(&self.needs, usual, wanted, self.fits, evidence))
    }

    /// The open arms, and how many each stands for. Those of a large pool are sampled if there is a list of
    /// arms to sample `with`.
    pub fn sample(&self, with: Option<&[u32]>, evidence: &Evidence) -> (Vec<u32>, Vec<f32>) {
        let wanted = evidence.setup.tuning.guided.window as f64;
        let screen = (with.and_then(|_| self.screen(wanted, evidence))).unwrap_or(Screen::NONE);
        let mut arms = screen.pick(&self.needs, evidence.field());
        let sure = with.unwrap_or_default();
        arms.retain(|arm| !sure.contains(arm));
        let drawn = arms
            .into_iter()
            .map(|arm| (arm, 1.0 / screen.chance(self.needs[arm as usize])));
        let all = drawn.chain(sure.iter().map(|&arm| (arm, 1.0)));
        all.filter(|&(arm, _)| open(arm, evidence)).unzip()
    }

    /// Forecasts the arms that the screen lets through.
    fn forecast(
        &mut self,
        screen: &Screen,
        model: &RiskModel,
        evidence: &Evidence,
    ) -> (OddsBySize, Totals) {
        let mut arms = screen.pick(&self.needs, evidence.field());
        arms.retain(|&arm| open(arm, evidence));
        let (mut odds, mut totals) = (OddsBySize::new(), Totals::default());
        let leader = evidence.standings.leader().map(|leader| leader.arm);
        self.update(&arms, model, evidence, |arm, before, now| {
            let (stands_for, need) = (f64::from(1.0 / screen.chance(before)), f64::from(now.need));
            totals.needs[0] += need;
            totals.needs[1] += need * (stands_for - 1.0);
            if before == Need::of(&Predictive::UNSEEN) {
                totals.of_unseen = [totals.of_unseen[0] + need, totals.of_unseen[1] + 1.0];
            }
            if Some(arm) != leader {
                odds.add(now.odds, stands_for);
            }
        });
        (self.arms, totals.odds, totals.whole) = (arms, odds.total(), *screen == Screen::NONE);
        (odds, totals)
    }
}
