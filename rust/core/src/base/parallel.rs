//! Whole-pool passes on several threads.

use std::num::NonZero;
use std::thread;

/// A thread is worth starting for this many items.
const LEAST_PART: usize = 1 << 17;
const MOST_THREADS: usize = 8;

/// Calls `work` on disjoint parts of `items`, with the index at which each starts. The threads end
/// with the call: a standing pool would not survive the forks of a data loader.
pub(crate) fn in_parts<T: Send>(items: &mut [T], work: impl Fn(usize, &mut [T]) + Sync) {
    in_parts_of(LEAST_PART, items, work);
}

/// The same for work that is worth a thread at `least` items.
pub(crate) fn in_parts_of<T: Send>(
    least: usize,
    items: &mut [T],
    work: impl Fn(usize, &mut [T]) + Sync,
) {
    let wanted = (items.len() / least).min(MOST_THREADS);
    if wanted < 2 {
        return work(0, items);
    }
    let threads = thread::available_parallelism().map_or(1, NonZero::get);
    let size = items.len().div_ceil(threads.min(wanted));
    let (own, others) = items.split_at_mut(size);
    thread::scope(|scope| {
        for (index, part) in others.chunks_mut(size).enumerate() {
            let work = &work;
            scope.spawn(move || work((index + 1) * size, part));
        }
        work(0, own);
    });
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_item_is_seen_once_with_its_index() {
        let mut items = vec![0; 3 * LEAST_PART + 1];
        in_parts(&mut items, |first, part| {
            (first..).zip(part).for_each(|(index, item)| *item += index);
        });
        assert!(items.iter().copied().eq(0..items.len()));
    }
}
