//! A NumPy array that the engine reads in place, for as long as it likes.

use std::fmt::Debug;
use std::ptr::NonNull;
use std::sync::Arc;

use cash_core::Values;
use numpy::{Element, PyReadonlyArray1};
use pyo3::prelude::*;

struct Borrowed<T, F> {
    values: NonNull<[T]>,
    as_float: F,
    _array: Py<PyAny>,
}

/// Only for the features of `Settings`, which nothing writes to or resizes.
pub fn borrow(array: &Bound<'_, PyAny>) -> PyResult<Arc<dyn Values>> {
    of(array, |value: f64| value)
        .or_else(|_| of(array, |value: f32| value.into()))
        .or_else(|_| of(array, |value: i32| value.into()))
        .or_else(|_| of(array, |value: i64| value as f64))
}

fn of<T: Element + Copy + 'static>(
    array: &Bound<'_, PyAny>,
    as_float: impl Fn(T) -> f64 + Send + Sync + 'static,
) -> PyResult<Arc<dyn Values>> {
    Ok(Arc::new(Borrowed {
        values: array.extract::<PyReadonlyArray1<T>>()?.as_slice()?.into(),
        as_float,
        _array: array.clone().unbind(),
    }))
}

impl<T, F> Debug for Borrowed<T, F> {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(out, "{} values", self.values.len())
    }
}

impl<T: Element + Copy, F: Fn(T) -> f64 + Send + Sync> Values for Borrowed<T, F> {
    fn count(&self) -> usize {
        self.values.len()
    }

    fn read(&self, first: usize, out: &mut [f64]) {
        // SAFETY: the reference to the array keeps its memory alive and in place.
        let values = unsafe { self.values.as_ref() };
        for (out, &value) in out.iter_mut().zip(&values[first..]) {
            *out = (self.as_float)(value);
        }
    }
}

// SAFETY: the values are only read, and a `Py` may be dropped on any thread.
unsafe impl<T: Sync, F: Send> Send for Borrowed<T, F> {}
unsafe impl<T: Sync, F: Sync> Sync for Borrowed<T, F> {}
