//! What an envelope may look at when it is fitted.

use std::collections::BTreeMap;

use crate::config::curve::{Curve, Stop};
use crate::config::ladder::Ladder;
use crate::goal::{Standings, Terms};
use crate::stats::noise::Noise;
use crate::store::arms::Arms;
use crate::store::capacity::Capacity;
use crate::store::log::Log;

/// A finished arm that ended above its earlier bound by more than noise explains.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Violation {
    /// The row in the pool.
    pub arm: u32,
    /// The rung at which it was under-rated.
    pub rung: u8,
    /// The best that it seemed able to reach from there.
    pub bound: f64,
    /// Its mean at the top rung.
    pub score: f64,
}

pub(crate) struct Evidence<'a> {
    pub arms: &'a Arms,
    pub log: &'a Log,
    pub ladder: &'a Ladder,
    pub noise: &'a Noise,
    /// The finished arms that beat an earlier bound.
    pub violations: &'a BTreeMap<u32, Violation>,
    pub standings: &'a Standings,
    pub terms: Terms<'a>,
}

impl Evidence<'_> {
    /// The score above which an arm would change the answer.
    pub fn bar(&self, arm: u32) -> f64 {
        let guard = self.standings.guard(arm, self.terms);
        guard.map_or(f64::NEG_INFINITY, |guard| guard.lower + self.terms.epsilon)
    }

    pub fn curve(&self, arm: u32, capacity: &Capacity) -> Curve {
        let mut stops: Vec<Stop> = (self.arms.tallies(arm, self.log))
            .map(|tally| Stop {
                rung: tally.rung,
                score: tally.mean,
                noise: self.noise.of(&tally) / f64::from(tally.n).sqrt(),
            })
            .collect();
        stops.dedup_by_key(|stop| stop.rung);
        stops.reverse();
        Curve {
            capacity: capacity.values(arm),
            stops,
            beat_bound: self.violations.contains_key(&arm),
        }
    }
}
