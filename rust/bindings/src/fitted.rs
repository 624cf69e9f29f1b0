//! A fitted envelope, to and from the plain lists and dicts that Python saves.

use cash_core::{Curve, Fitted, Stop};
use pyo3::prelude::*;

#[derive(FromPyObject, IntoPyObject)]
#[pyo3(from_item_all)]
pub struct PlainCurve {
    capacity: Vec<f64>,
    features: Vec<Option<f64>>,
    rungs: Vec<u16>,
    scores: Vec<f64>,
    noise: Vec<f64>,
    beat_bound: bool,
}

impl From<PlainCurve> for Curve {
    fn from(plain: PlainCurve) -> Self {
        let stops = plain.rungs.into_iter().zip(plain.scores).zip(plain.noise);
        Self {
            capacity: plain.capacity,
            features: plain.features,
            stops: stops
                .map(|((rung, score), noise)| Stop {
                    rung: rung.try_into().unwrap_or(u8::MAX),
                    score,
                    noise,
                })
                .collect(),
            beat_bound: plain.beat_bound,
        }
    }
}

impl From<Curve> for PlainCurve {
    fn from(curve: Curve) -> Self {
        Self {
            capacity: curve.capacity,
            features: curve.features,
            rungs: curve.stops.iter().map(|stop| stop.rung.into()).collect(),
            scores: curve.stops.iter().map(|stop| stop.score).collect(),
            noise: curve.stops.iter().map(|stop| stop.noise).collect(),
            beat_bound: curve.beat_bound,
        }
    }
}

#[derive(IntoPyObject)]
pub struct PlainFitted {
    curves: Vec<PlainCurve>,
    /// (rung, rank of capacity, rise).
    reach: Vec<(u8, f64, f64)>,
    weights: Vec<f64>,
    alpha: Option<f64>,
}

impl From<Fitted> for PlainFitted {
    fn from(fitted: Fitted) -> Self {
        Self {
            curves: fitted.curves.into_iter().map(Into::into).collect(),
            reach: fitted
                .reach
                .iter()
                .map(|r| (r.rung, r.rank, r.rise))
                .collect(),
            weights: fitted.weights,
            alpha: fitted.alpha,
        }
    }
}
