//! The learned envelope: a forecast of each arm's final score, from its columns and its curve so far.
//!
//! `cases` picks the curves that a [`Forecaster`] is fitted on, `risk_model` turns its predictions into
//! bounds, and `predictions` keeps every arm's. docs/method.md has the reasons.

mod cases;
mod novelty;
mod odds;
mod predictions;
mod risk_model;
mod sampling;
mod saved;
mod screen;

use std::ops::Range;
use std::sync::Arc;

use super::{Event, Evidence, Fitted, Forecast, Model, Predictions, Statistics};
use crate::base::draw::draw;
use crate::config::curve::Curve;
use crate::config::ladder::Ladder;
use crate::config::setup::Setup;
use crate::forecast::{Forecaster, Levels};
use crate::store::arms::{Arm, Arms};
use crate::store::features::Columns;
use cases::{Cases, Subject};
use novelty::Novelty;
use predictions::{PoolPredictions, open};
use risk_model::{RiskModel, Target};

#[derive(Debug, Clone)]
pub(super) struct Learned {
    columns: Arc<Columns>,
    /// The size of the pool when their ranks were worked out.
    coded: usize,
    /// The first pool, and the arms that the user added. A space's own points count as its first.
    batches: Vec<Range<u32>>,
    levels: Levels,
    earlier: Arc<[Curve]>,
    /// The odds that the ledger allows.
    share: f64,
    seed: u64,
    model: Option<Arc<RiskModel>>,
    pool: PoolPredictions,
    /// The arms that may be cases, and for each level the share of those beyond it that are.
    candidates: Vec<u32>,
    shares: Vec<f32>,
}

impl Learned {
    pub fn new(setup: &Setup, share: f64) -> Self {
        Self {
            columns: Columns::new(setup).into(),
            coded: setup.capacity.len(),
            batches: std::iter::once(0..setup.capacity.len() as u32).collect(),
            levels: Levels::new(&Ladder::new(setup)),
            earlier: setup.earlier.clone(),
            share,
            seed: setup.seed,
            model: None,
            pool: PoolPredictions::default(),
            candidates: Vec::new(),
            shares: Vec::new(),
        }
    }

    /// The final scores of the earlier search's curves.
    fn earlier_finals(&self) -> impl Iterator<Item = f64> {
        let lasts = self.earlier.iter().filter_map(|curve| curve.stops.last());
        lasts
            .filter(|stop| self.levels.of(Some(stop.rung)) == self.levels.top())
            .map(|s| s.score)
    }

    /// The best final score, and the score that an arm with no guard is measured from. Until an arm
    /// has finished, both are the best score at the highest rung.
    fn centres(&self, evidence: &Evidence) -> Option<(f64, f64)> {
        let arms = evidence.arms;
        let members = evidence
            .standings
            .members()
            .iter()
            .map(|member| arms[member.arm].score);
        if let Some(best) = members.clone().reduce(f64::max) {
            return Some((best, members.fold(best, f64::min)));
        }
        let finished = arms
            .finished()
            .iter()
            .map(|&arm| &arms[arm])
            .filter(|record| !record.failed());
        let best = finished.map(|record| record.score).reduce(f64::max);
        best.or_else(|| self.earlier_finals().reduce(f64::max))
            .or_else(|| {
                let rung = arms.at_rung().iter().rposition(|&count| count > 0)? as u8;
                let there = |record: &&Arm| !record.failed() && record.rung() == Some(rung);
                let records = arms.entrants().map(|arm| &arms[arm]);
                records
                    .filter(there)
                    .map(|record| record.score)
                    .reduce(f64::max)
            })
            .map(|best| (best, best))
    }

    fn cases(&self, evidence: &Evidence, (best, unguarded): (f64, f64)) -> Cases {
        // An arm that has beaten an earlier search's curves shows that they do not speak for this pool.
        let trusted = evidence.violations.is_empty() || evidence.arms.finished().len() < 3;
        let earlier = if trusted { &self.earlier[..] } else { &[] };
        let centre = |arm| match evidence.standings.holds(arm) && evidence.standings.spread() > 0.0
        {
            true => evidence.arms[arm].score,
            false => Target::of(arm, evidence, unguarded).centre,
        };
        let best = self.earlier_finals().fold(best, f64::max);
        self.gather(evidence, earlier, centre, best)
    }

    /// Whether there is enough for a first fit.
    fn ready(&self, evidence: &Evidence) -> bool {
        let (arms, at_rung) = (evidence.arms, evidence.arms.at_rung());
        let (scored, open) = (at_rung.iter().sum::<usize>(), evidence.field().len());
        scored
            >= evidence
                .openers
                .min(open.saturating_sub(arms.failed + arms.excluded))
            || at_rung[at_rung.len() - 1] > 0
            || !self.earlier.is_empty()
    }

    /// Notes an arm that has got to this level, if that may make it a case.
    #[inline]
    fn consider(&mut self, arm: u32, level: u8) {
        let share = self.shares.get(level as usize - 1);
        if share.is_none_or(|&share| draw(self.seed, arm) < share) {
            self.candidates.push(arm);
        }
    }
}

impl Model for Learned {
    fn prefetch(&self, arm: u32) {
        self.pool.prefetch(arm);
        self.columns.prefetch(arm);
    }

    fn grow(&mut self, setup: &Setup, evidence: &Evidence) {
        let arms = setup.capacity.len();
        let last = self.batches.pop().unwrap_or_default();
        match setup.sampled {
            true => self.batches.push(0..arms as u32),
            false => self.batches.extend([last.clone(), last.end..arms as u32]),
        }
        let few = setup.sampled
            && arms as f64 <= (1.0 + setup.tuning.guided.recode_growth) * self.coded as f64;
        let plain = !setup.noisy() && setup.prior.is_none() && evidence.standings.one_guard();
        let extended = (few && plain).then(|| self.columns.extended(setup));
        match (extended.flatten(), self.model.as_mut()) {
            (Some(columns), Some(model)) => {
                self.columns = columns.into();
                Arc::make_mut(model).columns = self.columns.clone();
                self.pool.grow(arms);
            }
            _ => {
                (self.columns, self.coded) = (Columns::new(setup).into(), arms);
                (self.model, self.pool) = (None, PoolPredictions::default());
            }
        }
    }

    fn see(&mut self, event: Event, evidence: &Evidence) -> bool {
        match event {
            Event::Scored(arms) => {
                for &arm in arms {
                    if let Some(rung) = evidence.arms[arm].rung() {
                        self.consider(arm, self.levels.of(Some(rung)));
                    }
                }
                match (self.model.as_deref(), arms) {
                    (None, _) => return self.ready(evidence),
                    (_, &[arm]) if !open(arm, evidence) => self.pool.settle(arm),
                    (Some(model), _) => self.pool.update(arms, model, evidence, |_, _, _| {}),
                }
            }
            Event::Failed(arm) => {
                self.consider(arm, 1);
                self.pool.settle(arm);
            }
            Event::Finished(_) | Event::Sampled(_) => return false,
        }
        self.model.is_some()
    }

    fn refit(&mut self, evidence: &Evidence) {
        let ready = self.model.is_some() || self.ready(evidence);
        let Some(centres) = ready.then(|| self.centres(evidence)).flatten() else {
            (self.model, self.pool) = (None, PoolPredictions::default());
            return;
        };
        let cases = self.cases(evidence, centres);
        let tuning = &evidence.setup.tuning;
        let forecaster = Forecaster::fit(&cases.curves, &self.levels, &cases.census, tuning);
        let own = cases.subjects.iter().filter_map(|subject| match *subject {
            Subject::Arm(arm) => Some(arm),
            Subject::Earlier(_) => None,
        });
        (self.candidates, self.shares) = (own.collect(), cases.curves.shares);
        let mut model = RiskModel::new(
            forecaster,
            self.columns.clone(),
            self.levels.clone(),
            (
                Novelty::new(&self.columns, &self.batches, &self.candidates),
                sampling::Sampling::new(&self.candidates, evidence),
            ),
            centres,
            evidence,
        );
        self.pool.take(&mut model, self.share, evidence);
        self.model = Some(Arc::new(model));
    }

    fn fitted(&self, evidence: &Evidence) -> Option<Fitted> {
        let cases = self.cases(evidence, self.centres(evidence)?);
        Some(saved::fitted(
            self,
            self.model.as_deref()?,
            &cases,
            evidence,
        ))
    }
}

impl Forecast for Learned {
    fn predictions(&self) -> Predictions<'_> {
        self.pool.view()
    }

    #[inline]
    fn upper(&self, arm: u32) -> f64 {
        (self.model.as_deref()).map_or(f64::INFINITY, |model| self.pool.upper(arm, model))
    }

    fn write_uppers(&self, arms: &mut Arms) {
        let Some(model) = self.model.as_deref() else {
            let top = self.levels.stops.last().copied();
            let open = |arm: &u32| !arms[*arm].failed() && arms[*arm].rung() != top;
            let open: Vec<u32> = arms.entrants().filter(open).collect();
            return open
                .iter()
                .for_each(|&arm| arms.set_upper(arm, f64::INFINITY));
        };
        self.pool.write_uppers(arms, model);
    }

    fn admit(&mut self, arms: Range<u32>, evidence: &Evidence) -> bool {
        let model = self.model.as_deref();
        model.inspect(|model| self.pool.admit(arms, model, evidence));
        model.is_some()
    }

    fn quantiles(&self, arms: Range<u32>, evidence: &Evidence) -> Vec<Option<[f64; 3]>> {
        let Some(model) = self.model.as_deref() else {
            return Vec::new();
        };
        let (first, mut all) = (arms.start, vec![None; arms.len()]);
        let arms: Vec<u32> = arms.filter(|&arm| open(arm, evidence)).collect();
        let (forecaster, target) = (&model.forecaster, |arm| model.target(arm, evidence));
        model.tiles(&arms, target, evidence, |tile| {
            for (at, said) in tile.predictions() {
                let (arm, centre) = (arms[at as usize], target(arms[at as usize]).centre);
                // Far from the bar a warped quantile is rough, and undoing the warp would blow that up.
                let score = |own: f32| centre + forecaster.warp.invert(own.max(forecaster.lowest));
                all[(arm - first) as usize] = Some(said.quantiles.map(score));
            }
        });
        all
    }

    fn chance_of(&self, curve: &Curve) -> Option<f64> {
        self.model.as_deref()?.chance_of(curve)
    }

    fn statistics(&self, sample_with: Option<&[u32]>, evidence: &Evidence) -> Option<Statistics> {
        let model = self.model.as_deref()?;
        let mut all = Statistics {
            contexts: model.forecaster.contexts().flatten().copied().collect(),
            unit: model.forecaster.warp.unit,
            ..Statistics::default()
        };
        let (arms, stands_for) = self.pool.sample(sample_with, evidence);
        let target = |arm| model.target(arm, evidence);
        model.tiles(&arms, target, evidence, |tile| {
            all.inputs.extend(tile.inputs());
            for (at, said) in tile.predictions() {
                let arm = arms[at as usize];
                let odds = model.cautious(&said, arms[at as usize], tile.level)[0];
                all.arms.push(arm);
                all.stands_for.push(stands_for[at as usize]);
                all.levels.push(tile.level);
                all.outputs
                    .extend([odds, said.chance].into_iter().chain(said.quantiles));
                all.centres.push(target(arm).centre);
                all.bars.push(target(arm).bar);
            }
        });
        Some(all)
    }
}
