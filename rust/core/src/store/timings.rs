//! Unit costs learned from the costs that jobs report. An arm that has run has its own. The others are
//! priced by a regression of the logarithm on the arms' points.

use std::sync::Arc;

use crate::config::fitted::Prior;
use crate::config::ladder::Ladder;
use crate::config::setup::Setup;
use crate::store::log::Job;
use crate::store::points::ArmPoints;
use crate::surrogate::{Hyperparameters, Points, Regression};

/// The regression reads this many arms: the first, which were drawn at random, and the latest.
const FIRST: usize = 16;
const LATEST: usize = 32;
/// Those of the hyperparameters at a refit, which goes on from the last.
const STEPS: usize = 4;
/// Prices lean high by this part of the regression's error, so that jobs seldom overrun a budget.
const LEANING: f64 = 0.7;
/// The overhead of a job is judged on this many pairs of jobs at most. Without it, short first jobs make
/// every arm look expensive.
const PAIRS: usize = 64;

/// An arm's training since it last began.
#[derive(Debug, Clone, Copy, Default)]
struct Measured {
    cost: f64,
    fidelity: f64,
}

#[derive(Debug, Clone)]
pub(crate) struct Timings {
    points: ArmPoints,
    /// By arm, and all 0 until it has run.
    measured: Vec<Measured>,
    /// Those that the regression reads.
    sample: Vec<u32>,
    /// Starting a training costs as much as this fidelity. Each of `overheads` is one arm's.
    overhead: f64,
    overheads: Vec<f64>,
    top: f64,
    reports: usize,
    next_fit: usize,
    hyperparameters: Hyperparameters,
    /// The regression, and what is added to it.
    fit: Option<(Arc<Regression>, f64)>,
    /// Whether that has changed since this was last cleared.
    pub refitted: bool,
}

impl Timings {
    pub fn new(setup: &Setup) -> Self {
        Self {
            points: ArmPoints::new(setup),
            measured: vec![Measured::default(); setup.capacity.len()],
            sample: Vec::new(),
            overhead: 0.0,
            overheads: Vec::new(),
            top: setup.fidelities[setup.fidelities.len() - 1],
            reports: 0,
            next_fit: 1,
            hyperparameters: Hyperparameters::default(),
            fit: None,
            refitted: false,
        }
    }

    pub fn grow(&mut self, setup: &Setup) {
        let before = std::mem::replace(&mut self.points, ArmPoints::new(setup));
        self.measured
            .resize(setup.capacity.len(), Measured::default());
        if self.fit.is_some() && (setup.domain.is_none() || before.choices != self.points.choices) {
            self.refit();
        }
    }

    /// The cost of its full training, for each unit of fidelity. 0 before the first report.
    #[inline(never)]
    pub fn unit_cost(&self, arm: u32) -> f64 {
        match self.measured[arm as usize] {
            Measured { cost: 0.0, .. } => self.at(&self.points.of(arm)),
            own => own.cost / (own.fidelity + self.overhead) * (1.0 + self.overhead / self.top),
        }
    }

    /// The same for a point that has not run.
    pub fn at(&self, point: &[f64]) -> f64 {
        (self.fit.as_ref()).map_or(0.0, |(fit, leaning)| (fit.at(point) + leaning).exp())
    }

    pub fn note(&mut self, job: &Job, cost: f64, ladder: &Ladder) {
        let own = &mut self.measured[job.arm as usize];
        let span = ladder.span(job.start(), job.rung);
        let before = *own;
        let kept = if job.start().is_some() {
            before
        } else {
            Measured::default()
        };
        *own = Measured {
            cost: kept.cost + cost,
            fidelity: kept.fidelity + span,
        };
        if before.cost == 0.0 {
            if self.sample.len() == FIRST + LATEST {
                self.sample.remove(FIRST);
            }
            self.sample.push(job.arm);
        } else if own.fidelity >= 1.4 * before.fidelity
            && before.fidelity < self.top / 4.0
            && self.overheads.len() < PAIRS
        {
            let pace = (own.cost - before.cost) / (own.fidelity - before.fidelity);
            let overhead = if pace > 0.0 {
                before.cost / pace - before.fidelity
            } else {
                self.top
            };
            let at = self.overheads.partition_point(|&other| other < overhead);
            self.overheads.insert(at, overhead);
            // A cost in proportion to fidelity stays exact, in spite of rounding.
            let median = self.overheads[(self.overheads.len() - 1) / 2].min(self.top);
            self.overhead = if median > 1e-6 * self.top {
                median
            } else {
                0.0
            };
        }
        self.reports += 1;
        if self.reports >= self.next_fit {
            self.next_fit = self.reports + 1 + self.reports / 24;
            self.refit();
        }
    }

    fn refit(&mut self) {
        let mut points = Points::new(&self.points.choices);
        self.sample
            .iter()
            .for_each(|&arm| points.push(&self.points.of(arm)));
        let logs: Vec<f64> = self
            .sample
            .iter()
            .map(|&arm| self.unit_cost(arm).ln())
            .collect();
        let fit = Regression::fit(
            points,
            &logs,
            &Prior::COSTS,
            (&mut self.hyperparameters, STEPS),
        );
        let error = (fit.misses().map(|miss| miss * miss).sum::<f64>() / logs.len() as f64).sqrt();
        (self.fit, self.refitted) = (Some((fit.into(), LEANING * error.min(1.0))), true);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn arms_are_priced_from_their_columns_and_without_the_overhead_of_a_short_job() {
        let setup = Setup::new(
            (0..400).map(f64::from).collect::<Vec<_>>(),
            vec![1.0, 3.0, 100.0],
            0.1,
        );
        let (mut timings, ladder) = (Timings::new(&setup), Ladder::new(&setup));
        let pace = |arm: u32| (f64::from(arm) / 100.0).exp();
        for arm in (0..20).map(|at| at * 137 % 400) {
            timings.note(&Job::new(arm, 0, None, 0), 6.0 * pace(arm), &ladder);
            timings.note(&Job::new(arm, 0, Some(0), 1), 2.0 * pace(arm), &ladder);
        }
        for arm in [0, 1, 200, 390] {
            let ratio = timings.unit_cost(arm) / (1.05 * pace(arm));
            assert!((0.9..1.15).contains(&ratio), "{arm}: {ratio}");
        }
    }
}
