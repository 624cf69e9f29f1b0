//! The union bound over parked arms: their chances of ending above the bar sum to the ledger's share.
//!
//! An arm is worth training on while its chance, per unit price of its next step, is above a rate.
//! So the risk goes where it saves most, and cheap rungs get the widest margins. Those are also the
//! rungs at which a fit is most likely to be wrong.

use std::f64::consts::SQRT_2;

use statrs::function::erf::{erfc, erfc_inv};

/// The highest rate, as a part of the share: no one arm may take more than this of it.
const HIGHEST: f64 = 0.35;
/// Keeps the rate clear of the first arm that does not fit, so that this arm is served.
const CLEARANCE: f64 = 0.9;

/// The highest rate at which the parked arms' chances sum to at most `share`. Each of `arms` is a
/// (chance, price), and stands for `weight` arms of the pool.
pub(super) fn rate(mut arms: Vec<(f64, f64)>, weight: f64, share: f64) -> f64 {
    arms.sort_unstable_by(|a, b| (a.0 / a.1).total_cmp(&(b.0 / b.1)));
    let mut total = 0.0;
    let over = arms.into_iter().find(|&(chance, _)| {
        total += chance * weight;
        total > share
    });
    over.map_or(f64::INFINITY, |(chance, price)| CLEARANCE * chance / price)
        .min(HIGHEST * share)
}

/// P(T > t) for Student's t, by Wallace's approximation z² = (ν − ½)·ln(1 + t²/ν). It errs heavy,
/// and unlike the exact tail is cheap to take for thousands of arms at every refit.
pub(super) fn tail(t: f64, freedom: f64) -> f64 {
    let z = ((freedom - 0.5) * (t * t / freedom).ln_1p()).sqrt();
    0.5 * erfc(z.copysign(t) / SQRT_2)
}

/// The inverse of [`tail`], for a chance below ½.
pub(super) fn quantile(chance: f64, freedom: f64) -> f64 {
    let z = SQRT_2 * erfc_inv(2.0 * chance.max(1e-300));
    (freedom * (z * z / (freedom - 0.5)).exp_m1()).sqrt()
}

#[cfg(test)]
mod tests {
    use statrs::distribution::{ContinuousCDF, StudentsT};

    use super::*;

    #[test]
    fn the_tail_is_a_little_heavier_than_the_exact_one() {
        for freedom in [4.0, 10.0, 100.0] {
            for chance in [0.05, 1e-3, 1e-6] {
                let t = quantile(chance, freedom);
                assert!((tail(t, freedom) / chance - 1.0).abs() < 1e-6);
                let exact = StudentsT::new(0.0, 1.0, freedom).unwrap().sf(t);
                assert!(
                    (0.25..=1.001).contains(&(exact / chance)),
                    "{freedom} {chance}"
                );
            }
        }
    }

    #[test]
    fn arms_below_the_rate_fit_the_share() {
        let arms: Vec<(f64, f64)> = (1..=1000).map(|i| (f64::from(i) * 1e-6, 0.5)).collect();
        let rate = rate(arms.clone(), 1.0, 0.045);
        let parked = arms.iter().filter(|(chance, price)| chance / price <= rate);
        assert!((0.03..=0.045).contains(&parked.map(|arm| arm.0).sum::<f64>()));
    }
}
