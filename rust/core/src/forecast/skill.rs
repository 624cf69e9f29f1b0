//! How much the columns have shown that they know of which arms end best.
//!
//! Each tried arm has an estimate z from its columns alone, made with that arm left out. The best few
//! are taken to come in an order that is drawn with the weights exp(β·z), which is the model of Plackett
//! and Luce. With β = 0 the columns know nothing, and an untried arm is as likely to be best as a
//! tried one. Otherwise it is exp(β·z) / mean(exp(β·z)) times as likely. That factor is averaged over
//! the posterior of β, so a skill that may be luck rules out little.

use super::profile::mean;
use crate::base::transcendental::{exp, ln};
use crate::config::tuning::EvidenceOptions;

/// The values of β that are weighed, for z in standard deviations.
const SLOPES: [f32; 10] = [0.0, 0.3, 0.6, 1.0, 1.6, 2.5, 4.0, 7.0, 14.0, 30.0];
/// The factor is tabulated at this many values of z, up to this far from the mean.
const KNOTS: usize = 97;
const REACH: f32 = 6.0;

#[derive(Debug, Clone)]
pub(super) struct Skill {
    /// The posterior chance that β is 0.6 or more.
    pub shown: f32,
    /// The posterior mean of ln(1 + β).
    pub log_slope: f32,
    centre: f32,
    scale: f32,
    log_factors: [f32; KNOTS],
}

impl Skill {
    pub const NONE: Self = Self {
        shown: 0.0,
        log_slope: 0.0,
        centre: 0.0,
        scale: 0.0,
        log_factors: [0.0; KNOTS],
    };

    /// Each of `arms` has its estimate when left out, and then how it ended.
    pub fn fit(mut arms: Vec<(f32, f32)>, options: &EvidenceOptions) -> Self {
        arms.sort_by(|a, b| b.1.total_cmp(&a.1));
        let centre = mean(arms.iter().map(|arm| arm.0));
        let scale = 1.0 / (mean(arms.iter().map(|arm| (arm.0 - centre).powi(2))).sqrt() + 1e-6);
        let standard =
            |arm: &(f32, f32)| f64::from(((arm.0 - centre) * scale).clamp(-REACH, REACH));
        let z: Vec<f64> = arms.iter().map(standard).collect();
        let best = (options.best_share * z.len() as f32).max(options.fewest_best) as usize;
        // For each β: the logarithms of its posterior weight, and of the mean of exp(β·z).
        let fits = SLOPES.map(|slope| {
            let (slope, mut rest, mut log_weight) = (f64::from(slope), 0.0, 0.0);
            for (at, z) in z.iter().enumerate().rev() {
                rest += (slope * z).exp();
                if at < best {
                    log_weight += slope * z - rest.ln();
                }
            }
            (log_weight as f32, (rest / z.len() as f64).ln() as f32)
        });
        let likeliest = fits.iter().fold(f32::MIN, |most, fit| most.max(fit.0));
        let weights = fits.map(|fit| exp(fit.0 - likeliest));
        let total: f32 = weights.iter().sum();
        let log_factors = std::array::from_fn(|knot| {
            let z = REACH * (2.0 * knot as f32 / (KNOTS - 1) as f32 - 1.0);
            // It is at most 1, as the head knows more of the arms that the columns favour.
            let factor = |at: usize| exp((SLOPES[at] * z - fits[at].1).min(0.0));
            let sum: f32 = (0..SLOPES.len()).map(|at| weights[at] * factor(at)).sum();
            ln(sum / total + 1e-20)
        });
        Self {
            shown: weights[2..].iter().sum::<f32>() / total,
            log_slope: weights
                .iter()
                .zip(SLOPES)
                .map(|(own, slope)| own * slope.ln_1p())
                .sum::<f32>()
                / total,
            centre,
            scale,
            log_factors,
        }
    }

    /// The logarithm of how likely an untried arm with this estimate is to be best, over a tried one.
    #[inline(always)]
    pub fn log_factor(&self, estimate: f32) -> f32 {
        let z = (estimate - self.centre) * self.scale;
        let at = ((z / REACH + 1.0) * (KNOTS / 2) as f32).clamp(0.0, KNOTS as f32 - 1.001);
        let (knot, part) = (at as usize, at.fract());
        self.log_factors[knot] + part * (self.log_factors[knot + 1] - self.log_factors[knot])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fitted(arms: usize, noise: f32) -> Skill {
        let mut rng = fastrand::Rng::with_seed(3);
        let arm = |_| {
            let estimate = rng.f32();
            (estimate, estimate + noise * rng.f32())
        };
        Skill::fit((0..arms).map(arm).collect(), &EvidenceOptions::default())
    }

    #[test]
    fn only_proved_skill_rules_out_an_arm() {
        assert!(fitted(400, 0.1).log_factor(0.2).exp() < 1e-3);
        assert!(fitted(400, 1000.0).log_factor(0.2).exp() > 0.5);
        assert!(fitted(3, 0.1).log_factor(0.2).exp() > 0.02);
        assert!(fitted(400, 0.1).log_factor(1.0).exp() > 0.9);
    }
}
