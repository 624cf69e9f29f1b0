//! What `make train` fits: the head's weights, and the numbers of the forecast and its scheduler.
//! Their values are in `trained/`, with the credits for the data.

use std::sync::{Arc, LazyLock};

use super::tuning::options;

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

options! {
    /// The hyperparameters of the Gaussian processes. Scores are warped: see `forecast/warp.rs`.
    ForecastOptions {
        /// The prior spread of an unseen kind of arm, as a share of its distance to the leader.
        unseen: f32,
        /// The same, as a share of what its last rise would add up to if it went on.
        climbing: f32,
        /// The same, for an arm that has not run.
        unseen_untried: f32,
        /// The least that the distance to the leader is taken to be.
        least_distance: f32,
        /// The length scales of that term, in score and in rise.
        score_scale: f32,
        rise_scale: f32,
        /// The part of it that arms share whatever their columns.
        shared: f32,
        /// The prior on the residual variance of a whole training, and its worth in samples.
        prior_variance: f32,
        prior_worth: f32,
        /// A sample that lies below the fit is taken to be this many times as noisy.
        below_weight: f32,
        /// How far along the estimates residuals are pooled, and the worth of their mean in samples.
        smoothing: f32,
        pooling: f32,
        /// The part of a target's model variance that is handed down, and the part that is noise.
        inherited: f32,
        target_noise: f32,
        /// The part of the variance that the first pass takes for noise.
        first_noise: f32,
        /// The part of a score that is presumed lost over a whole training.
        forgetting: f32,
        /// The part of a drop since the last stop that is presumed to be one bad epoch.
        transient_drop: f32,
        /// No arm is expected to end more than this below its score.
        fall: f32,
        /// Smaller differences are not blown up by standardising.
        least_scale: f32,
        /// The prior variance of each effect, as a part of that of the targets: see `kernel.rs`.
        by_columns: f32,
        by_columns_untried: f32,
        by_slopes: f32,
        by_curve: f32,
        by_both: f32,
        by_line: f32,
        /// The part of the columns' effect that is a sum over single columns.
        single: f32,
        /// How fast each effect changes along its inputs.
        joint_sharpness: f32,
        single_sharpness: f32,
        score_sharpness: f32,
        rise_sharpness: f32,
        /// A column's weight is what it explains, plus this many samples' worth, to this power.
        benefit: f32,
        focus: f32,
        /// The warp's unit is the largest of these multiples: of ε, of the gap of a middling
        /// finisher, and of that of a good arm wherever it stands.
        unit_of_epsilon: f32,
        unit_of_finishers: f32,
        unit_of_latest: f32,
    }
}

options! {
    /// How the scheduler goes by the forecast. There is one set for the way to a certificate, and one
    /// for a budget too low to count on that.
    Policy {
        /// The arms that start before the first fit. A budget scales them by its trainings to a power.
        openers: f32,
        openers_exponent: f32,
        /// The share of the spend for arms that are drawn at random.
        explore: f32,
        /// The share for the arms that may end best, as they raise the bar.
        exploit: f32,
        /// Those come first in any case within this many trainings of the end of a budget.
        closing: f32,
        /// They are ranked by their median, plus `ucb_beta` times the way to their 90% quantile, and
        /// these weights on the logarithm of their chance, and on the training that they have had.
        ucb_beta: f32,
        exploit_chance: f32,
        exploit_progress: f32,
        /// This, times the logarithm of their unit cost, is taken from that.
        exploit_cost: f32,
        /// The others are ranked by their odds, over their step's price to this power,
        cost_exponent: f32,
        /// and by these weights on their median, on the way to their 90% quantile, and on being untried.
        greed: f32,
        curiosity: f32,
        novelty: f32,
    }
}

options! {
    /// For a step that must train again from the start.
    RestartOptions {
        /// It goes e to this power times as far as the arm has been, and further by its chance.
        leap: f32,
        leap_by_chance: f32,
        /// One that would end beyond this part of a training goes to the top.
        leap_to_top: f32,
        /// Its price counts to this power, over that of the same step from a checkpoint.
        cost_exponent: f32,
        /// While only a few loops stay paused, these are added to the two ranks of one that is.
        stay_for_odds: f32,
        stay_to_exploit: f32,
    }
}

options! {
    /// The priors of one of the surrogate's Gaussian processes: see `surrogate/kernel.rs`.
    Prior {
        /// A length scale's median, over the root of the number of axes, and the spread of its logarithm.
        length: f32,
        length_spread: f32,
        /// The medians of the kernel's other numbers.
        settings: f32,
        both: f32,
        own: f32,
        own_curve: f32,
        curve: f32,
        lag_scale: f32,
        tilt: f32,
        noise: f32,
        additive: f32,
        /// The spread of their logarithms, and of those of `own` and `noise`.
        spread: f32,
        noise_spread: f32,
        /// These are not fitted to a search: how fast one setting's own effect changes, and the variance
        /// of the line.
        sharpness: f32,
        linear: f32,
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

options! {
    /// How the surrogate reads its runs.
    SurrogateOptions {
        /// The warp's unit adds these parts of two gaps to the best score: that at a quantile of the runs'
        /// latest scores, and that of a middling finished run.
        of_latest: f32,
        near_quantile: f32,
        of_finals: f32,
        /// No gap counts for more than this many times the upper quartile.
        furthest: f32,
        /// Warped scores with a smaller spread are not blown up.
        least_scale: f32,
        /// The lag is 1 less the part of the training that is done, to this power.
        lag_power: f32,
        /// How much worse the ends of a range are expected to be.
        edge_penalty: f32,
        /// A failed run is taken to end at this quantile of the others' latest scores.
        failure_quantile: f32,
    }
}

options! {
    /// How actions are ranked by their value: see `surrogate/acquisition.rs`. A pair holds at the start of a
    /// budget and at its end.
    ValueOptions {
        /// Factors on the spread of a final score: of a new run, and of one that has begun.
        spread_early: f32,
        spread_late: f32,
        spread_of_begun: f32,
        /// These are added to the logarithm of the value of a run that has begun.
        begun_early: f32,
        begun_late: f32,
        /// The price is the cost of a full training to these powers, and the part that is left to this.
        cost_early: f32,
        cost_late: f32,
        left_exponent: f32,
        /// These are added for a loop that would otherwise be lost, and for a run that must start again.
        paused: f32,
        restart: f32,
        /// This is taken from the value of a new run for each training that is spent while none finishes.
        impatience: f32,
        /// Until a run has finished, the incumbent lies this far below the best that is expected, and this
        /// is taken from the value of a new run.
        below_best: f32,
        finish_first: f32,
        /// The part of a budget that a search without one is taken to have left.
        early_without_budget: f32,
        /// The arms that start before the model decides.
        openers: f32,
        /// A first job trains about this part at least. A later one goes on by this factor, or by this if it
        /// must start again.
        first_part: f32,
        growth: f32,
        leap: f32,
    }
}
