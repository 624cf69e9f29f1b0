//! Warped scores: about linear near the score to beat, and logarithmic far from it.
//!
//! So a loss of 10^30 does no harm, and neither the unit nor the offset of scores changes anything.

use super::curves::Curves;
use crate::base::transcendental::{exp, ln};
use crate::config::fitted::ForecastOptions;

/// No warped score lies further from 0.
const FURTHEST: f32 = 7.0;

#[derive(Debug, Clone, Copy)]
pub(crate) struct Warp {
    /// The difference in score up to which it is about linear.
    pub unit: f64,
}

fn quantile(mut values: Vec<f64>, part: f64) -> f64 {
    let at = (part * values.len() as f64) as usize;
    match values.is_empty() {
        true => 0.0,
        false => *values.select_nth_unstable_by(at, f64::total_cmp).1,
    }
}

impl Warp {
    /// The unit spans the gaps between good arms, and a few ε at least.
    pub(super) fn fit(curves: &Curves, epsilon: f64, options: &ForecastOptions) -> Self {
        let latest = || (0..curves.len()).filter_map(|at| curves.scores(at).last());
        let furthest = latest().map(|score| score.0).max();
        let finished = latest().filter(|score| Some(score.0) == furthest);
        let units = [
            (options.unit_of_epsilon, epsilon),
            (
                options.unit_of_finishers,
                quantile(finished.map(|s| -s.1).collect(), 0.45),
            ),
            (
                options.unit_of_latest,
                quantile(latest().map(|s| s.1.abs()).collect(), 0.2),
            ),
        ];
        let unit =
            (units.iter()).fold(0.0, |unit: f64, (part, of)| unit.max(f64::from(*part) * of));
        let widest = || latest().fold(0.0, |widest: f64, s| widest.max(s.1.abs()));
        let usable = [unit]
            .into_iter()
            .chain(std::iter::once_with(widest))
            .find(|u| u.is_normal());
        Self {
            unit: usable.unwrap_or(1.0),
        }
    }

    #[inline(always)]
    pub fn units(self, ahead: f64) -> f32 {
        (ahead / self.unit) as f32
    }

    /// Warps a score that is `ahead` of the one to beat.
    #[inline]
    pub fn apply(self, ahead: f64) -> f32 {
        warped(self.units(ahead))
    }

    /// The inverse.
    #[inline]
    pub fn invert(self, warped: f32) -> f64 {
        f64::from((exp(warped.abs()) - 1.0).copysign(warped)) * self.unit
    }
}

/// The logarithm makes a number even of the NaN of an overflow.
#[inline(always)]
pub(super) fn warped(units: f32) -> f32 {
    ln(1.0 + units.abs()).min(FURTHEST).copysign(units)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn warped_scores_go_back_to_scores_and_are_bounded() {
        let warp = Warp { unit: 0.02 };
        for ahead in [-3.0, -0.01, 0.0, 0.05] {
            assert!((warp.invert(warp.apply(ahead)) - ahead).abs() < 1e-5);
        }
        assert_eq!(
            [-1e300, 1e300].map(|x| warp.apply(x)),
            [-FURTHEST, FURTHEST]
        );
    }
}
