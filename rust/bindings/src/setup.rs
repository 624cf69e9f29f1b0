//! Python's `Settings`, read into the core's `Setup`.

use std::sync::Arc;

use cash_core::{
    Calibration, EnvelopeSetup, Fitting, Metric, PerArm, Question, Rounds, Setup, Sigma, Source,
    UnitCost,
};
use numpy::PyReadonlyArray1;
use pyo3::prelude::*;

use crate::fitted::PlainCurve;

/// Contiguous float64, which the Python side makes of whatever the user gave.
pub type Floats<'py> = PyReadonlyArray1<'py, f64>;

#[derive(FromPyObject)]
enum Numbers<'py> {
    Each(Floats<'py>),
    Same(f64),
}

impl Numbers<'_> {
    fn per_arm(&self) -> PyResult<PerArm> {
        Ok(match self {
            Self::Each(values) => PerArm::Each(values.as_slice()?.into()),
            Self::Same(value) => PerArm::Same(*value),
        })
    }
}

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct PlainCalibration {
    alphas: Vec<f64>,
    arms: Option<usize>,
    seeds: Option<u32>,
    inflation: f64,
}

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct PlainRounds {
    tolerance: Vec<f64>,
    seeds: Vec<u32>,
    epsilon: Vec<f64>,
}

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct PlainMetric {
    name: String,
    /// (σ, tolerance), or `None` for the next column of `metric_values`.
    measured: Option<[f64; 2]>,
    limit: Option<f64>,
    compared: bool,
}

#[derive(FromPyObject, Default)]
#[pyo3(from_item_all)]
struct PlainVectors {
    progress: Vec<f64>,
    resumes: Vec<Vec<bool>>,
}

/// Columns of the pool, laid end to end.
fn columns(joined: Option<&Floats<'_>>, arms: usize) -> PyResult<Vec<Arc<[f64]>>> {
    let joined = joined
        .map(Floats::as_slice)
        .transpose()?
        .unwrap_or_default();
    Ok(joined.chunks(arms.max(1)).map(Arc::from).collect())
}

#[derive(FromPyObject)]
pub struct Settings<'py> {
    capacity: Floats<'py>,
    signals: Option<Floats<'py>>,
    fidelities: Vec<f64>,
    vectors: Option<PlainVectors>,
    question: String,
    top_k: usize,
    metrics: Option<Vec<PlainMetric>>,
    metric_values: Option<Floats<'py>>,
    prior: Option<Floats<'py>>,
    epsilon: f64,
    delta: f64,
    /// `None` to estimate it.
    sigma: Option<Vec<f64>>,
    monotone_from: Option<f64>,
    shared_seeds: bool,
    /// The g of a given power law, or `None` for a fitted envelope.
    g: Option<Numbers<'py>>,
    alpha: f64,
    guessed: bool,
    calibration: Option<PlainCalibration>,
    earlier: Option<Vec<PlainCurve>>,
    target: Option<f64>,
    rounds: Option<PlainRounds>,
    /// A learned envelope's finishers, carry and doubt, where they are not the defaults.
    fitting: Option<(usize, f64, f64)>,
    unit_cost: Option<Numbers<'py>>,
    measured: bool,
    budget: Option<f64>,
    max_seeds: Option<u32>,
    minimize: bool,
    resume: bool,
    seed: u64,
    pub whole_fidelities: bool,
}

impl Settings<'_> {
    fn envelope(&self) -> PyResult<EnvelopeSetup> {
        Ok(match (&self.g, &self.calibration, self.fitting) {
            (Some(g), ..) => EnvelopeSetup::PowerLaw {
                g: g.per_arm()?,
                alpha: self.alpha,
                guessed: self.guessed,
            },
            (_, Some(plain), _) => EnvelopeSetup::Calibrated(Calibration {
                alphas: plain.alphas.clone(),
                arms: plain.arms,
                seeds: plain.seeds,
                inflation: plain.inflation,
            }),
            (.., Some((finishers, carry, doubt))) => EnvelopeSetup::Learned(Fitting {
                finishers,
                carry,
                doubt,
            }),
            _ => EnvelopeSetup::Learned(Fitting::default()),
        })
    }

    pub fn into_setup(self) -> PyResult<Setup> {
        let (envelope, arms) = (self.envelope()?, self.capacity.as_slice()?.len());
        let mut known = columns(self.metric_values.as_ref(), arms)?.into_iter();
        let metrics = self.metrics.into_iter().flatten().map(|plain| Metric {
            name: plain.name,
            source: match plain.measured {
                Some([sigma, tolerance]) => Source::Measured { sigma, tolerance },
                None => Source::Known(known.next().unwrap_or_default()),
            },
            limit: plain.limit,
            compared: plain.compared,
        });
        let vectors = self.vectors.unwrap_or_default();
        Ok(Setup {
            progress: vectors.progress,
            resumes: vectors.resumes,
            question: match self.question.as_str() {
                "front" => Question::Front,
                "smallest" => Question::Smallest,
                _ => Question::Top(self.top_k),
            },
            metrics: metrics.collect(),
            prior: self
                .prior
                .map(|prior| prior.as_slice().map(Arc::from))
                .transpose()?,
            capacity: self.capacity.as_slice()?.into(),
            fidelities: self.fidelities,
            epsilon: self.epsilon,
            delta: self.delta,
            sigma: self.sigma.map_or(Sigma::Estimate, Sigma::Known),
            monotone_from: self.monotone_from,
            shared_seeds: self.shared_seeds,
            signals: columns(self.signals.as_ref(), arms)?,
            envelope,
            earlier: self.earlier.into_iter().flatten().map(Into::into).collect(),
            target: self.target,
            rounds: self.rounds.map(|plain| Rounds {
                tolerance: plain.tolerance,
                seeds: plain.seeds,
                epsilon: plain.epsilon,
            }),
            unit_cost: match self.unit_cost {
                Some(cost) => UnitCost::Known(cost.per_arm()?),
                None if self.measured => UnitCost::Measured,
                None => UnitCost::Unstated,
            },
            budget: self.budget,
            max_seeds: self.max_seeds,
            minimize: self.minimize,
            resume: self.resume,
            seed: self.seed,
        })
    }
}
