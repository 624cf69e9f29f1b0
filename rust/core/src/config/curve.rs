//! The curves that one search hands to the next.

/// One point of a curve.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Stop {
    /// The rung.
    pub rung: u8,
    /// The mean score there, signed so that higher is better.
    pub score: f64,
    /// The σ of that mean.
    pub noise: f64,
}

/// One arm that an envelope was fitted on.
#[derive(Debug, Clone, PartialEq)]
pub struct Curve {
    /// Its value in each column of capacity.
    pub capacity: Vec<f64>,
    /// Its value in each of the set-up's features, where that is known.
    pub features: Vec<Option<f64>>,
    /// By rising rung.
    pub stops: Vec<Stop>,
    /// Whether it ended above its bound, so that the envelope must be widened to cover it.
    pub beat_bound: bool,
}

impl Curve {
    pub(crate) fn fits(&self, signals: usize, rungs: usize) -> bool {
        let sound = |s: &Stop| (s.rung as usize) < rungs && s.score.is_finite() && s.noise >= 0.0;
        self.capacity.len() == signals
            && self.capacity.iter().all(|value| value.is_finite())
            && self.stops.len() > 1
            && self.stops.iter().all(sound)
            && self.stops.is_sorted_by(|a, b| a.rung < b.rung)
    }
}
