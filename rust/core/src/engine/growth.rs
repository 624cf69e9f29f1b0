//! Arms that join a search after it has begun.

use crate::base::error::{Result, ensure};
use crate::config::setup::Setup;
use crate::engine::Engine;

impl Engine {
    /// Takes in a batch of arms. `setup` is this search's own, with the batch appended to each
    /// column. Batch b pays for its bounds with 1/(b(b+1)) of the ledger's share for later batches,
    /// so it may be chosen from the scores so far. A search that had stopped goes on.
    pub fn grow(&mut self, setup: Setup) -> Result<()> {
        let ends = [setup.capacity.len()];
        self.grow_in_batches(setup, &ends)
    }

    /// The same for several batches at once, each of which ends at one of these sizes of the pool.
    pub fn grow_in_batches(&mut self, setup: Setup, ends: &[usize]) -> Result<()> {
        setup.check()?;
        let state = &mut self.state;
        let (before, arms) = (state.arms().len(), setup.capacity.len());
        ensure!(Unsupported: setup.rounds.is_none(), "policy 'rounds' needs a fixed pool");
        ensure!(
            ends.first() > Some(&before)
                && ends.is_sorted_by(|a, b| a < b)
                && ends.last() == Some(&arms)
                && setup.fidelities == state.setup().fidelities
                && setup.signals.len() == state.setup().signals.len()
                && setup.features.len() == state.setup().features.len()
                && setup.hints.len() == state.setup().hints.len()
                && setup.metrics.len() == state.setup().metrics.len(),
            "a grown pool must have more arms, and the same rungs and columns"
        );
        let fit_kept = state.grow(setup, ends);
        (self.certificate, self.step) = (None, None);
        self.scheduler.take_growth(&self.state);
        match fit_kept {
            true => (before as u32..arms as u32)
                .filter(|&arm| !self.state.arms()[arm].failed())
                .for_each(|arm| self.scheduler.take_new(&self.state, arm)),
            false => self.refresh(),
        }
        self.review();
        Ok(())
    }
}
