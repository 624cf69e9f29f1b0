//! Every arm's prospect and U.
//!
//! While a large pool has work enough in hand, a fit passes over the arms that can wait: most of the
//! untried, and those that had next to no chance. Only a fit that passes over none can certify.

use super::pool::Judge;
use super::risk::Chances;
use crate::base::draw::draw;
use crate::base::parallel::in_parts_of;
use crate::base::prefetch::prefetch;
use crate::envelope::{Evidence, Outlook, Prospect};
use crate::store::arms::Arms;

/// A thread is worth starting for this many forecasts.
const LEAST_PART: usize = 4096;
/// Untried arms are looked at in blocks of this many neighbours, while there are very many.
const BLOCK: u32 = 8;

#[derive(Debug, Clone, Default)]
pub(super) struct Survey {
    /// By arm, once there is a fit.
    prospects: Vec<Prospect>,
    pub uppers: Vec<f64>,
    /// The arms that the last fit forecast, and those that have had a score since.
    arms: Vec<u32>,
    scored: Vec<u32>,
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
        if let Some((prospect, upper)) = self
            .prospects
            .get(arm as usize)
            .zip(self.uppers.get(arm as usize))
        {
            prefetch(prospect);
            prefetch(upper);
        }
    }

    /// Takes in an arm's new score.
    #[inline]
    pub fn update(&mut self, arm: u32, judge: &Judge, evidence: &Evidence) {
        let at = arm as usize;
        if open(arm, evidence) {
            self.prospects[at] = judge.prospect_of(arm, evidence);
            self.uppers[at] = judge.upper_of(arm, &self.prospects[at], evidence);
            self.scored.push(arm);
        } else {
            self.prospects[at] = Prospect::SETTLED;
        }
    }

    pub fn write_uppers(&self, arms: &mut Arms, top: u8) {
        let write = |arm: u32, arms: &mut Arms| {
            if !arms[arm].failed() && arms[arm].rung() != Some(top) {
                arms.set_upper(
                    arm,
                    self.uppers
                        .get(arm as usize)
                        .copied()
                        .unwrap_or(f64::INFINITY),
                );
            }
        };
        match self.risk {
            Some(_) => self.arms.iter().for_each(|&arm| write(arm, arms)),
            None => (0..arms.len() as u32).for_each(|arm| write(arm, arms)),
        }
    }

    /// Forecasts the pool with a new fit, and gives the fit its cut.
    pub fn take(&mut self, judge: &mut Judge, share: f64, evidence: &Evidence) {
        let (size, field) = (evidence.arms.len(), evidence.field().len());
        let fresh = self.prospects.is_empty();
        self.prospects.resize(size, Prospect::UNSEEN);
        self.uppers.resize(size, f64::INFINITY);
        let mut whole = field <= 2 * evidence.setup.tuning.forecast.window;
        if !whole {
            self.arms = self.pressing(fresh, share, evidence);
            self.forecast(judge, evidence);
            let needs: f32 = self
                .arms
                .iter()
                .map(|&arm| self.prospects[arm as usize].need)
                .sum();
            whole = f64::from(needs) <= if self.seen < 1.0 { 1.0 } else { share };
        }
        if whole {
            self.arms = evidence
                .field()
                .filter(|&arm| open(arm, evidence))
                .collect();
            self.seen = 1.0;
            self.forecast(judge, evidence);
        }
        self.scored.clear();
        let mut chances = Chances::new();
        let leader = evidence.standings.leader().map(|leader| leader.arm);
        for &arm in self.arms.iter().filter(|&&arm| Some(arm) != leader) {
            chances.add(self.prospects[arm as usize].chance);
        }
        judge.set_cut(chances.cut(share));
        self.risk = Some(if whole {
            chances.total()
        } else {
            f64::INFINITY
        });
        let (judge, prospects) = (&*judge, &self.prospects);
        each_of(&self.arms, &mut self.uppers, |arm| {
            judge.upper_of(arm, &prospects[arm as usize], evidence)
        });
    }

    /// The arms that may be worth a step before the next fit.
    fn pressing(&mut self, fresh: bool, share: f64, evidence: &Evidence) -> Vec<u32> {
        let (arms, field) = (evidence.arms, evidence.field().len());
        let least = (0.1 * share / field as f64) as f32;
        let mut kept = vec![0u64; arms.len().div_ceil(64)];
        let mut keep = |arm: u32| kept[arm as usize / 64] |= 1 << (arm % 64);
        for &arm in self.arms.iter().chain(&self.scored) {
            if self.prospects[arm as usize].chance > least {
                keep(arm);
            }
        }
        let (before, started) = (
            self.seen,
            arms.at_rung().iter().sum::<usize>() + evidence.log.count_out(),
        );
        self.seen =
            before.max((evidence.setup.tuning.forecast.window + 3 * started) as f32 / field as f32);
        if self.seen > before && before < 1.0 {
            let due =
                |arm: u32| (before..self.seen).contains(&draw(!evidence.setup.seed, arm / BLOCK));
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
        let bits = |(word, mut bits): (u32, u64)| {
            std::iter::from_fn(move || {
                let bit = (bits != 0).then(|| bits.trailing_zeros())?;
                bits &= bits - 1;
                Some(64 * word + bit)
            })
        };
        (0..)
            .zip(kept)
            .flat_map(bits)
            .filter(|&arm| open(arm, evidence))
            .collect()
    }

    fn forecast(&mut self, judge: &Judge, evidence: &Evidence) {
        each_of(&self.arms, &mut self.prospects, |arm| {
            judge.prospect_of(arm, evidence)
        });
    }
}

/// Sets the cells of these arms, on several threads if they are many and in order.
fn each_of<T: Send>(arms: &[u32], cells: &mut [T], value: impl Fn(u32) -> T + Sync) {
    if arms.len() < 2 * LEAST_PART || !arms.is_sorted() {
        return arms
            .iter()
            .for_each(|&arm| cells[arm as usize] = value(arm));
    }
    in_parts_of(
        LEAST_PART * cells.len() / arms.len(),
        cells,
        |first, part| {
            let [start, end] = [first, first + part.len()]
                .map(|at| arms.partition_point(|&arm| (arm as usize) < at));
            arms[start..end]
                .iter()
                .for_each(|&arm| part[arm as usize - first] = value(arm));
        },
    );
}
