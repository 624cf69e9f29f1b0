//! Which arms of a large pool a fit forecasts: Poisson sampling, in proportion to each arm's last need.
//! Sums weighted by one over the chances are unbiased (Horvitz and Thompson).

use pulp::{Simd, WithSimd};

use crate::base::draw::draw;
use crate::base::listed::Listed;
use crate::base::vectors::widest;
use crate::envelope::{Evidence, Predictive};

/// This part of the sample is uniform, as a new fit may fear arms that the last did not. So many arms
/// are enough for that.
const UNIFORM: f64 = 0.25;
const MOST_UNIFORM: f64 = 4096.0;
/// The scale of the chances is found on about this many arms.
const PROBED: usize = 4096;

/// An arm's last need in two bytes, so that a pass over a million takes a fraction of a millisecond:
/// the leading bits of the number, and in place of its sign, whether the arm is unseen.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Need(u16);

impl Need {
    #[inline]
    pub fn of(last: &Predictive) -> Self {
        Self((last.need.abs().to_bits() >> 16) as u16 | u16::from(last.unseen()) << 15)
    }
}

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
    pub fn new(last: &[Need], usual: f32, wanted: f64, fit: u64, evidence: &Evidence) -> Self {
        let field = evidence.field();
        let share = wanted / field.len() as f64;
        let mut rng = fastrand::Rng::with_seed(evidence.setup.seed ^ fit);
        let mut screen = Self {
            least: ((UNIFORM * wanted).min(MOST_UNIFORM) / field.len() as f64) as f32,
            scale: 0.0,
            usual,
            salt: rng.u64(..),
        };
        let probe = |_| {
            let arm = field.at(rng.u32(..field.len() as u32) as usize);
            screen.need(last[arm as usize])
        };
        let needs: Vec<f32> = (0..PROBED).map(probe).collect();
        // A bisection of the scale's binary logarithm.
        let mut power = 16f32;
        for step in (0..10).map(|halvings| 32.0 / f32::from(1u16 << halvings)) {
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

    #[inline(always)]
    fn need(&self, Need(bits): Need) -> f32 {
        f32::from_bits(u32::from(bits) << 16).abs() + self.usual * f32::from(bits >> 15)
    }

    #[inline(always)]
    pub fn chance(&self, last: Need) -> f32 {
        (self.least + self.scale * self.need(last)).min(1.0)
    }

    #[inline(always)]
    fn passes(&self, arm: u32, last: Need) -> bool {
        draw(self.salt, arm) < self.chance(last)
    }

    /// The arms of the `field` that it lets through.
    pub fn pick(&self, last: &[Need], field: Listed) -> Vec<u32> {
        match field.len() == last.len() {
            true => widest().dispatch(OfAll(self, last)),
            false => field
                .filter(|&arm| self.passes(arm, last[arm as usize]))
                .collect(),
        }
    }
}

struct OfAll<'a>(&'a Screen, &'a [Need]);

impl WithSimd for OfAll<'_> {
    type Output = Vec<u32>;

    #[inline(always)]
    fn with_simd<S: Simd>(self, _: S) -> Vec<u32> {
        let mut arms = Vec::new();
        for (first, block) in (0..).step_by(64).zip(self.1.chunks(64)) {
            let mut passed = 0u64;
            for (at, &last) in block.iter().enumerate() {
                passed |= u64::from(self.0.passes(first + at as u32, last)) << at;
            }
            while passed != 0 {
                arms.push(first + passed.trailing_zeros());
                passed &= passed - 1;
            }
        }
        arms
    }
}
