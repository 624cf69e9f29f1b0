//! Work for idle workers while a fitted envelope waits for its first fit.
//!
//! No arm has a bound yet, so the best third at each rung go on, as in asynchronous halving. The
//! fit would serve most of those anyway.

use super::{Purpose, Step, step};
use crate::base::queue::Queue;
use crate::certify::state::State;

#[derive(Debug, Clone)]
struct Rung {
    by_score: Queue,
    arrived: usize,
    promoted: usize,
}

#[derive(Debug, Clone)]
pub(super) struct Halving {
    rungs: Vec<Rung>,
}

impl Halving {
    pub fn new(state: &State) -> Self {
        let empty = Rung {
            by_score: Queue::with_capacity(0),
            arrived: 0,
            promoted: 0,
        };
        Self {
            rungs: vec![empty; state.ladder().len() - 1],
        }
    }

    /// Takes in an arm's new score.
    #[inline(always)]
    pub fn note(&mut self, state: &State, arm: u32) {
        let record = &state.arms()[arm];
        if record.upper == f64::INFINITY
            && let Some(rung) = record.rung().and_then(|k| self.rungs.get_mut(k as usize))
        {
            rung.by_score.push(record.score, arm);
            rung.arrived += 1;
        }
    }

    /// The next rung for the best arm at the highest rung that has not sent on its share.
    pub fn next(&mut self, state: &State) -> Option<Step> {
        self.rungs
            .iter_mut()
            .enumerate()
            .rev()
            .find_map(|(k, rung)| {
                if (rung.promoted + 1) * state.setup().tuning.best_first.halving > rung.arrived {
                    return None;
                }
                let (_, arm) = rung.by_score.peek(|_, arm| {
                    state.arms()[arm].idle() && state.arms()[arm].rung() == Some(k as u8)
                })?;
                rung.by_score.pop();
                rung.promoted += 1;
                Some(step::climb(state, arm, Purpose::Narrow))
            })
    }
}
