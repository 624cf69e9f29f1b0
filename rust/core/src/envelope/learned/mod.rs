//! The learned envelope: a prediction bound on the final score, from each rung.
//!
//! Rungs are fitted from the top down. The last is fitted on the arms that finished. Each one below
//! is fitted on every arm that climbed from it, against what the rung above predicts for that arm,
//! and inherits the uncertainty of that prediction. So the cheap rungs learn from hundreds of arms,
//! and only a few need finishing. `risk` then sets how many standard errors each bound adds.

mod climbs;
mod regression;
mod risk;

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use super::fitted::SHOWN_RANKS;
use super::{Basis, Envelope, Evidence, Fitted, Forecast, Reach, RungBound};
use crate::base::prefetch::prefetch;
use crate::config::curve::Curve;
use crate::config::ladder::Ladder;
use crate::config::setup::{Fitting, Question, Setup};
use crate::store::arms::Arms;
use crate::store::capacity::Capacity;
use climbs::{Climb, Climbs, points, trail_after};
use regression::{Fit, Point, Sample};

/// The most arms that the risk is summed over. A larger pool is sampled.
const RISK_SAMPLE: usize = 4096;
/// In such a pool, a refit waits until the climbs from some rung have grown by this factor.
const NEWS: f64 = 1.2;
/// A bound that an arm has beaten is widened this far past that arm.
const WIDENING: f64 = 1.1;
/// A fit that must hold all along a front starts from this many times the finishers.
const FOR_A_FRONT: usize = 3;
/// Probes take one arm from each of several slices of capacity. Below 1, this makes the slices of
/// large arms thinner, as those rise most.
const PROBE_SKEW: f64 = 0.7;

#[derive(Debug, Clone, Default)]
struct Rung {
    climbs: Climbs,
    seen_at_fit: usize,
    fit: Option<Fit>,
    /// The standard errors that the bound adds.
    margin: f64,
}

#[derive(Debug, Clone)]
pub(super) struct Learned {
    fitting: Fitting,
    capacity: Capacity,
    /// The climbs seen when the mix of capacity was last fitted.
    mixed_at: usize,
    earlier: Arc<[Curve]>,
    /// For each arm past the first rung, a moving average of its scores below its highest.
    trails: Vec<f64>,
    /// One for each rung below the top.
    rungs: Vec<Rung>,
    /// The ledger's share.
    risk: f64,
    finishers: usize,
    rng: fastrand::Rng,
}

impl Learned {
    pub fn new(setup: &Setup, fitting: Fitting, risk: f64) -> Self {
        let top = setup.fidelities.len() - 1;
        let finished = |curve: &&Curve| curve.stops.iter().any(|stop| stop.rung as usize == top);
        let finishers = match setup.question {
            Question::Front => fitting.finishers * FOR_A_FRONT,
            _ => fitting.finishers,
        };
        Self {
            fitting: Fitting {
                finishers,
                ..fitting
            },
            capacity: Capacity::new(setup),
            mixed_at: 0,
            earlier: setup.earlier.clone(),
            trails: vec![0.0; setup.capacity.len()],
            rungs: vec![Rung::default(); setup.fidelities.len() - 1],
            risk,
            finishers: setup.earlier.iter().filter(finished).count(),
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
            rank: self.capacity.levels.rank(arm),
        }
    }

    fn fit(&self, rung: u8) -> Option<&Fit> {
        self.rungs.get(rung as usize)?.fit.as_ref()
    }

    /// Gives every climb the rank that its arm now has, and takes in those of the earlier curves.
    fn rank_climbs(&mut self, ladder: &Ladder) {
        for rung in &mut self.rungs {
            rung.climbs.rank(&self.capacity.levels);
        }
        for (at, curve) in self.earlier.iter().enumerate() {
            let points = points(curve, &self.capacity);
            for pair in points.windows(2).filter(|p| ladder.next(p[0].0) == p[1].0) {
                self.rungs[pair[0].0 as usize].climbs.borrow(Climb {
                    arm: u32::MAX - at as u32,
                    from: pair[0].1,
                    to: pair[1].1,
                });
            }
        }
    }

    /// Fits the mix of capacity to the rises, each time that their number has doubled.
    fn fit_mix(&mut self, ladder: &Ladder) {
        let seen: usize = self.rungs.iter().map(|rung| rung.climbs.seen).sum();
        if !self.capacity.mixed() || seen < 2 * self.mixed_at {
            return;
        }
        self.mixed_at = seen.max(1);
        let features = |arm: u32| {
            self.capacity
                .features(&match self.earlier.get((u32::MAX - arm) as usize) {
                    Some(curve) => curve.capacity.clone(),
                    None => self.capacity.values(arm),
                })
        };
        let rises = self.rungs.iter().flat_map(|r| r.climbs.surprises(features));
        self.capacity.fit(&rises.collect::<Vec<_>>());
        self.rank_climbs(ladder);
    }

    fn fit_rungs(&mut self, evidence: &Evidence) {
        let ladder = evidence.ladder;
        let path: Vec<u8> = ladder.path(0).collect();
        let drop = evidence.standings.spread();
        let mut targets_above = HashMap::new();
        for pair in path.windows(2).rev() {
            let (rung, next) = (pair[0], pair[1]);
            let above = self.fit(next);
            let climbs: Vec<Climb> = self.rungs[rung as usize].climbs.iter().copied().collect();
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
            let fit = Fit::new(&samples, above, doubt, drop);
            let rung = &mut self.rungs[rung as usize];
            (rung.fit, rung.seen_at_fit) = (Some(fit), rung.climbs.seen);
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
            let t = (evidence.bar(arm) - expected) / error;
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
    fn cover(&mut self, curve: &Curve) {
        let mut points = points(curve, &self.capacity);
        let Some((_, end)) = points.pop() else { return };
        for (rung, point) in points {
            let rung = &mut self.rungs[rung as usize];
            if let Some((expected, error)) = rung.fit.as_ref().map(|fit| fit.predict(point)) {
                rung.margin = rung.margin.max(WIDENING * (end.score - expected) / error);
            }
        }
    }
}

impl Envelope for Learned {
    fn basis(&self) -> Basis {
        Basis::Learned
    }

    fn repeats_narrow(&self, rung: u8) -> bool {
        rung as usize == self.rungs.len()
    }

    fn upper(&self, highest: RungBound, _: &mut dyn Iterator<Item = RungBound>) -> f64 {
        highest.ceiling + highest.margin
    }

    fn upper_after(&self, arm: u32, rung: u8, score: f64, _margin: f64, _before: f64) -> f64 {
        self.forecast(arm, rung, score).ceiling
    }

    fn set_uppers(&self, arms: &mut Arms) -> u8 {
        let top = self.rungs.len() as u8;
        arms.set_uppers_below(top, |arm, rung, score| {
            self.forecast(arm, rung, score).ceiling
        });
        top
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

    fn grow(&mut self, setup: &Setup, evidence: &Evidence) {
        (self.capacity, self.mixed_at) = (Capacity::new(setup), 0);
        self.trails.resize(setup.capacity.len(), 0.0);
        self.rank_climbs(evidence.ladder);
    }

    fn least_slack(&self, rung: u8) -> f64 {
        let at = self.rungs.get(rung as usize);
        at.and_then(|at| Some(at.margin * at.fit.as_ref()?.least_error))
            .unwrap_or(0.0)
    }

    fn prefetch(&self, arm: u32) {
        prefetch(&self.trails[arm as usize]);
        self.capacity.levels.prefetch(arm);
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
            rung.climbs.add(climb, &mut self.rng);
            news |= rung.climbs.seen as f64 > NEWS * rung.seen_at_fit as f64;
        }
        news && self.finishers_wanted() == 0
    }

    fn refit(&mut self, evidence: &Evidence) {
        if self.finishers_wanted() == 0 {
            if !self.earlier.is_empty() {
                self.rank_climbs(evidence.ladder);
            }
            self.fit_mix(evidence.ladder);
            self.fit_rungs(evidence);
            self.set_margins(evidence);
            for &arm in evidence.violations.keys() {
                self.cover(&evidence.curve(arm, &self.capacity));
            }
            for curve in self.earlier.clone().iter().filter(|curve| curve.beat_bound) {
                self.cover(curve);
            }
        }
    }

    fn fitted(&self, evidence: &Evidence) -> Option<Fitted> {
        self.fit(0)?;
        let mut reach = Vec::new();
        let mut arms: BTreeSet<u32> = evidence.violations.keys().copied().collect();
        for (rung, at) in (0..).zip(&self.rungs) {
            arms.extend(at.climbs.iter().map(|climb| climb.arm));
            let (Some(fit), Some(middling)) = (&at.fit, at.climbs.middling()) else {
                continue;
            };
            reach.extend(SHOWN_RANKS.map(|rank| {
                let (expected, error) = fit.predict(Point { rank, ..middling });
                let rise = expected + at.margin * error - middling.score;
                Reach { rung, rank, rise }
            }));
        }
        let late = (0..)
            .zip(self.earlier.iter())
            .filter(|(_, curve)| curve.beat_bound);
        arms.extend(late.map(|(at, _)| u32::MAX - at));
        let curve = |arm: u32| match self.earlier.get((u32::MAX - arm) as usize) {
            Some(curve) => curve.clone(),
            None => evidence.curve(arm, &self.capacity),
        };
        Some(Fitted {
            curves: arms.into_iter().map(curve).collect(),
            reach,
            weights: self.capacity.weights.clone(),
            alpha: None,
        })
    }

    fn finishers_wanted(&self) -> usize {
        match self.rungs.is_empty() {
            true => 0,
            false => self.fitting.finishers.saturating_sub(self.finishers),
        }
    }

    /// The best arm so far in each slice of capacity, largest first. Empty slices are made up for
    /// by the runners-up of others.
    fn probes(&self, count: usize, chosen: &BTreeSet<u32>, evidence: &Evidence) -> Vec<u32> {
        let edge = |slice: usize| (slice as f64 / count as f64).powf(PROBE_SKEW);
        let edges: Vec<f64> = (1..count).map(edge).collect();
        let mut slices: Vec<Vec<(f64, u32)>> = vec![Vec::new(); count];
        for (arm, record) in evidence.arms.iter() {
            if record.idle()
                && !chosen.contains(&arm)
                && record.rung() < Some(evidence.ladder.top())
            {
                let rank = self.capacity.levels.rank(arm);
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
