//! The unfinished arms, ranked by their forecasts in three ways: by how much of the risk a step would
//! buy, by how well they may end, and not at all.

use crate::base::buckets::Buckets;
use crate::base::draw::draw;
use crate::base::prefetch::prefetch;
use crate::base::queue::Queue;
use crate::certify::state::State;
use crate::envelope::Prospect;

/// Arms that are kept for random draws, at each rung.
const KEPT: usize = 256;
/// With more arms than this, ranks are rounded, so that arms go out in their order in memory.
const MANY: usize = 1 << 15;
/// How many arms ahead a pass over them fetches into cache.
const LOOK_AHEAD: usize = 32;

#[derive(Debug, Clone)]
pub(super) struct Agenda {
    needs: Queue,
    /// In place of `needs`, while ranks are `coarse`.
    rough_needs: Buckets,
    hopes: Queue,
    /// For arms with no score, and then by rung: a uniform sample of those that wait, and their number.
    waiting: Vec<(Vec<u32>, usize)>,
    /// The training from there to the next stop, as a part of a full one, and its weight in a rank.
    steps: Vec<(f64, f32)>,
    /// The sum of the needs of the arms that wait.
    pub left: f64,
    /// An arm with less could not matter before the next fit, however many there are.
    least_need: f32,
    /// Whether the budget is too small to count on a certificate.
    pressed: bool,
    coarse: bool,
    rng: fastrand::Rng,
    /// Makes each fit's samples differ.
    salt: u64,
}

#[inline]
fn prospect(state: &State, arm: u32) -> &Prospect {
    &state.prospects()[arm as usize]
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
            hopes: Queue::with_capacity(0),
            waiting: vec![Default::default(); state.ladder().len()],
            steps: Vec::new(),
            left: 0.0,
            least_need: 0.0,
            pressed: false,
            coarse: false,
            rng: fastrand::Rng::with_seed(state.setup().seed),
            salt: 0,
        }
    }

    pub fn rebuild(&mut self, state: &State) {
        let (ladder, options) = (state.ladder(), &state.setup().tuning.guided);
        self.pressed = state.pressed();
        let thrift = if self.pressed {
            options.thrift_when_pressed
        } else {
            options.thrift
        };
        let step = |from: Option<u8>| {
            let to = from.map_or(0, |rung| ladder.next(rung));
            let span = ladder.span(from.filter(|&from| ladder.resumes(from, to)), to);
            let part = span / ladder.fidelity(ladder.top());
            (part, part.powf(-thrift) as f32)
        };
        self.steps = [None]
            .into_iter()
            .chain((0..ladder.top()).map(Some))
            .map(step)
            .collect();
        self.needs.clear();
        self.rough_needs.clear();
        self.hopes.clear();
        self.waiting.fill_with(Default::default);
        self.left = 0.0;
        self.least_need =
            (0.01 * state.ledger().envelope / state.arms().entrants().len() as f64) as f32;
        self.salt = self.rng.u64(..);
        self.coarse = state.forecast_arms().len() > MANY && !self.pressed;
        let (arms, prospects) = (state.forecast_arms(), state.prospects());
        for (at, &arm) in arms.iter().enumerate() {
            if let Some(&soon) = arms.get(at + LOOK_AHEAD) {
                prefetch(&state.arms()[soon]);
                prefetch(&prospects[soon as usize]);
            }
            if free(state, arm) {
                self.enter(state, arm, &prospects[arm as usize]);
            }
        }
    }

    #[inline]
    fn rough_need(&self, state: &State, arm: u32, prospect: &Prospect) -> f32 {
        prospect.need * self.steps[place(state, arm)].1
    }

    #[inline]
    fn need_key(&self, state: &State, arm: u32, prospect: &Prospect) -> f64 {
        let options = &state.setup().tuning.guided;
        let greed = if self.pressed {
            (options.greed * prospect.mean).exp()
        } else {
            1.0
        };
        // The jitter breaks ties evenly over the pool, and not by row.
        let jitter = 1.0 + 0.01 * draw(state.setup().seed ^ 1, arm);
        f64::from(self.rough_need(state, arm, prospect) * greed * jitter)
    }

    #[inline]
    fn hope_key(&self, state: &State, prospect: &Prospect) -> f64 {
        let options = &state.setup().tuning.guided;
        let hope = if self.pressed {
            options.hope_when_pressed
        } else {
            options.hope
        };
        let doubt = (prospect.spread.powi(2) + 0.25 * prospect.lift.powi(2)).sqrt();
        f64::from(prospect.mean + hope * doubt)
    }

    /// Takes in an arm that is `free`.
    #[inline]
    pub fn add(&mut self, state: &State, arm: u32) {
        self.enter(state, arm, prospect(state, arm));
    }

    #[inline(always)]
    fn enter(&mut self, state: &State, arm: u32, prospect: &Prospect) {
        let (need, at) = (prospect.need, place(state, arm));
        self.left += f64::from(need);
        if need > self.least_need {
            match self.coarse {
                true => (self.rough_needs).push(self.rough_need(state, arm, prospect), arm),
                false => self.needs.push(self.need_key(state, arm, prospect), arm),
            }
        }
        if at > 0 && need > state.setup().tuning.guided.least_promise {
            self.hopes.push(self.hope_key(state, prospect), arm);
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
        self.left -= f64::from(prospect(state, arm).need);
    }

    pub fn neediest(&mut self, state: &State) -> Option<u32> {
        while let Some((bucket, arm)) = self.rough_needs.pop() {
            (self.rough_needs.upcoming()).for_each(|soon| state.prefetch(soon));
            let need = || self.rough_need(state, arm, prospect(state, arm));
            if free(state, arm) && bucket == Buckets::of(need()) {
                return Some(arm);
            }
        }
        loop {
            let (key, arm) = self.needs.peek(|_, arm| free(state, arm))?;
            self.needs.pop();
            self.needs.upcoming().for_each(|soon| state.prefetch(soon));
            if key == self.need_key(state, arm, prospect(state, arm)) {
                return Some(arm);
            }
        }
    }

    pub fn most_hopeful(&mut self, state: &State) -> Option<u32> {
        loop {
            let (key, arm) = self.hopes.peek(|_, arm| free(state, arm))?;
            self.hopes.pop();
            if key == self.hope_key(state, prospect(state, arm)) {
                return Some(arm);
            }
        }
    }

    /// An arm drawn at random, from a rung drawn so that each gets the same spend.
    pub fn drawn(&mut self, state: &State) -> Option<u32> {
        loop {
            let odds = |at: usize| f64::from(!self.waiting[at].0.is_empty()) / self.steps[at].0;
            let mut mark = self.rng.f64() * (0..self.steps.len()).map(odds).sum::<f64>();
            let at = (0..self.steps.len()).find(|&at| {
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
