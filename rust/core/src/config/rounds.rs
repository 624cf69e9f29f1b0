//! The schedule of CASH rounds.

use crate::base::error::{Result, ensure, ensure_non_negative};

/// The longest schedule.
pub const MAX_ROUNDS: usize = 64;

/// The schedule as the user states it. Empty lists stand for the defaults, and the shortest of the
/// others ends the schedule.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Rounds {
    /// τ_r. By default the largest B at the first rung, halved each round.
    pub tolerance: Vec<f64>,
    /// m_r. By default 1, 2, 4, ….
    pub seeds: Vec<u32>,
    /// ε_r. By default ε.
    pub epsilon: Vec<f64>,
}

impl Rounds {
    pub(crate) fn check(&self) -> Result<()> {
        ensure_non_negative("the rounds' tolerance", &self.tolerance)?;
        ensure_non_negative("the rounds' epsilon", &self.epsilon)?;
        if let Some(pair) = self.tolerance.windows(2).find(|pair| pair[1] > pair[0]) {
            let (before, after) = (pair[0], pair[1]);
            ensure!(
                false,
                "the rounds' tolerance must not rise, got {after} after {before}"
            );
        }
        ensure!(
            !self.seeds.contains(&0),
            "the rounds' seeds must be at least 1, got 0"
        );
        Ok(())
    }

    pub(crate) fn len(&self) -> usize {
        let lengths = [self.tolerance.len(), self.seeds.len(), self.epsilon.len()];
        let stated = lengths.into_iter().filter(|&length| length > 0);
        stated.fold(MAX_ROUNDS, usize::min)
    }
}
