//! The first bracket, which gives a forecast the curves that it starts from.
//!
//! A few dozen arms start, and fewer go on from each stop. Some of those are drawn at random: a
//! forecast that saw only early leaders would learn that nothing ever catches up.

use super::{Purpose, Step, step};
use crate::certify::state::State;

#[derive(Debug, Clone, Default)]
struct Stop {
    rung: u8,
    /// How many arms are to get this far.
    quota: usize,
    /// The arms that have not failed and that have been sent this far or further.
    sent: usize,
    /// Of those, the ones that wait for their score here.
    out: usize,
    /// The arms that stand here, idle.
    waiting: Vec<u32>,
}

#[derive(Debug, Clone, Default)]
pub(super) struct Opening {
    stops: Vec<Stop>,
}

/// What the bracket needs next.
pub(super) enum Want {
    NewArm,
    Climb(Step),
}

impl Opening {
    /// Takes stock of the arms. It scans the pool.
    pub fn new(state: &State) -> Self {
        let (ladder, arms, options) = (state.ladder(), state.arms(), &state.setup().tuning.guided);
        let rungs: Vec<u8> = ladder.path(0).collect();
        let finished = arms.at_rung()[ladder.top() as usize];
        let last = (finished + state.finishers_wanted()).max(1) as f64;
        let (trainings, steepness) = match state.trainings_left().filter(|_| state.pressed()) {
            Some(left) => (
                (options.opening_of_budget * left).min(1.0),
                options.steepness_when_pressed,
            ),
            None => (1.0, options.steepness),
        };
        let first = (trainings * options.openers).max(2.0 * last);
        let stop = |(at, &rung): (usize, &u8)| {
            let part = (at as f64 / (rungs.len() - 1).max(1) as f64).powf(steepness);
            let quota = (first * (last / first).powf(part)).round() as usize;
            Stop {
                rung,
                quota,
                ..Stop::default()
            }
        };
        let mut opening = Self {
            stops: rungs.iter().enumerate().map(stop).collect(),
        };
        for arm in arms
            .entrants()
            .filter(|&arm| arms[arm].started() && !arms[arm].failed())
        {
            let at = opening.stop_of(arms.aim(arm));
            opening.stops[..=at]
                .iter_mut()
                .for_each(|stop| stop.sent += 1);
            match arms[arm].idle() {
                true => opening.stops[at].waiting.push(arm),
                false => opening.stops[at].out += 1,
            }
        }
        opening
    }

    fn stop_of(&self, rung: u8) -> usize {
        self.stops.partition_point(|stop| stop.rung <= rung) - 1
    }

    /// Sees this many arms go out to a rung.
    pub fn note_sent(&mut self, rung: u8, arms: usize) {
        let at = self.stop_of(rung);
        self.stops[at].sent += arms;
        self.stops[at].out += arms;
    }

    #[inline]
    pub fn take_back(&mut self, state: &State, arm: u32) {
        let at = self.stop_of(state.arms().aim(arm));
        self.stops[at].out = self.stops[at].out.saturating_sub(1);
        self.stops[at].waiting.push(arm);
    }

    pub fn drop_failed(&mut self, state: &State, arm: u32) {
        let at = self.stop_of(state.arms().aim(arm));
        self.stops[at].out = self.stops[at].out.saturating_sub(1);
        (self.stops[..=at].iter_mut()).for_each(|stop| stop.sent = stop.sent.saturating_sub(1));
    }

    /// `None` while it waits for scores. `untried` is whether a new arm can be had.
    pub fn next(&mut self, state: &State, untried: bool, rng: &mut fastrand::Rng) -> Option<Want> {
        if untried && self.stops[0].sent < self.stops[0].quota {
            return Some(Want::NewArm);
        }
        let options = &state.setup().tuning.guided;
        let drawn = if state.pressed() {
            options.drawn_when_pressed
        } else {
            options.drawn
        };
        for at in 1..self.stops.len() {
            let [from, to] = self.stops.get_disjoint_mut([at - 1, at]).ok()?;
            if from.out > 0 && from.sent - from.out < from.quota {
                return None;
            }
            if to.sent >= to.quota {
                continue;
            }
            let arms = state.arms();
            from.waiting
                .retain(|&arm| arms[arm].idle() && arms.aim(arm) < to.rung);
            let score = |&(_, &arm): &(usize, &u32)| arms[arm].score;
            let best = from
                .waiting
                .iter()
                .enumerate()
                .max_by(|a, b| score(a).total_cmp(&score(b)));
            let Some((best, _)) = best else { continue };
            let at_random = to.quota - to.sent <= (drawn * to.quota as f64).round() as usize;
            let at = if at_random {
                rng.usize(..from.waiting.len())
            } else {
                best
            };
            return Some(Want::Climb(step::climb(
                state,
                from.waiting.swap_remove(at),
                Purpose::Probe,
            )));
        }
        None
    }
}
