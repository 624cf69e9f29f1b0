//! What a level reads of an arm's curve so far, and what it estimates of the end.

use super::kernel::{Inputs, WIDTH};
use super::levels::{Levels, Stage};
use super::profile::mean;
use crate::base::vectors::Lanes;
use crate::config::fitted::ForecastOptions;

const QUANTILES: usize = 8;

/// What is read of an arm's curve. All are 0 before it has run.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Scores<T = f32> {
    pub score: T,
    /// Its two scores before that. The first stands for those that it lacks.
    pub previous: T,
    pub earlier: T,
    pub first: T,
    pub highest: T,
    /// How often its last step doubled its training. 0 for the first.
    pub step: T,
}

/// An arm at one level, or with [`Lanes`] several. Its scores are warped.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Point<T = f32> {
    pub scores: Scores<T>,
    pub columns: [T; WIDTH],
}

impl Point {
    /// A curve as it stood at a level that it has a score for, or at level 0. `scores` are by rising
    /// level.
    pub fn at(
        level: u8,
        scores: &[(u8, f32)],
        ladder: &Levels,
        columns: [f32; WIDTH],
    ) -> Option<Self> {
        let so_far = scores.iter().rev().filter(|score| score.0 <= level);
        let (reached, scores) = Scores::new(so_far.copied(), ladder);
        (reached == level).then_some(Self { scores, columns })
    }
}

impl Point<Lanes> {
    pub fn of<'a>(points: impl Iterator<Item = &'a Point>) -> Self {
        let mut all = Self::default();
        for (lane, point) in points.enumerate() {
            all.scores.set(lane, point.scores);
            (all.columns.iter_mut().zip(point.columns)).for_each(|(all, own)| all[lane] = own);
        }
        all
    }
}

impl Scores<Lanes> {
    #[inline(always)]
    pub fn lane(&self, lane: usize) -> Scores {
        Scores {
            score: self.score[lane],
            previous: self.previous[lane],
            earlier: self.earlier[lane],
            first: self.first[lane],
            highest: self.highest[lane],
            step: self.step[lane],
        }
    }

    #[inline(always)]
    pub fn set(&mut self, lane: usize, own: Scores) {
        let values = [own.score, own.previous, own.earlier, own.first, own.highest];
        for (all, value) in self.warpable().into_iter().zip(values) {
            all[lane] = value;
        }
        self.step[lane] = own.step;
    }

    #[inline(always)]
    pub fn warpable(&mut self) -> [&mut Lanes; 5] {
        [
            &mut self.score,
            &mut self.previous,
            &mut self.earlier,
            &mut self.first,
            &mut self.highest,
        ]
    }
}

impl Scores {
    /// With the level reached. `scores` are by falling level, and of several at one the first counts.
    #[inline(always)]
    pub fn new(mut scores: impl Iterator<Item = (u8, f32)>, ladder: &Levels) -> (u8, Self) {
        let (reached, score) = scores.next().unwrap_or_default();
        let [previous, earlier, first, highest] = [score; 4];
        let mut own = Self {
            score,
            previous,
            earlier,
            first,
            highest,
            step: 0.0,
        };
        let (mut above, mut steps) = (reached, 0);
        for (level, score) in scores {
            if std::mem::replace(&mut above, level) == level {
                continue;
            }
            steps += 1;
            if steps == 1 {
                own.previous = score;
                own.step =
                    ladder.log_fidelity[reached as usize] - ladder.log_fidelity[level as usize];
            }
            if steps <= 2 {
                own.earlier = score;
            }
            (own.first, own.highest) = (score, own.highest.max(score));
        }
        (reached, own)
    }

    /// What is expected before any sample is seen, up to a constant. One bad epoch lowers it little.
    #[inline(always)]
    pub fn base(&self, stage: Stage, options: &ForecastOptions) -> f32 {
        let start = self.score + options.transient_drop * (self.previous - self.score).max(0.0);
        (1.0 - options.forgetting * stage.left) * start
    }

    /// The prior spread of its final score, until arms like it have gone on.
    #[inline(always)]
    pub fn unseen(&self, stage: Stage, options: &ForecastOptions) -> f32 {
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
pub(super) struct Estimate<T = f32> {
    pub mean: T,
    /// The arm's own, as the residuals of samples with such a mean have it.
    pub residual_variance: T,
    /// That of the mean, which similar arms share.
    pub model_variance: T,
    /// The part of its prior variance that the samples leave.
    pub unexplained: T,
    /// Among similar samples: the spread of their own targets, and their errors when left out, both
    /// in size and upward.
    pub inherited: T,
    pub error: T,
    pub upward: T,
}

impl Estimate<Lanes> {
    #[inline(always)]
    pub fn lane(&self, lane: usize) -> Estimate {
        Estimate {
            mean: self.mean[lane],
            residual_variance: self.residual_variance[lane],
            model_variance: self.model_variance[lane],
            unexplained: self.unexplained[lane],
            inherited: self.inherited[lane],
            error: self.error[lane],
            upward: self.upward[lane],
        }
    }
}

impl Estimate {
    pub fn exact(mean: f32) -> Self {
        Self {
            mean,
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
        values.resize(values.len().max(1), 0.0);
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
        points: impl Iterator<Item = &'a Scores>,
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
    pub fn floor(&self, point: &Scores) -> f32 {
        match self.stage.tried {
            true => point.score - self.options.fall,
            false => f32::NEG_INFINITY,
        }
    }

    #[inline(always)]
    pub fn inputs(&self, point: &Scores, columns: [f32; WIDTH]) -> Inputs {
        let options = &self.options;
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
