//! The checks on a set-up. Each error names the argument and its first bad value.

use std::sync::Arc;

use crate::base::error::{Result, ensure, ensure_each, ensure_non_negative, ensure_positive};
use crate::config::setup::{
    EnvelopeSetup, MAX_ARMS, MAX_RUNGS, Metric, PerArm, Question, Setup, Sigma, Source, UnitCost,
};

impl PerArm {
    fn checked(&self, name: &str, arms: usize) -> Result<&[f64]> {
        match self {
            Self::Same(value) => Ok(std::slice::from_ref(value)),
            Self::Each(values) => {
                let length = values.len();
                ensure!(
                    length == arms,
                    "{name} has length {length}, but the pool has {arms} arms"
                );
                Ok(values)
            }
        }
    }
}

impl Setup {
    pub(crate) fn check(&self) -> Result<()> {
        let arms = self.capacity.len();
        ensure!(arms > 0, "pool is empty: it needs at least one arm");
        if let Some(domain) = &self.domain {
            super::domain::Axis::check(&domain.axes)?;
            ensure!(
                !domain.axes.is_empty()
                    && domain.points.len() == arms * domain.axes.len()
                    && !domain.points.iter().any(|own| own.is_infinite()),
                "the domain needs a point for each arm"
            );
        }
        ensure!(
            arms <= MAX_ARMS,
            "pool has {arms} arms; the limit is {MAX_ARMS}"
        );
        ensure_each(
            "the pool's capacity",
            &self.capacity,
            "finite",
            f64::is_finite,
        )?;
        self.check_ladder()?;
        let delta = self.delta;
        ensure!(
            delta > 0.0 && delta < 1.0,
            "delta must lie strictly between 0 and 1, got {delta}"
        );
        ensure!(
            delta >= 1e-30,
            "delta must be at least 1e-30, got {delta:e}"
        );
        if let Sigma::Known(sigma) = &self.sigma {
            let (length, rungs) = (sigma.len(), self.fidelities.len());
            ensure!(
                length == rungs,
                "sigma has length {length}, but fidelities has {rungs} rungs"
            );
            ensure_non_negative("sigma", sigma)?;
        }
        if let Some(from) = self.monotone_from {
            ensure_non_negative("monotone", &[from])?;
        }
        self.check_envelope()?;
        self.check_question()?;
        if let Some(rounds) = &self.rounds {
            rounds.check()?;
        }
        if let UnitCost::Known(cost) = &self.unit_cost {
            ensure_positive("unit_cost", cost.checked("unit_cost", arms)?)?;
        }
        self.check_limits(self.epsilon, self.budget, self.max_seeds)
    }

    /// Checks the settings that may change while a search runs.
    pub(crate) fn check_limits(
        &self,
        epsilon: f64,
        budget: Option<f64>,
        max_seeds: Option<u32>,
    ) -> Result<()> {
        ensure_non_negative("epsilon", &[epsilon])?;
        ensure!(
            Unsupported: epsilon > 0.0 || !self.noisy(),
            "epsilon must be above 0 when sigma is not 0: no number of seeds settles an exact tie"
        );
        if let Some(budget) = budget {
            ensure!(budget > 0.0, "budget must be positive, got {budget}");
        }
        ensure!(max_seeds != Some(0), "max_seeds must be at least 1, got 0");
        Ok(())
    }

    fn check_envelope(&self) -> Result<()> {
        let (arms, rungs) = (self.capacity.len(), self.fidelities.len());
        match &self.envelope {
            EnvelopeSetup::PowerLaw { g, alpha, .. } => {
                ensure_non_negative("the envelope's g", g.checked("the envelope's g", arms)?)?;
                ensure_non_negative("the envelope's alpha", &[*alpha])?;
            }
            EnvelopeSetup::Calibrated(calibration) => {
                calibration.check()?;
                ensure!(
                    self.fidelities.len() > 1 || self.target.is_none(),
                    "target needs at least two rungs to calibrate on"
                );
            }
            EnvelopeSetup::Learned => {
                ensure!(
                    Unsupported: self.target.is_none(),
                    "target needs a power law, given or calibrated: a learned envelope knows \
                     nothing beyond the top rung"
                );
                ensure!(
                    Unsupported: self.rounds.is_none(),
                    "policy 'rounds' needs a power law, given or calibrated: it picks an arm's \
                     rung before there is a score to learn from"
                );
            }
        }
        if let Some(target) = self.target {
            let top = self.fidelities[rungs - 1];
            ensure!(
                target > top,
                "target must lie beyond the top rung, {top}, got {target}"
            );
        }
        for signal in &self.signals {
            ensure!(
                signal.len() == arms,
                "capacity needs one value for each arm"
            );
            ensure_each("the pool's capacity", signal, "finite", f64::is_finite)?;
        }
        ensure!(
            self.features
                .iter()
                .all(|feature| feature.values.count() == arms),
            "each feature needs one value for each arm"
        );
        let signals = self.signals.len().max(1);
        ensure!(
            self.earlier.iter().all(|curve| curve.fits(signals, rungs)),
            "the saved envelope's curves do not fit this ladder and these capacity columns"
        );
        Ok(())
    }

    fn check_question(&self) -> Result<()> {
        let column = |name: &str, values: &Arc<[f64]>| {
            PerArm::Each(values.clone()).checked(name, self.capacity.len())?;
            ensure_each(name, values, "finite", f64::is_finite)
        };
        ensure!(
            self.question != Question::Top(0),
            "top_k must be at least 1, got 0"
        );
        let compared = self.metrics.iter().filter(|metric| metric.compared).count();
        ensure!(
            compared > 0 || matches!(self.question, Question::Top(_)),
            "this question needs a metric to compare arms on"
        );
        if let Some(share) = self.within_top {
            ensure!(
                share > 0.0 && share < 1.0,
                "within_top must be a share strictly between 0 and 1, got {share}"
            );
            ensure!(Unsupported: self.sampled || self.question == Question::Top(1), "within_top asks for one good arm: it does not go with top_k, pareto or smallest");
        }
        let mut plain = self.question == Question::Top(1) && self.prior.is_none();
        if let Some(prior) = &self.prior {
            column("prior", prior)?;
        }
        ensure!(
            matches!(self.hints.len(), 0 | 2),
            "hints has two columns, or none"
        );
        for hints in &self.hints {
            column("hints", hints)?;
        }
        for Metric {
            name,
            source,
            limit,
            ..
        } in &self.metrics
        {
            ensure!(
                !limit.is_some_and(f64::is_nan),
                "the limit on {name} must be a number, got NaN"
            );
            match *source {
                Source::Known(ref values) => column(name, values)?,
                Source::Measured { sigma, tolerance } => {
                    plain = false;
                    ensure_non_negative(&format!("the sigma of {name}"), &[sigma])?;
                    ensure_non_negative(&format!("the tolerance of {name}"), &[tolerance])?;
                    ensure!(
                        tolerance > 0.0 || sigma == 0.0,
                        "the tolerance of {name} must be above 0, as it is measured with noise"
                    );
                }
            }
        }
        ensure!(
            Unsupported: plain || self.rounds.is_none(),
            "policy 'rounds' finds the one best arm, with no prior and no measured metrics"
        );
        Ok(())
    }

    fn check_ladder(&self) -> Result<()> {
        let rungs = self.fidelities.len();
        ensure!(rungs > 0, "fidelities is empty: it needs at least one rung");
        ensure!(
            rungs <= MAX_RUNGS,
            "fidelities has {rungs} rungs; the limit is {MAX_RUNGS}"
        );
        ensure_positive("fidelities", &self.fidelities)?;
        let (progress, resumes) = (self.law_fidelities(), &self.resumes);
        ensure!(
            progress.len() == rungs
                && (self.progress.is_empty()
                    || progress[0] > 0.0 && progress.is_sorted_by(|a, b| a < b))
                && [0, rungs].contains(&resumes.len())
                && resumes.iter().all(|row| row.len() == rungs),
            "each rung needs a scale of bias below that of the last, and a row of resumes"
        );
        for pair in self.fidelities.windows(2) {
            let (low, high) = (pair[0], pair[1]);
            ensure!(low != high, "fidelities must not repeat, got {low} twice");
            ensure!(
                low < high,
                "fidelities must be sorted, rising, got {high} after {low}"
            );
        }
        Ok(())
    }
}
