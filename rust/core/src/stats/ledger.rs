//! The one owner of δ: every bound draws a named share, and the shares sum to δ.

use crate::config::setup::{EnvelopeSetup, Setup, Sigma};

/// The part of δ for the chance that a sample holds no arm from the top share.
pub const SAMPLE_SHARE: f64 = 0.35;

/// The chance of error allowed to each use. Fixed at construction.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Ledger {
    /// The best arm's U is too low because of noise.
    pub upper: f64,
    /// Some arm's L is too high because of noise.
    pub lower: f64,
    /// An estimated σ is too low.
    pub sigma: f64,
    /// A learned envelope parks an arm that would have won, or noise hides a calibrated rise.
    pub envelope: f64,
    /// A noisy metric lies outside its bounds.
    pub metrics: f64,
    /// A paired test clears a rival that is more than ε ahead.
    pub paired: f64,
    /// Held back for arms that join the pool later.
    pub later_batches: f64,
    /// The sample that `within_top` draws holds no arm from the top.
    pub sample: f64,
}

impl Ledger {
    pub(crate) fn new(setup: &Setup) -> Self {
        let later_batches = 0.1 * setup.delta;
        let sigma = match setup.sigma {
            Sigma::Estimate => 0.1 * setup.delta,
            Sigma::Known(_) => 0.0,
        };
        let metrics = if setup.noisy_metrics() > 0 {
            0.2 * setup.delta
        } else {
            0.0
        };
        let sample = setup.within_top.map_or(0.0, |_| SAMPLE_SHARE * setup.delta);
        let rest = setup.delta - later_batches - sigma - metrics - sample;
        let envelope = match setup.envelope {
            EnvelopeSetup::PowerLaw { .. } => 0.0,
            EnvelopeSetup::Calibrated(_) if setup.noisy() => rest / 4.0,
            _ if setup.noisy() => rest / 2.0,
            _ => rest,
        };
        let paired = if setup.paired() {
            (rest - envelope) / 5.0
        } else {
            0.0
        };
        let each_side = (rest - envelope - paired) / 2.0;
        Self {
            upper: each_side,
            lower: each_side,
            sigma,
            envelope,
            metrics,
            paired,
            later_batches,
            sample,
        }
    }

    /// The part of `sample` for the first pool, which is batch 0, or for a later one.
    pub(crate) fn sample_of_batch(&self, batch: usize) -> f64 {
        match batch as f64 {
            0.0 => 0.9 * self.sample,
            later => 0.1 * self.sample / (later * (later + 1.0)),
        }
    }

    /// The odds that a forecast may leave against the answer.
    pub(crate) fn allowed_odds(&self) -> f64 {
        self.envelope / (1.0 - self.envelope)
    }

    /// Every share, by name.
    pub fn shares(&self) -> [(&'static str, f64); 8] {
        [
            ("upper", self.upper),
            ("lower", self.lower),
            ("sigma", self.sigma),
            ("envelope", self.envelope),
            ("metrics", self.metrics),
            ("paired", self.paired),
            ("later_batches", self.later_batches),
            ("sample", self.sample),
        ]
    }
}

/// The part of U's share that covers the best survivor once `failed` arms have failed.
///
/// That arm's true rank is at most `failed + 1`. Rank 1 has weight 3/4, and the 2^(c−1) ranks in
/// (2^(c−1), 2^c] split 1/(4c(c+1)) evenly. The weights fall, sum to 1, and change only when the
/// number of failures doubles, so bounds are seldom redone.
pub(crate) fn survivor_weight(failed: usize) -> f64 {
    if failed == 0 {
        return 0.75;
    }
    let class = f64::from(failed.ilog2() + 1);
    0.25 / (class * (class + 1.0)) / (class - 1.0).exp2()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::setup::{Metric, PerArm, Source};

    #[test]
    fn shares_sum_to_delta_in_every_mode() {
        let given = EnvelopeSetup::PowerLaw {
            g: PerArm::Same(1.0),
            alpha: 0.5,
            guessed: false,
        };
        let calibrated = EnvelopeSetup::Calibrated(Default::default());
        for envelope in [given, calibrated, EnvelopeSetup::Learned] {
            for sigma in [
                Sigma::Known(vec![0.0]),
                Sigma::Known(vec![0.1]),
                Sigma::Estimate,
            ] {
                let setup = Setup {
                    envelope: envelope.clone(),
                    sigma,
                    shared_seeds: true,
                    metrics: vec![Metric {
                        name: "latency".into(),
                        source: Source::Measured {
                            sigma: 1.0,
                            tolerance: 1.0,
                        },
                        limit: None,
                        compared: false,
                    }],
                    ..Setup::new([1.0], vec![1.0], 0.1)
                };
                let total: f64 = Ledger::new(&setup).shares().iter().map(|s| s.1).sum();
                assert!((total - setup.delta).abs() < 1e-15);
            }
        }
    }

    #[test]
    fn survivor_weights_fall_and_sum_to_at_most_one() {
        let weights: Vec<f64> = (0..1 << 20).map(survivor_weight).collect();
        assert!(weights.windows(2).all(|w| w[1] <= w[0]));
        assert!((0.98..=1.0).contains(&weights.iter().sum::<f64>()));
    }
}
