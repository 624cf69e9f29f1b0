//! The normal distribution.

use std::f64::consts::SQRT_2;

use statrs::function::erf::erfc;

/// The chance that a standard normal lies above `z`.
pub(crate) fn normal_tail(z: f64) -> f64 {
    0.5 * erfc(z / SQRT_2)
}
