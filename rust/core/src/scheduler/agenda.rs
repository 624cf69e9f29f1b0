//! The unfinished arms, ranked by their forecasts in three ways: by how much of the risk a step would
//! buy, by how well they may end, and not at all.

use super::earlier_sweeps;
use crate::base::buckets::Buckets;
use crate::base::draw::draw;
use crate::base::prefetch::{LOOK_AHEAD, prefetch};
use crate::base::queue::Queue;
use crate::base::transcendental::{exp, ln};
use crate::certify::state::State;
use crate::config::fitted::Policy;
use crate::envelope::Predictive;

/// Arms that are kept for random draws, at each rung.
const KEPT: usize = 256;
/// With more arms than this, ranks are rounded, so that arms go out in their order in memory.
const MANY: usize = 1 << 15;
/// An arm with a lower chance has no place among the promising, which keeps that queue short in a large pool.
const LEAST_CHANCE: f32 = 0.002;

/// The step from one rung to the next stop.
#[derive(Debug, Clone, Copy)]
struct Price {
    /// The training up to the rung, and that of the step, as parts of a full one.
    done: f32,
    part: f64,
    /// Its weight in a rank: from a checkpoint, and from the start.
    weights: [f32; 2],
}

#[derive(Debug, Clone)]
pub(super) struct Agenda {
    needs: Queue,
    /// In place of `needs`, while ranks are `coarse`.
    rough_needs: Buckets,
    promising: Queue,
    /// For arms with no score, and then by rung: a uniform sample of those that wait, and their number.
    waiting: Vec<(Vec<u32>, usize)>,
    prices: Vec<Price>,
    /// The sum of the needs of the arms that wait.
    pub left: f64,
    /// An arm with less could not matter before the next fit, however many there are.
    least_need: f32,
    pub policy: Policy,
    /// Whether checkpoints seldom last, so that an arm which waits will have to start again.
    pub volatile: bool,
    /// In the hints of earlier sweeps.
    trust: f32,
    /// Their weight in a rank. A certificate needs the arms that they dislike too.
    liking: f32,
    /// The unit cost of a usual arm, if costs differ.
    usual_cost: Option<f64>,
    coarse: bool,
    rng: fastrand::Rng,
    /// Makes each fit's samples differ.
    salt: u64,
}

#[inline]
fn predictive(state: &State, arm: u32) -> &Predictive {
    &state.predictions()[arm as usize]
}

#[inline]
fn place(state: &State, arm: u32) -> usize {
    state.arms()[arm].rung().map_or(0, |rung| rung as usize + 1)
}

/// Whether the arm has a step to take, and waits for nothing.
#[inline]
pub(super) fn free(state: &State, arm: u32) -> bool {
    let record = &state.arms()[arm];
    !record.started() || record.idle() && record.rung() < Some(state.ladder().top())
}

impl Agenda {
    pub fn new(state: &State) -> Self {
        Self {
            needs: Queue::with_capacity(0),
            rough_needs: Buckets::default(),
            promising: Queue::with_capacity(0),
            waiting: vec![Default::default(); state.ladder().len()],
            prices: Vec::new(),
            left: 0.0,
            least_need: 0.0,
            policy: *state.policy(),
            volatile: false,
            trust: 0.0,
            liking: 0.0,
            usual_cost: None,
            coarse: false,
            rng: fastrand::Rng::with_seed(state.setup().seed),
            salt: 0,
        }
    }

    pub fn rebuild(&mut self, state: &State) {
        let (ladder, policy) = (state.ladder(), *state.policy());
        let top = ladder.fidelity(ladder.top());
        let price = |from: Option<u8>| {
            let to = from.map_or(0, |rung| ladder.next(rung));
            let [part, whole] = [from, None].map(|start| ladder.span(start, to) / top);
            let weight = (part as f32).powf(-policy.cost_exponent);
            let again = ((whole / part) as f32).powf(-state.setup().tuning.restart.cost_exponent);
            Price {
                done: (whole - part) as f32,
                part,
                weights: [weight, weight * again],
            }
        };
        self.prices = [None]
            .into_iter()
            .chain((0..ladder.top()).map(Some))
            .map(price)
            .collect();
        (self.policy, self.volatile) = (policy, state.arms().volatile());
        self.usual_cost =
            Some(state.training() / top).filter(|&usual| usual > 0.0 && state.spend().uneven());
        self.trust = earlier_sweeps::trust(state);
        self.liking = state.setup().tuning.like.need * f32::from(state.low_budget());
        self.needs.clear();
        self.rough_needs.clear();
        self.promising.clear();
        self.waiting.fill_with(Default::default);
        self.left = 0.0;
        self.least_need =
            (0.01 * state.allowed_odds() / state.arms().entrants().len() as f64) as f32;
        self.salt = self.rng.u64(..);
        self.coarse = state.forecast().arms.len() > MANY && !state.low_budget();
        let (arms, predictions) = (state.forecast().arms, state.predictions());
        for (at, &arm) in arms.iter().enumerate() {
            if let Some(&soon) = arms.get(at + LOOK_AHEAD) {
                state.spend().prefetch(soon);
                prefetch(&state.arms()[soon]);
                prefetch(&predictions[soon as usize]);
            }
            if free(state, arm) {
                self.enter(state, arm, &predictions[arm as usize]);
            }
        }
    }

    /// What earlier sweeps add, which fades as the arm's own curve grows.
    #[inline]
    fn hint(&self, state: &State, arm: u32) -> f32 {
        if self.trust == 0.0 {
            return 0.0;
        }
        let left = 1.0 - self.prices[place(state, arm)].done;
        self.trust * left * state.setup().hints[0][arm as usize] as f32
    }

    /// The logarithm of its unit cost, over that of a usual arm.
    #[inline]
    fn expense(&self, state: &State, arm: u32) -> f32 {
        (self.usual_cost).map_or(0.0, |usual| {
            ln((state.spend().unit_cost(arm) / usual) as f32)
        })
    }

    /// The rank of an arm's next step, if it `restarts` or not.
    #[inline]
    fn rank(&self, state: &State, arm: u32, own: &Predictive, restarts: bool) -> f32 {
        let (at, policy) = (place(state, arm), &self.policy);
        let bonus = policy.greed * own.median
            + policy.curiosity * own.spread
            + policy.novelty * f32::from(at == 0)
            + self.liking * self.hint(state, arm)
            - policy.cost_exponent * self.expense(state, arm);
        own.need * self.prices[at].weights[usize::from(restarts)] * exp(bonus.clamp(-20.0, 20.0))
    }

    #[inline]
    fn rough_need(&self, state: &State, arm: u32, own: &Predictive) -> f32 {
        self.rank(state, arm, own, self.volatile || !state.resumes(arm))
    }

    #[inline]
    fn need_key(&self, state: &State, arm: u32) -> f64 {
        // The jitter breaks ties evenly over the pool, and not by row.
        let jitter = 1.0 + 0.01 * draw(state.setup().seed ^ 1, arm);
        f64::from(self.rough_need(state, arm, predictive(state, arm)) * jitter)
    }

    #[inline]
    fn exploit_key(&self, state: &State, arm: u32) -> f64 {
        let (own, policy) = (predictive(state, arm), &self.policy);
        let progress = policy.exploit_progress * self.prices[place(state, arm)].done;
        let chance = policy.exploit_chance * ln(own.chance.max(LEAST_CHANCE));
        let hint = state.setup().tuning.like.exploit * self.hint(state, arm);
        let saving = policy.exploit_cost * self.expense(state, arm);
        f64::from(own.median + policy.ucb_beta * own.spread + chance + progress + hint - saving)
    }

    /// Takes in an arm that is `free`.
    #[inline]
    pub fn add(&mut self, state: &State, arm: u32) {
        self.enter(state, arm, predictive(state, arm));
    }

    #[inline(always)]
    fn enter(&mut self, state: &State, arm: u32, own: &Predictive) {
        let at = place(state, arm);
        self.left += f64::from(own.need);
        if own.need > self.least_need {
            match self.coarse {
                true => self.rough_needs.push(self.rough_need(state, arm, own), arm),
                false => self.needs.push(self.need_key(state, arm), arm),
            }
        }
        if at > 0 && own.chance > LEAST_CHANCE {
            self.promising.push(self.exploit_key(state, arm), arm);
        }
        let (kept, seen) = &mut self.waiting[at];
        *seen += 1;
        if kept.len() < KEPT {
            kept.push(arm);
        } else if let Some(slot) = kept.get_mut((draw(self.salt, arm) * *seen as f32) as usize) {
            *slot = arm;
        }
    }

    /// Sees an arm's step go out.
    #[inline]
    pub fn note_sent(&mut self, state: &State, arm: u32) {
        self.left -= f64::from(predictive(state, arm).need);
    }

    /// An entry is out of date if its arm has moved on, or has lost its checkpoint.
    fn top_need(&mut self, state: &State) -> Option<(f64, u32)> {
        loop {
            let (key, arm) = self.needs.peek(|_, arm| free(state, arm))?;
            let now = self.need_key(state, arm);
            if key.total_cmp(&now).is_le() {
                return Some((key, arm));
            }
            self.needs.pop();
            if predictive(state, arm).need > self.least_need {
                self.needs.push(now, arm);
            }
        }
    }

    pub fn neediest(&mut self, state: &State) -> Option<u32> {
        while let Some((bucket, arm)) = self.rough_needs.pop() {
            (self.rough_needs.upcoming()).for_each(|soon| state.prefetch(soon));
            if !free(state, arm) {
                continue;
            }
            let now = self.rough_need(state, arm, predictive(state, arm));
            if bucket == Buckets::of(now) {
                return Some(arm);
            } else if state.spend().measured() {
                self.rough_needs.push(now, arm);
            }
        }
        let (_, arm) = self.top_need(state)?;
        self.needs.pop();
        self.needs.upcoming().for_each(|soon| state.prefetch(soon));
        Some(arm)
    }

    fn top_to_exploit(&mut self, state: &State) -> Option<(f64, u32)> {
        loop {
            let (key, arm) = self.promising.peek(|_, arm| free(state, arm))?;
            let now = self.exploit_key(state, arm);
            if key.total_cmp(&now).is_eq() {
                return Some((key, arm));
            }
            self.promising.pop();
            // Its price may have changed since.
            if self.usual_cost.is_some() && predictive(state, arm).chance > LEAST_CHANCE {
                self.promising.push(now, arm);
            }
        }
    }

    pub fn most_promising(&mut self, state: &State) -> Option<u32> {
        let (_, arm) = self.top_to_exploit(state)?;
        self.promising.pop();
        Some(arm)
    }

    /// Whether an arm that is still paused should go on now, rather than start again later: for its
    /// odds, and to exploit it.
    pub fn stays(&mut self, state: &State, arm: u32) -> [bool; 2] {
        let options = &state.setup().tuning.restart;
        let need = f64::from(
            self.rank(state, arm, predictive(state, arm), false) * options.stay_for_odds.exp(),
        );
        let exploit = self.exploit_key(state, arm) + f64::from(options.stay_to_exploit);
        [
            self.top_need(state).is_some_and(|(top, _)| need >= top),
            predictive(state, arm).chance > LEAST_CHANCE
                && self
                    .top_to_exploit(state)
                    .is_some_and(|(top, _)| exploit >= top),
        ]
    }

    /// An arm drawn at random, from a rung drawn so that each gets the same spend.
    pub fn drawn(&mut self, state: &State) -> Option<u32> {
        loop {
            let odds = |at: usize| f64::from(!self.waiting[at].0.is_empty()) / self.prices[at].part;
            let mut mark = self.rng.f64() * (0..self.prices.len()).map(odds).sum::<f64>();
            let at = (0..self.prices.len()).find(|&at| {
                mark -= odds(at);
                mark < 0.0
            })?;
            let kept = &mut self.waiting[at].0;
            let arm = kept.swap_remove(self.rng.usize(..kept.len()));
            if free(state, arm) && place(state, arm) == at {
                return Some(arm);
            }
        }
    }
}
