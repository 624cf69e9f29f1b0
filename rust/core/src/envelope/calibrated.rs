//! The power law, fitted on arms that are drawn by capacity alone and trained through the top rung.
//!
//! ```text
//! g(arm) = max over adjacent stops of  (rise₊ + η) / (f_i^−α − f_{i+1}^−α)
//! η      = (σ_i/√n_i + σ_{i+1}/√n_{i+1}) · sqrt(2·ln(4·arms·pairs/δ_cal))
//! B      = (1 + ρ) · ĝ(capacity) · (f^−α − f_target^−α)
//! ```
//!
//! ĝ is the least non-decreasing step function above those values. The rises telescope, so B covers
//! the calibrated arms for any α. It says nothing certain of any other arm.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::fitted::SHOWN_RANKS;
use super::{Bound, Event, Evidence, Fitted, Model, Reach};
use crate::base::levels::Levels;
use crate::config::calibration::Calibration;
use crate::config::curve::Curve;
use crate::config::ladder::Ladder;
use crate::config::setup::Setup;
use crate::store::capacity::Capacity;

/// Calibrated arms are drawn evenly from this many parts of the capacities, so that large arms are among them.
const BINS: usize = 4;
/// The range of the default number of arms, 1/δ: a random arm tops n others with chance 1/(n + 1).
const ARMS: (f64, f64) = (8.0, 200.0);

const ESTIMATED_ALPHA: (f64, f64) = (0.05, 2.0);
const ALPHA_WITHOUT_SLOPE: f64 = 0.5;

#[derive(Debug, Clone)]
struct Law {
    alpha: f64,
    g: [f64; BINS],
    /// f^−α − f_target^−α for each rung.
    decay: Vec<f64>,
}

#[derive(Debug, Clone)]
pub(super) struct Calibrated {
    settings: Calibration,
    seeds: u32,
    share: f64,
    fidelities: Vec<f64>,
    target: f64,
    capacity: Capacity,
    /// The ranks that arms are drawn by. Unlike those of a mix, they never change.
    strata: Levels,
    /// For each bin, the finishers that it still needs, and the arms that could be.
    wanted: [usize; BINS],
    available: [usize; BINS],
    /// The finishers that earlier curves stand in for, until an arm beats its bound.
    waived: [usize; BINS],
    finishers: BTreeSet<u32>,
    earlier: Arc<[Curve]>,
    law: Option<Law>,
    seed: u64,
}

fn bin(rank: f64) -> usize {
    ((rank * BINS as f64) as usize).min(BINS - 1)
}

impl Calibrated {
    pub fn new(setup: &Setup, settings: &Calibration, share: f64) -> Self {
        let capacity = Capacity::new(setup);
        let mut available = [0; BINS];
        for arm in 0..setup.capacity.len() as u32 {
            available[bin(capacity.levels.rank(arm))] += 1;
        }
        let by_delta = setup.delta.recip().round().clamp(ARMS.0, ARMS.1) as usize;
        let mut left = settings.arms.unwrap_or(by_delta);
        let mut wanted = [0; BINS];
        for at in (0..BINS).rev().filter(|&at| available[at] > 0) {
            let sharing = available[..=at].iter().filter(|&&arms| arms > 0).count();
            wanted[at] = left.div_ceil(sharing).min(available[at]);
            left -= wanted[at];
        }
        // Earlier curves speak for arms up to their own size. Only larger ones are calibrated.
        let bins = (setup.earlier.iter()).map(|curve| bin(capacity.rank_at(&curve.capacity)));
        let mut waived = [0; BINS];
        if let Some(largest) = bins.max() {
            wanted[..=largest].swap_with_slice(&mut waived[..=largest]);
        }
        let top = setup.law_fidelities()[setup.fidelities.len() - 1];
        Self {
            settings: settings.clone(),
            seeds: settings.seeds(setup.useful_seeds()),
            share,
            fidelities: setup.law_fidelities().to_vec(),
            target: setup.target.unwrap_or(top),
            strata: capacity.levels.clone(),
            capacity,
            wanted: if setup.fidelities.len() > 1 {
                wanted
            } else {
                [0; BINS]
            },
            available,
            waived,
            finishers: BTreeSet::new(),
            earlier: setup.earlier.clone(),
            law: None,
            seed: setup.seed,
        }
    }

    /// The arms that are still to be finished.
    fn missing(&self) -> usize {
        self.wanted.iter().sum()
    }

    fn curves(&self, evidence: &Evidence) -> Vec<Curve> {
        let arms: BTreeSet<u32> = (self.finishers.iter().chain(evidence.violations.keys()))
            .copied()
            .collect();
        let own = (arms.into_iter()).map(|arm| evidence.curve(arm));
        self.earlier.iter().cloned().chain(own).collect()
    }

    /// Whether a probe has yet to reach the top rung with all its seeds.
    fn measuring(&self, arm: u32, evidence: &Evidence) -> bool {
        let highest = evidence.arms.highest(arm);
        highest.is_none_or(|tally| tally.rung < evidence.ladder.top() || tally.n < self.seeds)
    }

    /// The least g that covers this curve, when each mean may be `spread` times its noise off.
    fn needed(&self, curve: &Curve, alpha: f64, spread: f64) -> f64 {
        let decay = |rung: u8| self.fidelities[rung as usize].powf(-alpha);
        let needs = curve.stops.windows(2).map(|pair| {
            let rise = (pair[1].score - pair[0].score).max(0.0);
            let eta = spread * (pair[0].noise + pair[1].noise);
            (rise + eta) / (decay(pair[0].rung) - decay(pair[1].rung))
        });
        needs.fold(0.0, f64::max)
    }

    fn law(&self, curves: &[Curve], alpha: f64, spread: f64) -> Law {
        let mut highest = [None::<f64>; BINS];
        for curve in curves {
            let slot = &mut highest[bin(self.capacity.rank_at(&curve.capacity))];
            *slot = Some(self.needed(curve, alpha, spread).max(slot.unwrap_or(0.0)));
        }
        // A bin without a curve is bounded by the next larger one that has any.
        let g = std::array::from_fn(|at| {
            let reach = (at..BINS).find(|&b| highest[b].is_some()).unwrap_or(at);
            let below = highest[..=reach].iter().flatten().copied();
            (1.0 + self.settings.inflation) * below.fold(0.0, f64::max)
        });
        let decay = |f: &f64| f.powf(-alpha) - self.target.powf(-alpha);
        let decay = self.fidelities.iter().map(decay).collect();
        Law { alpha, g, decay }
    }

    /// If the bias is g·f^−α, the mean rise per unit of ln f falls like f^−α too.
    fn slope(&self, curves: &[Curve], ladder: &Ladder) -> f64 {
        let mut points = Vec::new();
        for rung in ladder.path(0).filter(|&rung| rung < ladder.top()) {
            let next = ladder.next(rung);
            let rises: Vec<f64> = (curves.iter().flat_map(|curve| curve.stops.windows(2)))
                .filter(|pair| (pair[0].rung, pair[1].rung) == (rung, next))
                .map(|pair| pair[1].score - pair[0].score)
                .collect();
            let (from, to) = [rung, next]
                .map(|k| self.fidelities[k as usize].ln())
                .into();
            let pace = rises.iter().sum::<f64>() / rises.len() as f64 / (to - from);
            if pace > 0.0 {
                points.push((from.midpoint(to), pace.ln()));
            }
        }
        let centre = points.iter().map(|p| p.0).sum::<f64>() / points.len() as f64;
        let along: f64 = points.iter().map(|p| (p.0 - centre) * p.1).sum();
        let spread: f64 = points.iter().map(|p| (p.0 - centre).powi(2)).sum();
        match spread > 0.0 {
            true => (-along / spread).clamp(ESTIMATED_ALPHA.0, ESTIMATED_ALPHA.1),
            false => ALPHA_WITHOUT_SLOPE,
        }
    }

    #[inline]
    fn bias(&self, rank: f64, rung: u8) -> Option<f64> {
        let law = self.law.as_ref()?;
        let decay = law.decay[rung as usize];
        // An infinite g leaves the target itself without bias.
        Some(if decay > 0.0 {
            law.g[bin(rank)] * decay
        } else {
            0.0
        })
    }

    fn note_finished(&mut self, arm: u32, evidence: &Evidence) -> bool {
        let at = bin(self.strata.rank(arm));
        let measured = |rung| {
            let mut tallies = evidence.arms.tallies(arm, evidence.log);
            tallies.any(|tally| tally.rung == rung && tally.n >= self.seeds)
        };
        let joins = self.wanted[at] > 0
            && evidence.ladder.path(0).all(measured)
            && self.finishers.insert(arm);

        if joins {
            self.wanted[at] -= 1;
            self.available[at] = self.available[at].saturating_sub(1);
        }
        joins && self.missing() == 0
    }

    fn note_failed(&mut self, arm: u32) -> bool {
        let (at, waited) = (bin(self.strata.rank(arm)), self.missing() > 0);
        self.available[at] =
            self.available[at].saturating_sub(usize::from(!self.finishers.contains(&arm)));
        self.wanted[at] = self.wanted[at].min(self.available[at]);
        waited && self.missing() == 0
    }
}

impl Bound for Calibrated {
    fn rise(&self, arm: u32, rung: u8) -> f64 {
        (self.bias(self.capacity.levels.rank(arm), rung)).unwrap_or(f64::INFINITY)
    }

    fn probes_wanted(&self) -> (usize, u32) {
        (
            self.missing(),
            if self.missing() > 0 { self.seeds } else { 1 },
        )
    }

    fn probes(&self, count: usize, chosen: &BTreeSet<u32>, evidence: &Evidence) -> Vec<u32> {
        let (mut open, mut wanted) = ([const { Vec::new() }; BINS], self.wanted);
        for (arm, record) in evidence.arms.iter().filter(|(_, r)| !r.failed()) {
            let at = bin(self.strata.rank(arm));
            if chosen.contains(&arm) && self.measuring(arm, evidence) {
                wanted[at] = wanted[at].saturating_sub(1);
            } else if !record.started() || evidence.arms.aim(arm) == 0 {
                open[at].push(arm);
            }
        }
        let mut rng = fastrand::Rng::with_seed(self.seed);
        let bins = open.into_iter().zip(wanted).rev();
        let draw = |(mut arms, wanted): (Vec<u32>, usize)| {
            rng.shuffle(&mut arms);
            arms.into_iter().take(wanted)
        };
        bins.flat_map(draw).take(count).collect()
    }
}

impl Model for Calibrated {
    fn see(&mut self, event: Event, evidence: &Evidence) -> bool {
        match event {
            Event::Scored(_) => false,
            Event::Finished(arm) => self.note_finished(arm, evidence),
            Event::Failed(arm) => self.note_failed(arm),
            Event::Sampled(first) => {
                let arms = evidence.arms.iter().skip(first as usize);
                arms.filter(|(_, record)| record.left_out())
                    .for_each(|(arm, _)| _ = self.note_failed(arm));
                false
            }
        }
    }

    /// The bins move, so the arms that have finished or failed are counted again.
    fn grow(&mut self, setup: &Setup, evidence: &Evidence) {
        *self = Self::new(setup, &self.settings, self.share);
        for (arm, record) in evidence.arms.iter() {
            if record.rung() == Some(evidence.ladder.top()) {
                self.note_finished(arm, evidence);
            }
            if record.failed() {
                self.note_failed(arm);
            }
        }
    }

    fn prefetch(&self, arm: u32) {
        self.capacity.levels.prefetch(arm);
    }

    fn refit(&mut self, evidence: &Evidence) {
        if !evidence.violations.is_empty() && self.waived != [0; BINS] {
            for (at, waived) in std::mem::take(&mut self.waived).into_iter().enumerate() {
                self.wanted[at] = (self.wanted[at] + waived).min(self.available[at]);
            }
            self.law = None;
        }
        let curves = self.curves(evidence);
        if self.missing() > 0 || curves.is_empty() {
            return;
        }
        let alphas = match self.settings.alphas.is_empty() {
            true => vec![self.slope(&curves, evidence.ladder)],
            false => self.settings.alphas.clone(),
        };
        let pairs = evidence.ladder.path(0).count() - 1;
        let events = (4 * curves.len() * pairs * alphas.len()) as f64;
        let spread = (2.0 * (events / self.share).ln()).sqrt();
        if self.capacity.mixed() {
            let sample = |curve: &Curve| {
                let rise = curve.stops[curve.stops.len() - 1].score - curve.stops[0].score;
                (self.capacity.features(&curve.capacity), rise)
            };
            self.capacity
                .fit(&curves.iter().map(sample).collect::<Vec<_>>());
        }
        let area = |law: &Law| law.g.iter().sum::<f64>() * law.decay.iter().sum::<f64>();
        self.law = (alphas.iter().map(|&alpha| self.law(&curves, alpha, spread)))
            .min_by(|a, b| area(a).total_cmp(&area(b)));
    }

    fn fitted(&self, evidence: &Evidence) -> Option<Fitted> {
        let alpha = self.law.as_ref()?.alpha;
        let cells = (evidence.ladder.path(0)).flat_map(|rung| SHOWN_RANKS.map(|rank| (rung, rank)));
        let reach = cells.filter_map(|(rung, rank)| {
            let rise = self
                .bias(rank, rung)
                .filter(|_| self.fidelities[rung as usize] < self.target)?;
            Some(Reach { rung, rank, rise })
        });
        Some(Fitted {
            curves: self.curves(evidence),
            reach: reach.collect(),
            weights: self.capacity.weights.clone(),
            alpha: Some(alpha),
        })
    }
}
