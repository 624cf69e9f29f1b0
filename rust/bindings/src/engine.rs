//! The Python class around one search. Callers hold a lock: two calls never overlap.

use std::sync::Arc;

use cash_core::{Engine as Search, Job, Stack, StopReason};
use numpy::{PyArray2, PyArrayMethods, PyReadonlyArray1};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyList};

use crate::fitted::{PlainCurve, PlainFitted};
use crate::setup::{self, Floats, Object};
use crate::{columns, ensure_room, job, repeat, value_error};

type Indices<'py> = PyReadonlyArray1<'py, i64>;
type Block<'py> = PyResult<Bound<'py, PyArray2<i64>>>;

/// Below this many jobs, a call is shorter than the hand-over of the GIL.
const WORTH_RELEASING: usize = 64;

/// The most bytes that a search takes for each arm, and that a job or a row takes on its way out.
const ARM_BYTES: usize = 160;
const ROW_BYTES: usize = 120;

#[pyclass(module = "cash_core._engine")]
pub struct Engine {
    /// Shared with snapshots, and copied only if the search moves on while one is alive.
    search: Arc<Search>,
    whole_fidelities: bool,
}

impl Engine {
    fn size(&self) -> usize {
        self.search.setup().capacity.len()
    }

    fn change<T: Send>(
        &mut self,
        py: Python<'_>,
        jobs: usize,
        change: impl FnOnce(&mut Search) -> cash_core::Result<T> + Send,
    ) -> PyResult<T> {
        let search = &mut self.search;
        let changed = match jobs < WORTH_RELEASING {
            true => change(Arc::make_mut(search)),
            false => py.detach(|| change(Arc::make_mut(search))),
        };
        changed.map_err(value_error)
    }

    /// Makes a change to some jobs or arms, whichever is the `name`.
    fn change_each<T: Send>(
        &mut self,
        name: &str,
        each: &Indices<'_>,
        change: impl FnOnce(&mut Search, &[u32]) -> cash_core::Result<T> + Send,
    ) -> PyResult<T> {
        let rows = narrow(name, each)?;
        self.change(each.py(), rows.len(), |search| change(search, &rows))
    }

    fn block<'py>(&self, py: Python<'py>, ids: impl ExactSizeIterator<Item = u32>) -> Block<'py> {
        columns::jobs(py, &self.search, ids, self.whole_fidelities)
    }
}

/// Each arm with its seed and its rung.
fn works(
    [arm, seed, rung]: [Indices<'_>; 3],
) -> PyResult<impl Iterator<Item = ((u32, u32), u8)> + use<>> {
    let runs = std::iter::zip(narrow("arm", &arm)?, narrow("seed", &seed)?);
    Ok(runs.zip(narrow("rung", &rung)?))
}

fn missing(name: &str, index: impl std::fmt::Display) -> PyErr {
    PyValueError::new_err(format!("{name} {index} does not exist"))
}

fn narrow<T: TryFrom<i64> + Default>(name: &str, indices: &Indices<'_>) -> PyResult<Vec<T>> {
    let indices = indices.as_slice()?;
    if let Some(bad) = indices.iter().find(|&&i| T::try_from(i).is_err()) {
        return Err(missing(name, bad));
    }
    let narrowed = |&index: &i64| index.try_into().unwrap_or_default();
    Ok(indices.iter().map(narrowed).collect())
}

#[pymethods]
impl Engine {
    #[new]
    fn new(py: Python<'_>, setup: Object<'_>) -> PyResult<Self> {
        let whole_fidelities = setup.get_item("whole_fidelities")?.extract()?;
        ensure_room(setup.get_item("capacity")?.len()?, ARM_BYTES)?;
        let setup = setup::read(&setup)?;
        let search = py.detach(|| Search::new(setup));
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

    fn ask<'py>(&mut self, py: Python<'py>, most: usize) -> Block<'py> {
        ensure_room(most.min(self.size()), ROW_BYTES)?;
        let ids = self.change(py, most, |search| Ok(search.ask(most)))?;
        self.block(py, ids)
    }

    /// The next job as an object, if there is one.
    fn ask_one(&mut self, origin: Py<PyAny>) -> Option<job::Job> {
        let id = Arc::make_mut(&mut self.search).ask(1).next()?;
        let cells = columns::cells(&self.search, id, self.whole_fidelities);
        Some(job::Job::issued(cells, self.whole_fidelities, origin))
    }

    /// Returns false, and does nothing, unless the job was issued with this very `origin`.
    fn tell_one(&mut self, job: &job::Job, score: f64, origin: &Object<'_>) -> PyResult<bool> {
        let Some(id) = job.id_in(origin) else {
            return Ok(false);
        };
        self.change(origin.py(), 1, |search| search.tell(&[id], &[score], None))?;
        Ok(true)
    }

    fn tell(
        &mut self,
        ids: Indices<'_>,
        scores: Floats<'_>,
        costs: Option<Floats<'_>>,
        readings: Vec<Floats<'_>>,
    ) -> PyResult<()> {
        // Copied, as other threads may write to the arrays once the GIL is released.
        let (scores, costs) = (scores.to_vec()?, costs.map(|own| own.to_vec()).transpose()?);
        let readings = readings.iter().map(|column| column.to_vec());
        let readings: Vec<_> = readings.collect::<Result<_, _>>()?;
        self.change_each("job", &ids, |search, ids| {
            search.tell_measured(ids, &scores, costs.as_deref(), &readings)
        })
    }

    fn fail(&mut self, ids: Indices<'_>, retry: bool) -> PyResult<()> {
        self.change_each("job", &ids, |search, ids| search.fail(ids, retry))
    }

    fn reject(&mut self, ids: Indices<'_>) -> PyResult<()> {
        self.change_each("job", &ids, Search::reject)
    }

    fn refund(&mut self, ids: Indices<'_>) -> PyResult<()> {
        self.change_each("job", &ids, Search::refund)
    }

    fn suspect(&mut self, ids: Indices<'_>) -> PyResult<()> {
        self.change_each("job", &ids, Search::suspect)
    }

    fn time(&mut self, ids: Indices<'_>, seconds: Floats<'_>, left: Option<f64>) -> PyResult<()> {
        let seconds = seconds.to_vec()?;
        self.change_each("job", &ids, |search, ids| search.time(ids, &seconds, left))
    }

    #[getter]
    fn deadline_binds(&self) -> Option<bool> {
        self.search.deadline_binds()
    }

    fn proposal(&self) -> Option<Vec<f64>> {
        self.search.proposal()
    }

    fn forget(&mut self, arms: Indices<'_>) -> PyResult<()> {
        self.change_each("arm", &arms, Search::forget)
    }

    fn retire(&mut self, arms: Indices<'_>) -> PyResult<()> {
        self.change_each("arm", &arms, Search::retire)
    }

    fn spend_aside(&mut self, py: Python<'_>, cost: f64) -> PyResult<()> {
        self.change(py, 0, |search| search.spend_aside(cost))
    }

    fn finish<'py>(&mut self, arms: Indices<'py>) -> Block<'py> {
        let ids = self.change_each("arm", &arms, Search::finish)?;
        self.block(arms.py(), ids)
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

    fn join<'py>(&mut self, py: Python<'py>, lead: u32, arms: Vec<u32>) -> Block<'py> {
        let ids = self.change(py, 0, |search| search.join(lead, &arms))?;
        self.block(py, ids)
    }

    /// Issues the jobs of a journal. `start` holds rungs, and −1 for none.
    fn adopt(
        &mut self,
        arm: Indices<'_>,
        seed: Indices<'_>,
        rung: Indices<'_>,
        start: Indices<'_>,
    ) -> PyResult<()> {
        let jobs = (works([arm, seed, rung])?.zip(start.as_slice()?))
            .map(|(((arm, seed), rung), &start)| Job::new(arm, seed, start.try_into().ok(), rung));
        self.change(start.py(), 0, |search| search.adopt(jobs))
    }

    /// Asks and tells again what a journal's rows of one job did.
    fn repeat(
        &mut self,
        rows: &Bound<'_, PyList>,
        start: usize,
        cells_of: &Object<'_>,
    ) -> PyResult<Option<usize>> {
        repeat::rows(Arc::make_mut(&mut self.search), rows, start, cells_of)
    }

    fn observe(
        &mut self,
        arm: Indices<'_>,
        seed: Indices<'_>,
        rung: Indices<'_>,
        score: Floats<'_>,
    ) -> PyResult<()> {
        let points: Vec<_> = (works([arm, seed, rung])?.zip(score.to_vec()?))
            .map(|(((arm, seed), rung), score)| (arm, seed, rung, score))
            .collect();
        self.change(score.py(), points.len(), |search| search.observe(&points))
    }

    fn jobs_out<'py>(&self, py: Python<'py>) -> Block<'py> {
        self.block(py, self.search.jobs_out().collect::<Vec<_>>().into_iter())
    }

    fn job<'py>(&self, py: Python<'py>, id: u32) -> Block<'py> {
        match (id as usize) < self.search.jobs().len() {
            true => self.block(py, id..id + 1),
            false => Err(missing("job", id)),
        }
    }

    /// That of the arm's first seed.
    fn random_seed(&self, arm: u32) -> u32 {
        self.search.random_seed(&Job::new(arm, 0, None, 0))
    }

    fn unit_cost(&self, arm: u32) -> PyResult<f64> {
        match (arm as usize) < self.size() {
            true => Ok(self.search.unit_cost(arm)),
            false => Err(missing("arm", arm)),
        }
    }

    fn grow(&mut self, py: Python<'_>, setup: Object<'_>, ends: Vec<usize>) -> PyResult<()> {
        ensure_room(setup.get_item("capacity")?.len()?, ARM_BYTES)?;
        let setup = setup::read(&setup)?;
        self.change(py, setup.capacity.len(), |search| {
            search.grow_in_batches(setup, &ends)
        })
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
        py: Python<'_>,
        epsilon: f64,
        budget: Option<f64>,
        max_seeds: Option<u32>,
    ) -> PyResult<()> {
        self.change(py, 0, |own| own.set_limits(epsilon, budget, max_seeds))
    }

    fn snapshot(&self, py: Python<'_>, fresh: bool) -> PyResult<Self> {
        ensure_room(self.size(), ARM_BYTES * usize::from(fresh && !self.done()))?;
        let refreshed = fresh.then(|| py.detach(|| self.search.refreshed()));
        let search = (refreshed.flatten()).map_or_else(|| Arc::clone(&self.search), Arc::new);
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
