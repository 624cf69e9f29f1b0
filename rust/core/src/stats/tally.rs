//! The running mean of an arm's seeds.

/// The unbroken prefix of seeds at one rung of one arm; under CASH rounds, of one round there.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Tally {
    pub mean: f64,
    /// The sum of squared deviations from the mean.
    pub squares: f64,
    pub n: u32,
    /// The seed that the prefix starts at: 0, but for the later ones of CASH rounds.
    pub first: u32,
    /// The seed after the last one issued, counted or not.
    pub issued: u32,
    pub rung: u8,
}

impl Tally {
    #[inline]
    pub fn single(rung: u8, score: f64) -> Self {
        Self {
            mean: score,
            squares: 0.0,
            n: 1,
            first: 0,
            issued: 1,
            rung,
        }
    }

    /// Welford's update. Returns what was added to `squares`.
    pub fn add(&mut self, score: f64) -> f64 {
        self.n += 1;
        let before = score - self.mean;
        self.mean += before / f64::from(self.n);
        let added = before * (score - self.mean);
        self.squares += added;
        added
    }
}
