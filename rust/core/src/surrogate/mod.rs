//! The surrogate: from some runs, the distribution of the final score and the chance of failing at any
//! point. Like the forecast, it is a pure function of its curves. The forecast is made to judge the risk in
//! a large pool; this is made to follow a slope beyond the points tried, from a few dozen runs.
//!
//! `process` is the one Gaussian process, and `regression` is its form for one number at each point, which
//! prices and earlier sweeps use too. `acquisition` ranks actions by it, and finds the best new point.

mod acquisition;
mod kernel;
mod process;
mod regression;
mod standalone;

pub(crate) use acquisition::{Acquisition, Candidate, Price, Proposer};
pub(crate) use kernel::Points;
pub use process::Hyperparameters;
pub(crate) use process::Normal;
pub(crate) use regression::Regression;
pub use standalone::{Trials, regress};

use crate::config::fitted::{Prior, SurrogateOptions};
use crate::config::tuning::Tuning;
use process::{Data, Observation, Process};
use regression::moments;

/// It is fitted on about this many runs and scores at most, as its time is cubic in the scores.
pub(crate) const MOST_RUNS: usize = 112;
const MOST_SCORES: usize = 208;
/// Proposals start from this many of the best runs.
pub(crate) const PARENTS: usize = 6;
/// A finished run keeps the scores of about this many rungs.
const STOPS: usize = 4;

/// One training.
#[derive(Debug, Clone, Default)]
pub struct Run {
    /// Its settings: see [`Axis`](crate::Axis).
    pub point: Vec<f64>,
    /// By rising rung. Higher is better.
    pub scores: Vec<(u8, f64)>,
    /// Whether it diverged or raised.
    pub failed: bool,
    /// Whether it is being trained, so that runs like it would tell little more.
    pub pending: bool,
    /// How much better than a usual run it was expected to end, in standard deviations.
    pub hint: f64,
}

/// What does not change from one fit to the next.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Frame<'a> {
    /// For each axis, whether it holds choices.
    pub choices: &'a [bool],
    pub fidelities: &'a [f64],
    pub tuning: &'a Tuning,
}

/// −ln(best − score + unit), in standard deviations. Differences near the best count for most.
#[derive(Debug, Clone, Copy)]
struct Warp {
    best: f64,
    unit: f64,
    furthest: f64,
    centre: f64,
    scale: f64,
}

fn quantile(sorted: &[f64], part: f32) -> f64 {
    let at = f64::from(part) * (sorted.len().max(1) - 1) as f64;
    let of = |at: f64| sorted.get(at as usize).copied().unwrap_or(0.0);
    of(at) + at.fract() * (of(at.ceil()) - of(at))
}

impl Warp {
    fn new(runs: &[&Run], top: u8, options: &SurrogateOptions) -> Self {
        let all = || runs.iter().flat_map(|run| &run.scores).map(|own| own.1);
        let best = all().reduce(f64::max).unwrap_or(0.0);
        let sorted = |gaps: &mut dyn Iterator<Item = f64>| {
            let mut gaps: Vec<f64> = gaps.map(|score| (best - score).min(1e300)).collect();
            gaps.sort_by(f64::total_cmp);
            gaps
        };
        let lasts = || runs.iter().filter_map(|run| run.scores.last());
        let latest = sorted(&mut lasts().map(|own| own.1));
        let finals = sorted(&mut lasts().filter(|own| own.0 == top).map(|own| own.1));
        let (every, near) = (sorted(&mut all()), quantile(&latest, options.near_quantile));
        let unit = f64::from(options.of_latest) * near
            + f64::from(options.of_finals) * quantile(&finals, 0.5);
        let least = every
            .iter()
            .find(|&&gap| gap > 0.0)
            .map_or(1.0, |gap| 0.1 * gap);
        let unit = if unit > 0.0 { unit } else { least };
        let mut warp = Self {
            best,
            unit,
            furthest: f64::from(options.furthest) * quantile(&every, 0.75).max(unit),
            centre: 0.0,
            scale: 1.0,
        };
        let warped: Vec<f64> = all().map(|score| warp.apply(score)).collect();
        (warp.centre, warp.scale) = moments(warped.into_iter());
        warp.scale = warp.scale.max(options.least_scale.into());
        warp
    }

    fn apply(&self, score: f64) -> f64 {
        (-((self.best - score).min(self.furthest) / self.unit).ln_1p() - self.centre) / self.scale
    }
}

/// What is predicted at one point.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Outlook {
    /// The final score, warped.
    pub score: Normal,
    /// The chance that a run there does not fail.
    pub sound: f64,
}

#[derive(Debug, Clone)]
pub(crate) struct Surrogate {
    process: Process,
    failures: Option<Regression>,
    warp: Warp,
    /// For each run that it was given, its place among those that it kept.
    places: Vec<Option<usize>>,
    choices: Vec<bool>,
    edge_penalty: f64,
}

/// The runs that got furthest with the best scores, and the latest of the rest.
fn most_telling(runs: &[Run], top: u8) -> Vec<usize> {
    let last = |at: &usize| {
        runs[*at]
            .scores
            .last()
            .copied()
            .filter(|_| !runs[*at].failed)
    };
    let mut best: Vec<usize> = (0..runs.len()).filter(|at| last(at).is_some()).collect();
    // An unfinished run that is ahead of the others tells as much as a finished one.
    best.sort_by(|a, b| {
        let ((_, a), (_, b)) = (last(a).unwrap_or_default(), last(b).unwrap_or_default());
        b.total_cmp(&a)
    });
    let finished = best
        .iter()
        .copied()
        .filter(|at| last(at).is_some_and(|own| own.0 == top));
    let pending = (0..runs.len()).rev().filter(|&at| runs[at].pending);
    let mut rest: Vec<usize> = (0..runs.len()).collect();
    fastrand::Rng::with_seed(0).shuffle(&mut rest);
    let firsts = (finished
        .take(MOST_RUNS / 8)
        .chain(pending.take(MOST_RUNS / 4)))
    .chain((0..runs.len()).rev().take(MOST_RUNS / 4))
    .chain(best.iter().copied().take(MOST_RUNS / 3));
    let (mut seen, mut kept, mut scores) = (vec![false; runs.len()], Vec::new(), 0);
    for at in firsts.chain(rest) {
        if kept.len() < MOST_RUNS && scores < MOST_SCORES && !std::mem::replace(&mut seen[at], true)
        {
            kept.push(at);
            scores += stops(&runs[at], top).count().max(1);
        }
    }
    kept.sort_unstable();
    kept
}

/// Its last score, and those at a few rungs that all runs share.
fn stops(run: &Run, top: u8) -> impl Iterator<Item = (u8, f64)> {
    let every = (usize::from(top) + 1).div_ceil(STOPS + 1).max(1);
    let shared = move |rung: u8| usize::from(top - rung) % every == 0;
    let kept = run
        .scores
        .iter()
        .rev()
        .enumerate()
        .filter(move |(at, own)| *at == 0 || shared(own.0));
    kept.map(|(_, own)| *own).take(STOPS)
}

impl Surrogate {
    /// It first takes these `steps` from the `hyperparameters`.
    pub fn fit(
        runs: &[Run],
        frame: Frame,
        (hyperparameters, steps): (&mut Hyperparameters, usize),
    ) -> Self {
        let (options, top) = (&frame.tuning.surrogate, (frame.fidelities.len() - 1) as u8);
        let indices = most_telling(runs, top);
        let kept: Vec<&Run> = indices.iter().map(|&at| &runs[at]).collect();
        let warp = Warp::new(&kept, top, options);
        let edge_penalty = f64::from(options.edge_penalty);
        let lag = |fidelity: &f64| {
            1.0 - (fidelity / frame.fidelities[top as usize]).powf(options.lag_power.into())
        };
        let mut data = Data {
            points: Points::of(frame.choices, kept.iter().map(|run| &run.point[..])),
            lags: frame.fidelities.iter().map(lag).collect(),
            observations: Vec::new(),
        };
        let mut latest: Vec<f64> = kept
            .iter()
            .filter_map(|run| Some(warp.apply(run.scores.last()?.1)))
            .collect();
        latest.sort_by(f64::total_cmp);
        let poor = quantile(&latest, options.failure_quantile);
        for (run, own) in kept.iter().enumerate() {
            let expected = prior_mean(&own.point, frame.choices, edge_penalty) + own.hint;
            let scores = stops(own, top).map(|(rung, score)| (rung, warp.apply(score)));
            for (rung, value) in scores.chain(own.failed.then_some((top, poor))) {
                data.observations.push(Observation {
                    run,
                    level: rung.into(),
                    value: value - expected,
                });
            }
        }
        let prior = &frame.tuning.scores;
        hyperparameters.tune(&data, prior, steps);
        let pending: Vec<usize> = (0..kept.len()).filter(|&run| kept[run].pending).collect();
        if !pending.is_empty() {
            // Each is believed to end as expected, which leaves the means and narrows the rest.
            let asked: Vec<_> = pending
                .iter()
                .map(|&run| (&kept[run].point[..], Some(run)))
                .collect();
            let believed = Process::new(data.clone(), prior, hyperparameters).posterior(&asked);
            data.observations
                .extend(pending.iter().zip(believed).map(|(&run, end)| Observation {
                    run,
                    level: top.into(),
                    value: end.mean,
                }));
        }
        let failures = kept.iter().any(|run| run.failed).then(|| {
            let failed: Vec<f64> = kept.iter().map(|run| run.failed.into()).collect();
            let fresh = (&mut Hyperparameters::default(), 0);
            Regression::fit(data.points.clone(), &failed, &Prior::PLAIN, fresh)
        });
        let mut places = vec![None; runs.len()];
        (indices.iter().enumerate()).for_each(|(place, &at)| places[at] = Some(place));
        Self {
            process: Process::new(data, prior, hyperparameters),
            choices: frame.choices.to_vec(),
            failures,
            warp,
            places,
            edge_penalty,
        }
    }

    pub fn warped(&self, score: f64) -> f64 {
        self.warp.apply(score)
    }

    /// Whether it was fitted on this run.
    pub fn kept(&self, run: usize) -> bool {
        self.places[run].is_some()
    }

    pub fn posterior(&self, candidates: &[Candidate]) -> Vec<Outlook> {
        let place = |own: &Candidate| own.run.and_then(|run| self.places[run]);
        let asked: Vec<_> = candidates
            .iter()
            .map(|own| (&own.point[..], place(own)))
            .collect();
        let outlook = |(mut score, own): (Normal, &Candidate)| {
            score.mean += prior_mean(&own.point, &self.choices, self.edge_penalty) + own.hint;
            let failing = self.failures.as_ref().map_or(0.0, |fit| fit.at(&own.point));
            Outlook {
                score,
                sound: (1.0 - failing).clamp(0.02, 1.0),
            }
        };
        self.process
            .posterior(&asked)
            .into_iter()
            .zip(candidates)
            .map(outlook)
            .collect()
    }
}

/// People set a range around the values that they believe in, so its ends are expected to do worse.
fn prior_mean(point: &[f64], choices: &[bool], edge_penalty: f64) -> f64 {
    let numbers = point
        .iter()
        .zip(choices)
        .filter(|(value, choice)| !**choice && !value.is_nan());
    let excess: f64 = numbers
        .map(|(value, _)| 12.0 * (value.clamp(0.0, 1.0) - 0.5).powi(2) - 1.0)
        .sum();
    -edge_penalty * excess / (point.len().max(1) as f64).sqrt()
}
