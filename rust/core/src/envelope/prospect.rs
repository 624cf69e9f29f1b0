//! What an envelope that forecasts every arm, tried or not, tells the scheduler and the result.

/// One arm. Heights are in the forecast's own scale, on which 0 is the score to beat.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Prospect {
    /// The expected final height.
    pub mean: f32,
    /// What is added to it for the model's ignorance.
    pub lift: f32,
    /// The standard deviation of the arm's own luck.
    pub spread: f32,
    /// The chance that it ends above its bar.
    pub chance: f32,
    /// The same, once seeds have brought that bar up to the mean of its guard.
    pub need: f32,
}

impl Prospect {
    /// Of an arm that is finished, leads, or is out of the race.
    pub const SETTLED: Self = Self {
        mean: f32::NEG_INFINITY,
        lift: 0.0,
        spread: 0.0,
        chance: 0.0,
        need: 0.0,
    };
    /// Of an arm that the model can say nothing of.
    pub const UNKNOWN: Self = Self {
        mean: 0.0,
        chance: 1.0,
        need: 1.0,
        ..Self::SETTLED
    };
    /// Of an untried arm in a large pool, until those before it have been served.
    pub const UNSEEN: Self = Self {
        chance: 1.0,
        ..Self::SETTLED
    };
}

/// The whole pool, as of the last fit and the scores since.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Outlook<'a> {
    /// By arm. Empty before the first fit.
    pub prospects: &'a [Prospect],
    /// Those that the last fit forecast. In a large pool it passes over arms that can wait.
    pub arms: &'a [u32],
    /// The sum of all chances at the last fit; infinite if it passed over any arm.
    pub risk: f64,
}
