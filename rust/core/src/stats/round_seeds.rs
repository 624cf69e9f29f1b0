//! The fresh seeds and the radius of each CASH round.
//!
//! Seeds are numbered on from round to round, so a score's round follows from its seed. Round r has
//! the radius σ·sqrt(2·ln(4N·r²/δ)/m_r). Over N arms, two sides and all rounds, that fails with
//! chance at most δ·π²/12.

use crate::config::setup::{EnvelopeSetup, MAX_SEEDS, Setup};
use crate::stats::ledger::Ledger;

/// The ledger gives the bounds this part of δ when nothing else draws on it. π²/12 is less.
const USUAL_PART: f64 = 0.9;

/// Which seeds belong to which round. There is none without noise: seed 0 then serves every round.
#[derive(Debug, Clone)]
pub(crate) struct RoundSeeds {
    /// Round r, counted from 0, has the seeds from `edges[r]` up to `edges[r + 1]`. Those below
    /// `edges[0]` calibrate the envelope.
    edges: Vec<u32>,
    /// ln(4N/δ).
    level: f64,
}

impl RoundSeeds {
    pub fn new(setup: &Setup, ledger: &Ledger) -> Option<Self> {
        let rounds = setup.rounds.as_ref().filter(|_| setup.noisy())?;
        let mut edges = vec![match &setup.envelope {
            EnvelopeSetup::Calibrated(calibration) => calibration.seeds(setup.useful_seeds()),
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
