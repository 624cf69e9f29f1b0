//! Steps toward a better answer. Opening an arm, taking one further and proposing a new point are all
//! ranked by one rule, that of [`Acquisition`], on one model, the [`Surrogate`].

use std::sync::{Arc, OnceLock};

use super::agenda::free;
use super::earlier_sweeps;
use crate::certify::state::State;
use crate::store::log::Fate;
use crate::store::points::ArmPoints;
use crate::surrogate::{
    Acquisition, Candidate, Frame, Hyperparameters, MOST_RUNS, Outlook, PARENTS, Price, Proposer,
    Run, Surrogate,
};

/// The untried arms that are looked at for one step: some at random, and the newest, which were proposed.
const DRAWN: usize = 24;
const NEWEST: u32 = 8;
/// The hyperparameters take these steps each time that the scores have grown by this part, or by that of this many.
const STEPS: usize = 4;
const GROWTH: f64 = 0.08;
const LATE: usize = 1000;
/// Beyond this many arms that have run, the poorest are not read again.
const REMEMBERED: usize = 4 * MOST_RUNS;
/// A step with a lower logarithm of its worth is worth nothing.
const WORTHLESS: f64 = -14.0;

/// The arms by falling value, as they stand.
#[derive(Debug)]
struct Ranking {
    incumbent: f64,
    ranked: Vec<(f64, u32)>,
    /// The best few runs, and the best untried arms.
    seeds: Vec<Candidate>,
}

#[derive(Debug, Clone)]
pub(super) struct Planner {
    points: ArmPoints,
    /// The arms that have had a job, the oldest first, and the jobs that were read for that.
    begun: Vec<u32>,
    read: usize,
    hyperparameters: Hyperparameters,
    /// The jobs counted when they were last tuned.
    tuned: usize,
    trust: f64,
    /// How many arms had finished when one last did, and the spend then.
    finished: (usize, f64),
    /// These follow from the rest and from the state, so when they are worked out changes no decision.
    /// The model holds for as long as the jobs counted and issued are these, and so is the last suspected.
    fitted_at: (usize, usize, Option<u32>),
    model: OnceLock<Arc<(Vec<Run>, Surrogate)>>,
    ranking: OnceLock<Arc<Ranking>>,
}

impl Planner {
    pub fn new(state: &State) -> Self {
        Self {
            points: ArmPoints::new(state.setup()),
            begun: Vec::new(),
            read: 0,
            hyperparameters: Hyperparameters::default(),
            tuned: 0,
            trust: 0.0,
            finished: (0, 0.0),
            fitted_at: (0, 0, None),
            model: OnceLock::new(),
            ranking: OnceLock::new(),
        }
    }

    pub fn grow(&mut self, state: &State) {
        self.points = ArmPoints::new(state.setup());
    }

    /// Call it after any change to the state.
    pub fn update(&mut self, state: &State) {
        self.ranking = OnceLock::new();
        for job in &state.log().jobs[self.read..] {
            if job.seed == 0 && !self.begun.contains(&job.arm) {
                self.begun.push(job.arm);
            }
            if self.begun.len() > REMEMBERED {
                let score = |at: &usize| {
                    Some(&state.arms()[self.begun[*at]])
                        .filter(|own| !own.failed())
                        .map_or(f64::MIN, |own| own.score)
                };
                let poorest = (MOST_RUNS / 2..REMEMBERED - MOST_RUNS)
                    .min_by(|a, b| score(a).total_cmp(&score(b)));
                self.begun.remove(poorest.unwrap_or(0));
            }
        }
        self.read = state.log().jobs.len();
        let (finished, spent) = (state.arms().finished().len(), state.spend().committed);
        if finished != self.finished.0 || spent < self.finished.1 || !state.plans() {
            self.finished = (finished, spent);
        }
        let counted = state.log().counted.len();
        let now = (counted, self.read, state.suspected().last().copied());
        if now != std::mem::replace(&mut self.fitted_at, now) {
            self.model = OnceLock::new();
        }
        if counted > self.tuned + (GROWTH * self.tuned.min(LATE) as f64) as usize {
            let steps = if self.tuned == 0 { 4 * STEPS } else { STEPS };
            self.trust =
                f64::from(earlier_sweeps::trust(state) * state.setup().tuning.like.prior_mean);
            let mut fitted = self.hyperparameters.clone();
            self.model = self.fit(state, (&mut fitted, steps)).into();
            (self.hyperparameters, self.tuned) = (fitted, counted);
        }
    }

    fn fit(
        &self,
        state: &State,
        tuning: (&mut Hyperparameters, usize),
    ) -> Arc<(Vec<Run>, Surrogate)> {
        let runs = self.runs(state);
        let surrogate = Surrogate::fit(&runs, self.frame(state), tuning);
        Arc::new((runs, surrogate))
    }

    fn model(&self, state: &State) -> &(Vec<Run>, Surrogate) {
        self.model
            .get_or_init(|| self.fit(state, (&mut self.hyperparameters.clone(), 0)))
    }

    fn frame<'a>(&'a self, state: &'a State) -> Frame<'a> {
        let (setup, lawful) = (state.setup(), state.setup().law_fidelities());
        let finite = lawful.iter().all(|own| own.is_finite());
        Frame {
            choices: &self.points.choices,
            fidelities: if finite { lawful } else { &setup.fidelities },
            tuning: &state.setup().tuning,
        }
    }

    fn hint(&self, state: &State, arm: u32) -> f64 {
        (state.setup().hints.first()).map_or(0.0, |hints| self.trust * hints[arm as usize])
    }

    fn runs(&self, state: &State) -> Vec<Run> {
        let suspects = (state
            .suspected()
            .iter()
            .map(|&id| &state.log().jobs[id as usize]))
        .filter(|job| job.fate == Fate::Out);
        let run = |&arm: &u32| {
            let record = &state.arms()[arm];
            let suspect = suspects.clone().any(|job| job.arm == arm);
            let mut scores: Vec<_> = (state.arms().tallies(arm, state.log()))
                .map(|own| (own.rung, own.mean))
                .collect();
            scores.reverse();
            Run {
                point: self.points.of(arm),
                failed: record.failed() && !record.excluded() || suspect,
                pending: record.busy() && !suspect && state.finish(arm).is_none(),
                hint: self.hint(state, arm),
                scores,
            }
        };
        self.begun.iter().map(run).collect()
    }

    fn acquisition<'a>(&self, state: &'a State, incumbent: f64) -> Acquisition<'a> {
        let options = &state.setup().tuning.value;
        Acquisition {
            early: state
                .share_left()
                .unwrap_or(options.early_without_budget.into()),
            incumbent,
            options,
        }
    }

    /// Of training at this `unit_cost` from a part of the way, if the budget allows it.
    fn price(state: &State, unit_cost: f64, left: f64) -> Option<Price> {
        let whole = unit_cost * state.ladder().fidelity(state.ladder().top());
        state.affords(whole * left).then_some(Price {
            relative: if whole > 0.0 {
                whole / state.training()
            } else {
                1.0
            },
            left,
        })
    }

    /// What is taken from the value of a new arm. Each promises more than those that were looked at, so
    /// without this none might ever be finished.
    fn reluctance(&self, state: &State) -> f32 {
        let options = &state.setup().tuning.value;
        let since = state.spend().committed - self.finished.1;
        options.impatience * (since / state.training()).clamp(0.0, 10.0).min(10.0) as f32
            + options.finish_first * f32::from(state.leader().is_none())
    }

    fn untried(&self, state: &State) -> Vec<u32> {
        let field = state.evidence().field();
        let mut rng = fastrand::Rng::with_seed(state.setup().seed ^ self.read as u64);
        let mut arms: Vec<u32> = (0..DRAWN)
            .map(|_| field.at(rng.usize(..field.len())))
            .collect();
        let size = state.arms().len() as u32;
        arms.extend(size.saturating_sub(NEWEST)..size);
        arms.retain(|&arm| !state.arms()[arm].started() && !state.arms()[arm].failed());
        arms.sort_unstable();
        arms.dedup();
        arms
    }

    fn rank(&self, state: &State) -> Ranking {
        let ((runs, surrogate), options) = (self.model(state), &state.setup().tuning.value);
        let begun = (0..runs.len()).filter(|&run| surrogate.kept(run) && !runs[run].failed);
        let arms: Vec<(u32, Option<usize>)> = (begun.map(|run| (self.begun[run], Some(run))))
            .chain(self.untried(state).into_iter().map(|arm| (arm, None)))
            .collect();
        let candidate = |&(arm, run): &(u32, Option<usize>)| Candidate {
            point: self.points.of(arm),
            hint: self.hint(state, arm),
            run,
        };
        let candidates: Vec<Candidate> = arms.iter().map(candidate).collect();
        let outlooks = surrogate.posterior(&candidates);
        let mut best: Vec<usize> = (0..arms.len()).filter(|&at| arms[at].1.is_some()).collect();
        best.sort_by(|&a, &b| outlooks[b].score.mean.total_cmp(&outlooks[a].score.mean));
        let leader = state
            .leader()
            .map(|own| surrogate.warped(state.arms()[own.arm].score));
        let incumbent = leader.unwrap_or(best.first().map_or(0.0, |&at| {
            outlooks[at].score.mean - f64::from(options.below_best)
        }));
        let (acquisition, top) = (self.acquisition(state, incumbent), state.ladder().top());
        let value = |(&(arm, run), &outlook): (&(u32, Option<usize>), &Outlook)| {
            let start = state.job(arm, 0, top).start();
            let left = state.ladder().span(start, top) / state.ladder().fidelity(top);
            let price =
                Self::price(state, state.spend().unit_cost(arm), left).filter(|_| free(state, arm));
            let bonus = match (start, run) {
                (Some(_), _) if state.arms().volatile() => options.paused,
                (None, Some(_)) => options.restart,
                (_, None) => -self.reluctance(state),
                _ => 0.0,
            };
            (
                acquisition.value(outlook, run.is_some(), price) + f64::from(bonus),
                arm,
            )
        };
        let mut ranked: Vec<(f64, u32)> = arms
            .iter()
            .zip(&outlooks)
            .map(value)
            .filter(|own| own.0.is_finite())
            .collect();
        ranked.sort_by(|a, b| b.0.total_cmp(&a.0));
        let untried = ranked.iter().filter(|own| !state.arms()[own.1].started());
        let seeds = (best.iter().take(PARENTS).map(|&at| candidates[at].clone()))
            .chain(untried.take(2).map(|own| candidate(&(own.1, None))))
            .collect();
        Ranking {
            incumbent,
            ranked,
            seeds,
        }
    }

    fn ranking(&self, state: &State) -> &Arc<Ranking> {
        self.ranking.get_or_init(|| self.rank(state).into())
    }

    /// Whether some step is still worth taking.
    pub fn hopes(&self, state: &State) -> bool {
        self.ranking(state)
            .ranked
            .first()
            .is_some_and(|own| own.0 > WORTHLESS)
    }

    /// The arm that is worth most.
    pub fn best(&self, state: &State) -> Option<u32> {
        self.ranking(state).ranked.first().map(|own| own.1)
    }

    /// A point of the space that is worth more than any arm of the pool.
    pub fn proposal(&self, state: &State) -> Option<Vec<f64>> {
        let (domain, ranking) = (state.setup().domain.as_ref()?, self.ranking(state));
        let first = ranking.ranked.first();
        // The newest arm was proposed for this very state.
        if first.is_some_and(|own| {
            own.1 as usize + 1 == state.arms().len() && !state.arms()[own.1].started()
        }) {
            return None;
        }
        let penalty = f64::from(self.reluctance(state));
        let usual = state.training() / state.ladder().fidelity(state.ladder().top());
        let mut proposer = Proposer {
            surrogate: &self.model(state).1,
            acquisition: self.acquisition(state, ranking.incumbent),
            axes: &domain.axes,
            runs: &self.model(state).0,
            price: &|point| {
                Self::price(
                    state,
                    state.spend().unit_cost_at(point).unwrap_or(usual),
                    1.0,
                )
            },
            rng: fastrand::Rng::with_seed(!state.setup().seed ^ self.read as u64),
        };
        let wanted = first.map_or(f64::NEG_INFINITY, |own| own.0 + penalty + 0.01);
        proposer
            .best(ranking.seeds.clone(), wanted)
            .map(|own| own.1.point)
    }
}
