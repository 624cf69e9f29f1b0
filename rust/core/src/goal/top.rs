//! The k best: no other arm is more than ε better than any member.
//!
//! If the members are not the true top k, the best arm outside them is one of those k. So U pays
//! for k arms.

use super::{Goal, Leader, Terms};

#[derive(Debug, Clone)]
pub(super) struct Top(pub usize);

impl Goal for Top {
    fn choose(&mut self, ranked: &[Leader], _terms: Terms) -> Vec<Leader> {
        ranked.iter().take(self.0).copied().collect()
    }

    fn guard(&self, members: &[Leader], _arm: u32, _terms: Terms) -> Option<Leader> {
        members.get(self.0 - 1).copied()
    }

    fn covered(&self, arms: usize) -> usize {
        self.0.min(arms)
    }

    fn uniform(&self) -> bool {
        true
    }
}
