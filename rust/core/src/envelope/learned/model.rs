//! The fit of all levels, from the top down.
//!
//! The last is fitted on the arms that finished. Each one below is fitted on every arm that went on
//! from it, against what is now believed of that arm, and inherits the doubt of that belief. So the
//! cheap levels learn from hundreds of arms, and only a few need finishing.

use super::cases::{Case, Cases, Subject};
use super::curve::{Belief, Point, Sample};
use super::kernel::{WIDTH, Weighted};
use super::ladder::Levels;
use super::level::Level;
use super::relevance::weigh;
use super::warp::Warp;
use crate::config::curve::Curve;
use crate::config::tuning::ForecastOptions;
use crate::store::features::Column;

#[derive(Debug, Clone)]
pub(super) struct Model {
    pub warp: Warp,
    pub columns: Vec<Weighted>,
    /// One for each level below the top. `None` where no arm has gone on.
    pub levels: Vec<Option<Level>>,
    /// For each level, the sample with the median height.
    pub middling: Vec<Option<Point>>,
}

/// What a model is fitted on.
pub(super) struct Material<'a> {
    pub cases: &'a Cases,
    pub levels: &'a Levels,
    pub columns: &'a [Column],
    pub earlier: &'a [Curve],
    pub epsilon: f64,
    pub options: &'a ForecastOptions,
}

fn quantile(mut values: Vec<f64>, part: f64) -> f64 {
    let at = (part * values.len() as f64) as usize;
    match values.is_empty() {
        true => 0.0,
        false => *values.select_nth_unstable_by(at, f64::total_cmp).1,
    }
}

impl Material<'_> {
    /// Heights are about linear over the gaps between good arms, and over a few ε at least.
    fn warp(&self) -> Warp {
        let latest = || {
            self.cases
                .all
                .iter()
                .filter_map(|case| self.cases.scores(case).last())
        };
        let finished = latest().filter(|(level, _)| *level == self.levels.top());
        let options = self.options;
        let units = [
            (options.unit_of_epsilon, self.epsilon),
            (
                options.unit_of_finishers,
                quantile(finished.map(|s| -s.1).collect(), 0.45),
            ),
            (
                options.unit_of_latest,
                quantile(latest().map(|s| s.1.abs()).collect(), 0.2),
            ),
        ];
        let unit = units
            .iter()
            .fold(0.0, |unit: f64, (part, of)| unit.max(f64::from(*part) * of));
        let widest = || latest().fold(0.0, |widest: f64, s| widest.max(s.1.abs()));
        let usable = [unit]
            .into_iter()
            .chain(std::iter::once_with(widest))
            .find(|u| u.is_normal());
        Warp {
            unit: usable.unwrap_or(1.0),
        }
    }

    /// By the first and the latest height of each case.
    fn weigh(&self, heights: &[Vec<(u8, f32)>]) -> Vec<Weighted> {
        let scored = || {
            self.cases
                .all
                .iter()
                .zip(heights)
                .filter(|(_, h)| !h.is_empty())
        };
        let targets = [
            scored().map(|(_, heights)| heights[0].1).collect(),
            scored()
                .map(|(_, heights)| heights[heights.len() - 1].1)
                .collect(),
        ];
        let places = |column: &Column| {
            scored()
                .map(|(case, _)| case.subject.place(column, self.earlier))
                .collect()
        };
        weigh(self.columns, places, &targets, self.options)
    }
}

/// A case's point at a level that it has a score for, or at level 0.
fn point_at(level: u8, heights: &[(u8, f32)], columns: [f32; WIDTH]) -> Option<Point> {
    if level == 0 {
        return Some(Point {
            columns,
            ..Point::default()
        });
    }
    let at = heights.iter().position(|&(own, _)| own == level)?;
    Some(Point {
        height: heights[at].1,
        previous: heights[at.saturating_sub(1)].1,
        columns,
    })
}

impl Model {
    pub fn fit(material: &Material) -> Self {
        let Material {
            cases,
            levels,
            options,
            ..
        } = *material;
        let warp = material.warp();
        let warped = |case| {
            cases
                .scores(case)
                .iter()
                .map(|s| (s.0, warp.height(s.1)))
                .collect()
        };
        let heights: Vec<Vec<(u8, f32)>> = cases.all.iter().map(warped).collect();
        let top = levels.top();
        let mut model = Self {
            warp,
            columns: material.weigh(&heights),
            levels: vec![None; top.into()],
            middling: vec![None; top.into()],
        };
        let places = |case: &Case| model.places(case.subject, material.columns, material.earlier);
        let places: Vec<[f32; WIDTH]> = cases.all.iter().map(places).collect();
        let finished = |heights: &Vec<(u8, f32)>| {
            let (_, mean) = heights.last().copied().filter(|last| last.0 == top)?;
            Some(Belief {
                mean,
                ..Belief::default()
            })
        };
        let mut beliefs: Vec<Option<Belief>> = heights.iter().map(finished).collect();
        for level in (0..top).rev() {
            if level == 0 {
                // A failed arm is taken to end like the worst of the others.
                let worst = beliefs
                    .iter()
                    .flatten()
                    .copied()
                    .min_by(|a, b| a.mean.total_cmp(&b.mean));
                let failed = beliefs
                    .iter_mut()
                    .zip(&heights)
                    .filter(|(_, h)| h.is_empty());
                failed.for_each(|(belief, _)| *belief = worst);
            }
            let sample = |at: usize| {
                let target =
                    beliefs[at].filter(|_| cases.all[at].drew < cases.shares[level as usize])?;
                Some(Sample {
                    point: point_at(level, &heights[at], places[at])?,
                    target,
                })
            };
            let samples: Vec<Sample> = (0..cases.all.len()).filter_map(sample).collect();
            let fit = Level::fit(
                &samples,
                &model.columns,
                levels.stages[level as usize],
                options,
            );
            for (at, heights) in heights.iter().enumerate() {
                if let Some(fit) = fit
                    .as_ref()
                    .filter(|_| heights.last().is_some_and(|h| h.0 == level))
                {
                    beliefs[at] = point_at(level, heights, places[at]).map(|p| fit.forecast(&p));
                }
            }
            let mut points: Vec<&Point> = samples.iter().map(|sample| &sample.point).collect();
            model.middling[level as usize] = fit.as_ref().map(|_| {
                **points
                    .select_nth_unstable_by(samples.len() / 2, |a, b| a.height.total_cmp(&b.height))
                    .1
            });
            model.levels[level as usize] = fit;
        }
        model
    }

    #[inline]
    pub fn places(&self, subject: Subject, columns: &[Column], earlier: &[Curve]) -> [f32; WIDTH] {
        let mut places = [0.0; WIDTH];
        for (place, chosen) in places.iter_mut().zip(&self.columns) {
            *place = subject.place(&columns[chosen.column], earlier);
        }
        places
    }
}
