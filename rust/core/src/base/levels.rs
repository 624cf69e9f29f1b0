//! Capacity as a rank, which has no unit and no outliers.

use std::hint::select_unpredictable;
use std::sync::Arc;

use crate::base::parallel::in_parts;
use crate::base::prefetch::prefetch;

const LEVELS: usize = 256;
const SAMPLE: usize = 8192;

/// Each arm's mid-rank by capacity, to one part in 256. Equal capacities share a level.
#[derive(Debug, Clone)]
pub(crate) struct Levels {
    of_arm: Arc<[u8]>,
    edges: [f64; LEVELS],
    ranks: [f64; LEVELS],
}

impl Levels {
    pub fn new(capacity: &[f64]) -> Self {
        // Edges and ranks come from a sample: sorting a million capacities would outlast the search.
        let mut rng = fastrand::Rng::with_seed(0);
        let mut sample = match capacity.len() {
            ..=SAMPLE => capacity.to_vec(),
            arms => (0..SAMPLE).map(|_| capacity[rng.usize(..arms)]).collect(),
        };
        sample.sort_unstable_by(f64::total_cmp);
        let edges: [f64; LEVELS] = std::array::from_fn(|i| sample[i * sample.len() / LEVELS]);
        let mut of_arm = vec![0; capacity.len()];
        in_parts(&mut of_arm, |first, part| {
            for (level, &capacity) in part.iter_mut().zip(&capacity[first..]) {
                *level = level_of(&edges, capacity);
            }
        });
        let mut counts = [0usize; LEVELS];
        for &capacity in &sample {
            counts[level_of(&edges, capacity) as usize] += 1;
        }
        let mut below = 0;
        let ranks = counts.map(|count| {
            below += count;
            (below as f64 - count as f64 / 2.0) / sample.len() as f64
        });
        Self {
            of_arm: of_arm.into(),
            edges,
            ranks,
        }
    }

    /// The share of the pool with less capacity, counting half of its equals.
    #[inline]
    pub fn rank(&self, arm: u32) -> f64 {
        self.ranks[self.of_arm[arm as usize] as usize]
    }

    /// The rank that an arm of this capacity would have.
    pub fn rank_at(&self, capacity: f64) -> f64 {
        self.ranks[level_of(&self.edges, capacity) as usize]
    }

    #[inline]
    pub fn prefetch(&self, arm: u32) {
        prefetch(&self.of_arm[arm as usize]);
    }
}

/// The last edge at or below `capacity`, by a search without branches.
#[inline]
fn level_of(edges: &[f64; LEVELS], capacity: f64) -> u8 {
    [128, 64, 32, 16, 8, 4, 2, 1]
        .iter()
        .fold(0, |level: u8, step| {
            select_unpredictable(
                edges[(level | step) as usize] <= capacity,
                level | step,
                level,
            )
        })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ties_share_their_mid_rank() {
        let levels = Levels::new(&[5.0, 1e9, 5.0, -1.0]);
        assert_eq!(
            [0, 1, 2, 3].map(|a| levels.rank(a)),
            [0.5, 0.875, 0.5, 0.125]
        );
    }
}
