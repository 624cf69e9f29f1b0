//! One arm's next step: the next rung, or more seeds where it is.

use super::{MIDDLE, Purpose, Step};
use crate::certify::state::State;
use crate::config::setup::MAX_SEEDS;
use crate::stats::tally::Tally;

/// The first move on the cheapest foreseen way to bring the arm's U down to `target`.
/// `None` when the arm has nothing left to run.
#[inline]
pub(super) fn reduce_risk(state: &State, arm: u32, target: f64) -> Option<Step> {
    let tally = state.arms().highest(arm)?;
    if let Some(step) = measure(state, arm) {
        return Some(step);
    }
    let bounds = state.bounds();
    let step = |rung, seeds| Step::new(arm, rung, seeds, Purpose::ReduceRisk);
    if tally.rung == state.ladder().top() {
        let room = target - bounds.ceiling(arm, &tally);
        let seeds = repeat(state, arm, &tally, room).filter(|_| !floored(state, arm, target));
        return seeds.map(|seeds| step(tally.rung, seeds));
    }
    let next = state.ladder().next(tally.rung);
    let sigma = bounds.noise().of(&tally);
    let room = target - bounds.ceiling(arm, &tally);
    if sigma == 0.0 || room <= 0.0 || room.is_nan() {
        return Some(climb(state, arm, Purpose::ReduceRisk));
    }
    let wanted = |room: f64, sigma: f64| bounds.radii(arm).upper.seeds_for(room / sigma);
    let (here, have) = (state.ladder().fidelity(tally.rung), tally.n);
    let stay = f64::from(wanted(room, sigma).saturating_sub(have)) * here;
    // The cheapest higher rung, supposing that the arm goes on as forecast.
    let mut cheapest: Option<(f64, u32)> = None;
    for rung in state.ladder().path(next) {
        let there = state.ladder().fidelity(rung);
        let saved = if state.ladder().resumes(tally.rung, rung) {
            here
        } else {
            0.0
        };
        if there - saved > cheapest.map_or(stay, |(cost, _)| cost) {
            break;
        }
        let slack = match rung == state.ladder().top() {
            true => 0.0,
            false => (1.0 - MIDDLE) * bounds.rise(arm, rung),
        };
        let sigma = Some(bounds.noise().at(rung))
            .filter(|s| s.is_finite())
            .unwrap_or(sigma);
        let seeds = wanted(target - state.expected(arm, MIDDLE) - slack, sigma);
        let cost = f64::from(seeds) * there - f64::from(seeds.min(have)) * saved;
        if cost <= cheapest.map_or(stay, |(cost, _)| cost) {
            cheapest = Some((cost, seeds));
        }
    }
    if (cheapest.is_none() || bounds.noise().wants_repeats(tally.rung))
        && let Some(seeds) = repeat(state, arm, &tally, room)
    {
        return Some(step(tally.rung, seeds));
    }
    let seeds = cheapest.map_or(1, |(_, seeds)| seeds.min(have));
    Some(step(next, seeds.max(state.arms().issued(arm, next) + 1)))
}

/// More seeds at the first rung, for an arm whose metrics are in doubt. Until it is finished,
/// measuring costs no more than its training has.
#[inline]
pub(super) fn measure(state: &State, arm: u32) -> Option<Step> {
    let rung = state.arms()[arm]
        .rung()
        .filter(|_| !state.metrics().eligible(arm))?;
    let first = state.arms().issued_anywhere(arm, 0, state.log());
    let ladder = state.ladder();
    let due =
        rung == ladder.top() || f64::from(first) * ladder.fidelity(0) <= ladder.fidelity(rung);
    let seeds = (first + first.div_ceil(2))
        .min(state.setup().max_seeds.unwrap_or(MAX_SEEDS).min(MAX_SEEDS));
    (due && seeds > first).then_some(Step {
        first,
        ..Step::new(arm, 0, seeds, Purpose::ReduceRisk)
    })
}

/// Whether the bias that is left at the top rung keeps this finished arm's U more than ε above
/// `target`, however many seeds it runs.
pub(super) fn floored(state: &State, arm: u32, target: f64) -> bool {
    let finish = state.finish(arm).filter(|_| state.setup().target.is_some());
    finish.is_some_and(|tally| {
        let least = state.bounds().ceiling(arm, &tally) - state.bounds().upper_margin(arm, &tally);
        least > target.max(tally.mean) + state.setup().epsilon
    })
}

/// The price of taking an arm from where it is to the top, in one step.
pub(crate) fn to_the_top(state: &State, arm: u32) -> f64 {
    state.price(&state.job(arm, 0, state.ladder().top()))
}

/// One seed of an arm that has been forecast. Without checkpoints each stop is paid for in full, so it
/// skips those that are unlikely to settle the arm.
#[inline]
pub(super) fn leap(state: &State, arm: u32, purpose: Purpose) -> Step {
    let (step, ladder) = (climb(state, arm, purpose), state.ladder());
    let from = state.arms()[arm].rung();
    let Some(from) = from.filter(|&from| !ladder.resumes(from, step.rung)) else {
        return step;
    };
    let (options, top) = (&state.setup().tuning.restart, ladder.fidelity(ladder.top()));
    let chance = state
        .predictions()
        .get(arm as usize)
        .map_or(0.0, |own| own.chance);
    let factor = (options.leap + options.leap_by_chance * chance.sqrt()).exp();
    let far = |&rung: &u8| ladder.fidelity(rung) >= f64::from(factor) * ladder.fidelity(from);
    let pays = |&rung: &u8| {
        let price = state.price(&state.job(arm, 0, rung));
        ladder.fidelity(rung) <= f64::from(options.leap_to_top) * top
            && state.affords(price + to_the_top(state, arm))
    };
    let rung = ladder
        .path(step.rung)
        .find(far)
        .filter(pays)
        .unwrap_or(ladder.top());
    Step::new(arm, rung, state.arms().issued(arm, rung) + 1, purpose)
}

/// One seed of an arm that is ranked by the surrogate, as far as it takes to learn something new of it.
pub(super) fn toward_the_top(state: &State, arm: u32, purpose: Purpose) -> Step {
    let (ladder, options) = (state.ladder(), &state.setup().tuning.value);
    let (top, from) = (ladder.fidelity(ladder.top()), state.arms()[arm].rung());
    let lost = from.is_some_and(|from| !ladder.resumes(from, ladder.next(from)));
    let factor = f64::from(if lost { options.leap } else { options.growth });
    let aim = from.map_or(f64::from(options.first_part) * top, |from| {
        factor * ladder.fidelity(from)
    });
    let miss = |rung: &u8| (ladder.fidelity(*rung) / aim).ln().abs();
    let path = ladder.path(from.map_or(0, |from| ladder.next(from)));
    // A stop that will be paid for again must be short, and leave enough to finish.
    let pays = |&rung: &u8| {
        let price = state.price(&state.job(arm, 0, rung));
        ladder.resumes(rung, ladder.top())
            || 2.0 * ladder.fidelity(rung) <= top && state.affords(price + to_the_top(state, arm))
    };
    let rung =
        (path.min_by(|a, b| miss(a).total_cmp(&miss(b))).filter(pays)).unwrap_or(ladder.top());
    Step::new(arm, rung, state.arms().issued(arm, rung) + 1, purpose)
}

/// While no arm has finished and none looks affordable: the next rung of the cheapest to finish. A price that
/// was measured on a short job is often far too high, as starting takes time too.
pub(super) fn in_hope_of_finishing(state: &State) -> Option<Step> {
    if !state.spend().measured()
        || state.budget().is_none()
        || state.log().count_out() > 0
        || !state.arms().finished().is_empty()
    {
        return None;
    }
    let idle = state
        .arms()
        .entrants()
        .filter(|&arm| state.arms()[arm].idle());
    let arm = idle.min_by(|&a, &b| to_the_top(state, a).total_cmp(&to_the_top(state, b)))?;
    let step = climb(state, arm, Purpose::Exploit);
    let job = state.job(arm, 0, step.rung);
    (state.arms().issued(arm, step.rung) == 0 && state.affords(state.price(&job))).then_some(step)
}

/// One seed, up one rung. The arm is not at the top.
#[inline]
pub(super) fn climb(state: &State, arm: u32, purpose: Purpose) -> Step {
    let rung = state.arms()[arm]
        .rung()
        .map_or(0, |k| state.ladder().next(k));
    Step::new(arm, rung, state.arms().issued(arm, rung) + 1, purpose)
}

/// How many seeds to have at this tally's rung, on the way to a radius within `room`. The count at
/// most about triples, as the mean will move.
fn repeat(state: &State, arm: u32, tally: &Tally, room: f64) -> Option<u32> {
    let sigma = state.bounds().noise().of(tally);
    if sigma == 0.0 || tally.issued >= state.max_seeds() {
        return None;
    }
    let wanted = state.bounds().radii(arm).upper.seeds_for(room / sigma);
    let least = tally.issued + 1;
    // A paired test may end the matter long before the radius would.
    let paired = state.setup().paired() && tally.rung == state.ladder().top();
    let most = if paired {
        tally.n + tally.n / 3 + 2
    } else {
        3 * tally.n + 1
    };
    Some(wanted.clamp(least, least.max(most)).min(state.max_seeds()))
}
