//! A deadline, as a second account of the same jobs in seconds. The engine reads no clock: its caller tells
//! it each job's seconds, and how many it may have in all. Decisions go by whichever account has fewer
//! trainings left.

use super::state::State;
use crate::config::ladder::Ladder;
use crate::config::setup::Setup;
use crate::store::log::{Fate, Job, Log};
use crate::store::spend::Spend;

#[derive(Debug, Clone)]
pub(crate) struct Clock {
    /// The account that decisions do not go by.
    pub other: Spend,
    /// Whether that is the one in units of cost.
    pub binds: bool,
    /// The seconds that all jobs may take. `None` once the deadline is lifted.
    limit: Option<f64>,
}

impl State {
    /// The account in units of cost.
    #[inline]
    pub fn costs(&self) -> &Spend {
        match &self.clock {
            Some(clock) if clock.binds => &clock.other,
            _ => &self.spend,
        }
    }

    /// Whether decisions go by seconds.
    #[inline]
    pub fn timed(&self) -> bool {
        self.clock.as_ref().is_some_and(|clock| clock.binds)
    }

    pub fn has_deadline(&self) -> bool {
        self.clock
            .as_ref()
            .is_some_and(|clock| clock.limit.is_some())
    }

    /// That one, and the one in seconds.
    #[inline]
    pub(super) fn accounts(&mut self) -> (&mut Spend, Option<&mut Spend>, &Log, &Ladder, &Setup) {
        let (costs, seconds) = match self.clock.as_mut().map(|own| (own.binds, &mut own.other)) {
            Some((true, other)) => (other, Some(&mut self.spend)),
            other => (&mut self.spend, other.map(|own| own.1)),
        };
        (costs, seconds, &self.log, &self.ladder, &self.setup)
    }

    /// Whether the budget pays for this job, though decisions go by seconds.
    #[inline]
    pub fn pays_for(&self, job: &Job) -> bool {
        let clock = self.clock.as_ref().filter(|clock| clock.binds);
        let within = |(clock, budget): (&Clock, f64)| {
            clock.other.committed + clock.other.price(job, &self.ladder) <= budget
        };
        clock.zip(self.setup.budget).is_none_or(within)
    }

    /// Takes in the `seconds` of some jobs that are out, and those that are `left` after them.
    pub fn time(&mut self, ids: &[u32], seconds: &[f64], left: Option<f64>) {
        let mut used = 0.0;
        self.clock.get_or_insert_with(|| Clock {
            other: Spend::of_time(&self.setup, self.log.jobs.len()),
            binds: false,
            limit: None,
        });
        if let (_, Some(account), log, ladder, setup) = self.accounts() {
            for (&id, &own) in ids
                .iter()
                .zip(seconds)
                .filter(|own| log.jobs[*own.0 as usize].fate == Fate::Out)
            {
                account.report(id, own, log, ladder, setup);
            }
            account.reprice(log, ladder);
            let running = log.out().filter(|id| !ids.contains(id));
            used = account.committed
                - running
                    .map(|id| account.charge(id, log, ladder))
                    .sum::<f64>();
        }
        if let Some(clock) = &mut self.clock {
            clock.limit = left.map(|left| used + left);
        }
        self.choose_account();
    }

    pub(super) fn choose_account(&mut self) {
        self.budget = self.setup.budget;
        if let Some(clock) = &mut self.clock {
            if std::mem::take(&mut clock.binds) {
                std::mem::swap(&mut self.spend, &mut clock.other);
            }
            let arms = self.arms.len();
            let trainings =
                |spend: &Spend, limit: f64| (limit - spend.committed) / spend.usual(arms);
            let tighter = |limit| {
                self.budget.is_none_or(|budget| {
                    trainings(&clock.other, limit) < trainings(&self.spend, budget)
                })
            };
            if clock.limit.is_some_and(tighter) {
                std::mem::swap(&mut self.spend, &mut clock.other);
                (clock.binds, self.budget) = (true, clock.limit);
            }
        }
        self.note_usual_cost();
    }
}
