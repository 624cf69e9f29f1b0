//! How far earlier sweeps steer a search: they choose most of its first arms, and then favour arms
//! for as long as they predict its first scores. They change the order of work, and never the risk.

use crate::certify::state::State;
use crate::store::log::Fate;

/// Their trust is judged on this many first scores at most.
const JUDGED: usize = 256;

/// Puts the arms that they like among the first of these `shuffled` ones.
pub(super) fn order(state: &State, shuffled: &mut Vec<u32>) {
    let Some(hints) = state.setup().hints.first() else {
        return;
    };
    let share = state.setup().tuning.like.opening;
    let mut liked: Vec<usize> = (0..shuffled.len()).collect();
    let hint = |at: &usize| hints[shuffled[*at] as usize];
    liked.sort_by(|a, b| hint(b).total_cmp(&hint(a)));
    let turn = |(place, at): (usize, usize)| {
        let turn = (place as f64 / share).min((at + 1) as f64 / (1.0 - share));
        (turn, shuffled[at])
    };
    let mut turns: Vec<(f64, u32)> = liked.into_iter().enumerate().map(turn).collect();
    turns.sort_by(|a, b| a.0.total_cmp(&b.0));
    *shuffled = turns.into_iter().map(|(_, arm)| arm).collect();
}

/// From 0 to 1, by the rank correlation of the early hints with the scores at the first rung.
pub(super) fn trust(state: &State) -> f32 {
    let Some(early) = state.setup().hints.get(1) else {
        return 0.0;
    };
    let jobs = state.log().jobs.iter().take(4 * JUDGED);
    let firsts = jobs.filter(|job| job.rung == 0 && job.seed == 0 && job.fate == Fate::Scored);
    let sign = if state.setup().minimize { -1.0 } else { 1.0 };
    let (said, seen): (Vec<f64>, Vec<f64>) = firsts
        .map(|job| (early[job.arm as usize], sign * job.score))
        .take(JUDGED)
        .unzip();
    let count = said.len() as f64;
    let (said, seen) = (centred_ranks(&said), centred_ranks(&seen));
    let dot = |a: &[f64], b: &[f64]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f64>();
    let correlation = dot(&said, &seen) / (dot(&said, &said) * dot(&seen, &seen) + 1e-9).sqrt();
    // Arms that were chosen for their hints differ little in them, so only a clear miss counts.
    (1.0 + correlation * count.sqrt() / 2.0).clamp(0.0, 1.0) as f32
}

fn centred_ranks(values: &[f64]) -> Vec<f64> {
    let mut sorted = values.to_vec();
    sorted.sort_unstable_by(f64::total_cmp);
    let rank = |value: &f64| {
        let ends = sorted.partition_point(|v| v < value) + sorted.partition_point(|v| v <= value);
        ends as f64 - values.len() as f64
    };
    values.iter().map(rank).collect()
}
