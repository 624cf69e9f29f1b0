//! What the head reads. Training takes the same numbers from here, so there is one implementation.
//! Any change to them calls for `make train`.

use super::curve::{Estimate, Scale, Scores};
use super::head::{CONTEXT, INPUTS};
use super::levels::Stage;
use super::profile::mean;
use super::regression::Quality;
use super::skill::Skill;
use crate::base::transcendental::ln;

/// Counts are read up to this, the largest that training has seen. Odds are for one arm among so many.
const MOST_ARMS: f32 = 1e6;

/// Ranks at a level are counted this far. Those beyond would add 2% to the sum of 1/rank².
const HIGHEST: usize = 32;
/// Warped scores this close are equal, though each was rounded on its own.
const ROUNDING: f32 = 1e-5;
/// Fewer equal scores than this may be chance.
const FEWEST_ALIKE: usize = 4;

/// What the score to beat is, for one arm.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Goal {
    pub bar: f32,
    /// How far the best finished arm is ahead of the score that this arm is measured from.
    pub depth: f32,
    /// 1 if any finished arm stands against this one yet, and otherwise 0.
    pub guarded: f32,
}

/// The search that the curves are a sample of.
#[derive(Debug, Clone, Default)]
pub(crate) struct Census {
    pub epsilon: f64,
    /// How many arms that have not failed stand at each level, the top included.
    pub at_level: Vec<usize>,
    /// How many have finished since the best one did.
    pub since_best: usize,
    /// How many finished arms make up the answer.
    pub members: usize,
    pub columns: usize,
    /// Whether the head for large pools judges it.
    pub large: bool,
}

/// The curves that have got furthest.
pub(super) struct Finishers {
    /// The best few, by falling score.
    pub best: Vec<usize>,
    summary: [f32; 11],
}

impl Finishers {
    pub fn new(scores: &[Vec<(u8, f32)>], top: u8, epsilon: f32, explained: f32) -> Self {
        let last = |at: &usize| scores[*at].last().copied().unwrap_or_default();
        let furthest = (0..scores.len())
            .map(|at| last(&at).0)
            .max()
            .unwrap_or(0)
            .max(1);
        let mut best: Vec<usize> = (0..scores.len())
            .filter(|at| last(at).0 == furthest)
            .collect();
        best.sort_by(|a, b| last(b).1.total_cmp(&last(a).1));
        let nth = |n: usize| best.get(n).or(best.last()).map_or(0.0, |at| last(at).1);
        let tied = best
            .iter()
            .filter(|at| last(at).1 >= nth(0) - epsilon)
            .count();
        let places = [nth(1), nth(3), nth(best.len() / 2)];
        best.truncate(8);
        let steps = |skipped: usize, count: usize| {
            let of = |&at: &usize| scores[at].windows(2).rev().skip(skipped).take(count);
            best.iter()
                .flat_map(of)
                .map(|pair| pair[1].1 - pair[0].1)
                .collect::<Vec<f32>>()
        };
        let (latest, late) = (steps(0, 1), steps(0, 3));
        let rise = mean(latest.iter().copied());
        let summary = [
            f32::from(furthest == top),
            places[0],
            places[1],
            places[2],
            log_count(tied),
            rise,
            log(mean(latest.iter().map(|step| (step - rise).powi(2)))),
            log(mean(late.iter().map(|step| step.min(0.0).powi(2)))),
            mean(late.iter().map(|&step| f32::from(step == 0.0))),
            epsilon,
            explained,
        ];
        Self { best, summary }
    }
}

/// All the curves that have a score at one level, whether or not they went on.
#[derive(Debug, Default)]
pub(super) struct Peers {
    scale: Option<Scale>,
    /// The lowest, the 10%, 50% and 90% quantiles, and the highest.
    quantiles: [f32; 5],
    /// The score here of the best finisher, and the lowest of those of the best three.
    leader: f32,
    slowest: f32,
    /// The share that have just the score of some other.
    ties: f32,
    /// The highest scores, falling.
    highest: [f32; HIGHEST],
    /// Whether most have moved to one score, which none exceeds: the metric has saturated, or the
    /// arms are the same. A tie at the score that they started from may be a plateau.
    converged: bool,
}

impl Peers {
    pub fn new(level: u8, scores: &[Vec<(u8, f32)>], finishers: &Finishers) -> Self {
        let here = |own: &Vec<(u8, f32)>| own.iter().find(|s| s.0 == level).map(|s| s.1);
        let mut all: Vec<f32> = scores.iter().filter_map(here).collect();
        if all.is_empty() {
            return Self::default();
        }
        all.sort_unstable_by(f32::total_cmp);
        let quantiles =
            [0.0, 0.1, 0.5, 0.9, 1.0].map(|q| all[(q * (all.len() - 1) as f32).round() as usize]);
        let best = || {
            finishers
                .best
                .iter()
                .take(3)
                .filter_map(|&at| here(&scores[at]))
        };
        let [_, _, median, _, top] = quantiles;
        let at_top = || scores.iter().filter(|own| here(own) == Some(top));
        let moved = at_top().filter(|own| own[0].1 != top).count();
        Self {
            converged: median == top && moved >= FEWEST_ALIKE.max(at_top().count() / 2),
            leader: best().next().unwrap_or(quantiles[4]),
            slowest: best().reduce(f32::min).unwrap_or(quantiles[4]),
            ties: mean(all.windows(2).map(|pair| f32::from(pair[0] == pair[1]))),
            highest: std::array::from_fn(|at| all.iter().nth_back(at).map_or(f32::MIN, |own| *own)),
            scale: Some(Scale::new(all, 0.02)),
            quantiles,
        }
    }

    pub fn median(&self) -> Option<f32> {
        self.scale.map(|_| self.quantiles[2])
    }

    /// One over the rank of this score among them. Equal scores all have the best of their ranks.
    /// It is 0 where they have converged.
    #[inline(always)]
    pub fn reciprocal_rank(&self, score: f32) -> f32 {
        let ahead = self
            .highest
            .iter()
            .filter(|&&own| own > score + ROUNDING)
            .count();
        f32::from(ahead < HIGHEST && !self.converged) / (1 + ahead) as f32
    }

    #[inline(always)]
    fn rank(&self, score: f32) -> f32 {
        self.scale.as_ref().map_or(0.0, |scale| scale.rank(score))
    }
}

/// A variance, on a scale that stays finite at 0.
#[inline(always)]
fn log(variance: f32) -> f32 {
    ln(variance + 1e-4)
}

fn log_count(count: usize) -> f32 {
    (count as f32).min(MOST_ARMS).ln_1p()
}

/// About linear near 0, and like a root far from it.
#[inline(always)]
fn soften(value: f32) -> f32 {
    value / (1.0 + 0.25 * value.abs()).sqrt()
}

#[inline(always)]
pub(super) fn inputs(
    point: &Scores,
    estimate: &Estimate,
    peers: &Peers,
    (from_leader, unexcluded): (f32, f32),
    goal: Goal,
) -> [f32; INPUTS] {
    let Scores { score, .. } = *point;
    let variance = estimate.residual_variance + estimate.model_variance + 1e-4;
    [
        soften((goal.bar - estimate.mean) / variance.sqrt()),
        estimate.mean,
        log(estimate.model_variance),
        log(estimate.residual_variance),
        estimate.unexplained.sqrt(),
        estimate.inherited,
        estimate.error,
        estimate.upward,
        score,
        score - point.previous,
        point.previous - point.earlier,
        point.highest - score,
        score - point.first,
        point.step,
        f32::from(score == point.previous),
        peers.rank(score),
        soften(4.0 * (score - peers.leader)),
        soften(4.0 * (score - peers.slowest)),
        // The rise that it needs, over the one that it made last.
        soften((goal.bar - score) / ((score - point.previous).abs() + 0.1)),
        ln((score - peers.quantiles[1]).abs() + 0.01),
        from_leader.sqrt(),
        goal.bar,
        goal.depth,
        goal.guarded,
        soften(unexcluded),
    ]
}

pub(super) fn context(
    level: u8,
    stage: Stage,
    (census, skill): (&Census, &Skill),
    finishers: &Finishers,
    peers: &Peers,
    fit: &Quality,
) -> [f32; CONTEXT] {
    let at_level = &census.at_level;
    let (all, finished) = (at_level.iter().sum::<usize>(), at_level[at_level.len() - 1]);
    let ladder = [f32::from(stage.tried), stage.left, stage.doublings_left];
    let counts = [
        all,
        all - at_level[0],
        at_level[level as usize],
        at_level[level as usize + 1..].iter().sum(),
        finished,
        census.since_best,
        census.members,
        // Columns count once they have shown skill.
        (census.columns.min(16) as f32 * skill.shown.powi(2)).round() as usize,
        fit.samples,
    ];
    let [lowest, low, median, high, highest] = peers.quantiles;
    let of_peers = [
        lowest,
        low,
        median,
        high,
        highest,
        peers.leader,
        peers.rank(peers.leader),
        peers.rank(peers.slowest),
        peers.ties,
    ];
    let of_fit = [
        log(fit.signal),
        log(fit.error),
        log(fit.error_of_best),
        fit.bias_of_best,
        fit.largest_miss,
        soften(fit.largest_surprise),
        fit.correlation,
        fit.gain,
        log(fit.gain_variance),
        fit.largest_gain,
        fit.finished,
        fit.best_target,
    ];
    let counts = counts.map(log_count);
    let of_columns = [
        skill.shown,
        skill.log_slope,
        log_count(census.columns.min(16)),
    ];
    let parts: [&[f32]; 6] = [
        &ladder,
        &counts,
        &finishers.summary,
        &of_peers,
        &of_fit,
        &of_columns,
    ];
    parts.concat().try_into().expect("CONTEXT counts these")
}
