//! The capacity that a fitted envelope goes by: one column, or a non-negative mix of several.
//!
//! A mix is made of the columns' ranks, so their units and logarithms change nothing.

use std::sync::Arc;

use crate::base::levels::Levels;
use crate::config::setup::Setup;

/// The variance of a uniform rank: the ridge on each weight is worth one sample.
const RIDGE: f64 = 1.0 / 12.0;
const PASSES: usize = 200;

#[derive(Debug, Clone)]
pub(crate) struct Capacity {
    columns: Vec<Arc<[f64]>>,
    /// The ranks in each column of a mix; empty with one column.
    ranked: Vec<Levels>,
    /// They sum to 1.
    pub weights: Vec<f64>,
    pub levels: Levels,
}

impl Capacity {
    /// A mix starts with equal weights.
    pub fn new(setup: &Setup) -> Self {
        if setup.signals.is_empty() {
            return Self {
                columns: vec![setup.capacity.clone()],
                ranked: Vec::new(),
                weights: vec![1.0],
                levels: Levels::new(&setup.capacity),
            };
        }
        let ranked: Vec<Levels> = setup.signals.iter().map(|c| Levels::new(c)).collect();
        let weights = vec![1.0 / ranked.len() as f64; ranked.len()];
        Self {
            columns: setup.signals.clone(),
            levels: mix(&ranked, &weights, setup.capacity.len()),
            ranked,
            weights,
        }
    }

    pub fn mixed(&self) -> bool {
        !self.ranked.is_empty()
    }

    /// The rank of each of these values in its column of a mix.
    pub fn features(&self, values: &[f64]) -> Vec<f64> {
        let pairs = self.ranked.iter().zip(values);
        pairs.map(|(levels, &v)| levels.rank_at(v)).collect()
    }

    /// The rank that an arm with these values would have.
    pub fn rank_at(&self, values: &[f64]) -> f64 {
        self.levels.rank_at(match self.mixed() {
            true => dot(&self.features(values), &self.weights),
            false => values[0],
        })
    }

    /// Fits the mix to (features, rise) pairs. If no column goes with the rises, it stays as it is.
    pub fn fit(&mut self, samples: &[(Vec<f64>, f64)]) {
        let weights = non_negative_slopes(samples, self.ranked.len());
        let total: f64 = weights.iter().sum();
        if total > 0.0 && total.is_finite() {
            self.weights = weights.iter().map(|weight| weight / total).collect();
            self.levels = mix(&self.ranked, &self.weights, self.columns[0].len());
        }
    }
}

fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

fn mix(ranked: &[Levels], weights: &[f64], arms: usize) -> Levels {
    let of = |arm| (ranked.iter().zip(weights)).map(move |(levels, w)| levels.rank(arm) * w);
    Levels::new(&(0..arms as u32).map(|a| of(a).sum()).collect::<Vec<f64>>())
}

/// Ridge regression with an intercept and no slope below 0, by coordinate descent.
fn non_negative_slopes(samples: &[(Vec<f64>, f64)], width: usize) -> Vec<f64> {
    let centred = |mut column: Vec<f64>| {
        let mean = column.iter().sum::<f64>() / column.len() as f64;
        column.iter_mut().for_each(|value| *value -= mean);
        column
    };
    let xs: Vec<Vec<f64>> = (0..width)
        .map(|i| centred(samples.iter().map(|s| s.0[i]).collect()))
        .collect();
    let y = centred(samples.iter().map(|s| s.1).collect());
    let gram: Vec<Vec<f64>> = (xs.iter())
        .map(|a| xs.iter().map(|b| dot(a, b)).collect())
        .collect();
    let moments: Vec<f64> = xs.iter().map(|x| dot(x, &y)).collect();
    let mut slopes = vec![0.0; width];
    for i in (0..width).cycle().take(PASSES * width) {
        let others = dot(&gram[i], &slopes) - gram[i][i] * slopes[i];
        slopes[i] = ((moments[i] - others) / (gram[i][i] + RIDGE)).max(0.0);
    }
    slopes
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn slopes_are_found_and_none_is_negative() {
        let mut rng = fastrand::Rng::with_seed(2);
        let samples: Vec<(Vec<f64>, f64)> = (0..2000)
            .map(|_| vec![rng.f64(), rng.f64(), rng.f64()])
            .map(|x| (x.clone(), 5.0 + 3.0 * x[0] + x[1] - 0.5 * x[2]))
            .collect();
        let slopes = non_negative_slopes(&samples, 3);
        assert!((slopes[0] - 3.0).abs() < 0.05 && (slopes[1] - 1.0).abs() < 0.05);
        assert_eq!(slopes[2], 0.0);
    }
}
