//! Metrics other than the score, such as latency: known for each arm, or measured by its jobs.
//!
//! A measured metric is read from the unbroken prefix of seeds at the first rung, and has a
//! two-sided radius r that holds for all arms. With the mean m:
//!
//! ```text
//! excluded    m − r > limit
//! eligible    m + r ≤ limit + tolerance, and r ≤ tolerance/2 where arms are compared
//! position    m − max(0, r − tolerance/2)
//! ```
//!
//! So an eligible arm whose position is no higher than another's is truly at most the tolerance
//! above it. Every arm is excluded or eligible by the time that r ≤ tolerance/2.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::config::setup::{Metric, Source};
use crate::stats::radius::Radius;

#[derive(Debug, Clone)]
struct Measured {
    sigma: f64,
    tolerance: f64,
    limit: f64,
    /// Its place among the compared metrics.
    compared: Option<usize>,
    means: Vec<f64>,
}

#[derive(Debug, Clone, Default)]
pub(crate) struct Metrics {
    /// For each metric that arms are compared on, each arm's position.
    positions: Vec<Arc<[f64]>>,
    measured: Vec<Measured>,
    /// The readings counted, and whether they make the arm eligible. Empty if nothing is measured.
    counts: Vec<(u32, bool)>,
    /// Readings that came before those of lower seeds, by (arm, seed).
    early: BTreeMap<(u32, u32), Vec<f64>>,
}

/// What a reading changed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Finding {
    Nothing,
    Eligible,
    Excluded,
}

impl Metrics {
    /// Makes room for a pool of `arms`, and keeps what has been measured.
    pub fn cover(&mut self, metrics: &[Metric], arms: usize) {
        let old = std::mem::take(&mut self.positions);
        let mut means = std::mem::take(&mut self.measured)
            .into_iter()
            .map(|m| m.means);
        for metric in metrics {
            let compared = metric.compared.then_some(self.positions.len());
            match metric.source {
                Source::Known(ref values) => {
                    self.positions.extend(compared.map(|_| values.clone()))
                }
                Source::Measured { sigma, tolerance } => {
                    let mut means = means.next().unwrap_or_default();
                    means.resize(arms, 0.0);
                    self.counts.resize(arms, (0, false));
                    let limit = metric.limit.unwrap_or(f64::INFINITY);
                    self.measured.push(Measured {
                        sigma,
                        tolerance,
                        limit,
                        compared,
                        means,
                    });
                    self.positions.extend(compared.map(|at| {
                        let known = old
                            .get(at)
                            .into_iter()
                            .flat_map(|column| column.iter().copied());
                        known
                            .chain(std::iter::repeat(f64::NEG_INFINITY))
                            .take(arms)
                            .collect()
                    }));
                }
            }
        }
    }

    /// How many metrics jobs must measure.
    #[inline]
    pub fn count_measured(&self) -> usize {
        self.measured.len()
    }

    /// Whether the arm may be an answer.
    #[inline]
    pub fn eligible(&self, arm: u32) -> bool {
        self.counts.get(arm as usize).is_none_or(|count| count.1)
    }

    /// For each compared metric, each arm's position.
    #[inline]
    pub fn positions(&self) -> &[Arc<[f64]>] {
        &self.positions
    }

    /// Whether `member`, which is eligible, is no higher than `arm` on any compared metric.
    #[inline]
    pub fn no_worse(&self, member: u32, arm: u32) -> bool {
        (self.positions.iter()).all(|column| column[member as usize] <= column[arm as usize])
    }

    /// The mean of each measured metric; NaN before the first reading.
    pub fn means(&self, arm: u32) -> impl Iterator<Item = f64> {
        let read = move |m: &Measured| match self.counts[arm as usize].0 {
            0 => f64::NAN,
            _ => m.means[arm as usize],
        };
        self.measured.iter().map(read)
    }

    /// Takes in what one seed measured. An eligible arm's metrics stay as they are.
    pub fn read(&mut self, arm: u32, seed: u32, values: Vec<f64>, radius: &Radius) -> Finding {
        let at = arm as usize;
        if self.eligible(arm) {
            return Finding::Nothing;
        }
        self.early.insert((arm, seed), values);
        while let Some(values) = self.early.remove(&(arm, self.counts[at].0)) {
            let (n, mut eligible, mut excluded) = (self.counts[at].0 + 1, true, false);
            for (metric, value) in self.measured.iter_mut().zip(values) {
                let (mean, r) = (&mut metric.means[at], metric.sigma * radius.of(n));
                *mean += (value - *mean) / f64::from(n);
                excluded |= *mean - r > metric.limit;
                eligible &= *mean + r <= metric.limit + metric.tolerance;
                if let Some(column) = metric.compared {
                    let spare = r - metric.tolerance / 2.0;
                    Arc::make_mut(&mut self.positions[column])[at] = *mean - spare.max(0.0);
                    eligible &= spare <= 0.0;
                }
            }
            self.counts[at] = (n, eligible && !excluded);
            if excluded || eligible {
                return if excluded {
                    Finding::Excluded
                } else {
                    Finding::Eligible
                };
            }
        }
        Finding::Nothing
    }
}
