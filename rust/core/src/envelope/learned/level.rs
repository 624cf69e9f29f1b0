//! One level's forecast of the final height: a sparse Gaussian process.
//!
//! It keeps two kinds of doubt apart. An arm's own luck is independent between arms, and enters the
//! union bound. The model's ignorance is shared by similar arms, so it enters once, as a lift.

use faer::Mat;

use super::basis::{self, SIZE, Spanned};
use super::curve::{Belief, Point, Reader, Sample, Stage};
use super::kernel::{Inputs, Kernel, LANES, Lanes, Weighted};
use super::luck::{Errors, Luck};
use super::posterior::{LEAST_NOISE, Posterior, product};
use super::profile::{Profile, doubted, mean};
use crate::config::tuning::ForecastOptions;

/// The fit and the noise that it assumes are each estimated from the other this many times.
const PASSES: usize = 2;

/// What one point of the basis adds to a forecast, for each unit of covariance with it.
#[derive(Debug, Clone, Copy)]
struct Weights {
    /// To the coordinates in the basis, and to their posterior errors.
    coordinates: [Lanes; SIZE / LANES],
    errors: [Lanes; SIZE / LANES],
    /// To the mean, and to the ignorance that the samples hand down.
    mean: f32,
    inherited: f32,
}

#[derive(Debug, Clone)]
pub(super) struct Level {
    reader: Reader,
    kernel: Kernel,
    basis: Vec<Inputs<Lanes>>,
    weights: Vec<Weights>,
    /// What the weighted sums are added to.
    offsets: [f32; 2],
    /// The part that the basis leaves of a usual sample. Errors have shown that, so it counts as luck.
    usual_left: f32,
    pub luck: Luck,
}

impl Level {
    /// `None` without samples, or if rounding defeats the fit.
    pub fn fit(
        samples: &[Sample],
        columns: &[Weighted],
        stage: Stage,
        options: &ForecastOptions,
    ) -> Option<Self> {
        let n = samples.first().map(|_| samples.len())?;
        let reader = Reader::new(samples.iter().map(|s| &s.point), stage, options);
        let target = |s: &Sample| s.target.mean.max(reader.floor(&s.point));
        let rests = |s: &Sample| [target(s) - reader.base(&s.point), s.target.ignorance.sqrt()];
        let rests: Vec<[f32; 2]> = samples.iter().map(rests).collect();
        let offsets = [0, 1].map(|k| mean(rests.iter().map(|rest| rest[k])));
        let targets = Mat::from_fn(n, 2, |i, k| rests[i][k] - offsets[k]);

        let signal = doubted(
            targets.col_as_slice(0).iter().map(|rest| rest * rest),
            stage,
            options,
        );
        let kernel = kernel(signal, columns, stage, options);
        let inputs: Vec<Inputs> = samples.iter().map(|s| reader.inputs(&s.point)).collect();
        let (basis, Spanned { coordinates, left }) = basis::choose(&kernel, &inputs);

        let mut noise = vec![options.first_noise * signal; n];
        let (mut forecasts, mut squares, mut posterior) = (vec![0.0; n], vec![0.0; n], None);
        for pass in 0..PASSES {
            if pass > 0 {
                let profile = Profile::doubted(&forecasts, &squares, stage, options);
                noise = forecasts
                    .iter()
                    .map(|&forecast| profile.at(forecast))
                    .collect();
            }
            let blur = |i: usize| options.blur * samples[i].target.ignorance;
            let least = |i: usize| LEAST_NOISE * kernel.own(&inputs[i]);
            // Samples below the fit count for less, so that it follows a ridge and does not level it.
            let below = |i: usize| pass > 0 && target(&samples[i]) < forecasts[i];
            let slight = |i: usize| if below(i) { options.slighted } else { 1.0 };
            let total: Vec<f32> = (0..n)
                .map(|i| (noise[i] + left[i] + blur(i) + least(i)) * slight(i))
                .collect();
            let fit = Posterior::new(coordinates.as_ref(), targets.as_ref(), &total)?;
            for (i, &(miss, own)) in fit.misses.iter().enumerate() {
                forecasts[i] = target(&samples[i]) - miss;
                squares[i] = miss * miss * own * (1.0 - blur(i) / total[i]);
            }
            posterior = Some(fit);
        }
        let Posterior {
            root,
            slopes,
            misses,
        } = posterior?;

        let errors = Errors {
            samples,
            forecasts: &forecasts,
            misses: &misses,
            squares: &squares,
        };
        let luck = Luck::new(&errors, stage, options);

        let whiten = basis.whiten.as_ref();
        let (errors, sums) = (
            product(root.as_ref(), whiten),
            product(whiten.transpose(), slopes.as_ref()),
        );
        let padded = |of: &Mat<f32>, j: usize| {
            let mut lanes = [[0.0; LANES]; SIZE / LANES];
            lanes.as_flattened_mut()[..of.nrows()].copy_from_slice(of.col_as_slice(j));
            lanes
        };
        let weights = (0..whiten.ncols()).map(|j| Weights {
            coordinates: padded(&basis.whiten, j),
            errors: padded(&errors, j),
            mean: sums[(j, 0)],
            inherited: sums[(j, 1)],
        });
        Some(Self {
            weights: weights.collect(),
            usual_left: options.forgiven
                * mean(
                    left.iter()
                        .zip(&inputs)
                        .map(|(left, x)| left / kernel.own(x)),
                ),
            luck,
            basis: basis.points,
            reader,
            kernel,
            offsets,
        })
    }

    /// Callers with many points should choose vector instructions once, around their loop.
    #[inline(always)]
    pub fn forecast(&self, point: &Point) -> Belief {
        let x = self.reader.inputs(point);
        let mut across = [[0.0; LANES]; SIZE / LANES];
        for (across, block) in across.iter_mut().zip(&self.basis) {
            *across = self.kernel.across(&x, block);
        }
        let across = across.as_flattened();
        let [mut mean, mut inherited] = self.offsets;
        for (weights, covariance) in self.weights.iter().zip(across) {
            mean += covariance * weights.mean;
            inherited += covariance * weights.inherited;
        }
        let (mut spanned, mut unsure) = ([0.0; LANES], [0.0; LANES]);
        for block in 0..self.basis.len() {
            let (mut coordinates, mut errors) = ([0.0; LANES], [0.0; LANES]);
            // Both maps are triangular, so later points add nothing to this block.
            for (weights, covariance) in self.weights.iter().zip(across).take((block + 1) * LANES) {
                for i in 0..LANES {
                    coordinates[i] += covariance * weights.coordinates[block][i];
                    errors[i] += covariance * weights.errors[block][i];
                }
            }
            for i in 0..LANES {
                spanned[i] += coordinates[i] * coordinates[i];
                unsure[i] += errors[i] * errors[i];
            }
        }
        let left = self.kernel.own(&x) * (1.0 - self.usual_left) - spanned.iter().sum::<f32>();
        let inherited = self.reader.options.inherited * inherited.max(0.0).powi(2);
        let mean = (mean + self.reader.base(point)).max(self.reader.floor(point));
        Belief {
            mean,
            luck: self.luck.variance(mean, point.height),
            even_luck: self.luck.even_variance,
            ignorance: left.max(0.0) + unsure.iter().sum::<f32>() + inherited,
        }
    }
}

fn kernel(signal: f32, columns: &[Weighted], stage: Stage, options: &ForecastOptions) -> Kernel {
    let (by_columns, by_curve) = match stage.tried {
        true => (signal * options.by_columns, signal),
        false => (signal * options.by_columns_untried, 0.0),
    };
    Kernel {
        columns: columns.to_vec(),
        sharpness: [options.joint_sharpness, options.single_sharpness],
        joint: by_columns * (1.0 - options.single),
        single: by_columns * options.single,
        curve: by_curve * options.by_curve,

        both: by_curve * options.by_both,
        line: by_curve * options.by_line,
        constant: signal,
        curve_sharpness: [options.height_sharpness, options.rise_sharpness],
        shared: options.shared,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn point(height: f32, column: f32) -> Point {
        let mut point = Point {
            height,
            previous: height,
            ..Point::default()
        };
        point.columns[0] = column;
        point
    }

    /// The samples start between −1 and 0, gain half of their column, and have this much luck.
    fn fitted(count: usize, luck: f32) -> Level {
        let mut rng = fastrand::Rng::with_seed(5);
        let sample = |_| {
            let (height, column) = (-rng.f32(), rng.f32());
            let mean = height + 0.5 * column + luck * (rng.f32() - 0.5) * 12f32.sqrt();
            Sample {
                point: point(height, column),
                target: Belief {
                    mean,
                    ..Belief::default()
                },
            }
        };
        fitted_on(&(0..count).map(sample).collect::<Vec<_>>())
    }

    fn fitted_on(samples: &[Sample]) -> Level {
        let columns = [Weighted {
            column: 0,
            weight: 1.0,
            furthest: f32::INFINITY,
        }];
        let stage = Stage {
            tried: true,
            left: 0.9,
            steps_left: 0.0,
        };
        Level::fit(samples, &columns, stage, &ForecastOptions::default()).unwrap()
    }

    #[test]
    fn it_finds_the_gain_and_the_luck() {
        let belief = fitted(500, 0.1).forecast(&point(-0.5, 0.8));
        // The true mean is −0.1, and the luckiest end 0.17 above it. The fit follows the upper side.
        assert!((-0.1..0.0).contains(&belief.mean), "{belief:?}");
        let high = belief.mean + 2.0 * belief.luck.sqrt();
        assert!(
            (0.07..0.2).contains(&high) && belief.ignorance < 0.002,
            "{belief:?}"
        );
    }

    #[test]
    fn an_arm_that_has_yet_to_take_off_has_more_luck_than_one_that_has() {
        let mut rng = fastrand::Rng::with_seed(5);
        let sample = |at| {
            // Both kinds end evenly between −1.5 and −0.5, but only one shows it yet.
            let mean = -0.5 - rng.f32();
            Sample {
                point: point(if at % 4 == 0 { -4.0 } else { mean }, 0.0),
                target: Belief {
                    mean,
                    ..Belief::default()
                },
            }
        };
        let level = fitted_on(&(0..400).map(sample).collect::<Vec<_>>());
        let [late, early] = [-4.0, -0.9].map(|height| level.forecast(&point(height, 0.0)));
        assert!((late.mean - early.mean).abs() < 0.2, "{late:?} {early:?}");
        assert!(late.luck > 2.0 * early.luck, "{late:?} {early:?}");
    }

    #[test]
    fn exact_look_alikes_say_little_of_an_arm_unlike_them() {
        let level = fitted(200, 0.0);
        let [known, lagging, other] =
            [point(-0.5, 0.5), point(-4.0, 0.5), point(-0.5, -3.0)].map(|p| level.forecast(&p));
        assert!(
            lagging.mean + 2.0 * lagging.ignorance.sqrt() > -1.5,
            "{lagging:?}"
        );
        assert!(other.ignorance > 30.0 * known.ignorance);
    }
}
