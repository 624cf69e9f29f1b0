//! The settings of a calibrated envelope.

use crate::base::error::{Result, ensure, ensure_each, ensure_non_negative};

/// They halve the allowance for noise in a calibrated rise.
const SEEDS_WITH_NOISE: u32 = 4;

/// The settings of a calibrated envelope.
#[derive(Debug, Clone, PartialEq)]
pub struct Calibration {
    /// The exponents to pick from. Empty: read from the log-log slope of the rises.
    pub alphas: Vec<f64>,
    /// The arms to finish. `None`: about 1/δ.
    pub arms: Option<usize>,
    /// The seeds of each. `None`: one without noise, and four with it.
    pub seeds: Option<u32>,
    /// ρ.
    pub inflation: f64,
}

impl Default for Calibration {
    fn default() -> Self {
        Self {
            alphas: vec![0.5],
            arms: None,
            seeds: None,
            inflation: 0.1,
        }
    }
}

impl Calibration {
    pub(crate) fn check(&self) -> Result<()> {
        let sound = |alpha: f64| (1e-3..=8.0).contains(&alpha);
        ensure_each("the envelope's alpha", &self.alphas, "0.001 to 8", sound)?;
        ensure_non_negative("the envelope's inflation", &[self.inflation])?;
        ensure!(
            self.arms != Some(0),
            "the envelope's arms must be at least 1"
        );
        ensure!(
            self.seeds != Some(0),
            "the envelope's seeds must be at least 1"
        );
        Ok(())
    }

    /// The seeds of each arm, if a search may run `most`.
    pub(crate) fn seeds(&self, most: u32) -> u32 {
        self.seeds.unwrap_or(SEEDS_WITH_NOISE).min(most)
    }
}
