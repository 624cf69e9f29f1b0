//! How high an unfinished arm may end. That comes from a [`Bound`], which a theorem can rest on, or from a
//! [`Forecast`], which is an estimate. Both are a [`Model`] of the curves. `certify` turns either into U.

mod calibrated;
mod evidence;
mod fitted;
mod learned;
mod power_law;
mod predictive;

use std::collections::BTreeSet;
use std::fmt::Debug;
use std::ops::Range;

use dyn_clone::{DynClone, clone_trait_object};

pub(crate) use evidence::Evidence;
pub use evidence::Violation;
pub use fitted::{Fitted, Reach};
pub use predictive::Statistics;
pub(crate) use predictive::{Predictions, Predictive};

use crate::config::curve::Curve;
use crate::config::setup::{EnvelopeSetup, Setup};
use crate::stats::ledger::Ledger;
use crate::store::arms::Arms;

/// What has just happened to some arms.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Event<'a> {
    /// One arm has a new score, or several below the top have.
    Scored(&'a [u32]),
    /// It has a score at the top rung.
    Finished(u32),
    /// It has failed, or is excluded.
    Failed(u32),
    /// Those from this one on may have been left out of the sample.
    Sampled(u32),
}

/// The defaults are those of one that data do not change.
pub(crate) trait Model: Debug + DynClone + Send + Sync {
    /// Returns whether the event is worth a refit.
    fn see(&mut self, _event: Event, _evidence: &Evidence) -> bool {
        false
    }

    /// Fits again on all that was observed.
    fn refit(&mut self, _evidence: &Evidence) {}

    /// Takes in the arms that `setup` has gained.
    fn grow(&mut self, setup: &Setup, evidence: &Evidence);

    /// The fit, once there is one.
    fn fitted(&self, _evidence: &Evidence) -> Option<Fitted> {
        None
    }

    /// Hints that `arm` will soon be asked about.
    fn prefetch(&self, arm: u32);
}

/// It holds at every rung, whatever the score there.
pub(crate) trait Bound: Model {
    /// B: how far the arm may still rise from this rung. ∞ until that is known.
    fn rise(&self, arm: u32, rung: u8) -> f64;

    /// How many more arms must be finished before it bounds any, and the seeds that each runs at a rung.
    fn probes_wanted(&self) -> (usize, u32) {
        (0, 1)
    }

    /// Picks `count` of those, beside the ones `chosen` before.
    fn probes(&self, _count: usize, _chosen: &BTreeSet<u32>, _evidence: &Evidence) -> Vec<u32> {
        Vec::new()
    }
}

/// It speaks of every arm, those that have not run too, from all that is known of each.
pub(crate) trait Forecast: Model {
    fn predictions(&self) -> Predictions<'_>;

    /// The U of an unfinished arm, which covers its noise too. ∞ before the first fit.
    fn upper(&self, arm: u32) -> f64;

    /// Sets that for the arms that the last fit has forecast.
    fn write_uppers(&self, arms: &mut Arms);

    /// Forecasts arms that have just joined, if the fit has outlasted that. Returns whether it has.
    fn admit(&mut self, arms: Range<u32>, evidence: &Evidence) -> bool;

    /// The 10%, 50% and 90% quantiles of each unfinished arm's final score. Empty before the first fit.
    fn quantiles(&self, arms: Range<u32>, evidence: &Evidence) -> Vec<Option<[f64; 3]>>;

    /// The chance that an arm outside the pool, with this curve so far, passes the bar.
    fn chance_of(&self, curve: &Curve) -> Option<f64>;

    /// What its head reads and says.
    fn statistics(&self, sample_with: Option<&[u32]>, evidence: &Evidence) -> Option<Statistics>;
}

clone_trait_object!(Bound);
clone_trait_object!(Forecast);

#[derive(Debug, Clone)]
pub(crate) enum Envelope {
    Bound(Box<dyn Bound>),
    Forecast(Box<dyn Forecast>),
}

impl Envelope {
    pub fn new(setup: &Setup, ledger: &Ledger) -> Self {
        match &setup.envelope {
            EnvelopeSetup::PowerLaw { g, alpha, .. } => Self::Bound(Box::new(
                power_law::PowerLaw::new(g.clone(), *alpha, setup.law_fidelities()),
            )),
            EnvelopeSetup::Calibrated(settings) => Self::Bound(Box::new(
                calibrated::Calibrated::new(setup, settings, ledger.envelope),
            )),
            EnvelopeSetup::Learned => Self::Forecast(Box::new(learned::Learned::new(
                setup,
                ledger.allowed_odds(),
            ))),
        }
    }

    #[inline]
    pub fn model(&self) -> &dyn Model {
        match self {
            Self::Bound(own) => own.as_ref(),
            Self::Forecast(own) => own.as_ref(),
        }
    }

    #[inline]
    pub fn model_mut(&mut self) -> &mut dyn Model {
        match self {
            Self::Bound(own) => own.as_mut(),
            Self::Forecast(own) => own.as_mut(),
        }
    }

    #[inline]
    pub fn bound(&self) -> Option<&dyn Bound> {
        match self {
            Self::Bound(own) => Some(own.as_ref()),
            Self::Forecast(_) => None,
        }
    }

    #[inline]
    pub fn forecast(&self) -> Option<&dyn Forecast> {
        match self {
            Self::Bound(_) => None,
            Self::Forecast(own) => Some(own.as_ref()),
        }
    }
}
