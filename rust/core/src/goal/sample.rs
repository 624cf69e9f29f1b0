//! `within_top`: a uniform sample stands for the pool, so the cost does not grow with it.
//!
//! The answer may be beaten by m = ⌊share·N⌋ arms. It is enough that it is within ε of one of the
//! m + 1 best, and n draws without replacement miss them all with chance
//!
//! ```text
//! ∏ (1 − (m + 1)/(N − i))  over i < n,   which is below exp(−share·n).
//! ```

/// The fewest draws from these `arms` that miss their top `share` with at most this `chance`.
fn draws(arms: usize, share: f64, chance: f64) -> usize {
    let top = (share * arms as f64).floor() + 1.0;
    let mut missed = 1.0;
    let enough = (0..arms).position(|drawn| {
        missed *= 1.0 - top / (arms - drawn) as f64;
        missed <= chance
    });
    enough.map_or(arms, |last| last + 1)
}

/// Such a sample of `arms`, in no order.
pub(crate) fn sample(mut arms: Vec<u32>, share: f64, chance: f64, seed: u64) -> Vec<u32> {
    let count = draws(arms.len(), share, chance);
    let mut rng = fastrand::Rng::with_seed(seed);
    for at in 0..count {
        let other = rng.usize(at..arms.len());
        arms.swap(at, other);
    }
    arms.truncate(count);
    arms
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_sample_does_not_grow_with_the_pool() {
        // ln(100)/0.001 is 4,605.2.
        assert!((4590..=4606).contains(&draws(10_000_000, 0.001, 0.01)));
        assert_eq!(draws(100, 0.001, 0.001), 100);
    }

    #[test]
    fn samples_miss_the_top_about_as_often_as_allowed() {
        let misses = |seed: &u64| {
            sample((0..1000).collect(), 0.02, 0.1, *seed)
                .iter()
                .all(|&a| a > 20)
        };
        assert!((330..440).contains(&(0..4000).filter(misses).count()));
    }
}
