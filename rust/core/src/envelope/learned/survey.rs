//! Every arm's prospect and U.
//!
//! While a large pool has work enough in hand, a fit passes over the arms that can wait: most of the
//! untried, and those that had next to no chance. Only a fit that passes over none can certify.

use std::hint::black_box;

use super::pool::{Judge, Target};
use super::risk::Chances;
use crate::base::bits::Bits;
use crate::base::draw::draw;
use crate::base::parallel::for_arms;
use crate::base::prefetch::prefetch;
use crate::envelope::{Evidence, Outlook, Prospect};
use crate::store::arms::{Arm, Arms};

/// A thread is worth starting for this many forecasts.
const LEAST_PART: usize = 4096;
/// What this many arms are forecast from is fetched into cache at once.
const TILE: usize = 64;
/// Untried arms are looked at in blocks of this many neighbours, while there are very many.
const BLOCK: u32 = 8;

#[derive(Debug, Clone, Default)]
pub(super) struct Survey {
    /// By arm, once there is a fit.
    prospects: Vec<Prospect>,
    /// What each prospect was held against, unless all arms have the same.
    targets: Vec<Target>,
    /// The arms that the last fit forecast.
    arms: Vec<u32>,
    /// The arms that the next fit may not pass over, as their chance is above the `least`.
    pressing: Bits,
    least: f32,
    /// The share of the blocks whose untried arms have been looked at.
    seen: f32,
    risk: Option<f64>,
}

/// Whether the arm's final score is in doubt, and matters.
#[inline]
pub(super) fn open(arm: u32, evidence: &Evidence) -> bool {
    let record = &evidence.arms[arm];
    !record.failed() && record.rung() != Some(evidence.ladder.top())
}

impl Survey {
    pub fn outlook(&self) -> Outlook<'_> {
        Outlook {
            prospects: &self.prospects,
            arms: &self.arms,
            risk: self.risk.unwrap_or(f64::INFINITY),
        }
    }

    #[inline]
    pub fn prefetch(&self, arm: u32) {
        if let Some(prospect) = self.prospects.get(arm as usize) {
            prefetch(prospect);
        }
    }

    /// Takes in an arm's new score.
    #[inline(always)]
    pub fn update(&mut self, arm: u32, judge: &Judge, evidence: &Evidence) {
        let prospect = if open(arm, evidence) {
            let target = judge.target(arm, evidence);
            if let Some(kept) = self.targets.get_mut(arm as usize) {
                *kept = target;
            }
            judge.prospect_of(arm, target, evidence)
        } else {
            Prospect::SETTLED
        };
        self.prospects[arm as usize] = prospect;
        self.pressing.set(arm, prospect.chance > self.least);
    }

    pub fn note_failed(&mut self, arm: u32) {
        if !self.prospects.is_empty() {
            self.pressing.set(arm, false);
        }
    }

    #[inline(always)]
    fn target(&self, arm: u32, judge: &Judge) -> Target {
        judge.common.unwrap_or_else(|| self.targets[arm as usize])
    }

    /// The U of an arm at this level.
    pub fn upper(&self, arm: u32, level: u8, judge: &Judge) -> f64 {
        judge.upper(
            level,
            &self.prospects[arm as usize],
            self.target(arm, judge),
        )
    }

    /// The same, and quicker in a large pool.
    #[inline(always)]
    pub fn upper_of(&self, arm: u32, record: &Arm, judge: &Judge) -> f64 {
        let (prospect, target) = (&self.prospects[arm as usize], self.target(arm, judge));
        judge.upper_of(arm, record, prospect, target)
    }

    /// Sets the U of the arms that the last fit forecast.
    pub fn write_uppers(&self, arms: &mut Arms, judge: &Judge) {
        arms.set_uppers(&self.arms, |arm, record| self.upper_of(arm, record, judge));
    }

    /// Forecasts the pool with a new fit, and gives the fit its cut.
    pub fn take(&mut self, judge: &mut Judge, share: f64, evidence: &Evidence) {
        let (size, field) = (evidence.arms.len(), evidence.field().len());
        let fresh = self.prospects.is_empty();
        if fresh {
            (self.prospects, self.pressing) = (vec![Prospect::UNSEEN; size], Bits::new(size));
            self.targets = vec![Target::NONE; if judge.common.is_some() { 0 } else { size }];
        }
        self.least = (0.1 * share / field as f64) as f32;
        let partial = (field > 2 * evidence.setup.tuning.forecast.window).then(|| {
            self.choose(fresh, evidence);
            self.forecast(judge, evidence)
        });
        let enough = if self.seen < 1.0 { 1.0 } else { share };
        let partial = partial.filter(|sums| sums.needs > enough);
        let whole = partial.is_none();
        let sums = partial.unwrap_or_else(|| {
            self.arms.clear();
            (self.arms).extend(evidence.field().filter(|&arm| open(arm, evidence)));
            self.seen = 1.0;
            self.forecast(judge, evidence)
        });
        judge.set_cut(sums.chances.cut(share));
        self.risk = Some(if whole {
            sums.chances.total()
        } else {
            f64::INFINITY
        });
    }

    /// Lists the arms that may be worth a step before the next fit.
    fn choose(&mut self, fresh: bool, evidence: &Evidence) {
        let (arms, field) = (evidence.arms, evidence.field().len());
        let mut keep = |arm: u32| self.pressing.set(arm, open(arm, evidence));
        let started = arms.at_rung().iter().sum::<usize>() + evidence.log.count_out();
        let window = evidence.setup.tuning.forecast.window + 3 * started;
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
    fn forecast(&mut self, judge: &Judge, evidence: &Evidence) -> Sums {
        if judge.common.is_none() {
            for_arms(
                LEAST_PART,
                &self.arms,
                &mut self.targets,
                |arms, first, part| {
                    for &arm in arms {
                        part[arm as usize - first] = judge.target(arm, evidence);
                    }
                },
            );
        }
        let mut prospects = std::mem::take(&mut self.prospects);
        let parts = for_arms(
            LEAST_PART,
            &self.arms,
            &mut prospects,
            |arms, first, part| self.forecast_part(arms, first, part, judge, evidence),
        );
        self.prospects = prospects;
        let mut all = Sums::new(self.prospects.len());
        for sums in parts {
            all.chances = all.chances.merge(sums.chances);
            all.needs += sums.needs;
            all.pressing.add(&sums.pressing);
        }
        std::mem::swap(&mut self.pressing, &mut all.pressing);
        all
    }

    /// `part` holds the prospects from arm `first` on.
    fn forecast_part(
        &self,
        arms: &[u32],
        first: usize,
        part: &mut [Prospect],
        judge: &Judge,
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
                let prospect = judge.prospect_of(arm, self.target(arm, judge), evidence);
                part[arm as usize - first] = prospect;
                sums.needs += f64::from(prospect.need);
                sums.pressing.set(arm, prospect.chance > self.least);
                if Some(arm) != leader {
                    sums.chances.add(prospect.chance);
                }
            }
        }
        sums
    }
}

/// What the forecasts of some arms come to.
struct Sums {
    chances: Chances,
    needs: f64,
    pressing: Bits,
}

impl Sums {
    fn new(arms: usize) -> Self {
        Self {
            chances: Chances::new(),
            needs: 0.0,
            pressing: Bits::new(arms),
        }
    }
}
