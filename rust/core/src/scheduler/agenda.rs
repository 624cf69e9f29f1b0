//! The unfinished arms, ranked by their forecasts in three ways: by how much of the risk a step would
//! buy, by how well they may end, and not at all.

use crate::base::draw::draw;
use crate::base::queue::Queue;
use crate::certify::state::State;
use crate::envelope::Prospect;

/// Arms that are kept for random draws, at each rung.
const KEPT: usize = 256;
/// With more arms than this, ranks are rounded, so that arms go out in their order in memory.
const MANY: usize = 1 << 15;

#[derive(Debug, Clone)]
pub(super) struct Agenda {
    needs: Queue,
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
fn prospect(state: &State, arm: u32) -> Prospect {
    state.prospects()[arm as usize]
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
        self.hopes.clear();
        self.waiting.fill_with(Default::default);
        self.left = 0.0;
        self.least_need =
            (0.01 * state.ledger().envelope / state.arms().entrants().len() as f64) as f32;
        self.salt = self.rng.u64(..);
        self.coarse = state.forecast_arms().len() > MANY && !self.pressed;
        for &arm in state
            .forecast_arms()
            .iter()
            .filter(|&&arm| free(state, arm))
        {
            self.add(state, arm);
        }
    }

    #[inline]
    fn need_key(&self, state: &State, arm: u32) -> f64 {
        let (prospect, options) = (prospect(state, arm), &state.setup().tuning.guided);
        if self.coarse {
            let key = prospect.need * self.steps[place(state, arm)].1;
            return f32::from_bits(key.to_bits() & !0x3F_FFFF).into();
        }
        let greed = if self.pressed {
            (options.greed * prospect.mean).exp()
        } else {
            1.0
        };
        // The jitter breaks ties evenly over the pool, and not by row.
        let jitter = 1.0 + 0.01 * draw(state.setup().seed ^ 1, arm);
        f64::from(prospect.need * self.steps[place(state, arm)].1 * greed * jitter)
    }

    #[inline]
    fn hope_key(&self, state: &State, arm: u32) -> f64 {
        let (prospect, options) = (prospect(state, arm), &state.setup().tuning.guided);
        let hope = if self.pressed {
            options.hope_when_pressed
        } else {
            options.hope
        };
        f64::from(prospect.mean + hope * prospect.spread.hypot(0.5 * prospect.lift))
    }

    /// Takes in an arm that is `free`.
    #[inline]
    pub fn add(&mut self, state: &State, arm: u32) {
        let (need, at) = (prospect(state, arm).need, place(state, arm));
        self.left += f64::from(need);
        if need > self.least_need {
            self.needs.push(self.need_key(state, arm), arm);
        }
        if at > 0 && need > state.setup().tuning.guided.least_promise {
            self.hopes.push(self.hope_key(state, arm), arm);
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
        loop {
            let (key, arm) = self.needs.peek(|_, arm| free(state, arm))?;
            self.needs.pop();
            self.needs.upcoming().for_each(|soon| state.prefetch(soon));
            if key == self.need_key(state, arm) {
                return Some(arm);
            }
        }
    }

    pub fn most_hopeful(&mut self, state: &State) -> Option<u32> {
        loop {
            let (key, arm) = self.hopes.peek(|_, arm| free(state, arm))?;
            self.hopes.pop();
            if key == self.hope_key(state, arm) {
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
