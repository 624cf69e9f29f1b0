//! The given envelope B = g·f^−α.

use super::{Bound, Evidence, Model};
use crate::base::prefetch::prefetch;
use crate::config::setup::{EnvelopeSetup, PerArm, Setup};

#[derive(Debug, Clone)]
pub(super) struct PowerLaw {
    g: PerArm,
    /// f^−α for each rung.
    decay: Vec<f64>,
}

impl PowerLaw {
    pub fn new(g: PerArm, alpha: f64, fidelities: &[f64]) -> Self {
        // Kept finite, so that g = 0 gives 0 and not NaN.
        let decay = fidelities
            .iter()
            .map(|f| f.powf(-alpha).min(f64::MAX))
            .collect();
        Self { g, decay }
    }
}

impl Model for PowerLaw {
    fn grow(&mut self, setup: &Setup, _evidence: &Evidence) {
        if let EnvelopeSetup::PowerLaw { g, .. } = &setup.envelope {
            self.g = g.clone();
        }
    }

    fn prefetch(&self, arm: u32) {
        if let PerArm::Each(g) = &self.g {
            prefetch(&g[arm as usize]);
        }
    }
}

impl Bound for PowerLaw {
    fn rise(&self, arm: u32, rung: u8) -> f64 {
        self.g.get(arm) * self.decay[rung as usize]
    }
}
