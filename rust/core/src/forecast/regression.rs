//! One level's estimate of the final score: a sparse Gaussian process, with noise that varies.

use std::array::from_fn;

use faer::Mat;
use pulp::{Simd, WithSimd};

use super::basis::{self, SIZE, Spanned};
use super::curve::{Estimate, Point, Reader, Sample};
use super::kernel::{Inputs, Kernel, WIDTH, Weighted};
use super::levels::Stage;
use super::posterior::{LEAST_NOISE, Posterior, product};
use super::profile::{Profile, mean, with_prior};
use crate::base::vectors::{Aligned, BLOCK, LANES, Lanes, add_product, widest};
use crate::config::fitted::ForecastOptions;

/// The fit and the noise that it assumes are each estimated from the other this many times.
const PASSES: usize = 2;

#[derive(Debug, Clone)]
pub(super) struct Regression {
    kernel: Kernel,
    basis: Vec<Inputs>,
    /// What a unit of covariance with each point of the basis adds to the mean, the inherited spread
    /// and the two errors.
    sums: Vec<[f32; BLOCK]>,
    /// The same for the coordinates in the basis, and for their posterior errors, block after block.
    /// Both maps are triangular, so later points add nothing to a block.
    maps: [Vec<[f32; BLOCK]>; 2],
    /// What the weighted sums are added to.
    offsets: [f32; 4],
    residuals: Profile,
    pub quality: Quality,
    /// The estimate of each sample when it is left out.
    pub left_out: Vec<f32>,
}

/// How the samples of a level turned out, and how well each is estimated when it is left out.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Quality {
    pub samples: usize,
    /// The variance of what there was to explain, and the mean square of the errors.
    pub signal: f32,
    pub error: f32,
    /// The mean square and the mean of the errors, weighted to the samples that ended well.
    pub error_of_best: f32,
    pub bias_of_best: f32,
    /// The largest error upward, as it is and over its expected size.
    pub largest_miss: f32,
    pub largest_surprise: f32,
    /// Between the score here and the target, and how far the target lies above that score.
    pub correlation: f32,
    pub gain: f32,
    pub gain_variance: f32,
    pub largest_gain: f32,
    /// The share of the samples that have finished, and the best target.
    pub finished: f32,
    pub best_target: f32,
}

impl Quality {
    fn new(samples: &[Sample], signal: f32, misses: &[(f32, f32)], noise: &[f32]) -> Self {
        let of = |value: fn(&Sample) -> f32| samples.iter().map(value);
        let highest = |values: &mut dyn Iterator<Item = f32>| values.fold(f32::MIN, f32::max);
        let score = mean(of(|s| s.point.scores.score));
        let target = mean(of(|s| s.target.mean));
        let moment = |value: &dyn Fn(f32, f32) -> f32| {
            mean(
                samples
                    .iter()
                    .map(|s| value(s.point.scores.score - score, s.target.mean - target)),
            )
        };
        let weights: Vec<f32> = of(|s| (2.0 * s.target.mean.min(0.0)).exp()).collect();
        let of_best = |power| {
            let weighted = misses
                .iter()
                .zip(&weights)
                .map(|(miss, weight)| weight * miss.0.powi(power));
            weighted.sum::<f32>() / (weights.iter().sum::<f32>() + 1e-6)
        };
        let surprises = misses.iter().zip(noise);
        Self {
            samples: samples.len(),
            signal,
            error: mean(misses.iter().map(|miss| miss.0 * miss.0)),
            error_of_best: of_best(2),
            bias_of_best: of_best(1),
            largest_miss: highest(&mut misses.iter().map(|miss| miss.0)),
            largest_surprise: highest(
                &mut surprises.map(|((miss, own), noise)| miss * (own / noise).sqrt()),
            ),
            correlation: moment(&|x, y| x * y)
                / (moment(&|x, _| x * x) * moment(&|_, y| y * y) + 1e-6).sqrt(),
            gain: target - score,
            gain_variance: moment(&|x, y| (y - x) * (y - x)),
            largest_gain: highest(&mut of(|s| s.target.mean - s.point.scores.score)),
            finished: mean(of(|s| f32::from(s.target.model_variance == 0.0))),
            best_target: highest(&mut of(|s| s.target.mean)),
        }
    }
}

impl Regression {
    /// `None` without samples, or if rounding defeats the fit.
    pub fn fit(samples: &[Sample], columns: &[Weighted], reader: &Reader) -> Option<Self> {
        let n = samples.first().map(|_| samples.len())?;
        let (stage, options) = (reader.stage, &reader.options);
        let target = |s: &Sample| s.target.mean.max(reader.floor(&s.point.scores));
        let rests = |s: &Sample| {
            [
                target(s) - s.point.scores.base(stage, options),
                s.target.model_variance.sqrt(),
            ]
        };
        let rests: Vec<[f32; 2]> = samples.iter().map(rests).collect();
        let offsets = [0, 1].map(|k| mean(rests.iter().map(|rest| rest[k])));
        let targets = Mat::from_fn(n, 2, |i, k| rests[i][k] - offsets[k]);

        let signal = with_prior(
            targets.col_as_slice(0).iter().map(|rest| rest * rest),
            stage,
            options,
        );
        let kernel = kernel(signal, columns, stage, options);
        let inputs: Vec<Inputs> = samples
            .iter()
            .map(|s| reader.inputs(&s.point.scores, s.point.columns))
            .collect();
        let (
            basis,
            Spanned {
                coordinates,
                left,
                own,
            },
        ) = basis::choose(&kernel, &inputs);

        let mut noise = vec![options.first_noise * signal; n];
        let (mut forecasts, mut squares, mut posterior) = (vec![0.0; n], vec![0.0; n], None);
        for pass in 0..PASSES {
            if pass > 0 {
                let profile = Profile::with_prior(&forecasts, &squares, stage, options);
                noise = forecasts
                    .iter()
                    .map(|&forecast| profile.at(forecast))
                    .collect();
            }
            let of_target = |i: usize| options.target_noise * samples[i].target.model_variance;
            let least = |i: usize| LEAST_NOISE * own[i];
            // Samples below the fit count for less, so that it follows a ridge and does not level it.
            let below = |i: usize| pass > 0 && target(&samples[i]) < forecasts[i];
            let discount = |i: usize| if below(i) { options.below_weight } else { 1.0 };
            let total: Vec<f32> = (0..n)
                .map(|i| (noise[i] + left[i] + of_target(i) + least(i)) * discount(i))
                .collect();
            let fit = Posterior::new(coordinates.as_ref(), targets.as_ref(), &total)?;
            for (i, &(miss, own)) in fit.misses.iter().enumerate() {
                forecasts[i] = target(&samples[i]) - miss;
                squares[i] = miss * miss * own * (1.0 - of_target(i) / total[i]).max(0.0);
            }
            posterior = Some(fit);
        }
        let posterior = posterior?;
        let misses = &posterior.misses;
        let sizes = |i: usize| [misses[i].0.abs(), misses[i].0.max(0.0)];
        let usual = [0, 1].map(|k| mean((0..n).map(|i| sizes(i)[k])));
        let sizes =
            posterior.slopes_for(Mat::from_fn(n, 2, |i, k| sizes(i)[k] - usual[k]).as_ref());

        let whiten = basis.whiten.as_ref();
        let errors = product(posterior.root.as_ref(), whiten);
        let sums =
            [&posterior.slopes, &sizes].map(|slopes| product(whiten.transpose(), slopes.as_ref()));
        let size = basis.points.len();
        let at = |of: &Mat<f32>, i: usize, j: usize| {
            if i < size && j < size {
                of[(i, j)]
            } else {
                0.0
            }
        };
        let map = |of: &Mat<f32>| {
            let rows = |first| (0..first + BLOCK).map(move |j| from_fn(|i| at(of, first + i, j)));
            (0..size).step_by(BLOCK).flat_map(rows).collect()
        };
        let sum = |j| from_fn(|k| sums.get(k / 2).map_or(0.0, |sums| sums[(j, k % 2)]));
        Some(Self {
            sums: (0..size).map(sum).collect(),
            maps: [&basis.whiten, &errors].map(map),
            residuals: Profile::with_prior(&forecasts, &squares, stage, options),
            quality: Quality::new(samples, signal, misses, &noise),
            offsets: [offsets[0], offsets[1], usual[0], usual[1]],
            basis: basis.points,
            left_out: forecasts,
            kernel,
        })
    }
}

/// Without a `fit`, as no arm has gone on from the level, it is the prior.
#[inline(always)]
pub(super) fn estimate<S: Simd>(
    simd: S,
    fit: Option<&Regression>,
    reader: &Reader,
    points: &Point<Lanes>,
) -> Estimate<Lanes> {
    let (stage, options, mut all) = (reader.stage, &reader.options, Estimate::<Lanes>::default());
    let Aligned(x) = &mut Aligned(Inputs {
        columns: points.columns,
        ..Inputs::default()
    });
    let mut floors = [0.0; LANES];
    for (lane, floor) in floors.iter_mut().enumerate() {
        let scores = points.scores.lane(lane);
        x.set_curve(lane, &reader.inputs(&scores, [0.0; WIDTH]));
        (all.mean[lane], *floor) = (scores.base(stage, options), reader.floor(&scores));
    }
    let Some(fit) = fit else {
        return Estimate {
            residual_variance: [options.prior_variance * stage.left; LANES],
            model_variance: x.unseen.map(|unseen| unseen * unseen),
            unexplained: [1.0; LANES],
            ..all
        };
    };
    let Aligned(across) = &mut Aligned([[0.0; LANES]; SIZE]);
    for (across, point) in across.iter_mut().zip(&fit.basis) {
        *across = fit.kernel.across(point, x);
    }
    let mut sums = [[0.0; LANES]; BLOCK];
    add_product(simd, &mut sums, across, &fit.sums);
    let [mut spanned, mut unsure] = [[0.0; LANES]; 2];
    for (squares, map) in [&mut spanned, &mut unsure].into_iter().zip(&fit.maps) {
        let mut rest = &map[..];
        for blocks in 1..=fit.basis.len().div_ceil(BLOCK) {
            let (mut mapped, rows) = ([[0.0; LANES]; BLOCK], &rest[..blocks * BLOCK]);
            add_product(simd, &mut mapped, across, rows);
            for values in &mapped {
                for (sum, value) in squares.iter_mut().zip(values) {
                    *sum += value * value;
                }
            }
            rest = &rest[rows.len()..];
        }
    }
    let own = fit.kernel.own(x);
    for lane in 0..LANES {
        let sum = |k: usize| sums[k][lane] + fit.offsets[k];
        let inherited = sum(1).max(0.0);
        let left = (own[lane] - spanned[lane]).max(0.0) + unsure[lane];
        all.mean[lane] = (sum(0) + all.mean[lane]).max(floors[lane]);
        all.model_variance[lane] = left + options.inherited * inherited * inherited;
        all.unexplained[lane] = left / own[lane];
        (all.inherited[lane], all.error[lane], all.upward[lane]) = (inherited, sum(2), sum(3));
    }
    for (variance, &mean) in all.residual_variance.iter_mut().zip(&all.mean) {
        *variance = fit.residuals.at(mean);
    }
    all
}

/// The same for any number of points.
pub(super) fn estimates(
    fit: Option<&Regression>,
    reader: &Reader,
    points: &[Point],
) -> Vec<Estimate> {
    struct Pass<'a>(Option<&'a Regression>, &'a Reader, &'a Point<Lanes>);
    impl WithSimd for Pass<'_> {
        type Output = Estimate<Lanes>;

        #[inline(always)]
        fn with_simd<S: Simd>(self, simd: S) -> Self::Output {
            estimate(simd, self.0, self.1, self.2)
        }
    }
    let of_tile = |some: &[Point]| {
        let all = widest().dispatch(Pass(fit, reader, &Point::of(some.iter())));
        (0..some.len()).map(move |lane| all.lane(lane))
    };
    points.chunks(LANES).flat_map(of_tile).collect()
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
        slopes: by_columns * options.by_slopes,
        curve: by_curve * options.by_curve,
        both: by_curve * options.by_both,
        line: by_curve * options.by_line,
        constant: signal,
        curve_sharpness: [options.score_sharpness, options.rise_sharpness],
        shared: options.shared,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::tuning::Tuning;

    fn point(score: f32, column: f32) -> Point {
        let mut point = Point::default();
        (point.scores.score, point.scores.previous, point.columns[0]) = (score, score, column);
        point
    }

    /// The samples start between −1 and 0, gain half of their column, and have this much noise.
    fn fitted(count: usize, noise: f32) -> impl Fn(Point) -> Estimate {
        let mut rng = fastrand::Rng::with_seed(5);
        let sample = |_| {
            let (score, column) = (-rng.f32(), rng.f32());
            let mean = score + 0.5 * column + noise * (rng.f32() - 0.5) * 12f32.sqrt();
            Sample {
                point: point(score, column),
                target: Estimate::exact(mean),
            }
        };
        let samples: Vec<Sample> = (0..count).map(sample).collect();
        let columns = [Weighted {
            column: 0,
            weight: 1.0,
            furthest: f32::INFINITY,
            sloped: 1.0,
        }];
        let stage = Stage {
            tried: true,
            left: 0.9,
            doublings_left: 3.3,
        };
        let scores = samples.iter().map(|s| &s.point.scores);
        let reader = Reader::new(scores, stage, &Tuning::default().forecast);
        let fit = Regression::fit(&samples, &columns, &reader).unwrap();
        move |point| estimates(Some(&fit), &reader, &[point])[0]
    }

    #[test]
    fn it_finds_the_gain_and_the_noise() {
        let estimate = fitted(500, 0.1)(point(-0.5, 0.8));
        // The true mean is −0.1. The fit follows the upper side.
        assert!((-0.12..0.0).contains(&estimate.mean), "{estimate:?}");
        assert!(
            (0.08..0.15).contains(&estimate.residual_variance.sqrt()),
            "{estimate:?}"
        );
        assert!((0.06..0.13).contains(&estimate.error), "{estimate:?}");
    }

    #[test]
    fn exact_look_alikes_say_little_of_an_arm_unlike_them() {
        let fit = fitted(200, 0.0);
        let [known, lagging, other] =
            [point(-0.5, 0.5), point(-4.0, 0.5), point(-0.5, -3.0)].map(fit);
        assert!(lagging.model_variance.min(other.model_variance) > 10.0 * known.model_variance);
    }
}
