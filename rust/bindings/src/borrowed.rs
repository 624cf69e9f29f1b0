//! A NumPy array that the engine reads in place, for as long as it likes.

use std::ops::Deref;
use std::ptr::NonNull;

use pyo3::prelude::*;

use crate::setup::Floats;

/// Only for the features of `Settings`, which nothing writes to or resizes.
#[derive(Debug)]
pub struct Borrowed {
    values: NonNull<[f64]>,
    _array: Py<PyAny>,
}

impl Borrowed {
    pub fn new(array: Floats<'_>) -> PyResult<Self> {
        Ok(Self {
            values: array.as_slice()?.into(),
            _array: array.as_any().clone().unbind(),
        })
    }
}

impl Deref for Borrowed {
    type Target = [f64];

    fn deref(&self) -> &[f64] {
        // SAFETY: the reference to the array keeps its memory alive and in place.
        unsafe { self.values.as_ref() }
    }
}

// SAFETY: the values are only read, and a `Py` may be dropped on any thread.
unsafe impl Send for Borrowed {}
unsafe impl Sync for Borrowed {}
