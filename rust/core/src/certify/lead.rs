//! Who leads, and how far each other arm may still be ahead.

use crate::certify::bounds::Bounds;
use crate::certify::state::State;
use crate::goal::{Leader, Terms};
use crate::store::arms::Arms;
use crate::store::log::Log;

fn lower(arm: u32, arms: &Arms, log: &Log, bounds: &Bounds) -> f64 {
    match arms[arm].failed() {
        true => f64::NEG_INFINITY,
        false => bounds.lower(arm, arms.tallies(arm, log)),
    }
}

impl State {
    #[inline]
    pub fn terms(&self) -> Terms<'_> {
        Terms::new(&self.metrics, &self.setup)
    }

    pub fn lower(&self, arm: u32) -> f64 {
        lower(arm, &self.arms, &self.log, &self.bounds)
    }

    /// Brings the members and the leader up to date. Returns the arms that lost a place.
    pub fn elect(&mut self) -> Vec<u32> {
        let key = |arm| match self.metrics.eligible(arm) {
            true => lower(arm, &self.arms, &self.log, &self.bounds),
            false => f64::NEG_INFINITY,
        };
        let terms = Terms::new(&self.metrics, &self.setup);
        // A change of σ moves L with no new score, and so with no new entry.
        self.standings
            .elect(key, |arm| self.arms[arm].failed(), self.stale, terms)
    }

    #[inline]
    pub fn leads(&self, arm: u32) -> bool {
        self.leader().is_some_and(|leader| leader.arm == arm)
    }

    /// The member that this arm is held against.
    #[inline]
    pub fn guard(&self, arm: u32) -> Option<Leader> {
        self.standings.guard(arm, self.terms())
    }

    /// L(guard) + ε, or −∞ without a guard.
    #[inline]
    pub fn bar(&self, arm: u32) -> f64 {
        self.guard(arm)
            .map_or(f64::NEG_INFINITY, |guard| guard.lower)
            + self.setup.epsilon
    }

    /// The leader that this arm has a paired test against.
    #[inline]
    fn paired_with(&self, arm: u32) -> Option<u32> {
        let leader = self.pairs.as_ref().and(self.leader())?.arm;
        let finished = self.arms[arm].rung() == Some(self.ladder.top());
        // Later batches have other seeds, and no share for this.
        let first_pool = self.bounds.batch(arm.max(leader)) == 0;
        (finished && first_pool && self.setup.target.is_none()).then_some(leader)
    }

    /// Brings the paired test of an arm against the leader up to date.
    #[inline]
    pub fn pair(&mut self, arm: u32) {
        if let (Some(leader), Some(pairs)) = (self.paired_with(arm), &mut self.pairs) {
            let sigma = self.bounds.noise.at(self.ladder.top());
            pairs.update(arm, leader, sigma, self.setup.epsilon);
        }
    }

    /// Whether that test has seeds to take in.
    #[inline]
    pub fn pair_is_due(&self, arm: u32) -> bool {
        let tested = self.paired_with(arm).zip(self.pairs.as_ref());
        tested.is_some_and(|(leader, pairs)| {
            pairs.lags(arm, leader, self.bounds.noise.at(self.ladder.top()))
        })
    }

    /// Whether that test has shown the arm to be within ε of the leader.
    #[inline(always)]
    pub fn cleared(&self, arm: u32) -> bool {
        let tested = self.pairs.as_ref().zip(self.leader());
        tested
            .is_some_and(|(pairs, leader)| pairs.settled(arm, leader.arm, self.bounds.pair_level()))
    }

    /// How far an arm may be above its guard.
    #[inline(always)]
    pub fn excess(&self, arm: u32) -> f64 {
        let record = &self.arms[arm];
        match self.guard(arm) {
            _ if record.failed() => f64::NEG_INFINITY,
            None => f64::INFINITY,
            Some(guard) if self.cleared(arm) => {
                (record.upper - guard.lower).min(self.setup.epsilon)
            }
            Some(guard) => record.upper - guard.lower,
        }
    }

    #[inline]
    pub fn parks(&self, arm: u32) -> bool {
        self.excess(arm) <= self.setup.epsilon
    }

    /// The highest excess among the other arms, floored at 0. Scans the pool.
    pub fn gap(&self) -> f64 {
        let Some(leader) = self.leader() else {
            return f64::INFINITY;
        };
        if !self.standings.one_guard() || self.pairs.is_some() {
            return self.gap_among(self.arms.entrants());
        }
        let mut highest = f64::NEG_INFINITY;
        for arm in self.arms.entrants() {
            let record = &self.arms[arm];
            if record.upper > highest && arm != leader.arm {
                highest = record.upper;
            }
        }
        (highest - leader.lower).max(0.0)
    }

    pub fn gap_among(&self, arms: impl Iterator<Item = u32>) -> f64 {
        let others = arms.filter(|&arm| !self.leads(arm));
        others.map(|arm| self.excess(arm)).fold(0.0, f64::max)
    }

    /// The goal's answer as it stands. It may scan the pool.
    pub fn answer(&self) -> Vec<u32> {
        let uppers = self.arms.iter().map(|(arm, record)| (arm, record.upper));
        self.standings.answer(uppers, self.terms())
    }
}
