//! Which arms of a large pool a fit forecasts: Poisson sampling, in proportion to each arm's last need.
//! Sums weighted by one over the chances are unbiased (Horvitz and Thompson).

use crate::base::draw::draw;
use crate::envelope::{Evidence, Predictive};

/// This part of the sample is uniform, as a new fit may fear arms that the last did not.
const UNIFORM: f64 = 0.25;
/// The scale of the chances is found on about this many arms.
const PROBED: usize = 4096;

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) struct Screen {
    /// An arm's chance is `least` + `scale`·need, up to 1.
    least: f32,
    scale: f32,
    /// The need that is assumed of an untried arm which was never forecast.
    usual: f32,
    salt: u64,
}

impl Screen {
    /// It lets every arm through.
    pub const NONE: Self = Self {
        least: 1.0,
        scale: 0.0,
        usual: 0.0,
        salt: 0,
    };

    /// It lets about `wanted` arms through, and others at each `fit`.
    pub fn new(
        last: &[Predictive],
        usual: f32,
        wanted: f64,
        fit: u64,
        evidence: &Evidence,
    ) -> Self {
        let field = evidence.field();
        let share = wanted / field.len() as f64;
        let mut rng = fastrand::Rng::with_seed(evidence.setup.seed ^ fit);
        let mut screen = Self {
            least: (UNIFORM * share) as f32,
            scale: 0.0,
            usual,
            salt: rng.u64(..),
        };
        let probe = |_| {
            let arm = field.at(rng.u32(..field.len() as u32) as usize);
            screen.need(&last[arm as usize])
        };
        let needs: Vec<f32> = (0..PROBED).map(probe).collect();
        // A bisection of the scale's binary logarithm.
        let mut power = 32f32;
        for step in (0..9).map(|halvings| 16.0 / f32::from(1u16 << halvings)) {
            let scale = power.exp2();
            let chances = needs
                .iter()
                .map(|need| (screen.least + scale * need).min(1.0));
            let too_many = f64::from(chances.sum::<f32>()) > share * PROBED as f64;
            power += if too_many { -step } else { step };
        }
        screen.scale = power.exp2();
        screen
    }

    #[inline]
    fn need(&self, last: &Predictive) -> f32 {
        last.need + self.usual * f32::from(last.unseen())
    }

    #[inline]
    pub fn chance(&self, last: &Predictive) -> f32 {
        (self.least + self.scale * self.need(last)).min(1.0)
    }

    #[inline]
    pub fn passes(&self, arm: u32, last: &Predictive) -> bool {
        draw(self.salt, arm) < self.chance(last)
    }
}
