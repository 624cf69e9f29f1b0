//! The tail of luck, and the union bound over arms' chances.

use std::f64::consts::SQRT_2;

use statrs::function::erf::erfc_inv;

use crate::config::tuning::ForecastOptions;

/// Student's t, by Wallace's approximation z² = (ν − ½)·ln(1 + t²/ν), which errs heavy.
#[derive(Debug, Clone, Copy)]
pub(super) struct Tail {
    freedom: f32,
}

/// The normal tail, by Börjesson and Sundberg's formula. Its error is below 0.3% of the value.
#[inline]
pub(crate) fn normal_tail(z: f32) -> f32 {
    let tail =
        0.398_942_3 * (-0.5 * z * z).exp() / (0.661 * z.abs() + 0.339 * (z * z + 5.51).sqrt());
    if z >= 0.0 { tail } else { 1.0 - tail }
}

impl Tail {
    pub fn new(samples: usize, options: &ForecastOptions) -> Self {
        let freedom = (options.least_freedom + samples as f32).min(options.most_freedom);
        Self { freedom }
    }

    #[inline]
    pub fn beyond(&self, t: f32) -> f32 {
        let z = ((self.freedom - 0.5) * (1.0 + t * t / self.freedom).ln()).sqrt();
        // A chance that cannot be worked out must never pass for a low one.
        normal_tail(z.copysign(t)).min(1.0)
    }

    /// The t that has this chance, which is below ½.
    pub fn quantile(&self, chance: f64) -> f32 {
        let (z, freedom) = (
            SQRT_2 * erfc_inv(2.0 * chance.clamp(1e-300, 0.5)),
            f64::from(self.freedom),
        );
        (freedom * (z * z / (freedom - 0.5)).exp_m1()).sqrt() as f32
    }
}

/// Chances are told apart to one part in eight.
const SHIFT: u32 = 20;
const BINS: usize = (1f32.to_bits() >> SHIFT) as usize + 1;

/// Arms' chances, summed by size.
#[derive(Debug, Clone)]
pub(super) struct Chances(Vec<f64>);

impl Chances {
    pub fn new() -> Self {
        Self(vec![0.0; BINS])
    }

    #[inline]
    pub fn add(&mut self, chance: f32) {
        self.0[(chance.to_bits() >> SHIFT) as usize] += f64::from(chance);
    }

    pub fn merge(mut self, other: Self) -> Self {
        (self.0.iter_mut().zip(other.0)).for_each(|(own, other)| *own += other);
        self
    }

    pub fn total(&self) -> f64 {
        self.0.iter().sum()
    }

    /// A chance such that those below it sum to at most `share`. It is above all of them only if
    /// all of them do.
    pub fn cut(&self, share: f64) -> f32 {
        let edge = |bin: usize| f32::from_bits((bin as u32) << SHIFT);
        let mut total = 0.0;
        let over = self.0.iter().position(|sum| {
            total += sum;
            total > share
        });
        let highest = self.0.iter().rposition(|&sum| sum > 0.0).unwrap_or(0);
        over.map_or_else(|| edge(highest + 1) + (share - total) as f32, edge)
    }
}

#[cfg(test)]
mod tests {
    use statrs::distribution::{ContinuousCDF, StudentsT};

    use super::*;

    #[test]
    fn the_tail_is_a_little_heavier_than_the_exact_one() {
        for freedom in [4.0, 10.0, 100.0] {
            let tail = Tail { freedom };
            for chance in [0.05, 1e-3, 1e-6] {
                let t = tail.quantile(chance);
                let back = tail.beyond(t);
                assert!(
                    (f64::from(back) / chance - 1.0).abs() < 0.01,
                    "{freedom} {chance}"
                );
                let exact = StudentsT::new(0.0, 1.0, freedom.into())
                    .unwrap()
                    .sf(t.into());
                assert!((0.25..=1.001).contains(&(exact / chance)));
            }
        }
    }

    #[test]
    fn the_chances_below_the_cut_fit_the_share() {
        let all: Vec<f32> = (1..=1000u16).map(|i| f32::from(i) * 1e-6).collect();
        let mut chances = Chances::new();
        all.iter().for_each(|&chance| chances.add(chance));
        let below = |share| all.iter().filter(|&&c| c < chances.cut(share)).sum::<f32>();
        assert!((0.035..=0.045).contains(&below(0.045)));
        assert!(below(0.5) < 0.5 && below(0.501) > 0.5);
    }
}
