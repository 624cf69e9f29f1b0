//! What comes back from jobs: scores, costs and failures. A batch applies whole or not at all.

use std::collections::HashMap;

use crate::base::error::{Result, ensure, ensure_positive};
use crate::config::setup::{Metric, Source};
use crate::engine::Engine;
use crate::scheduler::Purpose;
use crate::store::log::Fate;
use crate::store::metrics::Finding;

/// Whether some id may be there twice. The ids of one batch lie close together, so a bit each tells.
fn may_repeat(ids: &[u32]) -> bool {
    if ids.is_sorted_by(|a, b| a < b) {
        return false;
    }
    let (low, high) = ids.iter().fold((u32::MAX, 0), |(low, high), &id| {
        (low.min(id), high.max(id))
    });
    let words = (high - low) as usize / 64 + 1;
    if words > 8 * ids.len() {
        return true;
    }
    let mut seen = vec![0u64; words];
    ids.iter().any(|&id| {
        let (word, bit) = (&mut seen[(id - low) as usize / 64], 1 << ((id - low) % 64));
        std::mem::replace(word, *word | bit) & bit != 0
    })
}

impl Engine {
    /// Takes in the scores of jobs, and what each cost if that was measured.
    ///
    /// A score that is not finite fails its arm. Telling a job again with the same score does
    /// nothing, and with another score is an error. Of several attempts at the same work, the
    /// first to be told counts.
    pub fn tell(&mut self, ids: &[u32], scores: &[f64], costs: Option<&[f64]>) -> Result<()> {
        self.tell_measured(ids, scores, costs, &[])
    }

    /// The same, with a column of `readings` for each measured metric of the set-up. Those of jobs
    /// at the first rung count, and must be finite where the score is.
    pub fn tell_measured(
        &mut self,
        ids: &[u32],
        scores: &[f64],
        costs: Option<&[f64]>,
        readings: &[Vec<f64>],
    ) -> Result<()> {
        self.check_tell(ids, scores, costs)?;
        self.check_readings(ids, scores, readings)?;
        let (mut at, mut climbed) = (0, std::mem::take(&mut self.climbed));
        while at < ids.len() {
            if readings.is_empty() {
                let rest = (&ids[at..], &scores[at..], costs.map(|costs| &costs[at..]));
                self.state
                    .record_climbs(rest, &mut climbed, |job, before, score| {
                        let admitted = !self.attempts.knows(job);
                        if admitted {
                            self.trend.note(before.score, score);
                        }
                        admitted
                    });
                // What is left of a step was planned without these results.
                self.step = self.step.filter(|step| !climbed.contains(&step.arm));
                self.scheduler.take_back_all(&self.state, &climbed);
                at += climbed.len();
            }
            if at < ids.len() {
                let counts = self.take(ids[at], scores[at], costs.map(|costs| costs[at]));
                if counts && !readings.is_empty() {
                    self.read(ids[at], readings.iter().map(|column| column[at]).collect());
                }
                at += 1;
            }
        }
        self.climbed = climbed;
        if costs.is_some() {
            self.state.reprice();
        }
        self.review();
        Ok(())
    }

    /// Gives up on jobs. With `retry` their work goes out again under new ids; without, their arms
    /// fail. A lost job stays charged to the budget, as its training may well have been paid for.
    pub fn fail(&mut self, ids: &[u32], retry: bool) -> Result<()> {
        self.check_ids(ids)?;
        for &id in ids {
            let job = self.jobs()[id as usize];
            match (job.fate, retry) {
                (Fate::Out, true) => {
                    self.state.settle(id, Fate::Lost);
                    self.attempts.lose(&job);
                }
                (Fate::Out, false) => self.count(id, Fate::Failed),
                (Fate::Lost, false) if !self.attempts.counted(&job) => self.count(id, Fate::Failed),
                (Fate::Scored, false) => self.fail_arm(job.arm),
                _ => {}
            }
        }
        self.review();
        Ok(())
    }

    /// Fails the arms of these jobs, as their settings cannot be trained. They hide no better arm.
    pub fn reject(&mut self, ids: &[u32]) -> Result<()> {
        self.check_ids(ids)?;
        let mut arms: Vec<u32> = ids.iter().map(|&id| self.jobs()[id as usize].arm).collect();
        arms.retain(|&arm| !self.state.arms()[arm].failed());
        arms.sort_unstable();
        arms.dedup();
        self.unfit += arms.len();
        self.fail(ids, false)
    }

    /// Says that these jobs ended before they trained, so that they cost nothing unless they score.
    pub fn refund(&mut self, ids: &[u32]) -> Result<()> {
        self.check_ids(ids)?;
        ids.iter().for_each(|&id| self.state.refund(id));
        self.review();
        Ok(())
    }

    /// Says that these jobs have gone wrong, though they stay out. No points like theirs are proposed.
    pub fn suspect(&mut self, ids: &[u32]) -> Result<()> {
        self.check_ids(ids)?;
        self.state.suspect(ids);
        self.step = self.step.filter(|step| step.purpose != Purpose::Improve);
        self.review();
        Ok(())
    }

    fn read(&mut self, id: u32, values: Vec<f64>) {
        let (job, state) = (self.state.log().jobs[id as usize], &mut self.state);
        if job.rung > 0 || state.arms()[job.arm].failed() {
            return;
        }
        match state.read(job.arm, job.seed, values) {
            Finding::Nothing => {}
            Finding::Eligible => self.scheduler.note_finished(state, job.arm),
            Finding::Excluded => self.scheduler.drop_failed(state, job.arm),
        }
    }

    /// Returns whether the job counts, and had not before.
    #[inline]
    pub(super) fn take(&mut self, id: u32, score: f64, cost: Option<f64>) -> bool {
        let state = &mut self.state;
        let job = &state.log().jobs[id as usize];
        if !matches!(job.fate, Fate::Out | Fate::Lost) {
            return false;
        }

        let late = job.fate == Fate::Lost && self.attempts.counted(job);
        state.note_score(id, score, cost);
        match score.is_finite() {
            _ if late => state.settle(id, Fate::Late),
            true => self.count(id, Fate::Scored),
            false => self.count(id, Fate::Diverged),
        }
        !late
    }

    /// Makes job `id` the attempt at its work that counts.
    #[inline(always)]
    fn count(&mut self, id: u32, fate: Fate) {
        let state = &mut self.state;
        let job = state.log().jobs[id as usize];
        if let Some(overtaken) = self.attempts.count(&job).filter(|&other| other != id) {
            state.settle(overtaken, Fate::Lost);
        }
        state.settle(id, fate);

        if fate != Fate::Scored {
            self.unfit += usize::from(fate == Fate::Diverged && !state.arms()[job.arm].failed());
            return self.fail_arm(job.arm);
        }
        let before = state.arms()[job.arm];
        state.record(id);
        if before.rung().is_some_and(|rung| rung < job.rung) {
            self.trend.note(before.score, state.arms()[job.arm].score);
        }
        if job.rung == state.ladder().top() {
            self.scheduler.note_finished(state, job.arm);
        }
        if state.arms()[job.arm].idle() {
            // What is left of a step was planned without these results.
            self.step = self.step.filter(|step| step.arm != job.arm);
            self.scheduler.take_back(state, job.arm);
        }
    }

    fn fail_arm(&mut self, arm: u32) {
        self.state.fail(arm);
        self.scheduler.drop_failed(&self.state, arm);
    }

    pub(super) fn check_ids(&self, ids: &[u32]) -> Result<()> {
        let highest = ids.iter().copied().max();
        if let Some(id) = highest {
            ensure!(
                NotFound: (id as usize) < self.jobs().len(),
                "job {id} was not issued by this search"
            );
        }
        Ok(())
    }

    fn check_readings(&self, ids: &[u32], scores: &[f64], readings: &[Vec<f64>]) -> Result<()> {
        let wanted = self.state.metrics().count_measured();
        ensure!(
            readings.len() == wanted && readings.iter().all(|column| column.len() == ids.len()),
            "each job needs a reading of each of the {wanted} measured metrics"
        );
        let measured = |metric: &&Metric| matches!(metric.source, Source::Measured { .. });
        for (Metric { name, .. }, column) in
            self.setup().metrics.iter().filter(measured).zip(readings)
        {
            for ((&id, score), value) in ids.iter().zip(scores).zip(column) {
                ensure!(
                    value.is_finite() || !score.is_finite() || self.jobs()[id as usize].rung > 0,
                    "job {id} has no finite metric '{name}'. The pool has no such column, so each \
                     job at the first rung must measure it"
                );
            }
        }
        Ok(())
    }

    fn check_tell(&self, ids: &[u32], scores: &[f64], costs: Option<&[f64]>) -> Result<()> {
        let jobs = ids.len();
        for (name, values) in [("scores", Some(scores)), ("cost", costs)] {
            let length = values.map_or(jobs, <[f64]>::len);
            ensure!(
                length == jobs,
                "{name} has length {length}, but jobs has length {jobs}"
            );
        }
        ensure_positive("cost", costs.unwrap_or_default())?;
        self.check_ids(ids)?;
        let may_repeat = may_repeat(ids);
        let mut seen = HashMap::new();
        for (&id, &score) in ids.iter().zip(scores) {
            let job = &self.jobs()[id as usize];
            let earlier = match job.fate {
                Fate::Scored | Fate::Diverged | Fate::Late => job.score,
                _ if may_repeat => *seen.entry(id).or_insert(score),
                _ => continue,
            };
            ensure!(
                Conflict: earlier == score || !earlier.is_finite() && !score.is_finite(),
                "job {id} was already told the score {earlier}, and cannot be told {score}"
            );
        }
        Ok(())
    }
}
