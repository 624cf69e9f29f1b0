//! `cash_core.Job`. It is native so that a job at a time costs little, and acts as a frozen dataclass.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicU16, Ordering::Relaxed};

use numpy::PyReadonlyArray2;
use pyo3::IntoPyObjectExt;
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::pyclass::CompareOp;
use pyo3::types::{PyDict, PyTuple, PyType};

/// id, arm, seed, random_seed, rung, start and fidelity, as in a block of jobs.
pub type Cells = [i64; 7];

/// The place of the last field, which gives the job its folder and is no part of its value.
const FOLDER: usize = 14;
/// The bits of `_reads` for the fields that say how far to train, and for the one that says from where.
pub const READ_FIDELITY: u16 = 1 << 4 | 1 << 6 | 1 << 10;
pub const READ_START: u16 = 1 << 5;

/// Train repeat `seed` of `arm` from fidelity `start` (0: from scratch) up to `fidelity`.
///
/// `config` is the arm's row of the pool, and `random_seed` is for the trainer. `final_fidelity` is
/// the top rung, for which a learning-rate schedule should be laid out.
///
/// With `Rungs`, those three are costs, and `vector`, `start_vector` (None: from scratch) and
/// `final_vector` (the furthest that this run may go on to) say what to train.
#[pyclass(frozen, subclass, module = "cash_core._engine")]
pub struct Job {
    /// Of a job that a search issued: its numbers, whether its fidelities are whole, and its `Origin`.
    issued: Option<(Cells, bool, Py<PyAny>)>,
    /// Every field. An issued job's are made when one beyond its numbers is first read.
    fields: OnceLock<Py<PyTuple>>,
    /// Stands in for the last field.
    folder: Option<Py<PyAny>>,
    /// A bit for each field that has been read from Python.
    reads: AtomicU16,
}

impl Job {
    pub fn issued(cells: Cells, whole: bool, origin: Py<PyAny>) -> Self {
        Self {
            issued: Some((cells, whole, origin)),
            fields: OnceLock::new(),
            folder: None,
            reads: AtomicU16::new(0),
        }
    }

    /// Its id, if it was issued with this very `origin`.
    #[inline]
    pub fn id_in(&self, origin: &Bound<'_, PyAny>) -> Option<u32> {
        let (cells, _, own) = self.issued.as_ref()?;
        own.is(origin).then_some(cells[0] as u32)
    }

    fn all<'py>(&self, py: Python<'py>) -> PyResult<&Bound<'py, PyTuple>> {
        if let (None, Some((_, _, origin))) = (self.fields.get(), &self.issued) {
            let numbers = (0..7)
                .map(|at| self.field(py, at))
                .collect::<PyResult<Vec<_>>>()?;
            let fields = origin.call_method1(py, "fields", PyTuple::new(py, numbers)?)?;
            // Another thread may have been first, and then its fields stand.
            let _ = self.fields.set(fields.extract(py)?);
        }
        let fields = self
            .fields
            .get()
            .ok_or_else(|| PyTypeError::new_err("this Job has no fields"))?;
        Ok(fields.bind(py))
    }

    #[inline]
    fn field(&self, py: Python<'_>, at: usize) -> PyResult<Py<PyAny>> {
        if let (FOLDER, Some(folder)) = (at, &self.folder) {
            return Ok(folder.clone_ref(py));
        }
        match &self.issued {
            Some((cells, false, _)) if at == 5 || at == 6 => {
                f64::from_bits(cells[at] as u64).into_py_any(py)
            }
            Some((cells, ..)) if at < cells.len() => cells[at].into_py_any(py),
            _ => Ok(self.all(py)?.get_item(at)?.unbind()),
        }
    }
}

/// The jobs of a block.
#[pyfunction]
pub fn jobs_of(
    block: PyReadonlyArray2<'_, i64>,
    whole: bool,
    origin: &Bound<'_, PyAny>,
) -> Vec<Job> {
    let job = |column: numpy::ndarray::ArrayView1<i64>| {
        Job::issued(
            std::array::from_fn(|row| column[row]),
            whole,
            origin.clone().unbind(),
        )
    };
    block.as_array().columns().into_iter().map(job).collect()
}

/// The dataclass in Python that has the same fields, and lends it its ways.
fn plain(py: Python<'_>) -> PyResult<Bound<'_, PyAny>> {
    py.import("cash_core._spec.jobs")?.getattr("JobFields")
}

macro_rules! with_getters {
    ($($name:ident $at:literal)*; $($rest:tt)*) => {
        #[pymethods]
        impl Job {
            $(
                #[getter($name)]
                fn $name(&self, py: Python<'_>) -> PyResult<Py<PyAny>> {
                    self.reads.store(self.reads.load(Relaxed) | 1 << $at, Relaxed);
                    self.field(py, $at)
                }
            )*
            $($rest)*
        }
    };
}

with_getters! {
    id 0 arm 1 seed 2 random_seed 3 rung 4 start 5 fidelity 6 final_fidelity 7 config 8 _search 9
    vector 10 start_vector 11 final_vector 12 _summary 13 _folder 14;

    #[new]
    #[pyo3(signature = (*args, **kwargs))]
    fn new(args: &Bound<'_, PyTuple>, kwargs: Option<&Bound<'_, PyDict>>) -> PyResult<Self> {
        let fields: Py<PyTuple> = plain(args.py())?.call(args, kwargs)?.call_method0("values")?.extract()?;
        Ok(Self { issued: None, fields: fields.into(), folder: None, reads: AtomicU16::new(0) })
    }

    /// A folder of this arm and seed that outlives the job. It holds what the earlier jobs saved.
    #[getter]
    fn folder(&self, py: Python<'_>) -> PyResult<Py<PyAny>> {
        let run = (self.field(py, 9)?, self.field(py, 1)?, self.field(py, 2)?);
        self.field(py, FOLDER)?.call_method1(py, "open", run)
    }

    /// With `summary="mean"`: a random order of `range(final_fidelity)`, the same for all arms.
    #[getter]
    fn order(&self, py: Python<'_>) -> PyResult<Py<PyAny>> {
        self.field(py, 13)?.call_method1(py, "order", (self.field(py, 7)?,))
    }

    /// The same job with this folder, and with no field read yet.
    fn _in(&self, py: Python<'_>, folder: Py<PyAny>) -> Self {
        Self {
            issued: self.issued.as_ref().map(|(cells, whole, origin)| (*cells, *whole, origin.clone_ref(py))),
            fields: self.fields.get().map_or_else(OnceLock::new, |fields| fields.clone_ref(py).into()),
            folder: Some(folder),
            reads: AtomicU16::new(0),
        }
    }

    #[getter]
    fn _reads(&self) -> u16 {
        self.reads.load(Relaxed)
    }

    fn __reduce__<'py>(this: &Bound<'py, Self>) -> PyResult<(Bound<'py, PyType>, Bound<'py, PyTuple>)> {
        let (py, job) = (this.py(), this.get());
        // Whoever gets the copy may read any field.
        job.reads.store(u16::MAX, Relaxed);
        let fields = (0..=FOLDER).map(|at| job.field(py, at)).collect::<PyResult<Vec<_>>>()?;
        Ok((this.get_type(), PyTuple::new(py, fields)?))
    }

    fn __richcmp__(&self, other: &Bound<'_, Self>, op: CompareOp) -> PyResult<bool> {
        let value = |job: &Self| job.all(other.py()).map(|all| all.get_slice(0, FOLDER));
        let same = value(self)?.eq(value(other.get())?)?;
        match op {
            CompareOp::Eq => Ok(same),
            CompareOp::Ne => Ok(!same),
            _ => Err(PyTypeError::new_err("jobs have no order")),
        }
    }

    fn __hash__(&self, py: Python<'_>) -> PyResult<isize> {
        self.all(py)?.get_slice(0, 8).hash()
    }

    fn __repr__(&self, py: Python<'_>) -> PyResult<String> {
        Ok(plain(py)?.call1(self.all(py)?)?.repr()?.to_str()?.replacen("JobFields", "Job", 1))
    }
}
