//! One level's forecast of the final height: a sparse Gaussian process.
//!
//! It keeps two kinds of doubt apart. An arm's own luck is independent between arms, and enters the
//! union bound. The model's ignorance is shared by similar arms, so it enters once, as a lift.

use faer::linalg::matmul::matmul;
use faer::{Accum, Mat, MatRef, Par, Side};

use super::basis::{self, SIZE, Spanned, inverse_of_lower};
use super::curve::{Point, Reader, Stage};
use super::kernel::{Inputs, Kernel, LANES, Lanes, Weighted};
use super::luck::{Profile, Smoothing, mean};
use super::risk::Tail;
use super::warp::even;
use crate::config::tuning::ForecastOptions;

/// The fit and the noise that it assumes are each estimated from the other this many times.
const PASSES: usize = 2;
/// No sample is taken to be more exact than this part of its prior variance, which keeps the fit
/// within single precision.
const LEAST_NOISE: f32 = 2e-4;

/// What is believed of an arm's final height.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Belief {
    pub mean: f32,
    /// The rest are variances.
    pub luck: f32,
    /// Luck again, on the even scale of scores, as the best arms have it.
    pub even_luck: f32,
    pub ignorance: f32,
}

/// An arm that went on from a level, and what is now believed of it.
#[derive(Debug, Clone, Copy)]
pub(super) struct Sample {
    pub point: Point,
    pub target: Belief,
}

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
    luck: Profile,
    even_luck: f32,
    pub tail: Tail,
}

fn product(a: MatRef<f32>, b: MatRef<f32>) -> Mat<f32> {
    let mut product = Mat::zeros(a.nrows(), b.ncols());
    matmul(&mut product, Accum::Replace, a, b, 1.0, Par::Seq);
    product
}

/// A Bayesian linear regression with a unit prior.
struct Posterior {
    /// The inverse of the Cholesky factor of the precision.
    root: Mat<f32>,
    /// A column for each target.
    slopes: Mat<f32>,
    /// For each sample: the error in its first target when it is left out, and the part of that
    /// error's variance that is its own noise.
    misses: Vec<(f32, f32)>,
}

impl Posterior {
    fn new(x: MatRef<f32>, targets: MatRef<f32>, noise: &[f32]) -> Option<Self> {
        let scale: Vec<f32> = noise.iter().map(|variance| 1.0 / variance.sqrt()).collect();
        let scaled = |of: MatRef<f32>| {
            let mut scaled = of.to_owned();
            for j in 0..of.ncols() {
                (scaled.col_as_slice_mut(j).iter_mut().zip(&scale)).for_each(|(x, s)| *x *= s);
            }
            scaled
        };
        let (x, y) = (scaled(x), scaled(targets));
        let mut precision = product(x.transpose(), x.as_ref());
        (0..x.ncols()).for_each(|j| precision[(j, j)] += 1.0);
        let root = inverse_of_lower(precision.llt(Side::Lower).ok()?.L());
        let white = product(x.as_ref(), root.transpose());
        let moments = product(white.transpose(), y.as_ref());
        let fitted = product(white.as_ref(), moments.subcols(0, 1));
        let mut own = vec![1.0; x.nrows()];
        for j in 0..x.ncols() {
            (own.iter_mut().zip(white.col_as_slice(j))).for_each(|(own, x)| *own -= x * x);
        }
        let miss = |(i, own): (usize, f32)| {
            let own = own.max(LEAST_NOISE);
            ((y[(i, 0)] - fitted[(i, 0)]) / scale[i] / own, own)
        };
        Some(Self {
            slopes: product(root.transpose(), moments.as_ref()),
            misses: own.into_iter().enumerate().map(miss).collect(),
            root,
        })
    }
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
        let target = |s: &Sample| {
            let hoped = s.target.mean + options.hoped * s.target.ignorance.sqrt();
            let deep = (-options.depth - hoped).max(0.0);
            (hoped + deep * (1.0 - options.deep_slope)).max(reader.floor(&s.point))
        };
        let rests = |s: &Sample| [target(s) - reader.base(&s.point), s.target.ignorance.sqrt()];
        let rests: Vec<[f32; 2]> = samples.iter().map(rests).collect();
        let offsets = [0, 1].map(|k| mean(rests.iter().map(|rest| rest[k])));
        let targets = Mat::from_fn(n, 2, |i, k| rests[i][k] - offsets[k]);

        let doubt = options.doubt * stage.left;
        let doubted =
            |sum: f32| (sum + options.doubt_worth * doubt) / (n as f32 + options.doubt_worth);
        let signal = doubted(targets.col_as_slice(0).iter().map(|rest| rest * rest).sum());
        let kernel = kernel(signal, columns, stage, options);
        let inputs: Vec<Inputs> = samples.iter().map(|s| reader.inputs(&s.point)).collect();
        let (basis, Spanned { coordinates, left }) = basis::choose(&kernel, &inputs);

        let smoothed = |forecasts: &[f32], squares: &[f32]| {
            let (toward, worth) = (doubted(squares.iter().sum()), options.pooling);
            let how = Smoothing {
                width: options.smoothing,
                toward,
                worth,
            };
            Profile::new(forecasts, squares.iter().copied(), how)
        };
        let mut noise = vec![options.first_noise * signal; n];
        let (mut forecasts, mut squares, mut posterior) = (vec![0.0; n], vec![0.0; n], None);
        for pass in 0..PASSES {
            if pass > 0 {
                let profile = smoothed(&forecasts, &squares);
                noise = forecasts
                    .iter()
                    .map(|&forecast| profile.at(forecast))
                    .collect();
            }
            let blur = |i: usize| options.blur * samples[i].target.ignorance;
            let least = |i: usize| LEAST_NOISE * kernel.own(&inputs[i]);
            let total: Vec<f32> = (0..n)
                .map(|i| noise[i] + left[i] + blur(i) + least(i))
                .collect();
            let below = |i: usize| pass > 0 && target(&samples[i]) < forecasts[i];
            let total: Vec<f32> = (0..n)
                .map(|i| {
                    total[i]
                        * if below(i) {
                            1.0 + options.expectile
                        } else {
                            1.0
                        }
                })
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

        // Only an arm that does better than its forecast can make a certificate wrong.
        let lean = |miss: f32| 1.0 + options.upward.copysign(miss);
        let leaning: Vec<f32> = squares
            .iter()
            .zip(&misses)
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
        let luck = smoothed(&forecasts, &leaning).plus(&Profile::new(&forecasts, later, how));
        let mut tail = Tail::new(n, options);
        let surprise = |i: usize| {
            (squares[i] / luck.at(forecasts[i]))
                .sqrt()
                .copysign(misses[i].0)
        };
        let stretch = tail.stretch_for((0..n).map(surprise).fold(0.0, f32::max), n, options);

        let highest = forecasts.iter().copied().fold(f32::NEG_INFINITY, f32::max);
        let (mut sum, mut weights) = (0.0, 0.0);
        for (i, (&forecast, &(miss, own))) in forecasts.iter().zip(&misses).enumerate() {
            let weight = (options.even_focus * (forecast.min(0.0) - highest.min(0.0))).exp();
            let error = even(forecast + miss * own.sqrt()) - even(forecast);
            let later = samples[i].target;
            sum += weight
                * ((1.0 + options.even_upward.copysign(miss)) * error * error
                    + later.even_luck
                    + options.even_unsure * later.ignorance);
            weights += weight;
        }
        let even_luck = (sum + options.even_doubt * stage.left) / (weights + 0.5);

        tail.even_spread = options.even * even_luck.sqrt();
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
            luck: luck.times(stretch * stretch),
            basis: basis.points,
            even_luck,
            reader,
            kernel,
            offsets,
            tail,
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
            luck: self.luck.at(mean),
            even_luck: self.even_luck,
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
        fine: by_curve * options.by_fine,
        fine_sharpness: options.fine_sharpness,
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
        let samples: Vec<Sample> = (0..count).map(sample).collect();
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
        Level::fit(&samples, &columns, stage, &ForecastOptions::default()).unwrap()
    }

    #[test]
    fn it_finds_the_gain_and_the_luck() {
        let belief = fitted(500, 0.1).forecast(&point(-0.5, 0.8));
        assert!((belief.mean + 0.1).abs() < 0.04, "{belief:?}");
        assert!(
            (0.08..0.14).contains(&belief.luck.sqrt()) && belief.ignorance < 0.002,
            "{belief:?}"
        );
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
