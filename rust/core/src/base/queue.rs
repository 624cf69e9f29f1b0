//! A priority queue of arms that stays in cache however many it holds.
//!
//! Most arms are pushed once and never popped. Those below a cut go to an unsorted list, at the
//! price of one sequential write. When the front runs dry, the cut drops and one slice is sorted.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

/// A list no longer than this is sorted whole.
const SMALL: usize = 4096;
/// A longer one gives up about one entry in this many.
const SLICES: usize = 32;
const SAMPLE: usize = 512;
/// Recent pushes join the slice once there are about this many: only the slice can be looked ahead in.
const MERGE_AT: usize = 128;
/// The counts of so many buckets still fit the cache.
const BUCKET_BITS: u32 = 14;
const GROUP: usize = 32;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
#[repr(C, packed(4))]
struct Entry {
    key: u64,
    arm: Reverse<u32>,
}

impl Entry {
    /// The order of entries as one integer, which compares without a branch.
    #[inline]
    fn order(&self) -> u128 {
        let Reverse(arm) = self.arm;
        u128::from(self.key) << 32 | u128::from(!arm)
    }
}

/// Maps a float to an integer of the same order.
#[inline]
fn encode(value: f64) -> u64 {
    let bits = value.to_bits();
    bits ^ (((bits as i64 >> 63) as u64) | 1 << 63)
}

#[inline]
fn decode(key: u64) -> f64 {
    f64::from_bits(key ^ (((!key as i64 >> 63) as u64) | 1 << 63))
}

/// Dealing a long list into buckets by key first leaves little to compare.
fn sort(entries: &mut [Entry]) {
    if entries.len() <= SMALL {
        return entries.sort_unstable_by_key(Entry::order);
    }
    let widen = |(low, high): (u64, u64), entry: &Entry| (low.min(entry.key), high.max(entry.key));
    let (low, high) = entries.iter().fold((u64::MAX, 0), widen);
    let shift = (u64::BITS - (high - low).leading_zeros()).saturating_sub(BUCKET_BITS);
    let bucket = |entry: &Entry| ((entry.key - low) >> shift) as usize;
    let mut next = vec![0; 1 << BUCKET_BITS];
    entries.iter().for_each(|entry| next[bucket(entry)] += 1);
    let mut start = 0;
    for place in &mut next {
        start += std::mem::replace(place, start);
    }
    let undealt = entries.to_vec();
    for entry in undealt {
        entries[next[bucket(&entry)]] = entry;
        next[bucket(&entry)] += 1;
    }
    let mut start = 0;
    for end in next {
        entries[start..end].sort_unstable_by_key(Entry::order);
        start = end;
    }
}

#[derive(Debug, Clone)]
pub(crate) struct Queue {
    /// The current slice, rising.
    sorted: Vec<Entry>,
    /// Pushed at or above the cut since the slice was taken.
    recent: BinaryHeap<Entry>,
    below: Vec<Entry>,
    cut: u64,
}

impl Queue {
    pub fn with_capacity(capacity: usize) -> Self {
        Self {
            sorted: Vec::new(),
            recent: BinaryHeap::new(),
            below: Vec::with_capacity(capacity),
            cut: u64::MAX,
        }
    }

    pub fn clear(&mut self) {
        self.sorted.clear();
        self.recent.clear();
        self.below.clear();
        self.cut = u64::MAX;
    }

    #[inline]
    pub fn push(&mut self, value: f64, arm: u32) {
        let key = encode(value);
        let entry = Entry {
            key,
            arm: Reverse(arm),
        };
        if key < self.cut {
            self.below.push(entry);
        } else {
            self.recent.push(entry);
        }
    }

    /// The highest entry that is still `current`. Those above it are dropped.
    #[inline(always)]
    pub fn peek(&mut self, current: impl Fn(f64, u32) -> bool) -> Option<(f64, u32)> {
        loop {
            if self.sorted.is_empty() && self.recent.is_empty() {
                self.lower_cut();
            }
            if self.recent.len() > MERGE_AT + self.sorted.len() / 256 {
                self.merge_recent();
            }
            let entry = *self.sorted.last().max(self.recent.peek())?;
            let (value, Reverse(arm)) = (decode(entry.key), entry.arm);
            if current(value, arm) {
                return Some((value, arm));
            }
            self.pop();
        }
    }

    /// Drops the entry that `peek` gave.
    #[inline]
    pub fn pop(&mut self) {
        if self.sorted.last() > self.recent.peek() {
            self.sorted.pop();
        } else {
            self.recent.pop();
        }
    }

    /// After a pop: now and then, a group of the arms likely to come up soon, to fetch into cache.
    #[inline]
    pub fn upcoming(&self) -> impl Iterator<Item = u32> + '_ {
        let length = self.sorted.len();
        let soon = match length % GROUP {
            0 => length.saturating_sub(2 * GROUP)..length.saturating_sub(GROUP),
            _ => 0..0,
        };
        self.sorted[soon].iter().map(|&Entry { arm, .. }| arm.0)
    }

    fn merge_recent(&mut self) {
        let mut recent = std::mem::take(&mut self.recent).into_vec();
        recent.sort_unstable_by_key(Entry::order);
        let mut end = self.sorted.len();
        self.sorted.extend_from_slice(&recent);
        // From the back, each entry shifts the stretch above it into place.
        for (lower, entry) in recent.iter().enumerate().rev() {
            let at = self.sorted[..end].partition_point(|other| other.order() < entry.order());
            self.sorted.copy_within(at..end, at + lower + 1);
            self.sorted[at + lower] = *entry;
            end = at;
        }
    }

    fn lower_cut(&mut self) {
        let length = self.below.len();
        if length <= SMALL {
            self.sorted.append(&mut self.below);
        } else {
            let mut sample: [u64; SAMPLE] =
                std::array::from_fn(|i| self.below[i * (length / SAMPLE)].key);
            let cut = *sample.select_nth_unstable(SAMPLE - SAMPLE / SLICES).1;
            let mut at = 0;
            while let Some(skip) = self.below[at..].iter().position(|e| e.key >= cut) {
                at += skip;
                self.sorted.push(self.below.swap_remove(at));
            }
        }
        sort(&mut self.sorted);
        self.cut = self.sorted.first().map_or(u64::MAX, |entry| entry.key);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_pops_in_the_order_of_a_plain_heap() {
        let mut rng = fastrand::Rng::with_seed(7);
        let mut queue = Queue::with_capacity(0);
        let mut plain = BinaryHeap::new();
        for arm in 0..60_000 {
            if arm < 20_000 || rng.u8(..3) == 0 {
                let value = rng.i32(-3000..3000);
                queue.push(f64::from(value) / 8.0, arm);
                plain.push((value, Reverse(arm)));
            } else {
                let expected = plain.pop().map(|(v, a)| (f64::from(v) / 8.0, a.0));
                assert_eq!(queue.peek(|_, _| true), expected);
                queue.pop();
            }
        }
    }

    #[test]
    fn a_long_list_is_sorted_as_by_comparisons_alone() {
        let mut rng = fastrand::Rng::with_seed(8);
        for highest in [0, 100, 1 << 40, u64::MAX] {
            let entry = |arm| Entry {
                key: rng.u64(..=highest),
                arm: Reverse(arm),
            };
            let mut entries: Vec<Entry> = (0..3 * SMALL as u32).map(entry).collect();
            let mut expected = entries.clone();
            expected.sort_unstable();
            sort(&mut entries);
            assert_eq!(entries, expected);
        }
    }

    #[test]
    fn keys_keep_the_order_of_floats() {
        let values = [f64::NEG_INFINITY, -2.5, -1e-300, 0.0, 3.0, f64::INFINITY];
        assert!(values.map(encode).is_sorted());
        assert_eq!(values.map(|v| decode(encode(v))), values);
    }
}
