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
//! All of that runs on a `tile` of arms at a time.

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
mod skill;
mod statistics;
mod tile;
mod warp;

use std::sync::Arc;

pub(crate) use curves::Curves;
pub use head::{CONTEXT, INPUTS};
pub(crate) use head::{MOST_ODDS, Prediction};
pub(crate) use levels::Levels;
pub(crate) use statistics::{Census, Goal};
pub(crate) use tile::{Query, Tile};
pub(crate) use warp::Warp;

use crate::config::fitted::Weights;
use crate::config::tuning::Tuning;
use curve::{Estimate, Point, Reader, Sample};
use head::{Biases, Head};
use kernel::{WIDTH, Weighted};
use regression::Regression;
use skill::Skill;
use statistics::{Finishers, Peers};

#[derive(Debug)]
struct Level {
    reader: Reader,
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
    /// One for each level below the top.
    levels: Vec<Level>,
    /// The columns of the best arm so far.
    leader: [f32; WIDTH],
    skill: Skill,
    weights: Weights,
}

impl Forecaster {
    pub fn fit(curves: &Curves, ladder: &Levels, census: &Census, tuning: &Tuning) -> Self {
        let weights = &tuning.weights[usize::from(census.large)];
        let (options, mut skill) = (&tuning.forecast, Skill::NONE);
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
        let mut fitted = Vec::with_capacity(top.into());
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
            let reader = Reader::new(samples.iter().map(|s| &s.point.scores), stage, options);
            let regression = Regression::fit(&samples, &columns, &reader);
            if let Some(fit) = regression
                .as_ref()
                .filter(|_| level == 0 && !columns.is_empty())
            {
                let ends = samples.iter().map(|sample| sample.target.mean);
                skill = Skill::fit(
                    fit.left_out.iter().copied().zip(ends).collect(),
                    &tuning.evidence,
                );
            }
            let stopped = |at: &usize| scores[*at].last().is_some_and(|last| last.0 == level);
            let (rows, points): (Vec<usize>, Vec<Point>) = (0..curves.len())
                .filter(stopped)
                .filter_map(|at| Some((at, point(at)?)))
                .unzip();
            let found = regression::estimates(regression.as_ref(), &reader, &points);
            (rows.into_iter().zip(found)).for_each(|(at, own)| estimates[at] = Some(own));
            let peers = Peers::new(level, &scores, &finishers);
            fitted.push((reader, regression, peers));
        }
        let described =
            |(level, (reader, regression, peers)): (u8, (Reader, Option<Regression>, Peers))| {
                let fit = regression
                    .as_ref()
                    .map(|fit| fit.quality)
                    .unwrap_or_default();
                let context = statistics::context(
                    level,
                    reader.stage,
                    (census, &skill),
                    &finishers,
                    &peers,
                    &fit,
                );
                Level {
                    biases: Head::new(weights).biases(&context),
                    reader,
                    regression,
                    peers,
                    context,
                }
            };
        let levels = (0..).zip(fitted.into_iter().rev()).map(described).collect();
        Self {
            leader: finishers
                .best
                .first()
                .map_or([0.0; WIDTH], |&at| places[at]),
            warp,
            lowest: scores.iter().flatten().fold(0.0, |low, s| s.1.min(low)),
            columns,
            levels,
            skill,
            weights: Arc::clone(weights),
        }
    }

    /// The warped score of a middling arm at this level, if any has been there.
    pub fn median(&self, level: u8) -> Option<f32> {
        self.levels.get(level as usize)?.peers.median()
    }

    /// What the head reads of each level.
    pub fn contexts(&self) -> impl Iterator<Item = &[f32; CONTEXT]> {
        self.levels.iter().map(|level| &level.context)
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
