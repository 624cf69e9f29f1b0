//! The learned envelope.

mod regression;

use statrs::distribution::{ContinuousCDF, StudentsT};

use super::{Basis, Envelope, Evidence, Forecast};
use crate::knob;
use crate::ladder::Ladder;
use crate::levels::Levels;
use crate::prefetch::prefetch;
use crate::setup::Setup;
use regression::{Fit, Point};

const KEPT: usize = 512;
const RISK_SAMPLE: usize = 4096;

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
    fit: Option<Fit>,
    quantile: f64,
}

#[derive(Debug, Clone)]
pub(super) struct Learned {
    levels: Levels,
    trail: Vec<f64>,
    rungs: Vec<Rung>,
    risk: f64,
    finishers: usize,
    least: usize,
    mix: f64,
    rng: fastrand::Rng,
}

impl Learned {
    pub fn new(setup: &Setup, risk: f64) -> Self {
        Self {
            levels: Levels::new(&setup.capacity),
            trail: vec![0.0; setup.capacity.len()],
            rungs: vec![Rung::default(); setup.fidelities.len() - 1],
            risk: risk * knob("risk", 1.0),
            finishers: 0,
            least: knob("least", 6.0) as usize,
            mix: knob("mix", 0.0),
            rng: fastrand::Rng::with_seed(setup.seed),
        }
    }

    #[inline]
    fn point(&self, arm: u32, rung: u8, score: f64) -> Point {
        let trail = if rung == 0 { score } else { self.trail[arm as usize] };
        Point { score, trail, rank: self.levels.rank(arm) }
    }
}

impl Envelope for Learned {
    fn basis(&self) -> Basis {
        Basis::Learned
    }

    fn forecast(&self, arm: u32, rung: u8, score: f64) -> Forecast {
        let at = &self.rungs[rung as usize];
        let Some(fit) = &at.fit else {
            return Forecast { expected: f64::NEG_INFINITY, ceiling: f64::INFINITY };
        };
        let (expected, spread) = fit.predict(self.point(arm, rung, score));
        Forecast { expected, ceiling: expected + at.quantile * spread }
    }

    fn prefetch(&self, arm: u32) {
        prefetch(&self.trail[arm as usize]);
    }

    fn observe(&mut self, arm: u32, from: (u8, f64), to: (u8, f64), ladder: &Ladder) -> bool {
        let before = self.point(arm, from.0, from.1);
        self.trail[arm as usize] = from.1 + self.mix * (before.trail - from.1);
        if ladder.next(from.0) != to.0 {
            return false;
        }
        let climb = Climb { arm, from: before, to: self.point(arm, to.0, to.1) };
        self.finishers += usize::from(to.0 == ladder.top());
        let rung = &mut self.rungs[from.0 as usize];
        rung.seen += 1;
        if rung.climbs.len() < KEPT {
            rung.climbs.push(climb);
        } else if let Some(slot) = rung.climbs.get_mut(self.rng.usize(..rung.seen)) {
            *slot = climb;
        }
        self.finishers >= self.least
    }

    fn refit(&mut self, evidence: &Evidence) {
        let ladder = evidence.ladder;
        if self.finishers < self.least {
            return;
        }
        let path: Vec<u8> = ladder.path(0).collect();
        let mut later: std::collections::HashMap<u32, f64> = Default::default();
        let lambda = knob("lambda", 0.0);
        for &rung in path.iter().rev().skip(1) {
            let above = self.rungs.get(ladder.next(rung) as usize).and_then(|r| r.fit.as_ref());
            let climbs = &self.rungs[rung as usize].climbs;
            let points: Vec<Point> = climbs.iter().map(|c| c.from).collect();
            let targets: Vec<(f64, f64)> = climbs.iter().map(|c| {
                let (t, s) = above.map_or((c.to.score, 0.0), |fit| fit.predict(c.to));
                (later.get(&c.arm).map_or(t, |l| t + lambda * (l - t)), s)
            }).collect();
            later = climbs.iter().zip(&targets).map(|(c, t)| (c.arm, t.0)).collect();
            let fit = Fit::new(&points, &targets, above);
            self.rungs[rung as usize].fit = Some(fit);
        }
        let student = |fit: &Fit| StudentsT::new(0.0, 1.0, fit.freedom).unwrap();
        let stride = evidence.arms.len().div_ceil(RISK_SAMPLE);
        let mut chances: Vec<f64> = (0..evidence.arms.len() as u32).step_by(stride).filter_map(|arm| {
            let record = &evidence.arms[arm];
            let rung = record.rung().filter(|_| !record.failed())?;
            let fit = self.rungs.get(rung as usize)?.fit.as_ref()?;
            let (expected, spread) = fit.predict(self.point(arm, rung, record.score));
            let t = (evidence.bar - expected) / spread;
            t.is_finite().then(|| student(fit).sf(t))
        }).collect();
        chances.sort_unstable_by(f64::total_cmp);
        let mut total = 0.0;
        let mut cut = self.risk * knob("cap", 0.5);
        for chance in chances {
            total += chance * stride as f64;
            if total > self.risk {
                cut = cut.min(chance * 0.9);
                break;
            }
        }
        cut = cut.max(knob("floor", 0.0));
        for rung in &mut self.rungs {
            if let Some(fit) = &rung.fit {
                rung.quantile = -student(fit).inverse_cdf(cut);
            }
        }
    }

    fn finishers_wanted(&self) -> usize {
        if self.rungs.is_empty() { 0 } else { self.least.saturating_sub(self.finishers) }
    }

    fn probes(&self, count: usize, evidence: &Evidence) -> Vec<u32> {
        let arms = evidence.arms;
        let open = |arm: u32| arms[arm].idle() && !arms[arm].probed() && arms[arm].rung() < Some(evidence.ladder.top());
        let mut picked: Vec<u32> = Vec::new();
        let power = knob("power", 0.5);
        for i in 0..count {
            let high = ((count - i) as f64 / count as f64).powf(power);
            let low = ((count - i - 1) as f64 / count as f64).powf(power);
            let distance = |arm: u32| { let r = self.levels.rank(arm); (low - r).max(r - high).max(0.0) };
            let best = (0..arms.len() as u32).filter(|&a| open(a) && !picked.contains(&a))
                .max_by(|&a, &b| distance(b).total_cmp(&distance(a)).then(arms[a].score.total_cmp(&arms[b].score)));
            picked.extend(best);
        }
        picked
    }
}
