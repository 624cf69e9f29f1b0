//! The ε-Pareto set: each arm has a member that is no worse on any metric, and at most ε behind it.

use super::{Goal, Leader, Terms};

const BLOCK: usize = 16;

/// The members along one metric. Every arm of the pool is looked up in it.
#[derive(Debug, Clone)]
struct Axis {
    /// Their positions, rising.
    positions: Vec<f64>,
    /// The last of each whole block of those.
    ends: Vec<f64>,
    /// For each 64 members, and each n, a bit for those among the lowest n.
    lowest: Vec<Vec<u64>>,
}

impl Axis {
    fn new(members: &[Leader], column: &[f64]) -> Self {
        let position = |at: usize| column[members[at].arm as usize];
        let mut order: Vec<usize> = (0..members.len()).collect();
        order.sort_unstable_by(|&a, &b| position(a).total_cmp(&position(b)));
        let lowest = |word: usize| {
            let mut bits = vec![0];
            for (n, &at) in order.iter().enumerate() {
                bits.push(bits[n] | u64::from(at / 64 == word) << (at % 64));
            }
            bits
        };
        let positions: Vec<f64> = order.iter().copied().map(position).collect();
        Self {
            lowest: (0..members.len().div_ceil(64)).map(lowest).collect(),
            ends: positions
                .chunks_exact(BLOCK)
                .map(|block| block[BLOCK - 1])
                .collect(),
            positions,
        }
    }

    /// How many members are no higher than `own`. Counting is quicker here than bisecting.
    #[inline]
    fn count(&self, own: f64) -> usize {
        let within = |values: &[f64]| values.iter().filter(|&&other| other <= own).count();
        let start = BLOCK * within(&self.ends);
        start + within(&self.positions[start..self.positions.len().min(start + BLOCK)])
    }
}

#[derive(Debug, Clone, Default)]
pub(super) struct Front {
    axes: Vec<Axis>,
}

impl Goal for Front {
    fn choose(&mut self, ranked: &[Leader], terms: Terms) -> Vec<Leader> {
        let mut members: Vec<Leader> = Vec::new();
        for &next in ranked {
            if !members
                .iter()
                .any(|member| terms.gauges.no_worse(member.arm, next.arm))
            {
                members.push(next);
            }
        }
        let columns = terms.gauges.positions().iter();
        self.axes = columns.map(|column| Axis::new(&members, column)).collect();
        members
    }

    fn guard(&self, members: &[Leader], arm: u32, terms: Terms) -> Option<Leader> {
        let at = (0..members.len().div_ceil(64)).find_map(|word| {
            let sides = self.axes.iter().zip(terms.gauges.positions());
            let bits = sides.fold(u64::MAX, |bits, (axis, column)| {
                bits & axis.lowest[word][axis.count(column[arm as usize])]
            });
            (bits != 0).then(|| 64 * word + bits.trailing_zeros() as usize)
        })?;
        Some(members[at])
    }

    /// A member is needless if a later one could guard it, and all that it guards.
    fn answer(&self, members: &[Leader], mut needs: Vec<f64>, terms: Terms) -> Vec<u32> {
        let mut kept = Vec::new();
        for (at, member) in members.iter().enumerate() {
            let heir = (at + 1..members.len()).find(|&later| {
                terms.gauges.no_worse(members[later].arm, member.arm)
                    && needs[at] - members[later].lower <= terms.epsilon
            });
            match heir {
                Some(later) => needs[later] = needs[later].max(needs[at]),
                None => kept.push(member.arm),
            }
        }
        kept
    }
}
