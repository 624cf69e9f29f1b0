//! Catches finished arms that end above what their envelope allowed.

use std::collections::BTreeMap;

use crate::certify::bounds::Bounds;
use crate::config::setup::Setup;
use crate::envelope::Violation;
use crate::stats::radius::Radius;
use crate::stats::tally::Tally;

/// A false alarm needs some L too high (at most 0.45δ, from the ledger) or some arm's mean too low
/// at some rung, which gets this part of δ. Together that is below δ at any pool size. It is no
/// share of the ledger, as withdrawing a certificate never makes one wrong.
const FALSE_ALARM_SHARE: f64 = 0.1;

#[derive(Debug, Clone)]
pub(crate) struct Audit {
    /// Holds for every arm and rung at once.
    radius: Radius,
    /// The rung and U that each arm had when it was drawn from the parked.
    drawn: BTreeMap<u32, (u8, f64)>,
    pub violations: BTreeMap<u32, Violation>,
}

impl Audit {
    pub fn new(setup: &Setup) -> Self {
        Self {
            radius: radius(setup, 0),
            drawn: BTreeMap::new(),
            violations: BTreeMap::new(),
        }
    }

    pub fn grow(&mut self, setup: &Setup, batch: usize) {
        self.radius = radius(setup, batch);
    }

    pub fn note_drawn(&mut self, arm: u32, rung: u8, upper: f64) {
        self.drawn.insert(arm, (rung, upper));
    }

    pub fn drawn(&self) -> impl ExactSizeIterator<Item = u32> + '_ {
        self.drawn.keys().copied()
    }

    /// Holds a given envelope to a finished arm with this `lower` bound.
    pub fn check_given(
        &mut self,
        arm: u32,
        lower: f64,
        mut tallies: impl Iterator<Item = Tally>,
        bounds: &Bounds,
    ) {
        let Some(top) = tallies.next() else { return };
        for tally in tallies {
            let margin = bounds.noise().of(&tally) * self.radius.of(tally.n);
            let bound = bounds.ceiling(arm, &tally) + margin;
            if lower > bound + rounding(top.mean) + rounding(tally.mean) {
                self.record(arm, (tally.rung, bound), top.mean);
            }
        }
    }

    /// Holds a fitted envelope to the U that a finished arm had when it was drawn, or else to the
    /// one that it had `before` its last job.
    pub fn check_fitted(&mut self, arm: u32, lower: f64, score: f64, before: (u8, f64)) {
        let earlier = self.drawn.get(&arm).copied().unwrap_or(before);
        if lower > earlier.1 + 2.0 * rounding(score) {
            self.record(arm, earlier, score);
        }
    }

    fn record(&mut self, arm: u32, (rung, bound): (u8, f64), score: f64) {
        let violation = Violation {
            arm,
            rung,
            bound,
            score,
        };
        self.violations.entry(arm).or_insert(violation);
    }
}

/// The weights 1/(batch + 1)² sum to less than 2.
fn radius(setup: &Setup, batch: usize) -> Radius {
    let means = (setup.capacity.len() * setup.fidelities.len()) as f64;
    Radius::new(FALSE_ALARM_SHARE * setup.delta / means / (batch as f64 + 1.0).powi(2))
}

/// How far a score may be off from rounding alone. Many are computed in single precision.
fn rounding(score: f64) -> f64 {
    let single = f64::from(score as f32) == score;
    score.abs()
        * match single {
            true => f64::from(f32::EPSILON),
            false => 8.0 * f64::EPSILON,
        }
}
