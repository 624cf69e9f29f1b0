//! The Python class around one search. Callers hold a lock: two calls never overlap.

use std::borrow::Cow;
use std::sync::Arc;

use cash_core::{Job, Stack, StopReason};
use numpy::{PyArray2, PyArrayMethods, PyReadonlyArray1};
use pyo3::exceptions::PyValueError;
use pyo3::marker::Ungil;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyList};

use crate::fitted::{PlainCurve, PlainFitted};
use crate::setup::{self, Floats};
use crate::{columns, ensure_room, job, repeat, value_error};

type Indices<'py> = PyReadonlyArray1<'py, i64>;

/// Below this many jobs, a call is shorter than the hand-over of the GIL.
const WORTH_RELEASING: usize = 64;

/// The most bytes that a search takes for each arm, and that a job or a row takes on its way out.
const ARM_BYTES: usize = 160;
const ROW_BYTES: usize = 120;

#[pyclass(module = "cash_core._engine")]
pub struct Engine {
    /// Shared with snapshots, and copied only if the search moves on while one is alive.
    search: Arc<cash_core::Engine>,
    whole_fidelities: bool,
}

impl Engine {
    fn size(&self) -> usize {
        self.search.setup().capacity.len()
    }

    fn change<T: Ungil + Send>(
        &mut self,
        py: Python<'_>,
        jobs: usize,
        change: impl FnOnce(&mut cash_core::Engine) -> T + Send,
    ) -> T {
        let search = &mut self.search;
        match jobs < WORTH_RELEASING {
            true => change(Arc::make_mut(search)),
            false => py.detach(|| change(Arc::make_mut(search))),
        }
    }
}

fn narrow<T: TryFrom<i64> + Default>(name: &str, indices: &Indices<'_>) -> PyResult<Vec<T>> {
    let indices = indices.as_slice()?;
    match indices.iter().find(|&&i| T::try_from(i).is_err()) {
        Some(bad) => Err(PyValueError::new_err(format!(
            "{name} {bad} does not exist"
        ))),
        None => Ok(indices
            .iter()
            .map(|&i| i.try_into().unwrap_or_default())
            .collect()),
    }
}

#[pymethods]
impl Engine {
    #[new]
    fn new(py: Python<'_>, setup: Bound<'_, PyAny>) -> PyResult<Self> {
        let whole_fidelities = setup.get_item("whole_fidelities")?.extract()?;
        ensure_room(setup.get_item("capacity")?.len()?, ARM_BYTES)?;
        let setup = setup::read(&setup)?;
        let search = py.detach(|| cash_core::Engine::new(setup));
        Ok(Self {
            search: Arc::new(search.map_err(value_error)?),
            whole_fidelities,
        })
    }

    #[getter]
    fn done(&self) -> bool {
        self.search.stop_reason().is_some() && !self.doubts_direction()
    }

    /// Such a search is not done, and gives no jobs: its caller must ask the user.
    #[getter]
    fn doubts_direction(&self) -> bool {
        self.search.stop_reason() == Some(StopReason::Direction)
    }

    fn ask<'py>(&mut self, py: Python<'py>, most: usize) -> PyResult<Bound<'py, PyArray2<i64>>> {
        ensure_room(most.min(self.size()), ROW_BYTES)?;
        let ids = self.change(py, most, |search| search.ask(most));
        columns::jobs(py, &self.search, ids, self.whole_fidelities)
    }

    /// The next job as an object, if there is one.
    fn ask_one(&mut self, origin: Py<PyAny>) -> Option<job::Job> {
        let (id, whole) = (
            Arc::make_mut(&mut self.search).ask(1).next()?,
            self.whole_fidelities,
        );
        Some(job::Job::issued(
            columns::cells(&self.search, id, whole),
            whole,
            origin,
        ))
    }

    /// Returns false, and does nothing, unless the job was issued with this very `origin`.
    fn tell_one(
        &mut self,
        job: &job::Job,
        score: f64,
        origin: &Bound<'_, PyAny>,
    ) -> PyResult<bool> {
        let Some(id) = job.id_in(origin) else {
            return Ok(false);
        };
        Arc::make_mut(&mut self.search)
            .tell(&[id], &[score], None)
            .map_err(value_error)?;
        Ok(true)
    }

    fn tell(
        &mut self,
        py: Python<'_>,
        ids: Indices<'_>,
        scores: Floats<'_>,
        costs: Option<Floats<'_>>,
        readings: Vec<Floats<'_>>,
    ) -> PyResult<()> {
        // Copied, as other threads may write to the arrays once the GIL is released.
        let (ids, scores) = (narrow("job", &ids)?, scores.to_vec()?);
        let costs = costs.map(|costs| costs.to_vec()).transpose()?;
        let readings: Vec<_> = readings
            .iter()
            .map(|column| column.to_vec())
            .collect::<Result<_, _>>()?;
        let tell = |search: &mut cash_core::Engine| {
            search.tell_measured(&ids, &scores, costs.as_deref(), &readings)
        };
        self.change(py, ids.len(), tell).map_err(value_error)
    }

    fn fail(&mut self, py: Python<'_>, ids: Indices<'_>, retry: bool) -> PyResult<()> {
        let ids = narrow("job", &ids)?;
        self.change(py, ids.len(), |search| search.fail(&ids, retry))
            .map_err(value_error)
    }

    fn reject(&mut self, py: Python<'_>, ids: Indices<'_>) -> PyResult<()> {
        let ids = narrow("job", &ids)?;
        self.change(py, ids.len(), |search| search.reject(&ids))
            .map_err(value_error)
    }

    fn refund(&mut self, py: Python<'_>, ids: Indices<'_>) -> PyResult<()> {
        let ids = narrow("job", &ids)?;
        self.change(py, ids.len(), |search| search.refund(&ids))
            .map_err(value_error)
    }

    fn suspect(&mut self, py: Python<'_>, ids: Indices<'_>) -> PyResult<()> {
        let ids = narrow("job", &ids)?;
        self.change(py, ids.len(), |search| search.suspect(&ids))
            .map_err(value_error)
    }

    fn time(&mut self, ids: Indices<'_>, seconds: Floats<'_>, left: Option<f64>) -> PyResult<()> {
        Arc::make_mut(&mut self.search)
            .time(&narrow("job", &ids)?, seconds.as_slice()?, left)
            .map_err(value_error)
    }

    #[getter]
    fn deadline_binds(&self) -> Option<bool> {
        self.search.deadline_binds()
    }

    fn proposal(&self) -> Option<Vec<f64>> {
        self.search.proposal()
    }

    fn forget(&mut self, py: Python<'_>, arms: Indices<'_>) -> PyResult<()> {
        let arms = narrow("arm", &arms)?;
        self.change(py, arms.len(), |search| search.forget(&arms))
            .map_err(value_error)
    }

    fn retire(&mut self, py: Python<'_>, arms: Indices<'_>) -> PyResult<()> {
        let arms = narrow("arm", &arms)?;
        self.change(py, arms.len(), |search| search.retire(&arms))
            .map_err(value_error)
    }

    fn spend_aside(&mut self, cost: f64) -> PyResult<()> {
        Arc::make_mut(&mut self.search)
            .spend_aside(cost)
            .map_err(value_error)
    }

    fn finish<'py>(
        &mut self,
        py: Python<'py>,
        arms: Indices<'_>,
    ) -> PyResult<Bound<'py, PyArray2<i64>>> {
        let ids = Arc::make_mut(&mut self.search).finish(&narrow("arm", &arms)?);
        columns::jobs(
            py,
            &self.search,
            ids.map_err(value_error)?,
            self.whole_fidelities,
        )
    }

    fn companions(
        &self,
        lead: u32,
        free: f64,
        most: usize,
        shapes: PyReadonlyArray1<'_, u32>,
    ) -> PyResult<Option<Vec<u32>>> {
        let shapes = shapes.as_slice()?;
        (self.search.companions(lead, Stack { free, most, shapes })).map_err(value_error)
    }

    fn join<'py>(
        &mut self,
        py: Python<'py>,
        lead: u32,
        arms: Vec<u32>,
    ) -> PyResult<Bound<'py, PyArray2<i64>>> {
        let ids = Arc::make_mut(&mut self.search)
            .join(lead, &arms)
            .map_err(value_error)?;
        columns::jobs(py, &self.search, ids, self.whole_fidelities)
    }

    /// Issues the jobs of a journal. `start` holds rungs, and −1 for none.
    fn adopt(
        &mut self,
        arm: Indices<'_>,
        seed: Indices<'_>,
        rung: Indices<'_>,
        start: Indices<'_>,
    ) -> PyResult<()> {
        let (arm, seed, rung) = (
            narrow("arm", &arm)?,
            narrow("seed", &seed)?,
            narrow("rung", &rung)?,
        );
        let jobs = (arm.into_iter().zip(seed).zip(rung).zip(start.as_slice()?))
            .map(|(((arm, seed), rung), &start)| Job::new(arm, seed, start.try_into().ok(), rung));
        Arc::make_mut(&mut self.search)
            .adopt(jobs)
            .map_err(value_error)
    }

    /// Asks and tells again what a journal's rows of one job did.
    fn repeat(
        &mut self,
        rows: &Bound<'_, PyList>,
        start: usize,
        cells_of: &Bound<'_, PyAny>,
    ) -> PyResult<Option<usize>> {
        repeat::rows(Arc::make_mut(&mut self.search), rows, start, cells_of)
    }

    fn observe(
        &mut self,
        py: Python<'_>,
        arm: Indices<'_>,
        seed: Indices<'_>,
        rung: Indices<'_>,
        score: Floats<'_>,
    ) -> PyResult<()> {
        let (arm, seed, rung) = (
            narrow("arm", &arm)?,
            narrow("seed", &seed)?,
            narrow("rung", &rung)?,
        );
        let points: Vec<_> = (arm.into_iter().zip(seed).zip(rung).zip(score.to_vec()?))
            .map(|(((arm, seed), rung), score)| (arm, seed, rung, score))
            .collect();
        self.change(py, points.len(), |search| search.observe(&points))
            .map_err(value_error)
    }

    fn jobs_out<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyArray2<i64>>> {
        let ids: Vec<u32> = self.search.jobs_out().collect();
        columns::jobs(py, &self.search, ids.iter().copied(), self.whole_fidelities)
    }

    fn job<'py>(&self, py: Python<'py>, id: u32) -> PyResult<Bound<'py, PyArray2<i64>>> {
        match (id as usize) < self.search.jobs().len() {
            true => columns::jobs(py, &self.search, id..id + 1, self.whole_fidelities),
            false => Err(PyValueError::new_err(format!("job {id} does not exist"))),
        }
    }

    /// That of the arm's first seed.
    fn random_seed(&self, arm: u32) -> u32 {
        self.search.random_seed(&Job::new(arm, 0, None, 0))
    }

    fn unit_cost(&self, arm: u32) -> PyResult<f64> {
        match (arm as usize) < self.search.setup().capacity.len() {
            true => Ok(self.search.unit_cost(arm)),
            false => Err(PyValueError::new_err(format!("arm {arm} does not exist"))),
        }
    }

    fn grow(&mut self, py: Python<'_>, setup: Bound<'_, PyAny>, ends: Vec<usize>) -> PyResult<()> {
        ensure_room(setup.get_item("capacity")?.len()?, ARM_BYTES)?;
        let setup = setup::read(&setup)?;
        self.change(py, setup.capacity.len(), |search| {
            search.grow_in_batches(setup, &ends)
        })
        .map_err(value_error)
    }

    fn spend(&self) -> (f64, f64) {
        self.search.spend()
    }

    fn best(&self) -> Option<u32> {
        self.search.best()
    }

    fn envelope(&self) -> Option<PlainFitted> {
        self.search.envelope().map(Into::into)
    }

    fn chance_of(&self, curve: PlainCurve) -> Option<f64> {
        self.search.chance_of(&curve.into())
    }

    fn expected_remaining(&self) -> Option<f64> {
        self.search.expected_remaining()
    }

    fn set_limits(
        &mut self,
        epsilon: f64,
        budget: Option<f64>,
        max_seeds: Option<u32>,
    ) -> PyResult<()> {
        Arc::make_mut(&mut self.search)
            .set_limits(epsilon, budget, max_seeds)
            .map_err(value_error)
    }

    fn snapshot(&self, py: Python<'_>, fresh: bool) -> PyResult<Self> {
        ensure_room(
            self.size(),
            if fresh && !self.done() { ARM_BYTES } else { 0 },
        )?;
        let search = match py.detach(|| {
            if fresh {
                self.search.refreshed()
            } else {
                Cow::Borrowed(&*self.search)
            }
        }) {
            Cow::Borrowed(_) => Arc::clone(&self.search),
            Cow::Owned(refreshed) => Arc::new(refreshed),
        };
        Ok(Self { search, ..*self })
    }

    fn summary<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        columns::summary(py, &self.search)
    }

    fn arms<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        ensure_room(self.size(), ROW_BYTES)?;
        columns::arms(py, &self.search)
    }

    #[pyo3(signature = (sample_with=None))]
    fn statistics<'py>(
        &self,
        py: Python<'py>,
        sample_with: Option<Vec<u32>>,
    ) -> PyResult<Option<Bound<'py, PyDict>>> {
        let all = self.search.statistics(sample_with.as_deref());
        all.map(|all| columns::statistics(py, all)).transpose()
    }

    fn log<'py>(&self, py: Python<'py>, lost: bool) -> PyResult<Bound<'py, PyDict>> {
        ensure_room(self.search.jobs().len(), ROW_BYTES / 3)?;
        columns::log(py, &self.search, lost)
    }
}
