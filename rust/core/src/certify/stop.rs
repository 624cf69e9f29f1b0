//! The stop rule: when a search has its certificate, and why else it may end.

use super::state::State;
use crate::config::setup::{Basis, EnvelopeSetup};

/// Why a search has stopped.
#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum StopReason {
    /// The gap is at most ε.
    Certified,
    /// The gap is at most ε, but the data refute the given envelope that it rests on.
    EnvelopeRefuted,
    /// No job that would narrow the gap fits the budget.
    Budget,
    /// The arms that hold the gap open have run all the seeds allowed.
    MaxSeeds,
    /// The bias that is left at the top rung keeps the gap above ε.
    Floor,
    /// The schedule of rounds has ended, or has dropped arms that are not within ε.
    Schedule,
    /// No direction was stated, and training makes the scores worse.
    Direction,
    /// The gap is at most ε, but most of the arms that were tried have failed.
    MostFailed,
    /// Every arm has failed.
    AllFailed,
    /// Every arm that has not failed is above some limit.
    Infeasible,
}

/// The answer at the moment that the gap closed.
#[derive(Debug, Clone)]
pub(crate) struct Certificate {
    pub best: u32,
    /// The members that it rests on, and those among them that are the answer.
    pub members: Vec<u32>,
    pub answer: Vec<u32>,
    pub gap: f64,
}

impl State {
    /// Whether data change the envelope. One that they do not change, they can refute.
    pub fn learns(&self) -> bool {
        self.setup.basis() != Basis::Given
    }

    /// Whether a certificate is a theorem.
    pub fn proves(&self) -> bool {
        let stated = matches!(
            self.setup.envelope,
            EnvelopeSetup::PowerLaw { guessed: false, .. }
        );
        stated && self.bounds.noise.known()
    }

    /// Whether every arm has a U that the last fit stands by. A forecast may have passed over some.
    pub fn covers_all(&self) -> bool {
        self.predictions().is_empty() || self.forecast().odds.is_finite()
    }

    /// Whether the gap can be finite. A bound needs a score of every arm for that.
    pub fn has_gap(&self) -> bool {
        self.covers_all() && (self.arms.started == self.arms.len() || !self.parking_lasts())
    }

    /// Whether a parked arm stays so until the next refresh. A forecast may change with any score.
    pub fn parking_lasts(&self) -> bool {
        self.predictions().is_empty()
    }

    /// The certificate, if the bounds are fresh and no arm may be more than ε above its guard.
    /// Scans the pool.
    pub fn certificate(&self) -> Option<Certificate> {
        let (best, gap) = (self.leader()?.arm, self.gap());
        (!self.stale && self.covers_all() && gap <= self.setup.epsilon).then(|| Certificate {
            best,
            members: self.standings.members().iter().map(|m| m.arm).collect(),
            answer: self.answer(),
            gap,
        })
    }

    /// Whether the data contradict an envelope that they cannot change.
    pub fn refuted(&self) -> bool {
        !self.learns() && !self.audit.violations.is_empty()
    }

    /// Notes the certificate of a shortlist's stage, if it has earned one, and lets more arms in,
    /// unless the stage was `halted` short of that. Returns whether it did.
    pub fn end_stage(&mut self, halted: bool) -> bool {
        let Some(arms) = self.shortlist.arms() else {
            return false;
        };
        let closed = self.covers_all()
            && !self.refuted()
            && self.gap_among(arms.iter().copied()) <= self.setup.epsilon;
        if let Some(leader) = self.leader().filter(|_| closed) {
            self.shortlist.certified = Some((arms.len(), leader));
        } else if halted {
            return false;
        }
        self.shortlist.widen();
        true
    }

    /// Whether a finished arm would hold the gap open even if the radii were much smaller.
    pub fn floored(&self) -> bool {
        let holds = |arm: u32| {
            let ceiling = self.finish(arm).map(|t| self.bounds().ceiling(arm, &t));
            let excess = ceiling.map(|ceiling| ceiling - self.bar(arm) + self.setup().epsilon);
            !self.arms()[arm].failed()
                && !self.leads(arm)
                && excess > Some(self.setup().epsilon / 2.0)
        };
        self.setup().target.is_some() && (0..self.arms().len() as u32).any(holds)
    }
}
