//! The stop rule: when a search has its certificate, or can do no more.

use crate::engine::Engine;
use crate::envelope::Basis;

/// Why a search has stopped.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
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

impl Engine {
    /// Applies the stop rule, after anything has changed.
    pub(crate) fn review(&mut self) {
        self.state.log.tidy();
        self.elect();
        if self.refresh_is_due() {
            self.refresh();
        }
        // Results that come after the gap closed are logged, but noise in them does not reopen it:
        // the guarantee holds at any stopping time. Only a member's failure does.
        self.certificate = self
            .certificate
            .take()
            .filter(|held| {
                held.members
                    .iter()
                    .all(|&arm| !self.state.arms[arm].failed())
            })
            .or_else(|| {
                // A first fit can park the whole pool at once. It is not believed unaudited.
                self.certify()
                    .filter(|_| !(self.fitted() && self.policy.owes_audit(&self.state)))
            });
        self.stop = self.verdict().or_else(|| self.dead_end());
        if self.stop.is_none() {
            self.trace.note(&self.state, || {
                let mut arms = self.policy.contenders(&self.state)?;
                arms.extend(self.step.map(|step| step.arm));
                Some(arms)
            });
        }
    }

    fn fitted(&self) -> bool {
        self.state.bounds.basis != Basis::Given
    }

    /// What a closed gap amounts to.
    fn verdict(&self) -> Option<StopReason> {
        let refuted = !self.fitted() && !self.state.audit.violations.is_empty();
        self.certificate.as_ref().map(|_| match refuted {
            true => StopReason::EnvelopeRefuted,
            false => StopReason::Certified,
        })
    }

    /// The policy only says when to look. A certificate rests on a scan of fresh bounds.
    fn certify(&mut self) -> Option<Certificate> {
        // A fitted envelope could still be changed by any job that is out.
        if self.fitted() && self.state.log.count_out() > 0
            || !self.policy.looks_settled(&self.state)
        {
            return None;
        }
        if self.state.stale {
            self.refresh();
            if !self.policy.looks_settled(&self.state) {
                return None;
            }
        }
        let (best, gap) = (self.state.leader?.arm, self.state.gap());
        if gap > self.state.setup.epsilon {
            // The policy let go of an arm whose guard has since fallen.
            self.refresh();
            return None;
        }
        let members = self.state.standings.members.iter().map(|member| member.arm);
        Some(Certificate {
            best,
            members: members.collect(),
            answer: self.state.answer(),
            gap,
        })
    }

    /// Why no more can be done, if that is so.
    fn dead_end(&mut self) -> Option<StopReason> {
        let arms = &self.state.arms;
        if arms.failed + arms.excluded == arms.len() {
            return Some(match arms.excluded {
                0 => StopReason::AllFailed,
                _ => StopReason::Infeasible,
            });
        }
        if self.state.log.count_out() > 0 || self.next_job().is_some() {
            return None;
        }
        self.refresh();
        if self.next_job().is_some() {
            return None;
        }
        while self.next_stage() {
            if self.next_job().is_some() {
                return None;
            }
        }
        self.certificate = self.certify();
        let arms = &self.state.arms;
        let unpaid = self.attempts.next(|job| !arms[job.arm].failed()).is_some();
        let halted = match unpaid {
            true => Some(StopReason::Budget),
            false => self.policy.halted(),
        };
        self.verdict().or(match halted {
            Some(StopReason::Budget) => halted,
            _ if self.floored() => Some(StopReason::Floor),
            _ => halted.or(Some(StopReason::MaxSeeds)),
        })
    }

    /// With nothing left to do among the arms of a shortlist, notes their certificate if they have
    /// earned one, and lets more in. Returns whether it did.
    fn next_stage(&mut self) -> bool {
        let state = &self.state;
        let Some(arms) = state.shortlist.arms() else {
            return false;
        };
        let sound = self.fitted() || state.audit.violations.is_empty();
        let closed = sound && state.gap_among(arms.iter().copied()) <= state.setup.epsilon;
        if let Some(leader) = state.leader.filter(|_| closed) {
            self.state.shortlist.certified = Some((arms.len(), leader));
        } else if self.policy.halted().is_some() {
            return false;
        }
        self.state.shortlist.widen();
        self.policy.take_limits(&self.state);
        true
    }

    /// Whether a finished arm would hold the gap open even if the radii were much smaller.
    fn floored(&self) -> bool {
        let state = &self.state;
        let holds = |arm: u32| {
            let ceiling = state.finish(arm).map(|t| state.bounds.ceiling(arm, &t));
            let excess = ceiling.map(|ceiling| ceiling - state.bar(arm) + state.setup.epsilon);
            !state.arms[arm].failed()
                && !state.leads(arm)
                && excess > Some(state.setup.epsilon / 2.0)
        };
        state.setup.target.is_some() && (0..state.arms.len() as u32).any(holds)
    }
}
