//! The smallest arm within ε of the best.
//!
//! The leader must be within ε of every arm, and each smaller arm must be shown to be more than
//! ε − slack behind the arm with the highest L. Without noise the slack is 0. With noise it is ε/2,
//! as no number of seeds places an arm that lies just on the line.

use super::{Goal, Leader, Terms};
use crate::config::setup::Setup;

#[derive(Debug, Clone)]
pub(super) struct Smallest {
    /// As a part of ε.
    slack: f64,
}

impl Smallest {
    pub fn new(setup: &Setup) -> Self {
        let slack = if setup.noisy() { 0.5 } else { 0.0 };
        Self { slack }
    }
}

impl Goal for Smallest {
    /// The smallest arm that looks good enough, and then the one with the highest L.
    fn choose(&mut self, ranked: &[Leader], terms: Terms) -> Vec<Leader> {
        let Some(&highest) = ranked.first() else {
            return Vec::new();
        };
        // Half way through the slack, so that each arm ends up plainly in or plainly out.
        let reach = terms.epsilon * (1.0 - self.slack / 2.0);
        let good = ranked
            .iter()
            .take_while(|next| highest.lower - next.lower <= reach);
        let smallest = good.fold(highest, |held, &next| {
            match terms.metrics.no_worse(held.arm, next.arm) {
                true => held,
                false => next,
            }
        });
        let mut members = vec![smallest, highest];
        members.dedup();
        members
    }

    fn guard(&self, members: &[Leader], arm: u32, terms: Terms) -> Option<Leader> {
        let (&leader, &highest) = members.first().zip(members.last())?;
        if terms.metrics.no_worse(leader.arm, arm) {
            return Some(leader);
        }
        // Rounding must not leave an arm that lies just on the line neither in nor out.
        let rounding = 8.0 * f64::EPSILON * (highest.lower.abs() + terms.epsilon);
        let lower = highest.lower - terms.epsilon * (2.0 - self.slack) + rounding;
        Some(Leader { lower, ..highest })
    }

    fn answer(&self, members: &[Leader], _needs: Vec<f64>, _terms: Terms) -> Vec<u32> {
        members.iter().take(1).map(|leader| leader.arm).collect()
    }
}
