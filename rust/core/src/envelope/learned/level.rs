//! One level's forecast of the final height: a sparse Gaussian process.
//!
//! It keeps two kinds of doubt apart. An arm's own luck is independent between arms, and enters the
//! union bound. The model's ignorance is shared by similar arms, so it enters once, as a lift.

use std::array::from_fn;

use faer::Mat;
use pulp::{Simd, WithSimd};

use super::basis::{self, SIZE, Spanned};
use super::curve::{Belief, Point, Reader, Sample, Stage};
use super::kernel::{Inputs, Kernel, LANES, Lanes, Weighted};
use super::luck::{Errors, Luck};
use super::posterior::{LEAST_NOISE, Posterior, product};
use super::profile::{Profile, doubted, mean};
use crate::base::vectors::widest;
use crate::config::tuning::ForecastOptions;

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
        let [a, b] = [a, b].map(|pair| S::as_simd_f32s(pair.0.as_flattened()).0);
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
pub(super) struct Level {
    reader: Reader,
    kernel: Kernel,
    basis: Vec<Inputs<Lanes>>,
    /// What a unit of covariance with each point of the basis adds to the mean, and to the ignorance
    /// that the samples hand down.
    sums: Vec<Pair>,
    /// The same for the coordinates in the basis and their posterior errors, block after block. Both
    /// maps are triangular, so later points add nothing to a block.
    maps: Vec<Pair>,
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
        let blocks = 0..basis.points.len();
        let column = |j: usize| match j < whiten.ncols() {
            true => [&basis.whiten, &errors].map(|of| of.col_as_slice(j)),
            false => [&[][..]; 2],
        };
        let map = |block: usize| (0..(block + 1) * LANES).map(move |j| Pair::new(column(j), block));
        let sums = [0, 1].map(|k| sums.col_as_slice(k));
        Some(Self {
            sums: blocks.clone().map(|block| Pair::new(sums, block)).collect(),
            maps: blocks.flat_map(map).collect(),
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

    #[inline]
    pub fn forecast(&self, point: &Point) -> Belief {
        struct Forecast<'a>(&'a Level, &'a Point);
        impl WithSimd for Forecast<'_> {
            type Output = Belief;

            #[inline(always)]
            fn with_simd<S: Simd>(self, simd: S) -> Belief {
                self.0.forecast_with(simd, self.1)
            }
        }
        widest().dispatch(Forecast(self, point))
    }

    #[inline(always)]
    fn forecast_with<S: Simd>(&self, simd: S, point: &Point) -> Belief {
        let x = self.reader.inputs(point);
        let mut across = [[0.0; LANES]; SIZE / LANES];
        let (mut sums, mut squares, mut maps) = (Pair::default(), Pair::default(), &self.maps[..]);
        for ((across, block), weights) in across.iter_mut().zip(&self.basis).zip(&self.sums) {
            *across = self.kernel.across(&x, block);
            sums.add(simd, weights, &Pair([*across; 2]));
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
        let (mean, inherited) = (mean + self.offsets[0], inherited + self.offsets[1]);
        let left = self.kernel.own(&x) * (1.0 - self.usual_left) - spanned;
        let inherited = self.reader.options.inherited * inherited.max(0.0).powi(2);
        let mean = (mean + self.reader.base(point)).max(self.reader.floor(point));
        Belief {
            mean,
            luck: self.luck.variance(mean, point.height),
            even_luck: self.luck.even_variance,
            ignorance: left.max(0.0) + unsure + inherited,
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
    fn vector_instructions_change_no_bit() {
        let (level, point) = (fitted(500, 0.1), point(-0.5, 0.8));
        let plain = level.forecast_with(pulp::Scalar::new(), &point);
        assert_eq!(
            format!("{plain:?}"),
            format!("{:?}", level.forecast(&point))
        );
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
