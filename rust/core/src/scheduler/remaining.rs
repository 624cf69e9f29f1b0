//! A guess at what is left to spend. It informs the user, and no decision.

use super::step::to_the_top;
use super::{HOPE, MIDDLE};
use crate::base::listed::Listed;
use crate::certify::state::State;

/// The most arms that the guess looks at. A larger pool is sampled.
const SAMPLE: usize = 20_000;
/// The most of an arm's slack that is taken to outlast one more rung.
const SLACK_KEPT: f64 = 0.8;

/// An arm whose chance is p is guessed to need p to this power of the rest of its training.
const NEEDED: f32 = 0.5;

/// What the arms that have a chance need.
pub(super) fn by_chances(state: &State) -> f64 {
    let open = |&arm: &u32| !state.parks(arm) && state.finish(arm).is_none();
    let (mut left, mut untried, mut unseen) = (0.0, (0.0, 0.0), 0.0);
    for arm in state.arms().entrants().filter(open) {
        let own = state.predictions()[arm as usize];
        let step = state.price(
            &state.job(
                arm,
                0,
                state.arms()[arm]
                    .rung()
                    .map_or(0, |k| state.ladder().next(k)),
            ),
        );
        let needed = step.max(
            f64::from(own.chance.powf(NEEDED)) * to_the_top(state, arm)
                / state.forecast().odds.max(1.0).sqrt(),
        );
        match (state.arms()[arm].started(), own.known()) {
            (true, _) => left += needed,
            (false, true) => untried = (untried.0 + needed, untried.1 + 1.0),
            (false, false) => unseen += 1.0,
        }
    }
    left + untried.0 * (1.0 + unseen / f64::max(untried.1, 1.0))
}

/// What these arms need before their U falls to the bar.
pub(super) fn by_bounds(state: &State, arms: Listed) -> Option<f64> {
    let stride = arms.len().div_ceil(SAMPLE).max(1);
    let sample = || arms.clone().step_by(stride);
    let scored =
        || sample().filter(|&a| state.arms()[a].rung().is_some() && !state.arms()[a].failed());
    let leader = state.finish(state.leader()?.arm)?;
    let bar = scored()
        .map(|arm| state.expected(arm, HOPE))
        .fold(leader.mean, f64::max);
    let bar = |arm| match state.standings().one_guard() || state.guard(arm).is_none() {
        true => bar.max(state.bar(arm)),
        false => state.bar(arm),
    };
    let slack = usual_slack(state, scored());
    let (mut remaining, mut whole, mut unit_costs) = (0.0, 0.0, 0.0);
    for arm in scored() {
        let (done, left) = training(state, arm, bar(arm), &slack)?;
        let unit_cost = state.spend().unit_cost(arm);
        remaining += unit_cost * left;
        whole += unit_cost * (done + left);
        unit_costs += unit_cost;
    }
    // Arms without a score are taken to need what the others do.
    let unscored =
        sample().filter(|&a| state.arms()[a].rung().is_none() && !state.arms()[a].failed());
    let unscored: f64 = unscored.map(|arm| state.spend().unit_cost(arm)).sum();
    let total =
        stride as f64 * (remaining + unscored * whole / f64::max(unit_costs, f64::MIN_POSITIVE));
    total.is_finite().then_some(total)
}

/// For each rung, the mean of U less the middle, over the arms that stand there. A rung that has
/// none yet is given most of that of the rung below.
fn usual_slack(state: &State, arms: impl Iterator<Item = u32>) -> Vec<f64> {
    let mut sums = vec![(0.0, 0.0); state.ladder().len()];
    for (arm, tally) in arms.filter_map(|arm| Some((arm, state.arms().highest(arm)?))) {
        let (sum, count) = &mut sums[tally.rung as usize];
        *sum += state.arms()[arm].upper - state.expected(arm, MIDDLE);
        *count += 1.0;
    }
    let mut below = f64::INFINITY;
    let slack = sums.into_iter().map(|(sum, count)| {
        below = (sum / count).min(SLACK_KEPT * below);
        below
    });
    slack.collect()
}

/// The training that an arm has had, and what it needs before its U falls to `bar`.
fn training(state: &State, arm: u32, bar: f64, slack: &[f64]) -> Option<(f64, f64)> {
    let (tally, ladder) = (state.arms().highest(arm)?, state.ladder());
    let done = f64::from(tally.n) * ladder.fidelity(tally.rung);
    let (upper, expected) = (state.arms()[arm].upper, state.expected(arm, MIDDLE));
    if upper <= bar || state.leads(arm) {
        return Some((done, 0.0));
    }
    if !expected.is_finite() {
        return None;
    }
    let top = ladder.top();
    let parks = |&rung: &u8| rung < top && expected + slack[rung as usize] <= bar;
    let whole = match ladder.path(tally.rung).skip(1).find(parks) {
        Some(rung) => ladder.fidelity(rung),
        None => {
            let room = (bar - expected).max(state.setup().epsilon);
            let sigma = Some(state.bounds().noise().at(top)).filter(|sigma| sigma.is_finite())?;
            let seeds = match sigma {
                0.0 => 1,
                _ => state.bounds().radii(arm).upper.seeds_for(room / sigma),
            };
            f64::from(seeds) * ladder.fidelity(top)
        }
    };
    let credit = if state.setup().resume { done } else { 0.0 };
    Some((done, (whole - credit).max(0.0)))
}
