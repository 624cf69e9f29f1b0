//! The constants that were chosen by experiment, each with its reason. `benches/constants.py` turns their
//! mechanisms off, one at a time.

use std::sync::LazyLock;

use super::fitted::{
    ForecastOptions, Policy, Prior, RestartOptions, SurrogateOptions, TRAINED_OPTIONS,
    TRAINED_WEIGHTS, ValueOptions, WEIGHTS, Weights,
};
use crate::base::error::{Result, ensure};

/// Declares a struct of options, its defaults, and `set`. One with no value here is in `options.txt`.
macro_rules! options {
    (@value) => { f32::NAN };
    (@value $value:expr) => { $value };
    ($(#[$about:meta])* $name:ident { $($(#[$why:meta])* $field:ident: $kind:ty $(= $value:expr)?,)* }) => {
        $(#[$about])*
        #[derive(Debug, Clone, Copy, PartialEq)]
        pub(crate) struct $name {
            $($(#[$why])* pub $field: $kind,)*
        }

        impl Default for $name {
            fn default() -> Self {
                Self { $($field: options!(@value $($value)?),)* }
            }
        }

        impl $name {
            /// Returns whether there is such an option.
            pub(super) fn set(&mut self, name: &str, value: f64) -> bool {
                match name {
                    $(stringify!($field) => self.$field = value as $kind,)*
                    _ => return false,
                }
                true
            }
        }
    };
}
pub(super) use options;

options! {
    /// For the best-first scheduler. None can make a certificate wrong.
    BestFirstOptions {
        /// The share of the spend for arms that look better than the leader: they raise the bar.
        exploit_share: f64 = 0.15,
        /// Past this part of the budget, such arms always come first.
        closing: f64 = 0.7,
        /// Steps that have a share of their own are looked for once per this part of the pool.
        turns: usize = 4096,
        /// The first rung is swept in about this many blocks, which keeps memory access sequential.
        blocks: usize = 1024,
        /// The share of the spend that goes to finishing parked arms.
        audit_share: f64 = 0.02,
        /// The arms audited whatever they cost, when the envelope comes from an earlier search. A
        /// forecast has one in any case.
        least_audit_of_earlier: usize = 2,
        /// Random draws made in search of a parked arm, before waiting for another turn.
        audit_draws: usize = 16,
    }
}

options! {
    /// For seeds at the top rung.
    SeedOptions {
        /// The share of the spend beyond the sweep that buys seeds for the incumbent.
        lead_share: f64 = 0.12,
        /// The share of the spend for seeds bought ahead of need, by workers that would be idle.
        spare_share: f64 = 0.1,
        /// An arm's seeds out may be this many times those counted, plus one.
        most_ahead: u32 = 8,
        /// How many arms the rivals that only wait for a higher bar count as.
        waiting_rivals: f64 = 10.0,
        /// With more jobs out than this, workers have enough to do without a search through them. It also
        /// caps the rivals that wait for their guards' seeds. It bounds only the time of a call.
        most_out: usize = 2048,
        /// The same under a wider goal, whose many last contenders would have it made far more often.
        most_out_when_wider: usize = 256,
        /// Up to this many seeds, a rival counts on its own guard's L to rise to its mean.
        patience: u32 = 8,
        /// With a target beyond the top rung, seeds stop when a radius is this part of ε.
        finest: f64 = 0.125,
        /// But never before there are this many, which calibrating and measuring may need.
        least_cap: u32 = 64,
    }
}

options! {
    /// For the stops on the ladder, and for scans of the pool.
    PaceOptions {
        /// Each stop is at least this many times the fidelity of the one before. Closer rungs add
        /// jobs and little news.
        least_ratio_resumed: f64 = 1.15,
        /// Without resume every stop is paid for in full, so fewer pay.
        least_ratio_from_scratch: f64 = 1.9,
        /// A pool of up to this many arms is cheap to scan.
        small_pool: usize = 10_000,
        /// Stale bounds are refreshed when the spend has grown by this factor. Doing so sooner saves nothing.
        growth: f64 = 1.25,
    }
}

options! {
    /// For the forecast's size and pace, which trade time for little else. The rest is fitted: see
    /// `fitted.rs`.
    GuidedOptions {
        /// About the most arms that one level is fitted on. More add time, and little to 48 basis points.
        samples: usize = 400,
        /// In a large pool, a fit forecasts about this many arms, and this many for each job so far.
        window: usize = 4096,
        window_growth: f64 = 0.2,
        /// It waits for this many jobs for each arm that it forecast.
        jobs_per_forecast: f64 = 0.6,
        /// A budget is low within this many trainings of its end: few certificates cost less.
        horizon: f64 = 45.0,
        /// With less than this part of a budget left and no arm finished, finishing one comes first.
        finish_by: f64 = 0.4,
        /// The share of the spend that finished arms' seeds may take while other arms wait.
        seeds: f64 = 0.35,
        /// Steps that have a share of their own are looked for once per this part of the jobs so far.
        turns: usize = 512,
        /// No more steps go out once the odds of the arms that wait sum to this part of those allowed.
        /// The rest is left for the arms that are out.
        risk_allowance: f64 = 0.7,
        /// While the audit runs on, spare workers take the odds down to this part. Under noise they do not:
        /// the seeds of a near tie can run for long enough to train much of the pool. Nor in a large pool.
        least_risk: f64 = 0.1,
        /// A factor on the odds. With it and the floors below, searches of sources that were left out of
        /// training are wrong less often than δ: see docs/benchmarks.md.
        caution: f32 = 1.5,
        /// The same in a large pool, whose head has seen far fewer searches. At 2.5 it misses a
        /// quarter of the winners that start deep in 100,000 arms with no columns.
        caution_when_large: f32 = 10.0,
        /// A further factor for the top k, a front or `smallest`. Few searches in training ask for
        /// those, and without it 7% of the fronts of real tables are wrong.
        caution_for_sets: f32 = 2.0,
        /// A curve that had risen, and falls by this many of the warp's units to below its start, may
        /// have had one bad epoch. It is forecast without that score, until the next one is in.
        collapse: f32 = 1.0,
        /// A refit is due when those odds have fallen to this part of what they were.
        refit_at: f64 = 0.5,
        /// A fit of a large pool takes long. So until the jobs or the spend have grown by these parts, the odds
        /// must fall to this part.
        least_job_growth: f64 = 0.12,
        least_spend_growth: f64 = 0.12,
        refit_early_at: f64 = 0.05,
        /// In a small pool no more steps go out until that refit, once this many are out.
        least_out: usize = 8,
        /// A refit is also due when the spend has grown by this part, and by this many trainings.
        refit_growth: f64 = 0.08,
        refit_after: f64 = 0.1,
        /// Arms that join keep the fit and the columns' ranks, until the pool has grown by this part.
        recode_growth: f64 = 0.05,
        /// A large pool waits for this much growth in any case.
        refit_growth_when_large: f64 = 0.4,
    }
}

options! {
    /// For the least odds of an arm, whatever the head says: see `forecast/skill.rs`.
    EvidenceOptions {
        /// The skill of the columns is judged on this share of the tried arms, the best, and on this many
        /// at least.
        best_share: f32 = 0.2,
        fewest_best: f32 = 8.0,
        /// A factor on those of an untried arm, and of a kind of arm that has hardly been tried. With it,
        /// tables whose columns say nothing are wrong less often than δ.
        floor: f32 = 2.0,
        /// The same for an arm that stood first at its rung. On a new source, the head dismisses such
        /// arms far too surely. This lowers the share of wrong answers at less cost than more caution.
        floor_when_ahead: f32 = 0.3,
    }
}

options! {
    /// For earlier sweeps. `cash-core bench like` shows their effect.
    LikeOptions {
        /// The share of the first arms that they choose. The rest are random, to test them.
        opening: f64 = 0.8,
        /// What a unit of hint adds to an untrained arm's rank for exploiting, and under a low budget to the
        /// logarithm of its rank.
        exploit: f32 = 0.3,
        need: f32 = 1.0,
        /// What it adds to the surrogate's prior mean.
        prior_mean: f32 = 0.5,
    }
}

/// Declares [`Tuning`], with a field for each group of options.
macro_rules! groups {
    ($($group:ident: $kind:ty,)*) => {
        /// The constants of a search. The figures in the docs are those of the defaults.
        #[derive(Debug, Clone, PartialEq)]
        pub struct Tuning {
            $(pub(crate) $group: $kind,)*
            pub(crate) weights: [Weights; 2],
        }

        impl Tuning {
            fn unfitted() -> Self {
                Self { $($group: <$kind>::default(),)* weights: TRAINED_WEIGHTS.clone() }
            }

            fn set_if_known(&mut self, name: &str, value: f64) -> bool {
                match name.split_once('.') {
                    $(Some((stringify!($group), field)) => self.$group.set(field, value),)*
                    _ => false,
                }
            }
        }
    };
}

groups! {
    best_first: BestFirstOptions, seeds: SeedOptions, pace: PaceOptions, guided: GuidedOptions,
    like: LikeOptions, evidence: EvidenceOptions,
    forecast: ForecastOptions, certifying: Policy, low_budget: Policy, restart: RestartOptions,
    scores: Prior, surrogate: SurrogateOptions, value: ValueOptions,
}

impl Default for Tuning {
    fn default() -> Self {
        static TRAINED: LazyLock<Tuning> = LazyLock::new(|| {
            let mut tuning = Tuning::unfitted();
            let named = |line: &'static str| line.split_once(' ');
            for (name, value) in TRAINED_OPTIONS.lines().filter_map(named) {
                let value = value.trim().parse().expect("`make train` writes numbers");
                assert!(tuning.set_if_known(name, value), "no option is {name}");
            }
            tuning
        });
        TRAINED.clone()
    }
}

impl Tuning {
    /// Replaces the weights of the forecast's two heads, one after the other, as training does.
    pub fn set_weights(&mut self, weights: &[f32]) -> Result<()> {
        ensure!(
            weights.len() == 2 * WEIGHTS,
            "each of two heads has {WEIGHTS} weights, got {} in all",
            weights.len()
        );
        self.weights = [weights[..WEIGHTS].into(), weights[WEIGHTS..].into()];
        Ok(())
    }

    /// Sets one constant, for a benchmark. The names may change in any release.
    ///
    /// ```
    /// let mut tuning = cash_core::Tuning::default();
    /// assert!(tuning.set("best_first.audit_share", 0.05).is_ok());
    /// assert!(tuning.set("best_first.unknown", 1.0).is_err());
    /// ```
    pub fn set(&mut self, name: &str, value: f64) -> Result<()> {
        let known = self.set_if_known(name, value);
        ensure!(NotFound: known, "tuning has no constant {name:?}");
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_fitted_option_has_a_value() {
        assert!(!format!("{:?}", super::Tuning::default()).contains("NaN"));
    }
}
