//! What is asked of a search. A goal picks its members from the arms that have an L, and names the
//! guard of every other arm: the L that it must not be able to beat by more than ε.

mod axis;
mod front;
pub(crate) mod sample;
pub(crate) mod shortlist;
mod smallest;
mod standings;
mod top;

use std::fmt::Debug;

use dyn_clone::DynClone;

pub(crate) use standings::Standings;

use crate::config::setup::{Question, Setup};
use crate::store::metrics::Metrics;

/// An arm and its L.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) struct Leader {
    pub arm: u32,
    pub lower: f64,
}

/// What a goal may look at.
#[derive(Clone, Copy)]
pub(crate) struct Terms<'a> {
    pub metrics: &'a Metrics,
    pub epsilon: f64,
}

impl<'a> Terms<'a> {
    #[inline]
    pub fn new(metrics: &'a Metrics, &Setup { epsilon, .. }: &Setup) -> Self {
        Self { metrics, epsilon }
    }
}

trait Goal: Debug + DynClone + Send + Sync {
    /// The members, out of arms that are `ranked` by falling L. The first member is the leader,
    /// and is the guard of the others.
    fn choose(&mut self, ranked: &[Leader], terms: Terms) -> Vec<Leader>;

    /// The guard of an arm that is no member. `members` are those last chosen.
    fn guard(&self, members: &[Leader], arm: u32, terms: Terms) -> Option<Leader>;

    /// How many arms' U's a right answer may rest on.
    fn covered(&self, arms: usize) -> usize {
        arms
    }

    /// Whether one guard, the weakest member, stands for all members against all other arms.
    fn uniform(&self) -> bool {
        false
    }

    /// The members to report. `needs` has the highest U that each one answers for.
    fn answer(&self, members: &[Leader], _needs: Vec<f64>, _terms: Terms) -> Vec<u32> {
        members.iter().map(|member| member.arm).collect()
    }
}

dyn_clone::clone_trait_object!(Goal);

/// `None` for the one best arm, which [`Standings`] serves by a faster path.
fn build(setup: &Setup) -> Option<Box<dyn Goal>> {
    Some(match setup.question {
        Question::Top(1) => return None,
        Question::Top(k) => Box::new(top::Top(k)),
        Question::Front => Box::new(front::Front::default()),
        Question::Smallest => Box::new(smallest::Smallest::new(setup)),
    })
}

/// How many of these arms' U's a right answer may rest on.
pub(crate) fn covered(setup: &Setup, arms: usize) -> usize {
    build(setup).map_or(1, |goal| goal.covered(arms))
}
