//! What an envelope that forecasts every arm, tried or not, tells the scheduler and the result.

/// One arm. Scores are warped, and 0 is the one to beat.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Predictive {
    /// The median of its final score, and how far the 90% quantile lies above that.
    pub median: f32,
    pub spread: f32,
    /// The chance that it ends above its bar.
    pub chance: f32,
    /// Its part of the odds that the answer is wrong.
    pub odds: f32,
    /// The same, once it has a guard, and seeds have brought its bar up to the mean of that.
    pub need: f32,
}

impl Predictive {
    /// Of an arm that is finished, leads, or is out of the race.
    pub const SETTLED: Self = Self {
        median: f32::NEG_INFINITY,
        spread: 0.0,
        chance: 0.0,
        odds: 0.0,
        need: 0.0,
    };
    /// Of an untried arm in a large pool, until a fit has sampled it.
    pub const UNSEEN: Self = Self {
        chance: 1.0,
        odds: 1.0,
        ..Self::SETTLED
    };

    pub fn known(&self) -> bool {
        self.median.is_finite()
    }

    #[inline]
    pub fn unseen(&self) -> bool {
        !self.known() & (self.odds > 0.0)
    }
}

/// The whole pool, as of the last fit and the scores since.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Predictions<'a> {
    /// By arm. Empty before the first fit.
    pub by_arm: &'a [Predictive],
    /// Those that the last fit forecast. In a large pool it passes over arms that can wait.
    pub arms: &'a [u32],
    /// The sum of all odds at the last fit; infinite if it passed over any arm.
    pub odds: f64,
    /// The same from a sample, where the fit passed over some arms. It informs, and never certifies.
    pub estimate: f64,
    /// The sum of the needs of the arms that it passed over, from that sample, with a margin.
    pub passed_over: f64,
}

impl Predictions<'_> {
    /// Those of a search that has no forecast.
    pub const NONE: Self = Self {
        by_arm: &[],
        arms: &[],
        odds: f64::INFINITY,
        estimate: f64::INFINITY,
        passed_over: 0.0,
    };
}

/// What the forecast's head reads and says of each open arm. It is what the head is trained on.
#[derive(Debug, Clone, Default)]
pub struct Statistics {
    /// Their rows in the pool.
    pub arms: Vec<u32>,
    /// For each, how many arms of the pool it stands for.
    pub stands_for: Vec<f32>,
    /// For each, its row of `contexts`.
    pub levels: Vec<u8>,
    /// A row of [`INPUTS`](crate::INPUTS) for each.
    pub inputs: Vec<f32>,
    /// A row of [`CONTEXT`](crate::CONTEXT) for each level.
    pub contexts: Vec<f32>,
    /// For each: the odds as the risk counts them, the chance and three quantiles.
    pub outputs: Vec<f32>,
    /// For each, the score that it is measured from. Higher is better.
    pub centres: Vec<f64>,
    /// For each, the score that it must pass; −∞ without a guard.
    pub bars: Vec<f64>,
    /// The unit of warped scores.
    pub unit: f64,
}
