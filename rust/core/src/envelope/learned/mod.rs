//! The learned envelope: a forecast of each arm's final score, from its columns and its curve so far.
//!
//! `cases` picks the curves to learn from, `model` fits a `level` for each stop of the ladder and for
//! arms that have not run, and `pool` turns forecasts into bounds. docs/method.md has the reasons.

mod basis;
mod cases;
mod curve;
mod kernel;
mod ladder;
mod level;
mod luck;
mod model;
mod pool;
mod posterior;
mod profile;
mod relevance;
mod risk;
mod saved;
mod warp;

use std::sync::Arc;

use super::{Basis, Envelope, Evidence, Fitted, Forecast, Outlook, Prospect, RungBound};
use crate::base::draw::draw;
use crate::base::parallel::in_parts_of;
use crate::config::curve::Curve;
use crate::config::ladder::Ladder;
use crate::config::setup::{Question, Setup};
use crate::store::arms::Arms;
use crate::store::features::{self, Column};
use cases::Cases;
use ladder::Levels;
use model::{Material, Model};
use pool::{Judge, Target};
use risk::Chances;
pub(crate) use risk::normal_tail;

/// A thread is worth starting for this many forecasts.
const LEAST_PART: usize = 4096;

#[derive(Debug, Clone)]
pub(super) struct Learned {
    columns: Arc<[Column]>,
    levels: Levels,
    earlier: Arc<[Curve]>,
    /// The ledger's share.
    share: f64,
    judge: Option<Arc<Judge>>,
    /// By arm, once there is a fit.
    prospects: Vec<Prospect>,
    uppers: Vec<f64>,
    risk: f64,
}

impl Learned {
    pub fn new(setup: &Setup, share: f64) -> Self {
        Self {
            columns: features::columns(setup).into(),
            levels: Levels::new(&Ladder::new(setup)),
            earlier: setup.earlier.clone(),
            share,
            judge: None,
            prospects: Vec::new(),
            uppers: Vec::new(),
            risk: f64::INFINITY,
        }
    }

    /// The final scores of the earlier search's curves.
    fn earlier_finals(&self) -> impl Iterator<Item = f64> {
        let lasts = self.earlier.iter().filter_map(|curve| curve.stops.last());
        lasts
            .filter(|stop| self.levels.of(Some(stop.rung)) == self.levels.top())
            .map(|s| s.score)
    }

    /// The best final score, and the score that an arm with no guard is measured from.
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
        let finished = (arms.entrants().map(|arm| &arms[arm]))
            .filter(|record| !record.failed() && record.rung() == Some(evidence.ladder.top()));
        let best = finished.map(|record| record.score).reduce(f64::max);
        best.or_else(|| self.earlier_finals().reduce(f64::max))
            .map(|best| (best, best))
    }

    fn cases(&self, evidence: &Evidence, (best, unguarded): (f64, f64)) -> Cases {
        // An arm that has beaten an earlier search's curves shows that they do not speak for this pool.
        let trusted = evidence.violations.is_empty() || self.own_finishers_wanted(evidence) > 0;
        let earlier = if trusted { &self.earlier[..] } else { &[] };
        let centre = |arm| match evidence.standings.holds(arm) && evidence.standings.spread() > 0.0
        {
            true => evidence.arms[arm].score,
            false => Target::of(arm, evidence, unguarded).centre,
        };
        let best = self.earlier_finals().fold(best, f64::max);
        Cases::gather(evidence, &self.levels, earlier, centre, best)
    }

    fn own_finishers_wanted(&self, evidence: &Evidence) -> usize {
        let (setup, options) = (evidence.setup, &evidence.setup.tuning.guided);
        let wanted = match setup.question {
            Question::Front => options.finishers_for_a_front,
            _ if evidence.pressed => options.finishers_when_pressed,
            _ => options.finishers,
        };
        wanted.saturating_sub(evidence.arms.at_rung()[evidence.ladder.top() as usize])
    }

    /// Whether the arm's final score is in doubt, and matters.
    #[inline]
    fn open(&self, arm: u32, evidence: &Evidence) -> bool {
        let record = &evidence.arms[arm];
        !record.failed() && record.rung() != Some(evidence.ladder.top())
    }

    #[inline]
    fn prospect(&self, judge: &Judge, arm: u32, evidence: &Evidence) -> Prospect {
        let target = Target::of(arm, evidence, judge.unguarded);
        let point = judge.point(arm, target.centre, &self.columns, &self.levels, evidence);
        let prospect = judge.prospect(self.levels.of(evidence.arms[arm].rung()), &point, target);
        match evidence
            .standings
            .leader()
            .is_some_and(|leader| leader.arm == arm)
        {
            true => Prospect {
                chance: 0.0,
                ..prospect
            },
            false => prospect,
        }
    }

    #[inline]
    fn upper_of(&self, judge: &Judge, arm: u32, evidence: &Evidence) -> f64 {
        let (level, prospect) = (
            self.levels.of(evidence.arms[arm].rung()),
            &self.prospects[arm as usize],
        );
        judge.upper(level, prospect, Target::of(arm, evidence, judge.unguarded))
    }

    /// Forecasts these arms, but of the untried only this share. Returns the sum of those ones' needs.
    fn forecast_all(
        &mut self,
        judge: &Judge,
        arms: &[u32],
        share: f32,
        evidence: &Evidence,
    ) -> f32 {
        let mut prospects = vec![Prospect::UNSEEN; arms.len()];
        let untried = |arm: u32| !evidence.arms[arm].started();
        in_parts_of(LEAST_PART, &mut prospects, |first, part| {
            for (prospect, &arm) in part.iter_mut().zip(&arms[first..]) {
                if !untried(arm) || draw(!evidence.setup.seed, arm) < share {
                    *prospect = self.prospect(judge, arm, evidence);
                }
            }
        });
        let mut needs = 0.0;
        for (&arm, prospect) in arms.iter().zip(prospects) {
            self.prospects[arm as usize] = prospect;
            needs += if untried(arm) { prospect.need } else { 0.0 };
        }
        needs
    }
}

impl Envelope for Learned {
    fn basis(&self) -> Basis {
        Basis::Learned
    }

    fn repeats_narrow(&self, rung: u8) -> bool {
        self.levels.of(Some(rung)) == self.levels.top()
    }

    fn upper(&self, highest: RungBound, _: &mut dyn Iterator<Item = RungBound>) -> f64 {
        highest.ceiling + highest.margin
    }

    fn upper_after(&self, arm: u32, rung: u8, score: f64, _margin: f64, _before: f64) -> f64 {
        self.forecast(arm, rung, score).ceiling
    }

    /// From all that was noted of the arm, and not from this score alone.
    #[inline]
    fn forecast(&self, arm: u32, _rung: u8, _score: f64) -> Forecast {
        let ceiling = self.uppers.get(arm as usize).copied();
        Forecast {
            ceiling: ceiling.unwrap_or(f64::INFINITY),
            ..Forecast::NONE
        }
    }

    fn set_uppers(&self, arms: &mut Arms) -> u8 {
        let top = self.levels.stops[self.levels.stops.len() - 1];
        arms.set_uppers_below(top, |arm| self.forecast(arm, 0, 0.0).ceiling);
        top
    }

    fn grow(&mut self, setup: &Setup, _evidence: &Evidence) {
        *self = Self::new(setup, self.share);
    }

    fn note_score(&mut self, arm: u32, evidence: &Evidence) -> bool {
        let Some(judge) = self.judge.as_deref() else {
            return self.finishers_wanted(evidence) == 0;
        };
        if self.open(arm, evidence) {
            self.prospects[arm as usize] = self.prospect(judge, arm, evidence);
            self.uppers[arm as usize] = self.upper_of(judge, arm, evidence);
        } else {
            self.prospects[arm as usize] = Prospect::SETTLED;
        }
        true
    }

    fn note_failed(&mut self, _arm: u32) -> bool {
        self.judge.is_some()
    }

    fn refit(&mut self, evidence: &Evidence) {
        let ready = self.judge.is_some() || self.finishers_wanted(evidence) == 0;
        let Some(centres) = ready.then(|| self.centres(evidence)).flatten() else {
            (self.judge, self.risk) = (None, f64::INFINITY);
            (self.prospects, self.uppers) = Default::default();
            return;
        };
        let (options, size) = (&evidence.setup.tuning.forecast, evidence.arms.len());
        let model = Model::fit(&Material {
            cases: &self.cases(evidence, centres),
            levels: &self.levels,
            columns: &self.columns,
            earlier: &self.earlier,
            epsilon: evidence.terms.epsilon,
            options,
        });
        let mut judge = Judge::new(model, centres.1, options.optimism);
        self.prospects.resize(size, Prospect::UNSEEN);
        self.uppers.resize(size, f64::INFINITY);
        let open: Vec<u32> = evidence
            .field()
            .filter(|&arm| self.open(arm, evidence))
            .collect();

        // While a part of the untried arms gives work enough, the rest need no forecast.
        let started = evidence.arms.at_rung().iter().sum::<usize>() + evidence.log.count_out();
        let share = (options.window + 2 * started) as f32 / open.len() as f32;
        if self.forecast_all(&judge, &open, share, evidence) < 1.0 && share < 1.0 {
            self.forecast_all(&judge, &open, 1.0, evidence);
        }
        let mut chances = Chances::new();
        open.iter()
            .for_each(|&arm| chances.add(self.prospects[arm as usize].chance));
        self.risk = chances.total();
        judge.set_cut(chances.cut(self.share));
        for &arm in &open {
            self.uppers[arm as usize] = self.upper_of(&judge, arm, evidence);
        }

        self.judge = Some(Arc::new(judge));
    }

    fn finishers_wanted(&self, evidence: &Evidence) -> usize {
        match self.judge {
            Some(_) => 0,
            None => self
                .own_finishers_wanted(evidence)
                .saturating_sub(self.earlier_finals().count()),
        }
    }

    fn outlook(&self) -> Option<Outlook<'_>> {
        Some(Outlook {
            prospects: &self.prospects,
            risk: self.risk,
        })
    }

    fn expected_final(&self, arm: u32, evidence: &Evidence) -> Option<f64> {
        let judge = self.judge.as_deref().filter(|_| self.open(arm, evidence))?;
        let prospect = Some(self.prospects[arm as usize]).filter(|p| p.spread > 0.0)?;
        Some(
            Target::of(arm, evidence, judge.unguarded).centre
                + judge.model.warp.ahead(prospect.mean),
        )
    }

    fn fitted(&self, evidence: &Evidence) -> Option<Fitted> {
        let cases = self.cases(evidence, self.centres(evidence)?);
        Some(saved::fitted(
            self,
            self.judge.as_deref()?,
            &cases,
            evidence,
        ))
    }
}
