//! The event loop. Jobs go out here, outcomes come in through `outcomes`, and `review` ends it.

mod adopt;
mod growth;
mod outcomes;
mod review;
mod stacks;
pub(crate) mod summary;
pub(crate) mod trace;
mod trend;

use std::ops::Range;

use crate::base::error::{Result, ensure};
use crate::base::seeds::{first_seed, later_seed};
use crate::certify::state::State;
use crate::certify::stop::{Certificate, StopReason};
use crate::config::setup::Setup;
use crate::engine::trace::Moment;
use crate::engine::trend::Trend;
use crate::scheduler::{self, Action, Purpose, Scheduler, Step};
use crate::store::attempts::Attempts;
use crate::store::log::Job;

/// One search.
#[derive(Debug, Clone)]
pub struct Engine {
    state: State,
    scheduler: Box<dyn Scheduler>,
    attempts: Attempts,
    /// The step whose jobs are going out.
    step: Option<Step>,
    certificate: Option<Certificate>,
    trace: Vec<Moment>,
    trend: Trend,
    /// How many arms failed by their own settings: they diverged, or are invalid.
    unfit: usize,
    /// Whether another version chose the latest job, and so may have done the audit.
    adopted: bool,
    stop: Option<StopReason>,
    /// The jobs counted and their cost, at the last refresh.
    refreshed: (usize, f64),
    /// Room for the arms of a batch, which is kept so that a `tell` allocates nothing.
    climbed: Vec<u32>,
}

impl Engine {
    /// Checks the set-up and starts a search.
    pub fn new(setup: Setup) -> Result<Self> {
        setup.check()?;
        let state = State::new(setup);
        let mut engine = Self {
            scheduler: scheduler::build(&state),
            state,
            attempts: Attempts::default(),
            step: None,
            certificate: None,
            trace: Vec::new(),
            trend: Trend::default(),
            unfit: 0,
            adopted: false,
            stop: None,
            refreshed: (0, 0.0),
            climbed: Vec::new(),
        };
        if !engine.setup().earlier.is_empty() {
            engine.refresh();
        }
        engine.review();
        Ok(engine)
    }

    /// The set-up, with its limits as they now stand.
    pub fn setup(&self) -> &Setup {
        self.state.setup()
    }

    /// Every job issued, indexed by id.
    pub fn jobs(&self) -> &[Job] {
        &self.state.log().jobs
    }

    /// The ids of the jobs that are out, oldest first.
    pub fn jobs_out(&self) -> impl Iterator<Item = u32> + '_ {
        self.state.log().out()
    }

    /// Why the search has stopped, or `None` while it runs.
    pub fn stop_reason(&self) -> Option<StopReason> {
        self.stop
    }

    /// The trainer's seed for a job, below 2^31. Distinct for the repeats of one arm.
    #[inline]
    pub fn random_seed(&self, job: &Job) -> u32 {
        let setup = self.setup();
        let stream = match setup.shared_seeds {
            true => (self.state.bounds().batch(job.arm) as u64).wrapping_neg(),
            false => u64::from(job.arm) + 1,
        };
        let kept = setup.kept_seeds.binary_search_by_key(&job.arm, |own| own.0);
        let first = kept.map_or(first_seed(setup.seed, stream), |at| setup.kept_seeds[at].1);
        later_seed(first, job.seed)
    }

    /// Issues at most `most` jobs, and returns their ids: fewer when more would be waste, and none
    /// only while jobs are out or once the search has stopped.
    pub fn ask(&mut self, most: usize) -> Range<u32> {
        let first = self.jobs().len();
        while self.stop.is_none() && self.jobs().len() - first < most {
            match self.next_job() {
                Some(job) => {
                    self.issue(job);
                    self.scheduler.update(&self.state);
                    self.adopted = false;
                    // Lost work goes first, one job at a time.
                    let room = if self.attempts.any_waiting() {
                        0
                    } else {
                        most - (self.jobs().len() - first)
                    };
                    let arms = self.scheduler.sweep_run(&self.state, room);
                    if !arms.is_empty() {
                        self.scheduler
                            .charge(Purpose::Sweep, self.state.start(arms));
                    }
                }
                None if self.state.log().count_out() == 0 => self.review(),
                None => break,
            }
        }
        first as u32..self.jobs().len() as u32
    }

    /// Changes ε, the budget and the cap on seeds. A stopped search goes on if they call for it.
    /// The bounds hold at all times, so none of these costs any δ.
    pub fn set_limits(
        &mut self,
        epsilon: f64,
        budget: Option<f64>,
        max_seeds: Option<u32>,
    ) -> Result<()> {
        self.setup().check_limits(epsilon, budget, max_seeds)?;
        let holds = self.state.set_limits(epsilon, budget, max_seeds);
        self.certificate = self
            .certificate
            .take()
            .filter(|held| holds && held.gap <= epsilon && !self.state.spends_budget());
        self.plan_afresh();
        Ok(())
    }

    /// Keeps the search to a deadline. It takes the `seconds` of some jobs that are about to be told, and
    /// how many are `left` for other jobs, summed over the workers. `None` lifts the deadline.
    pub fn time(&mut self, ids: &[u32], seconds: &[f64], left: Option<f64>) -> Result<()> {
        self.check_ids(ids)?;
        ensure!(
            ids.len() == seconds.len()
                && seconds.iter().all(|&own| own > 0.0 && own.is_finite())
                && left.is_none_or(|left| left >= 0.0 && left.is_finite()),
            "each job needs its seconds, and no time may be negative"
        );
        let before = (self.state.timed(), self.state.low_budget());
        self.state.time(ids, seconds, left);
        let changed = before != (self.state.timed(), self.state.low_budget());
        if changed || ids.is_empty() {
            self.certificate = self
                .certificate
                .take()
                .filter(|_| !self.state.spends_budget());
            self.plan_afresh();
        }
        self.scheduler.update(&self.state);
        Ok(())
    }

    /// `None` without a deadline, and else whether it is a tighter limit than the budget.
    pub fn deadline_binds(&self) -> Option<bool> {
        self.state.has_deadline().then(|| self.state.timed())
    }

    /// A point of the [`Domain`](crate::Domain) that is worth more than any step in the pool. Add it with
    /// [`Engine::grow`] before the next `ask`. Calling this changes no decision.
    pub fn proposal(&self) -> Option<Vec<f64>> {
        let open = self.stop.is_none() && !self.attempts.any_waiting();
        open.then(|| self.scheduler.proposal(&self.state, self.step))?
    }

    /// Says that these arms' checkpoints are gone, so that their next jobs start from scratch.
    pub fn forget(&mut self, arms: &[u32]) -> Result<()> {
        self.check_arms(arms)?;
        for &arm in arms {
            self.state.forget(arm);
        }
        // A step that was planned to resume has another price now.
        self.step = self
            .step
            .filter(|step| step.purpose != Purpose::Improve || !arms.contains(&step.arm));
        self.review();
        Ok(())
    }

    /// Takes out arms that are no longer candidates. The models still learn from their scores.
    pub fn retire(&mut self, arms: &[u32]) -> Result<()> {
        self.check_arms(arms)?;
        for &arm in arms {
            self.state.retire(arm);
            self.scheduler.drop_failed(&self.state, arm);
        }
        self.elect();
        self.plan_afresh();
        Ok(())
    }

    /// Counts the cost of training that was no job, toward the budget too.
    pub fn spend_aside(&mut self, cost: f64) -> Result<()> {
        ensure!(
            cost >= 0.0 && cost.is_finite(),
            "a cost must be finite and not negative"
        );
        self.state.spend_aside(cost);
        Ok(())
    }

    fn check_arms(&self, arms: &[u32]) -> Result<()> {
        let size = self.state.arms().len();
        for &arm in arms {
            ensure!(
                NotFound: (arm as usize) < size,
                "arms must be rows of the pool, below {size}, got {arm}"
            );
        }
        Ok(())
    }

    /// Call it after a change that the scheduler had no part in.
    fn plan_afresh(&mut self) {
        self.step = None;
        self.scheduler.take_limits(&self.state);
        self.refresh();
        self.review();
    }

    /// The job to issue next: lost work first, then the scheduler's steps.
    #[inline]
    fn next_job(&mut self) -> Option<Job> {
        let state = &mut self.state;
        if let Some(lost) = self.attempts.next(|job| !state.arms()[job.arm].failed()) {
            let job = state.job(lost.arm, lost.seed, lost.rung);
            if state.affords(state.price(&job)) && state.pays_for(&job) {
                return Some(job);
            }
        }
        loop {
            let step = match self.step {
                Some(step) => step,
                None => match self.scheduler.next(state)? {
                    Action::Run(step) => {
                        if step.purpose == Purpose::Audit {
                            state.note_drawn(step.arm);
                        }
                        *self.step.insert(step)
                    }
                    Action::Pair(arm) => {
                        state.pair(arm);
                        continue;
                    }
                    Action::BoundAgain(arm) => {
                        state.bound_again(arm);
                        continue;
                    }
                },
            };
            let seed = step.next_seed(state);
            if seed < step.seeds && !state.arms()[step.arm].failed() {
                let job = state.job(step.arm, seed, step.rung);
                if state.affords(state.price(&job)) {
                    return state.pays_for(&job).then_some(job);
                }
            }
            self.step = None;
        }
    }

    #[inline]
    fn issue(&mut self, job: Job) {
        let state = &mut self.state;
        let price = state.price(&job);
        let fresh = !self.attempts.awaits(&job);
        if !fresh {
            self.attempts.reissue(&job, state.log().jobs.len() as u32);
        } else if let Some(step) = self.step {
            self.scheduler.charge(step.purpose, price);
            self.step = self.step.filter(|step| job.seed + 1 < step.seeds);
        }
        state.issue(job, price, fresh);
    }

    /// Has the scheduler take back the arms that lose their place.
    fn elect(&mut self) {
        for arm in self.state.elect() {
            self.scheduler.take_back_leader(&self.state, arm);
        }
    }

    /// A refresh scans the pool, so one waits until enough jobs or enough cost have gone by.
    fn refresh_is_due(&self) -> bool {
        let state = &self.state;
        if !state.stale() {
            return false;
        }
        if let Some(due) = self.scheduler.wants_refresh(state) {
            return due;
        }
        let arms = state.arms().len();
        let (jobs, cost) = self.refreshed;
        let growth = state.setup().tuning.pace.growth;
        state.log().counted.len() - jobs >= arms || state.spend().counted() >= growth * cost
    }

    fn refresh(&mut self) {
        self.state.refresh();
        self.scheduler.rebuild(&self.state);
        self.scheduler.update(&self.state);
        self.refreshed = (self.state.log().counted.len(), self.state.spend().counted());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How often a serial search with a learned envelope refits, and how many scans of the whole
    /// pool those add up to.
    fn scans(arms: u32, seed: u64) -> (usize, usize) {
        let mut rng = fastrand::Rng::with_seed(seed);
        let value: Vec<f64> = (0..arms)
            .map(|_| rng.f64() + rng.f64() + rng.f64())
            .collect();
        let fidelities = vec![1.0, 3.0, 9.0, 27.0];
        let setup = Setup::new(vec![1.0; arms as usize], fidelities.clone(), 0.01);
        let mut engine = Engine::new(setup).unwrap();
        let (mut fits, mut scanned) = (0, 0);
        while engine.stop_reason().is_none() {
            let (before, id) = (engine.refreshed, engine.ask(1).start);
            let job = engine.jobs()[id as usize];
            let score = value[job.arm as usize] - rng.f64() / fidelities[job.rung as usize];
            engine.tell(&[id], &[score], None).unwrap();
            if engine.refreshed != before {
                fits += 1;
                scanned += engine.state.forecast().arms.len();
            }
        }
        (fits, scanned.div_ceil(arms as usize))
    }

    /// All other work for a report is constant or logarithmic, so its time stays flat.
    #[test]
    fn a_hundred_times_the_trials_take_no_more_scans() {
        for seed in 1..=4 {
            let (few, many) = (scans(1_000, seed), scans(100_000, seed));
            assert!(many.0 < 2 * few.0, "{few:?} and {many:?}");
            assert!(0 < many.1 && many.1 <= few.1, "{few:?} and {many:?}");
        }
    }
}
