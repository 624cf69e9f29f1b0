//! Scores as heights: linear above the score to beat, and logarithmic below it.
//!
//! So a loss of 10^30 does no harm, and neither the unit nor the offset of scores changes anything.

/// No height lies further from 0.
pub(super) const FURTHEST: f32 = 7.0;

#[derive(Debug, Clone, Copy)]
pub(super) struct Warp {
    /// The difference in score that is a height of 1.
    pub unit: f64,
}

impl Warp {
    /// The height of a score that is `ahead` of the one to beat.
    #[inline]
    #[expect(
        clippy::manual_clamp,
        reason = "the NaN of an overflow must become a number"
    )]
    pub fn height(self, ahead: f64) -> f32 {
        uneven((ahead / self.unit) as f32)
            .min(FURTHEST)
            .max(-FURTHEST)
    }

    /// The inverse.
    #[inline]
    pub fn ahead(self, height: f32) -> f64 {
        f64::from(even(height)) * self.unit
    }
}

/// A height on the even scale of scores, in units.
#[inline]
pub(super) fn even(height: f32) -> f32 {
    if height >= 0.0 {
        height
    } else {
        1.0 - (-height).exp()
    }
}

/// The inverse.
#[inline]
pub(super) fn uneven(x: f32) -> f32 {
    if x >= 0.0 { x } else { -(1.0 - x).ln() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn heights_go_back_to_scores_and_are_bounded() {
        let warp = Warp { unit: 0.02 };
        for ahead in [-3.0, -0.01, 0.0, 0.05] {
            assert!((warp.ahead(warp.height(ahead)) - ahead).abs() < 1e-5);
        }
        assert_eq!(
            [-1e300, 1e300].map(|x| warp.height(x)),
            [-FURTHEST, FURTHEST]
        );
    }
}
