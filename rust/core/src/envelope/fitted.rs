//! A fitted envelope, taken out of its search: to look at, and to start the next search from.
//!
//! What carries over is the curves and not the coefficients. Ranks of capacity and margins belong to
//! a pool, so the next search works them out for its own.

use super::Evidence;
use crate::capacity::Capacity;

/// One point of a curve.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Stop {
    /// The rung.
    pub rung: u8,
    /// The mean score there, signed so that higher is better.
    pub score: f64,
    /// The σ of that mean.
    pub noise: f64,
}

/// One arm that an envelope was fitted on.
#[derive(Debug, Clone, PartialEq)]
pub struct Curve {
    /// Its value in each column of capacity.
    pub capacity: Vec<f64>,
    /// By rising rung.
    pub stops: Vec<Stop>,
    /// Whether it ended above its bound, so that the envelope must be widened to cover it.
    pub beat_bound: bool,
}

impl Curve {
    pub(super) fn of(arm: u32, capacity: &Capacity, evidence: &Evidence) -> Self {
        let mut stops: Vec<Stop> = (evidence.arms.tallies(arm, evidence.log))
            .map(|tally| Stop {
                rung: tally.rung,
                score: tally.mean,
                noise: evidence.noise.of(&tally) / f64::from(tally.n).sqrt(),
            })
            .collect();
        stops.dedup_by_key(|stop| stop.rung);
        stops.reverse();
        Self {
            capacity: capacity.values(arm),
            stops,
            beat_bound: evidence.violations.contains_key(&arm),
        }
    }

    pub(crate) fn fits(&self, signals: usize, rungs: usize) -> bool {
        let sound = |s: &Stop| (s.rung as usize) < rungs && s.score.is_finite() && s.noise >= 0.0;
        self.capacity.len() == signals
            && self.capacity.iter().all(|value| value.is_finite())
            && self.stops.len() > 1
            && self.stops.iter().all(sound)
            && self.stops.is_sorted_by(|a, b| a.rung < b.rung)
    }
}

/// How far the envelope lets an arm rise from one rung.
#[derive(Debug, Clone, Copy)]
pub struct Reach {
    /// The rung.
    pub rung: u8,
    /// The share of the pool with less capacity.
    pub rank: f64,
    /// B. For a learned envelope, that of a middling arm among those that climbed from this rung.
    pub rise: f64,
}

/// A fitted envelope.
#[derive(Debug, Clone)]
pub struct Fitted {
    /// What it was fitted on.
    pub curves: Vec<Curve>,
    /// B, by rung and capacity.
    pub reach: Vec<Reach>,
    /// The weight of each column of capacity.
    pub weights: Vec<f64>,
    /// The exponent of a power law.
    pub alpha: Option<f64>,
}

/// The ranks at which [`Fitted::reach`] is given.
pub(super) const SHOWN_RANKS: [f64; 4] = [0.125, 0.375, 0.625, 0.875];
