//! What an envelope may look at when it is fitted.

use std::collections::BTreeMap;

use crate::base::listed::Listed;
use crate::config::curve::{Curve, Stop};
use crate::config::fitted::LARGE_POOL;
use crate::config::ladder::Ladder;
use crate::config::setup::Setup;
use crate::goal::{Standings, Terms};
use crate::stats::noise::Noise;
use crate::store::arms::Arms;
use crate::store::features::present;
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
    pub setup: &'a Setup,
    pub arms: &'a Arms,
    pub log: &'a Log,
    pub ladder: &'a Ladder,
    pub noise: &'a Noise,
    /// The finished arms that beat an earlier bound.
    pub violations: &'a BTreeMap<u32, Violation>,
    pub standings: &'a Standings,
    pub terms: Terms<'a>,
    /// The arms of a shortlist's stage, unless it is the last.
    pub stage: Option<&'a [u32]>,
    /// How many arms are to have a score before a forecast is first fitted.
    pub openers: usize,
    /// Whether a good answer comes before a certificate.
    pub low_budget: bool,
}

impl<'a> Evidence<'a> {
    /// Whether the pool is. A space's sample has room for the points that join it.
    pub fn large(&self) -> bool {
        let arms = self.field().len() - self.arms.excluded.min(self.field().len());
        arms > LARGE_POOL * (1 + usize::from(self.setup.sampled))
    }

    /// The arms that are in the race for now.
    #[inline]
    pub fn field(&self) -> Listed<'a> {
        self.stage
            .map_or(self.arms.entrants(), |arms| Listed::new(Some(arms), 0))
    }

    pub fn curve(&self, arm: u32) -> Curve {
        let (setup, at) = (self.setup, arm as usize);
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
            capacity: setup
                .capacity_columns()
                .iter()
                .map(|column| column[at])
                .collect(),
            features: setup
                .features
                .iter()
                .map(|f| Some(present(f.values.at(at))))
                .collect(),
            stops,
            beat_bound: self.violations.contains_key(&arm),
        }
    }
}
