//! `cash_core._engine`: arrays in, arrays out. Every decision is made by the core crate.

mod columns;
mod engine;
mod fitted;
#[cfg(target_os = "linux")]
mod huge_pages;
mod setup;

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

fn value_error(error: cash_core::Error) -> PyErr {
    PyValueError::new_err(error.to_string())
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
    module.add("STATUSES", columns::STATUSES.map(|(_, name)| name))?;
    module.add("FATES", columns::FATES.map(|(_, name)| name))?;
    module.add_class::<engine::Engine>()
}
