//! The order in which arms get their first job.

use std::ops::Range;

/// The pool is cut into about this many blocks.
const BLOCKS: usize = 1024;

/// Visits blocks of neighbouring arms in random order. The blocks keep memory access sequential,
/// and the shuffle keeps a sorted pool from showing only one end of itself early on.
#[derive(Debug, Clone)]
pub(super) struct Sweep {
    starts: Vec<u32>,
    block: u32,
    arms: u32,
    begun: usize,
    current: Range<u32>,
}

impl Sweep {
    pub fn new(arms: usize, rng: &mut fastrand::Rng) -> Self {
        let block = arms.div_ceil(BLOCKS);
        let mut starts: Vec<u32> = (0..arms as u32).step_by(block).collect();
        rng.shuffle(&mut starts);
        Self {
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
        self.current.next()
    }

    /// Up to `most` arms of the block in hand, for as long as they are `wanted`.
    pub fn take(&mut self, most: usize, wanted: impl Fn(u32) -> bool) -> Range<u32> {
        let start = self.current.start;
        self.current.start += self
            .current
            .clone()
            .take(most)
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

    pub fn over(&self) -> bool {
        self.begun == self.starts.len() && self.current.is_empty()
    }

    pub fn restart(&mut self) {
        self.begun = 0;
        self.current = 0..0;
    }
}
