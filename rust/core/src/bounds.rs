//! U and L.
//!
//! With the mean m of n seeds at rung k:
//!
//! ```text
//! U = min over rungs of  m + B + σ·radius(n, δ_U·w/K)      w: the weight of rank F + 1
//! L = max over rungs of  m − σ·radius(n, δ_L/(K_L·N))      K_L: the rungs that may give an L
//! ```
//!
//! Only the best survivor's U has to hold, so U pays for no N. Any arm may lead, so L does.

use crate::arms::Tally;
use crate::envelope::{self, Basis, Envelope};
use crate::ladder::Ladder;
use crate::ledger::{Ledger, survivor_weight};
use crate::noise::Noise;
use crate::radius::Radius;
use crate::schedule::Schedule;
use crate::setup::Setup;

#[derive(Debug, Clone)]
pub(crate) struct Bounds {
    pub envelope: Box<dyn Envelope>,
    pub basis: Basis,
    pub noise: Noise,
    pub upper_radius: Radius,
    pub lower_radius: Radius,
    /// The lowest rung that gives an L.
    pub lower_from: u8,
    /// Under CASH rounds with noise, it gives the radii.
    pub schedule: Option<Schedule>,
    top: u8,
    /// Whether the envelope leaves a bias at the top rung.
    beyond: bool,
    /// U's share for one rung, before the weight for failures.
    upper_share: f64,
    weight: f64,
}

impl Bounds {
    pub fn new(setup: &Setup, ladder: &Ladder, ledger: &Ledger) -> Self {
        let envelope = envelope::build(setup, ledger);
        let basis = envelope.basis();
        let top = ladder.top();
        let trusted = |k: &u8| {
            setup
                .monotone_from
                .is_some_and(|f| ladder.fidelity(*k) >= f)
        };
        let lower_from = (0..top).find(trusted).unwrap_or(top);
        let lower_rungs = f64::from(top - lower_from) + 1.0;
        let upper_share = match basis {
            Basis::Learned => ledger.upper,
            _ => ledger.upper / ladder.len() as f64,
        };
        let weight = survivor_weight(0);
        Self {
            envelope,
            basis,
            noise: Noise::new(setup, ledger.sigma),
            upper_radius: Radius::new(upper_share * weight),
            lower_radius: Radius::new(ledger.lower / lower_rungs / setup.capacity.len() as f64),
            lower_from,
            schedule: Schedule::new(setup, ledger),
            top,
            beyond: setup.target.is_some(),
            upper_share,
            weight,
        }
    }

    /// Pays for `failed` arms. Returns whether U's radius changed.
    pub fn note_failures(&mut self, failed: usize) -> bool {
        let weight = survivor_weight(failed);
        let changed = weight != self.weight;
        if changed {
            self.weight = weight;
            self.upper_radius = self.upper_radius.at_level(self.upper_share * weight);
        }
        changed
    }

    /// The mean plus the envelope: what U at this rung tends to as seeds are added.
    #[inline]
    pub fn ceiling(&self, arm: u32, tally: &Tally) -> f64 {
        match tally.rung == self.top && !self.beyond {
            true => tally.mean,
            false => self.envelope.forecast(arm, tally.rung, tally.mean).ceiling,
        }
    }

    /// U from one rung.
    #[inline(always)]
    pub fn upper_at(&self, arm: u32, tally: &Tally) -> f64 {
        self.ceiling(arm, tally) + self.upper_margin(tally)
    }

    /// What noise adds to U at one rung.
    #[inline]
    pub fn upper_margin(&self, tally: &Tally) -> f64 {
        match self.basis == Basis::Learned && tally.rung != self.top {
            true => 0.0,
            false => self.margin(tally, &self.upper_radius),
        }
    }

    #[inline]
    fn margin(&self, tally: &Tally, radius: &Radius) -> f64 {
        let sigma = self.noise.of(tally);
        match &self.schedule {
            Some(schedule) if sigma > 0.0 => sigma * schedule.radius(tally.first, tally.n),
            _ => sigma * radius.of(tally.n),
        }
    }

    /// U from an arm's tallies, highest rung first.
    #[inline]
    pub fn upper(&self, arm: u32, mut tallies: impl Iterator<Item = Tally>) -> f64 {
        let Some(highest) = tallies.next() else {
            return f64::INFINITY;
        };
        let own = self.upper_at(arm, &highest);
        if self.basis == Basis::Learned {
            return own;
        }
        let least = tallies.fold(own, |least, tally| least.min(self.upper_at(arm, &tally)));
        // A finished arm that plainly beats its earlier U is judged on the top rung alone. That
        // only raises U, and lets a late bloomer earn the seeds that refute a false envelope.
        let beaten = highest.rung == self.top && highest.mean - self.upper_margin(&highest) > least;
        if beaten { own } else { least }
    }

    /// L from an arm's tallies, highest rung first. −∞ when no rung gives one.
    #[inline]
    pub fn lower(&self, tallies: impl Iterator<Item = Tally>) -> f64 {
        tallies
            .take_while(|tally| tally.rung >= self.lower_from)
            .map(|tally| tally.mean - self.margin(&tally, &self.lower_radius))
            .fold(f64::NEG_INFINITY, f64::max)
    }
}
