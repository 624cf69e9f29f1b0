//! A fitted envelope, taken out of its search: to look at, and to start the next search from.
//!
//! What carries over is the curves and not the coefficients. Ranks of capacity and margins belong to
//! a pool, so the next search works them out for its own.

use crate::config::curve::Curve;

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
