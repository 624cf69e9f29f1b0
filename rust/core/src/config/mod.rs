//! What is fixed before a search: the set-up, its checks, the ladder and the tuned constants.

pub(crate) mod calibration;
pub(crate) mod checks;
pub(crate) mod curve;
pub(crate) mod domain;
pub(crate) mod fitted;
pub(crate) mod ladder;
pub(crate) mod rounds;
pub(crate) mod setup;
pub(crate) mod tuning;
