//! `cash_core._engine`: arrays in, arrays out. Every decision is made by the core crate.

mod borrowed;
mod columns;
mod engine;
mod fitted;
#[cfg(target_os = "linux")]
mod huge_pages;
mod job;
mod repeat;
mod setup;
mod surrogate;

use pyo3::exceptions::{PyMemoryError, PyValueError};
use pyo3::prelude::*;
use statrs::distribution::{ContinuousCDF, StudentsT};
use strum::VariantNames;

fn value_error(error: cash_core::Error) -> PyErr {
    PyValueError::new_err(error.to_string())
}

/// Rust ends the process when an allocation fails. So before a call that takes about this much for
/// each of many items, the system is asked whether it has that.
fn ensure_room(items: usize, bytes_each: usize) -> PyResult<()> {
    let bytes = items.saturating_mul(bytes_each);
    let mut room = Vec::<u8>::new();
    if bytes > 1 << 24 && room.try_reserve_exact(bytes).is_err() {
        return Err(PyMemoryError::new_err(format!(
            "this needs about {} MB, which the system refuses",
            bytes >> 20
        )));
    }
    std::hint::black_box(&room);
    Ok(())
}

/// The quantile of Student's t.
#[pyfunction]
fn t_quantile(chance: f64, freedom: f64) -> f64 {
    StudentsT::new(0.0, 1.0, freedom).map_or(f64::NAN, |t| t.inverse_cdf(chance.clamp(0.0, 1.0)))
}

#[pyfunction]
fn first_seed(search: u64, stream: u64) -> u32 {
    cash_core::first_seed(search, stream)
}

#[pyfunction]
fn later_seed(seed: u32, repeats: u32) -> u32 {
    cash_core::later_seed(seed, repeats)
}

#[pyfunction]
fn many_digits(score: f64) -> bool {
    cash_core::many_digits(score)
}

#[pymodule]
fn _engine(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    module.add("MAX_ARMS", cash_core::MAX_ARMS)?;
    module.add("MAX_ROUNDS", cash_core::MAX_ROUNDS)?;
    module.add("MAX_RUNGS", cash_core::MAX_RUNGS)?;
    module.add("MAX_SEEDS", cash_core::MAX_SEEDS)?;
    module.add("NO_ARM", columns::NO_ARM)?;
    module.add("NO_RUNG", columns::NO_RUNG)?;
    module.add("READ_FIDELITY", job::READ_FIDELITY)?;
    module.add("READ_START", job::READ_START)?;
    module.add("SAMPLE_SHARE", cash_core::SAMPLE_SHARE)?;
    module.add("STATUSES", cash_core::Status::VARIANTS)?;
    module.add("FATES", cash_core::Fate::VARIANTS)?;
    module.add_class::<job::Job>()?;
    module.add_function(wrap_pyfunction!(first_seed, module)?)?;
    module.add_function(wrap_pyfunction!(later_seed, module)?)?;
    module.add_function(wrap_pyfunction!(many_digits, module)?)?;
    module.add_function(wrap_pyfunction!(t_quantile, module)?)?;
    module.add_function(wrap_pyfunction!(job::jobs_of, module)?)?;
    module.add_function(wrap_pyfunction!(surrogate::propose, module)?)?;
    module.add_function(wrap_pyfunction!(surrogate::regress, module)?)?;
    module.add_class::<engine::Engine>()
}
