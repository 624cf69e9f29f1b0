//! A priority queue of arms for when only the size of a rank matters. Arms whose ranks are about equal
//! leave in the order that they came, so a pass over the pool stays one in memory.

use std::collections::VecDeque;

/// A bucket is the leading bits of a positive float: two for each doubling.
const SHIFT: u32 = 22;
const GROUP: usize = 32;

#[derive(Debug, Clone, Default)]
pub(crate) struct Buckets(Vec<VecDeque<u32>>);

impl Buckets {
    #[inline]
    pub fn of(rank: f32) -> usize {
        (rank.to_bits() >> SHIFT) as usize
    }

    pub fn clear(&mut self) {
        self.0.clear();
    }

    #[inline]
    pub fn push(&mut self, rank: f32, arm: u32) {
        let bucket = Self::of(rank);
        if bucket >= self.0.len() {
            self.0.resize_with(bucket + 1, VecDeque::new);
        }
        self.0[bucket].push_back(arm);
    }

    /// The first arm of the highest bucket, and that bucket.
    #[inline]
    pub fn pop(&mut self) -> Option<(usize, u32)> {
        loop {
            match self.0.last_mut()?.pop_front() {
                Some(arm) => return Some((self.0.len() - 1, arm)),
                None => self.0.pop(),
            };
        }
    }

    /// After a pop: now and then, a group of the arms likely to come up soon, to fetch into cache.
    #[inline]
    pub fn upcoming(&self) -> impl Iterator<Item = u32> + '_ {
        let due = self.0.last().filter(|arms| arms.len() % GROUP == 0);
        due.into_iter()
            .flat_map(|arms| arms.iter().skip(GROUP).take(GROUP).copied())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn higher_ranks_leave_first_and_close_ones_in_order() {
        let mut buckets = Buckets::default();
        for (rank, arm) in [(1e-9, 0), (1.1, 1), (40.0, 2), (1.2, 3), (1.0, 4), (1.6, 5)] {
            buckets.push(rank, arm);
        }
        let arms = std::iter::from_fn(|| Some(buckets.pop()?.1));
        assert_eq!(arms.collect::<Vec<_>>(), [2, 5, 1, 3, 4, 0]);
    }
}
