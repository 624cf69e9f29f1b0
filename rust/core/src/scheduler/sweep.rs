//! The order in which arms get their first job.

use std::ops::Range;
use std::sync::Arc;

use super::budget::sweeps_all;
use super::earlier_sweeps;
use crate::certify::state::State;

/// An opening never gets further than this, so the rest of a large pool is not shuffled.
const SHUFFLED: usize = 1 << 16;

/// Visits blocks of neighbouring arms in random order. The blocks keep memory access sequential,
/// and the shuffle keeps a sorted pool from showing only one end of itself early on. With a
/// prior, the blocks are of places in its ranking, and are not shuffled.
#[derive(Debug, Clone)]
pub(super) struct Sweep {
    order: Arc<[u32]>,
    starts: Vec<u32>,
    block: u32,
    arms: u32,
    begun: usize,
    current: Range<u32>,
}

impl Sweep {
    /// One that only `opens` a search is left long before its end.
    pub fn new(state: &State, rng: &mut fastrand::Rng, opens: bool) -> Self {
        let (setup, entrants) = (state.setup(), state.arms().entrants());
        let mut order = state.shortlist().order.clone();
        // Where only some arms will run, neighbours in a grid would be a poor sample.
        let partial = opens || !sweeps_all(state);
        if order.is_empty() && (entrants.len() < state.arms().len() || partial) {
            let mut arms: Vec<u32> = entrants.collect();
            let shuffled = if opens {
                arms.len().min(SHUFFLED)
            } else {
                arms.len()
            };
            for at in 0..shuffled {
                let other = rng.usize(at..arms.len());
                arms.swap(at, other);
            }
            earlier_sweeps::order(state, &mut arms);
            order = arms.into();
        }
        let arms = state.shortlist().stage.unwrap_or(if order.is_empty() {
            state.arms().len()
        } else {
            order.len()
        });
        let block = arms.div_ceil(setup.tuning.best_first.blocks).max(1);
        let mut starts: Vec<u32> = (0..arms as u32).step_by(block).collect();
        if order.is_empty() {
            rng.shuffle(&mut starts);
        }
        Self {
            order,
            starts,
            block: block as u32,
            arms: arms as u32,
            begun: 0,
            current: 0..0,
        }
    }

    /// The next arm of the block in hand.
    #[inline]
    pub fn within_block(&mut self) -> Option<u32> {
        let place = self.current.next()?;
        Some(self.order.get(place as usize).copied().unwrap_or(place))
    }

    /// Up to `most` arms of the block in hand, for as long as they are `wanted`.
    pub fn take(&mut self, most: usize, mut wanted: impl FnMut(u32) -> bool) -> Range<u32> {
        let start = self.current.start;
        self.current.start += self
            .current
            .clone()
            .take(if self.order.is_empty() { most } else { 0 })
            .take_while(|&arm| wanted(arm))
            .count() as u32;
        start..self.current.start
    }

    /// Takes the next block in hand, if one is left.
    pub fn begin_block(&mut self) -> bool {
        let Some(&start) = self.starts.get(self.begun) else {
            return false;
        };
        self.begun += 1;
        self.current = start..(start + self.block).min(self.arms);
        true
    }

    /// One that has no arms.
    pub fn empty() -> Self {
        Self {
            order: Arc::new([]),
            starts: Vec::new(),
            block: 1,
            arms: 0,
            begun: 0,
            current: 0..0,
        }
    }

    pub fn over(&self) -> bool {
        self.begun == self.starts.len() && self.current.is_empty()
    }

    pub fn restart(&mut self) {
        self.begun = 0;
        self.current = 0..0;
    }
}
