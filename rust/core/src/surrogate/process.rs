//! An exact Gaussian process of curves over settings, with hyperparameters fitted under log-normal priors.
//!
//! | Symbol | Shape | Meaning |
//! |---|---|---|
//! | R, n | | Runs, and their observations |
//! | X | R × R | k_x between the runs |
//! | K = L·Lᵀ | n × n | The covariance of the observations y |
//! | α | n | K⁻¹·y |
//! | B | n × (R + 1) | From a point's k_x with the runs, and a 1, to the covariance of its final value with y |

use faer::linalg::matmul::matmul;
use faer::linalg::solvers::{DenseSolveCore, Llt, Solve};
use faer::linalg::triangular_solve::solve_lower_triangular_in_place;
use faer::{Accum, Mat, MatRef, Par, Side};

use super::kernel::{EXTRAS, Extra, Factors, Kernel, Points};
use crate::config::fitted::Prior;

/// The least noise, which keeps K positive definite.
const JITTER: f64 = 1e-7;
/// A logarithm stays within this many of its prior's standard deviations.
const FURTHEST: f64 = 5.0;
/// Rprop's steps: the first, the range that they stay in, and their factors.
const FIRST_STEP: f64 = 0.2;
const STEPS: (f64, f64) = (0.03, 0.6);
const GROWTH: (f64, f64) = (0.5, 1.25);

#[derive(Debug, Clone, Copy)]
pub(crate) struct Observation {
    pub run: usize,
    /// Its place among the `lags`.
    pub level: usize,
    pub value: f64,
}

/// The observations should have a mean near 0 and a variance near 1.
#[derive(Debug, Clone, Default)]
pub(crate) struct Data {
    /// One for each run.
    pub points: Points,
    /// For each level: from 1 at the start of a training, to 0 at its end.
    pub lags: Vec<f64>,
    pub observations: Vec<Observation>,
}

/// The logarithms of a length scale for each axis, and of the kernel's other numbers. One fit goes on from
/// those of the last.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Hyperparameters {
    /// Empty: those of the prior.
    pub logs: Vec<f64>,
    /// The last move of each.
    pub moves: Vec<f64>,
}

/// The mean and the standard deviation of each logarithm.
fn priors(prior: &Prior, width: usize) -> Vec<(f64, f64)> {
    let length = prior.length * (width as f32).sqrt();
    let extras = [
        prior.settings,
        prior.both,
        prior.own,
        prior.own_curve,
        prior.curve,
        prior.lag_scale,
        prior.tilt,
        prior.noise,
        prior.additive,
    ];
    let spread = |at: usize| match at {
        _ if at == Extra::Noise as usize || at == Extra::Own as usize => prior.noise_spread,
        _ => prior.spread,
    };
    let extras = (0..EXTRAS).map(|at| (extras[at], spread(at)));
    (std::iter::repeat_n((length, prior.length_spread), width).chain(extras))
        .map(|(centre, spread)| (f64::from(centre).ln(), spread.into()))
        .collect()
}

fn product(a: MatRef<f64>, b: MatRef<f64>) -> Mat<f64> {
    let mut product = Mat::zeros(a.nrows(), b.ncols());
    matmul(&mut product, Accum::Replace, a, b, 1.0, Par::Seq);
    product
}

impl Data {
    fn factors(&self, kernel: &Kernel) -> Vec<Factors> {
        let of = |&lag| {
            self.lags
                .iter()
                .map(move |&other| kernel.factors(lag, other))
        };
        self.lags.iter().flat_map(of).collect()
    }

    /// X, the factorisation of K, and α.
    fn solve(&self, kernel: &Kernel) -> (Mat<f64>, Llt<f64>, Mat<f64>) {
        let (runs, all) = (self.points.len(), &self.observations);
        let mut alike = Mat::zeros(runs, runs);
        for run in 0..runs {
            kernel.across(
                &self.points.row(run),
                &self.points,
                alike.col_as_slice_mut(run),
            );
        }
        let (factors, levels) = (self.factors(kernel), self.lags.len());
        let mut covariance = Mat::zeros(all.len(), all.len());
        for (j, b) in all.iter().enumerate() {
            let (alike, factors) = (alike.col_as_slice(b.run), &factors[b.level * levels..]);
            for (cell, a) in covariance.col_as_slice_mut(j)[j..]
                .iter_mut()
                .zip(&all[j..])
            {
                let [by_settings, by_run, shared] = factors[a.level];
                *cell = by_settings * alike[a.run] + by_run * f64::from(a.run == b.run) + shared;
            }
        }
        let mut noise = kernel.get(Extra::Noise) + JITTER;
        let factor = loop {
            (0..all.len()).for_each(|i| covariance[(i, i)] += noise);
            match covariance.llt(Side::Lower) {
                Ok(factor) => break factor,
                Err(_) => noise *= 10.0,
            }
            assert!(noise.is_finite(), "points and hyperparameters are finite");
        };
        let alpha = factor.solve(Mat::from_fn(all.len(), 1, |i, _| all[i].value));
        (alike, factor, alpha)
    }

    /// Of the log marginal likelihood, along each logarithm.
    fn slopes(&self, logs: &[f64], prior: &Prior) -> Vec<f64> {
        let (kernel, all) = (Kernel::new(logs, prior), &self.observations);
        let (alike, factor, alpha) = self.solve(&kernel);
        let inverse = factor.inverse();
        let alpha = alpha.col_as_slice(0);
        let factors = self.factors(&kernel);
        let (runs, levels, width) = (self.points.len(), self.lags.len(), self.points.width());
        // The slope along any number is Σ W·∂K with W = (α·αᵀ − K⁻¹)/2. W is summed by pairs of runs,
        // and by pairs of levels.
        let (mut by_runs, mut by_levels) =
            (Mat::zeros(runs, runs), vec![[0.0; 3]; levels * levels]);
        let mut slopes = vec![0.0; logs.len()];
        for (j, b) in all.iter().enumerate() {
            let (alike, by_runs) = (alike.col_as_slice(b.run), by_runs.col_as_slice_mut(b.run));
            for ((a, inverse), own) in all.iter().zip(inverse.col_as_slice(j)).zip(alpha) {
                let (weight, pair) = ((own * alpha[j] - inverse) / 2.0, b.level * levels + a.level);
                by_runs[a.run] += weight * factors[pair][0];
                by_levels[pair][0] += weight * alike[a.run];
                by_levels[pair][1] += weight * f64::from(a.run == b.run);
                by_levels[pair][2] += weight;
            }
            slopes[width + Extra::Noise as usize] +=
                kernel.get(Extra::Noise) * (alpha[j] * alpha[j] - inverse[(j, j)]) / 2.0;
        }
        for run in 0..runs {
            kernel.add_slopes(
                &self.points.row(run),
                &self.points,
                by_runs.col_as_slice(run),
                &mut slopes,
            );
        }
        // The factors are few, so their slopes are taken by differences.
        for at in width..width + Extra::Noise as usize {
            let mut moved = logs.to_vec();
            moved[at] += 1e-6;
            let moved = self.factors(&Kernel::new(&moved, prior));
            let changes = moved.as_flattened().iter().zip(factors.as_flattened());
            let weighted = changes.zip(by_levels.as_flattened());
            slopes[at] = weighted
                .map(|((new, old), weight)| (new - old) * weight)
                .sum::<f64>()
                / 1e-6;
        }
        slopes
    }
}

impl Hyperparameters {
    fn begin(&mut self, prior: &Prior, width: usize) {
        if self.logs.len() != width + EXTRAS || self.moves.len() != self.logs.len() {
            self.logs = priors(prior, width).iter().map(|own| own.0).collect();
            self.moves = vec![0.0; self.logs.len()];
        }
    }

    /// Takes this many steps of Rprop up their posterior.
    pub(crate) fn tune(&mut self, data: &Data, prior: &Prior, steps: usize) {
        self.begin(prior, data.points.width());
        let priors = priors(prior, data.points.width());
        for _ in 0..steps {
            let slopes = data.slopes(&self.logs, prior);
            for (at, (slope, (centre, spread))) in slopes.into_iter().zip(&priors).enumerate() {
                let (log, last) = (&mut self.logs[at], &mut self.moves[at]);
                let slope = slope - (*log - centre) / (spread * spread);
                let growth = if slope * *last > 0.0 {
                    GROWTH.1
                } else {
                    GROWTH.0
                };
                let size = if *last == 0.0 {
                    FIRST_STEP
                } else {
                    last.abs() * growth
                };
                // No step goes beyond where the prior alone would have the slope end.
                *last = size
                    .clamp(STEPS.0, STEPS.1)
                    .min(slope.abs() * spread * spread)
                    .copysign(slope);
                *log = (*log + *last).clamp(centre - FURTHEST * spread, centre + FURTHEST * spread);
            }
        }
    }
}

/// A normal distribution.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Normal {
    pub mean: f64,
    pub deviation: f64,
}

#[derive(Debug, Clone)]
pub(crate) struct Process {
    kernel: Kernel,
    points: Points,
    /// Bᵀ·α and L⁻¹·B.
    weights: Vec<f64>,
    whitened: Mat<f64>,
    /// The same for the covariance that comes of being one of the runs.
    own_weights: Vec<f64>,
    own_whitened: Mat<f64>,
    /// Each run's last observation, less what is predicted of it when it is left out.
    pub misses: Vec<f64>,
}

impl Process {
    pub fn new(data: Data, prior: &Prior, hyperparameters: &Hyperparameters) -> Self {
        let mut own = hyperparameters.clone();
        own.begin(prior, data.points.width());
        let kernel = Kernel::new(&own.logs, prior);
        let runs = data.points.len();
        let all = &data.observations;
        let (_, factor, alpha) = data.solve(&kernel);
        let to_the_end: Vec<Factors> = data
            .lags
            .iter()
            .map(|&lag| kernel.factors(0.0, lag))
            .collect();
        let mut maps = Mat::zeros(all.len(), 2 * runs + 1);
        for (i, seen) in all.iter().enumerate() {
            let [by_settings, by_run, shared] = to_the_end[seen.level];
            (maps[(i, seen.run)], maps[(i, runs)]) = (by_settings, shared);
            maps[(i, runs + 1 + seen.run)] = by_run;
        }
        let weights = product(maps.transpose(), alpha.as_ref());
        let (weights, own_weights) = weights.col_as_slice(0).split_at(runs + 1);
        solve_lower_triangular_in_place(factor.L(), maps.as_mut(), Par::Seq);
        // With one final observation of each run, a column of those holds the diagonal of K⁻¹.
        let miss = |(i, seen): (usize, &Observation)| {
            let (column, factor) = (maps.col(seen.run), to_the_end[seen.level][0]);
            alpha[(i, 0)] * factor * factor / column.squared_norm_l2()
        };
        Self {
            misses: all
                .iter()
                .enumerate()
                .filter(|_| all.len() == runs)
                .map(miss)
                .collect(),
            weights: weights.to_vec(),
            own_weights: own_weights.to_vec(),
            whitened: maps.subcols(0, runs + 1).to_owned(),
            own_whitened: maps.subcols(runs + 1, runs).to_owned(),
            points: data.points,
            kernel,
        }
    }

    pub fn length(&self, axis: usize) -> f64 {
        self.kernel.length(axis)
    }

    /// Of the final value of a new run.
    pub fn mean(&self, point: &[f64]) -> f64 {
        let mut alike = vec![1.0; self.weights.len()];
        self.kernel
            .across(point, &self.points, &mut alike[..self.points.len()]);
        alike.iter().zip(&self.weights).map(|(a, b)| a * b).sum()
    }

    /// The final value at each point: of the run that it names, or else of a new one.
    pub fn posterior(&self, points: &[(&[f64], Option<usize>)]) -> Vec<Normal> {
        let runs = self.points.len();
        let mut alike = Mat::full(runs + 1, points.len(), 1.0);
        for (j, (point, _)) in points.iter().enumerate() {
            self.kernel
                .across(point, &self.points, &mut alike.col_as_slice_mut(j)[..runs]);
        }
        let mut whitened = product(self.whitened.as_ref(), alike.as_ref());
        let [by_settings, by_run, shared] = self.kernel.factors(0.0, 0.0);
        let of = |(j, &(point, run)): (usize, &(&[f64], Option<usize>))| {
            let mut mean: f64 = (alike.col_as_slice(j).iter().zip(&self.weights))
                .map(|(a, b)| a * b)
                .sum();
            if let Some(run) = run {
                mean += self.own_weights[run];
                let own = self.own_whitened.col_as_slice(run);
                (whitened.col_as_slice_mut(j).iter_mut().zip(own))
                    .for_each(|(sum, own)| *sum += own);
            }
            let prior = by_settings * self.kernel.own(point, &self.points) + by_run + shared;
            let variance = (prior - whitened.col(j).squared_norm_l2()).max(0.0);
            Normal {
                mean,
                deviation: (variance + self.kernel.get(Extra::Noise)).sqrt(),
            }
        };
        points.iter().enumerate().map(of).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::tuning::Tuning;

    fn data() -> Data {
        let mut rng = fastrand::Rng::with_seed(1);
        let mut data = Data {
            points: Points::new(&[false, false, true]),
            lags: vec![0.9, 0.4, 0.0],
            observations: Vec::new(),
        };
        for run in 0..30 {
            let point = [rng.f64(), rng.f64(), f64::from(rng.u8(..3))];
            data.points.push(&point);
            for level in 0..=run % 3 {
                let value = (5.0 * point[0]).sin() - data.lags[level] * point[0];
                data.observations.push(Observation { run, level, value });
            }
        }
        data
    }

    #[test]
    fn the_slopes_are_those_of_the_likelihood() {
        let data = data();
        let prior = Prior {
            linear: 0.3,
            ..Tuning::default().scores
        };
        let logs: Vec<f64> = priors(&prior, 3).iter().map(|own| own.0 + 0.1).collect();
        let likelihood = |logs: &[f64]| {
            let (_, factor, alpha) = data.solve(&Kernel::new(logs, &prior));
            let each = |(i, seen): (usize, &Observation)| {
                seen.value * alpha[(i, 0)] / 2.0 + factor.L()[(i, i)].ln()
            };
            -data.observations.iter().enumerate().map(each).sum::<f64>()
        };
        for (at, slope) in data.slopes(&logs, &prior).into_iter().enumerate() {
            let mut moved = logs.clone();
            moved[at] += 1e-5;
            let expected = (likelihood(&moved) - likelihood(&logs)) / 1e-5;
            assert!(
                (slope - expected).abs() < 2e-3,
                "{at}: {slope} and {expected}"
            );
        }
    }

    #[test]
    fn it_finds_the_axis_that_matters_and_the_final_value() {
        let (data, prior, mut fitted) =
            (data(), Tuning::default().scores, Hyperparameters::default());
        fitted.tune(&data, &prior, 40);
        let process = Process::new(data, &prior, &fitted);
        assert!(process.length(1) > 3.0 * process.length(0));
        let said = process.posterior(&[(&[0.5, 0.5, 1.0], None)])[0];
        assert!(
            (said.mean - 2.5f64.sin()).abs() < 0.05 && said.deviation < 0.15,
            "{said:?}"
        );
    }
}
