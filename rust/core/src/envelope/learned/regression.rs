//! One rung's prediction of the final score, with its standard error.
//!
//! A ridge regression on the score, its rise over the trail, and the capacity's rank. The residual
//! variance is an isotonic function of capacity. Along a front, where arms that lag matter too, it
//! also grows as the score falls. Every term scales and shifts with the scores, so their unit and
//! offset change nothing.

use crate::base::isotonic::isotonic;

/// The fewest samples that a fit is made from.
pub(super) const FEWEST: usize = 3;

const FEATURES: usize = 3;
/// In samples' worth. The score's slope is drawn toward that of the rung above, the others to 0.
const RIDGE: [f64; FEATURES] = [1.0, 0.1, 0.1];
/// The standard deviation of a uniform rank.
const RANK_SPREAD: f64 = 0.29;
/// The samples' worth of the prior on the residual variance.
const PRIOR_SAMPLES: f64 = 4.0;
/// The slices of capacity for the variance, each drawn toward the mean by this many samples' worth.
const BINS: usize = 8;
const BIN_PRIOR_SAMPLES: f64 = 20.0;
/// The prior on how fast the error grows as the score falls, and its samples' worth. It is high
/// because the arms that climb are those that did well, so few samples lie where arms are parked.
const PRIOR_LEAN: f64 = 0.7;
const LEAN_PRIOR_SAMPLES: f64 = 20.0;
/// A high score leaves at least this part of the error.
const LEAST_STRETCH: f64 = 0.6;
/// Real residuals have heavier tails than a Gaussian, however many of them there are.
const MOST_FREEDOM: f64 = 60.0;
/// Tukey's fences, in interquartile ranges.
const INNER_FENCE: f64 = 1.5;
const OUTER_FENCE: f64 = 3.0;

type Vector = [f64; FEATURES];
type Matrix = [Vector; FEATURES];

/// What is known of an arm at one rung.
#[derive(Debug, Clone, Copy)]
pub(super) struct Point {
    pub score: f64,
    /// A moving average of its scores at lower rungs.
    pub trail: f64,
    /// The rank of its capacity, in 0..1.
    pub rank: f64,
}

/// A point, with its final score as far as that is known, and the standard error of that.
#[derive(Debug, Clone, Copy)]
pub(super) struct Sample {
    pub point: Point,
    pub target: f64,
    pub error: f64,
}

/// Keeps wild scores from bending the fit, or from parking their own arm.
#[derive(Debug, Clone, Copy)]
struct Fences {
    least_score: f64,
    least_rise: f64,
    usual_rise: f64,
    most_rise: f64,
}

impl Fences {
    fn new(samples: &[Sample], drop: f64) -> Self {
        let scores = Quartiles::of(samples, |s| s.point.score);
        let rises = Quartiles::of(samples, |s| s.point.score - s.point.trail);
        let fence = scores.low - INNER_FENCE * scores.range();
        let lowest = samples.iter().map(|s| s.point.score).fold(fence, f64::min);
        Self {
            least_score: lowest.max(fence - drop),
            least_rise: rises.low - OUTER_FENCE * rises.range(),
            usual_rise: rises.median,
            most_rise: rises.high + OUTER_FENCE * rises.range(),
        }
    }

    #[inline]
    fn features(&self, point: Point) -> Vector {
        let (mut score, mut rise) = (point.score, point.score - point.trail);
        if rise < self.least_rise {
            // One bad epoch: the arm is taken to have risen as usual, until the next rung tells.
            (score, rise) = (point.trail + self.usual_rise, self.usual_rise);
        }
        let score = if score < self.least_score {
            self.least_score
        } else {
            score
        };
        let rise = if rise > self.most_rise {
            self.most_rise
        } else {
            rise
        };
        [score, rise, point.rank]
    }
}

struct Quartiles {
    low: f64,
    median: f64,
    high: f64,
}

impl Quartiles {
    fn of(samples: &[Sample], value: impl Fn(&Sample) -> f64) -> Self {
        let mut values: Vec<f64> = samples.iter().map(value).collect();
        values.sort_unstable_by(f64::total_cmp);
        let last = values.len() - 1;
        Self {
            low: values[last / 4],
            median: values[last / 2].midpoint(values[last.div_ceil(2)]),
            high: values[last - last / 4],
        }
    }

    fn range(&self) -> f64 {
        self.high - self.low
    }
}

#[derive(Debug, Clone)]
pub(super) struct Fit {
    fences: Fences,
    centre: Vector,
    scale: Vector,
    level: f64,
    slope: Vector,
    /// The covariance of the slopes.
    covariance: Matrix,
    /// By slice of capacity: the variance of the residual, the level and the rungs above.
    variance: [f64; BINS],
    /// The part by which the error grows for each standard deviation that the score is lower.
    lean: f64,
    /// No standard error is below this.
    pub least_error: f64,
    /// The degrees of freedom of the standard error.
    pub freedom: f64,
}

impl Fit {
    /// `above` is the fit that made the targets. `doubt` is the part of the targets' variance that
    /// is presumed to be unexplained, which keeps a few look-alike samples from seeming certain.
    /// `drop` is how far apart the arms' bars lie: scores that much lower need not be wild.
    pub fn new(samples: &[Sample], above: Option<&Fit>, doubt: f64, drop: f64) -> Self {
        let n = samples.len() as f64;
        let fences = Fences::new(samples, drop);
        let raw: Vec<Vector> = samples.iter().map(|s| fences.features(s.point)).collect();
        let centre: Vector = std::array::from_fn(|i| mean(raw.iter().map(|x| x[i])));
        let spread = mean(raw.iter().map(|x| (x[0] - centre[0]).powi(2))).sqrt();
        // A spread within rounding of the scores is none.
        let distinct = spread > 64.0 * f64::EPSILON * centre[0].abs();
        let unit = if distinct { 1.0 / spread } else { 0.0 };
        let scale = [unit, unit, 1.0 / RANK_SPREAD];
        let xs: Vec<Vector> = raw
            .iter()
            .map(|x| standardise(x, &centre, &scale))
            .collect();

        // A collapse says nothing of how high an arm can end.
        let targets = Quartiles::of(samples, |s| s.target);
        let least = targets.low - OUTER_FENCE * targets.range() - drop;
        let level = mean(samples.iter().map(|s| s.target.max(least)));
        let ys: Vec<f64> = samples
            .iter()
            .map(|s| s.target.max(least) - level)
            .collect();

        let kept = above.map_or(1.0, |fit| (fit.slope[0] * fit.scale[0]).clamp(0.0, 1.0));
        let (slope, inverse) = ridge(&xs, &ys, [kept * spread, 0.0, 0.0]);
        let fitted: f64 = (0..FEATURES).map(|i| 1.0 - RIDGE[i] * inverse[i][i]).sum();
        let residual = |(x, y): (&Vector, &f64)| (y - dot(&slope, x)).powi(2);
        let squares: Vec<f64> = xs.iter().zip(&ys).map(residual).collect();
        // Along a front arms compete with those of their size, so the spread by size is no doubt.
        let along: f64 = xs.iter().zip(&ys).map(|(x, y)| x[2] * y).sum();
        let sizes: f64 = xs.iter().map(|x| x[2] * x[2]).sum();
        let by_size = if drop > 0.0 {
            along * along / (sizes + 1.0)
        } else {
            0.0
        };
        let prior = doubt * (ys.iter().map(|y| y * y).sum::<f64>() - by_size) / (n - 1.0);
        let freedom = (n - 1.0 - fitted).max(1.0) + PRIOR_SAMPLES;
        let variance = (squares.iter().sum::<f64>() + PRIOR_SAMPLES * prior) / freedom;

        let own = variance * (1.0 + (1.0 + fitted) / n);
        let inherited = mean(samples.iter().map(|s| s.error * s.error));
        // Satterthwaite's degrees of freedom for the sum of the two.
        let part = if own > 0.0 {
            own / (own + inherited)
        } else {
            1.0
        };
        let theirs = above.map_or(0.0, |fit| (1.0 - part).powi(2) / fit.freedom);
        let by_bin = shape(samples, &squares).map(|s| variance * (s + 1.0 / n) + inherited);
        let (lean, least_stretch) = match drop > 0.0 {
            true => (lean(&xs, &squares), LEAST_STRETCH),
            false => (0.0, 1.0),
        };
        Self {
            fences,
            centre,
            scale,
            level,
            slope,
            covariance: inverse.map(|row| row.map(|cell| cell * variance)),
            variance: by_bin,
            lean,
            least_error: least_stretch * by_bin[0].sqrt(),
            freedom: (1.0 / (part * part / freedom + theirs)).min(MOST_FREEDOM),
        }
    }

    /// The expected final score, and its standard error.
    #[inline(always)]
    pub fn predict(&self, point: Point) -> (f64, f64) {
        let x = standardise(&self.fences.features(point), &self.centre, &self.scale);
        let of_slopes = dot(&x, &self.covariance.map(|row| dot(&row, &x)));
        let mut variance = self.variance[bin(point.rank)];
        if self.lean > 0.0 {
            variance *= (1.0 - self.lean * x[0]).max(LEAST_STRETCH).powi(2);
        }
        (
            self.level + dot(&self.slope, &x),
            (variance + of_slopes).sqrt(),
        )
    }
}

#[inline]
fn bin(rank: f64) -> usize {
    ((rank * BINS as f64) as u8 as usize).min(BINS - 1)
}

fn mean(values: impl ExactSizeIterator<Item = f64>) -> f64 {
    let count = values.len() as f64;
    values.sum::<f64>() / count
}

#[inline]
fn dot(a: &Vector, b: &Vector) -> f64 {
    a[0] * b[0] + a[1] * b[1] + a[2] * b[2]
}

#[inline]
fn standardise(x: &Vector, centre: &Vector, scale: &Vector) -> Vector {
    std::array::from_fn(|i| (x[i] - centre[i]) * scale[i])
}

/// The slopes, drawn toward `prior`, and the inverse of XᵀX + ridge.
fn ridge(xs: &[Vector], ys: &[f64], prior: Vector) -> (Vector, Matrix) {
    let mut gram = [[0.0; FEATURES]; FEATURES];
    let mut moment: Vector = std::array::from_fn(|i| RIDGE[i] * prior[i]);
    for i in 0..FEATURES {
        gram[i][i] = RIDGE[i];
        for (x, y) in xs.iter().zip(ys) {
            moment[i] += x[i] * y;
            for j in 0..FEATURES {
                gram[i][j] += x[i] * x[j];
            }
        }
    }
    let cell = |i: usize, j: usize| gram[i % FEATURES][j % FEATURES];
    let cofactor =
        |i, j| cell(i + 1, j + 1) * cell(i + 2, j + 2) - cell(i + 1, j + 2) * cell(i + 2, j + 1);
    let determinant: f64 = (0..FEATURES).map(|j| gram[0][j] * cofactor(0, j)).sum();
    let inverse: Matrix =
        std::array::from_fn(|i| std::array::from_fn(|j| cofactor(i, j) / determinant));
    (inverse.map(|row| dot(&row, &moment)), inverse)
}

/// The slope of the residuals' sizes, over their mean size, as the standardised score falls.
fn lean(xs: &[Vector], squares: &[f64]) -> f64 {
    let sizes = squares.iter().map(|square| square.sqrt());
    let usual = mean(sizes.clone()).max(f64::MIN_POSITIVE);
    let seen: f64 = xs.iter().zip(sizes).map(|(x, s)| -x[0] * s / usual).sum();
    let samples = xs.len() as f64 + LEAN_PRIOR_SAMPLES;
    ((seen + LEAN_PRIOR_SAMPLES * PRIOR_LEAN) / samples).clamp(0.0, 1.0)
}

/// Each slice's residual variance over the mean one, made non-decreasing in capacity.
fn shape(samples: &[Sample], squares: &[f64]) -> [f64; BINS] {
    let usual = mean(squares.iter().copied());
    let (mut sums, mut counts) = ([BIN_PRIOR_SAMPLES; BINS], [BIN_PRIOR_SAMPLES; BINS]);
    if usual > 0.0 {
        for (sample, square) in samples.iter().zip(squares) {
            sums[bin(sample.point.rank)] += square / usual;
            counts[bin(sample.point.rank)] += 1.0;
        }
    }
    let ratios: [f64; BINS] = std::array::from_fn(|bin| sums[bin] / counts[bin]);
    let fitted = isotonic(&ratios, &counts);
    std::array::from_fn(|bin| fitted[bin])
}

#[cfg(test)]
mod tests {
    use super::*;

    /// final = score + 0.3·rank + noise that grows with rank.
    fn draw(rng: &mut fastrand::Rng) -> Sample {
        let (score, rank) = (rng.f64(), rng.f64());
        let trail = score - 0.1 - 0.01 * rng.f64();
        Sample {
            point: Point { score, trail, rank },
            target: score + 0.3 * rank + (0.02 + 0.1 * rank) * (rng.f64() - 0.5),
            error: 0.0,
        }
    }

    fn fitted() -> Fit {
        let mut rng = fastrand::Rng::with_seed(5);
        let samples: Vec<Sample> = (0..500).map(|_| draw(&mut rng)).collect();
        Fit::new(&samples, None, 0.0, 0.0)
    }

    #[test]
    fn it_finds_the_rise_and_a_wider_error_for_large_arms() {
        let at = |rank| {
            fitted().predict(Point {
                score: 0.5,
                trail: 0.395,
                rank,
            })
        };
        assert!((at(0.1).0 - 0.53).abs() < 0.005 && (at(0.9).0 - 0.77).abs() < 0.005);
        assert!(at(0.9).1 > 1.5 * at(0.1).1);
        assert!((0.025..0.035).contains(&at(0.9).1));
    }

    #[test]
    fn along_a_front_the_error_follows_the_scatter_of_low_scores() {
        let mut rng = fastrand::Rng::with_seed(5);
        let mut sample = |_| {
            let mut sample = draw(&mut rng);
            sample.target += 0.4 * (1.0 - sample.point.score) * (rng.f64() - 0.5);
            sample
        };
        let samples: Vec<Sample> = (0..500).map(&mut sample).collect();
        let low_over_high = |drop| {
            let fit = Fit::new(&samples, None, 0.0, drop);
            let [low, high] = [0.1, 0.9].map(|score| {
                let (trail, rank) = (score - 0.105, 0.5);
                fit.predict(Point { score, trail, rank }).1
            });
            low / high
        };
        assert!((low_over_high(0.0) - 1.0).abs() < 0.05);
        assert!((2.0..4.0).contains(&low_over_high(0.5)));
    }

    #[test]
    fn one_bad_epoch_does_not_lower_the_forecast() {
        let at = |score| {
            fitted()
                .predict(Point {
                    score,
                    trail: 0.7,
                    rank: 0.5,
                })
                .0
        };
        assert!((at(0.1) - at(0.805)).abs() < 0.005);
    }
}
