//! Envelopes: how high an arm may end, given its score at a lower rung.

mod calibrated;
mod fitted;
mod learned;
mod power_law;

use std::collections::BTreeMap;
use std::fmt::Debug;

use dyn_clone::DynClone;

pub use calibrated::Calibration;
pub use fitted::{Curve, Fitted, Reach, Stop};

use crate::arms::Arms;
use crate::audit::Violation;
use crate::goal::{Standings, Terms};
use crate::ladder::Ladder;
use crate::ledger::Ledger;
use crate::log::{Job, Log};
use crate::noise::Noise;
use crate::setup::{EnvelopeSetup, Setup};

/// Where an envelope comes from, and so what a certificate rests on.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Basis {
    /// Stated by the user. Data can refute it, but never change it.
    Given,
    /// A power law, fitted on arms that were finished for the purpose.
    Calibrated,
    /// Fitted on the search's own curves. It covers noise below the top rung too.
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

/// What an envelope may look at when it is fitted.
pub(crate) struct Evidence<'a> {
    pub arms: &'a Arms,
    pub log: &'a Log,
    pub ladder: &'a Ladder,
    pub noise: &'a Noise,
    /// The finished arms that beat an earlier bound.
    pub violations: &'a BTreeMap<u32, Violation>,
    pub standings: &'a Standings,
    pub terms: Terms<'a>,
}

impl Evidence<'_> {
    /// The score above which an arm would change the answer.
    pub fn bar(&self, arm: u32) -> f64 {
        let guard = self.standings.guard(arm, self.terms);
        guard.map_or(f64::NEG_INFINITY, |guard| guard.lower + self.terms.epsilon)
    }
}

pub(crate) trait Envelope: Debug + DynClone + Send + Sync {
    fn basis(&self) -> Basis;

    /// The forecast from a `score` at a `rung` below the target.
    fn forecast(&self, arm: u32, rung: u8, score: f64) -> Forecast;

    /// Takes in the arms that `setup` has gained.
    fn grow(&mut self, setup: &Setup, evidence: &Evidence);

    /// The guess by which promising arms are ranked.
    fn expected(&self, arm: u32, rung: u8, score: f64) -> f64 {
        self.forecast(arm, rung, score).expected
    }

    /// At most any arm's ceiling less its guess, at this rung. It spares most arms the guess.
    fn least_slack(&self, _rung: u8) -> f64 {
        0.0
    }

    /// Sets the U of every arm below the top to its ceiling. One call, so that `forecast` inlines.
    fn set_ceilings(&self, arms: &mut Arms, top: u8) {
        arms.set_uppers_below(top, |arm, rung, score| {
            self.forecast(arm, rung, score).ceiling
        });
    }

    /// The same for the arms of these jobs at the first rung, with `margin` added for noise.
    fn set_first_uppers(&self, arms: &mut Arms, jobs: &[Job], ids: &[u32], margin: f64) {
        for &id in ids {
            let arm = jobs[id as usize].arm;
            arms.set_upper(arm, self.forecast(arm, 0, arms[arm].score).ceiling + margin);
        }
    }

    /// Hints that `arm` will soon be forecast.
    fn prefetch(&self, _arm: u32) {}

    /// Sees seed 0 of an arm climb `from` one (rung, score) `to` another. Returns whether that is
    /// worth a refit.
    fn observe(&mut self, _arm: u32, _from: (u8, f64), _to: (u8, f64), _ladder: &Ladder) -> bool {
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
    fn finishers_wanted(&self) -> usize {
        0
    }

    /// Picks `count` arms to finish for the fit.
    fn probes(&self, _count: usize, _evidence: &Evidence) -> Vec<u32> {
        Vec::new()
    }

    /// Whether that choice has to wait for first scores.
    fn picks_by_score(&self) -> bool {
        true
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
        EnvelopeSetup::PowerLaw { g, alpha, .. } => Box::new(power_law::PowerLaw::new(
            g.clone(),
            *alpha,
            setup.law_fidelities(),
        )),
        EnvelopeSetup::Calibrated(settings) => Box::new(calibrated::Calibrated::new(
            setup,
            settings,
            ledger.envelope,
        )),
        EnvelopeSetup::Learned(fitting) => {
            Box::new(learned::Learned::new(setup, *fitting, ledger.envelope))
        }
    }
}
