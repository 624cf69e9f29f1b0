//! The facts: arms, jobs, costs and metrics.

pub(crate) mod arms;
pub(crate) mod attempts;
pub(crate) mod capacity;
pub(crate) mod features;
pub(crate) mod log;
pub(crate) mod metrics;
pub(crate) mod points;
pub(crate) mod spend;
pub(crate) mod timings;
