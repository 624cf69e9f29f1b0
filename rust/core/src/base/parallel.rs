//! Whole-pool passes on several threads.

use std::num::NonZero;
use std::panic::resume_unwind;
use std::sync::LazyLock;
use std::thread;

/// A thread is worth starting for this many items.
const LEAST_PART: usize = 1 << 17;
/// These passes wait on memory, and the machine's other cores are for training.
const MOST_THREADS: usize = 8;

/// Calls `work` on disjoint parts of `items`, with the index at which each starts. The threads end
/// with the call: a standing pool would not survive the forks of a data loader.
pub(crate) fn in_parts<T: Send>(items: &mut [T], work: impl Fn(usize, &mut [T]) + Sync) {
    in_parts_of(LEAST_PART, items, work);
}

/// The same for work that is worth a thread at `least` items. Returns what each part gave, in order.
pub(crate) fn in_parts_of<T: Send, R: Send>(
    least: usize,
    items: &mut [T],
    work: impl Fn(usize, &mut [T]) -> R + Sync,
) -> Vec<R> {
    let wanted = (items.len() / least).min(MOST_THREADS);
    if wanted < 2 {
        return vec![work(0, items)];
    }
    // Asking reads several files.
    static THREADS: LazyLock<usize> =
        LazyLock::new(|| thread::available_parallelism().map_or(1, NonZero::get));
    let size = items.len().div_ceil(THREADS.min(wanted));
    let (own, others) = items.split_at_mut(size);
    thread::scope(|scope| {
        let work = &work;
        let others: Vec<_> = (others.chunks_mut(size).enumerate())
            .map(|(index, part)| scope.spawn(move || work((index + 1) * size, part)))
            .collect();
        let joined = others
            .into_iter()
            .map(|other| other.join().unwrap_or_else(|panic| resume_unwind(panic)));
        std::iter::once(work(0, own)).chain(joined).collect()
    })
}

/// Calls `work` on some of these `arms` at a time, with the part of `cells` that holds theirs, and
/// the index at which that starts. A thread is worth starting for `least` arms, if they are in order.
pub(crate) fn for_arms<T: Send, R: Send>(
    least: usize,
    arms: &[u32],
    cells: &mut [T],
    work: impl Fn(&[u32], usize, &mut [T]) -> R + Sync,
) -> Vec<R> {
    if arms.len() < 2 * least || !arms.is_sorted() {
        return vec![work(arms, 0, cells)];
    }
    in_parts_of(least * cells.len() / arms.len(), cells, |first, part| {
        let [start, end] =
            [first, first + part.len()].map(|at| arms.partition_point(|&arm| (arm as usize) < at));
        work(&arms[start..end], first, part)
    })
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
