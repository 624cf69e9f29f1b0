//! The given envelope B = g·f^−α.

use super::{Basis, Envelope, Evidence, Forecast};
use crate::base::prefetch::prefetch;
use crate::config::setup::{EnvelopeSetup, PerArm, Setup};

#[derive(Debug, Clone)]
pub(super) struct PowerLaw {
    g: PerArm,
    guessed: bool,
    /// f^−α for each rung.
    decay: Vec<f64>,
}

impl PowerLaw {
    pub fn new(g: PerArm, alpha: f64, guessed: bool, fidelities: &[f64]) -> Self {
        // Kept finite, so that g = 0 gives 0 and not NaN.
        let decay = fidelities.iter().map(|f| f.powf(-alpha).min(f64::MAX));
        Self {
            g,
            guessed,
            decay: decay.collect(),
        }
    }
}

impl Envelope for PowerLaw {
    fn basis(&self) -> Basis {
        Basis::Given
    }

    fn learns(&self) -> bool {
        false
    }

    fn proves(&self) -> bool {
        !self.guessed
    }

    fn forecast(&self, arm: u32, rung: u8, score: f64) -> Forecast {
        let bias = self.g.get(arm) * self.decay[rung as usize];
        Forecast {
            expected: score + 0.5 * bias,
            ceiling: score + bias,
        }
    }

    fn grow(&mut self, setup: &Setup, _evidence: &Evidence) {
        if let EnvelopeSetup::PowerLaw { g, .. } = &setup.envelope {
            self.g = g.clone();
        }
    }

    /// Higher than the midpoint that steps are planned with, so that large arms get their turn early.
    fn expected(&self, arm: u32, rung: u8, score: f64) -> f64 {
        score + 0.75 * self.g.get(arm) * self.decay[rung as usize]
    }

    fn prefetch(&self, arm: u32) {
        if let PerArm::Each(g) = &self.g {
            prefetch(&g[arm as usize]);
        }
    }
}
