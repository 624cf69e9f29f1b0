//! The schedule of CASH rounds: each round's bias tolerance, fresh seeds and radius.
//!
//! Seeds are numbered on from round to round, so a score's round follows from its seed. Round r has
//! the radius σ·sqrt(2·ln(4N·r²/δ)/m_r). Over N arms, two sides and all rounds, that fails with
//! chance at most δ·π²/12.

use crate::error::{Result, ensure, ensure_non_negative};
use crate::ledger::Ledger;
use crate::setup::{EnvelopeSetup, MAX_SEEDS, Setup};

/// The longest schedule.
pub const MAX_ROUNDS: usize = 64;
/// The ledger gives the bounds this part of δ when nothing else draws on it. π²/12 is less.
const USUAL_PART: f64 = 0.9;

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

/// Which seeds belong to which round. There is none without noise: seed 0 then serves every round.
#[derive(Debug, Clone)]
pub(crate) struct Schedule {
    /// Round r, counted from 0, has the seeds from `edges[r]` up to `edges[r + 1]`. Those below
    /// `edges[0]` calibrate the envelope.
    edges: Vec<u32>,
    /// ln(4N/δ).
    level: f64,
}

impl Schedule {
    pub fn new(setup: &Setup, ledger: &Ledger) -> Option<Self> {
        let rounds = setup.rounds.as_ref().filter(|_| setup.noisy())?;
        let mut edges = vec![match &setup.envelope {
            EnvelopeSetup::Calibrated(calibration) => calibration.seeds(setup),
            _ => 0,
        }];
        for round in 0..rounds.len() {
            let seeds = rounds
                .seeds
                .get(round)
                .copied()
                .unwrap_or(1 << round.min(24));
            edges.push((edges[round] + seeds.min(MAX_SEEDS)).min(MAX_SEEDS + 1));
        }
        let delta = (ledger.upper + ledger.lower) / USUAL_PART;
        let level = (4.0 * setup.capacity.len() as f64 / delta).ln();
        Some(Self { edges, level })
    }

    pub fn seeds(&self, round: usize) -> std::ops::Range<u32> {
        self.edges[round]..self.edges[round + 1]
    }

    /// The first seed of the round that this seed belongs to.
    pub fn first_of(&self, seed: u32) -> u32 {
        let after = self.edges.partition_point(|&edge| edge <= seed);
        after.checked_sub(1).map_or(0, |at| self.edges[at])
    }

    /// In units of σ, for the `n` seeds from `first` on. Infinite unless they are a whole round.
    pub fn radius(&self, first: u32, n: u32) -> f64 {
        let whole = |pair: &[u32]| pair == [first, first + n];
        self.edges
            .windows(2)
            .position(whole)
            .map_or(f64::INFINITY, |round| {
                let level = self.level + 2.0 * (round as f64 + 1.0).ln();
                (2.0 * level / f64::from(n)).sqrt()
            })
    }
}
