//! Unit costs learned from the costs that jobs report.

use crate::base::isotonic::isotonic;
use crate::base::levels::Levels;

const BINS: usize = 16;
/// The newest first measurements that each bin of capacity keeps.
const WINDOW: usize = 64;
/// Prices lean high, so that jobs still out seldom overrun a budget.
const QUANTILE: f64 = 0.9;

#[derive(Debug, Clone)]
pub(crate) struct Timings {
    levels: Levels,
    /// Each arm's latest cost per unit of fidelity; 0 until it has run.
    measured: Vec<f64>,
    windows: [Vec<f64>; BINS],
    seen: usize,
    next_fit: usize,
    /// The price for arms not yet run, by bin; 0 before the first report.
    predicted: [f64; BINS],
    /// Whether those have changed since this was last cleared.
    pub refitted: bool,
}

impl Timings {
    pub fn new(capacity: &[f64]) -> Self {
        Self {
            levels: Levels::new(capacity),
            measured: vec![0.0; capacity.len()],
            windows: Default::default(),
            seen: 0,
            next_fit: 1,
            predicted: [0.0; BINS],
            refitted: false,
        }
    }

    pub fn grow(&mut self, capacity: &[f64]) {
        self.levels = Levels::new(capacity);
        self.measured.resize(capacity.len(), 0.0);
    }

    #[inline(never)]
    pub fn unit_cost(&self, arm: u32) -> f64 {
        match self.measured[arm as usize] {
            0.0 => self.predicted[self.levels.bin(arm, BINS)],
            measured => measured,
        }
    }

    pub fn note(&mut self, arm: u32, unit_cost: f64) {
        if std::mem::replace(&mut self.measured[arm as usize], unit_cost) > 0.0 {
            return;
        }
        let window = &mut self.windows[self.levels.bin(arm, BINS)];
        if window.len() == WINDOW {
            window.remove(0);
        }
        window.push(unit_cost);
        self.seen += 1;
        if self.seen == self.next_fit {
            self.next_fit += 1 + self.seen / 8;
            self.fit();
            self.refitted = true;
        }
    }

    /// A high quantile per bin, made non-decreasing in capacity. An empty bin borrows from the
    /// nearest larger one that has data, or else from the largest.
    fn fit(&mut self) {
        let filled: Vec<usize> = (0..BINS).filter(|&b| !self.windows[b].is_empty()).collect();
        let (quantiles, weights): (Vec<f64>, Vec<f64>) = filled
            .iter()
            .map(|&bin| {
                let mut window = self.windows[bin].clone();
                window.sort_unstable_by(f64::total_cmp);
                let count = window.len() as f64;
                (window[(QUANTILE * count) as usize], count)
            })
            .unzip();
        let fitted = isotonic(&quantiles, &weights);
        self.predicted = std::array::from_fn(|bin| {
            fitted[filled.partition_point(|&b| b < bin).min(fitted.len() - 1)]
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn unrun_arms_are_priced_high_from_their_capacity() {
        let capacity: Vec<f64> = (1..=1600).map(f64::from).collect();
        let mut timings = Timings::new(&capacity);
        for arm in (0..800).map(|i| i * 2 * 337 % 1600) {
            timings.note(arm, capacity[arm as usize]);
        }
        assert_eq!(timings.unit_cost(10), 11.0);
        let ratios = (1..1600)
            .step_by(2)
            .map(|a| timings.unit_cost(a) - capacity[a as usize]);
        let excess: Vec<f64> = ratios.collect();
        assert!(excess.iter().filter(|&&e| e >= 0.0).count() > 640);
        assert!(excess.iter().all(|e| e.abs() < 110.0));
    }
}
