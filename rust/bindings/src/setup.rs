//! What `_spec/boundary.py` makes, read into the core's `Setup`.

use std::sync::Arc;

use cash_core::{
    Calibration, EnvelopeSetup, Feature, Metric, PerArm, Question, Rounds, Scores, Setup, Sigma,
    Source, Tuning, UnitCost,
};
use numpy::PyReadonlyArray1;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::borrowed::borrow;
use crate::fitted::PlainCurve;
use crate::value_error;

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

pub type Object<'py> = Bound<'py, PyAny>;

fn get<'py, T: FromPyObjectOwned<'py>>(from: &Object<'py>, name: &str) -> PyResult<T> {
    from.get_item(name)?.extract().map_err(Into::into)
}

fn column(values: Floats<'_>) -> PyResult<Arc<[f64]>> {
    Ok(values.as_slice()?.into())
}

/// The dict under this `name`, and its kind.
fn tagged<'py>(from: &Object<'py>, name: &str) -> PyResult<(String, Object<'py>)> {
    let fields = from.get_item(name)?;
    Ok((get(&fields, "kind")?, fields))
}

fn unknown<T>(name: &str, kind: &str) -> PyResult<T> {
    Err(PyValueError::new_err(format!(
        "{name} has no kind {kind:?}"
    )))
}

fn envelope(setup: &Object<'_>) -> PyResult<EnvelopeSetup> {
    let (kind, fields) = tagged(setup, "envelope")?;
    Ok(match kind.as_str() {
        "given" => EnvelopeSetup::PowerLaw {
            g: get::<Numbers>(&fields, "g")?.per_arm()?,
            alpha: get(&fields, "alpha")?,
            guessed: get(&fields, "guessed")?,
        },
        "calibrated" => EnvelopeSetup::Calibrated(Calibration {
            alphas: get(&fields, "alphas")?,
            arms: get(&fields, "arms")?,
            seeds: get(&fields, "seeds")?,
            inflation: get(&fields, "inflation")?,
        }),
        "learned" => EnvelopeSetup::Learned,
        other => return unknown("envelope", other),
    })
}

fn question(setup: &Object<'_>) -> PyResult<Question> {
    let (kind, fields) = tagged(setup, "question")?;
    Ok(match kind.as_str() {
        "top" => Question::Top(get(&fields, "k")?),
        "front" => Question::Front,
        "smallest" => Question::Smallest,
        other => return unknown("question", other),
    })
}

fn sigma(setup: &Object<'_>) -> PyResult<Sigma> {
    let (kind, fields) = tagged(setup, "sigma")?;
    Ok(match kind.as_str() {
        "known" => Sigma::Known(get(&fields, "values")?),
        "estimate" => Sigma::Estimate,
        other => return unknown("sigma", other),
    })
}

fn rounds(setup: &Object<'_>) -> PyResult<Option<Rounds>> {
    let (kind, fields) = tagged(setup, "policy")?;
    Ok(match kind.as_str() {
        "best_first" => None,
        "rounds" => Some(Rounds {
            tolerance: get(&fields, "tolerance")?,
            seeds: get(&fields, "seeds")?,
            epsilon: get(&fields, "epsilon")?,
        }),
        other => return unknown("policy", other),
    })
}

fn unit_cost(setup: &Object<'_>) -> PyResult<UnitCost> {
    let (kind, fields) = tagged(setup, "unit_cost")?;
    Ok(match kind.as_str() {
        "unstated" => UnitCost::Unstated,
        "measured" => UnitCost::Measured,
        "known" => UnitCost::Known(get::<Numbers>(&fields, "values")?.per_arm()?),
        other => return unknown("unit_cost", other),
    })
}

fn metric(metric: Object<'_>) -> PyResult<Metric> {
    let (kind, fields) = tagged(&metric, "source")?;
    Ok(Metric {
        name: get(&metric, "name")?,
        source: match kind.as_str() {
            "known" => Source::Known(column(get(&fields, "values")?)?),
            "measured" => Source::Measured {
                sigma: get(&fields, "sigma")?,
                tolerance: get(&fields, "tolerance")?,
            },
            other => return unknown("source", other),
        },
        limit: get(&metric, "limit")?,
        compared: get(&metric, "compared")?,
    })
}

fn each<'py, S: FromPyObjectOwned<'py>, T>(
    setup: &Object<'py>,
    name: &str,
    read: impl Fn(S) -> PyResult<T>,
) -> PyResult<Vec<T>> {
    get::<Vec<S>>(setup, name)?.into_iter().map(read).collect()
}

pub fn read_tuning(changes: Vec<(String, f64)>) -> PyResult<Tuning> {
    let mut tuning = Tuning::default();
    for (name, value) in changes {
        tuning.set(&name, value).map_err(value_error)?;
    }
    Ok(tuning)
}

pub fn read(setup: &Object<'_>) -> PyResult<Setup> {
    let mut tuning = read_tuning(get(setup, "tuning")?)?;
    if let Some(weights) = get::<Option<PyReadonlyArray1<f32>>>(setup, "weights")? {
        tuning
            .set_weights(weights.as_slice()?)
            .map_err(value_error)?;
    }
    Ok(Setup {
        capacity: column(get(setup, "capacity")?)?,
        signals: each(setup, "signals", column)?,
        features: each(
            setup,
            "features",
            |(values, categorical): (Object, bool)| {
                Ok(Feature {
                    values: borrow(&values)?,
                    categorical,
                })
            },
        )?,
        sampled: get(setup, "sampled")?,
        domain: crate::surrogate::domain(setup.get_item("domain")?.extract()?)?,
        within_top: get(setup, "within_top")?,
        fidelities: get(setup, "fidelities")?,
        progress: get(setup, "progress")?,
        resumes: get(setup, "resumes")?,
        question: question(setup)?,
        metrics: each(setup, "metrics", metric)?,
        prior: get::<Option<_>>(setup, "prior")?.map(column).transpose()?,
        hints: each(setup, "hints", column)?,
        epsilon: get(setup, "epsilon")?,
        delta: get(setup, "delta")?,
        sigma: sigma(setup)?,
        monotone_from: get(setup, "monotone_from")?,
        shared_seeds: get(setup, "shared_seeds")?,
        envelope: envelope(setup)?,
        earlier: each(setup, "earlier", |curve: PlainCurve| Ok(curve.into()))?.into(),
        target: get(setup, "target")?,
        rounds: rounds(setup)?,
        unit_cost: unit_cost(setup)?,
        budget: get(setup, "budget")?,
        max_seeds: get(setup, "max_seeds")?,
        minimize: get(setup, "minimize")?,
        direction_stated: get(setup, "direction_stated")?,
        resume: get(setup, "resume")?,
        seed: get(setup, "seed")?,
        kept_seeds: get::<Option<Vec<[u32; 2]>>>(setup, "kept_seeds")?
            .iter()
            .flatten()
            .map(|&[arm, seed]| (arm, seed))
            .collect(),
        scores: match get::<String>(setup, "summary")?.as_str() {
            "last" => Scores::Last,
            "best" => Scores::BestSoFar,
            "mean" => Scores::SampleMean,
            other => return unknown("summary", other),
        },
        tuning,
    })
}
