//! A front's members along one metric. Every arm of the pool is looked up in it, several times.

/// A bit for each of a group of members.
pub(super) type Bits = [u64; WORDS];

const WORDS: usize = 4;
pub(super) const GROUP: usize = 64 * WORDS;
/// Enough that few buckets hold two members, which takes a search.
const BUCKETS_PER_MEMBER: usize = 8;

#[derive(Debug, Clone)]
pub(super) struct Axis {
    /// The members' positions, rising, and then ∞.
    positions: Vec<f64>,
    buckets: Buckets,
    /// For each bucket, how many members lie in those below.
    starts: Vec<u32>,
    /// For each group, and each n, its members among the lowest n.
    lowest: Vec<Vec<Bits>>,
}

/// Equal slices of a range, and one for each side of it.
#[derive(Debug, Clone, Copy)]
struct Buckets {
    origin: f64,
    scale: f64,
    last: u32,
}

impl Buckets {
    /// It never falls as `position` rises, which is all that a right count needs.
    #[inline]
    fn of(&self, position: f64) -> usize {
        (((position - self.origin) * self.scale + 1.0) as u32).min(self.last) as usize
    }
}

impl Axis {
    /// `unsorted` has each member's position.
    pub fn new(unsorted: &[f64]) -> Self {
        let mut order: Vec<usize> = (0..unsorted.len()).collect();
        order.sort_unstable_by(|&a, &b| unsorted[a].total_cmp(&unsorted[b]));
        let mut positions: Vec<f64> = order.iter().map(|&at| unsorted[at]).collect();
        let lowest = |group: usize| {
            let mut rows = vec![[0; WORDS]; order.len() + 1];
            for (n, &at) in order.iter().enumerate() {
                rows[n + 1] = rows[n];
                rows[n + 1][at / 64 % WORDS] |= u64::from(at / GROUP == group) << (at % 64);
            }
            rows
        };
        let count = BUCKETS_PER_MEMBER * positions.len();
        let [low, high] = [positions.first(), positions.last()].map(|end| end.map_or(0.0, |&p| p));
        let scale = Some(count as f64 / (high - low)).filter(|scale| scale.is_normal());
        let buckets = Buckets {
            origin: low,
            scale: scale.unwrap_or(1.0),
            last: count as u32 + 2,
        };
        let mut starts = Vec::with_capacity(count + 4);
        for (below, &position) in (0..).zip(&positions) {
            starts.resize(buckets.of(position) + 1, below);
        }
        starts.resize(count + 4, positions.len() as u32);
        positions.push(f64::INFINITY);
        Self {
            lowest: (0..order.len().div_ceil(GROUP)).map(lowest).collect(),
            positions,
            buckets,
            starts,
        }
    }

    /// The members of a group that are no higher than `own`.
    #[inline]
    pub fn no_higher(&self, group: usize, own: f64) -> &Bits {
        let bucket = self.buckets.of(own);
        let [start, end] = [bucket, bucket + 1].map(|at| self.starts[at] as usize);
        let within = match end - start {
            0 | 1 => usize::from(self.positions[start] <= own) & (end - start),
            _ => self.positions[start..end].partition_point(|&other| other <= own),
        };
        &self.lowest[group][start + within]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_marks_the_members_that_a_plain_comparison_does() {
        let mut rng = fastrand::Rng::with_seed(3);
        let draws: [fn(f64) -> f64; 5] = [
            |u| u,
            |u| (5.0 * u).floor(),
            |u| (600.0 * u - 300.0).exp(),
            |u| (2.0 * u - 1.0) * f64::MAX,
            |_| -7.0,
        ];
        for (draw, members) in draws.iter().flat_map(|d| [1, 2, 70, 600].map(|n| (d, n))) {
            let positions: Vec<f64> = (0..members).map(|_| draw(rng.f64())).collect();
            let axis = Axis::new(&positions);
            let others = (0..50).map(|_| draw(rng.f64()));
            let ends = [f64::NEG_INFINITY, f64::MAX];
            for own in others.chain(ends).chain(positions.iter().copied()) {
                for (at, &position) in positions.iter().enumerate() {
                    let bit = axis.no_higher(at / GROUP, own)[at / 64 % WORDS] >> (at % 64) & 1;
                    assert_eq!(bit == 1, position <= own);
                }
            }
        }
    }
}
