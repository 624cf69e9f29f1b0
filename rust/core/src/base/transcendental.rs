//! A logarithm and an exponential with no branch and no table. Loops over them compile to vector
//! instructions, and give the same bits on every platform.

use std::f32::consts::{FRAC_1_SQRT_2, LN_2, LOG2_E};

const MANTISSA: u32 = f32::MANTISSA_DIGITS - 1;

/// Of a number that is not negative. 0 gives about −88, and ∞ about 89.
#[inline(always)]
pub(crate) fn ln(value: f32) -> f32 {
    // value = 2^power · rest, with `rest` within a factor √2 of 1.
    let power = value.to_bits().wrapping_sub(FRAC_1_SQRT_2.to_bits()) as i32 >> MANTISSA;
    let rest = f32::from_bits(value.to_bits().wrapping_sub((power << MANTISSA) as u32));
    // ln(rest) = 2·artanh(s)
    let s = (rest - 1.0) / (rest + 1.0);
    let square = s * s;
    let series = 2.0 + square * (2.0 / 3.0 + square * (2.0 / 5.0 + square * (2.0 / 7.0)));
    power as f32 * LN_2 + s * series
}

/// It stays finite and above 0, and keeps NaN.
#[inline(always)]
pub(crate) fn exp(value: f32) -> f32 {
    /// Adding it rounds to a whole number, and leaves that in the low bits.
    const ROUNDER: f32 = (3 << (MANTISSA - 1)) as f32;
    let value = value.clamp(-87.0, 87.0);
    let power = value * LOG2_E + ROUNDER;
    let rest = value - (power - ROUNDER) * LN_2;
    let terms = [1.0 / 120.0, 1.0 / 24.0, 1.0 / 6.0, 0.5, 1.0, 1.0];
    let series = (terms.into_iter()).fold(1.0 / 720.0, |sum, term| sum * rest + term);
    series * f32::from_bits(power.to_bits().wrapping_add(127) << MANTISSA)
}

/// e to a power of 0 or less, within 10^−11 of its value.
#[inline(always)]
pub(crate) fn exp_of_negative(power: f64) -> f64 {
    // Adding this leaves the nearest whole number in the last bits.
    const ROUNDER: f64 = 6_755_399_441_055_744.0;
    let power = if power > -700.0 { power } else { -700.0 };
    let shifted = power * std::f64::consts::LOG2_E + ROUNDER;
    let rest = power - (shifted - ROUNDER) * std::f64::consts::LN_2;
    let mut series = 1.0;
    for term in [9.0, 8.0, 7.0, 6.0, 5.0, 4.0, 3.0, 2.0, 1.0] {
        series = 1.0 + series * rest * (1.0 / term);
    }
    series * f64::from_bits(shifted.to_bits().wrapping_add(1023) << 52)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn they_agree_with_the_standard_library() {
        for x in (-8000..8000i16).map(|i| f32::from(i) / 100.0) {
            let tolerance = 4e-7 * x.abs().max(1.0);
            assert!((exp(x) / x.exp() - 1.0).abs() < tolerance, "{x}");
            assert!((ln(x.exp()) - x).abs() < tolerance, "{x}");
        }
        assert_eq!([ln(1.0), exp(0.0)], [0.0, 1.0]);
        assert!(exp(f32::NAN).is_nan() && ln(0.0) < -87.0 && ln(f32::INFINITY) > 87.0);
    }
}
