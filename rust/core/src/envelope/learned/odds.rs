//! The sum of all arms' odds, and the cut below which they are parked.

/// Odds are told apart to one part in eight.
const SHIFT: u32 = 20;
const BINS: usize = (1024f32.to_bits() >> SHIFT) as usize + 1;

/// Arms' odds, summed by size.
#[derive(Debug, Clone)]
pub(super) struct OddsBySize(Vec<f64>);

impl OddsBySize {
    pub fn new() -> Self {
        Self(vec![0.0; BINS])
    }

    /// For this many `arms`.
    #[inline]
    pub fn add(&mut self, odds: f32, arms: f64) {
        self.0[(odds.to_bits() >> SHIFT) as usize] += arms * f64::from(odds);
    }

    pub fn total(&self) -> f64 {
        self.0.iter().sum()
    }

    /// Odds such that those below it sum to at most `share`. It is above all of them only if
    /// all of them do.
    pub fn cut(&self, share: f64) -> f32 {
        let edge = |bin: usize| f32::from_bits((bin as u32) << SHIFT);
        let mut total = 0.0;
        let over = self.0.iter().position(|sum| {
            total += sum;
            total > share
        });
        let highest = self.0.iter().rposition(|&sum| sum > 0.0).unwrap_or(0);
        over.map_or_else(|| edge(highest + 1) + (share - total) as f32, edge)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_sums_below_the_cut_fit_the_share() {
        let all: Vec<f32> = (1..=1000u16).map(|i| f32::from(i) * 1e-6).collect();
        let mut sums = OddsBySize::new();
        all.iter().for_each(|&odds| sums.add(odds, 1.0));
        let below = |share| all.iter().filter(|&&c| c < sums.cut(share)).sum::<f32>();
        assert!((0.035..=0.045).contains(&below(0.045)));
        assert!(below(0.5) < 0.5 && below(0.501) > 0.5);
    }
}
