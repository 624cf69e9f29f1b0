//! One level's estimate of the final score: a sparse Gaussian process, with noise that varies.

use std::array::from_fn;

use faer::Mat;
use pulp::{Simd, WithSimd};

use super::basis::{self, SIZE, Spanned};
use super::curve::{Estimate, Point, Reader, Sample, Stage};
use super::kernel::{Inputs, Kernel, LANES, Lanes, Weighted};
use super::posterior::{LEAST_NOISE, Posterior, product};
use super::profile::{Profile, mean, with_prior};
use crate::base::vectors::widest;
use crate::config::fitted::ForecastOptions;

/// The fit and the noise that it assumes are each estimated from the other this many times.
const PASSES: usize = 2;

/// Two weights for each of some points. Aligned, so that no load spans two lines of cache.
#[derive(Debug, Clone, Copy, Default)]
#[repr(align(64))]
struct Pair([Lanes; 2]);

impl Pair {
    fn new([first, second]: [&[f32]; 2], block: usize) -> Self {
        let lanes = |of: &[f32]| from_fn(|i| of.get(block * LANES + i).copied().unwrap_or(0.0));
        Self([lanes(first), lanes(second)])
    }

    #[inline(always)]
    fn splat(value: f32) -> Self {
        Self([[value; LANES]; 2])
    }

    /// Adds a · b. It rounds twice, so that every width of vector gives the same.
    #[inline(always)]
    fn add<S: Simd>(&mut self, simd: S, a: &Self, b: &Self) {
        let a = S::as_simd_f32s(a.0.as_flattened()).0;
        let b = S::as_simd_f32s(b.0.as_flattened()).0;
        let sums = S::as_mut_simd_f32s(self.0.as_flattened_mut()).0;
        for ((sum, &a), &b) in sums.iter_mut().zip(a).zip(b) {
            *sum = simd.add_f32s(*sum, simd.mul_f32s(a, b));
        }
    }

    #[inline(always)]
    fn sums(self) -> [f32; 2] {
        let quarter = |of: &Lanes, i: usize| (of[i] + of[i + 4]) + (of[i + 8] + of[i + 12]);
        let sum =
            |of: &Lanes| (quarter(of, 0) + quarter(of, 2)) + (quarter(of, 1) + quarter(of, 3));
        [sum(&self.0[0]), sum(&self.0[1])]
    }
}

#[derive(Debug, Clone)]
pub(super) struct Regression {
    reader: Reader,
    kernel: Kernel,
    basis: Vec<Inputs<Lanes>>,
    /// What a unit of covariance with each point of the basis adds to the mean and the inherited
    /// spread; and to the two errors.
    sums: Vec<[Pair; 2]>,
    /// The same for the coordinates in the basis and their posterior errors, block after block. Both
    /// maps are triangular, so later points add nothing to a block.
    maps: Vec<Pair>,
    /// What the weighted sums are added to.
    offsets: [f32; 4],
    residuals: Profile,
    pub quality: Quality,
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
        let (score, target) = (mean(of(|s| s.point.score)), mean(of(|s| s.target.mean)));
        let moment = |value: &dyn Fn(f32, f32) -> f32| {
            mean(
                samples
                    .iter()
                    .map(|s| value(s.point.score - score, s.target.mean - target)),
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
            largest_gain: highest(&mut of(|s| s.target.mean - s.point.score)),
            finished: mean(of(|s| f32::from(s.target.model_variance == 0.0))),
            best_target: highest(&mut of(|s| s.target.mean)),
        }
    }
}

impl Regression {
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
        let rests = |s: &Sample| {
            [
                target(s) - s.point.base(stage, options),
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
        let inputs: Vec<Inputs> = samples.iter().map(|s| reader.inputs(&s.point)).collect();
        let (basis, Spanned { coordinates, left }) = basis::choose(&kernel, &inputs);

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
            let blur = |i: usize| options.blur * samples[i].target.model_variance;
            let least = |i: usize| LEAST_NOISE * kernel.own(&inputs[i]);
            // Samples below the fit count for less, so that it follows a ridge and does not level it.
            let below = |i: usize| pass > 0 && target(&samples[i]) < forecasts[i];
            let discount = |i: usize| if below(i) { options.below_weight } else { 1.0 };
            let total: Vec<f32> = (0..n)
                .map(|i| (noise[i] + left[i] + blur(i) + least(i)) * discount(i))
                .collect();
            let fit = Posterior::new(coordinates.as_ref(), targets.as_ref(), &total)?;
            for (i, &(miss, own)) in fit.misses.iter().enumerate() {
                forecasts[i] = target(&samples[i]) - miss;
                squares[i] = miss * miss * own * (1.0 - blur(i) / total[i]);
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
        let blocks = 0..basis.points.len();
        let column = |j: usize| match j < whiten.ncols() {
            true => [&basis.whiten, &errors].map(|of| of.col_as_slice(j)),
            false => [&[][..]; 2],
        };
        let map = |block: usize| (0..(block + 1) * LANES).map(move |j| Pair::new(column(j), block));
        let sum = |block| {
            sums.each_ref()
                .map(|sums| Pair::new([0, 1].map(|k| sums.col_as_slice(k)), block))
        };
        Some(Self {
            sums: blocks.clone().map(sum).collect(),
            maps: blocks.flat_map(map).collect(),
            residuals: Profile::with_prior(&forecasts, &squares, stage, options),
            quality: Quality::new(samples, signal, misses, &noise),
            offsets: [offsets[0], offsets[1], usual[0], usual[1]],
            basis: basis.points,
            reader,
            kernel,
        })
    }

    #[inline]
    pub fn estimate(&self, point: &Point) -> Estimate {
        struct Forecast<'a>(&'a Regression, &'a Point);
        impl WithSimd for Forecast<'_> {
            type Output = Estimate;

            #[inline(always)]
            fn with_simd<S: Simd>(self, simd: S) -> Estimate {
                self.0.estimate_with(simd, self.1)
            }
        }
        widest().dispatch(Forecast(self, point))
    }

    #[inline(always)]
    fn estimate_with<S: Simd>(&self, simd: S, point: &Point) -> Estimate {
        let x = self.reader.inputs(point);
        let mut across = [[0.0; LANES]; SIZE / LANES];
        let ([mut sums, mut sizes, mut squares], mut maps) = ([Pair::default(); 3], &self.maps[..]);
        for ((across, block), weights) in across.iter_mut().zip(&self.basis).zip(&self.sums) {
            *across = self.kernel.across(&x, block);
            sums.add(simd, &weights[0], &Pair([*across; 2]));
            sizes.add(simd, &weights[1], &Pair([*across; 2]));
        }
        for block in 1..=self.basis.len() {
            let map;
            (map, maps) = maps.split_at(block * LANES);
            let mut mapped = Pair::default();
            for (weights, &covariance) in map.iter().zip(across.as_flattened()) {
                mapped.add(simd, weights, &Pair::splat(covariance));
            }
            squares.add(simd, &mapped, &mapped);
        }
        let ([mean, inherited], [spanned, unsure]) = (sums.sums(), squares.sums());
        let ([error, upward], reader) = (sizes.sums(), &self.reader);
        let mean = mean + self.offsets[0] + point.base(reader.stage, &reader.options);
        let (mean, inherited) = (
            mean.max(reader.floor(point)),
            (inherited + self.offsets[1]).max(0.0),
        );
        let own = self.kernel.own(&x);
        let left = (own - spanned).max(0.0) + unsure;
        Estimate {
            mean,
            residual_variance: self.residuals.at(mean),
            model_variance: left + reader.options.inherited * inherited * inherited,
            unexplained: left / own,
            inherited,
            error: error + self.offsets[2],
            upward: upward + self.offsets[3],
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
        let mut point = Point {
            score,
            previous: score,
            ..Point::default()
        };
        point.columns[0] = column;
        point
    }

    /// The samples start between −1 and 0, gain half of their column, and have this much noise.
    fn fitted(count: usize, noise: f32) -> Regression {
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
        }];
        let stage = Stage {
            tried: true,
            left: 0.9,
            doublings_left: 3.3,
        };
        Regression::fit(&samples, &columns, stage, &Tuning::default().forecast).unwrap()
    }

    #[test]
    fn vector_instructions_change_no_bit() {
        let (fit, point) = (fitted(500, 0.1), point(-0.5, 0.8));
        let plain = fit.estimate_with(pulp::Scalar::new(), &point);
        assert_eq!(format!("{plain:?}"), format!("{:?}", fit.estimate(&point)));
    }

    #[test]
    fn it_finds_the_gain_and_the_noise() {
        let estimate = fitted(500, 0.1).estimate(&point(-0.5, 0.8));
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
            [point(-0.5, 0.5), point(-4.0, 0.5), point(-0.5, -3.0)].map(|p| fit.estimate(&p));
        assert!(lagging.model_variance.min(other.model_variance) > 10.0 * known.model_variance);
    }
}
