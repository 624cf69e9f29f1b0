//! The ε-Pareto set: each arm has a member that is no worse on any metric, and at most ε behind it.

use std::sync::Arc;

use super::axis::{Axis, Bits, GROUP};
use super::{Goal, Leader, Terms};

#[derive(Debug, Clone, Default)]
pub(super) struct Front {
    /// The members that the axes were made for. A member's position never moves.
    arms: Vec<u32>,
    axes: Vec<Axis>,
}

impl Front {
    fn of(members: &[Leader], terms: Terms) -> Self {
        let arms: Vec<u32> = members.iter().map(|member| member.arm).collect();
        let axis = |column: &Arc<[f64]>| {
            let positions = arms.iter().map(|&arm| column[arm as usize]);
            Axis::new(&positions.collect::<Vec<_>>())
        };
        let axes = terms.metrics.positions().iter().map(axis).collect();
        Self { arms, axes }
    }

    /// The place of the first member that is no worse than this arm on any metric.
    #[inline]
    fn first(&self, arm: u32, terms: Terms) -> Option<usize> {
        (0..self.arms.len().div_ceil(GROUP)).find_map(|group| {
            let mut bits: Bits = [u64::MAX; _];
            for (axis, column) in self.axes.iter().zip(terms.metrics.positions()) {
                let lower = axis.no_higher(group, column[arm as usize]);
                bits = std::array::from_fn(|word| bits[word] & lower[word]);
            }
            let first = |later, word: &u64| word.trailing_zeros() + later * u32::from(*word == 0);
            let at = bits.iter().rfold(0, first) as usize;
            (at < GROUP).then_some(GROUP * group + at)
        })
    }
}

impl Goal for Front {
    fn choose(&mut self, ranked: &[Leader], terms: Terms) -> Vec<Leader> {
        let mut members: Vec<Leader> = Vec::new();
        // Each full group of members is looked up at once, and only the rest one by one.
        let mut groups: Vec<Self> = Vec::new();
        for &next in ranked {
            let mut rest = members[GROUP * groups.len()..].iter();
            if groups.iter().all(|g| g.first(next.arm, terms).is_none())
                && !rest.any(|member| terms.metrics.no_worse(member.arm, next.arm))
            {
                members.push(next);
                if members.len().is_multiple_of(GROUP) {
                    groups.push(Self::of(&members[members.len() - GROUP..], terms));
                }
            }
        }
        if !members.iter().map(|member| &member.arm).eq(&self.arms) {
            *self = Self::of(&members, terms);
        }
        members
    }

    fn guard(&self, members: &[Leader], arm: u32, terms: Terms) -> Option<Leader> {
        Some(members[self.first(arm, terms)?])
    }

    /// A member is needless if a later one could guard it, and all that it guards.
    fn answer(&self, members: &[Leader], mut needs: Vec<f64>, terms: Terms) -> Vec<u32> {
        let mut kept = Vec::new();
        for (at, member) in members.iter().enumerate() {
            let heir = (at + 1..members.len())
                .take_while(|&later| needs[at] - members[later].lower <= terms.epsilon)
                .find(|&later| terms.metrics.no_worse(members[later].arm, member.arm));
            match heir {
                Some(later) => needs[later] = needs[later].max(needs[at]),
                None => kept.push(member.arm),
            }
        }
        kept
    }
}
