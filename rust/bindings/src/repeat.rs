//! Goes through the rows of a journal that each ask for one job or tell one, with no array made.

use cash_core::Engine;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyList};

use crate::value_error;

type At = Option<usize>;

/// Where a row's body has each cell. `_journal/events.py` works that out from its header.
#[derive(FromPyObject)]
struct Cells(At, At, At, At, At);

fn cell<const N: usize>(body: &[u8], at: At) -> PyResult<[u8; N]> {
    let found = at.map_or(Some([0; N]), |at| body.get(at..)?.first_chunk().copied());
    found.ok_or_else(|| PyValueError::new_err("a row is shorter than its header says"))
}

/// Returns how many of the `rows` are done, counting from 0: up to the first one after `start` that
/// `cells_of` does not know. `None` if the engine chooses another job than a row has.
pub fn rows(
    engine: &mut Engine,
    rows: &Bound<'_, PyList>,
    start: usize,
    cells_of: &Bound<'_, PyAny>,
) -> PyResult<Option<usize>> {
    for at in start..rows.len() {
        let (kind, header, body): (Bound<PyAny>, Bound<PyAny>, Bound<PyBytes>) =
            rows.get_item(at)?.extract()?;
        let body = body.as_bytes();
        let number = |at| cell(body, at).map(u32::from_le_bytes);
        let float = |at| cell(body, at).map(f64::from_le_bytes);
        match cells_of.call1((kind, header))?.extract()? {
            None => return Ok(Some(at)),
            Some(Cells(None, id, score, cost, _)) => {
                let cost = cost.map(|_| float(cost)).transpose()?.map(|cost| [cost]);
                let costs = cost.as_ref().map(|cost| &cost[..]);
                (engine.tell(&[number(id)?], &[float(score)?], costs)).map_err(value_error)?;
            }
            Some(Cells(Some(most), arm, seed, rung, from)) => {
                let ([rung], [from]) = (cell(body, rung)?, cell(body, from)?);
                let wanted = (number(arm)?, number(seed)?, rung, from.checked_sub(1));
                let issued = engine.ask(most);
                let job = engine.jobs().last().filter(|_| issued.len() == 1);
                if job.map(|job| (job.arm, job.seed, job.rung, job.start())) != Some(wanted) {
                    return Ok(None);
                }
            }
        }
    }
    Ok(Some(rows.len()))
}
