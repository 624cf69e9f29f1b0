//! The process with one number at each point, in any unit: a cost, a failure, or an earlier sweep's rank.

use super::kernel::Points;
use super::process::{Data, Hyperparameters, Observation, Process};
use crate::config::fitted::Prior;

#[derive(Debug, Clone)]
pub(crate) struct Regression {
    process: Process,
    centre: f64,
    scale: f64,
}

/// The mean and the standard deviation, which is never 0.
pub(super) fn moments(values: impl ExactSizeIterator<Item = f64> + Clone) -> (f64, f64) {
    let count = values.len().max(1) as f64;
    let centre = values.clone().sum::<f64>() / count;
    let variance = values.map(|value| (value - centre).powi(2)).sum::<f64>() / count;
    (centre, variance.sqrt().max(1e-9))
}

impl Regression {
    /// It first takes these `steps` from the `hyperparameters`.
    pub fn fit(
        points: Points,
        values: &[f64],
        prior: &Prior,
        (hyperparameters, steps): (&mut Hyperparameters, usize),
    ) -> Self {
        let (centre, scale) = moments(values.iter().copied());
        let observation = |(run, value): (usize, &f64)| Observation {
            run,
            level: 0,
            value: (value - centre) / scale,
        };
        let data = Data {
            points,
            lags: vec![0.0],
            observations: values.iter().enumerate().map(observation).collect(),
        };
        hyperparameters.tune(&data, prior, steps);
        Self {
            process: Process::new(data, prior, hyperparameters),
            centre,
            scale,
        }
    }

    pub fn at(&self, point: &[f64]) -> f64 {
        self.centre + self.scale * self.process.mean(point)
    }

    /// Each value, less what is predicted of it when it is left out.
    pub fn misses(&self) -> impl ExactSizeIterator<Item = f64> {
        self.process.misses.iter().map(|miss| miss * self.scale)
    }
}
