//! Python's `Settings`, read into the core's `Setup`.

use cash_core::{EnvelopeSetup, Fitting, PerArm, Setup, Sigma, UnitCost};
use numpy::PyReadonlyArray1;
use pyo3::prelude::*;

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
pub struct Settings<'py> {
    capacity: Floats<'py>,
    fidelities: Vec<f64>,
    epsilon: f64,
    delta: f64,
    /// `None` to estimate it.
    sigma: Option<Vec<f64>>,
    monotone_from: Option<f64>,
    shared_seeds: bool,
    /// The g of a given power law, or `None` for a learned envelope.
    g: Option<Numbers<'py>>,
    alpha: f64,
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
    pub fn into_setup(self) -> PyResult<Setup> {
        Ok(Setup {
            capacity: self.capacity.as_slice()?.into(),
            fidelities: self.fidelities,
            epsilon: self.epsilon,
            delta: self.delta,
            sigma: self.sigma.map_or(Sigma::Estimate, Sigma::Known),
            monotone_from: self.monotone_from,
            shared_seeds: self.shared_seeds,
            envelope: match self.g {
                None => EnvelopeSetup::Learned(self.fitting.map_or_else(
                    Fitting::default,
                    |(finishers, carry, doubt)| Fitting {
                        finishers,
                        carry,
                        doubt,
                    },
                )),
                Some(g) => EnvelopeSetup::PowerLaw {
                    g: g.per_arm()?,
                    alpha: self.alpha,
                },
            },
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
