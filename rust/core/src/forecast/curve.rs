//! What a level reads of an arm's curve so far, and what it estimates of the end.

use super::kernel::{Inputs, WIDTH};
use super::levels::Levels;
use super::profile::mean;
use crate::config::fitted::ForecastOptions;

const QUANTILES: usize = 8;

/// An arm at one level. Scores are warped, and are all 0 before it has run.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Point {
    pub score: f32,
    /// Its two scores before that. The first stands for those that it lacks.
    pub(super) previous: f32,
    pub(super) earlier: f32,
    pub(super) first: f32,
    pub(super) highest: f32,
    /// How often its last step doubled its training. 0 for the first.
    pub(super) step: f32,
    pub(super) columns: [f32; WIDTH],
}

impl Point {
    /// `scores` are by rising level.
    #[inline]
    pub(super) fn after(
        mut scores: impl Iterator<Item = (u8, f32)>,
        ladder: &Levels,
        columns: [f32; WIDTH],
    ) -> Self {
        let (mut level, first) = scores.next().unwrap_or_default();
        let [score, previous, earlier, highest] = [first; 4];
        let mut point = Self {
            score,
            previous,
            earlier,
            first,
            highest,
            step: 0.0,
            columns,
        };
        for (next, score) in scores {
            (point.earlier, point.previous, point.score) = (point.previous, point.score, score);
            point.highest = point.highest.max(score);
            point.step = ladder.log_fidelity[next as usize] - ladder.log_fidelity[level as usize];
            level = next;
        }
        point
    }

    /// A curve as it stood at a level that it has a score for, or at level 0.
    pub(super) fn at(
        level: u8,
        scores: &[(u8, f32)],
        ladder: &Levels,
        columns: [f32; WIDTH],
    ) -> Option<Self> {
        let count = if level == 0 {
            0
        } else {
            1 + scores.iter().position(|s| s.0 == level)?
        };
        Some(Self::after(
            scores[..count].iter().copied(),
            ladder,
            columns,
        ))
    }

    /// What is expected before any sample is seen, up to a constant. One bad epoch lowers it little.
    #[inline(always)]
    pub(super) fn base(&self, stage: Stage, options: &ForecastOptions) -> f32 {
        let start = self.score + options.dip * (self.previous - self.score).max(0.0);
        (1.0 - options.forgetting * stage.left) * start
    }

    /// The prior spread of its final score, until arms like it have gone on.
    #[inline(always)]
    fn unseen(&self, stage: Stage, options: &ForecastOptions) -> f32 {
        if !stage.tried {
            return options.unseen_untried;
        }
        let distance_to_leader = (options.least_distance - self.score).max(options.least_distance);
        let pace = (self.score - self.previous).abs() / self.step.max(0.1);
        let climbing = (pace * stage.doublings_left).min(distance_to_leader);
        options.unseen * stage.left.sqrt() * distance_to_leader + options.climbing * climbing
    }
}

/// What a regression says of an arm's final score.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Estimate {
    pub mean: f32,
    /// The arm's own, as the residuals of samples with such a mean have it.
    pub residual_variance: f32,
    /// That of the mean, which similar arms share.
    pub model_variance: f32,
    /// The part of its prior variance that the samples leave.
    pub unexplained: f32,
    /// Among similar samples: the spread of their own targets, and their errors when left out, both
    /// in size and upward.
    pub inherited: f32,
    pub error: f32,
    pub upward: f32,
}

impl Estimate {
    pub fn exact(mean: f32) -> Self {
        Self {
            mean,
            ..Self::default()
        }
    }

    /// At a level from which no arm has gone on.
    pub fn prior(point: &Point, stage: Stage, options: &ForecastOptions) -> Self {
        Self {
            mean: point.base(stage, options),
            residual_variance: options.prior_variance * stage.left,
            model_variance: point.unseen(stage, options).powi(2),
            unexplained: 1.0,
            ..Self::default()
        }
    }
}

/// An arm that went on from a level, and the present estimate of its final score.
#[derive(Debug, Clone, Copy)]
pub(super) struct Sample {
    pub point: Point,
    pub target: Estimate,
}

/// Where a level lies on the ladder.
#[derive(Debug, Clone, Copy)]
pub(super) struct Stage {
    pub tried: bool,
    /// The part of a full training that is still to come, and how often that doubles its training.
    pub left: f32,
    pub doublings_left: f32,
}

#[derive(Debug, Clone, Copy)]
pub(super) struct Scale {
    centre: f32,
    inverse: f32,
    /// The start of each slice between quantiles, and the inverse of its width.
    starts: [f32; QUANTILES],
    slopes: [f32; QUANTILES],
}

impl Scale {
    /// Differences much below `least` are not blown up.
    pub fn new(mut values: Vec<f32>, least: f32) -> Self {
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
    pub fn rank(&self, value: f32) -> f32 {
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
        let (scores, rises) = points.map(|p| (p.score, p.score - p.previous)).unzip();
        let scales = [scores, rises].map(|values| Scale::new(values, options.least_scale));
        Self {
            stage,
            options: *options,
            scales,
        }
    }

    /// An arm is not expected to end below this, as a collapse says nothing of how high others end.
    #[inline(always)]
    pub fn floor(&self, point: &Point) -> f32 {
        match self.stage.tried {
            true => point.score - self.options.fall,
            false => f32::NEG_INFINITY,
        }
    }

    #[inline(always)]
    pub fn inputs(&self, point: &Point) -> Inputs {
        let (options, columns) = (&self.options, point.columns);
        let unseen = point.unseen(self.stage, options);
        if !self.stage.tried {
            return Inputs {
                unseen,
                columns,
                ..Inputs::default()
            };
        }
        let (score, rise) = (point.score, point.score - point.previous);
        let [scores, rises] = &self.scales;
        Inputs {
            place: [score / options.score_scale, rise / options.rise_scale],
            standard: [
                (score - scores.centre) * scores.inverse,
                (rise - rises.centre) * rises.inverse,
            ],
            rank: [scores.rank(score), rises.rank(rise)],
            unseen,
            columns,
        }
    }
}
