//! A variance that differs between arms: errors, smoothed along the estimates.

use super::levels::Stage;
use crate::config::fitted::ForecastOptions;

/// A few hundred residuals give a mean at about this many places.
const KNOTS: usize = 12;

#[derive(Debug, Clone, Copy)]
pub(super) struct Profile {
    lowest: f32,
    scale: f32,
    values: [f32; KNOTS],
}

/// How errors are pooled.
#[derive(Debug, Clone, Copy)]
pub(super) struct Smoothing {
    /// In standard deviations of the forecasts.
    pub width: f32,
    /// The value that each knot is drawn toward, and by how many samples' worth.
    pub toward: f32,
    pub worth: f32,
}

pub(super) fn mean(values: impl ExactSizeIterator<Item = f32>) -> f32 {
    let count = values.len().max(1) as f32;
    values.sum::<f32>() / count
}

/// The mean of these squares and of the prior, which keeps a few look-alikes from seeming certain.
pub(super) fn with_prior(
    squares: impl ExactSizeIterator<Item = f32>,
    stage: Stage,
    options: &ForecastOptions,
) -> f32 {
    let count = squares.len() as f32 + options.prior_worth;
    (squares.sum::<f32>() + options.prior_worth * options.prior_variance * stage.left) / count
}

impl Profile {
    pub fn with_prior(
        forecasts: &[f32],
        squares: &[f32],
        stage: Stage,
        options: &ForecastOptions,
    ) -> Self {
        let toward = with_prior(squares.iter().copied(), stage, options);
        let how = Smoothing {
            width: options.smoothing,
            toward,
            worth: options.pooling,
        };
        Self::new(forecasts, squares.iter().copied(), how)
    }

    pub fn new(forecasts: &[f32], values: impl Iterator<Item = f32>, how: Smoothing) -> Self {
        let lowest = forecasts.iter().copied().fold(f32::INFINITY, f32::min);
        let range = forecasts
            .iter()
            .fold(1e-3, |range: f32, x| range.max(x - lowest));
        let mut profile = Self {
            lowest,
            scale: (KNOTS - 1) as f32 / range,
            values: [0.0; KNOTS],
        };
        let (mut sums, mut counts) = ([0.0; KNOTS], [0.0; KNOTS]);
        for (&forecast, value) in forecasts.iter().zip(values) {
            let (knot, part) = profile.locate(forecast);
            for (knot, part) in [(knot, 1.0 - part), (knot + 1, part)] {
                sums[knot] += part * value;
                counts[knot] += part;
            }
        }
        let centre = mean(forecasts.iter().copied());
        let spread = mean(forecasts.iter().map(|x| (x - centre).powi(2))).sqrt();
        let width = how.width * spread * profile.scale + 1e-3;
        let near: [f32; KNOTS] = std::array::from_fn(|k| (-0.5 * (k as f32 / width).powi(2)).exp());
        profile.values = std::array::from_fn(|knot| {
            let pooled = |of: &[f32; KNOTS]| -> f32 {
                (0..KNOTS).map(|k| near[k.abs_diff(knot)] * of[k]).sum()
            };
            (pooled(&sums) + how.worth * how.toward) / (pooled(&counts) + how.worth)
        });
        profile
    }

    #[inline(always)]
    fn locate(&self, forecast: f32) -> (usize, f32) {
        let at = ((forecast - self.lowest) * self.scale).clamp(0.0, KNOTS as f32 - 1.001);
        let knot = at as u8;
        (knot.into(), at - f32::from(knot))
    }

    #[inline(always)]
    pub fn at(&self, forecast: f32) -> f32 {
        let (knot, part) = self.locate(forecast);
        self.values[knot] + part * (self.values[knot + 1] - self.values[knot])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_follows_many_errors_and_not_few() {
        let how = Smoothing {
            width: 0.3,
            toward: 9.0,
            worth: 4.0,
        };
        let profile = |count: u16| {
            let forecasts: Vec<f32> = (0..count)
                .map(|i| f32::from(i) / f32::from(count))
                .collect();
            Profile::new(
                &forecasts,
                forecasts.iter().map(|&x| if x < 0.5 { 1.0 } else { 3.0 }),
                how,
            )
        };
        assert!(
            (profile(4000).at(0.1) - 1.0).abs() < 0.1 && (profile(4000).at(7.0) - 3.0).abs() < 0.1
        );
        assert!(profile(4).at(0.1) > 6.0);
    }
}
