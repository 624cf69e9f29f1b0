//! The constants that were chosen by experiment, each with its reason. Benchmarks vary them by name.

use crate::base::error::{Result, ensure};

/// Declares a struct of options, its defaults, and `set`.
macro_rules! options {
    ($(#[$about:meta])* $name:ident { $($(#[$why:meta])* $field:ident: $kind:ty = $value:expr,)* }) => {
        $(#[$about])*
        #[derive(Debug, Clone, Copy, PartialEq)]
        pub(crate) struct $name {
            $($(#[$why])* pub $field: $kind,)*
        }

        impl Default for $name {
            fn default() -> Self {
                Self { $($field: $value,)* }
            }
        }

        impl $name {
            /// Returns whether there is such an option.
            fn set(&mut self, name: &str, value: f64) -> bool {
                match name {
                    $(stringify!($field) => self.$field = value as $kind,)*
                    _ => return false,
                }
                true
            }
        }
    };
}

options! {
    /// For the best-first scheduler. None can make a certificate wrong.
    BestFirstOptions {
        /// The share of the spend for arms that look better than the leader: they raise the bar.
        promise_share: f64 = 0.15,
        /// The same, under a budget too small to certify with, where a good answer is all that can
        /// be had; and for a front, whose many members must be finished before they park anything.
        high_promise_share: f64 = 0.5,
        /// Past this part of the budget, such arms always come first.
        closing: f64 = 0.7,
        /// Steps that have a share of their own are looked for once per this part of the pool.
        turns: usize = 4096,
        /// The first rung is swept in about this many blocks, which keeps memory access sequential.
        blocks: usize = 1024,
        /// The share of the spend that goes to finishing parked arms.
        audit_share: f64 = 0.02,
        /// The arms audited whatever they cost, when the envelope comes from an earlier search.
        least_audit_of_earlier: usize = 2,
        /// Random draws made in search of a parked arm, before waiting for another turn.
        audit_draws: usize = 16,
        /// While there is no fit, idle workers take one arm in this many up each rung.
        halving: usize = 3,
    }
}

options! {
    /// For seeds at the top rung.
    SeedOptions {
        /// The share of the spend beyond the sweep that buys seeds for the champion.
        lead_share: f64 = 0.12,
        /// The share of the spend for seeds bought ahead of need, by workers that would be idle.
        spare_share: f64 = 0.1,
        /// Those are added until a gap looks set to close with this many standard errors to spare.
        spare_errors: f64 = 0.7,
        /// An arm's seeds out may be this many times those counted, plus one.
        most_ahead: u32 = 8,
        /// How many arms the rivals that only wait for a higher bar count as.
        waiting_rivals: f64 = 10.0,
        /// With more jobs out than this, workers have enough to do without a search through them.
        most_out: usize = 2048,
        /// The same under a wider goal, whose many last contenders would have it made far more often.
        most_out_when_wider: usize = 256,
        /// The most rivals that are set aside to wait for their guards' seeds.
        most_deferred: usize = 4096,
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
        /// Its stale bounds are refreshed when the spend has grown by this factor.
        small_growth: f64 = 1.02,
        /// The same for a larger pool.
        large_growth: f64 = 1.25,
        /// The same while some arms have no score, and so nothing can be certified.
        sweep_growth: f64 = 2.0,
    }
}

options! {
    /// For a learned envelope's forecast. These decide how often its certificate is wrong, and
    /// `benches/learned.py` measures that. Heights are warped scores: see `learned/warp.rs`.
    ForecastOptions {
        /// The standard deviations of the model's ignorance that are added to its mean.
        optimism: f32 = 1.55,
        /// What an unseen kind of arm may climb, as a share of its way to the bar.
        unknown: f32 = 0.25,
        /// The same, as a share of what its last rise would add up to if it went on.
        climbing: f32 = 0.91,
        /// The same, as a height, for an arm that has not run.
        unknown_untried: f32 = 1.6,
        /// The way is counted to this height, and is never shorter.
        least_way: f32 = 0.49,
        /// How far in height, and in rise, one arm's fate speaks for another's.
        reach: f32 = 1.2,
        reach_of_rise: f32 = 0.75,
        /// The part of the unknown that arms share whatever their columns.
        shared: f32 = 0.46,
        /// The variance of luck that is presumed for a whole training, and its samples' worth.
        doubt: f32 = 0.15,
        doubt_worth: f32 = 2.5,
        /// How much more an error counts upward, and less downward.
        upward: f32 = 0.83,
        /// How much of the tail of luck is even in the score, and not in the height.
        bend: f32 = 0.3,
        /// On the even scale of scores, an arm's luck is at least this many times that of the best
        /// samples, whose weights fall by the focus for each unit of height. The prior is on their sum.
        even: f32 = 1.3,
        even_focus: f32 = 2.2,
        even_doubt: f32 = 0.14,
        /// It is also at least this many times its own luck in height, down to this depth.
        evenness: f32 = 0.77,
        even_depth: f32 = 0.95,
        /// The larger the pool, the deeper a winner may start, and the further out in the tail of
        /// luck. So both grow with the logarithm of its size over a crowd's, up to a limit.
        depth_of_crowd: f32 = 0.4,
        evenness_of_crowd: f32 = 0.08,
        crowd: f32 = 8000.0,
        most_crowded: f32 = 2.5,
        /// The part of a sample's ignorance that is counted as luck, on either scale.
        unsure: f32 = 0.018,
        even_unsure: f32 = 0.13,
        /// A sample that lies below the fit is taken to be this many times as noisy.
        slighted: f32 = 4.4,
        /// Luck has Student's t. Real errors have heavy tails, however many of them there are.
        least_freedom: f32 = 2.4,
        most_freedom: f32 = 80.0,
        /// Luck is widened until the largest surprise so far had this chance of coming up.
        credible: f32 = 0.0071,
        /// How far along the forecasts errors are pooled, and the samples' worth of their mean.
        smoothing: f32 = 0.37,
        pooling: f32 = 10.0,
        /// The same along the climb to the forecast, which may lower luck to this part at most.
        climb_smoothing: f32 = 0.31,
        climb_pooling: f32 = 13.0,
        least_by_climb: f32 = 0.76,
        /// The part of a climb that is presumed to be luck, until arms with such a climb have gone on.
        climb_doubt: f32 = 0.15,
        /// On a front, luck is this much wider for each unit of height that a guard is below the best.
        low_guard: f32 = 0.5,
        /// The part of a sample's ignorance that is handed down, and the part that blurs it.
        inherited: f32 = 0.17,
        blur: f32 = 0.23,
        /// The part of what the basis leaves of a usual sample that is not counted as ignorance.
        forgiven: f32 = 1.8,
        /// The part of the variance that the first pass takes for noise.
        first_noise: f32 = 0.24,
        /// The part of a height that is presumed lost over a whole training.
        forgetting: f32 = 0.41,
        /// The part of a drop since the last stop that is presumed to be one bad epoch.
        dip: f32 = 0.64,
        /// No arm is expected to end more than this below its height, or below the highest floor.
        fall: f32 = 0.71,
        highest_floor: f32 = 3.0,
        /// Smaller differences in height are not blown up by standardising.
        least_scale: f32 = 0.17,
        /// The prior variance of each effect, as a part of that of the targets: see `kernel.rs`.
        by_columns: f32 = 0.5,
        by_columns_untried: f32 = 0.6,
        by_curve: f32 = 0.14,
        by_both: f32 = 0.071,
        by_line: f32 = 0.11,
        /// The part of the columns' effect that is a sum over single columns.
        single: f32 = 0.62,
        /// How fast each effect changes along its inputs.
        joint_sharpness: f32 = 0.39,
        single_sharpness: f32 = 0.5,
        height_sharpness: f32 = 0.55,
        rise_sharpness: f32 = 0.39,
        /// A column's weight is what it explains, plus this many samples' worth, to this power.
        benefit: f32 = 1.3,
        focus: f32 = 0.78,
        /// A height of 1 is the largest of these multiples: of ε, of the gap of a middling
        /// finisher, and of that of a good arm wherever it stands.
        unit_of_epsilon: f32 = 4.0,
        unit_of_finishers: f32 = 0.57,
        unit_of_latest: f32 = 0.08,
        /// About the most arms that one level is fitted on.
        samples: usize = 400,
        /// In a large pool, about this many untried arms are forecast at first.
        window: usize = 8192,
        /// In a pool of more arms than this, with one column at most, neighbours share a forecast.
        gridded: usize = 50_000,
    }
}

options! {
    /// For the scheduler that goes by a forecast. A search is pressed when its budget is too small to
    /// count on a certificate, so that a good answer comes first.
    GuidedOptions {
        /// The arms that are finished before the first fit.
        finishers: usize = 3,
        finishers_when_pressed: usize = 2,
        finishers_for_a_front: usize = 8,
        /// The arms that the opening starts.
        openers: f64 = 14.0,
        /// When pressed, it starts this part of those for each training in the budget.
        opening_of_budget: f64 = 0.06,
        /// Below 1, the opening drops its arms sooner.
        steepness: f64 = 0.49,
        steepness_when_pressed: f64 = 0.7,
        /// The part of the arms that go on in the opening that are drawn at random.
        drawn: f64 = 0.3,
        drawn_when_pressed: f64 = 0.2,
        /// The share of the spend for arms that are drawn at random.
        explore: f64 = 0.08,
        explore_when_pressed: f64 = 0.03,
        /// The share for the arms that may end best, as they raise the bar.
        promise: f64 = 0.21,
        promise_when_pressed: f64 = 0.4,
        /// They are ranked by their mean plus this many standard deviations.
        hope: f32 = 0.18,
        hope_when_pressed: f32 = 0.5,
        /// An arm with a lower chance does not count as one.
        least_promise: f32 = 0.02,
        /// The other arms are ranked by their chance, over their step's price to this power.
        thrift: f64 = 0.25,
        thrift_when_pressed: f64 = 0.3,
        /// When pressed, that rank also grows by this much for each unit of expected height.
        greed: f32 = 0.5,
        /// A search is pressed within this many trainings of the end of its budget.
        horizon: f64 = 45.0,
        /// The share of the spend that finished arms' seeds may take while other arms wait.
        seeds: f64 = 0.35,
        /// Steps that have a share of their own are looked for once per this part of the jobs so far.
        turns: usize = 512,
        /// No more steps go out once the chances of the arms that wait sum to this part of the share.
        borne: f64 = 0.7,
        /// A refit is due when those chances have fallen to this part of what they were.
        refit_at: f64 = 0.5,
        /// Or when the spend has grown by this part, and by this many trainings.
        refit_growth: f64 = 0.1,
        refit_growth_when_pressed: f64 = 0.05,
        refit_after: f64 = 0.3,
        refit_after_when_pressed: f64 = 0.25,
        /// A large pool waits for this much growth in any case.
        refit_growth_when_large: f64 = 0.4,
    }
}

/// The tuned constants of a search. The figures in the docs are those of the defaults.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Tuning {
    pub(crate) best_first: BestFirstOptions,
    pub(crate) seeds: SeedOptions,
    pub(crate) pace: PaceOptions,
    pub(crate) forecast: ForecastOptions,
    pub(crate) guided: GuidedOptions,
}

impl Tuning {
    /// Sets one constant, for a benchmark. The names may change in any release.
    ///
    /// ```
    /// let mut tuning = cash_core::Tuning::default();
    /// assert!(tuning.set("best_first.audit_share", 0.05).is_ok());
    /// assert!(tuning.set("best_first.luck", 1.0).is_err());
    /// ```
    pub fn set(&mut self, name: &str, value: f64) -> Result<()> {
        let known = match name.split_once('.') {
            Some(("best_first", field)) => self.best_first.set(field, value),
            Some(("seeds", field)) => self.seeds.set(field, value),
            Some(("pace", field)) => self.pace.set(field, value),
            Some(("forecast", field)) => self.forecast.set(field, value),
            Some(("guided", field)) => self.guided.set(field, value),
            _ => false,
        };
        ensure!(NotFound: known, "tuning has no constant {name:?}");
        Ok(())
    }
}
