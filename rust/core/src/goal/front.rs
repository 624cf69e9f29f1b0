//! The ε-Pareto set: each arm has a member that is no worse on any metric, and at most ε behind it.

use super::{Goal, Leader, Terms};

#[derive(Debug)]
pub(super) struct Front;

impl Goal for Front {
    fn choose(&self, ranked: &[Leader], terms: Terms) -> Vec<Leader> {
        let mut members: Vec<Leader> = Vec::new();
        for &next in ranked {
            if self.guard(&members, next.arm, terms).is_none() {
                members.push(next);
            }
        }
        members
    }

    fn guard(&self, members: &[Leader], arm: u32, terms: Terms) -> Option<Leader> {
        let no_worse = |member: &&Leader| terms.gauges.no_worse(member.arm, arm);
        members.iter().find(no_worse).copied()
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
