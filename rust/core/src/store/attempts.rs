//! Work that was issued more than once. The first result to arrive counts.

use std::collections::{HashMap, VecDeque};

use crate::store::log::Job;

#[derive(Debug, Clone, Copy, PartialEq)]
enum Progress {
    Waiting,
    Out(u32),
    Counted,
}

#[derive(Debug, Clone, Default)]
pub(crate) struct Attempts {
    works: HashMap<(u32, u32, u8), Progress>,
    waiting: VecDeque<Job>,
}

impl Attempts {
    /// The live attempt at this job's work was lost.
    pub fn lose(&mut self, job: &Job) {
        self.works.insert(job.work(), Progress::Waiting);
        self.waiting.push_back(*job);
    }

    /// The oldest lost job whose work is still `wanted` and has not gone out again.
    #[inline]
    pub fn next(&mut self, wanted: impl Fn(&Job) -> bool) -> Option<Job> {
        while let Some(job) = self.waiting.front() {
            if self.works[&job.work()] == Progress::Waiting && wanted(job) {
                return Some(*job);
            }
            self.waiting.pop_front();
        }
        None
    }

    #[inline]
    pub fn any_waiting(&self) -> bool {
        !self.waiting.is_empty()
    }

    #[inline]
    pub fn awaits(&self, job: &Job) -> bool {
        self.any_waiting() && self.works.get(&job.work()) == Some(&Progress::Waiting)
    }

    pub fn reissue(&mut self, job: &Job, id: u32) {
        self.works.insert(job.work(), Progress::Out(id));
    }

    /// Whether no job was ever lost.
    #[inline]
    pub fn none(&self) -> bool {
        self.works.is_empty()
    }

    /// Whether this job's work was ever lost.
    #[inline]
    pub fn knows(&self, job: &Job) -> bool {
        !self.none() && self.works.contains_key(&job.work())
    }

    pub fn counted(&self, job: &Job) -> bool {
        self.works.get(&job.work()) == Some(&Progress::Counted)
    }

    /// Marks this job's work as counted. Returns the attempt at it that was out, if it was retried.
    #[inline]
    pub fn count(&mut self, job: &Job) -> Option<u32> {
        if self.none() {
            return None;
        }
        match std::mem::replace(self.works.get_mut(&job.work())?, Progress::Counted) {
            Progress::Out(id) => Some(id),
            _ => None,
        }
    }
}
