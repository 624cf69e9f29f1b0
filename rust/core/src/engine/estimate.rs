//! A guess at what is left to spend. It informs the user, and no decision.

use crate::certify::state::State;
use crate::engine::Engine;
use crate::stats::tally::Tally;

/// The most arms that the guess looks at. A larger pool is sampled.
const SAMPLE: usize = 20_000;
/// The most of an arm's slack that is taken to outlast one more rung.
const SLACK_KEPT: f64 = 0.8;

impl Engine {
    /// The expected cost from here to a certificate, jobs out included, if arms go on as forecast.
    /// `None` until some arm is finished and the envelope bounds the others.
    pub fn expected_remaining(&self) -> Option<f64> {
        if self.stop_reason().is_some() {
            return Some(0.0);
        }
        let state = &self.state;
        let stride = state.arms().len().div_ceil(SAMPLE);
        let sample = || (0..state.arms().len() as u32).step_by(stride);
        let scored =
            || sample().filter(|&a| state.arms()[a].rung().is_some() && !state.arms()[a].failed());
        let leader = state.finish(state.leader()?.arm)?;
        let bar = scored()
            .map(|arm| state.expected(arm))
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
        let total = stride as f64 * (remaining + unscored * whole / unit_costs);
        total.is_finite().then_some(total)
    }
}

/// The middle of what the envelope allows this arm.
fn middle(state: &State, arm: u32, tally: &Tally) -> f64 {
    match tally.rung == state.ladder().top() {
        true => tally.mean,
        false => {
            state
                .bounds()
                .envelope()
                .forecast(arm, tally.rung, tally.mean)
                .expected
        }
    }
}

/// For each rung, the mean of U less the middle, over the arms that stand there. A rung that has
/// none yet is given most of that of the rung below.
fn usual_slack(state: &State, arms: impl Iterator<Item = u32>) -> Vec<f64> {
    let mut sums = vec![(0.0, 0.0); state.ladder().len()];
    for (arm, tally) in arms.filter_map(|arm| Some((arm, state.arms().highest(arm)?))) {
        let (sum, count) = &mut sums[tally.rung as usize];
        *sum += state.arms()[arm].upper - middle(state, arm, &tally);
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
    let (upper, expected) = (state.arms()[arm].upper, middle(state, arm, &tally));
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
