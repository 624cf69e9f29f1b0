//! Every job ever issued, and what became of it.

/// Marks the end of a chain of jobs.
pub(crate) const NO_JOB: u32 = u32::MAX;
const FROM_SCRATCH: u8 = u8::MAX;

/// What became of a job.
#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::VariantNames)]
#[strum(serialize_all = "snake_case")]
pub enum Fate {
    /// Issued, and not heard of since.
    Out,
    /// It returned a finite score, which counts.
    Scored,
    /// It returned NaN or an infinity, which fails its arm.
    Diverged,
    /// It failed for good, and its arm with it.
    Failed,
    /// Given up, or overtaken by another attempt at the same work.
    Lost,
    /// It returned after another attempt at the same work had counted.
    Late,
}

/// One job: train one seed of one arm up to a rung.
#[derive(Debug, Clone, Copy)]
pub struct Job {
    /// The score as it was told; NaN until then.
    pub score: f64,
    /// The row in the pool.
    pub arm: u32,
    /// The repeat: 0, 1, …
    pub seed: u32,
    /// The same arm's previous scored job, while the arm has one seed.
    pub(crate) previous: u32,
    /// The rung to train to.
    pub rung: u8,
    start: u8,
    /// What became of it.
    pub fate: Fate,
}

impl Job {
    /// A job that resumes from the checkpoint at rung `start`, or trains from scratch.
    pub fn new(arm: u32, seed: u32, start: Option<u8>, rung: u8) -> Self {
        Self {
            score: f64::NAN,
            arm,
            seed,
            previous: NO_JOB,
            rung,
            start: start.unwrap_or(FROM_SCRATCH),
            fate: Fate::Out,
        }
    }

    /// The rung whose checkpoint it resumes from.
    #[inline]
    pub fn start(&self) -> Option<u8> {
        (self.start != FROM_SCRATCH).then_some(self.start)
    }

    /// What attempts at the same work have in common.
    pub(crate) fn work(&self) -> (u32, u32, u8) {
        (self.arm, self.seed, self.rung)
    }
}

#[derive(Debug, Clone)]
pub(crate) struct Log {
    /// Indexed by job id.
    pub jobs: Vec<Job>,
    /// The jobs that count, in the order that their outcomes came.
    pub counted: Vec<u32>,
    /// Every job that is out, and some that were until lately.
    watched: Vec<u32>,
    out: usize,
}

impl Log {
    pub fn with_capacity(jobs: usize) -> Self {
        Self {
            jobs: Vec::with_capacity(jobs),
            counted: Vec::with_capacity(jobs),
            watched: Vec::new(),
            out: 0,
        }
    }

    #[inline]
    pub fn issue(&mut self, job: Job) {
        self.watched.push(self.jobs.len() as u32);
        self.jobs.push(job);
        self.out += 1;
    }

    pub fn issue_all(&mut self, jobs: impl ExactSizeIterator<Item = Job>) {
        let first = self.jobs.len() as u32;
        self.out += jobs.len();
        self.jobs.extend(jobs);
        self.watched.extend(first..self.jobs.len() as u32);
    }

    #[inline]
    pub fn settle(&mut self, id: u32, fate: Fate) {
        let job = &mut self.jobs[id as usize];
        self.out -= usize::from(job.fate == Fate::Out);
        job.fate = fate;
        if !matches!(fate, Fate::Lost | Fate::Late) {
            self.counted.push(id);
        }
    }

    /// Ids are 32 bits wide.
    #[inline]
    pub fn has_ids_for(&self, jobs: usize) -> bool {
        self.jobs.len() + jobs < NO_JOB as usize
    }

    pub fn count_out(&self) -> usize {
        self.out
    }

    /// The ids of the jobs that are out, oldest first.
    pub fn out(&self) -> impl Iterator<Item = u32> + '_ {
        let ids = self.watched.iter().copied();
        ids.filter(|&id| self.jobs[id as usize].fate == Fate::Out)
    }

    /// Keeps a walk over `out` proportional to the number of jobs out.
    pub fn tidy(&mut self) {
        if self.out == 0 {
            self.watched.clear();
        } else if self.watched.len() > 2 * self.out {
            self.watched
                .retain(|&id| self.jobs[id as usize].fate == Fate::Out);
        }
    }
}
