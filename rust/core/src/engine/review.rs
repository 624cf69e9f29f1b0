//! After each change: whether to look for a certificate, and whether anything is left to do.

use crate::certify::stop::{Certificate, StopReason};
use crate::engine::Engine;

impl Engine {
    /// Applies the stop rule, after anything has changed.
    pub(crate) fn review(&mut self) {
        self.state.tidy();
        self.elect();
        match self.refresh_is_due() {
            true => self.refresh(),
            false => self.scheduler.update(&self.state),
        }
        // Results that come after the gap closed are logged, but noise in them does not reopen it:
        // the guarantee holds at any stopping time. Only a member's failure does.
        self.certificate = self
            .certificate
            .take()
            .filter(|held| {
                held.members
                    .iter()
                    .all(|&arm| !self.state.arms()[arm].failed())
            })
            .or_else(|| {
                // A first fit can park the whole pool at once. It is not believed unaudited.
                self.certify().filter(|_| {
                    self.adopted || !self.state.learns() || !self.scheduler.owes_audit(&self.state)
                })
            });
        self.stop = self.verdict().or_else(|| self.dead_end());
        if !self.setup().direction_stated && self.trend.falls(self.stop.is_some()) {
            self.stop = Some(StopReason::Direction);
        }
        if self.stop.is_none() {
            super::trace::note(&mut self.trace, &self.state);
        }
    }

    /// What a closed gap amounts to.
    fn verdict(&self) -> Option<StopReason> {
        self.certificate
            .as_ref()
            .map(|_| match self.state.refuted() {
                true => StopReason::EnvelopeRefuted,
                false if self.most_failed() => StopReason::MostFailed,
                false => StopReason::Certified,
            })
    }

    /// Most of the arms that were tried, leaving aside those that failed by their own settings. The
    /// others may hide a better arm.
    pub(super) fn most_failed(&self) -> bool {
        let arms = self.state.arms();
        2 * arms.failed > arms.len() - arms.excluded - self.untried() + self.unfit
    }

    /// The scheduler only says when to look. A certificate rests on a scan of fresh bounds.
    fn certify(&mut self) -> Option<Certificate> {
        // A fitted envelope could still be changed by any job that is out.
        if self.state.learns() && self.state.log().count_out() > 0
            || !self.scheduler.looks_settled(&self.state)
        {
            return None;
        }
        if self.state.stale() {
            self.refresh();
            if !self.scheduler.looks_settled(&self.state) {
                return None;
            }
        }
        self.state.leader()?;
        let certificate = self.state.certificate();
        if certificate.is_none() {
            // The scheduler let go of an arm whose guard has since fallen.
            self.refresh();
        }
        certificate
    }

    /// Why no more can be done, if that is so.
    fn dead_end(&mut self) -> Option<StopReason> {
        let arms = self.state.arms();
        if arms.failed + arms.excluded + arms.left_out == arms.len() {
            return Some(match arms.excluded {
                0 => StopReason::AllFailed,
                _ => StopReason::Infeasible,
            });
        }
        if self.state.log().count_out() > 0 || self.next_job().is_some() {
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
        // Looking for a certificate may make the scheduler plan again, and forget this.
        let halted = self.scheduler.halted();
        self.certificate = self.certify();
        let arms = self.state.arms();
        let unpaid =
            self.attempts.next(|job| !arms[job.arm].failed()).is_some() || self.step.is_some();
        let halted = match unpaid {
            true => Some(StopReason::Budget),
            false => halted,
        };
        self.verdict().or(match halted {
            Some(StopReason::Budget) => halted,
            _ if self.state.floored() => Some(StopReason::Floor),
            _ => halted.or(Some(StopReason::MaxSeeds)),
        })
    }

    /// With nothing left to do among the arms of a shortlist, notes their certificate if they have
    /// earned one, and lets more in. Returns whether it did.
    fn next_stage(&mut self) -> bool {
        let widened = self.state.end_stage(self.scheduler.halted().is_some());
        if widened {
            self.scheduler.take_limits(&self.state);
            if !self.state.parking_lasts() {
                self.refresh();
            }
        }
        widened
    }
}
