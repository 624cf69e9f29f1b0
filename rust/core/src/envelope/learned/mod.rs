//! The learned envelope: a prediction bound on the final score, from each rung.
//!
//! Rungs are fitted from the top down. The last is fitted on the arms that finished. Each one below
//! is fitted on every arm that climbed from it, against what the rung above predicts for that arm,
//! and inherits the uncertainty of that prediction. So the cheap rungs learn from hundreds of arms,
//! and only a few need finishing. `risk` then sets how many standard errors each bound adds.

mod regression;
mod risk;

use std::collections::HashMap;

use super::{Basis, Envelope, Evidence, Forecast};
use crate::ladder::Ladder;
use crate::levels::Levels;
use crate::prefetch::prefetch;
use crate::setup::{Fitting, Setup};
use regression::{Fit, Point, Sample};

/// The most climbs that one rung keeps, as a uniform sample of all that it saw.
const KEPT: usize = 512;
/// The most arms that the risk is summed over. A larger pool is sampled.
const RISK_SAMPLE: usize = 4096;
/// In such a pool, a refit waits until the climbs from some rung have grown by this factor.
const NEWS: f64 = 1.2;
/// The weight of older rungs in an arm's trail.
const MEMORY: f64 = 0.3;
/// A bound that an arm has beaten is widened this far past that arm.
const WIDENING: f64 = 1.1;
/// Probes take one arm from each of several slices of capacity. Below 1, this makes the slices of
/// large arms thinner, as those rise most.
const PROBE_SKEW: f64 = 0.7;

/// One arm's scores at two stops in a row.
#[derive(Debug, Clone, Copy)]
struct Climb {
    arm: u32,
    from: Point,
    to: Point,
}

#[derive(Debug, Clone, Default)]
struct Rung {
    climbs: Vec<Climb>,
    seen: usize,
    seen_at_fit: usize,
    fit: Option<Fit>,
    /// The standard errors that the bound adds.
    margin: f64,
}

#[derive(Debug, Clone)]
pub(super) struct Learned {
    fitting: Fitting,
    levels: Levels,
    /// For each arm past the first rung, a moving average of its scores below its highest.
    trails: Vec<f64>,
    /// One for each rung below the top.
    rungs: Vec<Rung>,
    /// The ledger's share.
    risk: f64,
    finishers: usize,
    rng: fastrand::Rng,
}

fn trail_after(point: Point) -> f64 {
    point.score + MEMORY * (point.trail - point.score)
}

impl Learned {
    pub fn new(setup: &Setup, fitting: Fitting, risk: f64) -> Self {
        Self {
            fitting,
            levels: Levels::new(&setup.capacity),
            trails: vec![0.0; setup.capacity.len()],
            rungs: vec![Rung::default(); setup.fidelities.len() - 1],
            risk,
            finishers: 0,
            rng: fastrand::Rng::with_seed(setup.seed),
        }
    }

    #[inline]
    fn point(&self, arm: u32, rung: u8, score: f64) -> Point {
        Point {
            score,
            trail: match rung {
                0 => score,
                _ => self.trails[arm as usize],
            },
            rank: self.levels.rank(arm),
        }
    }

    fn fit(&self, rung: u8) -> Option<&Fit> {
        self.rungs.get(rung as usize)?.fit.as_ref()
    }

    fn fit_rungs(&mut self, ladder: &Ladder) {
        let path: Vec<u8> = ladder.path(0).collect();
        let mut targets_above = HashMap::new();
        for pair in path.windows(2).rev() {
            let (rung, next) = (pair[0], pair[1]);
            let (above, climbs) = (self.fit(next), &self.rungs[rung as usize].climbs);
            if climbs.len() < regression::FEWEST || above.is_none() && next != ladder.top() {
                return;
            }
            let sample = |climb: &Climb| {
                let (predicted, error) =
                    above.map_or((climb.to.score, 0.0), |f| f.predict(climb.to));
                // An arm that beat its forecast at one rung tends to at the next. Carrying part of
                // what it did later into its target keeps such runs of luck in the residuals.
                let later = targets_above.get(&climb.arm).unwrap_or(&predicted);
                Sample {
                    point: climb.from,
                    target: predicted + self.fitting.carry * (later - predicted),
                    error,
                }
            };
            let samples: Vec<Sample> = climbs.iter().map(sample).collect();
            let targets = samples.iter().map(|sample| sample.target);
            targets_above = climbs.iter().map(|climb| climb.arm).zip(targets).collect();
            let step = (ladder.fidelity(next) / ladder.fidelity(rung)).ln();
            let doubt = (self.fitting.doubt * step).min(1.0);
            let fit = Fit::new(&samples, above, doubt);
            let rung = &mut self.rungs[rung as usize];
            (rung.fit, rung.seen_at_fit) = (Some(fit), rung.seen);
        }
    }

    fn set_margins(&mut self, evidence: &Evidence) {
        let (arms, ladder) = (evidence.arms, evidence.ladder);
        let price = |k: u8| ladder.span(Some(k), ladder.next(k)) / ladder.fidelity(ladder.top());
        let stride = arms.len().div_ceil(RISK_SAMPLE);
        let chances = (0..arms.len() as u32).step_by(stride).filter_map(|arm| {
            let rung = arms[arm].rung().filter(|_| !arms[arm].failed())?;
            let fit = self.fit(rung)?;
            let (expected, error) = fit.predict(self.point(arm, rung, arms[arm].score));
            let t = (evidence.bar - expected) / error;
            t.is_finite()
                .then(|| (risk::tail(t, fit.freedom), price(rung)))
        });
        let rate = risk::rate(chances.collect(), stride as f64, self.risk);
        for (k, rung) in (0..).zip(&mut self.rungs) {
            if let Some(fit) = &rung.fit {
                rung.margin = risk::quantile(rate * price(k), fit.freedom);
            }
        }
    }

    /// Widens each rung until it would have covered this finished arm.
    fn cover(&mut self, arm: u32, evidence: &Evidence) {
        let tallies: Vec<_> = evidence.arms.tallies(arm, evidence.log).collect();
        let mut trail = None;
        for tally in tallies.iter().skip(1).rev() {
            let point = Point {
                score: tally.mean,
                trail: trail.unwrap_or(tally.mean),
                rank: self.levels.rank(arm),
            };
            trail = Some(trail_after(point));
            let rung = &mut self.rungs[tally.rung as usize];
            if let Some((expected, error)) = rung.fit.as_ref().map(|fit| fit.predict(point)) {
                rung.margin = rung
                    .margin
                    .max(WIDENING * (tallies[0].mean - expected) / error);
            }
        }
    }
}

impl Envelope for Learned {
    fn basis(&self) -> Basis {
        Basis::Learned
    }

    #[inline(always)]
    fn forecast(&self, arm: u32, rung: u8, score: f64) -> Forecast {
        let at = &self.rungs[rung as usize];
        let Some(fit) = &at.fit else {
            return Forecast::NONE;
        };
        let (expected, error) = fit.predict(self.point(arm, rung, score));
        Forecast {
            expected,
            ceiling: expected + at.margin * error,
        }
    }

    fn least_slack(&self, rung: u8) -> f64 {
        let at = self.rungs.get(rung as usize);
        at.and_then(|at| Some(at.margin * at.fit.as_ref()?.least_error))
            .unwrap_or(0.0)
    }

    fn prefetch(&self, arm: u32) {
        prefetch(&self.trails[arm as usize]);
        self.levels.prefetch(arm);
    }

    fn observe(&mut self, arm: u32, from: (u8, f64), to: (u8, f64), ladder: &Ladder) -> bool {
        let before = self.point(arm, from.0, from.1);
        self.trails[arm as usize] = trail_after(before);
        let mut news = self.trails.len() <= RISK_SAMPLE;
        if ladder.next(from.0) == to.0 {
            let climb = Climb {
                arm,
                from: before,
                to: self.point(arm, to.0, to.1),
            };
            self.finishers += usize::from(to.0 == ladder.top());
            let rung = &mut self.rungs[from.0 as usize];
            rung.seen += 1;
            news |= rung.seen as f64 > NEWS * rung.seen_at_fit as f64;
            if rung.climbs.len() < KEPT {
                rung.climbs.push(climb);
            } else if let Some(slot) = rung
                .climbs
                .get_mut(self.rng.u64(..rung.seen as u64) as usize)
            {
                *slot = climb;
            }
        }
        news && self.finishers_wanted() == 0
    }

    fn refit(&mut self, evidence: &Evidence) {
        if self.finishers_wanted() == 0 {
            self.fit_rungs(evidence.ladder);
            self.set_margins(evidence);
            for &arm in evidence.violations.keys() {
                self.cover(arm, evidence);
            }
        }
    }

    fn finishers_wanted(&self) -> usize {
        match self.rungs.is_empty() {
            true => 0,
            false => self.fitting.finishers.saturating_sub(self.finishers),
        }
    }

    /// The best arm so far in each slice of capacity, largest first. Empty slices are made up for
    /// by the runners-up of others.
    fn probes(&self, count: usize, evidence: &Evidence) -> Vec<u32> {
        let edge = |slice: usize| (slice as f64 / count as f64).powf(PROBE_SKEW);
        let edges: Vec<f64> = (1..count).map(edge).collect();
        let mut slices: Vec<Vec<(f64, u32)>> = vec![Vec::new(); count];
        for (arm, record) in evidence.arms.iter() {
            if record.idle() && !record.probed() && record.rung() < Some(evidence.ladder.top()) {
                let rank = self.levels.rank(arm);
                let best = &mut slices[edges.partition_point(|&edge| edge <= rank)];
                let place = best.partition_point(|&(score, _)| score >= record.score);
                if place < count {
                    best.insert(place, (record.score, arm));
                    best.truncate(count);
                }
            }
        }
        let slices = &slices;
        (0..count)
            .flat_map(|place| slices.iter().rev().filter_map(move |best| best.get(place)))
            .map(|&(_, arm)| arm)
            .take(count)
            .collect()
    }
}
