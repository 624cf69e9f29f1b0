//! The risk as it stands, and a guess at what is left to spend. They inform the user, and no decision.

use crate::certify::state::State;
use crate::certify::stop::StopReason;
use crate::engine::Engine;
use crate::scheduler::to_the_top;
use crate::stats::tally::Tally;

/// The most arms that the guess looks at. A larger pool is sampled.
const SAMPLE: usize = 20_000;
/// The most of an arm's slack that is taken to outlast one more rung.
const SLACK_KEPT: f64 = 0.8;

/// An arm whose chance is p is guessed to need p to this power of the rest of its training.
const NEEDED: f32 = 0.5;

/// Odds up to these are stated as the stop rule counts them. Beyond, they are this many times too high on
/// real tables, as the least odds of untried arms take columns for useless until they have shown skill.
const NEAR_THE_STOP: f64 = 0.15;
const OVERSTATED: f64 = 1.8;

impl Engine {
    /// The chance that the answer is not what was asked for. It is at most δ with a certificate. Without
    /// one it is 1, unless the envelope forecasts every arm.
    pub fn risk(&self) -> f64 {
        let (state, delta) = (&self.state, self.setup().delta);
        let certified = self.stop_reason() == Some(StopReason::Certified);
        let doubted = self.stop_reason() == Some(StopReason::Direction) || self.most_failed();
        if state.predictions().is_empty() || state.leader().is_none() || doubted {
            return if certified { delta } else { 1.0 };
        }
        let finished = state.arms().finished().iter().copied();
        let rivals = finished.filter(|&arm| !state.arms()[arm].failed() && !state.leads(arm));
        let rival = rivals
            .map(|arm| self.risk_of_rival(arm))
            .fold(0.0, f64::max);
        let sampled = if state.arms().left_out > 0 || self.setup().sampled {
            state.ledger().sample
        } else {
            0.0
        };
        let outside = f64::from(state.shortlist().stage.is_some());
        let predictions = state.bounds().envelope().predictions();
        let odds = predictions.map_or(f64::INFINITY, |all| all.estimate);
        let near = odds.min(NEAR_THE_STOP.max(state.allowed_odds()));
        let beyond = (odds - near) / OVERSTATED;
        let unfinished = 1.0 - 1.0 / (1.0 + near + beyond);
        (unfinished + rival + sampled + outside).min(if certified { delta } else { 1.0 })
    }

    /// About the level at which the bounds on noise would part a finished arm from its guard. A radius
    /// grows like the root of the logarithm of one over its level.
    fn risk_of_rival(&self, arm: u32) -> f64 {
        let (state, ledger) = (&self.state, self.state.ledger());
        let (own, parked) = (&state.arms()[arm], state.parks(arm));
        let Some(guard) = state.guard(arm).filter(|_| state.metrics().eligible(arm)) else {
            return f64::from(!parked);
        };
        let lead = state.arms()[guard.arm].score - own.score;
        let (room, radii) = (lead + self.setup().epsilon, lead + own.upper - guard.lower);
        let level = ledger.upper + ledger.lower + ledger.paired;
        match self.setup().noisy() && room > 0.0 && radii > 0.0 {
            true => level
                .powf((room / radii).powi(2))
                .min(if parked { level } else { 0.5 }),
            false => f64::from(!parked),
        }
    }

    /// The expected cost from here to a certificate, if arms go on as forecast. It is 0 only with one, and
    /// `None` until some arm is finished and the envelope bounds the others, or if none can be had.
    pub fn expected_remaining(&self) -> Option<f64> {
        let state = &self.state;
        if state.timed() {
            let mut lifted = self.clone();
            lifted.state.time(&[], &[], None);
            return lifted.expected_remaining();
        }
        match self.stop_reason() {
            Some(StopReason::Certified) => return Some(0.0),
            None | Some(StopReason::Budget) => {}
            Some(_) => return None,
        }
        let out: f64 = self.jobs_out().map(|id| self.charge(id)).sum();
        let least = out.max(state.training() / 2.0);
        let forecast = match state.bounds().envelope().predictions() {
            Some(all) if all.by_arm.is_empty() || state.leader().is_none() => return None,
            Some(_) => self.left_by_chances(),
            None => 0.0,
        };
        Some((forecast + self.left_by_bounds()?).max(least)).filter(|&cost| cost > 0.0)
    }

    /// What the arms that have a chance need.
    fn left_by_chances(&self) -> f64 {
        let state = &self.state;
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
                    / state.odds().max(1.0).sqrt(),
            );
            match (state.arms()[arm].started(), own.known()) {
                (true, _) => left += needed,
                (false, true) => untried = (untried.0 + needed, untried.1 + 1.0),
                (false, false) => unseen += 1.0,
            }
        }
        left + untried.0 * (1.0 + unseen / f64::max(untried.1, 1.0))
    }

    /// What the other arms need before their U falls to the bar.
    fn left_by_bounds(&self) -> Option<f64> {
        let state = &self.state;
        let forecast = !state.predictions().is_empty();
        let stride = if forecast {
            1
        } else {
            state.arms().entrants().len().div_ceil(SAMPLE)
        };
        let sample = || {
            state
                .arms()
                .entrants()
                .step_by(stride)
                .filter(|&arm| !forecast || state.finish(arm).is_some())
        };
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
        let total = stride as f64
            * (remaining + unscored * whole / f64::max(unit_costs, f64::MIN_POSITIVE));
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
