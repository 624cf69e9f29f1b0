//! Finds the best of many candidate networks at the least training cost, and says how sure it is.
//!
//! [`Engine`] is a state machine with no I/O and no clock: jobs come out of
//! [`ask`](Engine::ask) and outcomes go into [`tell`](Engine::tell). The same set-up and the same
//! order of events give the same decisions.
//!
//! ```
//! use cash_core::{Engine, Setup, StopReason};
//!
//! let capacity: Vec<f64> = (0..200).map(f64::from).collect();
//! let fidelities = vec![1.0, 3.0, 9.0, 27.0];
//! let mut engine = Engine::new(Setup::new(capacity, fidelities.clone(), 0.001))?;
//! while engine.stop_reason().is_none() {
//!     let ids: Vec<u32> = engine.ask(8).collect();
//!     let train = |&id: &u32| {
//!         let job = engine.jobs()[id as usize];
//!         let size = f64::from(job.arm) / 200.0;
//!         size - 0.5 * size / fidelities[job.rung as usize]
//!     };
//!     let scores: Vec<f64> = ids.iter().map(train).collect();
//!     engine.tell(&ids, &scores, None)?;
//! }
//! assert_eq!(engine.stop_reason(), Some(StopReason::Certified));
//! assert_eq!(engine.summary().best, Some(199));
//! # Ok::<(), cash_core::Error>(())
//! ```

#![warn(missing_docs)]

// Each layer uses only those above it in this list: `tests/layers.rs` holds them to that.
mod base;

mod config;

mod stats;

mod forecast;

mod surrogate;

mod store;

mod goal;

mod envelope;

mod certify;

mod scheduler;

mod engine;

pub use base::error::{Error, ErrorKind, Result};
pub use base::seeds::{first_seed, later_seed};
pub use certify::stop::StopReason;
pub use config::calibration::Calibration;
pub use config::curve::{Curve, Stop};
pub use config::domain::{Axis, Domain};
pub use config::rounds::{MAX_ROUNDS, Rounds};
pub use config::setup::{
    Basis, EnvelopeSetup, Feature, MAX_ARMS, MAX_RUNGS, MAX_SEEDS, Metric, PerArm, Question,
    Scores, Setup, Sigma, Source, UnitCost, Values,
};
pub use config::tuning::Tuning;
pub use engine::Engine;
pub use engine::summary::{ArmRow, Status, Summary};
pub use engine::trace::Moment;
pub use envelope::{Fitted, Reach, Statistics, Violation};
pub use forecast::{CONTEXT, INPUTS};
pub use scheduler::Stack;
pub use stats::ledger::{Ledger, SAMPLE_SHARE};
pub use stats::noise::many_digits;
pub use store::log::{Fate, Job};
pub use surrogate::{Hyperparameters, Run, Trials, regress};
