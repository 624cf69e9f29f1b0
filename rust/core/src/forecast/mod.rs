//! A forecast of an arm's final score from its columns and its curve so far. It is a pure function of
//! the curves that it is given, and knows nothing of a search.
//!
//! | Term | Meaning |
//! |---|---|
//! | level | 0 for an arm that has not run, and then one for each stop on the ladder |
//! | warped score | a score's distance from the one to beat, on the scale of `warp` |
//! | sample | an arm that went on from a level, with the present estimate of its final score |
//! | bar | the score that an arm must pass to make the answer wrong |
//!
//! Each level has a sparse Gaussian process (`regression`), fitted from the top down: the last on the
//! arms that finished, each one below on every arm that went on from it. So the cheap levels learn
//! from hundreds of arms, and only a few need finishing. These sharpen with evidence, but their tails
//! cannot be believed. A small trained network (`head`) turns their `statistics` into the prediction.

mod basis;
mod curve;
mod curves;
mod head;
mod kernel;
mod levels;
mod posterior;
mod profile;
mod regression;
mod relevance;
mod statistics;
mod warp;

use std::sync::Arc;

pub(crate) use curve::Point;
pub(crate) use curves::Curves;
pub use head::{CONTEXT, INPUTS};
pub(crate) use head::{MOST_ODDS, Prediction};
pub(crate) use levels::Levels;
pub(crate) use statistics::Census;
pub(crate) use warp::Warp;

use crate::config::fitted::{ForecastOptions, Weights};
use curve::{Estimate, Sample};
use head::{Biases, Head};
use kernel::{WIDTH, Weighted};
use regression::Regression;
use statistics::{Finishers, Peers};

/// What the score to beat is, for one arm. Both are warped.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Goal {
    pub bar: f32,
    /// How far the best finished arm is ahead of the score that this arm is measured from.
    pub depth: f32,
    /// Whether any finished arm stands against this one yet.
    pub guarded: bool,
}

#[derive(Debug)]
struct Level {
    /// `None` where no arm has gone on.
    regression: Option<Regression>,
    peers: Peers,
    context: [f32; CONTEXT],
    biases: Biases,
}

#[derive(Debug)]
pub(crate) struct Forecaster {
    pub warp: Warp,
    /// The lowest warped score that any curve has had.
    pub lowest: f32,
    pub columns: Vec<Weighted>,
    ladder: Levels,
    /// One for each level below the top.
    levels: Vec<Level>,
    /// The columns of the best arm so far.
    leader: [f32; WIDTH],
    options: ForecastOptions,
    weights: Weights,
}

impl Forecaster {
    pub fn fit(
        curves: &Curves,
        ladder: &Levels,
        census: &Census,
        options: &ForecastOptions,
        weights: &Weights,
    ) -> Self {
        let (top, warp) = (ladder.top(), Warp::fit(curves, census.epsilon, options));
        let warped = |at| {
            (curves.scores(at).iter())
                .map(|s| (s.0, warp.apply(s.1)))
                .collect()
        };
        let scores: Vec<Vec<(u8, f32)>> = (0..curves.len()).map(warped).collect();
        let (columns, explained) = relevance::weigh(curves, &scores, options);
        let places: Vec<[f32; WIDTH]> = (0..curves.len())
            .map(|at| chosen(&columns, |column| curves.place(at, column)))
            .collect();
        let finishers = Finishers::new(&scores, top, warp.apply(census.epsilon), explained);

        let finished = |scores: &Vec<(u8, f32)>| scores.last().filter(|s| s.0 == top).map(|s| s.1);
        let mut estimates: Vec<Option<Estimate>> =
            (scores.iter().map(|own| finished(own).map(Estimate::exact))).collect();
        let mut levels = Vec::with_capacity(top.into());
        for level in (0..top).rev() {
            if level == 0 {
                // A failed arm is taken to end like the worst of the others.
                let worst =
                    (estimates.iter().flatten().copied()).min_by(|a, b| a.mean.total_cmp(&b.mean));
                let failed = estimates
                    .iter_mut()
                    .zip(&scores)
                    .filter(|(_, own)| own.is_empty());
                failed.for_each(|(estimate, _)| *estimate = worst);
            }
            let point = |at: usize| Point::at(level, &scores[at], ladder, places[at]);
            let sample = |at: usize| {
                let target = estimates[at].filter(|_| curves.drawn_for(at, level))?;
                Some(Sample {
                    point: point(at)?,
                    target,
                })
            };
            let samples: Vec<Sample> = (0..curves.len()).filter_map(sample).collect();
            let stage = ladder.stages[level as usize];
            let regression = Regression::fit(&samples, &columns, stage, options);
            for (at, own) in scores.iter().enumerate() {
                if own.last().is_some_and(|last| last.0 == level) {
                    let estimate = |point| estimate(regression.as_ref(), &point, stage, options);
                    estimates[at] = point(at).map(estimate);
                }
            }
            let peers = Peers::new(level, &scores, &finishers);
            let fit = regression
                .as_ref()
                .map(|fitted| fitted.quality)
                .unwrap_or_default();
            let context = statistics::context(level, stage, census, &finishers, &peers, &fit);
            let biases = Head::new(weights).biases(&context);
            levels.push(Level {
                regression,
                peers,
                context,
                biases,
            });
        }
        levels.reverse();
        Self {
            leader: finishers
                .best
                .first()
                .map_or([0.0; WIDTH], |&at| places[at]),
            warp,
            lowest: scores.iter().flatten().fold(0.0, |low, s| s.1.min(low)),
            columns,
            ladder: ladder.clone(),
            levels,
            options: *options,
            weights: Arc::clone(weights),
        }
    }

    /// An arm as it stands after these scores, which are by rising level and ahead of the one to beat.
    /// `place` gives its place in any column of the pool.
    #[inline]
    pub fn point(
        &self,
        scores: impl Iterator<Item = (u8, f64)>,
        place: impl Fn(usize) -> f32,
    ) -> Point {
        let warped = scores.map(|(level, ahead)| (level, self.warp.apply(ahead)));
        Point::after(warped, &self.ladder, chosen(&self.columns, place))
    }

    /// A middling arm at this level, if any has been there.
    pub fn middling(&self, level: u8, place: impl Fn(usize) -> f32) -> Option<Point> {
        let median = self.levels.get(level as usize)?.peers.median()?;
        let scores = std::iter::once((level, median));
        Some(Point::after(
            scores,
            &self.ladder,
            chosen(&self.columns, place),
        ))
    }

    /// What the head reads of an arm at a level below the top.
    #[inline]
    pub fn inputs(&self, level: u8, point: &Point, goal: Goal) -> [f32; INPUTS] {
        let (own, stage) = (
            &self.levels[level as usize],
            self.ladder.stages[level as usize],
        );
        let estimate = estimate(own.regression.as_ref(), point, stage, &self.options);
        let apart = |(column, (own, other)): (&Weighted, (&f32, &f32))| {
            column.weight * (own - other).powi(2).min(column.furthest)
        };
        let pairs = point.columns.iter().zip(&self.leader);
        let from_leader = self.columns.iter().zip(pairs).map(apart).sum();
        statistics::inputs(point, &estimate, &own.peers, from_leader, goal)
    }

    /// What it reads of each level.
    pub fn contexts(&self) -> impl Iterator<Item = &[f32; CONTEXT]> {
        self.levels.iter().map(|level| &level.context)
    }

    #[inline]
    pub fn predict(&self, level: u8, point: &Point, goal: Goal) -> Prediction {
        let inputs = self.inputs(level, point, goal);
        Head::new(&self.weights).predict(&self.levels[level as usize].biases, &inputs)
    }
}

#[inline]
fn chosen(columns: &[Weighted], place: impl Fn(usize) -> f32) -> [f32; WIDTH] {
    let mut places = [0.0; WIDTH];
    for (own, chosen) in places.iter_mut().zip(columns) {
        *own = place(chosen.column);
    }
    places
}

#[inline]
fn estimate(
    regression: Option<&Regression>,
    point: &Point,
    stage: curve::Stage,
    options: &ForecastOptions,
) -> Estimate {
    regression.map_or_else(
        || Estimate::prior(point, stage, options),
        |fit| fit.estimate(point),
    )
}
