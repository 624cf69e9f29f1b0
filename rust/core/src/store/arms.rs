//! What is known of each arm: its scores by rung, its checkpoints and its jobs out.
//!
//! Nearly every arm of a large pool only ever runs seed 0, one rung after another. Such an arm is
//! one small record, and its earlier scores are a chain through the log. An arm that does anything
//! else also gets a [`Repeats`] entry. Scores here are signed so that higher is better.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use crate::base::listed::Listed;
use crate::base::parallel::for_arms;
use crate::base::prefetch::{LOOK_AHEAD, prefetch};
use crate::config::setup::Setup;
use crate::stats::round_seeds::RoundSeeds;
use crate::stats::tally::Tally;
use crate::store::log::{Job, Log, NO_JOB};

const NO_RUNG: u8 = u8::MAX;
/// A thread is worth starting for this many bounds.
const LEAST_PART: usize = 8192;

const STARTED: u8 = 1;
const BUSY: u8 = 2;
const FAILED: u8 = 4;
const REPEATED: u8 = 8;
const EXCLUDED: u8 = 16;
const LEFT_OUT: u8 = 32;

#[derive(Debug, Clone, Copy)]
pub(crate) struct Arm {
    /// U, as last computed.
    pub upper: f64,
    /// The mean at the highest rung with a counted score.
    pub score: f64,
    /// The newest job of the chain, or the index of the `Repeats` entry.
    link: u32,
    rung: u8,
    /// The rung of the one seed's checkpoint.
    saved: u8,
    /// The rung of the one seed's latest job.
    aim: u8,
    flags: u8,
}

const UNSTARTED: Arm = Arm {
    upper: f64::INFINITY,
    score: f64::NAN,
    link: NO_JOB,
    rung: NO_RUNG,
    saved: NO_RUNG,
    aim: NO_RUNG,
    flags: 0,
};

impl Arm {
    #[inline]
    fn set_upper(&mut self, upper: f64) {
        // Scores near the float limit can overflow to NaN, which must never pass for a low bound.
        self.upper = upper.min(f64::INFINITY);
    }

    #[inline]
    fn leave_rung(&self, counts: &mut [usize]) {
        if let Some(count) = counts
            .get_mut(self.rung as usize)
            .filter(|_| !self.failed())
        {
            *count -= 1;
        }
    }

    /// Returns whether that finishes it.
    #[inline]
    fn move_to(&mut self, rung: u8, counts: &mut [usize]) -> bool {
        self.leave_rung(counts);
        counts[rung as usize] += usize::from(!self.failed());
        std::mem::replace(&mut self.rung, rung) != rung && rung as usize + 1 == counts.len()
    }

    /// The highest rung with a counted score.
    #[inline]
    pub fn rung(&self) -> Option<u8> {
        (self.rung != NO_RUNG).then_some(self.rung)
    }

    #[inline]
    pub fn started(&self) -> bool {
        self.flags & STARTED != 0
    }

    /// Out of the race: it failed, is excluded, or is left out.
    #[inline]
    pub fn failed(&self) -> bool {
        self.flags & FAILED != 0
    }

    /// Above the limit on some metric.
    pub fn excluded(&self) -> bool {
        self.flags & EXCLUDED != 0
    }

    /// Not in the sample that stands for the pool.
    pub fn left_out(&self) -> bool {
        self.flags & LEFT_OUT != 0
    }

    #[inline]
    pub fn repeated(&self) -> bool {
        self.flags & REPEATED != 0
    }

    /// Waiting for the score of its one seed at a higher rung, and for nothing else.
    #[inline]
    pub fn climbs(&self) -> bool {
        self.flags == STARTED | BUSY
    }

    /// Not failed, and waiting for a result.
    #[inline]
    pub fn busy(&self) -> bool {
        self.flags & (BUSY | FAILED) == BUSY
    }

    /// Started, not failed, and waiting for no result.
    #[inline]
    pub fn idle(&self) -> bool {
        self.flags & (STARTED | BUSY | FAILED) == STARTED
    }
}

#[derive(Debug, Clone, Default)]
struct Repeats {
    /// Highest rung first.
    tallies: Vec<Tally>,
    /// The rung of each seed's checkpoint.
    saved: Vec<u8>,
    out: u32,
}

impl Repeats {
    fn tally(&mut self, rung: u8, first: u32) -> &mut Tally {
        let key = |tally: &Tally| (tally.rung, tally.first);
        let at = self.tallies.partition_point(|t| key(t) > (rung, first));
        if self.tallies.get(at).is_none_or(|t| key(t) != (rung, first)) {
            let empty = Tally {
                rung,
                first,
                ..Tally::default()
            };
            self.tallies.insert(at, empty);
        }
        &mut self.tallies[at]
    }
}

#[derive(Debug, Clone)]
pub(crate) struct Arms {
    records: Vec<Arm>,
    repeats: Vec<Repeats>,
    /// Scores that came before those of lower seeds, by (arm, seed, rung).
    early: BTreeMap<(u32, u32, u8), f64>,
    pub round_seeds: Option<RoundSeeds>,
    /// 1 to maximise, −1 to minimise.
    pub sign: f64,
    /// Whether seed 0 alone is the truth. Other seeds then run only to measure metrics.
    exact: bool,
    pub failed: usize,
    pub excluded: usize,
    pub started: usize,
    pub left_out: usize,
    /// How often a checkpoint was lost.
    forgotten: usize,
    /// How many arms that have not failed have their highest score at each rung.
    at_rung: Vec<usize>,
    /// The arms with a score at the top rung.
    finished: Vec<u32>,
    /// The arms that are not left out. `None`: all.
    entrants: Option<Arc<Vec<u32>>>,
}

impl std::ops::Index<u32> for Arms {
    type Output = Arm;

    #[inline]
    fn index(&self, arm: u32) -> &Arm {
        &self.records[arm as usize]
    }
}

impl Arms {
    pub fn new(setup: &Setup, round_seeds: Option<RoundSeeds>) -> Self {
        Self {
            records: vec![UNSTARTED; setup.capacity.len()],
            repeats: Vec::new(),
            early: BTreeMap::new(),
            round_seeds,
            sign: if setup.minimize { -1.0 } else { 1.0 },
            exact: !setup.noisy(),
            failed: 0,
            excluded: 0,
            started: 0,
            left_out: 0,
            forgotten: 0,
            at_rung: vec![0; setup.fidelities.len()],
            finished: Vec::new(),
            entrants: None,
        }
    }

    pub fn grow(&mut self, arms: usize) {
        self.records.resize(arms, UNSTARTED);
    }

    pub fn len(&self) -> usize {
        self.records.len()
    }

    #[inline]
    pub fn iter(&self) -> impl Iterator<Item = (u32, &Arm)> {
        (0..).zip(&self.records)
    }

    pub fn at_rung(&self) -> &[usize] {
        &self.at_rung
    }

    /// The arms with a score at the top rung, in the order that they got it. Some may have failed since.
    pub fn finished(&self) -> &[u32] {
        &self.finished
    }

    /// The arms that are not left out.
    #[inline]
    pub fn entrants(&self) -> Listed<'_> {
        Listed::new(self.entrants.as_ref().map(|arms| &arms[..]), self.len())
    }

    /// Leaves out these `arms`, but for the `kept` and the excluded.
    pub fn keep_only(&mut self, arms: Range<usize>, mut kept: Vec<u32>) {
        kept.sort_unstable();
        kept.dedup();
        for record in self.records[arms]
            .iter_mut()
            .filter(|record| !record.started())
        {
            *record = Arm {
                upper: f64::NEG_INFINITY,
                flags: STARTED | FAILED | LEFT_OUT,
                ..UNSTARTED
            };
            self.left_out += 1;
            self.started += 1;
        }
        self.entrants.get_or_insert_default();
        kept.into_iter().for_each(|arm| self.admit(arm));
    }

    /// Lets in an arm if it was left out.
    pub fn admit(&mut self, arm: u32) {
        if let Some(entrants) = self
            .entrants
            .as_mut()
            .filter(|_| self.records[arm as usize].left_out())
        {
            Arc::make_mut(entrants).push(arm);
            self.records[arm as usize] = UNSTARTED;
            self.left_out -= 1;
            self.started -= 1;
        }
    }

    #[inline]
    pub fn set_upper(&mut self, arm: u32, upper: f64) {
        self.records[arm as usize].set_upper(upper);
    }

    /// Sets the U of these arms, on several threads if they are many. `fetch` sees each a while before.
    #[inline]
    pub fn set_uppers(
        &mut self,
        arms: &[u32],
        fetch: impl Fn(u32) + Sync,
        upper: impl Fn(u32, &Arm) -> f64 + Sync,
    ) {
        for_arms(LEAST_PART, arms, &mut self.records, |arms, first, part| {
            for (at, &arm) in arms.iter().enumerate() {
                if let Some(&soon) = arms.get(at + LOOK_AHEAD) {
                    prefetch(&part[soon as usize - first]);
                    fetch(soon);
                }
                let record = &mut part[arm as usize - first];
                record.set_upper(upper(arm, record));
            }
        });
    }

    #[inline]
    fn repeats(&self, arm: u32) -> Option<&Repeats> {
        let record = &self[arm];
        record
            .repeated()
            .then(|| &self.repeats[record.link as usize])
    }

    /// The tally at the highest rung with a counted score.
    #[inline]
    pub fn highest(&self, arm: u32) -> Option<Tally> {
        match self.repeats(arm) {
            Some(repeats) => repeats.tallies.iter().find(|tally| tally.n > 0).copied(),
            None => Some(Tally::single(self[arm].rung()?, self[arm].score)),
        }
    }

    /// The tallies with a counted score, highest rung first.
    #[inline]
    pub fn tallies<'a>(&'a self, arm: u32, log: &'a Log) -> impl Iterator<Item = Tally> + 'a {
        let (listed, mut link) = match self.repeats(arm) {
            Some(repeats) => (&repeats.tallies[..], NO_JOB),
            None => (&[][..], self[arm].link),
        };
        let chained = std::iter::from_fn(move || {
            let job = log.jobs.get(link as usize)?;
            link = job.previous;
            Some(Tally::single(job.rung, self.sign * job.score))
        });
        chained.chain(listed.iter().filter(|tally| tally.n > 0).copied())
    }

    /// Fetches into cache the scores of some arms. It goes down their chains side by side, so that the
    /// waits for memory overlap.
    #[inline]
    pub fn fetch_scores(&self, arms: &[u32], log: &Log) {
        let (mut links, mut count) = ([NO_JOB; 64], 0);
        for &arm in arms.iter().take(links.len()) {
            let record = &self[arm];
            links[count] = record.link;
            count += usize::from(record.rung() > Some(0) && !record.repeated());
        }
        while count > 0 {
            for at in 0..std::mem::take(&mut count) {
                links[count] = log.jobs[links[at] as usize].previous;
                count += usize::from(links[count] != NO_JOB);
            }
        }
    }

    /// The highest rung that a started arm has had a job for.
    pub fn aim(&self, arm: u32) -> u8 {
        self.repeats(arm)
            .map_or(self[arm].aim, |repeats| repeats.tallies[0].rung)
    }

    /// How many seeds have been issued at `rung`, which is at or above the arm's highest.
    #[inline]
    pub fn issued(&self, arm: u32, rung: u8) -> u32 {
        match self.repeats(arm) {
            Some(repeats) => {
                let tally = repeats.tallies.iter().find(|tally| tally.rung == rung);
                tally.map_or(0, |tally| tally.issued)
            }
            None => u32::from(self[arm].rung == rung || self[arm].aim == rung),
        }
    }

    /// How many seeds have been issued at any rung.
    pub fn issued_anywhere(&self, arm: u32, rung: u8, log: &Log) -> u32 {
        let counted = self.tallies(arm, log).find(|tally| tally.rung == rung);
        counted.map_or(self.issued(arm, rung), |tally| tally.issued)
    }

    /// The rung of this seed's checkpoint, if that lies below `rung`.
    #[inline]
    pub fn checkpoint(&self, arm: u32, seed: u32, rung: u8) -> Option<u8> {
        let saved = match self.repeats(arm) {
            Some(repeats) => *repeats.saved.get(seed as usize)?,
            None if seed == 0 => self[arm].saved,
            None => return None,
        };
        (saved < rung).then_some(saved)
    }

    /// Whether checkpoints seldom last, as when only one training loop stays in memory.
    pub fn volatile(&self) -> bool {
        3 * self.forgotten > self.at_rung.iter().sum()
    }

    pub fn forget(&mut self, arm: u32) {
        let record = &mut self.records[arm as usize];
        self.forgotten += usize::from(std::mem::replace(&mut record.saved, NO_RUNG) != NO_RUNG);
        if record.repeated() {
            self.repeats[record.link as usize].saved.clear();
        }
    }

    pub fn fail(&mut self, arm: u32) {
        let record = &mut self.records[arm as usize];
        self.failed += usize::from(!record.failed());
        record.leave_rung(&mut self.at_rung);
        record.flags |= FAILED;
        record.upper = f64::NEG_INFINITY;
    }

    /// Takes out an arm that has not failed.
    pub fn exclude(&mut self, arm: u32) {
        let record = &mut self.records[arm as usize];
        self.excluded += 1;
        record.leave_rung(&mut self.at_rung);
        self.started += usize::from(!record.started());
        record.flags |= STARTED | FAILED | EXCLUDED;
        record.upper = f64::NEG_INFINITY;
    }

    /// Notes seed 0 at the first rung for these arms, none of which has started.
    pub fn start(&mut self, arms: Range<u32>) {
        self.started += arms.len();
        for record in &mut self.records[arms.start as usize..arms.end as usize] {
            (record.aim, record.flags) = (0, STARTED | BUSY);
        }
    }

    /// Notes the first attempt at a piece of work.
    #[inline]
    pub fn issue(&mut self, job: &Job, log: &Log) {
        let record = &mut self.records[job.arm as usize];
        self.started += usize::from(!record.started());
        let climbs = record.rung().is_none_or(|rung| rung < job.rung);
        if job.seed == 0 && climbs && record.flags & (BUSY | REPEATED) == 0 {
            record.flags |= STARTED | BUSY;
            record.aim = job.rung;
        } else {
            self.issue_repeat(job, log);
        }
    }

    /// The seed at which the tally of this seed starts.
    pub fn first_of(&self, seed: u32) -> u32 {
        (self.round_seeds.as_ref()).map_or(0, |rounds| rounds.first_of(seed))
    }

    fn issue_repeat(&mut self, job: &Job, log: &Log) {
        let (mut record, first) = (self[job.arm], self.first_of(job.seed));
        if !record.repeated() {
            let mut repeats = Repeats {
                tallies: self.tallies(job.arm, log).collect(),
                saved: vec![record.saved],
                out: 0,
            };
            if record.flags & BUSY != 0 {
                repeats.tally(record.aim, 0).issued = 1;
                repeats.out = 1;
            }
            record.link = self.repeats.len() as u32;
            self.repeats.push(repeats);
        }
        record.flags |= STARTED | BUSY | REPEATED;
        self.records[job.arm as usize] = record;
        let repeats = &mut self.repeats[record.link as usize];
        repeats.out += 1;
        let tally = repeats.tally(job.rung, first);
        tally.issued = tally.issued.max(job.seed + 1);
    }

    /// Takes in the score of job `id`. `on_repeat` sees the tally after each seed beyond the first
    /// joins it, and what that seed added to its squares.
    #[inline(always)]
    pub fn record(&mut self, id: u32, log: &mut Log, on_repeat: impl FnMut(&Tally, f64)) {
        let job = &mut log.jobs[id as usize];
        let record = &mut self.records[job.arm as usize];
        if record.repeated() {
            return self.record_repeat(job, on_repeat);
        }
        job.previous = std::mem::replace(&mut record.link, id);
        record.score = self.sign * job.score;
        if record.move_to(job.rung, &mut self.at_rung) {
            self.finished.push(job.arm);
        }
        record.saved = job.rung;
        record.flags &= !BUSY;
    }

    fn record_repeat(&mut self, job: &Job, mut on_repeat: impl FnMut(&Tally, f64)) {
        let first = self.first_of(job.seed);
        let record = &mut self.records[job.arm as usize];
        let repeats = &mut self.repeats[record.link as usize];
        repeats.out -= 1;
        if repeats.out == 0 {
            record.flags &= !BUSY;
        }
        let seed = job.seed as usize;
        if repeats.saved.len() <= seed {
            repeats.saved.resize(seed + 1, NO_RUNG);
        }
        repeats.saved[seed] = job.rung;
        if self.exact && seed > 0 {
            return;
        }
        let tally = repeats.tally(job.rung, first);
        if job.seed != first + tally.n {
            // Counting it now would let fast or lucky seeds bias the mean.
            self.early.insert(job.work(), self.sign * job.score);
            return;
        }
        let mut next = Some(self.sign * job.score);
        while let Some(score) = next {
            let added = tally.add(score);
            if tally.n > 1 {
                on_repeat(tally, added);
            }
            next = self.early.remove(&(job.arm, first + tally.n, job.rung));
        }
        if record.rung().is_none_or(|rung| rung <= job.rung) {
            if record.move_to(job.rung, &mut self.at_rung) {
                self.finished.push(job.arm);
            }
            record.score = tally.mean;
        }
    }
}
