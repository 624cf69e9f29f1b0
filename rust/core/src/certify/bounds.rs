//! U and L.
//!
//! With the mean m of n seeds at rung k:
//!
//! ```text
//! U = min over rungs of  m + B + σ·radius(n, δ_U·w/K)      w: the weight of rank F + 1
//! L = max over rungs of  m − σ·radius(n, δ_L/(K_L·N))      K_L: the rungs that may give an L
//! ```
//!
//! Only the best survivor's U has to hold, so U pays for no N, unless the goal needs more arms. Any
//! arm may lead, so L does. Each later batch of arms has shares of its own.
//!
//! Beside a forecast, the radii are normal quantiles, with no union over arms, batches or seeds. A wrong
//! answer takes a low U and a high L at once, which makes up for that in simulations, and proves nothing.

use std::ops::Range;

use crate::config::ladder::Ladder;
use crate::config::setup::Setup;
use crate::envelope::Envelope;
use crate::goal::{self, shortlist};
use crate::stats::ledger::{Ledger, survivor_weight};
use crate::stats::noise::Noise;
use crate::stats::radius::Radius;
use crate::stats::round_seeds::RoundSeeds;
use crate::stats::tally::Tally;
use crate::store::arms::Arm;

/// The radii of one batch of arms.
#[derive(Debug, Clone)]
pub(crate) struct Radii {
    pub upper: Radius,
    pub lower: Radius,
    /// For one side of one measured metric.
    pub metric: Radius,
    first_arm: u32,
    /// The arms whose U's the goal rests on.
    covered: usize,
    /// U's share for one rung of one of them, before the weight for failures.
    upper_share: f64,
    weight: f64,
}

impl Radii {
    /// Ranks are weighed in blocks of `covered`. Returns whether U's radius changed.
    fn pay_for(&mut self, failed: usize) -> bool {
        let weight = survivor_weight(failed.div_ceil(self.covered));
        let changed = weight != self.weight;
        if changed {
            self.weight = weight;
            self.upper = self.upper.at_level(self.upper_share * weight);
        }
        changed
    }
}

#[derive(Debug, Clone)]
pub(crate) struct Bounds {
    pub(super) envelope: Envelope,
    pub(super) noise: Noise,
    batches: Vec<Radii>,
    /// The lowest rung that gives an L.
    pub lower_from: u8,
    /// Under CASH rounds with noise, it gives the radii.
    pub round_seeds: Option<RoundSeeds>,
    top: u8,
    /// Whether the envelope leaves a bias at the top rung.
    beyond: bool,
    /// The paired tests' share for one pair, before the weight for failures.
    pair_share: f64,
    failed: usize,
}

impl Bounds {
    pub fn new(setup: &Setup, ladder: &Ladder, ledger: &Ledger) -> Self {
        let top = ladder.top();
        let trusted = |k: &u8| {
            setup
                .monotone_from
                .is_some_and(|f| ladder.fidelity(*k) >= f)
        };
        let lower_from = (0..top).find(trusted).unwrap_or(top);
        let tests = setup.capacity.len() * shortlist::stages(setup);
        let mut bounds = Self {
            envelope: Envelope::new(setup, ledger),
            noise: Noise::new(setup, ledger.sigma),
            batches: Vec::new(),
            lower_from,
            round_seeds: RoundSeeds::new(setup, ledger),
            top,
            beyond: setup.target.is_some(),
            pair_share: ledger.paired / tests as f64,
            failed: 0,
        };
        bounds.add_batch(setup, ledger, 0..setup.capacity.len());
        bounds
    }

    #[inline]
    pub fn envelope(&self) -> &Envelope {
        &self.envelope
    }

    #[inline]
    pub fn noise(&self) -> &Noise {
        &self.noise
    }

    /// Draws the shares of these arms.
    pub(super) fn add_batch(&mut self, setup: &Setup, ledger: &Ledger, arms: Range<usize>) {
        let (first_arm, arms, batch) = (arms.start, arms.len(), self.batches.len() as f64);
        let [upper, lower, metrics] = match first_arm {
            0 => [
                ledger.upper / shortlist::stages(setup) as f64,
                ledger.lower,
                ledger.metrics,
            ],
            _ => {
                let uses = 2 + usize::from(setup.noisy_metrics() > 0);
                [ledger.later_batches / (batch * (batch + 1.0)) / uses as f64; 3]
            }
        };
        let upper_rungs = f64::from(self.top) + 1.0;
        let lower_rungs = f64::from(self.top - self.lower_from) + 1.0;
        let covered = goal::covered(setup, arms);
        let (upper_share, weight) = (upper / upper_rungs / covered as f64, survivor_weight(0));
        let (upper_share, [upper, lower]) = match self.envelope {
            Envelope::Forecast(_) => {
                let share = ledger.upper
                    / (shortlist::stages(setup) * goal::covered(setup, setup.capacity.len()))
                        as f64;
                (
                    share,
                    [share * weight, ledger.lower / lower_rungs].map(Radius::normal),
                )
            }
            Envelope::Bound(_) => (
                upper_share,
                [upper_share * weight, lower / lower_rungs / arms as f64].map(Radius::new),
            ),
        };
        self.batches.push(Radii {
            upper,
            lower,
            metric: Radius::new(metrics / (2 * setup.noisy_metrics().max(1) * arms) as f64),
            first_arm: first_arm as u32,
            covered,
            upper_share,
            weight,
        });
        let failed = self.failed;
        if let Some(batch) = self.batches.last_mut() {
            batch.pay_for(failed);
        }
    }

    /// The batch that an arm came in: 0 for the first pool.
    #[inline]
    pub fn batch(&self, arm: u32) -> usize {
        self.batches[1..].partition_point(|batch| batch.first_arm <= arm)
    }

    #[inline]
    pub fn radii(&self, arm: u32) -> &Radii {
        &self.batches[self.batch(arm)]
    }

    /// The chance allowed to one paired test in the first pool.
    pub fn pair_level(&self) -> f64 {
        self.pair_share * self.batches[0].weight
    }

    /// Pays for `failed` arms. Returns whether some radius changed.
    pub(super) fn note_failures(&mut self, failed: usize) -> bool {
        self.failed = failed;
        let paid = self.batches.iter_mut().map(|batch| batch.pay_for(failed));
        paid.filter(|&changed| changed).count() > 0
    }

    /// B at a rung. A forecast states none below the top.
    #[inline]
    pub fn rise(&self, arm: u32, rung: u8) -> f64 {
        match self.envelope.bound() {
            _ if rung == self.top && !self.beyond => 0.0,
            bound => bound.map_or(f64::INFINITY, |bound| bound.rise(arm, rung)),
        }
    }

    /// The mean plus B: what U at this rung tends to as seeds are added.
    #[inline]
    pub fn ceiling(&self, arm: u32, tally: &Tally) -> f64 {
        tally.mean + self.rise(arm, tally.rung)
    }

    /// What noise adds to U at one rung.
    #[inline]
    pub fn upper_margin(&self, arm: u32, tally: &Tally) -> f64 {
        self.margin(tally, &self.radii(arm).upper)
    }

    #[inline]
    fn margin(&self, tally: &Tally, radius: &Radius) -> f64 {
        let sigma = self.noise.of(tally);
        match &self.round_seeds {
            Some(rounds) if sigma > 0.0 => sigma * rounds.radius(tally.first, tally.n),
            _ => sigma * radius.of(tally.n),
        }
    }

    /// U from an arm's tallies, highest rung first.
    #[inline]
    pub fn upper(&self, arm: u32, mut tallies: impl Iterator<Item = Tally>) -> f64 {
        let of = |tally: Tally| self.ceiling(arm, &tally) + self.upper_margin(arm, &tally);
        let highest = tallies.next();
        match (&self.envelope, highest) {
            (Envelope::Forecast(own), _) if highest.is_none_or(|tally| tally.rung < self.top) => {
                own.upper(arm)
            }
            (_, None) => f64::INFINITY,
            (Envelope::Forecast(_), Some(highest)) => of(highest),
            (Envelope::Bound(_), Some(highest)) => {
                let least = tallies.map(of).fold(of(highest), f64::min);
                // A finished arm that plainly beats its earlier U is judged on the top rung alone. That
                // only raises U, and lets a late bloomer earn the seeds that refute a false envelope.
                let low = highest.mean - self.upper_margin(arm, &highest);
                if highest.rung == self.top && low > least {
                    of(highest)
                } else {
                    least
                }
            }
        }
    }

    /// The same for an arm whose one seed has just climbed to a rung below the top. Its `record` has the
    /// U of the lower rungs, so those need not be read.
    #[inline]
    pub fn upper_after(&self, arm: u32, record: &Arm) -> f64 {
        let tally = Tally::single(record.rung().unwrap_or(0), record.score);
        match &self.envelope {
            Envelope::Forecast(own) => own.upper(arm),
            Envelope::Bound(_) => record.upper.min(self.upper(arm, [tally].into_iter())),
        }
    }

    /// L from an arm's tallies, highest rung first. −∞ when no rung gives one.
    #[inline]
    pub fn lower(&self, arm: u32, tallies: impl Iterator<Item = Tally>) -> f64 {
        tallies
            .take_while(|tally| tally.rung >= self.lower_from)
            .map(|tally| tally.mean - self.margin(&tally, &self.radii(arm).lower))
            .fold(f64::NEG_INFINITY, f64::max)
    }
}
