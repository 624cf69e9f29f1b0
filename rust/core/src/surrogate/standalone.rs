//! The surrogate without a search around it: for a sampler of another library's trials, and for what
//! earlier sweeps predict.

use super::acquisition::Price;
use super::{
    Acquisition, Candidate, Frame, Hyperparameters, PARENTS, Points, Proposer, Regression, Run,
    Surrogate,
};
use crate::base::error::{Result, ensure};
use crate::base::parallel::in_parts_of;
use crate::config::domain::Axis;
use crate::config::fitted::Prior;
use crate::config::tuning::Tuning;

/// The steps up the likelihood: from the prior, and from the last fit.
const FIRST_STEPS: usize = 20;
const LATER_STEPS: usize = 3;

/// Runs that were made elsewhere.
#[derive(Debug, Clone, Default)]
pub struct Trials {
    /// Where a proposal may lie.
    pub axes: Vec<Axis>,
    /// The rungs.
    pub fidelities: Vec<f64>,
    /// The oldest first.
    pub runs: Vec<Run>,
    /// The tuned constants.
    pub tuning: Tuning,
}

impl Trials {
    /// The point to train next, if any is new. The `hyperparameters` are brought up to date.
    pub fn propose(
        &self,
        hyperparameters: &mut Hyperparameters,
        seed: u64,
    ) -> Result<Option<Vec<f64>>> {
        Axis::check(&self.axes)?;
        let (top, runs) = (self.fidelities.len().saturating_sub(1), &self.runs);
        let sound = |run: &Run| {
            run.point.len() == self.axes.len()
                && !run.point.iter().any(|value| value.is_infinite())
                && run
                    .scores
                    .iter()
                    .all(|own| usize::from(own.0) <= top && own.1.is_finite())
        };
        ensure!(
            (1..=255).contains(&self.fidelities.len())
                && !self.axes.is_empty()
                && runs.iter().all(sound),
            "the runs do not fit the axes and the rungs"
        );
        let frame = Frame {
            choices: &Axis::choices(&self.axes),
            fidelities: &self.fidelities,
            tuning: &self.tuning,
        };
        let steps = if hyperparameters.logs.is_empty() {
            FIRST_STEPS
        } else {
            LATER_STEPS
        };
        let surrogate = Surrogate::fit(runs, frame, (hyperparameters, steps));
        let finals = runs
            .iter()
            .filter_map(|run| run.scores.last())
            .filter(|own| usize::from(own.0) == top);
        let begun = (0..runs.len())
            .filter(|&run| surrogate.kept(run))
            .map(|run| Candidate {
                point: runs[run].point.clone(),
                run: Some(run),
                hint: 0.0,
            });
        let begun: Vec<Candidate> = begun.collect();
        let mut ranked: Vec<_> = surrogate
            .posterior(&begun)
            .into_iter()
            .map(|own| own.score.mean)
            .zip(begun)
            .collect();
        ranked.sort_by(|a, b| b.0.total_cmp(&a.0));
        let expected = ranked.first().map_or(0.0, |own| own.0);
        let mut proposer = Proposer {
            acquisition: Acquisition {
                incumbent: finals
                    .map(|own| surrogate.warped(own.1))
                    .reduce(f64::max)
                    .unwrap_or(expected),
                early: self.tuning.value.early_without_budget.into(),
                options: &self.tuning.value,
            },
            surrogate: &surrogate,
            axes: &self.axes,
            runs,
            price: &|_| {
                Some(Price {
                    relative: 1.0,
                    left: 1.0,
                })
            },
            rng: fastrand::Rng::with_seed(seed),
        };
        let seeds = ranked.into_iter().take(PARENTS).map(|own| own.1).collect();
        Ok(proposer
            .best(seeds, f64::NEG_INFINITY)
            .map(|own| own.1.point))
    }
}

/// Fits a number at each of the `known` points, and predicts it at the `new` ones. Both are by row. Returns
/// those predictions, and then each known value as it is predicted when left out.
///
/// The `hyperparameters` are fitted if they are empty.
pub fn regress(
    choices: &[bool],
    (known, values): (&[f64], &[f64]),
    new: &[f64],
    hyperparameters: &mut Hyperparameters,
) -> Result<(Vec<f64>, Vec<f64>)> {
    let width = choices.len();
    ensure!(
        width > 0
            && known.len() == width * values.len()
            && values
                .iter()
                .chain(&hyperparameters.logs)
                .all(|value| value.is_finite())
            && !known.iter().any(|value| value.is_infinite()),
        "each point needs a finite value"
    );
    let steps = if hyperparameters.logs.is_empty() {
        FIRST_STEPS
    } else {
        0
    };
    let points = Points::of(choices, known.chunks(width));
    let fit = Regression::fit(points, values, &Prior::PLAIN, (hyperparameters, steps));
    let mut predicted = vec![0.0; new.len() / width];
    in_parts_of(1024, &mut predicted, |first, part| {
        for (own, point) in part.iter_mut().zip(new[first * width..].chunks(width)) {
            *own = fit.at(point);
        }
    });
    Ok((
        predicted,
        values
            .iter()
            .zip(fit.misses())
            .map(|(value, miss)| value - miss)
            .collect(),
    ))
}
