//! With shared seeds: a test that a finished rival is at most ε above the leader, seed by seed.
//!
//! A difference d of two scores is s-sub-Gaussian with s = 2σ, however they depend on each other.
//! Let X = max(ε − d, −c). If the mean of d is ε or more, E X ≤ τ = (s²/c)·exp(−c²/2s² − 1). So
//! for λ ≤ 1/(c + τ), Π(1 + λ(X − τ)) is a non-negative supermartingale, and so is an average over
//! several λ. By Ville's inequality it ever reaches 1/level with chance at most level.
//!
//! It grows fast when the differences scatter much less than σ. It rises with ε, so it holds for
//! every ε at once.

use std::collections::BTreeMap;

/// c, in units of s. A lower one makes τ larger, and a higher one allows only small λ.
const CUT: f64 = 2.2;
/// Each λ, as a part of the largest.
const STAKES: [f64; 3] = [0.95, 0.5, 0.2];

#[derive(Debug, Clone, Default)]
struct Bet {
    seeds: usize,
    log_wealth: [f64; STAKES.len()],
    /// The highest that the log of their average has been.
    peak: f64,
}

#[derive(Debug, Clone, Default)]
pub(crate) struct Pairs {
    /// Each arm's signed scores at the top rung, by seed. NaN where one is yet to come.
    scores: BTreeMap<u32, Vec<f64>>,
    /// By (rival, leader).
    bets: BTreeMap<(u32, u32), Bet>,
}

impl Pairs {
    pub fn note(&mut self, arm: u32, seed: u32, score: f64) {
        let scores = self.scores.entry(arm).or_default();
        scores.resize(scores.len().max(seed as usize + 1), f64::NAN);
        scores[seed as usize] = score;
    }

    /// Has every test start over, for another ε or σ.
    pub fn restart(&mut self) {
        self.bets.clear();
    }

    /// Takes in the seeds that both arms now have.
    pub fn update(&mut self, rival: u32, leader: u32, sigma: f64, epsilon: f64) {
        let Some((ours, theirs)) = self.scores.get(&rival).zip(self.scores.get(&leader)) else {
            return;
        };
        if !sigma.is_normal() {
            return;
        }
        let cut = CUT * 2.0 * sigma;
        let toll = 2.0 * sigma / CUT * (-CUT * CUT / 2.0 - 1.0).exp();
        let bet = self.bets.entry((rival, leader)).or_default();
        let differences = ours[bet.seeds..]
            .iter()
            .zip(&theirs[bet.seeds..])
            .map(|(a, b)| a - b);
        for difference in differences.take_while(|d| d.is_finite()) {
            let gain = ((epsilon - difference).max(-cut) - toll) / (cut + toll);
            for (wealth, stake) in bet.log_wealth.iter_mut().zip(STAKES) {
                *wealth += (stake * gain).ln_1p();
            }
            let richest = bet.log_wealth.into_iter().fold(f64::MIN, f64::max);
            bet.peak = bet.peak.max(richest - (STAKES.len() as f64).ln());
            bet.seeds += 1;
        }
    }

    /// Whether `update` would take in a seed.
    pub fn lags(&self, rival: u32, leader: u32, sigma: f64) -> bool {
        let seed = self.bets.get(&(rival, leader)).map_or(0, |bet| bet.seeds);
        let score = |arm| self.scores.get(&arm)?.get(seed);
        let both = score(rival).zip(score(leader));
        sigma.is_normal() && both.is_some_and(|(a, b)| (a - b).is_finite())
    }

    #[inline]
    pub fn settled(&self, rival: u32, leader: u32, level: f64) -> bool {
        (self.bets.get(&(rival, leader))).is_some_and(|bet| bet.peak >= -level.ln())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The share of runs in which a rival that is truly `lead` above the leader is settled.
    fn settled(lead: f64, spread: f64) -> f64 {
        let mut rng = fastrand::Rng::with_seed(3);
        let run = |_: &u32| {
            let mut pairs = Pairs::default();
            for seed in 0..300 {
                // Rare large gains for the rival hide its mean best.
                let noise = spread
                    * if rng.u8(..16) == 0 {
                        15.0 / 8.0
                    } else {
                        -1.0 / 8.0
                    };
                pairs.note(0, seed, lead + noise);
                pairs.note(1, seed, -noise);
            }
            pairs.update(0, 1, 1.0, 0.3);
            pairs.settled(0, 1, 0.1)
        };
        (0..1000).filter(run).count() as f64 / 1000.0
    }

    #[test]
    fn a_close_tie_is_settled_and_a_lead_of_epsilon_is_not() {
        assert_eq!(settled(0.0, 0.05), 1.0);
        assert!(settled(0.3, 1.0) <= 0.1);
    }
}
