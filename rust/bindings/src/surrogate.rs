//! The surrogate's inputs, and its two uses outside a search.

use cash_core::{Axis, Domain, Hyperparameters, Run, Trials};
use numpy::{IntoPyArray, PyArray1};
use pyo3::prelude::*;

use crate::setup::{Floats, read_tuning};
use crate::value_error;

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct PlainAxis {
    choices: Option<usize>,
    bounds: [f64; 2],
    grid: Vec<f64>,
    parent: Option<usize>,
    under: Vec<f64>,
}

fn axis(own: PlainAxis) -> Axis {
    Axis {
        choices: own.choices,
        bounds: own.bounds.into(),
        grid: own.grid,
        condition: own.parent.map(|parent| (parent, own.under)),
    }
}

pub fn domain(given: Option<(Vec<PlainAxis>, Floats<'_>, bool)>) -> PyResult<Option<Domain>> {
    let Some((axes, points, spends_budget)) = given else {
        return Ok(None);
    };
    Ok(Some(Domain {
        axes: axes.into_iter().map(axis).collect(),
        points: points.as_slice()?.into(),
        spends_budget,
    }))
}

/// Its point, its scores by rung, and whether it failed and is pending.
type PlainRun = (Vec<f64>, Vec<(u8, f64)>, bool, bool);
type PlainHyperparameters = (Vec<f64>, Vec<f64>);

#[pyfunction]
pub fn propose(
    py: Python<'_>,
    axes: Vec<PlainAxis>,
    fidelities: Vec<f64>,
    runs: Vec<PlainRun>,
    hyperparameters: PlainHyperparameters,
    seed: u64,
    tuning: Vec<(String, f64)>,
) -> PyResult<(Option<Vec<f64>>, PlainHyperparameters)> {
    let run = |(point, scores, failed, pending)| Run {
        point,
        scores,
        failed,
        pending,
        hint: 0.0,
    };
    let trials = Trials {
        axes: axes.into_iter().map(axis).collect(),
        fidelities,
        runs: runs.into_iter().map(run).collect(),
        tuning: read_tuning(tuning)?,
    };
    let (logs, moves) = hyperparameters;
    let mut fitted = Hyperparameters { logs, moves };
    let point = py.detach(|| trials.propose(&mut fitted, seed));
    Ok((point.map_err(value_error)?, (fitted.logs, fitted.moves)))
}

type Regressed<'py> = (Bound<'py, PyArray1<f64>>, Vec<f64>, Vec<f64>);

#[pyfunction]
pub fn regress<'py>(
    py: Python<'py>,
    choices: Vec<bool>,
    known: Vec<f64>,
    values: Vec<f64>,
    new: Floats<'py>,
    logs: Vec<f64>,
) -> PyResult<Regressed<'py>> {
    let (new, moves) = (new.as_slice()?, vec![0.0; logs.len()]);
    let mut fitted = Hyperparameters { logs, moves };
    let found = py.detach(|| cash_core::regress(&choices, (&known, &values), new, &mut fitted));
    let (predicted, left_out) = found.map_err(value_error)?;
    Ok((predicted.into_pyarray(py), left_out, fitted.logs))
}
