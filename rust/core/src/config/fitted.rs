//! What `make train` fits: the head's weights, and the numbers of the forecast and its scheduler.
//! Their values are in `trained/`, with the credits for the data.

use std::sync::{Arc, LazyLock};

/// How many weights the head has.
pub(crate) const WEIGHTS: usize = 7632;

pub(crate) type Weights = Arc<[f32]>;

/// The head, and a copy that was trained further on large pools. One network served neither kind as well:
/// real tables are small, and large pools are synthetic.
pub(super) static TRAINED_WEIGHTS: LazyLock<[Weights; 2]> = LazyLock::new(|| {
    let files: [&[u8; 4 * WEIGHTS]; 2] = [
        include_bytes!("../../trained/head.f32"),
        include_bytes!("../../trained/large_head.f32"),
    ];
    files.map(|bytes| {
        bytes
            .as_chunks()
            .0
            .iter()
            .map(|&each| f32::from_le_bytes(each))
            .collect()
    })
});

/// A pool of more arms is large. The usual sample of a space is not.
pub(crate) const LARGE_POOL: usize = 4500;

/// A line for each option: its name and its value.
pub(super) const TRAINED_OPTIONS: &str = include_str!("../../trained/options.txt");

/// Declares a struct of options that have no default, and `set`.
macro_rules! fitted {
    ($(#[$about:meta])* $name:ident { $($(#[$what:meta])* $field:ident,)* }) => {
        $(#[$about])*
        #[derive(Debug, Clone, Copy, PartialEq)]
        pub(crate) struct $name {
            $($(#[$what])* pub $field: f32,)*
        }

        impl $name {
            pub(super) const UNSET: Self = Self { $($field: f32::NAN,)* };

            /// Returns whether there is such an option.
            pub(super) fn set(&mut self, name: &str, value: f64) -> bool {
                match name {
                    $(stringify!($field) => self.$field = value as f32,)*
                    _ => return false,
                }
                true
            }
        }
    };
}

fitted! {
    /// The hyperparameters of the Gaussian processes. Scores are warped: see `forecast/warp.rs`.
    ForecastOptions {
        /// The prior spread of an unseen kind of arm, as a share of its distance to the leader.
        unseen,
        /// The same, as a share of what its last rise would add up to if it went on.
        climbing,
        /// The same, for an arm that has not run.
        unseen_untried,
        /// The least that the distance to the leader is taken to be.
        least_distance,
        /// The length scales of that term, in score and in rise.
        score_scale,
        rise_scale,
        /// The part of it that arms share whatever their columns.
        shared,
        /// The prior on the residual variance of a whole training, and its worth in samples.
        prior_variance,
        prior_worth,
        /// A sample that lies below the fit is taken to be this many times as noisy.
        below_weight,
        /// How far along the estimates residuals are pooled, and the worth of their mean in samples.
        smoothing,
        pooling,
        /// The part of a target's model variance that is handed down, and the part that is noise.
        inherited,
        target_noise,
        /// The part of the variance that the first pass takes for noise.
        first_noise,
        /// The part of a score that is presumed lost over a whole training.
        forgetting,
        /// The part of a drop since the last stop that is presumed to be one bad epoch.
        transient_drop,
        /// No arm is expected to end more than this below its score.
        fall,
        /// Smaller differences are not blown up by standardising.
        least_scale,
        /// The prior variance of each effect, as a part of that of the targets: see `kernel.rs`.
        by_columns,
        by_columns_untried,
        by_slopes,
        by_curve,
        by_both,
        by_line,
        /// The part of the columns' effect that is a sum over single columns.
        single,
        /// How fast each effect changes along its inputs.
        joint_sharpness,
        single_sharpness,
        score_sharpness,
        rise_sharpness,
        /// A column's weight is what it explains, plus this many samples' worth, to this power.
        benefit,
        focus,
        /// The warp's unit is the largest of these multiples: of ε, of the gap of a middling
        /// finisher, and of that of a good arm wherever it stands.
        unit_of_epsilon,
        unit_of_finishers,
        unit_of_latest,
    }
}

fitted! {
    /// How the scheduler goes by the forecast. There is one set for the way to a certificate, and one
    /// for a budget too low to count on that.
    Policy {
        /// The arms that start before the first fit. A budget scales them by its trainings to a power.
        openers,
        openers_exponent,
        /// The share of the spend for arms that are drawn at random.
        explore,
        /// The share for the arms that may end best, as they raise the bar.
        exploit,
        /// Those come first in any case within this many trainings of the end of a budget.
        closing,
        /// They are ranked by their median, plus `ucb_beta` times the way to their 90% quantile, and
        /// these weights on the logarithm of their chance, and on the training that they have had.
        ucb_beta,
        exploit_chance,
        exploit_progress,
        /// This, times the logarithm of their unit cost, is taken from that.
        exploit_cost,
        /// The others are ranked by their odds, over their step's price to this power,
        cost_exponent,
        /// and by these weights on their median, on the way to their 90% quantile, and on being untried.
        greed,
        curiosity,
        novelty,
    }
}

fitted! {
    /// For a step that must train again from the start.
    RestartOptions {
        /// It goes e to this power times as far as the arm has been, and further by its chance.
        leap,
        leap_by_chance,
        /// One that would end beyond this part of a training goes to the top.
        leap_to_top,
        /// Its price counts to this power, over that of the same step from a checkpoint.
        cost_exponent,
        /// While only a few loops stay paused, these are added to the two ranks of one that is.
        stay_for_odds,
        stay_to_exploit,
    }
}

fitted! {
    /// The priors of one of the surrogate's Gaussian processes: see `surrogate/kernel.rs`.
    Prior {
        /// A length scale's median, over the root of the number of axes, and the spread of its logarithm.
        length,
        length_spread,
        /// The medians of the kernel's other numbers.
        settings,
        both,
        own,
        own_curve,
        curve,
        lag_scale,
        tilt,
        noise,
        additive,
        /// The spread of their logarithms, and of those of `own` and `noise`.
        spread,
        noise_spread,
        /// These are not fitted to a search: how fast one setting's own effect changes, and the variance
        /// of the line.
        sharpness,
        linear,
    }
}

impl Prior {
    /// For one number at each point, which may be noisy. These are guesses.
    pub(crate) const PLAIN: Self = Self {
        length: 0.3,
        length_spread: 1.0,
        settings: 1.0,
        both: 1e-6,
        own: 1e-6,
        own_curve: 1e-6,
        curve: 1e-6,
        lag_scale: 1.0,
        tilt: 1.0,
        noise: 0.1,
        additive: 1.0,
        spread: 1.0,
        noise_spread: 1.5,
        sharpness: 0.5,
        linear: 0.1,
    };
    /// For the logarithm of a cost, which is close to a line in most settings.
    pub(crate) const COSTS: Self = Self {
        length: 0.5,
        settings: 0.5,
        noise: 0.03,
        linear: 1.5,
        ..Self::PLAIN
    };
}

fitted! {
    /// How the surrogate reads its runs.
    SurrogateOptions {
        /// The warp's unit adds these parts of two gaps to the best score: that at a quantile of the runs'
        /// latest scores, and that of a middling finished run.
        of_latest,
        near_quantile,
        of_finals,
        /// No gap counts for more than this many times the upper quartile.
        furthest,
        /// Warped scores with a smaller spread are not blown up.
        least_scale,
        /// The lag is 1 less the part of the training that is done, to this power.
        lag_power,
        /// How much worse the ends of a range are expected to be.
        edge_penalty,
        /// A failed run is taken to end at this quantile of the others' latest scores.
        failure_quantile,
    }
}

fitted! {
    /// How actions are ranked by their value: see `surrogate/acquisition.rs`. A pair holds at the start of a
    /// budget and at its end.
    ValueOptions {
        /// Factors on the spread of a final score: of a new run, and of one that has begun.
        spread_early,
        spread_late,
        spread_of_begun,
        /// These are added to the logarithm of the value of a run that has begun.
        begun_early,
        begun_late,
        /// The price is the cost of a full training to these powers, and the part that is left to this.
        cost_early,
        cost_late,
        left_exponent,
        /// These are added for a loop that would otherwise be lost, and for a run that must start again.
        paused,
        restart,
        /// This is taken from the value of a new run for each training that is spent while none finishes.
        impatience,
        /// Until a run has finished, the incumbent lies this far below the best that is expected, and this
        /// is taken from the value of a new run.
        below_best,
        finish_first,
        /// The part of a budget that a search without one is taken to have left.
        early_without_budget,
        /// The arms that start before the model decides.
        openers,
        /// A first job trains about this part at least. A later one goes on by this factor, or by this if it
        /// must start again.
        first_part,
        growth,
        leap,
    }
}
