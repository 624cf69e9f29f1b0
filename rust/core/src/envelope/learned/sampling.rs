//! Where scores are means over a sample of examples, what the sample alone leaves in doubt. The head was
//! trained on learning curves, and would set aside an arm that was merely unlucky.
//!
//! All arms see one order, so each is compared with the leader on the same n of N examples. That difference
//! is off by s·sqrt(1/n − 1/N), where s is the spread of the differences on one example. s is pooled from
//! how the differences moved between rungs. Only the best arm must not be set aside, so there is no union.

use statrs::function::erf::erfc_inv;

use super::risk_model::Target;
use crate::config::setup::Scores;
use crate::envelope::Evidence;

/// s is pooled over this many arms that got furthest.
const POOLED: usize = 64;
/// The part of δ for one look at one arm. The best arm has several looks, but must also be ε ahead to matter.
const LEVEL: f64 = 0.7;

#[derive(Debug, Clone, Default)]
pub(super) struct Sampling {
    /// By rung: what an arm's mean may still gain. Empty if scores are no such means.
    gains: Vec<f64>,
}

impl Sampling {
    /// `arms` are some of those that have scores.
    pub fn new(arms: &[u32], evidence: &Evidence) -> Self {
        let (ladder, leader) = (evidence.ladder, evidence.standings.leader());
        let Some(leader) = leader.filter(|_| evidence.setup.scores == Scores::SampleMean) else {
            return Self::default();
        };
        // How far the leader's mean was from its last one. 0 at a rung that it skipped.
        let mut luck = vec![0.0; ladder.len()];
        for tally in evidence.arms.tallies(leader.arm, evidence.log) {
            luck[tally.rung as usize] = tally.mean - evidence.arms[leader.arm].score;
        }
        let inverse = |rung: u8| ladder.fidelity(rung).recip();
        let mut others: Vec<u32> = arms
            .iter()
            .copied()
            .filter(|&arm| arm != leader.arm)
            .collect();
        others.sort_by_key(|&arm| std::cmp::Reverse(evidence.arms[arm].rung()));
        let (mut squares, mut count) = (0.0, 0.0);
        for &arm in others.iter().take(POOLED) {
            let tallies: Vec<_> = evidence.arms.tallies(arm, evidence.log).collect();
            for pair in tallies.windows(2) {
                let [later, earlier] =
                    [0, 1].map(|at| pair[at].mean - luck[pair[at].rung as usize]);
                squares +=
                    (later - earlier).powi(2) / (inverse(pair[1].rung) - inverse(pair[0].rung));
                count += 1.0;
            }
        }
        let quantile = std::f64::consts::SQRT_2 * erfc_inv(2.0 * LEVEL * evidence.setup.delta);
        let spread = if count > 0.0 {
            (squares / count).sqrt()
        } else {
            f64::INFINITY
        };
        let gain = |rung: u8| {
            quantile * spread * (inverse(rung) - inverse(ladder.top())).sqrt() - luck[rung as usize]
        };
        Self {
            gains: (0..ladder.top()).map(gain).collect(),
        }
    }

    /// Whether the arm's sample is too small to set it aside.
    #[inline]
    pub fn doubts(&self, arm: u32, target: Target, evidence: &Evidence) -> bool {
        let gain = |rung: u8| self.gains.get(rung as usize);
        !self.gains.is_empty()
            && (evidence.arms[arm].rung().and_then(gain))
                .is_some_and(|gain| evidence.arms[arm].score + gain > target.bar)
    }
}
