//! What a level reads of an arm's curve so far, and what it believes of the end.

use super::kernel::{Inputs, WIDTH};
use super::profile::mean;
use crate::config::tuning::ForecastOptions;

const QUANTILES: usize = 8;

/// An arm at one level. Before it has run, both heights are 0.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Point {
    pub height: f32,
    /// At the stop before; at the first, the same.
    pub previous: f32,
    pub columns: [f32; WIDTH],
}

/// What is believed of an arm's final height.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Belief {
    pub mean: f32,
    /// The rest are variances.
    pub luck: f32,
    /// Luck again, on the even scale of scores, as the best arms have it.
    pub even_luck: f32,
    pub ignorance: f32,
}

/// An arm that went on from a level, and what is now believed of it.
#[derive(Debug, Clone, Copy)]
pub(super) struct Sample {
    pub point: Point,
    pub target: Belief,
}

/// Where a level lies on the ladder.
#[derive(Debug, Clone, Copy)]
pub(super) struct Stage {
    pub tried: bool,
    /// The part of a full training that is still to come.
    pub left: f32,
    /// That, over the last step, both in the logarithm of fidelity.
    pub steps_left: f32,
}

#[derive(Debug, Clone, Copy)]
struct Scale {
    centre: f32,
    inverse: f32,
    /// The start of each slice between quantiles, and the inverse of its width.
    starts: [f32; QUANTILES],
    slopes: [f32; QUANTILES],
}

impl Scale {
    /// Differences much below `least` are not blown up.
    fn new(mut values: Vec<f32>, least: f32) -> Self {
        values.sort_unstable_by(f32::total_cmp);
        let centre = mean(values.iter().copied());
        let spread = mean(values.iter().map(|v| (v - centre).powi(2))).sqrt();
        let quantile = |k: usize| values[k * (values.len() - 1) / QUANTILES];
        let width = |k| (quantile(k + 1) - quantile(k)).max(least / QUANTILES as f32);
        Self {
            centre,
            inverse: 1.0 / spread.max(least),
            starts: std::array::from_fn(|k| quantile(k).midpoint(quantile(k + 1)) - width(k) / 2.0),
            slopes: std::array::from_fn(|k| 1.0 / width(k)),
        }
    }

    /// About −1.7 to 1.7.
    #[inline(always)]
    fn rank(&self, value: f32) -> f32 {
        let mut passed = 0.0;
        for (start, slope) in self.starts.iter().zip(&self.slopes) {
            passed += ((value - start) * slope).clamp(0.0, 1.0);
        }
        3.4 * (passed / QUANTILES as f32 - 0.5)
    }
}

#[derive(Debug, Clone)]
pub(super) struct Reader {
    pub stage: Stage,
    pub options: ForecastOptions,
    scales: [Scale; 2],
}

impl Reader {
    pub fn new<'a>(
        points: impl Iterator<Item = &'a Point>,
        stage: Stage,
        options: &ForecastOptions,
    ) -> Self {
        let (heights, rises) = points.map(|p| (p.height, p.height - p.previous)).unzip();
        let scales = [heights, rises].map(|values| Scale::new(values, options.least_scale));
        Self {
            stage,
            options: *options,
            scales,
        }
    }

    /// The height that a forecast starts from. One bad epoch does not lower it much.
    #[inline(always)]
    fn start(&self, point: &Point) -> f32 {
        point.height + self.options.dip * (point.previous - point.height).max(0.0)
    }

    /// What is expected before any sample is seen, up to a constant.
    #[inline(always)]
    pub fn base(&self, point: &Point) -> f32 {
        (1.0 - self.options.forgetting * self.stage.left) * self.start(point)
    }

    /// An arm is not expected to end below this, as a collapse says nothing of how high others end.
    #[inline(always)]
    pub fn floor(&self, point: &Point) -> f32 {
        match self.stage.tried {
            true => point.height.min(self.options.highest_floor) - self.options.fall,
            false => f32::NEG_INFINITY,
        }
    }

    #[inline(always)]
    pub fn inputs(&self, point: &Point) -> Inputs {
        let (options, columns) = (&self.options, point.columns);
        if !self.stage.tried {
            return Inputs {
                way: options.unknown_untried,
                columns,
                ..Inputs::default()
            };
        }
        let (height, rise) = (point.height, point.height - point.previous);
        let way = (options.least_way - height).max(options.least_way);
        let climbing = (rise.abs() * self.stage.steps_left).min(way);
        let [heights, rises] = &self.scales;
        Inputs {
            place: [height / options.reach, rise / options.reach_of_rise],
            standard: [
                (height - heights.centre) * heights.inverse,
                (rise - rises.centre) * rises.inverse,
            ],
            rank: [heights.rank(height), rises.rank(rise)],
            way: options.unknown * self.stage.left.sqrt() * way + options.climbing * climbing,
            columns,
        }
    }
}
