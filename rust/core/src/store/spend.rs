//! What jobs cost, and how much of the budget is left.

use std::ops::Range;

use crate::base::prefetch::prefetch;
use crate::config::ladder::Ladder;
use crate::config::setup::{PerArm, Setup, UnitCost};
use crate::store::log::{Job, Log};
use crate::store::timings::Timings;

/// With more jobs out, they are priced again only when the timings have been fitted anew.
const ALWAYS_REPRICED: usize = 64;

#[derive(Debug, Clone)]
enum Prices {
    Stated(PerArm),
    Measured(Box<Timings>),
}

#[derive(Debug, Clone)]
pub(crate) struct Spend {
    prices: Prices,
    /// Each job's cost. Kept only once costs are reported: until then it follows from the job.
    charges: Option<Vec<f64>>,
    /// The cost of every job issued: told, lost or still out. The budget caps this.
    pub committed: f64,
    counted: f64,
}

impl Spend {
    pub fn new(setup: &Setup) -> Self {
        let prices = match &setup.unit_cost {
            UnitCost::Unstated => Prices::Stated(PerArm::Same(1.0)),
            UnitCost::Known(cost) => Prices::Stated(cost.clone()),
            UnitCost::Measured => Prices::Measured(Box::new(Timings::new(setup))),
        };
        Self {
            charges: matches!(prices, Prices::Measured(_)).then(Vec::new),
            prices,
            committed: 0.0,
            counted: 0.0,
        }
    }

    /// One in seconds, which begins after these `jobs`.
    pub fn of_time(setup: &Setup, jobs: usize) -> Self {
        Self {
            prices: Prices::Measured(Box::new(Timings::new(setup))),
            charges: Some(vec![0.0; jobs]),
            committed: 0.0,
            counted: 0.0,
        }
    }

    pub fn grow(&mut self, setup: &Setup) {
        match (&mut self.prices, &setup.unit_cost) {
            (Prices::Measured(timings), _) => timings.grow(setup),
            (Prices::Stated(stated), UnitCost::Known(cost)) => *stated = cost.clone(),
            (Prices::Stated(stated), _) => *stated = PerArm::Same(1.0),
        }
    }

    #[inline(always)]
    pub fn unit_cost(&self, arm: u32) -> f64 {
        match &self.prices {
            Prices::Stated(cost) => cost.get(arm),
            Prices::Measured(timings) => timings.unit_cost(arm),
        }
    }

    /// Its mean over a sample of this many arms.
    pub fn usual(&self, arms: usize) -> f64 {
        let sample =
            (0..arms as u32).step_by(arms.div_ceil(if self.measured() { 48 } else { 256 }));
        let count = sample.len() as f64;
        sample.map(|arm| self.unit_cost(arm)).sum::<f64>() / count
    }

    /// The same for a point that is not in the pool, if it can be told.
    pub fn unit_cost_at(&self, point: &[f64]) -> Option<f64> {
        match &self.prices {
            Prices::Stated(PerArm::Same(cost)) => Some(*cost),
            Prices::Stated(PerArm::Each(_)) => None,
            Prices::Measured(timings) => Some(timings.at(point)),
        }
    }

    /// Hints that `arm` will soon be priced.
    #[inline]
    pub fn prefetch(&self, arm: u32) {
        if let Prices::Stated(PerArm::Each(costs)) = &self.prices {
            prefetch(&costs[arm as usize]);
        }
    }

    /// Whether arms may differ in their unit costs.
    pub fn uneven(&self) -> bool {
        !matches!(self.prices, Prices::Stated(PerArm::Same(_)))
    }

    pub fn measured(&self) -> bool {
        matches!(self.prices, Prices::Measured(_))
    }

    /// κ·(fidelity − start).
    #[inline(always)]
    pub fn price(&self, job: &Job, ladder: &Ladder) -> f64 {
        self.unit_cost(job.arm) * ladder.span(job.start(), job.rung)
    }

    /// The cost reported for job `id`, or else its price when it was issued.
    #[inline(always)]
    pub fn charge(&self, id: u32, log: &Log, ladder: &Ladder) -> f64 {
        match &self.charges {
            Some(charges) => charges[id as usize],
            None => self.price(&log.jobs[id as usize], ladder),
        }
    }

    /// The cost of the work that counts.
    pub fn counted(&self) -> f64 {
        self.counted
    }

    #[inline]
    pub fn commit(&mut self, price: f64) {
        self.committed += price;
        if let Some(charges) = &mut self.charges {
            charges.push(price);
        }
    }

    /// Counts a cost that belongs to no job.
    pub fn add(&mut self, cost: f64) {
        (self.committed, self.counted) = (self.committed + cost, self.counted + cost);
    }

    /// Commits to one job of this `span` for each of these arms.
    pub fn commit_all(&mut self, arms: Range<u32>, span: f64) {
        if let (Prices::Stated(PerArm::Each(costs)), None) = (&self.prices, &self.charges) {
            let costs = &costs[arms.start as usize..arms.end as usize];
            self.committed = costs
                .iter()
                .fold(self.committed, |sum, cost| sum + cost * span);
        } else {
            arms.for_each(|arm| self.commit(self.unit_cost(arm) * span));
        }
    }

    #[inline]
    pub fn count(&mut self, id: u32, log: &Log, ladder: &Ladder) {
        self.counted += self.charge(id, log, ladder);
    }

    /// Replaces the charge for job `id`.
    #[inline]
    pub fn recharge(&mut self, id: u32, cost: f64, log: &Log, ladder: &Ladder) {
        if self.charges.is_none() {
            let mut charges = Vec::with_capacity(log.jobs.capacity());
            charges.extend(log.jobs.iter().map(|job| self.price(job, ladder)));
            self.charges = Some(charges);
        }
        if let Some(charges) = &mut self.charges {
            self.committed += cost - std::mem::replace(&mut charges[id as usize], cost);
        }
    }

    /// Charges job `id` its price again, if it was refunded.
    #[inline]
    pub fn undo_refund(&mut self, id: u32, log: &Log, ladder: &Ladder) {
        if (self.charges.as_ref()).is_some_and(|charges| charges[id as usize] == 0.0) {
            self.recharge(id, self.price(&log.jobs[id as usize], ladder), log, ladder);
        }
    }

    /// Takes in what job `id` really cost.
    #[inline]
    pub fn report(&mut self, id: u32, cost: f64, log: &Log, ladder: &Ladder, setup: &Setup) {
        self.recharge(id, cost, log, ladder);
        if matches!(setup.unit_cost, UnitCost::Unstated) && !self.measured() {
            self.prices = Prices::Measured(Box::new(Timings::new(setup)));
        }
        if let Prices::Measured(timings) = &mut self.prices {
            timings.note(&log.jobs[id as usize], cost, ladder);
        }
    }

    /// Prices the jobs that are out by the latest timings.
    pub fn reprice(&mut self, log: &Log, ladder: &Ladder) {
        let (Prices::Measured(timings), Some(charges)) = (&mut self.prices, &mut self.charges)
        else {
            return;
        };
        if !std::mem::take(&mut timings.refitted) && log.count_out() > ALWAYS_REPRICED {
            return;
        }
        for id in log.out() {
            let job = &log.jobs[id as usize];
            let price = timings.unit_cost(job.arm) * ladder.span(job.start(), job.rung);
            self.committed += price - std::mem::replace(&mut charges[id as usize], price);
        }
    }
}
