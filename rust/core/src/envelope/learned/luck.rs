//! An arm's own luck: how far above its forecast it may end.
//!
//! It is what the samples' errors show, plus the luck that is still in their targets. Only an arm that
//! does better than its forecast can make a certificate wrong, so errors count for more upward.
//!
//! Heights are logarithmic, but near the top most luck is even in the score. So it is measured on
//! both scales, and an arm's chance is the larger of the two.
//!
//! Of two arms with one forecast, less is known of the one that has yet to take off. So luck also
//! goes by the climb from an arm's height to its forecast.

use super::curve::{Sample, Stage};
use super::profile::{Profile, Smoothing, mean};
use super::risk::Tail;
use super::warp::{FURTHEST, even, uneven};
use crate::config::tuning::ForecastOptions;

/// Each sample's forecast when it is left out, and how that missed.
pub(super) struct Errors<'a> {
    pub samples: &'a [Sample],
    pub forecasts: &'a [f32],
    /// The error, and the part of its variance that is not the model's ignorance.
    pub misses: &'a [(f32, f32)],
    /// The square of the sample's own part of the error.
    pub squares: &'a [f32],
}

/// How luck changes with the climb.
#[derive(Debug, Clone, Copy)]
struct Climb {
    /// On the variance by forecast, as the samples with such a climb show.
    factor: Profile,
    /// The part of its square that is presumed to be luck. It fades as such samples come in.
    doubt: Profile,
}

impl Climb {
    fn new(climbs: &[f32], factors: impl Iterator<Item = f32>, options: &ForecastOptions) -> Self {
        let how = Smoothing {
            width: options.climb_smoothing,
            toward: 1.0,
            worth: options.climb_pooling,
        };
        let unseen = Profile::new(climbs, std::iter::repeat(0.0), how);
        Self {
            factor: Profile::new(climbs, factors, how).map(|f| f.max(options.least_by_climb)),
            doubt: unseen.map(|part| part * options.climb_doubt.powi(2)),
        }
    }

    #[inline(always)]
    fn variance(&self, by_forecast: f32, climb: f32) -> f32 {
        by_forecast * self.factor.at(climb) + self.doubt.at(climb) * climb.max(0.0).powi(2)
    }
}

#[derive(Debug, Clone, Copy)]
pub(super) struct Luck {
    profile: Profile,
    climb: Climb,
    /// That of the best samples, on the even scale.
    pub even_variance: f32,
    least_even_spread: f32,
    pub tail: Tail,
    bend: f32,
    evenness: f32,
    even_depth: f32,
}

impl Luck {
    pub fn new(errors: &Errors, stage: Stage, options: &ForecastOptions) -> Self {
        let Errors {
            samples,
            forecasts,
            misses,
            squares,
        } = *errors;
        let lean = |miss: f32| 1.0 + options.upward.copysign(miss);
        let leaning: Vec<f32> = squares
            .iter()
            .zip(misses)
            .map(|(s, m)| s * lean(m.0))
            .collect();
        let later = samples
            .iter()
            .map(|s| s.target.luck + options.unsure * s.target.ignorance);
        let how = Smoothing {
            width: options.smoothing,
            toward: mean(later.clone()),
            worth: 1.0,
        };
        let profile = Profile::doubted(forecasts, &leaning, stage, options).plus(&Profile::new(
            forecasts,
            later.clone(),
            how,
        ));
        let climbs = samples.iter().zip(forecasts);
        let climbs: Vec<f32> = climbs.map(|(s, f)| f - s.point.height).collect();
        let factors = (later.zip(&leaning).zip(forecasts))
            .map(|((later, own), &forecast)| (later + own) / profile.at(forecast));
        let climb = Climb::new(&climbs, factors, options);

        // Luck is widened until the largest surprise is credible.
        let (n, tail) = (samples.len(), Tail::new(samples.len(), options));
        let surprise = |i: usize| {
            (squares[i] / profile.at(forecasts[i]))
                .sqrt()
                .copysign(misses[i].0)
        };
        let credible = tail.quantile(f64::from(options.credible) / n as f64);
        let stretch = ((0..n).map(surprise).fold(0.0, f32::max) / credible).max(1.0);

        let highest = forecasts
            .iter()
            .copied()
            .fold(f32::NEG_INFINITY, f32::max)
            .min(0.0);
        let (mut sum, mut weights) = (options.even_doubt * stage.left, 0.5);
        for ((&forecast, &(miss, own)), sample) in forecasts.iter().zip(misses).zip(samples) {
            let weight = (options.even_focus * (forecast.min(0.0) - highest)).exp();
            let rise = (even(forecast + miss * own.sqrt()) - even(forecast)).max(0.0);
            let later = sample.target.even_luck + options.even_unsure * sample.target.ignorance;
            sum += weight * (2.0 * rise * rise + later);
            weights += weight;
        }
        Self {
            profile: profile.map(|variance| variance * stretch * stretch),
            climb,
            even_variance: sum / weights,
            least_even_spread: options.even * (sum / weights).sqrt(),
            tail,
            bend: options.bend,
            evenness: options.evenness,
            even_depth: options.even_depth,
        }
    }

    #[inline(always)]
    pub fn variance(&self, mean: f32, height: f32) -> f32 {
        self.climb.variance(self.profile.at(mean), mean - height)
    }

    /// The standard deviation on the even scale, for an arm with this one in height.
    #[inline]
    pub fn even_spread(&self, mean: f32, spread: f32) -> f32 {
        let stretched = spread * (-mean).min(self.even_depth).max(0.0).exp();
        self.least_even_spread.max(self.evenness * stretched)
    }

    /// The chance that luck takes an arm `from` one height `to` another. A way d in height counts as
    /// (1 − e^(−bend·d))/bend, as a long way up is shorter than the logarithm makes it.
    #[inline]
    pub fn chance(&self, from: f32, to: f32, [spread, even_spread]: [f32; 2]) -> f32 {
        let way = to - from;
        self.tail.beyond(match way > 0.0 {
            true => ((1.0 - (-self.bend * way).exp()) / (self.bend * spread))
                .min((even(to) - even(from)) / even_spread),
            false => way / spread,
        })
    }

    /// The height that luck takes an arm to, at this `quantile` of the tail.
    #[inline]
    pub fn reach(&self, from: f32, quantile: f32, [spread, even_spread]: [f32; 2]) -> f32 {
        let kept = (1.0 - self.bend * spread * quantile).max(0.0);
        let way = (-kept.ln() / self.bend).min(2.0 * FURTHEST);
        (from + way).max(uneven(even(from) + quantile * even_spread))
    }
}
