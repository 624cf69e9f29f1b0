//! The learned envelope: a forecast of each arm's final score, from its columns and its curve so far.
//!
//! `cases` picks the curves to learn from, `model` fits a `level` for each stop of the ladder and for
//! arms that have not run, `pool` turns a forecast into a bound, and `survey` keeps every arm's.
//! docs/method.md has the reasons.

mod basis;
mod cases;
mod curve;
mod kernel;
mod ladder;
mod level;
mod luck;
mod memo;
mod model;
mod pool;
mod posterior;
mod profile;
mod relevance;
mod risk;
mod saved;
mod survey;
mod warp;

use std::sync::Arc;

use super::{Basis, Envelope, Evidence, Fitted, Forecast, Outlook, RungBound};
use crate::base::draw::draw;
use crate::config::curve::Curve;
use crate::config::ladder::Ladder;
use crate::config::setup::{Question, Setup};
use crate::store::arms::Arms;
use crate::store::features::{self, Column};
use crate::store::log::Job;
use cases::{Cases, Subject};
use ladder::Levels;
use model::{Material, Model};
use pool::{Judge, Target};
pub(crate) use risk::normal_tail;
use survey::Survey;

#[derive(Debug, Clone)]
pub(super) struct Learned {
    columns: Arc<[Column]>,
    levels: Levels,
    earlier: Arc<[Curve]>,
    /// The ledger's share.
    share: f64,
    seed: u64,
    judge: Option<Arc<Judge>>,
    survey: Survey,
    /// The arms that may be cases, and for each level the share of those beyond it that are.
    candidates: Vec<u32>,
    shares: Vec<f32>,
}

impl Learned {
    pub fn new(setup: &Setup, share: f64) -> Self {
        Self {
            columns: features::columns(setup).into(),
            levels: Levels::new(&Ladder::new(setup)),
            earlier: setup.earlier.clone(),
            share,
            seed: setup.seed,
            judge: None,
            survey: Survey::default(),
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
        let finished = arms
            .finished()
            .iter()
            .map(|&arm| &arms[arm])
            .filter(|record| !record.failed());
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
        let mut candidates: Vec<u32> = self
            .candidates
            .iter()
            .chain(evidence.violations.keys())
            .copied()
            .collect();
        candidates.sort_unstable();
        candidates.dedup();
        Cases::gather(&candidates, evidence, &self.levels, earlier, centre, best)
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

    /// Notes an arm that has got to this level, if that may make it a case.
    #[inline]
    fn consider(&mut self, arm: u32, level: u8) {
        let share = self.shares.get(level as usize - 1);
        if share.is_none_or(|&share| draw(self.seed, arm) < share) {
            self.candidates.push(arm);
        }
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
    fn forecast(&self, arm: u32, rung: u8, _score: f64) -> Forecast {
        let upper = |judge| self.survey.upper(arm, self.levels.of(Some(rung)), judge);
        Forecast {
            ceiling: self.judge.as_deref().map_or(f64::INFINITY, upper),
            ..Forecast::NONE
        }
    }

    fn expected(&self, _arm: u32, _rung: u8, _score: f64) -> f64 {
        Forecast::NONE.expected
    }

    fn set_uppers(&self, arms: &mut Arms) -> u8 {
        let top = self.levels.stops[self.levels.stops.len() - 1];
        match self.judge.as_deref() {
            Some(judge) => self.survey.write_uppers(arms, judge),
            None => {
                let open = |arm: &u32| !arms[*arm].failed() && arms[*arm].rung() != Some(top);
                let open: Vec<u32> = arms.entrants().filter(open).collect();
                arms.set_uppers(&open, |_, _| f64::INFINITY);
            }
        }
        top
    }

    fn set_first_uppers(&self, arms: &mut Arms, jobs: &[Job], ids: &[u32], _margin: f64) {
        for arm in ids.iter().map(|&id| jobs[id as usize].arm) {
            let upper = |judge| self.survey.upper_of(arm, &arms[arm], judge);
            arms.set_upper(arm, self.judge.as_deref().map_or(f64::INFINITY, upper));
        }
    }

    fn prefetch(&self, arm: u32) {
        self.survey.prefetch(arm);
    }

    fn grow(&mut self, setup: &Setup, _evidence: &Evidence) {
        (self.columns, self.judge, self.survey) =
            (features::columns(setup).into(), None, Survey::default());
    }

    #[inline]
    fn note_score(&mut self, arm: u32, evidence: &Evidence) -> bool {
        if let Some(rung) = evidence.arms[arm].rung() {
            self.consider(arm, self.levels.of(Some(rung)));
        }
        match self.judge.as_deref() {
            Some(judge) => {
                self.survey.update(arm, judge, evidence);
                true
            }
            None => self.finishers_wanted(evidence) == 0,
        }
    }

    fn note_first_scores(&mut self, ids: &[u32], evidence: &Evidence) -> bool {
        let mut news = false;
        for &id in ids {
            news |= self.note_score(evidence.log.jobs[id as usize].arm, evidence);
        }
        news
    }

    fn note_failed(&mut self, arm: u32) -> bool {
        self.consider(arm, 1);
        self.survey.note_failed(arm);
        self.judge.is_some()
    }

    fn refit(&mut self, evidence: &Evidence) {
        let ready = self.finishers_wanted(evidence) == 0;
        let Some(centres) = ready.then(|| self.centres(evidence)).flatten() else {
            (self.judge, self.survey) = (None, Survey::default());
            return;
        };
        let cases = self.cases(evidence, centres);
        let mut options = evidence.setup.tuning.forecast;
        let crowd = (evidence.field().len() as f32 / options.crowd).ln();
        let crowd = crowd.min(options.most_crowded).max(0.0);
        options.even_depth += options.depth_of_crowd * crowd;
        options.evenness += options.evenness_of_crowd * crowd;
        let model = Model::fit(&Material {
            cases: &cases,
            levels: &self.levels,
            columns: &self.columns,
            earlier: &self.earlier,
            epsilon: evidence.terms.epsilon,
            options: &options,
        });
        let own = cases.all.iter().filter_map(|case| match case.subject {
            Subject::Arm(arm) => Some(arm),
            Subject::Earlier(_) => None,
        });
        (self.candidates, self.shares) = (own.collect(), cases.shares);
        let mut judge = Judge::new(
            model,
            self.columns.clone(),
            self.levels.clone(),
            centres,
            evidence,
        );
        self.survey.take(&mut judge, self.share, evidence);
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
        Some(self.survey.outlook())
    }

    fn expected_final(&self, arm: u32, evidence: &Evidence) -> Option<f64> {
        let judge = self
            .judge
            .as_deref()
            .filter(|_| survey::open(arm, evidence))?;
        let target = judge.target(arm, evidence);
        let prospect = Some(judge.prospect_of(arm, target, evidence)).filter(|p| p.spread > 0.0)?;
        Some(target.centre + judge.model.warp.ahead(prospect.mean))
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
