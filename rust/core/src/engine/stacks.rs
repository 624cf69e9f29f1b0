//! Jobs that go out beside one that the scheduler chose, to train in a stack with it.

use std::ops::Range;

use crate::base::error::Result;
use crate::engine::Engine;
use crate::scheduler::{self, Stack};

impl Engine {
    /// The arms that are worth training beside job `lead`. `None` without a forecast to rank them by:
    /// [`Engine::ask`] then gives jobs in bulk. Calling this changes no decision.
    pub fn companions(&self, lead: u32, stack: Stack) -> Result<Option<Vec<u32>>> {
        self.check_ids(&[lead])?;
        let (state, lead) = (&self.state, &self.jobs()[lead as usize]);
        Ok((!state.predictions().is_empty()).then(|| scheduler::companions(state, lead, stack)))
    }

    /// Issues the same work as job `lead` for those of these arms that can do it within the budget.
    pub fn join(&mut self, lead: u32, arms: &[u32]) -> Result<Range<u32>> {
        self.check_ids(&[lead])?;
        self.check_arms(arms)?;
        let (first, lead) = (self.jobs().len() as u32, self.jobs()[lead as usize]);
        let step = self.step.take();
        let joining = if self.stop.is_none() { arms } else { &[] };
        for &arm in joining {
            self.step = self.scheduler.take_along(&self.state, &lead, arm);
            if self.step.is_some() {
                self.issue(self.state.job(arm, 0, lead.rung));
            }
        }
        self.step = step.filter(|step| !arms.contains(&step.arm));
        self.scheduler.update(&self.state);
        Ok(first..self.jobs().len() as u32)
    }
}
