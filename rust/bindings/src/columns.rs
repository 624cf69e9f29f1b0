//! The core's rows, turned into NumPy columns and plain values.

use std::borrow::Cow;

use cash_core::{CONTEXT, Engine, Fate, INPUTS, Statistics, Status};
use numpy::{Element, PyArray1, PyArray2, PyArrayMethods};
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::job::Cells;

/// Stands for "no rung" in a column of rungs.
pub const NO_RUNG: u8 = u8::MAX;
/// Stands for "no arm" in a column of arms.
pub const NO_ARM: u32 = u32::MAX;

#[inline(always)]
pub fn cells(search: &Engine, id: u32, whole: bool) -> Cells {
    let encode = |rung: u8| match search.setup().fidelities[rung as usize] {
        fidelity if whole => fidelity as i64,
        fidelity => fidelity.to_bits() as i64,
    };
    let job = &search.jobs()[id as usize];
    [
        id.into(),
        job.arm.into(),
        job.seed.into(),
        search.random_seed(job).into(),
        job.rung.into(),
        job.start().map_or(0, encode),
        encode(job.rung),
    ]
}

/// A read-only block with the rows id, arm, seed, random_seed, rung, start and fidelity. Unless
/// fidelities are `whole`, the last two rows hold the bits of floats.
pub fn jobs<'py>(
    py: Python<'py>,
    search: &Engine,
    ids: impl ExactSizeIterator<Item = u32>,
    whole: bool,
) -> PyResult<Bound<'py, PyArray2<i64>>> {
    let count = ids.len();
    let mut block = vec![0; 7 * count];
    let mut rows = block.chunks_exact_mut(count.max(1));
    let mut rows: [_; 7] = std::array::from_fn(|_| rows.next().unwrap_or_default());
    for (at, id) in ids.enumerate() {
        for (row, cell) in rows.iter_mut().zip(cells(search, id, whole)) {
            row[at] = cell;
        }
    }
    let block = PyArray1::from_vec(py, block);
    block.readwrite().make_nonwriteable();
    block.reshape([7, count])
}

pub fn summary<'py>(py: Python<'py>, search: &Engine) -> PyResult<Bound<'py, PyDict>> {
    let summary = py.detach(|| search.summary());
    let violations = summary.violations.iter();
    let violations: Vec<_> = violations
        .map(|v| (v.arm, v.rung, v.bound, v.score))
        .collect();
    let best = summary
        .best
        .map(|arm| search.arm_rows(arm..arm + 1, summary.best)[0]);
    let arms = 0..search.setup().capacity.len() as u32;
    let trace = search.trace().iter().map(|m| (m.cost, m.score, m.gap));
    let dict = PyDict::new(py);
    macro_rules! fields {
        ($($name:ident),*) => { $(dict.set_item(stringify!($name), summary.$name)?;)* };
    }
    fields!(best, answer, runners_up, certified_top, proved, gap, risk);
    fields!(cost, racing, failed, excluded, untried, left_out, audited);
    fields!(sigma, unequal_noise, finishers_wanted);
    dict.set_item("best_row", best.map(|row| (row.score, row.rung, row.seeds)))?;
    dict.set_item(
        "stop_reason",
        summary.stop_reason.map_or("running", Into::into),
    )?;
    dict.set_item("basis", <&str>::from(summary.basis))?;
    let unit_costs: f64 = arms.map(|arm| search.unit_cost(arm)).sum();
    dict.set_item("unit_costs", unit_costs)?;
    dict.set_item("ledger", summary.ledger.shares().to_vec())?;
    dict.set_item("violations", violations)?;
    dict.set_item("trace", trace.collect::<Vec<_>>())?;
    dict.set_item("jobs_out", search.jobs_out().count())?;
    dict.set_item("jobs", search.counted().len())?;
    Ok(dict)
}

fn put<T: Element>(
    dict: &Bound<'_, PyDict>,
    name: &str,
    values: impl Iterator<Item = T>,
) -> PyResult<()> {
    dict.set_item(name, PyArray1::from_iter(dict.py(), values))
}

pub fn arms<'py>(py: Python<'py>, search: &Engine) -> PyResult<Bound<'py, PyDict>> {
    let (best, capacity) = (search.best(), &search.setup().capacity);
    let rows = search.arm_rows(0..capacity.len() as u32, best);
    let rows = || rows.iter();
    let mut costs = vec![0.0; capacity.len()];
    for &id in search.counted() {
        costs[search.jobs()[id as usize].arm as usize] += search.charge(id);
    }
    let dict = PyDict::new(py);
    let mut statuses: Vec<u8> = rows().map(|row| row.status as u8).collect();
    for arm in search.answer().into_iter().filter(|&arm| Some(arm) != best) {
        statuses[arm as usize] = Status::Chosen as u8;
    }
    let arms = 0..capacity.len() as u32;
    put(&dict, "status", statuses.into_iter())?;
    let guard = |arm| search.guard(arm).unwrap_or(NO_ARM);
    put(&dict, "guard", arms.clone().map(guard))?;
    put(&dict, "readings", arms.flat_map(|arm| search.readings(arm)))?;
    put(&dict, "rung", rows().map(|row| row.rung.unwrap_or(NO_RUNG)))?;
    put(&dict, "seeds", rows().map(|row| row.seeds))?;
    put(&dict, "score", rows().map(|row| row.score))?;
    put(&dict, "optimistic", rows().map(|row| row.optimistic))?;
    put(&dict, "assured", rows().map(|row| row.assured))?;
    put(&dict, "forecast", rows().map(|row| row.forecast))?;
    put(&dict, "forecast_low", rows().map(|row| row.interval[0]))?;
    put(&dict, "forecast_high", rows().map(|row| row.interval[1]))?;
    put(&dict, "chance", rows().map(|row| row.chance))?;
    put(&dict, "cost", costs.into_iter())?;
    Ok(dict)
}

pub fn statistics(py: Python<'_>, all: Statistics) -> PyResult<Bound<'_, PyDict>> {
    let dict = PyDict::new(py);
    for (name, values, width) in [
        ("inputs", all.inputs, INPUTS),
        ("contexts", all.contexts, CONTEXT),
        ("outputs", all.outputs, 5),
    ] {
        let rows = values.len() / width;
        dict.set_item(name, PyArray1::from_vec(py, values).reshape([rows, width])?)?;
    }
    put(&dict, "arms", all.arms.into_iter())?;
    put(&dict, "stands_for", all.stands_for.into_iter())?;
    put(&dict, "levels", all.levels.into_iter())?;
    put(&dict, "centres", all.centres.into_iter())?;
    put(&dict, "bars", all.bars.into_iter())?;
    dict.set_item("unit", all.unit)?;
    Ok(dict)
}

/// The jobs that count, in the order of their outcomes; or else the `lost` ones.
pub fn log<'py>(py: Python<'py>, search: &Engine, lost: bool) -> PyResult<Bound<'py, PyDict>> {
    let is_lost = |id: &u32| matches!(search.jobs()[*id as usize].fate, Fate::Lost | Fate::Late);
    let ids: Cow<[u32]> = match lost {
        true => (0..search.jobs().len() as u32).filter(is_lost).collect(),
        false => search.counted().into(),
    };
    let jobs = || ids.iter().map(|&id| &search.jobs()[id as usize]);
    let dict = PyDict::new(py);
    put(&dict, "id", ids.iter().copied())?;
    put(&dict, "arm", jobs().map(|job| job.arm))?;
    put(&dict, "seed", jobs().map(|job| job.seed))?;
    put(&dict, "rung", jobs().map(|job| job.rung))?;
    let starts = jobs().map(|job| job.start().unwrap_or(NO_RUNG));
    put(&dict, "start", starts)?;
    put(&dict, "score", jobs().map(|job| job.score))?;
    put(&dict, "cost", ids.iter().map(|&id| search.charge(id)))?;
    put(&dict, "fate", jobs().map(|job| job.fate as u8))?;
    Ok(dict)
}
