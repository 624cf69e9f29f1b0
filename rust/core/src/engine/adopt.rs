//! Jobs that this engine did not choose, those in a journal from another version, and runs that
//! were made before the search.

use std::ops::Range;

use crate::base::error::{Result, ensure};
use crate::engine::Engine;
use crate::store::log::Job;

impl Engine {
    /// Issues exactly these jobs, under the next ids, whatever the schedule would have picked.
    /// Call [`Engine::set_limits`] after the last of them and before the next `ask`: it rebuilds
    /// the schedule from the facts.
    ///
    /// Each must repeat the work of a lost job, or be the next seed of its arm at its rung. An
    /// error can leave earlier jobs of the batch issued.
    pub fn adopt(&mut self, jobs: impl IntoIterator<Item = Job>) -> Result<()> {
        // Whoever chose them was not yet sure, so their scores must count.
        (self.step, self.certificate, self.adopted) = (None, None, true);
        for job in jobs {
            let (state, id) = (&self.state, self.jobs().len());
            let (arm, seed, rung) = job.work();
            ensure!(
                (arm as usize) < state.arms().len()
                    && rung <= state.ladder().top()
                    && job.start().is_none_or(|start| start < rung),
                "job {id} does not fit the pool and the ladder"
            );
            self.state.admit(arm);
            let state = &self.state;
            let issued = state.arms().issued_anywhere(arm, rung, state.log());
            ensure!(
                self.attempts.awaits(&job) || seed == issued.max(state.arms().first_of(seed)),
                "job {id} is neither a retry nor the next seed of arm {arm} at rung {rung}"
            );
            self.issue(job);
        }
        Ok(())
    }

    /// Issues the job that finishes each of these arms, unless it has one, has failed or is busy.
    /// Returns their ids. It is as if they were adopted, and the schedule then rebuilt.
    pub fn finish(&mut self, arms: &[u32]) -> Result<Range<u32>> {
        self.check_arms(arms)?;
        let (state, first) = (&self.state, self.jobs().len() as u32);
        ensure!(Unsupported: state.setup().rounds.is_none(), "policy 'rounds' takes no baseline");
        let top = state.ladder().top();
        let open = |(at, &arm): (usize, &u32)| {
            let record = &state.arms()[arm];
            let waits = record.left_out() || !record.failed() && !record.busy();
            (waits && record.rung() != Some(top) && !arms[..at].contains(&arm))
                .then(|| state.job(arm, 0, top))
        };
        let jobs: Vec<Job> = arms.iter().enumerate().filter_map(open).collect();
        if !jobs.is_empty() {
            ensure!(
                state.affords(jobs.iter().map(|job| state.price(job)).sum()),
                "what is left of the budget cannot train the baseline in full"
            );
            self.adopt(jobs)?;
            self.plan_afresh();
        }
        Ok(first..self.jobs().len() as u32)
    }

    /// Takes in scores that exist already, as jobs that were issued and told at once. Each is an
    /// (arm, seed, rung, score), sorted by seed, arm and rung.
    ///
    /// What cannot count is passed over: a rung that the seed has reached, a seed whose lower ones
    /// have not got that far, and any arm that has failed or has jobs out.
    pub fn observe(&mut self, points: &[(u32, u32, u8, f64)]) -> Result<()> {
        let state = &self.state;
        ensure!(
            Unsupported: state.setup().rounds.is_none() && state.metrics().count_measured() == 0,
            "observe cannot serve policy 'rounds', or metrics that jobs must measure"
        );
        ensure!(
            points
                .iter()
                .all(|p| (p.0 as usize) < state.arms().len() && p.2 <= state.ladder().top()),
            "the curves do not fit the pool and the ladder"
        );
        let stops: Vec<u8> = state.ladder().path(0).collect();
        self.step = None;
        for run in points.chunk_by(|a, b| (a.0, a.1) == (b.0, b.1)) {
            for (at, &(arm, seed, rung, score)) in run.iter().enumerate() {
                if seed == 0 {
                    self.state.admit(arm);
                }
                let state = &self.state;
                let record = &state.arms()[arm];
                let news = match seed {
                    0 => record.rung() < Some(rung),
                    _ => {
                        state.setup().noisy()
                            && seed < state.max_seeds()
                            && seed == state.arms().issued_anywhere(arm, rung, state.log())
                    }
                };
                // A fit learns from one stop to the next, so rungs between them would only blur it.
                let wanted = stops.contains(&rung) || at + 1 == run.len();
                if news && wanted && !record.failed() && !record.busy() {
                    let id = self.jobs().len() as u32;
                    self.issue(state.job(arm, seed, rung));
                    self.take(id, score, None);
                    self.certificate = None;
                }
            }
        }
        self.elect();
        self.plan_afresh();
        Ok(())
    }
}
