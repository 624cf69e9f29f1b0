//! Parts that know nothing of a search.

pub(crate) mod buckets;
pub(crate) mod draw;
pub(crate) mod error;
pub(crate) mod levels;
pub(crate) mod listed;
pub(crate) mod parallel;
pub(crate) mod prefetch;
pub(crate) mod queue;
pub(crate) mod seeds;
pub(crate) mod transcendental;
pub(crate) mod vectors;
