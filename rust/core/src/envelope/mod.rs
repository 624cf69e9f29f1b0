//! Envelopes: how high an arm may end, given its score at a lower rung.

mod calibrated;
mod evidence;
mod fitted;
mod learned;
mod power_law;
mod predictive;

use std::collections::BTreeSet;
use std::fmt::Debug;
use std::ops::Range;

use dyn_clone::DynClone;

pub(crate) use evidence::Evidence;
pub use evidence::Violation;
pub use fitted::{Fitted, Reach};
pub use predictive::Statistics;
pub(crate) use predictive::{Predictions, Predictive};

use crate::config::curve::Curve;
use crate::config::setup::{EnvelopeSetup, Setup};
use crate::stats::ledger::Ledger;
use crate::store::arms::Arms;

/// Where an envelope comes from, and so what a certificate rests on.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Basis {
    /// Stated by the user. Data can refute it, but never change it.
    Given,
    /// A power law, fitted on arms that were finished for the purpose.
    Calibrated,
    /// A forecast, fitted on the search's own curves. It covers noise below the top rung too.
    Learned,
}

/// An arm's score at the top rung, seen from a lower one.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Forecast {
    /// A guess, used only to order work. −∞ when there is none.
    pub expected: f64,
    /// The score plus the envelope.
    pub ceiling: f64,
}

impl Forecast {
    /// Before there is a fit.
    pub const NONE: Self = Self {
        expected: f64::NEG_INFINITY,
        ceiling: f64::INFINITY,
    };
}

/// What one rung says of an arm.
#[derive(Debug, Clone, Copy)]
pub(crate) struct RungBound {
    /// Whether it is the top rung.
    pub finished: bool,
    pub mean: f64,
    /// The mean plus the envelope.
    pub ceiling: f64,
    /// What noise may hide.
    pub margin: f64,
}

/// The defaults are those of a bound on the bias that holds at every rung.
pub(crate) trait Envelope: Debug + DynClone + Send + Sync {
    /// For the result's words. No decision goes by it.
    fn basis(&self) -> Basis;

    /// Whether data change it. One that they do not change, they can refute.
    fn learns(&self) -> bool {
        true
    }

    /// Whether a theorem may rest on it.
    fn proves(&self) -> bool {
        false
    }

    /// Whether more seeds at this rung narrow U. The ledger pays for each rung where they do.
    fn repeats_narrow(&self, _rung: u8) -> bool {
        true
    }

    /// U from an arm's rungs, highest first.
    fn upper(&self, highest: RungBound, lower: &mut dyn Iterator<Item = RungBound>) -> f64 {
        let own = highest.ceiling + highest.margin;
        let least = lower.fold(own, |least, rung| least.min(rung.ceiling + rung.margin));
        // A finished arm that plainly beats its earlier U is judged on the top rung alone. That
        // only raises U, and lets a late bloomer earn the seeds that refute a false envelope.
        let beaten = highest.finished && highest.mean - highest.margin > least;
        if beaten { own } else { least }
    }

    /// The same for an arm of one seed, whose U was `before` it climbed to a rung below the top.
    fn upper_after(&self, arm: u32, rung: u8, score: f64, margin: f64, before: f64) -> f64 {
        before.min(self.forecast(arm, rung, score).ceiling + margin)
    }

    /// The forecast from a `score` at a `rung` below the target.
    fn forecast(&self, arm: u32, rung: u8, score: f64) -> Forecast;

    /// Takes in the arms that `setup` has gained.
    fn grow(&mut self, setup: &Setup, evidence: &Evidence);

    /// Forecasts those arms with the present fit, if it has kept that. Returns whether it has.
    fn forecast_new(&mut self, _arms: Range<u32>, _evidence: &Evidence) -> bool {
        false
    }

    /// The guess by which promising arms are ranked.
    fn expected(&self, arm: u32, rung: u8, score: f64) -> f64 {
        self.forecast(arm, rung, score).expected
    }

    /// Sets the U of the arms at low rungs in one pass, if it can. Returns the first rung left out.
    fn set_uppers(&self, _arms: &mut Arms) -> u8 {
        0
    }

    /// Sets the U of these arms, which have just `climbed`, by [`Envelope::upper_after`].
    fn set_uppers_after(&self, arms: &mut Arms, climbed: &[u32], margin: &dyn Fn(u32, u8) -> f64) {
        for &arm in climbed {
            let (record, rung) = (arms[arm], arms[arm].rung().unwrap_or(0));
            arms.set_upper(
                arm,
                self.upper_after(arm, rung, record.score, margin(arm, rung), record.upper),
            );
        }
    }

    /// Hints that `arm` will soon be forecast.
    fn prefetch(&self, _arm: u32) {}

    /// Sees the new score of one arm, or those of several below the top, before their U is asked for.
    /// Returns whether that is worth a refit.
    fn note_scores(&mut self, _arms: &[u32], _evidence: &Evidence) -> bool {
        false
    }

    /// Sees a score at the top rung. Returns whether that is worth a refit.
    fn note_finished(&mut self, _arm: u32, _evidence: &Evidence) -> bool {
        false
    }

    /// Sees an arm fail. Returns whether that is worth a refit.
    fn note_failed(&mut self, _arm: u32) -> bool {
        false
    }

    /// Fits again on all that was observed.
    fn refit(&mut self, _evidence: &Evidence) {}

    /// How many more arms must be finished before it bounds anything.
    fn finishers_wanted(&self, _evidence: &Evidence) -> usize {
        0
    }

    /// Picks `count` arms to finish for the fit, beside those `chosen` before.
    fn probes(&self, _count: usize, _chosen: &BTreeSet<u32>, _evidence: &Evidence) -> Vec<u32> {
        Vec::new()
    }

    /// `None` unless it forecasts every arm, those that have not run too.
    fn predictions(&self) -> Option<Predictions<'_>> {
        None
    }

    /// The 10%, 50% and 90% quantiles of each unfinished arm's final score, by such an envelope.
    fn quantiles(&self, arms: Range<u32>, _evidence: &Evidence) -> Vec<Option<[f64; 3]>> {
        vec![None; arms.len()]
    }

    /// The chance that an arm outside the pool, with this curve so far, passes the bar.
    fn chance_of(&self, _curve: &Curve) -> Option<f64> {
        None
    }

    /// What its head reads and says.
    fn statistics(&self, _sample_with: Option<&[u32]>, _evidence: &Evidence) -> Option<Statistics> {
        None
    }

    /// The seeds that a probe runs at each rung.
    fn probe_seeds(&self) -> u32 {
        1
    }

    /// The fit, once there is one.
    fn fitted(&self, _evidence: &Evidence) -> Option<Fitted> {
        None
    }
}

dyn_clone::clone_trait_object!(Envelope);

pub(crate) fn build(setup: &Setup, ledger: &Ledger) -> Box<dyn Envelope> {
    match &setup.envelope {
        EnvelopeSetup::PowerLaw { g, alpha, guessed } => Box::new(power_law::PowerLaw::new(
            g.clone(),
            *alpha,
            *guessed,
            setup.law_fidelities(),
        )),
        EnvelopeSetup::Calibrated(settings) => Box::new(calibrated::Calibrated::new(
            setup,
            settings,
            ledger.envelope,
        )),
        EnvelopeSetup::Learned => Box::new(learned::Learned::new(setup, ledger.allowed_odds())),
    }
}
