//! Jobs that this engine did not choose, such as those in a journal from another version.

use crate::engine::Engine;
use crate::error::{Result, ensure};
use crate::log::Job;

impl Engine {
    /// Issues exactly these jobs, under the next ids, whatever the schedule would have picked.
    /// Call [`Engine::set_limits`] after the last of them and before the next `ask`: it rebuilds
    /// the schedule from the facts.
    ///
    /// Each must repeat the work of a lost job, or be the next seed of its arm at its rung. An
    /// error can leave earlier jobs of the batch issued.
    pub fn adopt(&mut self, jobs: impl IntoIterator<Item = Job>) -> Result<()> {
        self.step = None;
        for job in jobs {
            let (state, id) = (&self.state, self.jobs().len());
            let (arm, seed, rung) = job.work();
            ensure!(
                (arm as usize) < state.arms.len()
                    && rung <= state.ladder.top()
                    && job.start().is_none_or(|start| start < rung),
                "job {id} does not fit the pool and the ladder"
            );
            let issued = state.arms.issued_anywhere(arm, rung, &state.log);
            ensure!(
                self.attempts.awaits(&job) || seed == issued.max(state.arms.first_of(seed)),
                "job {id} is neither a retry nor the next seed of arm {arm} at rung {rung}"
            );
            self.issue(job);
        }
        Ok(())
    }
}
