//! A one-sided radius for the mean of n seeds that holds for all n at once.
//!
//! Let S_n be a sum of n independent, centred, 1-sub-Gaussian terms. For weights w_j that sum to
//! at most 1, M_n = Σ_j w_j·exp(λ_j·S_n − λ_j²·n/2) is a non-negative supermartingale that starts
//! at or below 1. By Ville's inequality it ever reaches 1/d with chance at most d. The radius is
//! the S_n/n at which M_n = 1/d.
//!
//! λ_j is the best tilt for n = 2^j, with w_j = 1/((j+1)(j+2)). The result is below
//! sqrt(2·ln(n(n+1)/d)/n), the plain union bound over n.

use std::sync::{Arc, OnceLock};

use statrs::function::erf::erfc_inv;

use crate::config::setup::MAX_SEEDS;

/// One for each doubling of n, to just beyond `MAX_SEEDS`.
const TILTS: usize = 26;
/// Radii up to this n are kept once computed.
const KEPT: usize = 512;
/// And up to this n, in a table that only searches with that many seeds set up.
const KEPT_LATER: usize = 1 << 15;

#[derive(Debug, Clone)]
pub(crate) struct Radius {
    /// (λ_j, ln w_j).
    tilts: [(f64, f64); TILTS],
    /// ln(1/d).
    level: f64,
    /// The normal quantile that stands in for all of that, if it is no bound.
    quantile: Option<f64>,
    kept: Arc<[OnceLock<f64>]>,
    kept_later: Arc<OnceLock<Vec<OnceLock<f64>>>>,
}

/// Without noise the ledger gives the radius no share. It stays finite, so that σ·radius is 0.
fn level(d: f64) -> f64 {
    -d.max(f64::MIN_POSITIVE).ln()
}

impl Radius {
    /// The radius that fails with chance at most `d`.
    pub fn new(d: f64) -> Self {
        let level = level(d);
        let tilts = std::array::from_fn(|j| {
            let j = j as f64;
            let log_weight = -((j + 1.0) * (j + 2.0)).ln();
            ((2.0 * (level - log_weight) / j.exp2()).sqrt(), log_weight)
        });
        Self::from_tilts(tilts, level)
    }

    /// The standard errors that a normal mean passes with chance `d`, at any one n. It is no bound.
    pub fn normal(d: f64) -> Self {
        Self {
            quantile: Some(std::f64::consts::SQRT_2 * erfc_inv(2.0 * d.max(1e-300))),
            ..Self::new(d)
        }
    }

    /// The same martingale at another level. The tilts stay, so a smaller `d` is never narrower,
    /// which the bound on the best survivor relies on.
    pub fn at_level(&self, d: f64) -> Self {
        match self.quantile {
            Some(_) => Self::normal(d),
            None => Self::from_tilts(self.tilts, level(d)),
        }
    }

    fn from_tilts(tilts: [(f64, f64); TILTS], level: f64) -> Self {
        let kept = (0..=KEPT).map(|_| OnceLock::new()).collect();
        Self {
            tilts,
            level,
            quantile: None,
            kept,
            kept_later: Arc::default(),
        }
    }

    /// The radius for `n` ≥ 1 seeds, in units of σ.
    #[inline]
    pub fn of(&self, n: u32) -> f64 {
        let later = || {
            self.kept_later
                .get_or_init(|| vec![OnceLock::new(); KEPT_LATER])
                .get(n as usize)
        };
        match self.kept.get(n as usize).or_else(later) {
            Some(kept) => *kept.get_or_init(|| self.solve(n)),
            None => self.solve(n),
        }
    }

    /// About the fewest seeds whose radius is within `room` σ. For planning, not for bounds.
    #[inline]
    pub fn seeds_for(&self, room: f64) -> u32 {
        if room.is_nan() || room <= 0.0 {
            return MAX_SEEDS;
        }
        // n·radius² grows only like ln ln n, so this iteration rises to the answer quickly.
        let mut n = 1;
        for _ in 0..3 {
            let known = n.min(KEPT as u32);
            let ratio = self.of(known) / room;
            let wanted = ratio * ratio * f64::from(known);
            if wanted <= f64::from(n) {
                break;
            }
            n = (wanted as u32).min(MAX_SEEDS - 1) + 1;
        }
        n
    }

    fn solve(&self, n: u32) -> f64 {
        let n = f64::from(n);
        if let Some(quantile) = self.quantile {
            return quantile / n.sqrt();
        }
        let offsets = self
            .tilts
            .map(|(tilt, log_weight)| (tilt, log_weight - tilt * tilt * n / 2.0 - self.level));
        // Start where one term alone reaches the level. ln M is convex and rising in the sum, so
        // Newton's steps stay above the root, and every iterate is a valid radius.
        let mut sum = offsets
            .iter()
            .map(|(tilt, offset)| -offset / tilt)
            .fold(f64::INFINITY, f64::min);
        for _ in 0..4 {
            let (mut mass, mut slope) = (0.0, 0.0);
            for (tilt, offset) in offsets {
                let term = (tilt * sum + offset).exp();
                mass += term;
                slope += tilt * term;
            }
            sum -= mass.ln() * mass / slope;
        }
        sum / n
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_is_tighter_than_the_union_bound_and_falls_with_n() {
        for d in [0.2, 1e-3, 1e-9] {
            let radius = Radius::new(d);
            for n in 1..2000 {
                let m = f64::from(n);
                assert!(radius.of(n) <= (2.0 * (m * (m + 1.0) / d).ln() / m).sqrt());
                assert!(radius.of(n) > (2.0 * (1.0 / d).ln() / m).sqrt());
                assert!(radius.of(n + 1) < radius.of(n));
            }
        }
    }

    #[test]
    fn coin_flips_cross_it_less_often_than_promised() {
        let mut rng = fastrand::Rng::with_seed(1);
        let radius = Radius::new(0.1);
        let mut crosses = |scale: f64| {
            let mut sum = 0.0;
            (1..=500).any(|n| {
                sum += if rng.bool() { 1.0 } else { -1.0 };
                sum / f64::from(n) > scale * radius.of(n)
            })
        };
        assert!((0..4000).filter(|_| crosses(1.0)).count() < 400);
        assert!((0..4000).filter(|_| crosses(0.6)).count() > 400);
    }

    #[test]
    fn planning_inverts_it() {
        let radius = Radius::new(1e-3);
        for n in [1, 2, 7, 40, 300] {
            let planned = radius.seeds_for(radius.of(n) * 1.0001);
            assert!(planned.abs_diff(n) <= 1 + n / 20, "{n} gave {planned}");
        }
    }
}
