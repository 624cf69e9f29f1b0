//! The finished arm most likely to lead in the end, and where seeds at the top rung should go.
//!
//! The leader has the highest L, which takes many seeds to earn. With many workers, waiting for a
//! better arm to earn it would spend their time against a bar that is about to rise.
//!
//! Under a wider goal each rival has its own incumbent: the arm most likely to be its guard.

use super::{Purpose, Step, step};
use crate::certify::state::State;
use crate::goal::{Leader, Standings};
use crate::stats::radius::Radius;

#[derive(Debug, Clone)]
pub(super) struct Incumbent {
    /// By merit.
    finished: Standings,
    /// The rival that it is the incumbent for.
    rival: u32,
    pub arm: Option<u32>,
    /// Its mean; without a finished arm, the leader's L.
    pub mean: f64,
    /// The scores at the top rung, and the arms that failed after one.
    scores: u64,
    fallen: u64,
}

impl Incumbent {
    pub fn new(state: &State) -> Self {
        Self {
            finished: Standings::new(state.setup(), false),
            rival: 0,
            arm: None,
            scores: 0,
            fallen: 0,
            mean: f64::NEG_INFINITY,
        }
    }

    /// Takes in a score at the top rung.
    pub fn note_score(&mut self, state: &State, arm: u32) {
        self.scores += 1;
        self.enter(state, arm);
        if self.finished.one_guard() {
            self.update(state);
        }
    }

    pub fn note_failed(&mut self, state: &State, arm: u32) {
        self.fallen += u64::from(state.finish(arm).is_some());
        self.update(state);
    }

    /// The incumbent, if it may have seeds beyond its need. Where seeds fail, each one risks the arm,
    /// and a share that grows with the spend would kill every incumbent in turn.
    pub fn safe_to_repeat(&self, state: &State) -> Option<u32> {
        let seeds = |arm| u64::from(state.arms().issued(arm, state.ladder().top()));
        self.arm
            .filter(|&arm| 2 * self.fallen * seeds(arm) <= self.scores)
    }

    fn enter(&mut self, state: &State, arm: u32) {
        self.finished.enter(merit(state, arm), arm);
    }

    pub fn update(&mut self, state: &State) {
        self.finished.elect(
            |arm| merit(state, arm),
            |arm| state.arms()[arm].failed(),
            false,
            state.terms(),
        );
        if self.finished.one_guard() {
            self.arm = self.finished.members().first().map(|first| first.arm);
            let lower = state
                .leader()
                .map_or(f64::NEG_INFINITY, |leader| leader.lower);
            self.mean = self.arm.map_or(lower, |arm| state.arms()[arm].score);
        }
    }

    /// The mean that this rival is likely to be held against.
    #[inline]
    pub fn mean_for(&self, state: &State, rival: u32) -> f64 {
        if self.finished.one_guard() {
            return self.mean;
        }
        mean_of(state, self.finished.guard(rival, state.terms()))
    }

    /// Turns to this rival.
    #[inline]
    pub fn face(&mut self, state: &State, rival: u32) {
        if !self.finished.one_guard() {
            // A rival that looks set to become a member has only its present guard to get past.
            let rising = self.finished.holds(rival) && !state.standings().holds(rival);
            let guard = self
                .finished
                .guard(rival, state.terms())
                .filter(|_| !rising);
            (self.rival, self.arm) = (rival, guard.map(|guard| guard.arm));
            self.mean = mean_of(state, guard);
        }
    }

    /// Enters every finished arm again if merit may have changed with σ, or a goal may have
    /// forgotten some.
    pub fn rebuild(&mut self, state: &State) {
        if !state.bounds().noise().known() || self.finished.forgets() {
            self.finished.clear();
            state
                .arms()
                .finished()
                .iter()
                .for_each(|&arm| self.enter(state, arm));
        }
        self.update(state);
    }

    /// Where the bar will be if the incumbent's seeds that are out leave its mean as it is.
    pub fn bar_to_come(&self, state: &State) -> f64 {
        let rise = |arm| lower_to_come(state, arm) + (self.mean - state.arms()[arm].score);
        let lower = self.arm.map_or(f64::NEG_INFINITY, rise);
        state.bar(self.rival).max(lower + state.setup().epsilon)
    }

    /// Whether more seeds for the incumbent look set to park an arm with this U. Not waiting for them
    /// makes many workers spend about half as much again.
    #[inline]
    pub fn will_park(&self, state: &State, upper: f64) -> bool {
        let epsilon = state.setup().epsilon;
        upper <= self.mean + epsilon
            && (upper <= self.mean - epsilon || upper <= self.bar_to_come(state))
    }

    /// One more seed, for the incumbent or for a finished rival whose seeds out look too few to close
    /// its gap. Otherwise the last rounds of a parallel search leave most workers waiting.
    /// `waiting` is the U of the top rival that is not being served.
    pub fn speculate(&self, state: &State, waiting: Option<f64>) -> Option<Step> {
        let most = match self.finished.one_guard() {
            true => state.setup().tuning.seeds.most_out,
            false => state.setup().tuning.seeds.most_out_when_wider,
        };
        let incumbent = self
            .safe_to_repeat(state)
            .filter(|&arm| state.finish(arm).is_some() && state.log().count_out() <= most)?;
        let (bounds, bar) = (state.bounds(), self.bar_to_come(state));
        let mut helped = match waiting {
            Some(upper) if upper > bar && upper <= self.mean => {
                state.setup().tuning.seeds.waiting_rivals
            }
            _ => 0.0,
        };
        let mut best = (0.0, None);
        for arm in state
            .log()
            .out()
            .map(|id| state.log().jobs[id as usize].arm)
        {
            let Some(tally) = state
                .finish(arm)
                .filter(|_| arm != incumbent && state.arms()[arm].busy())
            else {
                continue;
            };
            let sigma = bounds.noise().of(&tally);
            let upper = tally.mean + sigma * bounds.radii(arm).upper.of(tally.issued);
            if upper.min(state.arms()[arm].upper) > bar {
                helped += 1.0;
                let worth = worth(state, arm, &bounds.radii(arm).upper);
                if worth > best.0
                    && let Some(step) = one_more(state, arm, Purpose::Spare)
                {
                    best = (worth, Some(step));
                }
            }
        }
        let first = helped * worth(state, incumbent, &bounds.radii(incumbent).lower) > best.0;
        first
            .then(|| one_more(state, incumbent, Purpose::Spare))
            .flatten()
            .or(best.1)
    }
}

/// A finished arm's mean, less one standard error. −∞ for an arm that cannot be an answer yet.
fn merit(state: &State, arm: u32) -> f64 {
    let open = !state.arms()[arm].failed() && state.metrics().eligible(arm);
    let merit = state
        .finish(arm)
        .filter(|_| open)
        .map(|tally| tally.mean - standard_error(state, arm));
    merit
        .filter(|merit| !merit.is_nan())
        .unwrap_or(f64::NEG_INFINITY)
}

fn mean_of(state: &State, guard: Option<Leader>) -> f64 {
    guard.map_or(f64::NEG_INFINITY, |guard| {
        guard.lower + standard_error(state, guard.arm)
    })
}

fn standard_error(state: &State, arm: u32) -> f64 {
    let sigma =
        Some(state.bounds().noise().at(state.ladder().top())).filter(|sigma| sigma.is_finite());
    sigma.unwrap_or(0.0) / f64::from(state.finish(arm).map_or(1, |tally| tally.n)).sqrt()
}

/// A finished arm's L, if its seeds that are out leave its mean as it is.
fn lower_to_come(state: &State, arm: u32) -> f64 {
    state.finish(arm).map_or(f64::NEG_INFINITY, |tally| {
        tally.mean
            - state.bounds().noise().of(&tally) * state.bounds().radii(arm).lower.of(tally.issued)
    })
}

/// What one more seed at the top takes off this radius, for its cost. A radius falls like n^−½.
fn worth(state: &State, arm: u32, radius: &Radius) -> f64 {
    let seeds = state.arms().issued(arm, state.ladder().top()).max(1);
    radius.of(seeds) / f64::from(seeds) / state.spend().unit_cost(arm)
}

/// A seed for its guard, if that narrows the gap more than one for this finished rival.
#[inline]
pub(super) fn before_rival(state: &State, rival: u32) -> Option<Step> {
    let finished = state.arms()[rival].rung() == Some(state.ladder().top());
    let guard = (finished && state.metrics().eligible(rival))
        .then(|| state.guard(rival))??
        .arm;
    let bounds = state.bounds();
    let seeds = |arm| state.arms().issued(arm, state.ladder().top());
    let lags = worth(state, guard, &bounds.radii(guard).lower)
        > worth(state, rival, &bounds.radii(rival).upper)
        || state.setup().paired() && seeds(guard) < seeds(rival);
    lags.then(|| one_more(state, guard, Purpose::Lead))
        .flatten()
}

/// One more seed at the top rung, or the next rung of an arm that is not finished.
pub(super) fn one_more(state: &State, arm: u32, purpose: Purpose) -> Option<Step> {
    let Some(tally) = state.finish(arm) else {
        return state.arms()[arm]
            .idle()
            .then(|| step::climb(state, arm, purpose));
    };
    let most = state
        .max_seeds()
        .min(state.setup().tuning.seeds.most_ahead * (tally.n + 1));
    let useful = state.bounds().noise().of(&tally) > 0.0 && !state.arms()[arm].failed();
    (useful && tally.issued < most).then_some(Step::new(arm, tally.rung, tally.issued + 1, purpose))
}
